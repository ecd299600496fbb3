//! Accepts connections, and passes on only those that authenticate.

use std::collections::BTreeMap;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use super::{Connection, Hello, ReadHalf};
use crate::error::Result;
use crate::notice::Notifier;
use crate::peers::Peers;
use crate::util::retry::Reminder;
use crate::util::threads::{BackgroundThread, StopSignal, lock};

/// Past this many connections that have not authenticated, the oldest is dropped. So idle ones can't keep a peer out.
const MOST_UNAUTHENTICATED: usize = 64;
const POLL_EVERY: Duration = Duration::from_millis(20);

struct Acceptor<F> {
    peers: Peers,
    admit: F,
    notify: Notifier,
    /// The connections whose handshake is under way, by order of arrival.
    unauthenticated: Mutex<BTreeMap<u64, TcpStream>>,
    reminder: Mutex<Reminder>,
}

/// Listens until the result is dropped. `admit` is called on a thread of the connection's own.
pub(crate) fn start_acceptor(
    listener: TcpListener,
    peers: Peers,
    notify: Notifier,
    admit: impl Fn(Hello, Connection, ReadHalf) -> io::Result<()> + Send + Sync + 'static,
) -> Result<BackgroundThread> {
    listener.set_nonblocking(true)?;
    let (unauthenticated, reminder) = Default::default();
    let acceptor = Arc::new(Acceptor { peers, admit, notify, unauthenticated, reminder });
    let listen = move |stop: StopSignal| {
        let mut numbers = 0..;
        while stop.sleep(POLL_EVERY) {
            for (socket, number) in listener.incoming().map_while(io::Result::ok).zip(&mut numbers) {
                // A peer that is dropped for want of threads or files dials again.
                _ = Arc::clone(&acceptor).receive(socket, number);
            }
        }
    };
    Ok(BackgroundThread::start("tidewatch-door", listen)?)
}

impl<F: Fn(Hello, Connection, ReadHalf) -> io::Result<()> + Send + Sync + 'static> Acceptor<F> {
    fn receive(self: Arc<Self>, socket: TcpStream, number: u64) -> io::Result<()> {
        let (from, mut unauthenticated) =
            (socket.peer_addr()?.ip().to_canonical(), lock(&self.unauthenticated));
        unauthenticated.insert(number, socket.try_clone()?);
        if unauthenticated.len() > MOST_UNAUTHENTICATED {
            unauthenticated.pop_first().inspect(|(_, oldest)| _ = oldest.shutdown(Shutdown::Both));
        }
        drop(unauthenticated);
        let handshake = move || {
            let accepted = self.peers.accept(socket);
            lock(&self.unauthenticated).remove(&number);
            let admit = |(hello, connection, read_half)| (self.admit)(hello, connection, read_half);
            match accepted.and_then(admit) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    if lock(&self.reminder).is_due() {
                        self.notify.send(format!("a process on {from} was turned away: {error}"));
                    }
                }
                Err(error) => tracing::debug!(target: "tidewatch", %from, %error, "a connection was dropped"),
                Ok(()) => {}
            }
        };
        thread::Builder::new().name("tidewatch-greet".to_owned()).spawn(handshake).map(drop)
    }
}
