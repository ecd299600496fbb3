//! A small HTTP server on the loopback interface.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

pub const OK: &str = "200 OK";
/// Never answers.
pub const HANG: &str = "hang";
/// Closes the connection with no answer.
pub const CLOSE: &str = "close";

#[derive(Clone, Debug)]
pub struct Request {
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub connection: usize,
    pub at: Instant,
}

impl Request {
    fn number(&self) -> u32 {
        self.body.split([':', ',', '}']).nth(1).unwrap().parse().unwrap()
    }
}

type Answer = dyn Fn(usize, &Request) -> &'static str + Send + Sync;

#[derive(Clone)]
pub struct Receiver {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
    answer: Arc<Answer>,
}

impl Receiver {
    /// `answer` gets the request's number from 0, and gives a status, any headers and, after an empty line, any body.
    pub fn start(answer: impl Fn(usize) -> &'static str + Send + Sync + 'static) -> Self {
        Self::start_with(0, Some, answer)
    }

    /// `answer` gets the `n` of the request's body.
    pub fn by_record(answer: impl Fn(u32) -> &'static str + Send + Sync + 'static) -> Self {
        Self::listen(0, Some, Arc::new(move |_, request| answer(request.number())))
    }

    /// `wrap` may put TLS on each connection.
    pub fn start_with<S: Read + Write + Send + 'static>(
        port: u16,
        wrap: impl Fn(TcpStream) -> Option<S> + Send + 'static,
        answer: impl Fn(usize) -> &'static str + Send + Sync + 'static,
    ) -> Self {
        Self::listen(port, wrap, Arc::new(move |number, _| answer(number)))
    }

    fn listen<S: Read + Write + Send + 'static>(
        port: u16,
        wrap: impl Fn(TcpStream) -> Option<S> + Send + 'static,
        answer: Arc<Answer>,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let receiver = Self { port, requests: Arc::default(), answer };
        let serving = receiver.clone();
        thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().filter_map(wrap).enumerate() {
                let serving = serving.clone();
                thread::spawn(move || serving.serve(connection, BufReader::new(stream)));
            }
        });
        receiver
    }

    fn serve(&self, connection: usize, mut stream: BufReader<impl Read + Write>) -> io::Result<()> {
        loop {
            let mut head = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let Some(line) = head.next() else { return Ok(()) };
            let headers: HashMap<_, _> = head
                .filter_map(|line| {
                    line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
                })
                .collect();
            let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
            let body = io::read_to_string((&mut stream).take(length))?;
            let request = Request { line, headers, body, connection, at: Instant::now() };
            let number = {
                let mut requests = self.requests.lock().unwrap();
                requests.push(request.clone());
                requests.len() - 1
            };
            match (self.answer)(number, &request) {
                HANG => return io::copy(&mut stream, &mut io::sink()).map(drop),
                CLOSE => return Ok(()),
                answer => {
                    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or((answer, "hush"));
                    let answer = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
                    stream.get_mut().write_all(answer.as_bytes())?;
                }
            }
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The `n` of each request's body.
    pub fn numbers(&self) -> Vec<u32> {
        self.requests().iter().map(Request::number).collect()
    }

    pub fn ids(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.headers["webhook-id"].clone()).collect()
    }
}
