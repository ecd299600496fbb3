//! A disk in memory that keeps only the promises a real one makes, so that a missing sync loses data.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use super::rng::SeededRng;
use crate::state::disk::{Disk, Lock, parent};
use crate::util::threads::lock;

/// A file's content as reads see it, and as a power cut would leave it.
#[derive(Default)]
struct File {
    seen: Vec<u8>,
    durable: Vec<u8>,
    /// The ranges that have been written and not yet synced.
    dirty: Vec<Range<usize>>,
}

/// What can go wrong in a disk operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DiskFault {
    /// The process dies in this operation. Nothing more reaches the disk.
    Death,
    /// This operation fails. A write runs out of room part of the way, and a sync loses what it should have written.
    Error,
}

#[derive(Default)]
pub(super) struct DiskState {
    rng: SeededRng,
    files: Vec<File>,
    /// Each path's index in `files`, or `None` for a folder.
    names: BTreeMap<PathBuf, Option<usize>>,
    durable_names: BTreeMap<PathBuf, Option<usize>>,
    /// The fault that will happen after this many more changes.
    pub(super) fault: Option<(usize, DiskFault)>,
    pub(super) happened: Option<DiskFault>,
    /// Makes the disk lie: syncs of files with this extension succeed and do nothing.
    pub(super) ignored_syncs: Option<&'static str>,
}

pub(super) struct SimulatedDisk(Mutex<DiskState>);

impl SimulatedDisk {
    pub(super) fn new(seed: u64) -> Self {
        let names = BTreeMap::from([(PathBuf::from("/"), None)]);
        let (rng, durable_names) = (SeededRng::new(seed), names.clone());
        Self(Mutex::new(DiskState { rng, names, durable_names, ..DiskState::default() }))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, DiskState> {
        lock(&self.0)
    }
}

impl DiskState {
    /// Simulates a power cut. Each unsynced name is kept or lost by itself, and each file keeps some first part of its
    /// unsynced writes, perhaps with zeros for the rest, or for all of the rest but its end.
    pub(super) fn cut_power(&mut self) {
        for (path, file) in &self.names {
            if self.rng.one_in(2) {
                self.durable_names.insert(path.clone(), *file);
            }
        }
        self.durable_names.retain(|path, _| self.names.contains_key(path) || self.rng.one_in(2));
        let folders = self.durable_names.clone();
        self.durable_names.retain(|path, _| path.parent().is_none_or(|parent| folders.contains_key(parent)));
        self.names = self.durable_names.clone();
        for file in self.files.iter_mut().filter(|file| !file.dirty.is_empty() || file.seen != file.durable) {
            let last_write = file.dirty.last().cloned();
            let mut survives = self.rng.below(1 + file.dirty.iter().map(Range::len).sum::<usize>());
            for range in &mut file.dirty {
                range.end = range.start + range.len().min(survives);
                survives -= range.len();
            }
            file.write_back();
            if self.rng.one_in(3) {
                file.durable.resize(file.seen.len().max(file.durable.len()), 0);
                file.dirty.extend(last_write.filter(|_| self.rng.one_in(2)));
                file.write_back();
            }
            file.seen = file.durable.clone();
        }
    }

    pub(super) fn content(&self, path: &Path) -> &[u8] {
        self.file(path).map_or(&[], |file| &self.files[file].seen)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.names.keys()
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().flatten().ok_or(ErrorKind::NotFound.into())
    }

    fn create(&mut self, path: &Path) -> io::Result<usize> {
        self.names.get(parent(path)).ok_or(ErrorKind::NotFound)?;
        self.file(path).or_else(|_| {
            self.files.push(File::default());
            self.names.insert(path.to_owned(), Some(self.files.len() - 1));
            Ok(self.files.len() - 1)
        })
    }

