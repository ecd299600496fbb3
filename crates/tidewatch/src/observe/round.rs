//! Asks this process's workers a question, and finds out what keeps those that don't answer.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::status::{Callback, Turn};
use super::{Session, held};
use crate::error::Result;
use crate::storage::Files;
use crate::task::{Answer, Launch, Question, Station};
use crate::worker::Layout;

/// A worker answers between two callbacks, so this leaves most of a second for reading a checkpoint in its place.
const PATIENCE: Duration = Duration::from_millis(300);

pub(super) struct Round {
    pub(super) answers: Vec<Result<Answer>>,
    /// For each worker.
    pub(super) stuck: Vec<Option<Turn>>,
}

/// What asking needs of a launch. That itself must not be kept meanwhile: it has the targets' locks, which a restart needs.
pub(super) struct Stage {
    pub(super) stations: Arc<[Station]>,
    pub(super) layout: Layout,
    pub(super) session: Option<Session>,
    files: Arc<Files>,
}

impl Stage {
    pub(super) fn of(launch: &Launch, session: Option<Session>) -> Self {
        let (stations, files) = (Arc::clone(&launch.stations), Arc::clone(&launch.space.files));
        Self { stations, layout: launch.plan.layout, session, files }
    }

    pub(super) fn local_stations(&self) -> impl Iterator<Item = (usize, &Station)> {
        self.stations.iter().enumerate().filter(|(worker, _)| self.layout.is_local(*worker))
    }

    pub(super) fn ask(&self, question: &Question) -> Round {
        let ((reply, replies), until) = (channel(), Instant::now() + PATIENCE);
        for (_, station) in self.local_stations() {
            station.running_callback();
            station.ask(question.clone(), reply.clone());
        }
        drop(reply);
        let answers = Vec::from_iter(std::iter::from_fn(|| {
            replies.recv_timeout(until.saturating_duration_since(Instant::now())).ok()
        }));
        let has_answered = |worker| answers.iter().flatten().any(|answer: &Answer| answer.worker == worker);
        let stations = self.stations.iter().enumerate();
        let stuck = stations.map(|(worker, it)| turn_of(it).filter(|_| !has_answered(worker))).collect();
        let search =
            held::Search::new(&self.files, if let Question::Keys(hashes) = question { hashes } else { &[] });
        let searched = |mut answer: Answer| {
            for (_, sighting) in &mut answer.sightings {
                answer.is_partial |= !search.add(&sighting.runs, &mut sighting.held)?;
            }
            Ok(answer)
        };
        Round { answers: answers.into_iter().map(|answer| answer.and_then(searched)).collect(), stuck }
    }
}

fn turn_of(station: &Station) -> Option<Turn> {
    let (operator, since) = station.timesheet().turn?;
    let callback = station.running_callback().filter(|(_, running)| *running >= PATIENCE / 2);
    let callback = callback.map(|(key, running)| Callback { key, seconds: running.as_secs_f64() });
    Some(Turn { operator, seconds: since.elapsed().as_secs_f64(), callback })
}
