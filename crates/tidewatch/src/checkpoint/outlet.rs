//! One exactly-once sink's queue of committed output, and its publisher.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::manifest::Output;
use super::{Link, StateFolder};
use crate::connector::{Publisher, SinkContext, Writing};
use crate::error::{Error, Result};
use crate::plumbing::threads::lock;
use crate::storage::{FileRef, Files, frame};

const TAIL_BYTES: usize = 256;
/// The target is synced at least this often.
const BYTES_A_SYNC: u64 = 64 << 20;
const FILES_A_SYNC: usize = 256;
/// Each worker stages a file in each epoch, and a transaction for each would limit how many there can be.
const BYTES_A_CALL: u64 = 4 << 20;

/// Every manifest names them all, and a long outage adds one each second.
const MOST_WAITING_FILES: usize = 20_000;

/// What a job may do about a target that is not where the checkpoint left it.
#[derive(Clone, Copy)]
pub(crate) struct Leeway {
    pub(crate) from_savepoint: bool,
    pub(crate) may_repeat: bool,
}

pub(crate) struct Outlet {
    /// `None` if another process publishes, and this only keeps track.
    target: Option<Mutex<Target>>,
    /// Apart from the target, so that a checkpoint never waits for a slow one.
    output: Mutex<Output>,
    waiting_bytes: AtomicU64,
    writing: Arc<Writing>,
    /// Staged by this process in this epoch.
    pub(crate) staged_bytes: AtomicU64,
}

struct Target {
    link: Link,
    /// The target had everything before this when it was opened.
    opening_mark: u64,
    /// Small files are joined up to this size, unless a crash would have the target get the whole call again.
    bytes_a_call: u64,
}

impl Outlet {
    /// Matches the target with what the checkpoint knows of it. A refusal writes nothing.
    pub(crate) fn open(
        mut link: Link,
        stored: Option<&Output>,
        files: &Files,
        leeway: Leeway,
    ) -> Result<Self, Error> {
        let publisher = &mut *link.publisher;
        if stored.is_none() {
            publisher.adopt()?;
        }
        let mut mark = publisher.mark()?;
        let mut output =
            stored.cloned().unwrap_or(Output { published: mark.unwrap_or(0), ..Output::default() });
        if let Some(found) = mark
            && let Some(misfit) = misfit(publisher, found, &output, files)?
        {
            if !(leeway.from_savepoint && (found == 0 || leeway.may_repeat)) {
                let advice = match leeway.from_savepoint {
                    true => "Give it a new target, or say that output may repeat",
                    false => {
                        "Put it back as it was, or make a savepoint and start from that with a new target"
                    }
                };
                return Err(Error::mismatch(format!("its target {misfit}. {advice}")));
            }
            publisher.adopt()?;
            mark = publisher.mark()?;
            output = Output { published: mark.unwrap_or(0), tail: Default::default(), ..output };
        }
        publisher.take_over()?;
        output.id = Some(link.context.output_id.clone());
        output.file.clone_from(&link.opener.file);
        let (writing, target) = (
            link.writing(),
            Target { link, opening_mark: mark.unwrap_or(0), bytes_a_call: mark.map_or(0, |_| BYTES_A_CALL) },
        );
        Ok(Self { writing, target: Some(Mutex::new(target)), ..Self::mirroring(output) })
    }

    /// For a target that another process writes.
    pub(crate) fn mirroring(output: Output) -> Self {
        Self {
            writing: Arc::default(),
            target: None,
            waiting_bytes: AtomicU64::new(output.waiting_bytes()),
            staged_bytes: AtomicU64::new(0),
            output: Mutex::new(output),
        }
    }

    pub(crate) fn has_target(&self) -> bool {
        self.target.is_some()
    }

