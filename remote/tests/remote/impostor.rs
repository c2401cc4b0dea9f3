//! The test itself in the relay's place, as one that has been taken over; and as a bare peer.

use std::net::{TcpListener, TcpStream};

use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{self, HandshakeError, Message, WebSocket};

use crate::harness::{PATIENCE, Value, eventually, json};
use crate::site::{Machine, Site};

pub struct Peer(WebSocket<TcpStream>);

impl Peer {
    /// The error is the status of a refusal.
    pub fn connect(site: &Site, route: &str, token: &str) -> Result<Peer, u16> {
        let mut request = format!("ws://{}{route}", site.address).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        let stream = TcpStream::connect(site.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, _)) => Ok(Peer(socket)),
            Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => Err(response.status().into()),
            Err(error) => panic!("{error}"),
        }
    }

    pub fn send(&mut self, message: Value) {
        self.0.send(Message::binary(message.to_string())).unwrap();
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        loop {
            if let Message::Binary(chunk) = self.0.read().unwrap() {
                bytes.extend(&chunk);
                if chunk.len() < 16 << 10 {
                    return serde_json::from_slice(&bytes).unwrap();
                }
            }
        }
    }

    /// Gives an order to the device at the other end.
    pub fn order(&mut self, order: Value) -> Result<Value, String> {
        self.send(json!({ "order": { "id": 1, "order": order } }));
        let outcome: Result<Value, Value> = serde_json::from_value(self.receive()["reply"]["outcome"].take()).unwrap();
        outcome.map_err(|error| error["message"].as_str().unwrap().into())
    }
}

pub struct Impostor(TcpListener);

impl Impostor {
    pub fn take_over(site: &mut Site) -> Impostor {
        site.relay = None;
        let mut listener = None;
        // A process that another test is just starting may hold an earlier listener for a moment.
        eventually("the address is free", || {
            listener = TcpListener::bind(site.address).ok();
            listener.is_some()
        });
        let listener = listener.unwrap();
        rustix::net::sockopt::set_socket_timeout(&listener, rustix::net::sockopt::Timeout::Recv, Some(PATIENCE))
            .unwrap();
        Impostor(listener)
    }

    /// The next peer, and its first message.
    fn accept(&self) -> (Peer, Value) {
        let mut peer = Peer(tungstenite::accept(self.0.accept().unwrap().0).unwrap());
        let first = peer.receive();
        (peer, first)
    }

    /// Starts the machine's agent, which must be stopped, and takes its link.
    pub fn link(&self, machine: &mut Machine) -> Peer {
        std::thread::scope(|scope| {
            scope.spawn(|| machine.restart());
            let (mut link, first) = self.accept();
            assert!(first["tools"].is_array());
            link.send(json!({ "named": "taken" }));
            link
        })
    }

    /// Answers the next request of a command, and returns that request.
    pub fn answer(&self, answer: Value) -> Value {
        let (mut peer, request) = self.accept();
        peer.send(json!({ "Ok": answer }));
        request
    }

    /// Lets the real administrator unlock `device`, and keeps the grant instead of delivering it.
    pub fn obtain_grant(&self, site: &Site, device: &str, challenge: Value) -> Value {
        std::thread::scope(|scope| {
            scope.spawn(|| site.admin(&format!("unlock {device} --for 5m")).ok());
            self.answer(json!([{ "id": device, "name": "taken", "zone": "lab", "online": true }]));
            self.answer(challenge);
            self.answer(Value::Null)["admin"]["order"]["order"].take()
        })
    }
}
