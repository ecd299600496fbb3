//! Where the outcomes go. A file is never destroyed unasked.

use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tidewatch_monitor::{Error, Monitor};

pub enum Target {
    Terminal,
    /// Standard output, or a named pipe or a device: something that can't say how much it has been given.
    Stream(Option<PathBuf>),
    File {
        path: PathBuf,
        overwrite: bool,
    },
}

impl Target {
    pub fn new(output: Option<PathBuf>, overwrite: bool) -> Self {
        match output.filter(|path| !["-", "/dev/stdout"].iter().any(|name| path == Path::new(name))) {
            None if io::stdout().is_terminal() => Self::Terminal,
            Some(path) if path.is_file() || path.is_dir() || !path.exists() => Self::File { path, overwrite },
            stream => Self::Stream(stream),
        }
    }

    /// Checkpoints record this.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Terminal => "a terminal",
            Self::Stream(_) => "a stream",
            Self::File { .. } => "a file",
        }
    }

    /// Called before the inputs are read, so that a refusal comes at once.
    pub fn check(&self, monitor: &Monitor) -> Result<(), Error> {
        let Self::File { path, overwrite } = self else { return Ok(()) };
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let why = match () {
            () if path.to_string_lossy().contains("://") => "is not a file, and only files can be written",
            () if monitor.reads(path) => "is one of the inputs",
            () if path.is_dir() => "is a folder",
            () if folder.is_some_and(|folder| !folder.is_dir()) => "is in a folder that doesn't exist",
            () if has_content(path) && !overwrite && !monitor.is_resuming() => {
                "is not empty: give --overwrite to replace it"
            }
            () => return Ok(()),
        };
        Err(Error::Usage(format!("--output {} {why}", path.display())))
    }

    /// Empties the file if that was asked for. Called only for a new job, whose options are known to fit its input.
    pub fn clear(&self) -> Result<(), Error> {
        match self {
            Self::File { path, overwrite: true } if has_content(path) => {
                empty(path).map_err(|cause| failure(path, &cause))
            }
            _ => Ok(()),
        }
    }
}

pub fn open_stream(path: Option<&Path>) -> Result<Box<dyn Write + Send>, Error> {
    let Some(path) = path else { return Ok(Box::new(io::stdout())) };
    Ok(Box::new(OpenOptions::new().append(true).open(path).map_err(|cause| failure(path, &cause))?))
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}

fn empty(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.try_lock().map_err(|_| io::Error::other("it is being written by another job"))?;
    file.set_len(0)?;
    file.sync_all()
}

fn failure(path: &Path, cause: &io::Error) -> Error {
    Error::File { name: path.display().to_string(), cause: cause.to_string() }
}
