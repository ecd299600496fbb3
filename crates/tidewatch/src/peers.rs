//! The processes of a cluster: their addresses, and the secret by which they authenticate each other.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use crate::error::{Error, Result};
use crate::key::KEY_GROUPS;
use crate::topology::WorkerLayout;
use crate::util::secret::Secret;

const SECRET_VARIABLE: &str = "TIDEWATCH_CLUSTER_SECRET";
const SHORTEST_SECRET: usize = 16;

/// The processes that run one job together, and which of them this one is. Give it to
/// [`Checkpoints::open_in_cluster`](crate::checkpoint::Checkpoints::open_in_cluster).
#[derive(Clone)]
pub struct Peers {
    pub(crate) addresses: Vec<String>,
    index: usize,
    pub(crate) secret: Secret,
    pub(crate) settings: BTreeMap<String, String>,
}

impl Peers {
    /// `addresses` are every process's `HOST:PORT`, in the same order everywhere, and `index` is this one's place among
    /// them, from 0. The secret is taken from `TIDEWATCH_CLUSTER_SECRET`.
    ///
    /// # Errors
    /// If there is no secret, or as for [`with_secret`](Self::with_secret).
    pub fn new(addresses: impl IntoIterator<Item: Into<String>>, index: usize) -> Result<Self, Error> {
        Self::with_secret(addresses, index, &Secret::new(std::env::var(SECRET_VARIABLE).unwrap_or_default()))
    }

    /// As [`new`](Self::new), with a secret from elsewhere. It should be random, since guesses can be tested against
    /// recorded traffic.
    ///
    /// # Errors
    /// If the secret has under 16 characters, an address is malformed or repeated, or none has this index.
    pub fn with_secret(
        addresses: impl IntoIterator<Item: Into<String>>,
        index: usize,
        secret: &Secret,
    ) -> Result<Self, Error> {
        let addresses = Vec::from_iter(addresses.into_iter().map(|it| it.into().trim().to_owned()));
        let (count, secret) = (addresses.len(), secret.expose().trim());
        let is_well_formed = |address: &str| {
            let is_name = |host: &str| !host.is_empty() && !host.contains([':', '/', '@', ' ']);
            match address.parse::<SocketAddr>() {
                Ok(socket) => socket.port() > 0 && !socket.ip().is_unspecified(),
                Err(_) => address.rsplit_once(':').is_some_and(|(host, port)| {
                    is_name(host) && port.parse().is_ok_and(|port: u16| port > 0)
                }),
            }
        };
        let repeated = addresses.iter().enumerate().find(|(place, it)| addresses[..*place].contains(it));
        let mistake = match (addresses.iter().find(|it| !is_well_formed(it)), repeated) {
            (Some(address), _) => {
                format!("the peer {address:?} must be a HOST:PORT that the others can reach")
            }
            (_, Some((_, address))) => format!("the peer {address} is given twice"),
            _ if !(1..=KEY_GROUPS).contains(&count) => {
                format!("a cluster has 1 to {KEY_GROUPS} peers, not {count}")
            }
            _ if index >= count => format!("the index must be from 0 to {}, not {index}", count - 1),
            _ if secret.len() < SHORTEST_SECRET => format!(
                "a cluster needs a secret of {SHORTEST_SECRET} or more characters in {SECRET_VARIABLE}, the same for each \
                 process. `openssl rand -hex 32` makes one"
            ),
            _ => {
                return Ok(Self { addresses, index, secret: Secret::new(secret), settings: BTreeMap::new() });
            }
        };
        Err(Error::new(mistake))
    }

    /// Adds a setting that every process must have alike. One that differs is refused, with this name and both values.
    ///
    /// The version, the job's operators and the checkpoints' attachment are always compared. Functions' code can't be.
    #[must_use]
    pub fn agreeing_on(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.settings.insert(name.to_owned(), value.to_string());
        self
    }

    /// This process's index. Process 0 is the leader, which completes the checkpoints.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many processes there are.
    pub fn count(&self) -> usize {
        self.addresses.len()
    }

    pub(crate) fn name(&self, process: usize) -> String {
        let address = self.addresses.get(process).map(|address| format!(" at {address}"));
        format!("process {process}{}", address.unwrap_or_default())
    }

    pub(crate) fn lost(&self, process: usize, why: &str) -> Error {
        Error::session_lost(format!("{} is out of reach: {why}", self.name(process)))
    }

    pub(crate) fn layout(&self, threads: usize) -> WorkerLayout {
        WorkerLayout { process: self.index, processes: self.count(), threads }
    }
}

impl fmt::Debug for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peers")
            .field("addresses", &self.addresses)
            .field("index", &self.index)
            .finish_non_exhaustive()
    }
}
