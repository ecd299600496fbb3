//! The program's typed queries of keys. They wait here, through any restart, until the key's worker takes them.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, Thread};

use crate::key::KeyHash;
use crate::time::EventTime;
use crate::util::threads::lock;

pub(crate) struct KeyQuery {
    pub(crate) node: usize,
    pub(crate) hash: KeyHash,
    /// The query waits until the node has made every callback up to this time.
    pub(crate) after: EventTime,
    /// A `KeyRead` of the node's types. Dropping it tells the caller that the job has ended.
    pub(crate) read: Box<dyn Any + Send>,
}

#[derive(Default)]
pub(crate) struct KeyQueries {
    /// Spares the workers the lock while nothing is asked.
    has_pending: AtomicBool,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    pending: Vec<KeyQuery>,
    workers: BTreeMap<usize, Thread>,
    is_closed: bool,
}

impl KeyQueries {
    pub(super) fn serve_on_this_thread(&self, worker: usize) {
        lock(&self.inner).workers.insert(worker, thread::current());
    }

    pub(crate) fn ask(&self, query: KeyQuery) {
        let mut inner = lock(&self.inner);
        if !inner.is_closed {
            let worker = query.hash.worker(inner.workers.len());
            inner.pending.push(query);
            self.has_pending.store(true, SeqCst);
            inner.workers.get(&worker).into_iter().for_each(Thread::unpark);
        }
    }

    pub(super) fn take(&self, mut is_ready: impl FnMut(&KeyQuery) -> bool) -> Vec<KeyQuery> {
        if !self.has_pending.load(SeqCst) {
            return Vec::new();
        }
        let pending = &mut lock(&self.inner).pending;
        let ready = pending.extract_if(.., |query| is_ready(query)).collect();
        self.has_pending.store(!pending.is_empty(), SeqCst);
        ready
    }

    /// Drops the pending queries, and all later ones.
    pub(crate) fn close(&self) {
        *lock(&self.inner) = Inner { is_closed: true, ..Inner::default() };
    }
}
