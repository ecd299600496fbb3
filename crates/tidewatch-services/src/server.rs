//! What every kind of server has: the facts that `services/run` wrote down, and perhaps a holder.

use std::collections::HashMap;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use crate::holder::Holder;
use crate::program::repository;

pub(crate) struct Server {
    folder: PathBuf,
    facts: HashMap<String, String>,
    holder: Option<Mutex<Holder>>,
}

impl Server {
    #[track_caller]
    pub(crate) fn shared(kind: &str) -> Self {
        let named = env::var_os("TIDEWATCH_SERVICES").filter(|folder| !folder.is_empty());
        let folder = named.map_or_else(|| repository().join("target/services/up"), PathBuf::from);
        // The folder outlives servers that were killed.
        match Self::read(&folder.join(kind), None) {
            Some(server) if TcpStream::connect(server.fact("address")).is_ok() => server,
            _ => panic!("this test needs the services: run services/run test, or first services/run up"),
        }
    }

    pub(crate) fn private(kind: &str) -> Self {
        let (holder, folder) = Holder::spawn(kind);
        Self::read(&folder.join(kind), Some(holder)).expect("a server that has started has its facts")
    }

    fn read(folder: &Path, holder: Option<Holder>) -> Option<Self> {
        let text = fs::read_to_string(folder.join("facts")).ok()?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let facts = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Some(Self { folder: folder.into(), facts, holder: holder.map(Mutex::new) })
    }

    pub(crate) fn fact(&self, name: &str) -> String {
        self.facts.get(name).unwrap_or_else(|| panic!("only the shared server has a {name}")).clone()
    }

    pub(crate) fn log_file(&self) -> PathBuf {
        self.folder.join("log")
    }

    pub(crate) fn order(&self, verb: &str) {
        let holder =
            self.holder.as_ref().unwrap_or_else(|| panic!("a test may {verb} only a private server"));
        holder.lock().expect("an earlier order failed").order(verb);
    }
}
