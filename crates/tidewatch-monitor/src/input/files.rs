//! From the names that the user gave to a list of things to read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};

pub(crate) struct Origin {
    pub(crate) name: Arc<str>,
    /// `None` for standard input.
    pub(crate) path: Option<PathBuf>,
    /// Known for a regular file, which alone can be read twice. Whatever is appended later is left out.
    pub(crate) size: Option<u64>,
}

impl Origin {
    /// The same from any working folder.
    pub(crate) fn full_name(&self) -> String {
        let full =
            self.path.as_ref().filter(|_| self.size.is_some()).and_then(|path| path.canonicalize().ok());
        full.map_or_else(|| self.name.to_string(), |path| path.display().to_string())
    }

    /// Whether this is the regular file at `path`, under whatever name.
    pub(crate) fn is_file(&self, path: &Path) -> bool {
        let own = match &self.path {
            // Opening a named pipe could block.
            Some(_) if self.size.is_none() => return false,
            Some(own) => same_file::Handle::from_path(own),
            None => same_file::Handle::stdin(),
        };
        path.is_file()
            && own.is_ok_and(|own| same_file::Handle::from_path(path).is_ok_and(|other| own == other))
    }
}

/// Lists each input once, even if it is named twice: its records would all be duplicates. The `state` folder
/// is passed over.
pub(crate) fn find(inputs: &[PathBuf], state: Option<&Path>) -> Result<Vec<Origin>> {
    let state = state.and_then(|folder| folder.canonicalize().ok());
    let is_wanted = |entry: &DirEntry| {
        is_visible(entry)
            && !(entry.file_type().is_dir() && state.is_some() && entry.path().canonicalize().ok() == state)
    };
    let (mut origins, mut seen) = (Vec::new(), HashSet::new());
    for input in inputs {
        if input.as_os_str() == "-" {
            let stdin = Origin { name: "standard input".into(), path: None, size: None };
            origins.extend(seen.insert(input.clone()).then_some(stdin));
            continue;
        }
        // It is not repeated, since it may hold a password.
        if input.to_string_lossy().contains("://") && !input.exists() {
            return Err(Error::Usage(
                "an input is a file, a folder, - for standard input, or kafka://HOST:PORT/TOPIC".to_owned(),
            ));
        }
        let mut files = 0;
        for entry in
            WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
        {
            let entry = entry.map_err(|error| {
                let name = error.path().unwrap_or(input).display();
                error
                    .io_error()
                    .map_or_else(|| Error::input(&name, &error), |cause| Error::input(&name, cause))
            })?;
            let (path, name) = (entry.path(), entry.path().display());
            let metadata = path.metadata().map_err(|error| Error::input(&name, error))?;
            if metadata.is_dir() || !metadata.is_file() && entry.depth() > 0 {
                continue;
            }
            files += 1;
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
                let size = metadata.is_file().then_some(metadata.len());
                origins.push(Origin { name: name.to_string().into(), path: Some(path.to_owned()), size });
            }
        }
        if files == 0 {
            return Err(Error::Usage(format!("the folder {} has no files", input.display())));
        }
    }
    Ok(origins)
}

/// Hidden files in a folder belong to editors and operating systems.
fn is_visible(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
}
