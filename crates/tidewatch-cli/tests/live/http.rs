//! HTTP by hand, for the small servers and clients of the tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

/// The head and the body of a connection's only request. `None` if it is cut short.
pub fn read_request(socket: &TcpStream) -> Option<(String, Vec<u8>)> {
    let (mut stream, mut head) = (BufReader::new(socket), String::new());
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).ok().filter(|&bytes| bytes > 0)?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).ok().map(|()| (head, body))
}

/// The whole answer of a job's `/metrics`.
pub fn metrics(address: &str, token: &str) -> String {
    let (mut socket, mut text) = (TcpStream::connect(address).unwrap(), String::new());
    write!(socket, "GET /metrics HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n")
        .unwrap();
    socket.read_to_string(&mut text).unwrap();
    text
}
