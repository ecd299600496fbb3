//! What the handles of all kinds of server have in common.

use std::collections::HashMap;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use crate::program::repository;
use crate::supervisor::Supervisor;

pub(crate) struct Server {
    folder: PathBuf,
    /// The address, credentials and paths that `services/run` wrote to the server's `facts` file.
    properties: HashMap<String, String>,
    /// `None` for a shared server, which no test may control.
    supervisor: Option<Mutex<Supervisor>>,
}

impl Server {
    #[track_caller]
    pub(crate) fn shared(kind: &str) -> Self {
        let named = env::var_os("TIDEWATCH_SERVICES").filter(|folder| !folder.is_empty());
        let folder = named.map_or_else(|| repository().join("target/services/up"), PathBuf::from);
        // Connect to be sure that the server is up, since its folder remains if it was killed.
        match Self::read(&folder.join(kind), None) {
            Some(server) if TcpStream::connect(server.property("address")).is_ok() => server,
            _ => panic!("this test needs the services: run services/run test, or first services/run up"),
        }
    }

    pub(crate) fn private(kind: &str) -> Self {
        let (supervisor, folder) = Supervisor::spawn(kind);
        Self::read(&folder.join(kind), Some(supervisor)).expect("a server that has started has its facts")
    }

    fn read(folder: &Path, supervisor: Option<Supervisor>) -> Option<Self> {
        let text = fs::read_to_string(folder.join("facts")).ok()?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let properties = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Some(Self { folder: folder.into(), properties, supervisor: supervisor.map(Mutex::new) })
    }

    pub(crate) fn property(&self, name: &str) -> String {
        self.properties.get(name).unwrap_or_else(|| panic!("only the shared server has a {name}")).clone()
    }

    pub(crate) fn log_file(&self) -> PathBuf {
        self.folder.join("log")
    }

    pub(crate) fn send_command(&self, command: &str) {
        let supervisor =
            self.supervisor.as_ref().unwrap_or_else(|| panic!("a test may {command} only a private server"));
        supervisor.lock().expect("an earlier command failed").send_command(command);
    }
}
