//! Binds, dials and accepts by the addresses in [`Peers`]. Each side checks the other's secret and version.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::authentication::SharedKey;
use super::connection::{Connection, Hello, PEER_TIMEOUT, Purpose, ReadHalf};
use crate::error::Result;
use crate::peers::Peers;

/// The processes of a cluster must agree on this text. Raise the protocol's number with any change to a message between
/// them, since builds that differ may have the same package version. Release 0.1.0 sends only that version.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (cluster protocol 3)");
const CONNECT_WITHIN: Duration = Duration::from_secs(2);

impl Peers {
    fn key(&self) -> SharedKey {
        SharedKey::of(self.secret.expose())
    }

    pub(crate) fn dial(
        &self,
        process: usize,
        purpose: Purpose,
        timeout: Duration,
    ) -> io::Result<(Connection, ReadHalf)> {
        let mut connected = Err(io::Error::other("its name has no address"));
        for address in self.addresses[process].to_socket_addrs()? {
            connected =
                connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_WITHIN.min(timeout)));
        }
        // `PermissionDenied` must mean that the peer has refused, so a firewall's error loses its kind.
        let (connection, mut read_half) =
            Connection::open(connected.map_err(io::Error::other)?, (&self.key(), VERSION), true, timeout)?;
        let index: usize = read_half.receive()?;
        if index != process {
            let why =
                format!("it says that it is process {index}. Each must list the peers in the same order");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        connection.send(&Hello { from: self.index(), purpose }).map(|()| (connection, read_half))
    }

    pub(super) fn accept(&self, socket: TcpStream) -> io::Result<(Hello, Connection, ReadHalf)> {
        let (connection, mut read_half) =
            Connection::open(socket, (&self.key(), VERSION), false, PEER_TIMEOUT)?;
        connection.send(&self.index())?;
        Ok((read_half.receive()?, connection, read_half))
    }

    /// A host name may not resolve yet, or resolve to loopback on its own machine, so it binds every interface.
    pub(crate) fn bind(&self) -> Result<TcpListener> {
        let own = &self.addresses[self.index()];
        let (host, port) = own.rsplit_once(':').unwrap_or_default();
        let port = port.parse()?;
        let addresses: Vec<SocketAddr> = match own.parse() {
            Ok(address) => vec![address],
            Err(_) if host.eq_ignore_ascii_case("localhost") => vec![(Ipv4Addr::LOCALHOST, port).into()],
            Err(_) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
        };
        TcpListener::bind(&addresses[..]).map_err(|error| {
            format!("this is {}, and can't listen there: {error}", self.name(self.index())).into()
        })
    }
}
