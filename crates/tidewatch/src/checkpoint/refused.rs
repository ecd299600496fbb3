//! How dead letters, the records that a target has refused, are stored, listed and asked to be resent.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::{DeadLetter, OutputState, RefusedFile};
use super::{Manifest, StateFolder};
use crate::error::{Error, Result};
use crate::state::storage::Files;
use crate::time::ProcessingTime;
use crate::util::retry::reread;

/// New refusals are added to the last file until it has this size, so that a manifest names few files.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// A running job replaces its last file of dead letters, so a reader may have to try again.
const TRIES: usize = 5;

impl OutputState {
    /// How many records are set aside.
    pub(crate) fn dead_letters(&self) -> u64 {
        self.refused.iter().map(|file| file.records).sum::<u64>() + self.unsaved_refusals.len() as u64
    }

    pub(crate) fn dead_letter_bytes(&self) -> u64 {
        let unsaved = self.unsaved_refusals.iter().map(|record| record.staged.len() as u64);
        self.refused.iter().map(|file| file.staged_bytes).chain(unsaved).sum()
    }

    pub(crate) fn read_refused(&self, files: &Files) -> Result<Vec<DeadLetter>> {
        let mut records = Vec::new();
        for saved in &self.refused {
            records.extend(files.decode::<Vec<DeadLetter>>(&saved.file)?);
        }
        records.extend(self.unsaved_refusals.iter().cloned());
        Ok(records)
    }

    /// Writes the unsaved dead letters to a new file, which the next checkpoint must name.
    pub(crate) fn save_refusals(&mut self, files: &Files) -> Result<()> {
        if self.unsaved_refusals.is_empty() {
            return Ok(());
        }
        let small = self.refused.pop_if(|last| last.file.bytes < SMALL_FILE_BYTES);
        let mut records: Vec<DeadLetter> =
            small.map(|it| files.decode(&it.file)).transpose()?.unwrap_or_default();
        records.append(&mut self.unsaved_refusals);
        self.refused.push(RefusedFile {
            file: files.put("refused", &Files::encode(&records)?)?,
            records: records.len() as u64,
            staged_bytes: records.iter().map(|it| it.staged.len() as u64).sum(),
        });
        Ok(())
    }
}

/// A file by which another process asks the job to resend or discard one sink's dead letters, by their positions.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ResendRequest {
    version: u32,
    pub(crate) resend: BTreeSet<u64>,
    pub(crate) discard: BTreeSet<u64>,
}

impl ResendRequest {
    const VERSION: u32 = 1;

    fn file_name(sink: &str) -> String {
        format!("resend-{:016x}", xxh3_64(sink.as_bytes()))
    }

    /// A request that is still being written reads as `None`, and is found at the next poll.
    pub(crate) fn read(folder: &StateFolder, sink: &str) -> Option<Self> {
        let json =
            folder.files.with_path(&Self::file_name(sink), |disk, path| disk.read_current(path)).ok()?;
        serde_json::from_slice(&json).ok().filter(|it: &Self| it.version == Self::VERSION)
    }

    pub(crate) fn remove(folder: &StateFolder, sink: &str) -> Result<()> {
        folder.files.remove_all([&Self::file_name(sink)].into_iter())
    }

    fn write(self, folder: &StateFolder, sink: &str) -> Result<()> {
        let json = serde_json::to_vec(&Self { version: Self::VERSION, ..self })?;
        Self::remove(folder, sink)?;
        folder.write_synced(&Self::file_name(sink), &json)
    }
}

/// A record that a target has refused, and that its job has set aside.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RefusedRecord {
    /// The id of its sink.
    pub sink: String,
    /// The sink's [`output_id`](crate::connector::SinkContext::output_id), `-`, and the record's position.
    pub id: String,
    /// The record's key, if it has one.
    pub key: Option<String>,
    /// The record as text.
    pub text: String,
    /// What the target last answered.
    pub answer: String,
    /// When the target last refused the record.
    pub at: ProcessingTime,
    position: u64,
}

/// The records that are set aside in the latest checkpoint of a stopped or running job.
///
/// ```no_run
/// use tidewatch::checkpoint::RefusedRecords;
///
/// let mut refused = RefusedRecords::open("state")?;
/// refused.records.retain(|record| record.key.as_deref() == Some("A101"));
/// refused.resend()?;
/// # Ok::<(), tidewatch::Error>(())
/// ```
pub struct RefusedRecords {
    /// Each sink's records, oldest first. Remove those that [`resend`](Self::resend) or [`discard`](Self::discard)
    /// should leave alone.
    pub records: Vec<RefusedRecord>,
    folder: StateFolder,
}

impl RefusedRecords {
    /// Reads the refused records from a job's folder of checkpoints.
    ///
    /// # Errors
    /// If it has no checkpoint, or a damaged one.
    pub fn open(state: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = StateFolder::at(state.as_ref())?;
        let read =
            || records_of(&folder.peek_latest()?.ok_or_else(|| folder.no_checkpoint())?, &folder.files);
        Ok(Self { records: reread(TRIES, read, Result::is_ok)?, folder })
    }

    /// Asks the job to send them again: soon if it is running, and otherwise at its next start. Those that are refused again
    /// stay set aside.
    ///
    /// # Errors
    /// If the request can't be written to the folder, or the folder is a savepoint.
    pub fn resend(&self) -> Result<(), Error> {
        self.request(|request| &mut request.resend)
    }

    /// Asks the job to forget the records: soon if it is running, and otherwise at its next start.
    ///
    /// # Errors
    /// As for [`resend`](Self::resend).
    pub fn discard(&self) -> Result<(), Error> {
        self.request(|request| &mut request.discard)
    }

    fn request(&self, list: fn(&mut ResendRequest) -> &mut BTreeSet<u64>) -> Result<(), Error> {
        if self.folder.is_savepoint()? {
            return Err(Error::mismatch("no job runs in a savepoint's folder: name the job's own state"));
        }
        for sink in BTreeSet::from_iter(self.records.iter().map(|it| &it.sink)) {
            let mut request = ResendRequest::read(&self.folder, sink).unwrap_or_default();
            for record in self.records.iter().filter(|it| it.sink == *sink) {
                // The later of two requests for a record counts.
                request.resend.remove(&record.position);
                request.discard.remove(&record.position);
                list(&mut request).insert(record.position);
            }
            request.write(&self.folder, sink)?;
        }
        Ok(())
    }
}

fn records_of(manifest: &Manifest, files: &Files) -> Result<Vec<RefusedRecord>> {
    let mut records = Vec::new();
    for (sink, output) in &manifest.outputs {
        let output_id = output.id.as_ref().unwrap_or(&manifest.job);
        records.extend(output.read_refused(files)?.into_iter().map(|it| RefusedRecord {
            sink: sink.clone(),
            id: format!("{output_id}-{}", it.position),
            key: it.key,
            text: it.text,
            answer: it.answer,
            at: it.at,
            position: it.position,
        }));
    }
    Ok(records)
}
