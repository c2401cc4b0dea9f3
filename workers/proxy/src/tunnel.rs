//! A CONNECT tunnel. Many sites share one address, so how the tunnel starts must not name another
//! site than the one that was allowed.

use std::io::{self, Cursor};
use std::rc::Rc;

use bulkhead_protocol::hosts::{Destination, WEB_PORTS};
use bulkhead_protocol::limits::KB;
use bulkhead_protocol::text::{clip, quote};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;

use crate::decide::{Proxy, Stop};
use crate::http;

pub struct Tunnel {
    pub to: Destination,
    pub client: OnUpgrade,
    pub server: TcpStream,
}

impl Tunnel {
    pub async fn run(self, proxy: &Rc<Proxy>) -> io::Result<()> {
        let Tunnel { to, client, mut server } = self;
        let parts = client.await.map_err(io::Error::other)?.downcast::<TokioIo<TcpStream>>();
        let parts = parts.map_err(|_| io::ErrorKind::InvalidInput)?;
        let (mut client, mut start) = (parts.io.into_inner(), parts.read_buf.to_vec());
        let (is_web, mut greeting) = (WEB_PORTS.contains(&to.port), [0]);
        if start.is_empty() {
            tokio::select! {
                read = client.read_buf(&mut start) => drop(read?),
                // A server that speaks first speaks neither TLS nor HTTP.
                _ = server.peek(&mut greeting), if !is_web => {}
            }
        }
        match start.first() {
            // Any kind of TLS record: a server may skip others on its way to the hello.
            Some(20..=24) => {
                if let Some(why) = mismatch(&to, server_name(&mut client, &mut start).await?) {
                    proxy.note(&to, &Stop::Refused(why)).await;
                    return Ok(());
                }
            }
            _ if is_web => {
                drop(server);
                let (reading, writing) = client.into_split();
                http::serve(proxy, tokio::io::join(Cursor::new(start).chain(reading), writing), Some(&to)).await;
                return Ok(());
            }
            _ => {}
        }
        server.write_all(&start).await?;
        copy_bidirectional_with_sizes(&mut client, &mut server, 32 * KB, 256 * KB).await.map(drop)
    }
}

/// Reads on into `start` until it holds the TLS hello, whose size rustls bounds.
async fn server_name(client: &mut TcpStream, start: &mut Vec<u8>) -> io::Result<Result<Option<String>, rustls::Error>> {
    let (mut acceptor, mut parsed) = (Acceptor::default(), 0);
    loop {
        if parsed == start.len() && (start.len() > 128 * KB || client.read_buf(start).await? == 0) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        parsed += acceptor.read_tls(&mut &start[parsed..])?;
        match acceptor.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => return Ok(Ok(accepted.client_hello().server_name().map(String::from))),
            Err((error, _)) => return Ok(Err(error)),
        }
    }
}

fn mismatch(to: &Destination, name: Result<Option<String>, rustls::Error>) -> Option<String> {
    let found = match name {
        Ok(None) if to.name().is_none() => return None,
        Ok(Some(name)) if Destination::new(&name, to.port).as_ref() == Some(to) => return None,
        Ok(Some(name)) => format!("names {}", quote(clip(&name, 253))),
        Ok(None) => "names no server".into(),
        Err(_) => "is not one of TLS 1.2 or later".into(),
    };
    Some(format!("the TLS hello {found}; it must name the host that it connects to"))
}
