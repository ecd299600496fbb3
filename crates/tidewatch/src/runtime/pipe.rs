//! A connection as timely's network threads need it.
//!
//! They panic at any failure. So they are given only whole messages, a failure looks to them like the peer's orderly end,
//! and it is the supervisor that hears of it.

use std::io::{self, BufRead, Read, Write};
use std::net::Shutdown;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use timely::communication::allocator::zero_copy::stream::Stream;

use super::news::{Event, News};
use crate::net::{Ear, Line};
use crate::plumbing::threads::lock;

/// Timely's `MessageHeader` is six big-endian numbers. The fifth is the length, and 0 is the end.
const HEADER_BYTES: usize = 48;
const LENGTH_AT: usize = 32;
/// Process 0 may be about to say why a peer has gone, or that the job is over.
const REPORT_AFTER: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct Pipe {
    pub(super) line: Arc<Line>,
    incoming: Arc<Mutex<Incoming>>,
}

struct Incoming {
    ear: Ear,
    message: io::Cursor<Vec<u8>>,
    has_ended: bool,
    process: usize,
    tell: Sender<News>,
}

impl Pipe {
    pub(super) fn new(process: usize, line: Line, ear: Ear, tell: Sender<News>) -> Self {
        let incoming = Incoming { ear, message: io::Cursor::default(), has_ended: false, process, tell };
        Self { line: Arc::new(line), incoming: Arc::new(Mutex::new(incoming)) }
    }
}

impl Incoming {
    fn take_next(&mut self) {
        self.message.set_position(0);
        let message = self.message.get_mut();
        message.clear();
        let received = self.ear.append(HEADER_BYTES as u64, message).and_then(|()| {
            self.ear
                .append(message[LENGTH_AT..].first_chunk().map_or(0, |it| u64::from_be_bytes(*it)), message)
        });
        if let Err(error) = received {
            *message = vec![0; HEADER_BYTES];
            let (tell, severed) = (self.tell.clone(), Event::Severed(self.process, error.to_string()));
            std::thread::spawn(move || {
                std::thread::sleep(REPORT_AFTER);
                _ = tell.send(Ok(severed));
            });
        }
        self.has_ended = message.len() == HEADER_BYTES;
    }
}

impl Read for Pipe {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut incoming = lock(&self.incoming);
        if incoming.message.fill_buf()?.is_empty() && !incoming.has_ended {
            incoming.take_next();
        }
        incoming.message.read(into)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A failure ends the connection, and the reading half reports it.
        _ = self.line.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Pipe {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
