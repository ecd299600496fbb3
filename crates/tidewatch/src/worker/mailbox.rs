//! Where a worker and an observer meet. The worker answers between two turns, and what it can't say while it is stuck in
//! one is on its timesheet and its pulse.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::{CallbackProbe, KeyLookup, TaskMetrics};
use crate::state::store::Sample;
use crate::util::threads::lock;

/// A worker that is stuck for good must not collect questions for good.
const MOST_QUESTIONS: usize = 64;

/// Whatever is asked, the worker also renews its readings.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Query {
    Readings,
    Keys(Vec<KeyHash>),
    Samples,
}

/// What a worker's keyed nodes have to say, each with its number.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct QueryAnswer {
    pub(crate) worker: usize,
    pub(crate) sightings: Vec<(usize, KeyLookup)>,
    pub(crate) samples: Vec<(usize, Sample)>,
    /// Whether there was no time to search all the held records.
    pub(crate) is_partial: bool,
}

pub(super) type Asked = (Query, Sender<Result<QueryAnswer>>);

pub(crate) struct QueryMailbox {
    pub(crate) probe: Arc<CallbackProbe>,
    pub(super) thread: OnceLock<Thread>,
    questions: Mutex<Vec<Asked>>,
    timesheet: Mutex<Timesheet>,
    /// The callback that was running when an observer last looked, and when that one was first seen.
    seen: Mutex<Option<(u64, Instant)>>,
    /// By node. Notes gather here until they are taken.
    readings: Mutex<Vec<TaskMetrics>>,
}

#[derive(Clone)]
pub(crate) struct Timesheet {
    /// The node whose turn it is, and since when.
    pub(crate) turn: Option<(usize, Instant)>,
    nodes: Vec<Times>,
}

#[derive(Clone, Copy, Default)]
struct Times {
    busy: Duration,
    blocked: Duration,
    blocked_since: Option<Instant>,
}

impl Timesheet {
    pub(crate) fn of_each_node(&self) -> Vec<(Duration, Duration)> {
        (0..self.nodes.len()).map(|node| self.busy_and_blocked(node)).collect()
    }

    /// For how long a node has had its turns, and has had to wait for those after it.
    pub(crate) fn busy_and_blocked(&self, node: usize) -> (Duration, Duration) {
        let Times { busy, blocked, blocked_since } = self.nodes[node];
        let so_far = |since: Option<Instant>| since.map_or(Duration::ZERO, |since| since.elapsed());
        (
            busy + so_far(self.turn.filter(|turn| turn.0 == node).map(|turn| turn.1)),
            blocked + so_far(blocked_since),
        )
    }
}

impl QueryMailbox {
    pub(crate) fn new(nodes: usize) -> Self {
        Self {
            probe: Arc::default(),
            thread: OnceLock::new(),
            questions: Mutex::default(),
            timesheet: Mutex::new(Timesheet { turn: None, nodes: vec![Times::default(); nodes] }),
            seen: Mutex::default(),
            readings: Mutex::new(vec![TaskMetrics::default(); nodes]),
        }
    }

    pub(crate) fn ask(&self, query: Query, reply: Sender<Result<QueryAnswer>>) {
        let mut questions = lock(&self.questions);
        if questions.len() == MOST_QUESTIONS {
            questions.remove(0);
        }
        questions.push((query, reply));
        self.probe.set_wanted(true);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    /// Its key, and for how long it has been seen to run. Timing each callback would cost more than many of them do.
    pub(crate) fn running_callback(&self) -> Option<(String, Duration)> {
        let (callback, mut seen) = (self.probe.callback()?, lock(&self.seen));
        seen.take_if(|seen| seen.0 != callback);
        Some((
            self.probe.key_of(callback)?,
            seen.get_or_insert_with(|| (callback, Instant::now())).1.elapsed(),
        ))
    }

    pub(crate) fn timesheet(&self) -> Timesheet {
        lock(&self.timesheet).clone()
    }

    /// The latest ones. Their notes are given only once.
    pub(crate) fn readings(&self) -> Vec<TaskMetrics> {
        let take =
            |kept: &mut TaskMetrics| TaskMetrics { notes: std::mem::take(&mut kept.notes), ..kept.clone() };
        lock(&self.readings).iter_mut().map(take).collect()
    }

    /// Stands in for another process's station, with its readings and each node's time busy and blocked.
    pub(crate) fn mirror(&self, readings: Vec<TaskMetrics>, times: Vec<(Duration, Duration)>) {
        for (ours, (busy, blocked)) in lock(&self.timesheet).nodes.iter_mut().zip(times) {
            *ours = Times { busy, blocked, blocked_since: None };
        }
        readings.into_iter().enumerate().for_each(|(node, reading)| self.post(node, reading));
    }

    pub(super) fn take_questions(&self) -> Vec<Asked> {
        let mut questions = lock(&self.questions);
        self.probe.set_wanted(false);
        std::mem::take(&mut *questions)
    }

    pub(super) fn post(&self, node: usize, mut reading: TaskMetrics) {
        let kept = &mut lock(&self.readings)[node];
        reading.notes.splice(..0, kept.notes.drain(..));
        *kept = reading;
    }

    pub(super) fn begin_turn(&self, node: usize) {
        let (now, sheet) = (Instant::now(), &mut *lock(&self.timesheet));
        let times = &mut sheet.nodes[node];
        times.blocked += times.blocked_since.take().map_or(Duration::ZERO, |since| now - since);
        sheet.turn = Some((node, now));
    }

    pub(super) fn end_turn(&self, is_blocked: bool) {
        let (now, sheet) = (Instant::now(), &mut *lock(&self.timesheet));
        if let Some((node, since)) = sheet.turn.take() {
            sheet.nodes[node].busy += now - since;
            sheet.nodes[node].blocked_since = is_blocked.then_some(now);
        }
    }
}
