//! Asks every worker a question, and finds out what keeps those that don't answer.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::status::{Callback, Turn};
use crate::error::Result;
use crate::task::{Answer, Question, Station};

/// A worker answers between two callbacks, so this leaves most of a second for reading a checkpoint in its place.
const PATIENCE: Duration = Duration::from_millis(300);

pub(super) struct Round {
    pub(super) answers: Vec<Result<Answer>>,
    /// For each worker.
    pub(super) stuck: Vec<Option<Turn>>,
}

pub(super) fn ask(stations: &[Station], question: &Question) -> Round {
    let ((reply, replies), until) = (channel(), Instant::now() + PATIENCE);
    for station in stations {
        station.running_callback();
        station.ask(question.clone(), reply.clone());
    }
    drop(reply);
    let answers = Vec::from_iter(std::iter::from_fn(|| {
        replies.recv_timeout(until.saturating_duration_since(Instant::now())).ok()
    }));
    let has_answered = |worker| answers.iter().flatten().any(|answer| answer.worker == worker);
    let stuck = stations
        .iter()
        .enumerate()
        .map(|(worker, it)| turn_of(it).filter(|_| !has_answered(worker)))
        .collect();
    Round { answers, stuck }
}

fn turn_of(station: &Station) -> Option<Turn> {
    let (operator, since) = station.timesheet().turn?;
    let callback = station.running_callback().filter(|(_, running)| *running >= PATIENCE / 2);
    let callback = callback.map(|(key, running)| Callback { key, seconds: running.as_secs_f64() });
    Some(Turn { operator, seconds: since.elapsed().as_secs_f64(), callback })
}
