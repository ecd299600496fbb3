//! Savepoints as typed values: to read, to repair, or to give a new job its first state.

use std::path::Path;
use std::sync::Arc;

use super::folder::READ_TRIES;
use super::overlay::Overlay;
use super::{Manifest, Provenance, SavedState, inbox_log, savepoint};
use crate::api::function::{CallbackTime, Environment, KeyedBackend, KeyedContext, Outputs};
use crate::api::handle::States;
use crate::codec::Data;
use crate::error::{Error, Result};
use crate::key::{KEY_GROUPS, Key, KeyHasher};
use crate::report::Counts;
use crate::state::collection::CollectionStore;
use crate::state::storage::snapshot::{KeyedSnapshot, OperatorSnapshot};
use crate::state::storage::{Files, StoreContext};
use crate::state::store::KeyStore;
use crate::time::{SystemClock, WallClock};
use crate::topology::Worker;
use crate::util::retry::reread;
use crate::util::tuning::Tuning;

/// The memory for the keys that are being edited. Beyond it they spill to a temporary folder.
const MEMORY_BYTES: usize = 1 << 30;

/// A job's state as typed values, to edit and write as a new savepoint. What was opened is never changed.
///
/// ```
/// use std::time::Duration;
/// use tidewatch::checkpoint::Savepoint;
/// use tidewatch::{EventTime, TimerName};
///
/// const PAY_BY: TimerName = TimerName::new("pay by");
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("first");
///
/// // The orders that were open before the job existed. `Checkpoints::starting_from` takes the result.
/// let mut savepoint = Savepoint::new();
/// savepoint.with_keys::<u32, String, _>("unpaid", |_| {}, |keys| {
///     keys.change(17, |order, cx| {
///         *order = Some("two books".to_owned());
///         cx.set_timer(PAY_BY, EventTime::from_unix_millis(0) + Duration::from_secs(1800));
///         Ok(())
///     })
/// })?;
/// savepoint.write(&path)?;
///
/// let mut found = Vec::new();
/// Savepoint::open(&path)?.with_keys::<u32, String, _>("unpaid", |_| {}, |keys| {
///     keys.for_each(|order, cx| {
///         found.push((*cx.key(), order.clone(), cx.timers().len()));
///         Ok(())
///     })
/// })?;
/// assert_eq!(found, [(17, Some("two books".to_owned()), 1)]);
/// # Ok::<(), tidewatch::Cause>(())
/// ```
pub struct Savepoint {
    files: Arc<Files>,
    manifest: Manifest,
    /// The files of the inboxes' logs, by name.
    logs: Vec<(String, Vec<u8>)>,
}

/// The keys of one operator in a [`Savepoint`].
///
/// Its callbacks get a key's `State` and a context, as a function's do: they can read and change its timers and its
/// state handles, count, and move gauges. What they write to an output is dropped.
pub struct SavedKeys<K, S> {
    /// A backend for each worker that the job had.
    backends: Vec<KeyedBackend<K, S>>,
    environment: Environment<()>,
    hasher: KeyHasher,
    memory_bytes: usize,
}

impl Default for Savepoint {
    fn default() -> Self {
        Self::new()
    }
}

impl Savepoint {
    /// An empty savepoint. A job that starts from it reads its sources from where a first run would.
    pub fn new() -> Self {
        let manifest = Manifest { number: 1, ..Manifest::default() };
        Self { files: Arc::new(Files::temporary()), manifest, logs: Vec::new() }
    }

