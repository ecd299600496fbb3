//! A session's connections for records, one between each two processes. The one with the lower index dials.

use std::sync::mpsc::Sender;
use std::time::Instant;

use super::Member;
use crate::error::{Error, Result};
use crate::net::{Purpose, SILENCE};
use crate::observe::Session;
use crate::runtime::news::News;
use crate::runtime::pipe::Pipe;

impl Member {
    /// Returns them by process, with none in this one's place.
    pub(in crate::runtime) fn connect(
        &self,
        session: &Session,
        tell: &Sender<News>,
    ) -> Result<Vec<Option<Pipe>>, Error> {
        let (index, mut pipes) = (self.peers.index(), vec![None; self.peers.count()]);
        for (process, pipe) in pipes.iter_mut().enumerate().skip(index + 1) {
            let dialled = self.peers.dial(process, Purpose::Data { session: session.name.clone() }, SILENCE);
            let (line, ear) = dialled
                .and_then(|(line, ear)| line.keep_alive().map(|()| (line, ear)))
                .map_err(|error| self.peers.lost(process, &error.to_string()))?;
            *pipe = Some(Pipe::new(process, line, ear, tell.clone()));
        }
        let until = Instant::now() + SILENCE;
        while let Some(missing) = pipes[..index].iter().position(Option::is_none) {
            let arrival = self.arrivals.recv_timeout(until.saturating_duration_since(Instant::now()));
            let (name, process, line, ear) =
                arrival.map_err(|_| self.peers.lost(missing, "it has not connected"))?;
            if name == session.name && process < index {
                pipes[process] = Some(Pipe::new(process, line, ear, tell.clone()));
            }
        }
        Ok(pipes)
    }
}
