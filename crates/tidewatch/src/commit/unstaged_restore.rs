//! Decides at a start whether the workers write an output file themselves, and reads what they wrote before a crash.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::awaited::AwaitedLines;
use super::queue::CommitQueue;
use super::restore::{RestoreMode, reconcile};
use super::retrying_publisher::RetryingPublisher;
use super::rotation::{Rotation, hint_file_name};
use super::unstaged::{UnstagedFile, extend_tail};
use crate::api::connector::Publisher;
use crate::checkpoint::{FileStart, OutputState, UnstagedPhase, UnstagedState};
use crate::error::{Error, Remedy, Result};
use crate::state::disk::parent;
use crate::state::storage::Files;
use crate::util::repeatability::Repeatability;

const READ_BYTES: usize = 1 << 20;

impl CommitQueue {
    /// Like `open`, for a target that no other process or machine can have had. It may then be an unstaged file.
    pub(crate) fn open_alone(
        mut client: RetryingPublisher,
        stored: Option<&OutputState>,
        is_new_job: bool,
        files: &Files,
        mode: RestoreMode,
        repeatability: &Arc<Repeatability>,
    ) -> Result<Self, Error> {
        let wanted = client.publisher.as_file().and_then(|file| file.unstaged.clone());
        let first = wanted.clone().filter(|_| is_new_job && !mode.is_live);
        let first =
            first.map(|settings| UnstagedState { settings, phase: UnstagedPhase::Stopped, awaited: None });
        let Some(mut state) = stored.and_then(|it| it.unstaged.clone()).or(first) else {
            return Self::open(client, stored, files, mode);
        };
        // The file that a savepoint's job went on writing is no concern of this one.
        if mode.from_savepoint {
            state.phase = UnstagedPhase::Staging;
        }
        let mut awaited = AwaitedLines::load(state.awaited.as_ref(), files)?;
        let found = match stored.filter(|_| state.phase != UnstagedPhase::Staging) {
            Some(stored) => FoundLines::read(&mut client, stored, state.phase, &mut awaited, files)?,
            None => None,
        };
        awaited.sort();
        let is_unchanged = wanted.as_ref() == Some(&state.settings) && !mode.is_live;
        if awaited.count() > 0 && !is_unchanged {
            return Err(Error::mismatch(format!(
                "a run that was cut short wrote lines beyond its checkpoint, and with other settings or names of inputs \
                 they could come out differently. That run had {}. Run it so until its output grows, stop it with Ctrl-C, \
                 and then change it. Or remove the state and the output, and start afresh",
                state.settings
            )));
        }
        let output = match found {
            Some(found) => found.settle(&mut client)?,
            None => reconcile(&mut client, stored, files, mode)?,
        };
        let must_stage = state.phase == UnstagedPhase::Staging || !is_unchanged || !output.waiting.is_empty();
        if state.phase == UnstagedPhase::Stopped {
            state.phase = if must_stage { UnstagedPhase::Staging } else { UnstagedPhase::Writing };
        }
        let file = UnstagedFile::new(state, &output, awaited, must_stage, repeatability);
        Self::open_reconciled(client, output, Some(file))
    }
}

/// Refuses to go on in a cluster or in S3 while lines may come again. Only one process could leave them out.
pub(super) fn check_nothing_awaited(stored: Option<&OutputState>, mode: RestoreMode) -> Result<(), Error> {
    let Some(state) = stored.and_then(|it| it.unstaged.as_ref()) else { return Ok(()) };
    match state.awaited.is_some() || state.phase == UnstagedPhase::Writing && !mode.from_savepoint {
        true => Err(Error::mismatch(
            "a run that was cut short may have written lines beyond its checkpoint. Run the job in one process, with \
             its state in a folder, until it has passed them, and then stop it",
        )),
        false => Ok(()),
    }
}

/// Bytes that an unstaged file is known to have durably, by which it is recognised.
///
/// They are in a checkpoint, or before any has some in a hint. Without that, a file that was rotated after its first
/// lines would look like one that never had any.
#[derive(Serialize, Deserialize)]
struct KnownBytes {
    version: u32,
    rotations: u64,
    /// The mark at which they end.
    mark: u64,
    tail: Vec<u8>,
    /// Whether they were only about to be written. They then serve to find a rotated file, and their absence is no loss.
    is_intent: bool,
}

impl KnownBytes {
    const VERSION: u32 = 1;

    fn of(client: &RetryingPublisher, output: &OutputState, files: &Files) -> Self {
        let (version, rotations) = (Self::VERSION, output.start.rotations);
        let json = files.with_path(&hint_file_name(client), |disk, path| disk.read_current(path));
        let hint = json.ok().and_then(|json| serde_json::from_slice::<Self>(&json).ok());
        hint.filter(|it| (it.version, it.rotations) == (version, rotations) && it.mark > output.committed)
            .unwrap_or_else(|| Self {
                version,
                rotations,
                mark: output.committed,
                tail: output.tail.to_vec(),
                is_intent: false,
            })
    }
}

