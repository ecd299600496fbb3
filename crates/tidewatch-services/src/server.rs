//! What the handles of all kinds of server have in common.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use crate::program::repository;
use crate::supervisor::Supervisor;

/// A test's handle to a server on loopback. `K` is the kind of server, and each kind adds its own methods.
pub struct Server<K> {
    folder: PathBuf,
    /// The address, credentials and paths that `services/run` wrote to the server's `facts` file.
    properties: HashMap<String, String>,
    /// `None` for a shared server, which no test may control.
    supervisor: Option<Mutex<Supervisor>>,
    kind: PhantomData<K>,
}

impl<K> Server<K> {
    /// The server's `host:port`. For Kafka, that is the `PLAINTEXT` listener.
    pub fn address(&self) -> String {
        self.property("address")
    }

    /// The user to log in as. For Kafka, that is the shared broker's SASL user.
    pub fn user(&self) -> String {
        self.property("user")
    }

    /// The password of [`user`](Self::user).
    pub fn password(&self) -> String {
        self.property("password")
    }

    /// The PEM file of the authority that certified a server with TLS as `localhost` and `127.0.0.1`.
    pub fn ca_file(&self) -> PathBuf {
        self.property("ca_file").into()
    }

    /// The PEM file of a client's key and certificate that the server trusts. PostgreSQL takes it for the role `localhost`.
    pub fn certificate_file(&self) -> PathBuf {
        self.property("certificate_file").into()
    }

    /// The server's log.
    pub fn log_file(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// Ends every process of a private server with `SIGKILL`, and returns when they have gone.
    pub fn kill(&self) {
        self.send_command("kill");
    }

    /// Starts a killed server with the same data and ports, and returns when it serves requests.
    pub fn start(&self) {
        self.send_command("start");
    }

    #[track_caller]
    pub(crate) fn find(kind: &str) -> Self {
        let named = env::var_os("TIDEWATCH_SERVICES").filter(|folder| !folder.is_empty());
        let folder = named.map_or_else(|| repository().join("target/services/up"), PathBuf::from);
        // Connect to be sure that the server is up, since its folder remains if it was killed.
        match Self::read(&folder.join(kind), None) {
            Some(server) if TcpStream::connect(server.address()).is_ok() => server,
            _ => panic!("this test needs the services: run services/run test, or first services/run up"),
        }
    }

    pub(crate) fn spawn(kind: &str) -> Self {
        let (supervisor, folder) = Supervisor::spawn(kind);
        Self::read(&folder.join(kind), Some(supervisor)).expect("a server that has started has its facts")
    }

    fn read(folder: &Path, supervisor: Option<Supervisor>) -> Option<Self> {
        let text = fs::read_to_string(folder.join("facts")).ok()?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let properties = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Some(Self {
            folder: folder.into(),
            properties,
            supervisor: supervisor.map(Mutex::new),
            kind: PhantomData,
        })
    }

    pub(crate) fn property(&self, name: &str) -> String {
        self.properties.get(name).unwrap_or_else(|| panic!("only the shared server has a {name}")).clone()
    }

    pub(crate) fn send_command(&self, command: &str) {
        let supervisor =
            self.supervisor.as_ref().unwrap_or_else(|| panic!("a test may {command} only a private server"));
        supervisor.lock().expect("an earlier command failed").send_command(command);
    }
}
