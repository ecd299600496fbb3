//! How an observer reaches a worker without a lock on the records' path. It leaves a query, which the worker answers
//! between two steps. A worker that is stuck can't answer, so its [`TaskTimes`] and its [`CallbackProbe`] show where it
//! is.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::{CallbackProbe, KeyLookup, TaskMetrics};
use crate::state::store::KeySample;
use crate::util::threads::lock;

/// Bounds the queries that pile up at a worker that never answers.
const MOST_QUERIES: usize = 64;

/// What an observer asks of a worker. Whatever it asks, the worker also refreshes its metrics.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Query {
    Metrics,
    Keys(Vec<KeyHash>),
    Samples,
}

/// A worker's answer. Each lookup and sample comes with the number of the keyed node that gave it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct QueryAnswer {
    pub(crate) worker: usize,
    pub(crate) lookups: Vec<(usize, KeyLookup)>,
    pub(crate) samples: Vec<(usize, KeySample)>,
    /// Whether time ran out before all of the reorder buffer had been searched.
    pub(crate) is_partial: bool,
}

pub(super) type PendingQuery = (Query, Sender<Result<QueryAnswer>>);

/// What one worker shares with the observer: the open queries, and its latest metrics.
#[derive(Default)]
pub(crate) struct QueryMailbox {
    pub(crate) probe: Arc<CallbackProbe>,
    pub(super) thread: OnceLock<Thread>,
    queries: Mutex<Vec<PendingQuery>>,
    times: Mutex<TaskTimes>,
    /// The callback that was running when an observer last looked, and when it was first seen.
    seen: Mutex<Option<(u64, Instant)>>,
    /// By node. The sampled events accumulate until they are taken.
    metrics: Mutex<Vec<TaskMetrics>>,
}

/// How long each of a worker's tasks has been running, and how long it has been backpressured.
#[derive(Clone, Default)]
pub(crate) struct TaskTimes {
    /// The node that is running, and since when.
    pub(crate) turn: Option<(usize, Instant)>,
    nodes: Vec<NodeTimes>,
}

#[derive(Clone, Copy, Default)]
struct NodeTimes {
    busy: Duration,
    blocked: Duration,
    blocked_since: Option<Instant>,
}

impl TaskTimes {
    pub(crate) fn of_each_node(&self) -> Vec<(Duration, Duration)> {
        (0..self.nodes.len()).map(|node| self.busy_and_blocked(node)).collect()
    }

    /// How long a node has run in all, and how long it has waited for credits.
    pub(crate) fn busy_and_blocked(&self, node: usize) -> (Duration, Duration) {
        let NodeTimes { busy, blocked, blocked_since } = self.nodes[node];
        let so_far = |since: Option<Instant>| since.map_or(Duration::ZERO, |since| since.elapsed());
        let running_since = self.turn.filter(|turn| turn.0 == node).map(|turn| turn.1);
        (busy + so_far(running_since), blocked + so_far(blocked_since))
    }
}

impl QueryMailbox {
    pub(crate) fn new(nodes: usize) -> Self {
        let times = Mutex::new(TaskTimes { turn: None, nodes: vec![NodeTimes::default(); nodes] });
        Self { times, metrics: Mutex::new(vec![TaskMetrics::default(); nodes]), ..Self::default() }
    }

    pub(crate) fn ask(&self, query: Query, reply: Sender<Result<QueryAnswer>>) {
        let mut queries = lock(&self.queries);
        if queries.len() == MOST_QUERIES {
            queries.remove(0);
        }
        queries.push((query, reply));
        self.probe.request_yield(true);
        self.thread.get().into_iter().for_each(Thread::unpark);
    }

    /// The key of the running callback, and for how long it has been seen to run. Timing every callback would cost more
    /// than many of them do.
    pub(crate) fn running_callback(&self) -> Option<(String, Duration)> {
        let (callback, mut seen) = (self.probe.callback()?, lock(&self.seen));
        seen.take_if(|seen| seen.0 != callback);
        let key = self.probe.key_of(callback)?;
        Some((key, seen.get_or_insert_with(|| (callback, Instant::now())).1.elapsed()))
    }

    pub(crate) fn times(&self) -> TaskTimes {
        lock(&self.times).clone()
    }

    /// Each node's latest metrics. A sampled event is returned only once.
    pub(crate) fn metrics(&self) -> Vec<TaskMetrics> {
        let take =
            |kept: &mut TaskMetrics| TaskMetrics { notes: std::mem::take(&mut kept.notes), ..kept.clone() };
        lock(&self.metrics).iter_mut().map(take).collect()
    }

    /// Fills the mailbox of a remote worker with the metrics and the times that its process has sent.
    pub(crate) fn mirror(&self, metrics: Vec<TaskMetrics>, times: Vec<(Duration, Duration)>) {
        for (ours, (busy, blocked)) in lock(&self.times).nodes.iter_mut().zip(times) {
            *ours = NodeTimes { busy, blocked, blocked_since: None };
        }
        metrics.into_iter().enumerate().for_each(|(node, latest)| self.post(node, latest));
    }

    pub(super) fn take_queries(&self) -> Vec<PendingQuery> {
        let mut queries = lock(&self.queries);
        self.probe.request_yield(false);
        std::mem::take(&mut *queries)
    }

    pub(super) fn post(&self, node: usize, mut latest: TaskMetrics) {
        let kept = &mut lock(&self.metrics)[node];
        latest.notes.splice(..0, kept.notes.drain(..));
        *kept = latest;
    }

    pub(super) fn begin_turn(&self, node: usize) {
        let (now, all) = (Instant::now(), &mut *lock(&self.times));
        let times = &mut all.nodes[node];
        times.blocked += times.blocked_since.take().map_or(Duration::ZERO, |since| now - since);
        all.turn = Some((node, now));
    }

    pub(super) fn end_turn(&self, is_blocked: bool) {
        let (now, all) = (Instant::now(), &mut *lock(&self.times));
        if let Some((node, since)) = all.turn.take() {
            all.nodes[node].busy += now - since;
            all.nodes[node].blocked_since = is_blocked.then_some(now);
        }
    }
}