/// Records the file's first bytes, which end at `mark`: once as an intent before they are written, and again after.
pub(super) fn write_first_lines_hint(
    client: &RetryingPublisher,
    start: &FileStart,
    (mark, tail): (u64, &[u8]),
    is_intent: bool,
    files: &Files,
) -> Result<()> {
    let (version, rotations) = (KnownBytes::VERSION, start.rotations);
    let hint = KnownBytes { version, rotations, mark, tail: tail.to_vec(), is_intent };
    files.with_path(&hint_file_name(client), |disk, path| {
        disk.replace(path, &serde_json::to_vec(&hint)?)?;
        [path, parent(path)].into_iter().try_for_each(|path| disk.sync(path))
    })
}

/// Withdraws an intent of which nothing was written. Another file with those bytes could be taken for the rotated one.
pub(super) fn remove_first_lines_hint(client: &RetryingPublisher, files: &Files) {
    // The failure of the write is the error to report.
    _ = files.with_path(&hint_file_name(client), |disk, path| disk.remove(path));
}

/// What an unstaged file has after its checkpoint's mark.
struct FoundLines {
    /// Its mark has been moved past the whole lines.
    output: OutputState,
    /// The offsets of the checkpoint's mark and of the end of what was found.
    from: u64,
    to: u64,
    is_rotated: bool,
}

impl FoundLines {
    /// Adds the lines to `awaited`, and writes nothing. `None` if the file is not the checkpoint's.
    fn read(
        client: &mut RetryingPublisher,
        stored: &OutputState,
        phase: UnstagedPhase,
        awaited: &mut AwaitedLines,
        files: &Files,
    ) -> Result<Option<Self>, Error> {
        let (known, is_same_path) =
            (KnownBytes::of(client, stored, files), stored.file == client.factory.file);
        let Some(file) = client.publisher.as_file() else { return Ok(None) };
        let from = stored.start.offset_of(stored.committed);
        let (known_at, bytes) =
            stored.start.clip(known.mark.saturating_sub(known.tail.len() as u64), &known.tail);
        let (length, is_certain) = (file.length()?, !bytes.is_empty() && !known.is_intent);
        let has_them = !bytes.is_empty() && length > 0 && file.holds(known_at, bytes, true)?;
        let mut rotated = match !has_them && is_same_path && !bytes.is_empty() && file.is_blank()? {
            true => file.rotated_content(stored.start.earliest_change(), (known_at, bytes), from)?,
            false => None,
        };
        // With no bytes to recognise it by, only the same path may be taken for the same file.
        let is_current = has_them || !is_certain && (length == from || is_same_path && length > from);
        if !is_current && !is_certain && is_same_path && length == 0 {
            // No line is known to have been written, so it was rotated when it had only its header.
            rotated.get_or_insert_with(|| Box::new(std::io::empty()));
        }
        if !is_current && rotated.is_none() {
            let lost = "its target lacks the lines that were written to it, and no file beside it whose name starts alike \
                        has them. Put it back as it was, or remove the state and start afresh";
            return match is_certain && known.mark > stored.committed {
                true => Err(Error::mismatch(Remedy::NewTarget.error(lost))),
                false => Ok(None),
            };
        }
        let (mut output, mut to, end) = (stored.clone(), from, length);
        loop {
            let mut text = Vec::new();
            match &mut rotated {
                Some(rest) => {
                    let read = rest.take(READ_BYTES as u64).read_to_end(&mut text);
                    read.map_err(|error| Error::new(format!("its rotated file can't be read: {error}")))?;
                }
                None if to < end => text = file.read(to, READ_BYTES)?,
                None => {}
            }
            if phase == UnstagedPhase::Stopped && !text.is_empty() {
                return Ok(None);
            }
            // A power cut may leave zeros for lines, whose gap others would not fit. So what follows counts as lost too.
            text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
            if let Some(last) = memchr::memrchr(b'\n', &text) {
                [&awaited.torn, &text[..=last]].iter().for_each(|more| extend_tail(&mut output.tail, more));
            }
            awaited.add(&text);
            to += text.len() as u64;
            if text.len() < READ_BYTES {
                break;
            }
        }
        output.committed += to - from - awaited.torn.len() as u64;
        // Its first part stays in the old file, and the new one gets it whole.
        if rotated.is_some() {
            awaited.torn.clear();
        }
        Ok(Some(Self { output, from, to, is_rotated: rotated.is_some() }))
    }

    /// Makes the file end durably with what was found, or begins the new file.
    fn settle(self, client: &mut RetryingPublisher) -> Result<OutputState> {
        let Self { mut output, from, to, is_rotated } = self;
        let Some(file) = client.publisher.as_file() else { return Ok(output) };
        if is_rotated {
            let rotation = Rotation::at(output.committed, file.header_bytes(), client, &output);
            rotation.begin_file(client)?;
            rotation.apply_to(&mut output);
        } else if file.length()? > 0 {
            if file.length()? > to {
                file.truncate(to)?;
            }
            for offset in (from..to).step_by(READ_BYTES) {
                let text = file.read(offset, READ_BYTES)?;
                file.secure(offset, &text)?;
            }
            file.sync()?;
        }
        Ok(output)
    }
}
