//! Adapts a cluster's connections to timely's network threads.
//!
//! Those threads panic at any failure. So they are given only whole messages, and a failure looks to them like the
//! peer's orderly end. The connection itself reports the failure to the coordinator.

use std::io::{self, BufRead, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, Mutex};

use timely::communication::allocator::zero_copy::stream::Stream;

use crate::util::threads::lock;

/// Timely's `MessageHeader` is six big-endian numbers. The fifth is the length, and 0 is the end.
const HEADER_BYTES: usize = 48;
const LENGTH_AT: usize = 32;

/// The connection that carries records between this process and one other.
pub(crate) trait DataConnection: Send + Sync {
    /// A failure closes the connection, and so shows in [`receive`](Self::receive).
    fn send(&self, bytes: &[u8]);

    /// Appends exactly `length` bytes. If it fails, the connection itself tells the coordinator.
    fn receive(&self, length: u64, into: &mut Vec<u8>) -> io::Result<()>;

    fn close(&self);
}

#[derive(Clone)]
pub(super) struct Pipe {
    connection: Arc<dyn DataConnection>,
    incoming: Arc<Mutex<Incoming>>,
}

#[derive(Default)]
struct Incoming {
    message: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Pipe {
    pub(super) fn new(connection: Arc<dyn DataConnection>) -> Self {
        Self { connection, incoming: Arc::default() }
    }
}

impl Incoming {
    fn take_next(&mut self, connection: &dyn DataConnection) {
        self.message.set_position(0);
        let message = self.message.get_mut();
        message.clear();
        let received = connection.receive(HEADER_BYTES as u64, message).and_then(|()| {
            let length = message[LENGTH_AT..].first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
            connection.receive(length, message)
        });
        if received.is_err() {
            *message = vec![0; HEADER_BYTES];
        }
        self.has_ended = message.len() == HEADER_BYTES;
    }
}

impl Read for Pipe {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut incoming = lock(&self.incoming);
        if incoming.message.fill_buf()?.is_empty() && !incoming.has_ended {
            incoming.take_next(&*self.connection);
        }
        incoming.message.read(into)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.connection.send(bytes);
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
