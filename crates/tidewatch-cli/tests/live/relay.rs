//! A relay in front of the real broker that loses some requests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

/// Leaves one kind of request unanswered, as some hosted services do. `swallowed` is its key in Kafka's protocol.
pub fn start(broker: &str, swallowed: i16) -> String {
    passing(broker, move |key| key != swallowed)
}

/// Answers nothing for `length`, from the first request that has the key `first`.
pub fn with_outage(broker: &str, first: i16, length: Duration) -> String {
    let began = OnceLock::new();
    passing(broker, move |key| {
        let began = if key == first { Some(began.get_or_init(Instant::now)) } else { began.get() };
        began.is_none_or(|began| began.elapsed() > length)
    })
}

/// Returns the relay's `host:port`.
fn passing(broker: &str, is_passed: impl Fn(i16) -> bool + Send + Sync + 'static) -> String {
    let is_passed = Arc::new(is_passed);
    let (listener, broker) = (TcpListener::bind("127.0.0.1:0").unwrap(), broker.parse().unwrap());
    let own = listener.local_addr().unwrap();
    // The broker's address, as its answers give it, would lead a client past the relay.
    let [theirs, ours] = [broker, own]
        .map(|address: SocketAddr| [&b"127.0.0.1"[..], &i32::from(address.port()).to_be_bytes()].concat());
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let (server, theirs, ours) = (TcpStream::connect(broker).unwrap(), theirs.clone(), ours.clone());
            let (to_client, to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            let is_passed = Arc::clone(&is_passed);
            thread::spawn(move || {
                pass(client, to_server, |it| is_passed(i16::from_be_bytes([it[0], it[1]])))
            });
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
