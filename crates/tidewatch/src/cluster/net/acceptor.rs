//! Takes connections, and lets through only those that prove the secret.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::{Connection, Hello, ReadHalf};
use crate::error::Result;
use crate::notice::Notifier;
use crate::peers::Peers;
use crate::util::threads::{Background, StopSignal, lock};

/// Past this many that have proved nothing, the oldest is dropped. So idle ones can't keep a peer out.
const MOST_UNPROVEN: usize = 64;
const LOOK_EVERY: Duration = Duration::from_millis(20);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

struct Acceptor<F> {
    peers: Peers,
    admit: F,
    notify: Notifier,
    /// By order of arrival.
    unproven: Mutex<BTreeMap<u64, TcpStream>>,
    complained: Mutex<Option<Instant>>,
}

/// Listens until the result is dropped. `admit` is called on a thread of the connection's own.
pub(crate) fn start_acceptor(
    listener: TcpListener,
    peers: Peers,
    notify: Notifier,
    admit: impl Fn(Hello, Connection, ReadHalf) -> io::Result<()> + Send + Sync + 'static,
) -> Result<Background> {
    listener.set_nonblocking(true)?;
    let porch =
        Arc::new(Acceptor { peers, admit, notify, unproven: Mutex::default(), complained: Mutex::default() });
    let listen = move |shift: StopSignal| {
        let mut arrivals = 0..;
        while shift.goes_on_after(LOOK_EVERY) {
            for (socket, number) in listener.incoming().map_while(io::Result::ok).zip(&mut arrivals) {
                // A peer that is dropped for want of threads or files dials again.
                _ = Arc::clone(&porch).receive(socket, number);
            }
        }
    };
    Ok(Background::start("tidewatch-door", listen)?)
}

impl<F: Fn(Hello, Connection, ReadHalf) -> io::Result<()> + Send + Sync + 'static> Acceptor<F> {
    fn receive(self: Arc<Self>, socket: TcpStream, number: u64) -> io::Result<()> {
        let (from, mut unproven) = (socket.peer_addr()?.ip().to_canonical(), lock(&self.unproven));
        unproven.insert(number, socket.try_clone()?);
        if unproven.len() > MOST_UNPROVEN {
            unproven.pop_first().inspect(|(_, oldest)| _ = oldest.shutdown(Shutdown::Both));
        }
        drop(unproven);
        let greet = move || {
            let answered = self.peers.answer(socket);
            lock(&self.unproven).remove(&number);
            match answered
                .and_then(|(greeting, connection, read_half)| (self.admit)(greeting, connection, read_half))
            {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    let mut complained = lock(&self.complained);
                    if complained.is_none_or(|at| at.elapsed() >= COMPLAIN_EVERY) {
                        *complained = Some(Instant::now());
                        self.notify.send(format!("a process on {from} was turned away: {error}"));
                    }
                }
                Err(error) => tracing::debug!(target: "tidewatch", %from, %error, "a connection was dropped"),
                Ok(()) => {}
            }
        };
        thread::Builder::new().name("tidewatch-greet".to_owned()).spawn(greet).map(drop)
    }
}
