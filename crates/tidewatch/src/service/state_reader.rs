//! Typed queries of a running job's state.
//!
//! A query sees every record that an inbox had acknowledged before it. If all the job's records are stamped on arrival,
//! the watermark shows when they have been handled. Otherwise only a checkpoint does, and the query waits for one.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use futures_channel::oneshot;

use super::endpoint::Endpoints;
use super::inbox_queue::InboxQueue;
use crate::api::handle::StateScope;
use crate::api::query::{Answer, KeyRead, StateTypes, copy};
use crate::codec::Data;
use crate::coordinator::Settings;
use crate::error::{Error, Result};
use crate::key::{Key, KeyHasher};
use crate::time::EventTime;
use crate::worker::{KeyQueries, KeyQuery, Plan, Role, Route};

/// What a query needs of its job. It keeps no source or sink alive.
pub(super) struct QueriedJob {
    nodes: Vec<(String, Option<StateTypes>)>,
    queries: Arc<KeyQueries>,
    inboxes: Vec<Arc<InboxQueue>>,
    goes_by_arrival: bool,
    is_in_cluster: bool,
    ending: Arc<OnceLock<String>>,
}

impl QueriedJob {
    pub(super) fn of(plan: &Plan, settings: &Settings, endpoints: &Endpoints) -> Self {
        let stamping = endpoints.inboxes.iter().filter(|inbox| inbox.stamps_arrival).count();
        let ignores_time =
            plan.nodes.iter().any(|it| it.role == Role::Router(Route::ToAll { holds_time: false }));
        Self {
            nodes: plan.nodes.iter().map(|node| (node.id.clone(), node.state_types)).collect(),
            queries: Arc::clone(&settings.key_queries),
            inboxes: endpoints.inboxes.clone(),
            goes_by_arrival: stamping == plan.sources().count() && !ignores_time,
            is_in_cluster: settings.checkpoints.as_ref().is_some_and(|it| it.peers.is_some()),
            ending: Arc::clone(&endpoints.ending),
        }
    }

    pub(super) fn ended(&self) -> Error {
        Error::job_ended(self.ending.get().map_or("the job has ended", String::as_str))
    }

    /// Returns an event time. An operator that has come to it has had all that the inboxes have acknowledged so far.
    async fn catch_up(&self) -> Result<EventTime, Error> {
        let mut after = EventTime::MIN;
        for inbox in &self.inboxes {
            match self.goes_by_arrival {
                true => after = after.max(inbox.sent_by().await?),
                false => inbox.checkpointed().await?,
            }
        }
        // A quiet inbox would hold the watermark back until its next poll.
        self.inboxes.iter().for_each(|inbox| inbox.state.lock().wake_reader());
        Ok(after)
    }
}

/// Reads the state of one keyed function while its job runs. [`Running::state`](super::Running::state) makes one.
///
/// A query sees all that an [`Inbox`](super::Inbox) has acknowledged before it, and waits while the job restarts.
pub struct StateReader<K, S> {
    job: Arc<QueriedJob>,
    node: usize,
    types: PhantomData<fn(K) -> S>,
}

impl<K, S> Clone for StateReader<K, S> {
    fn clone(&self) -> Self {
        Self { job: Arc::clone(&self.job), ..*self }
    }
}

impl<K: Key, S: Data> StateReader<K, S> {
    pub(super) fn new(job: &Arc<QueriedJob>, id: &str) -> Result<Self, Error> {
        if job.is_in_cluster {
            return Err(Error::new(
                "typed queries are for a job of one process. In a cluster, use `Observer::explain`",
            ));
        }
        let node =
            StateTypes::of::<K, S>().find(id, job.nodes.iter().map(|(id, types)| (id.as_str(), *types)))?;
        Ok(Self { job: Arc::clone(job), node, types: PhantomData })
    }

    /// A copy of the key's `State` value.
    ///
    /// # Errors
    /// If the state can't be read, or with [`JobEnded`](crate::ErrorKind::JobEnded).
    pub async fn get(&self, key: impl Into<K>) -> Result<Answer<Option<S>>, Error> {
        self.read(key, |state, _| state.map(copy).transpose()).await
    }

    /// Calls `read` with the key's `State` value and its handles: `reader.read(key, |_, it| CARDS.len(it))`.
    ///
    /// It runs on the key's worker, so it must be quick. It can change nothing, and renews no time to live.
    ///
    /// # Errors
    /// As for [`get`](Self::get), or with the error or panic of `read`, which does the job no harm.
    pub async fn read<T: Send + 'static>(
        &self,
        key: impl Into<K>,
        read: impl FnOnce(Option<&S>, &StateScope) -> Result<T> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        let (key, (reply, answer)) = (key.into(), oneshot::channel());
        let hash = KeyHasher::default().hash(&key)?;
        let read = Box::new(KeyRead::new(key, read, |answer| _ = reply.send(answer)));
        let after = self.job.catch_up().await?;
        self.job.queries.ask(KeyQuery { node: self.node, hash, after, read });
        answer.await.map_err(|_| self.job.ended())?
    }

    /// [`get`](Self::get) for a thread that is not async.
    ///
    /// # Errors
    /// As for `get`.
    pub fn get_blocking(&self, key: impl Into<K>) -> Result<Answer<Option<S>>, Error> {
        pollster::block_on(self.get(key))
    }

    /// [`read`](Self::read) for a thread that is not async.
    ///
    /// # Errors
    /// As for `read`.
    pub fn read_blocking<T: Send + 'static>(
        &self,
        key: impl Into<K>,
        read: impl FnOnce(Option<&S>, &StateScope) -> Result<T> + Send + 'static,
    ) -> Result<Answer<T>, Error> {
        pollster::block_on(self.read(key, read))
    }
}
