//! `--output FILE`, which never destroys anything unasked.

use std::fs::File;
use std::path::PathBuf;

use tidewatch_monitor::{Error, Monitor};

pub struct OutputFile {
    pub path: PathBuf,
    overwrite: bool,
}

impl OutputFile {
    /// Checks before the inputs are read, so that a refusal comes at once.
    pub fn check(path: PathBuf, overwrite: bool, monitor: &Monitor) -> Result<Self, Error> {
        let file = Self { path, overwrite };
        let folder = file.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        if file.path.to_string_lossy().contains("://") {
            Err(file.refusal("is not a file, and only files can be written"))
        } else if monitor.reads(&file.path) {
            Err(file.refusal("is one of the inputs"))
        } else if file.path.is_dir() {
            Err(file.refusal("is a folder"))
        } else if folder.is_some_and(|folder| !folder.is_dir()) {
            Err(file.refusal("is in a folder that doesn't exist"))
        } else {
            file.has_content_to_replace().map(|_| file)
        }
    }

    /// Empties the file if that was asked for. Called only once the options are known to fit the input.
    pub fn prepare(&self) -> Result<(), Error> {
        if self.has_content_to_replace()? {
            File::create(&self.path).map_err(|error| self.failure(&error))?;
        }
        Ok(())
    }

    pub fn failure(&self, cause: &dyn std::error::Error) -> Error {
        Error::File { name: self.path.display().to_string(), cause: cause.to_string() }
    }

    fn has_content_to_replace(&self) -> Result<bool, Error> {
        match self.path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
            true if !self.overwrite => Err(self.refusal("is not empty: give --overwrite to replace it")),
            has_content => Ok(has_content),
        }
    }

    fn refusal(&self, why: &str) -> Error {
        Error::Usage(format!("--output {} {why}", self.path.display()))
    }
}
