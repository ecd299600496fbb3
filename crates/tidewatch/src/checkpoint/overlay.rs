//! A temporary folder laid over a checkpoint's, so that the checkpoint can be edited without being copied or changed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::state::disk::{Disk, LocalDisk, Lock};
use crate::state::storage::Files;

pub(super) struct Overlay {
    own: LocalDisk,
    /// The disk of the checkpoint's folder, which holds its files open.
    below: Arc<dyn Disk>,
    below_path: PathBuf,
    /// Files of earlier generations are read from below.
    generation: u64,
}

impl Overlay {
    pub(super) fn new(below: Arc<dyn Disk>, below_path: PathBuf, generation: u64) -> Self {
        Self { own: LocalDisk::default(), below, below_path, generation }
    }

    fn locate(&self, path: &Path) -> (&dyn Disk, PathBuf) {
        let name = path.file_name().and_then(|name| name.to_str());
        match name.filter(|name| Files::parse_name(name).is_some_and(|age| age.0 < self.generation)) {
            Some(name) => (&*self.below, self.below_path.join(name)),
            None => (&self.own, path.to_owned()),
        }
    }
}

impl Disk for Overlay {
    fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.own.write_at(path, offset, bytes)
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let (disk, path) = self.locate(path);
        disk.read_at(&path, offset, length)
    }

    fn will_read(&self, path: &Path, offset: u64, length: usize) {
        let (disk, path) = self.locate(path);
        disk.will_read(&path, offset, length);
    }

    fn size(&self, path: &Path) -> io::Result<Option<u64>> {
        let (disk, path) = self.locate(path);
        disk.size(&path)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        self.own.sync(path)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.own.link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.own.remove(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.own.list(folder)
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        self.own.create_folder(folder)
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        self.own.lock(path)
    }
}
