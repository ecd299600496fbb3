//! The disk, behind a trait so that tests can make it fail.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

pub(crate) trait Disk {
    /// Opens a file for appending, and creates it if it is missing.
    fn append_to(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
}

pub(crate) trait DiskFile: Write + Send {
    /// Returns once all that was written would survive a power cut.
    fn sync(&mut self) -> io::Result<()>;
}

pub(crate) struct LocalDisk;

impl Disk for LocalDisk {
    fn append_to(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().append(true).create(true).open(path)?))
    }
}

impl DiskFile for File {
    fn sync(&mut self) -> io::Result<()> {
        // Pipes and devices refuse a sync.
        if self.metadata()?.is_file() { self.sync_data() } else { Ok(()) }
    }
}

impl DiskFile for io::Stdout {
    fn sync(&mut self) -> io::Result<()> {
        self.flush()
    }
}
