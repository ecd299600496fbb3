//! From the names that the user gave to a list of things to read.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tidewatch_follow::Packing;
use walkdir::{DirEntry, WalkDir};

use super::binary::Binary;
use crate::error::{Error, Result};
use crate::text::Loose;

#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) name: Arc<str>,
    /// `None` for standard input.
    pub(crate) path: Option<PathBuf>,
    /// Known for a regular file, which alone can be read twice. Whatever is appended later is left out.
    pub(crate) size: Option<u64>,
    /// The sheet to read, if it is a workbook.
    pub(crate) sheet: Option<String>,
}

impl Origin {
    /// The same from any working folder.
    pub(crate) fn full_name(&self) -> String {
        let full =
            self.path.as_ref().filter(|_| self.size.is_some()).and_then(|path| path.canonicalize().ok());
        full.map_or_else(|| self.name.to_string(), |path| with_sheet(path.display(), self.sheet.as_deref()))
    }

    /// The first bytes of a regular file.
    fn start(&self) -> Option<[u8; 8]> {
        let mut start = [0; 8];
        File::open(self.path.as_ref().filter(|_| self.size.is_some())?)
            .ok()?
            .read_exact(&mut start)
            .ok()
            .map(|()| start)
    }

    fn is_plain_workbook(&self) -> bool {
        self.start().and_then(|start| Binary::of(&start)).is_some_and(Binary::is_workbook)
    }

    /// What is in a pipe or a compressed file shows only when it is read, which happens once.
    fn may_be_workbook(&self) -> bool {
        self.size.is_none()
            || self.is_plain_workbook()
            || self.start().and_then(|start| Packing::of(&start)).is_some()
    }

    /// Once for each of the sheets, if it is a workbook.
    fn by_sheet(self, sheets: &[String]) -> Result<Vec<Self>> {
        if !sheets.is_empty() && self.is_plain_workbook() {
            let of_sheet = |sheet: &String| Self {
                name: with_sheet(&self.name, Some(sheet)).into(),
                sheet: Some(sheet.clone()),
                ..self.clone()
            };
            return Ok(sheets.iter().map(of_sheet).collect());
        }
        match sheets {
            [_, _, ..] if self.may_be_workbook() => Err(Error::Usage(format!(
                "{}: several sheets can be read only from a workbook that is a plain file",
                self.name
            ))),
            _ => Ok(vec![Self { sheet: sheets.first().cloned(), ..self }]),
        }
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

fn with_sheet(file: impl std::fmt::Display, sheet: Option<&str>) -> String {
    sheet.map_or_else(|| file.to_string(), |sheet| format!("{file} [{sheet}]"))
}

/// Lists each input once, even if it is named twice: its records would all be duplicates. The `state` folder
/// is passed over.
pub(crate) fn find(inputs: &[PathBuf], sheets: &[String], state: Option<&Path>) -> Result<Vec<Origin>> {
    let state = state.and_then(|folder| folder.canonicalize().ok());
    let is_wanted = |entry: &DirEntry| {
        is_visible(entry)
            && !(entry.file_type().is_dir() && state.is_some() && entry.path().canonicalize().ok() == state)
    };
    let (mut origins, mut seen) = (Vec::new(), HashSet::new());
    for input in inputs {
        if input.as_os_str() == "-" {
            let stdin = Origin { name: "standard input".into(), path: None, size: None, sheet: None };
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
                origins.push(Origin {
                    name: name.to_string().into(),
                    path: Some(path.to_owned()),
                    size,
                    sheet: None,
                });
            }
        }
        if files == 0 {
            return Err(Error::Usage(format!("the folder {} has no files", input.display())));
        }
    }
    if !sheets.is_empty() && !origins.iter().any(|origin| origin.may_be_workbook()) {
        return Err(Error::Usage("--sheet is for Excel workbooks, and no input is one".to_owned()));
    }
    let mut distinct = Vec::<String>::new();
    for sheet in sheets {
        distinct
            .extend((!distinct.iter().any(|other| Loose::new(other).matches(sheet))).then(|| sheet.clone()));
    }
    Ok(origins.into_iter().map(|origin| origin.by_sheet(&distinct)).collect::<Result<Vec<_>>>()?.concat())
}

/// Hidden files in a folder belong to editors and operating systems. Excel's start with `~$`.
fn is_visible(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !matches!(entry.file_name().as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..])
}
