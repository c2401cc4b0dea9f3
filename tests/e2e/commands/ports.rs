//! Loopback: a command's servers can be reached, and the user's cannot unless they are opened.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;

use super::*;

const SERVER: &str = "import socket
server = socket.create_server(('', 0))
print('port', server.getsockname()[1], 'open', flush=True)
while True: server.accept()[0].sendall(b'hello\\n')";

fn fetch(port: u16) -> String {
    format!("python3 -c \"import socket; print(socket.create_connection(('localhost', {port})).recv(9))\"")
}

#[test]
fn a_commands_server_answers_its_siblings_and_the_browser_but_not_another_servers_commands() {
    let world = World::new();
    let mut client = serve(&world);
    let id = start(&mut client, json!({ "argv": ["python3", "-c", SERVER] }));
    let said = read_until(&mut client, &id, " open");
    let port = said.split_once("port ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert_has(&works(&mut client, &fetch(port)), "hello");
    let mut page = String::new();
    TcpStream::connect(("127.0.0.1", port)).unwrap().read_to_string(&mut page).unwrap();
    assert_eq!(page, "hello\n");
    assert_has(&run(&mut serve(&world), &fetch(port)), "no command of this server listens there");
}

#[test]
fn the_users_service_needs_local_ports() {
    let world = World::new();
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = service.local_addr().unwrap().port();
    std::thread::spawn(move || service.accept().unwrap().0.write_all(b"first"));
    let socket = world.outside.join(format!(".s.PGSQL.{port}"));
    let _listening = UnixListener::bind(&socket).unwrap();
    world.own(&socket);
    let mut client = serve(&world);
    assert_has(&run(&mut client, &fetch(port)), &format!("`local_ports = [{port}]`"));
    let by_socket =
        format!("python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{}')\"", socket.display());
    assert_has(&run(&mut client, &by_socket), "`-h 127.0.0.1`");
    world.sh(&by_socket);
    world.configure(format!("[network]\nlocal_ports = [{port}]"));
    world.cli(&["reload"]).ok();
    assert_has(&works(&mut client, &fetch(port)), "first");
}
