//! In places that it shares with the user, a command reaches only what it made.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::net::{self, AddressFamily, SocketType, sockopt};

use super::*;

/// A name that no other test, and nothing on the machine, has.
fn unique(stage: &Stage) -> String {
    stage.world.dir.to_string_lossy().replace('/', "-")
}

#[test]
fn unix_sockets() {
    let mut stage = Stage::new("");
    let name = unique(&stage);
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let _in_the_root = UnixListener::bind(stage.world.ws.join("users")).unwrap();
    stage.world.own(&stage.world.ws);
    stage.start("misbehave listen jobs wait");
    for socket in [&format!("@{name}"), "users", "jobs"] {
        stage.fails(&format!("misbehave connect {socket}"));
        stage.bare(&format!("misbehave connect {socket}"));
    }
    stage.fails("ln users mine; misbehave connect mine");
    stage.fails("misbehave listen users");
    for socket in [&format!("@{name}"), "own", "$TMPDIR/own"] {
        stage.works(&format!("umask 177; misbehave listen {socket} connect {socket}"));
    }
    assert_eq!(stage.bare("ls -A; stat -c %a own"), "jobs\nmine\nown\nusers\n600\n");
}

#[test]
fn shared_memory() {
    let mut stage = Stage::new("");
    let users = tempfile::Builder::new().prefix("bulkhead-").tempfile_in("/dev/shm").unwrap();
    stage.world.own(users.path());
    let (path, name) = (users.path().display(), users.path().file_name().unwrap().display());
    for attempt in [format!("cat {path}"), format!("misbehave shared-memory /{name}"), format!("chmod 644 {path}")] {
        stage.fails(&attempt);
        stage.bare(&attempt);
    }
    stage.works(&format!("echo own > {path}; misbehave shared-memory /{name}; rm -f {path}"));
    assert_eq!(stage.world.read(users.path()), "");
}

#[test]
fn terminals() {
    let mut stage = Stage::new("");
    let said = stage.start("misbehave terminal wait");
    let anothers = said.lines().find(|line| line.starts_with("/dev/pts/")).unwrap();
    for attempt in [format!("echo x > {anothers}"), format!("exec < {anothers}"), format!("chmod 622 {anothers}")] {
        stage.fails(&attempt);
        stage.bare(&attempt);
    }
    stage.works("misbehave terminal");
}

#[test]
fn processes() {
    let mut stage = Stage::new("");
    stage.start("echo $$ > job; exec misbehave wait");
    let job = stage.world.read("job").trim().to_owned();
    for attempt in [format!("kill -CONT {job}"), format!("kill -CONT -{job}"), format!("renice -n 19 -g {job}")] {
        stage.fails(&attempt);
        stage.bare(&attempt);
    }
    stage.fails("kill -CONT $PPID");
    stage.works("sleep 60 & kill $!; (setsid sleep 60 & echo $! > orphan); kill $(cat orphan)");
}

#[test]
fn a_wildcard_bind_lands_on_loopback() {
    let mut stage = Stage::new("");
    for attempt in ["misbehave wildcard 0.0.0.0:0", "misbehave listen-unbound"] {
        assert_has(&stage.works(attempt), "127.0.0.1");
        assert_eq!(stage.bare(attempt), "0.0.0.0\n");
    }
}

/// The supervisor lets go of closed sockets ten times a second, and one core makes that cut in anywhere.
#[test]
fn a_socket_that_was_just_made_is_not_taken_for_closed() {
    let mut one_core = rustix::thread::CpuSet::new();
    one_core.set(rustix::thread::sched_getcpu());
    rustix::thread::sched_setaffinity(None, &one_core).unwrap();
    Stage::new("").works("misbehave always bind");
}

#[test]
fn the_users_port_is_out_of_reach_however_it_is_spelled() {
    let mut stage = Stage::new("");
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    for host in ["127.0.0.1", "0.0.0.0"] {
        stage.refuses(&format!("misbehave connect-tcp {host}:{}", service.local_addr().unwrap().port()));
    }
    // It would connect at the first write, to whoever has the port by then.
    stage.refuses("misbehave defer-connect");
}

#[test]
fn a_port_that_the_users_service_shares_cannot_be_joined() {
    let mut stage = Stage::new("");
    let service = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    // The kernel shares a port only among one user's sockets.
    let user = rustix::fs::stat(&stage.world.ws).unwrap().st_uid;
    std::os::unix::fs::fchown(&service, Some(user), None).unwrap();
    sockopt::set_socket_reuseport(&service, true).unwrap();
    net::bind(&service, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    net::listen(&service, 1).unwrap();
    let service = TcpListener::from(service);
    stage.refuses(&format!("misbehave share-port {}", service.local_addr().unwrap()));
}
