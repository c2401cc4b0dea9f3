//! Finds a name's addresses in `/etc/hosts`, and then by DNS. The C library's resolver would need to
//! open files and load code. No answer is trusted: the caller checks each address.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::time::{Duration, Instant};

use bulkhead_protocol::hosts::Destination;
use resolv_conf::{Config, ScopedIp};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(3);
/// Some servers never answer for IPv6, which must not hold up an answer for IPv4.
const STRAGGLER: Duration = Duration::from_millis(50);
const REMEMBER: Duration = Duration::from_secs(30);

pub struct Resolver {
    hosts: String,
    settings: Config,
    recent: RefCell<HashMap<String, (Instant, Vec<IpAddr>)>>,
}

impl Resolver {
    pub fn read(hosts: File, settings: File) -> io::Result<Resolver> {
        let text = |file: File| {
            let mut bytes = Vec::new();
            file.take(u64::MAX).read_to_end(&mut bytes).map(|_| String::from_utf8_lossy(&bytes).into_owned())
        };
        let (settings, _) = Config::parse_with_errors(text(settings)?.as_bytes());
        Ok(Resolver { hosts: text(hosts)?, settings, recent: Default::default() })
    }

    /// Never empty. IPv4 comes first.
    pub async fn addresses(&self, of: &Destination) -> io::Result<Vec<SocketAddr>> {
        let mut found = match of.name() {
            Some(name) => self.look_up(name).await?,
            None => of.ip().into_iter().collect(),
        };
        found.sort_by_key(IpAddr::is_ipv6);
        if found.is_empty() {
            return Err(io::Error::other("there is no such host"));
        }
        Ok(found.into_iter().map(|ip| SocketAddr::new(ip, of.port)).collect())
    }

    /// For a while, the name has no address.
    pub fn give_up_on(&self, destination: &Destination) {
        self.recent.borrow_mut().extend(destination.name().map(|name| (name.into(), (Instant::now(), Vec::new()))));
    }

    async fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if let Some((_, found)) = self.recent.borrow().get(name).filter(|(at, _)| at.elapsed() < REMEMBER) {
            return Ok(found.clone());
        }
        let mut found = self.listed(name);
        if found.is_empty() && name.rsplit('.').next() == Some("localhost") {
            found.push(Ipv4Addr::LOCALHOST.into());
        }
        let has_few_dots = name.matches('.').count() < self.settings.ndots as usize;
        let domains = self.settings.get_last_search_or_domain().filter(|_| has_few_dots);
        for whole in [name.to_owned()].into_iter().chain(domains.map(|domain| format!("{name}.{domain}"))) {
            if found.is_empty() {
                found = self.ask_each_server(&whole).await?;
            }
        }
        self.recent.borrow_mut().insert(name.into(), (Instant::now(), found.clone()));
        Ok(found)
    }

    fn listed(&self, name: &str) -> Vec<IpAddr> {
        let address = |line: &str| {
            let mut words = line.split('#').next()?.split_whitespace();
            let ip = words.next()?;
            words.any(|word| word.trim_end_matches('.').eq_ignore_ascii_case(name)).then(|| ip.parse().ok())?
        };
        self.hosts.lines().filter_map(address).collect()
    }

    async fn ask_each_server(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let servers = self.settings.get_nameservers_or_local();
        for server in servers.iter().chain(&servers) {
            let server = match server {
                ScopedIp::V4(ip) => SocketAddr::from((*ip, 53)),
                ScopedIp::V6(ip, zone) => {
                    SocketAddrV6::new(*ip, 53, 0, zone.as_ref().and_then(|zone| zone.parse().ok()).unwrap_or(0)).into()
                }
            };
            let six = tokio::task::spawn_local(timeout(PATIENCE, ask(server, name.into(), TYPE::AAAA)));
            if let Ok(Ok(mut found)) = timeout(PATIENCE, ask(server, name.into(), TYPE::A)).await {
                if let Ok(Ok(Ok(Ok(more)))) = timeout(if found.is_empty() { PATIENCE } else { STRAGGLER }, six).await {
                    found.extend(more);
                }
                return Ok(found);
            }
        }
        Err(io::Error::other("no name server gave an answer"))
    }
}

async fn ask(server: SocketAddr, name: String, kind: TYPE) -> io::Result<Vec<IpAddr>> {
    let mut id = [0; 2];
    rustix::rand::getrandom(&mut id, rustix::rand::GetRandomFlags::empty())?;
    let mut query = Packet::new_query(u16::from_ne_bytes(id));
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new_unchecked(&name), kind.into(), CLASS::IN.into(), false));
    let question = query.build_bytes_vec().map_err(io::Error::other)?;

    let mut bytes = by_udp(server, &question).await?;
    if Packet::parse(&bytes).ok().is_none_or(|reply| reply.has_flags(PacketFlag::TRUNCATION)) {
        bytes = by_tcp(server, &question).await?;
    }
    let reply = Packet::parse(&bytes).map_err(io::Error::other)?;
    if reply.id() != query.id() || !matches!(reply.rcode(), RCODE::NoError | RCODE::NameError) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let address = |data: &RData| match data {
        RData::A(record) => Some(Ipv4Addr::from(record.address).into()),
        RData::AAAA(record) => Some(Ipv6Addr::from(record.address).into()),
        _ => None,
    };
    Ok(reply.answers.iter().filter_map(|record| address(&record.rdata)).collect())
}

async fn by_udp(server: SocketAddr, question: &[u8]) -> io::Result<Vec<u8>> {
    // Connected and never bound: it hears that server alone, on a port that the kernel picks.
    let family = if server.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(family, SocketType::DGRAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)?;
    net::connect(&socket, &server)?;
    let (socket, mut reply) = (UdpSocket::from_std(socket.into())?, Vec::with_capacity(4096));
    socket.send(question).await?;
    socket.recv_buf(&mut reply).await.map(|_| reply)
}

async fn by_tcp(server: SocketAddr, question: &[u8]) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[&(question.len() as u16).to_be_bytes(), question].concat()).await?;
    let mut reply = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut reply).await.map(|_| reply)
}
