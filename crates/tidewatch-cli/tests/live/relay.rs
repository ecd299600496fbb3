//! A relay in front of the real broker that leaves one kind of request unanswered, as some hosted services do.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

/// Returns the relay's `host:port`. `swallowed` is the key of a request in Kafka's protocol.
pub fn start(broker: &str, swallowed: i16) -> String {
    let (listener, broker) = (TcpListener::bind("127.0.0.1:0").unwrap(), broker.parse().unwrap());
    let own = listener.local_addr().unwrap();
    // The broker's address, as its answers give it, would lead a client past the relay.
    let [theirs, ours] = [broker, own]
        .map(|address: SocketAddr| [&b"127.0.0.1"[..], &i32::from(address.port()).to_be_bytes()].concat());
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let (server, theirs, ours) = (TcpStream::connect(broker).unwrap(), theirs.clone(), ours.clone());
            let (to_client, to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || pass(client, to_server, |request| request[..2] != swallowed.to_be_bytes()));
            thread::spawn(move || {
                pass(server, to_client, |answer| {
                    while let Some(at) = answer.windows(theirs.len()).position(|bytes| bytes == theirs) {
                        answer[at..at + ours.len()].copy_from_slice(&ours);
                    }
                    true
                });
            });
        }
    });
    own.to_string()
}

/// Passes on the frames for which `edit` is true, until either side closes.
fn pass(mut from: TcpStream, mut to: TcpStream, edit: impl Fn(&mut [u8]) -> bool) {
    let mut pass_one = || -> io::Result<()> {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        from.read_exact(&mut frame)?;
        if edit(&mut frame) { to.write_all(&[&length[..], &frame].concat()) } else { Ok(()) }
    };
    while pass_one().is_ok() {}
    _ = to.shutdown(Shutdown::Both);
}