    /// Counts a change. Returns whether the fault happens in it, or an error if the process is already dead.
    fn is_faulty(&mut self) -> io::Result<bool> {
        if self.happened == Some(DiskFault::Death) {
            return Err(io::Error::other("the process is dead"));
        }
        let Some((changes, fault)) = self.fault.take() else { return Ok(false) };
        self.fault = changes.checked_sub(1).map(|changes| (changes, fault));
        self.happened = self.happened.or(self.fault.is_none().then_some(fault));
        Ok(self.fault.is_none())
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        if self.is_faulty()? { Err(io::Error::other("simulated fault")) } else { change(self) }
    }
}

impl File {
    fn write_back(&mut self) {
        for range in self.dirty.drain(..).filter(|range| !range.is_empty()) {
            self.durable.resize(self.durable.len().max(range.end), 0);
            self.durable[range.clone()].copy_from_slice(&self.seen[range]);
        }
    }
}

impl Disk for SimulatedDisk {
    fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let state = &mut *self.state();
        let is_faulty = state.is_faulty()?;
        let written = if is_faulty { state.rng.below(bytes.len() + 1) } else { bytes.len() };
        let (file, range) = (state.create(path)?, offset as usize..offset as usize + written);
        let file = &mut state.files[file];
        file.seen.resize(file.seen.len().max(range.end), 0);
        file.seen[range.clone()].copy_from_slice(&bytes[..written]);
        file.dirty.push(range);
        if is_faulty { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&self, path: &Path, length: u64) -> io::Result<()> {
        self.state().change(|state| {
            let (file, length) = (state.file(path)?, length as usize);
            let file = &mut state.files[file];
            file.seen.truncate(length);
            file.dirty.iter_mut().for_each(|range| *range = range.start.min(length)..range.end.min(length));
            Ok(())
        })
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let state = self.state();
        let rest = state.files[state.file(path)?].seen.get(offset as usize..).unwrap_or_default();
        Ok(rest[..length.min(rest.len())].to_vec())
    }

    fn size(&self, path: &Path) -> io::Result<Option<u64>> {
        let state = self.state();
        Ok(state.names.get(path).map(|file| file.map_or(0, |file| state.files[file].seen.len() as u64)))
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.state();
        let (is_faulty, file) = (state.is_faulty()?, *state.names.get(path).ok_or(ErrorKind::NotFound)?);
        let is_ignored = state.ignored_syncs.is_some_and(|kind| path.extension() == Some(kind.as_ref()));
        let has_failed = is_faulty && state.happened == Some(DiskFault::Error);
        match file {
            // As on Linux: the pages count as clean, so a later sync doesn't write them either.
            Some(file) if has_failed => state.files[file].dirty.clear(),
            _ if is_faulty || is_ignored => {}
            Some(file) => {
                let file = &mut state.files[file];
                file.write_back();
                file.durable.truncate(file.seen.len());
            }
            None => {
                state.durable_names.retain(|name, _| name.parent() != Some(path));
                let inside = state.names.iter().filter(|(name, _)| name.parent() == Some(path));
                state.durable_names.extend(inside.map(|(name, file)| (name.clone(), *file)));
            }
        }
        if is_faulty { Err(io::Error::other("simulated failure to sync")) } else { Ok(()) }
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.state().change(|state| match state.names.contains_key(to) {
            true => Err(ErrorKind::AlreadyExists.into()),
            false => state.file(from).map(|file| _ = state.names.insert(to.to_owned(), Some(file))),
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.state().change(|state| state.names.remove(path).map(drop).ok_or(ErrorKind::NotFound.into()))
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.state().change(|state| {
            state.files.push(File {
                seen: bytes.to_vec(),
                durable: Vec::new(),
                dirty: Vec::from_iter(Some(0..bytes.len())),
            });
            state.names.insert(path.to_owned(), Some(state.files.len() - 1));
            Ok(())
        })
    }

    fn read_current(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.read_at(path, 0, usize::MAX)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.state();
        let inside = state.names.keys().filter(|name| name.parent() == Some(folder));
        Ok(inside.filter_map(|name| Some(name.file_name()?.to_string_lossy().into_owned())).collect())
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.state().change(|state| Ok(state.names.insert(folder.to_owned(), None))).map(drop)
    }

    /// Always succeeds, since the simulator runs one process at a time.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        self.state().change(|state| state.create(path))?;
        Ok(Some(Box::new(())))
    }
}
