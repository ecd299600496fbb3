//! An encrypted connection: any thread may send on a [`Connection`], and one thread reads its [`ReadHalf`].

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::authentication::{DecryptingReader, EncryptingWriter, SharedKey, authenticate};
use crate::codec;
use crate::util::threads::lock;

/// A peer from which nothing has come for this long is dead, frozen or cut off.
pub(crate) const PEER_TIMEOUT: Duration = Duration::from_secs(6);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);

/// The first message of the process that dials: its index, and what the connection is for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) from: usize,
    pub(crate) purpose: Purpose,
}

/// A connection that belongs to a session names it, so that nothing of an earlier session reaches a later one.
#[derive(Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// Only tests whether the leader is listening.
    Probe,
    Join,
    Data {
        session: String,
    },
    Query {
        session: String,
    },
}

/// Dropping it closes the connection.
pub(crate) struct Connection {
    writer: Arc<Mutex<EncryptingWriter>>,
    socket: TcpStream,
}

pub(crate) struct ReadHalf(DecryptingReader);

impl Connection {
    /// Authenticates the peer. Fails with `PermissionDenied` if it has another secret or version.
    pub(super) fn open(
        socket: TcpStream,
        (key, version): (&SharedKey, &str),
        is_initiator: bool,
        timeout: Duration,
    ) -> io::Result<(Self, ReadHalf)> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        let (writer, reader) = authenticate(socket.try_clone()?, key, is_initiator).map_err(reworded)?;
        let (connection, mut read_half) =
            (Self { writer: Arc::new(Mutex::new(writer)), socket }, ReadHalf(reader));
        // Every version must send this first, so that any two can tell that they differ.
        connection.send_bytes(version.as_bytes())?;
        match read_half.receive_bytes()? {
            theirs if theirs == version.as_bytes() => Ok((connection, read_half)),
            theirs => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("it has Tidewatch {}, and this process has {version}", theirs.escape_ascii()),
            )),
        }
    }

    /// Starts a thread that sends heartbeats, so that the peer doesn't take a quiet connection for a dead one.
    pub(crate) fn keep_alive(&self) -> io::Result<()> {
        let writer = Arc::downgrade(&self.writer);
        let heartbeat = move || {
            thread::sleep(HEARTBEAT_EVERY);
            writer.upgrade()?.lock().ok()?.heartbeat().ok()
        };
        let thread = thread::Builder::new().name("tidewatch-beat".to_owned());
        thread.spawn(move || while heartbeat().is_some() {}).map(drop)
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut bytes = Vec::new();
        codec::append(&mut bytes, message).map_err(io::Error::other)?;
        self.send_bytes(&bytes)
    }

    pub(crate) fn send_bytes(&self, message: &[u8]) -> io::Result<()> {
        self.write(&[&(message.len() as u64).to_le_bytes(), message].concat())
    }

    /// Writes bytes with no length before them. A failure closes the connection, so that its reader fails too.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let sent = lock(&self.writer).send(bytes);
        sent.inspect_err(|_| self.close()).map_err(reworded)
    }

    pub(crate) fn close(&self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

impl ReadHalf {
    pub(crate) fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        codec::decode(&self.receive_bytes()?).map_err(io::Error::other)
    }

    pub(crate) fn receive_bytes(&mut self) -> io::Result<Vec<u8>> {
        let (mut length, mut message) = ([0; 8], Vec::new());
        self.0.read_exact(&mut length).map_err(reworded)?;
        self.append(u64::from_le_bytes(length), &mut message).map(|()| message)
    }

    /// Appends the stream's next `length` bytes to `into`.
    pub(crate) fn append(&mut self, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
        // The stream ends only with an error, so this never reads short.
        (&mut self.0).take(length).read_to_end(into).map(drop).map_err(reworded)
    }
}

fn reworded(error: io::Error) -> io::Error {
    use io::ErrorKind::*;
    match error.kind() {
        WouldBlock | TimedOut => io::Error::new(TimedOut, "it has stopped answering"),
        UnexpectedEof | ConnectionReset | BrokenPipe => {
            io::Error::new(UnexpectedEof, "it has closed the connection")
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::TcpListener;

    use super::*;

    type Opened = io::Result<(Connection, ReadHalf)>;

    fn connect(ours: (&str, &str), theirs: (&str, &str)) -> [Opened; 2] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let dialled = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let open = |socket, (secret, version), is_initiator| {
            Connection::open(socket, (&SharedKey::of(secret), version), is_initiator, PEER_TIMEOUT)
        };
        thread::scope(|scope| {
            let answering = scope.spawn(|| open(listener.accept().unwrap().0, theirs, false));
            [open(dialled, ours, true), answering.join().unwrap()]
        })
    }

    #[test]
    fn another_secret_or_version_is_named_on_both_sides() {
        let errors = |opened: [Opened; 2]| opened.map(|it| it.err().unwrap().to_string());
        assert_eq!(errors(connect(("a", "1"), ("b", "1"))), ["it has another secret"; 2]);
        assert_eq!(
            errors(connect(("a", "1"), ("a", "2"))),
            ["it has Tidewatch 2, and this process has 1", "it has Tidewatch 1, and this process has 2"]
        );
    }

    #[test]
    fn traffic_is_hidden_and_cannot_be_forged() {
        let [(connection, _), (other, mut read_half)] = connect(("a", "1"), ("a", "1")).map(Result::unwrap);
        let (message, mut seen) = ("customer ".repeat(8_000), [0; 4096]);
        thread::scope(|scope| {
            scope.spawn(|| connection.send(&message).unwrap());
            while other.socket.peek(&mut seen).unwrap() < seen.len() {}
            assert!(memchr::memmem::find(&seen, b"customer").is_none());
            assert_eq!(read_half.receive::<String>().unwrap(), message);
        });
        (&connection.socket).write_all(&[[0, 32].as_slice(), &[7; 32]].concat()).unwrap();
        assert_eq!(read_half.receive_bytes().unwrap_err().to_string(), "its traffic was altered on the way");
    }
}