    /// Opens a savepoint, or the latest checkpoint of a stopped or running job.
    ///
    /// # Errors
    /// If there is none, or it is damaged.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let open = || -> Result<_, Error> {
            let saved = SavedState::open(&folder)?;
            Ok((inbox_log::read_logs(&saved.folder, &saved.manifest)?, saved))
        };
        let (logs, SavedState { folder, mut manifest, .. }) = reread(READ_TRIES, open, Result::is_ok)?;
        manifest.generation += 1;
        let overlay = Overlay::new(Arc::clone(&folder.files.disk), folder.path, manifest.generation);
        let files = Files::temporary_on(Arc::new(overlay));
        files.set_generation(manifest.generation);
        Ok(Self { files: Arc::new(files), manifest, logs })
    }

    /// Gives `edit` the keys of the keyed function with this id, which is added if the savepoint doesn't have it; one
    /// with a broadcast input can be changed, but not added. `declare` declares its state handles, as its `declare_state` does.
    ///
    /// # Errors
    /// If the types or the handles don't fit what is stored, or with the error of `edit`. Its changes are then dropped.
    pub fn with_keys<K: Key, S: Data, T>(
        &mut self,
        operator: &str,
        declare: impl Fn(&mut States),
        edit: impl FnOnce(&mut SavedKeys<K, S>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let empty = || vec![OperatorSnapshot::Keyed(Box::new(KeyedSnapshot::empty(0..KEY_GROUPS)))];
        let mut parts = self.manifest.parts.get(operator).cloned().unwrap_or_else(empty);
        let (edited, counted) =
            self.edit_snapshots(&mut parts, declare, edit).map_err(|error| error.in_operator(operator))?;
        let keys = parts.iter().filter_map(OperatorSnapshot::keyed).map(|part| part.state.keys as u64).sum();
        let counts = self.manifest.counts.entry(operator.to_owned()).or_default();
        counts.add(&counted);
        counts.keys = keys;
        self.manifest.parts.insert(operator.to_owned(), parts);
        Ok(edited)
    }

    /// Drops the state of a source, a function or a sink, and returns whether it had any.
    ///
    /// # Errors
    /// If it is a sink with output that its target may not have yet. Run the job until that is sent.
    pub fn remove(&mut self, operator: &str) -> Result<bool, Error> {
        if self.manifest.outputs_of(operator).any(|(_, output)| !output.waiting.is_empty()) {
            return Err(Error::mismatch("it has output that has not been sent").in_operator(operator));
        }
        self.logs.retain(|(name, _)| !name.starts_with(&inbox_log::prefix_of(operator)));
        self.manifest.counts.remove(operator);
        self.manifest.peer_outputs.remove(operator);
        Ok(self.manifest.parts.remove(operator).is_some() | self.manifest.outputs.remove(operator).is_some())
    }

    /// Writes the savepoint into a new or empty folder.
    ///
    /// # Errors
    /// If the folder is not empty, or a file is damaged or can't be written.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let to = savepoint::new_folder(folder.as_ref())?;
        to.create()?;
        for file in self.manifest.files() {
            savepoint::copy_file(&self.files, file, &to)?;
        }
        self.logs.iter().try_for_each(|(name, bytes)| savepoint::write_file(name, bytes, &to))?;
        let (provenance, taken) = (Provenance::Savepoint, Some(SystemClock.now()));
        Ok(to.create_manifest(&Manifest { provenance, taken, ..self.manifest.clone() })?)
    }

    fn edit_snapshots<K: Key, S: Data, T>(
        &self,
        parts: &mut [OperatorSnapshot],
        declare: impl Fn(&mut States),
        edit: impl FnOnce(&mut SavedKeys<K, S>) -> Result<T, Error>,
    ) -> Result<(T, Counts), Error> {
        let parts: Option<Vec<_>> = parts.iter_mut().map(OperatorSnapshot::keyed_mut).collect();
        let parts = parts.ok_or_else(|| Error::mismatch("it is not a keyed function"))?;
        if let Some(purpose) = parts.iter().find_map(|part| part.purpose.as_ref()) {
            let why = format!("it has the state of {purpose}, whose types are the engine's own");
            return Err(Error::mismatch(why));
        }
        let memory_bytes = MEMORY_BYTES / parts.len().max(1);
        let tuning = Tuning::for_share(memory_bytes);
        let context = StoreContext { files: Arc::clone(&self.files), tuning, memory_bytes };
        let restore = |part: &&mut KeyedSnapshot| {
            let (groups, clock) = (&part.groups, Arc::new(SystemClock));
            let store = KeyStore::restore(context.clone(), groups.clone(), &[(groups, &part.state)], false)?;
            let stored = Vec::from_iter(part.collections.as_ref().map(|it| (groups, it)));
            let handles = States::of(&declare).keyed;
            let collections =
                CollectionStore::restore(handles, clock, context.clone(), groups.clone(), &stored, false)?;
            Ok(KeyedBackend::new(store, collections, groups.clone(), part.settled.unwrap_or(part.watermark)))
        };
        let worker = Worker { index: 0, count: 1 };
        let mut keys = SavedKeys {
            backends: parts.iter().map(restore).collect::<Result<_, Error>>()?,
            environment: Environment::new(Outputs::with_any_side_output(), worker, Arc::new(SystemClock)),
            hasher: KeyHasher::default(),
            memory_bytes,
        };
        let edited = edit(&mut keys)?;
        for (part, mut backend) in parts.into_iter().zip(keys.backends) {
            (part.state, part.collections) = (backend.store.snapshot()?, backend.collections.snapshot()?);
        }
        Ok((edited, keys.environment.all_counts()))
    }
}

impl<K: Key, S: Data> SavedKeys<K, S> {
    /// Calls `change` for one key, which need not be there yet. A key that is left with nothing goes.
    ///
    /// # Errors
    /// If its state can't be read, or with the error of `change`.
    pub fn change(
        &mut self,
        key: K,
        change: impl FnOnce(&mut Option<S>, &mut KeyedContext<K, ()>) -> Result<()>,
    ) -> Result<(), Error> {
        let hash = self.hasher.hash(&key)?;
        let backend = self.backends.iter_mut().find(|backend| backend.groups.contains(&hash.group()));
        let backend = backend.ok_or_else(|| Error::new("the savepoint lacks a key group"))?;
        let slot = backend.store.acquire(hash, key)?;
        call(backend, &mut self.environment, slot, self.memory_bytes, change)
    }

    /// Calls `visit` for every key, in no order.
    ///
    /// # Errors
    /// As for [`change`](Self::change).
    pub fn for_each(
        &mut self,
        mut visit: impl FnMut(&mut Option<S>, &mut KeyedContext<K, ()>) -> Result<()>,
    ) -> Result<(), Error> {
        self.backends.iter_mut().try_for_each(|backend| {
            backend.walk(
                |_| true,
                |backend, slot| call(backend, &mut self.environment, slot, self.memory_bytes, &mut visit),
            )
        })
    }
}

fn call<K: Key, S: Data>(
    backend: &mut KeyedBackend<K, S>,
    environment: &mut Environment<()>,
    slot: usize,
    memory_bytes: usize,
    callback: impl FnOnce(&mut Option<S>, &mut KeyedContext<K, ()>) -> Result<()>,
) -> Result<(), Error> {
    backend.call(environment, slot, CallbackTime::just_after(backend.processed_to), callback)?;
    environment.outputs = Outputs::with_any_side_output();
    backend.share_memory(memory_bytes, 0);
    Ok(())
}
