//! Asks process 0 for a place in its next session.

use std::io;
use std::sync::mpsc::{Receiver, Sender};

use super::{Application, Member, listen};
use crate::error::{Error, Regroup, Result};
use crate::net::{Line, Purpose, SILENCE};
use crate::runtime::news::{Event, News, Opening, Order};
use crate::runtime::{POLL, Run};

impl Member {
    /// Returns the line to process 0 when that opens a session, or `None` at a stop.
    pub(in crate::runtime) fn join(
        &mut self,
        run: &Run,
        tell: &Sender<News>,
        news: &Receiver<News>,
    ) -> Result<Option<(Line, Opening)>, Error> {
        let (line, ear) = self.peers.dial(0, Purpose::Join, SILENCE).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => self.refusal(&error.to_string()),
            _ => self.peers.lost(0, &error.to_string()),
        })?;
        _ = line.send(&Application::of(run, &self.peers));
        listen(0, (&line, ear), tell.clone(), Event::Order)?;
        while !run.settings.stop.is_requested() {
            match news.recv_timeout(POLL).ok().transpose()? {
                Some(Event::Order(Order::Open(opening))) => {
                    self.has_been_admitted = true;
                    return Ok(Some((line, *opening)));
                }
                Some(Event::Order(Order::Refused(why))) => return Err(self.refusal(&why)),
                Some(Event::Order(Order::Occupied)) => {
                    let why = format!(
                        "{} has another process with the index {}",
                        self.peers.name(0),
                        self.peers.index()
                    );
                    return Err(Error::new(Regroup(why)));
                }
                Some(Event::Lost(_, why)) => return Err(self.peers.lost(0, &why)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// A process that has been part of the job is right, and waits for whatever now has process 0's address to go.
    fn refusal(&self, why: &str) -> Error {
        let why = format!("{} can't be joined: {why}", self.peers.name(0));
        if self.has_been_admitted { Error::new(Regroup(why)) } else { Error::mismatch(why) }
    }
}
