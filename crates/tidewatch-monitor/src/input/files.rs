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
    /// Known for a regular file, which alone can be read twice.
    pub(crate) size: Option<u64>,
}

impl Origin {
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

/// Lists each input once, even if it is named twice: its records would all be duplicates.
pub(crate) fn find(inputs: &[PathBuf]) -> Result<Vec<Origin>> {
    let (mut origins, mut seen) = (Vec::new(), HashSet::new());
    for input in inputs {
        if input.as_os_str() == "-" {
            let stdin = Origin { name: "standard input".into(), path: None, size: None };
            origins.extend(seen.insert(input.clone()).then_some(stdin));
            continue;
        }
        if input.to_string_lossy().contains("://") && !input.exists() {
            let input = input.display();
            return Err(Error::Usage(format!(
                "{input}: an input is a file, a folder, or - for standard input"
            )));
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
fn is_wanted(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
}