    fn target(&self) -> Result<MutexGuard<'_, Target>> {
        Ok(lock(self.target.as_ref().ok_or("another process writes its target")?))
    }

    pub(super) fn context(&self) -> Result<SinkContext> {
        Ok(self.target()?.link.context.clone())
    }

    /// For a mirror of process 0's, which knows all.
    pub(crate) fn copy(&self, theirs: &Output) {
        lock(&self.output).clone_from(theirs);
        self.waiting_bytes.store(theirs.waiting_bytes(), Relaxed);
    }

    /// Takes in what another process knows of the same output: that more is published, or that more is committed.
    pub(crate) fn catch_up(&self, theirs: &Output) {
        let mut output = lock(&self.output);
        let (mut mark, end) = (theirs.published, output.published + output.waiting_bytes());
        for file in &theirs.waiting {
            output.waiting.extend((mark >= end).then(|| file.clone()));
            mark += staged_bytes(file);
        }
        while output.published < theirs.published
            && let Some(file) = output.waiting.pop_front()
        {
            (output.published, output.tail) = (output.published + staged_bytes(&file), theirs.tail.clone());
        }
        self.waiting_bytes.store(output.waiting_bytes(), Relaxed);
    }

    /// For the next manifest.
    pub(crate) fn output(&self) -> Output {
        lock(&self.output).clone()
    }

    /// Committed and not yet published.
    pub(crate) fn waiting_bytes(&self) -> u64 {
        self.waiting_bytes.load(Relaxed)
    }

    /// For how long a write has been under way, and what the sink has said of it.
    pub(crate) fn writing(&self) -> (Duration, Option<String>) {
        self.writing.so_far()
    }

    /// Whether the job must wait for the target.
    pub(crate) fn is_full(&self, most_bytes: u64) -> bool {
        self.waiting_bytes() > most_bytes || lock(&self.output).waiting.len() > MOST_WAITING_FILES
    }

    /// Adds files that a durable checkpoint names.
    pub(crate) fn enqueue(&self, files: &[FileRef]) {
        let mut output = lock(&self.output);
        self.waiting_bytes.fetch_add(files.iter().map(staged_bytes).sum(), Relaxed);
        output.waiting.extend(files.iter().cloned());
    }

    /// Publishes and syncs some of what waits, while `go_on` says so. Returns whether there was any.
    pub(crate) fn publish_some(&self, folder: &StateFolder, go_on: impl Fn() -> bool) -> Result<bool> {
        let (mut target, Output { published, mut tail, mut waiting, .. }) = (self.target()?, self.output());
        if waiting.is_empty() {
            return Ok(false);
        }
        let (mut mark, mut count) = (published, 0);
        let round = first_files(waiting.make_contiguous(), BYTES_A_SYNC, FILES_A_SYNC);
        folder.files.fetch_all(round.iter().map(|file| &file.name))?;
        while count < round.len() && (count == 0 || go_on()) {
            let files = first_files(&round[count..], target.bytes_a_call, usize::MAX);
            let mut staged = folder.files.read_whole(&files[0])?;
            files[1..]
                .iter()
                .try_for_each(|file| folder.files.read_whole(file).map(|more| staged.append(&more)))?;
            folder.check_claim()?;
            let (held, new) =
                staged.split_at(target.opening_mark.saturating_sub(mark).min(staged.len() as u64) as usize);
            if !held.is_empty() {
                target.link.publisher.secure(mark, held)?;
            }
            if !new.is_empty() {
                target.link.publish(mark + held.len() as u64, new)?;
            }
            (mark, count) = (mark + staged.len() as u64, count + files.len());
            tail = staged[staged.len().saturating_sub(TAIL_BYTES)..].to_vec().into();
        }
        target.link.publisher.sync()?;
        let mut output = lock(&self.output);
        output.waiting.drain(..count);
        (output.published, output.tail) = (mark, tail);
        self.waiting_bytes.fetch_sub(mark - published, Relaxed);
        Ok(true)
    }

    /// For a job with no checkpoints.
    pub(crate) fn publish_now(&self, staged: &[u8]) -> Result<()> {
        let (mut target, mut output) = (self.target()?, lock(&self.output));
        target.link.publish(output.published, staged)?;
        output.published += staged.len() as u64;
        Ok(())
    }

    /// Breaks the protocol on purpose, to test the simulator: publishes bytes that no checkpoint has yet.
    #[cfg(test)]
    pub(crate) fn publish_ahead(&self, staged: &[u8]) -> Result<()> {
        let mut target = self.target()?;
        let mark = target.link.publisher.mark()?.unwrap_or(0);
        target.opening_mark = mark + staged.len() as u64;
        target.link.publish(mark, staged)
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.target.iter().try_for_each(|target| lock(target).link.publisher.sync())
    }
}

/// How the target differs from what the checkpoint says was written to it, if it does.
pub(super) fn misfit(
    publisher: &mut dyn Publisher,
    mark: u64,
    output: &Output,
    files: &Files,
) -> Result<Option<String>> {
    let (mut from, end) = (output.published, output.published + output.waiting_bytes());
    if mark == 0 && from > 0 {
        return Ok(Some(format!("is missing or empty, though {from} bytes were written to it")));
    } else if mark < from {
        return Ok(Some(format!("is shorter than what was written to it: {mark} bytes, not {from}")));
    } else if mark > end {
        return Ok(Some(format!("has more than the checkpoint knows of: {mark} bytes, not {end}")));
    }
    let mut holds = output.tail.is_empty()
        || publisher.holds(from.saturating_sub(output.tail.len() as u64), &output.tail, true)?;
    for file in &output.waiting {
        if holds && from < mark {
            let staged = files.read_whole(file)?;
            holds = publisher.holds(from, &staged[..staged.len().min((mark - from) as usize)], false)?;
            from += staged.len() as u64;
        }
    }
    Ok((!holds).then(|| "has other content than what was written to it".to_owned()))
}

impl Output {
    pub(crate) fn waiting_bytes(&self) -> u64 {
        self.waiting.iter().map(staged_bytes).sum()
    }
}

/// As many as fit, but at least one if there is one.
fn first_files(files: &[FileRef], most_bytes: u64, most_files: usize) -> &[FileRef] {
    let mut bytes = 0;
    let fitting = files.iter().take(most_files).take_while(|file| {
        bytes += file.bytes;
        bytes <= most_bytes
    });
    &files[..fitting.count().max(1).min(files.len())]
}

fn staged_bytes(file: &FileRef) -> u64 {
    file.bytes.saturating_sub((Files::HEADER_BYTES + frame::OVERHEAD) as u64)
}
