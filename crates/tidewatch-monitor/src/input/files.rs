//! From the names that the user gave to a list of things to read.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tidewatch::EventTime;
use tidewatch_follow::is_hidden;
use tidewatch_formats::text::{Caseless, list, quote};
use tidewatch_formats::{BinaryFormat, Compression};
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct InputFile {
    pub(crate) name: Arc<str>,
    /// `None` for standard input.
    pub(crate) path: Option<PathBuf>,
    /// Known for a regular file, which alone can be read twice. Whatever is appended later is left out.
    pub(crate) size: Option<u64>,
    /// The sheet to read, if it is a workbook.
    pub(crate) sheet: Option<String>,
    /// When a regular file was last changed. For a pipe, when it was opened.
    pub(crate) modified: EventTime,
    /// For a folder's first file, a sentence on what was left out of that folder.
    pub(crate) note: Option<String>,
}

/// When a file was last changed or, if that is not known, now.
pub(crate) fn modified(metadata: Option<&Metadata>) -> EventTime {
    let time = metadata.and_then(|it| jiff::Timestamp::try_from(it.modified().ok()?).ok());
    EventTime::from_unix_millis(time.unwrap_or_else(jiff::Timestamp::now).as_millisecond())
}

impl InputFile {
    pub(crate) fn of_file(path: &Path) -> std::io::Result<Self> {
        let regular = Some(path.metadata()?).filter(Metadata::is_file);
        Ok(Self {
            name: path.display().to_string().into(),
            path: Some(path.to_owned()),
            size: regular.as_ref().map(Metadata::len),
            modified: modified(regular.as_ref()),
            ..Self::stdin()
        })
    }

    fn stdin() -> Self {
        let name = "standard input".into();
        Self { name, path: None, size: None, sheet: None, modified: modified(None), note: None }
    }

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

    pub(super) fn is_plain_parquet(&self) -> bool {
        self.start().and_then(|start| BinaryFormat::of(&start)) == Some(BinaryFormat::Parquet)
    }

    fn is_plain_workbook(&self) -> bool {
        self.start().and_then(|start| BinaryFormat::of(&start)).is_some_and(BinaryFormat::is_workbook)
    }

    /// What is in a pipe or a compressed file shows only when it is read, which happens once.
    fn may_be_workbook(&self) -> bool {
        self.size.is_none()
            || self.is_plain_workbook()
            || self.start().and_then(|start| Compression::of(&start)).is_some()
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
pub(crate) fn find(inputs: &[PathBuf], sheets: &[String], state: Option<&Path>) -> Result<Vec<InputFile>> {
    let state = state.and_then(|folder| folder.canonicalize().ok());
    let is_state = |entry: &DirEntry| {
        entry.file_type().is_dir() && state.is_some() && entry.path().canonicalize().ok() == state
    };
    let (mut origins, mut seen) = (Vec::new(), HashSet::new());
    for input in inputs {
        if input.as_os_str() == "-" {
            origins.extend(seen.insert(input.clone()).then(InputFile::stdin));
            continue;
        }
        // It is not repeated, since it may hold a password.
        if input.to_string_lossy().contains("://") && !input.exists() {
            return Err(Error::Usage(
                "an input is a file, a folder, - for standard input, or kafka://HOST:PORT/TOPIC".to_owned(),
            ));
        }
        let (mut files, mut left_out, first) = (0, Vec::new(), origins.len());
        let is_wanted = |entry: &DirEntry| {
            if is_state(entry) {
                return false;
            }
            let is_hidden = entry.depth() > 0 && is_hidden(entry.path());
            left_out.extend(
                (is_hidden && may_hold_records(entry)).then(|| quote(&entry.file_name().to_string_lossy())),
            );
            !is_hidden
        };
        for entry in
            WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted)
        {
            let entry = entry.map_err(|error| {
                let name = error.path().unwrap_or(input).display();
                error
                    .io_error()
                    .map_or_else(|| Error::input(&name, &error), |cause| Error::input(&name, cause))
            })?;
            let path = entry.path();
            let origin = InputFile::of_file(path).map_err(|error| Error::input(path.display(), error))?;
            if entry.file_type().is_dir() || origin.size.is_none() && entry.depth() > 0 {
                continue;
            }
            files += 1;
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
                origins.push(origin);
            }
        }
        let note = (!left_out.is_empty()).then(|| {
            format!(
                "Names in {} that start with _ are hidden, and read only if they are given: {}.",
                input.display(),
                list(left_out)
            )
        });
        if files == 0 {
            let note = note.map(|note| format!(". {note}")).unwrap_or_default();
            return Err(Error::Usage(format!("the folder {} has no files{note}", input.display())));
        }
        if let Some(origin) = origins.get_mut(first) {
            origin.note = note;
        }
    }
    if !sheets.is_empty() && !origins.iter().any(|origin| origin.may_be_workbook()) {
        return Err(Error::Usage("--sheet is for Excel workbooks, and no input is one".to_owned()));
    }
    let mut distinct = Vec::<String>::new();
    for sheet in sheets {
        distinct.extend(
            (!distinct.iter().any(|other| Caseless::new(other).matches(sheet))).then(|| sheet.clone()),
        );
    }
    Ok(origins.into_iter().map(|origin| origin.by_sheet(&distinct)).collect::<Result<Vec<_>>>()?.concat())
}

/// Whether a hidden entry may be the user's own records, and no writer's bookkeeping.
fn may_hold_records(entry: &DirEntry) -> bool {
    const BOOKKEEPING: [&str; 8] = [
        "_SUCCESS",
        "_metadata",
        "_common_metadata",
        "_committed",
        "_started",
        "_spark_metadata",
        "_temporary",
        "__",
    ];
    let name = entry.file_name().to_string_lossy();
    name.starts_with('_') && !BOOKKEEPING.iter().any(|it| name.starts_with(it))
}
