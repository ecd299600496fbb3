//! How a cluster's processes find each other.
//!
//! Each other process joins process 0. When all have, that one opens a session: they connect in pairs, and each builds its
//! share of the dataflow. Any failure ends the session for all, and they join again.

mod application;
mod followers;
mod joining;
mod mesh;

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, SendError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::de::DeserializeOwned;

use self::application::Application;
pub(super) use self::followers::Followers;
use super::news::{Event, News, Opening, Order};
use super::{POLL, Run};
use crate::error::{Error, Regroup, Result, guarded};
use crate::net::{Ear, Greeting, Line, Peers, Purpose, SILENCE, open_door};
use crate::observe::Session;
use crate::plumbing::threads::{Background, lock};
use crate::supervise::found;
use crate::task::Plan;

/// This process as a part of its cluster, through all sessions.
pub(super) struct Member {
    pub(super) peers: Peers,
    /// In process 0: where applications go. An attempt that has ended takes none.
    desk: Arc<Mutex<Option<Sender<News>>>>,
    /// The connections for records that other processes have made, each with its session and its process.
    arrivals: Receiver<(String, usize, Line, Ear)>,
    has_been_admitted: bool,
    _door: Background,
}

impl Member {
    pub(super) fn start(run: &mut Run, peers: Peers) -> Result<Self, Error> {
        // First, so that a second process of this index on this machine changes nothing.
        let listener = peers.bind()?;
        if let Some(settings) = Arc::get_mut(&mut run.settings).filter(|_| peers.index() == 0) {
            found(&run.plan, settings)?;
        }
        let (ours, observer) = (Application::of(run, &peers), run.observer.clone());
        let ((arrive, arrivals), desk) = (channel(), Arc::new(Mutex::new(None::<Sender<News>>)));
        let applications = Arc::clone(&desk);
        let admit = move |Greeting { from, purpose }, line: Line, mut ear: Ear| match purpose {
            Purpose::Knock => Ok(()),
            Purpose::Ask { session } => observer.answer_peer(&session, &line, ear),
            Purpose::Data { session } => {
                line.keep_alive().map(|()| _ = arrive.send((session, from, line, ear)))
            }
            Purpose::Join => {
                let theirs: Application = ear.receive()?;
                if let Some(why) = ours.difference(&theirs, from) {
                    line.send(&Order::Refused(why.clone()))?;
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
                }
                let applied =
                    Event::Applied { process: from, threads: theirs.threads, line, ear: Box::new(ear) };
                hand_in(&applications, Ok(applied));
                Ok(())
            }
        };
        let door = open_door(listener, peers.clone(), Arc::clone(&run.settings.notify), admit)?;
        Ok(Self { peers, desk, arrivals, has_been_admitted: false, _door: door })
    }

    pub(super) fn session(&self, opening: &Opening) -> Session {
        Session { peers: self.peers.clone(), name: opening.session.clone() }
    }

    /// Processes that found a source's partitions at different times may have numbered them differently.
    pub(super) fn lay_out(&self, plan: &Plan, opening: &Opening) -> Result<Arc<Plan>, Error> {
        let mut rosters = BTreeMap::new();
        for (id, source) in plan.sources() {
            let numbers = guarded(|| source.numbers()).map_err(|error| error.in_operator(id))?;
            let number = |label| {
                let unknown = || {
                    Regroup(format!(
                        "process {} doesn't know the partition {label} of `{id}`",
                        self.peers.index()
                    ))
                };
                numbers.get(label).copied().ok_or_else(|| Error::new(unknown()))
            };
            let roster =
                opening.partitions.get(id).into_iter().flatten().map(number).collect::<Result<_, _>>()?;
            rosters.insert(id.to_owned(), roster);
        }
        Ok(Arc::new(plan.spread(self.peers.layout(opening.threads), rosters)))
    }
}

/// Waits a little for the next attempt, if the last has ended.
fn hand_in(desk: &Mutex<Option<Sender<News>>>, mut application: News) {
    let until = Instant::now() + SILENCE / 2;
    while Instant::now() < until {
        if let Some(desk) = &*lock(desk) {
            let Err(SendError(returned)) = desk.send(application) else { return };
            application = returned;
        }
        std::thread::sleep(POLL);
    }
}

/// Passes on what another process says, and then its loss.
fn listen<T: DeserializeOwned>(
    process: usize,
    (line, mut ear): (&Line, Ear),
    tell: Sender<News>,
    as_event: impl Fn(T) -> Event + Send + 'static,
) -> Result<()> {
    line.keep_alive()?;
    let pass_on = move || {
        let error = loop {
            match ear.receive() {
                Ok(message) => _ = tell.send(Ok(as_event(message))),
                Err(error) => break error,
            }
        };
        _ = tell.send(Ok(Event::Lost(process, error.to_string())));
    };
    std::thread::Builder::new().name("tidewatch-listen".to_owned()).spawn(pass_on)?;
    Ok(())
}
