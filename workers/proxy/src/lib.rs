//! The proxy of one command. It listens nowhere and can open no file: the command's supervisor hands
//! it each connection. It trusts the broker's permit, and nothing that arrives on a socket.

mod address;
mod decide;
mod dial;
mod http;
mod resolve;
mod tunnel;

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;

use bulkhead_async_link::AsyncLink;
use bulkhead_protocol::hosts::{Handover, Permit};
use bulkhead_protocol::limits::PROXY_CONNECTIONS;
use bulkhead_protocol::wire::Link;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::{LocalSet, spawn_local};

use decide::Proxy;
use resolve::Resolver;

/// Returns when the supervisor is gone.
pub fn serve(broker: &'static Link) -> io::Result<()> {
    let (permit, fds) = broker.recv::<Permit>()?;
    let [supervisor, hosts, settings] = <[OwnedFd; 3]>::try_from(fds).map_err(|_| io::ErrorKind::InvalidData)?;
    let supervisor = Link::from(supervisor);
    // Most commands never connect, and are not to pay for what follows.
    let mut next = supervisor.recv::<Handover>()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let resolver = Resolver::read(hosts.into(), settings.into())?;
        let proxy = Rc::new(Proxy::new(permit, resolver, AsyncLink::new(supervisor)?));
        let room = Arc::new(Semaphore::new(PROXY_CONNECTIONS));
        loop {
            let place = room.clone().acquire_owned().await.map_err(io::Error::other)?;
            if let Some(Ok(client)) = next.1.pop().map(|fd| TcpStream::from_std(fd.into())) {
                let proxy = proxy.clone();
                spawn_local(async move {
                    let _ = serve_client(&proxy, client).await;
                    drop(place);
                });
            }
            next = proxy.supervisor.recv().await?;
        }
    })
}

async fn serve_client(proxy: &Rc<Proxy>, client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    match http::serve(proxy, client, None).await {
        Some(tunnel) => tunnel.run(proxy).await,
        None => Ok(()),
    }
}
