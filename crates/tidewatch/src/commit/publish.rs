//! Where output is committed: [`CommitQueue::commit_some`] gives waiting files to the publisher and syncs the target.

use std::time::{Duration, Instant};

use super::dead_letters::report_refusals;
use super::queue::{CommitQueue, OpenTarget};
use super::restore::{can_rewind, rewind_notice};
use super::retrying_publisher::MarkRegressed;
use super::rotation::{Rotation, write_sync_hint};
use crate::checkpoint::StateFolder;
use crate::error::{Remedy, Result};
use crate::state::storage::{FileRef, Files};

/// One round commits at most this much before it syncs the target.
const BYTES_PER_SYNC: u64 = 64 << 20;
const FILES_PER_SYNC: usize = 256;
/// While output is retained and none waits, the target is asked this often whether it has lost any.
const CONFIRM_EVERY: Duration = Duration::from_secs(2);
/// An output file's retained files are not merged. With no limit, each manifest could name thousands.
const RETAINED_FILES_PER_WORKER: usize = 64;

impl CommitQueue {
    /// Commits one round of waiting files, and returns whether there were any. If the target has lost output or been
    /// rotated, it rewinds the queue to match.
    pub(super) fn commit_some(&self, folder: &StateFolder, may_continue: impl Fn() -> bool) -> Result<bool> {
        let target = &mut *self.target()?;
        if self.failure().is_some() {
            return Ok(false);
        }
        self.follow_rotation(target, &folder.files)?;
        self.handle_request(target, folder)?;
        let cause = match self.commit_round(target, folder, may_continue) {
            Ok(had_any) => return Ok(had_any),
            Err(cause) => cause,
        };
        match cause.downcast_ref::<MarkRegressed>() {
            Some(&MarkRegressed { found, expected })
                if can_rewind(&mut target.client, &self.output(), found) =>
            {
                target.client.context.notify(rewind_notice(&target.client, expected, found));
                self.with_output(|output| output.seek(found, target.client.context.clock.now()));
                target.reached = found;
                target.client.publisher.take_over().map(|()| true)
            }
            _ if self.follow_rotation(target, &folder.files)? => Ok(true),
            Some(regressed) => Err(Remedy::NewTarget.error(regressed.to_string())),
            None => Err(cause),
        }
    }

    /// Bytes that the target already has, as after a crash, are not written again but only made durable.
    fn commit_round(
        &self,
        target: &mut OpenTarget,
        folder: &StateFolder,
        may_continue: impl Fn() -> bool,
    ) -> Result<bool> {
        let mut output = self.output();
        let round = first_files(output.waiting.make_contiguous(), BYTES_PER_SYNC, FILES_PER_SYNC);
        if round.is_empty() {
            if !output.retained.is_empty() && target.confirmed.elapsed() >= CONFIRM_EVERY {
                target.client.confirm(output.start.offset_of(target.reached))?;
                self.expire(target);
            }
            return Ok(false);
        }
        let (mut mark, mut count, mut last_call) = (output.committed, 0, None);
        folder.files.fetch_all(round.iter().map(|file| &file.name))?;
        while count < round.len() && (count == 0 || may_continue() && self.failure().is_none()) {
            let files = first_files(&round[count..], target.bytes_per_call, usize::MAX);
            let mut staged = folder.files.read_whole(&files[0])?;
            for file in &files[1..] {
                staged.append(&folder.files.read_whole(file)?);
            }
            folder.check_claim()?;
            // Skipping the bytes below the target's mark is what prevents duplicates after a crash.
            let (written, new) =
                staged.split_at(target.reached.saturating_sub(mark).min(staged.len() as u64) as usize);
            if let (offset, written @ [_, ..]) = output.start.clip(mark, written) {
                target.client.publisher.secure(offset, written)?;
            }
            if !new.is_empty() {
                self.write(target, new)?;
            }
            (mark, count) = (mark + staged.len() as u64, count + files.len());
            last_call = Some(staged);
        }
        target.client.publisher.sync()?;
        if target.client.publisher.as_file().is_some() {
            write_sync_hint(&target.client, &output.start, &round[count - 1], &folder.files);
        }
        self.with_output(|output| {
            output.seek(mark, target.client.context.clock.now());
            output.set_tail(last_call.as_deref().unwrap_or_default());
        });
        self.expire(target);
        Ok(true)
    }

    /// Commits output at once, on the worker's thread, in a job with no checkpoints.
    pub(super) fn commit_now(&self, staged: &[u8]) -> Result<()> {
        let target = &mut *self.target()?;
        if let Err(cause) = self.write(target, staged) {
            if !self.follow_rotation(target, &Files::temporary())? {
                return Err(cause);
            }
            self.write(target, staged)?;
        }
        self.with_output(|output| output.committed = target.reached);
        self.failure().map_or(Ok(()), |why| Err(why.to_error()))
    }

    /// Syncs the target at the end of a job that has committed everything. Fails if refused records would go unnoticed.
    pub(super) fn finish(&self) -> Result<()> {
        let target = &mut *self.target()?;
        target.client.publisher.sync()?;
        if target.client.factory.file.is_some() {
            self.with_output(|output| output.retained.clear());
        }
        self.check_refusals_at_end(target)
    }

    /// Appends bytes at the mark that the target has reached, and deals with the records that it refuses.
    fn write(&self, target: &mut OpenTarget, staged: &[u8]) -> Result<()> {
        let (from, start) = (target.reached, self.with_output(|output| output.start));
        let written = target.client.publish(start.offset_of(from), staged);
        let (mut refused, delivered) = target.client.context.take_feedback();
        let end = from + staged.len() as u64;
        target.reached = if written.is_ok() { end } else { delivered.clamp(from, end) };
        // Records past that mark will be written again, so their refusals don't count.
        refused.retain(|it| it.position < target.reached);
        if target.reached > from {
            let resend_from = target.refusals.note_call(target.reached - from, &refused, false);
            let dead_letters = report_refusals(target, refused)?;
            self.with_output(|output| {
                if target.has_state() {
                    output.unsaved_refusals.extend(dead_letters);
                    output.resend_from = output.resend_from.into_iter().chain(resend_from).min();
                }
                output.delivered = if target.has_mark { 0 } else { target.reached };
            });
            self.check_refusals(target);
        }
        written
    }

    /// If the target is a file that has been rotated, moves on to the new file and returns `true`.
    fn follow_rotation(&self, target: &mut OpenTarget, files: &Files) -> Result<bool> {
        let Some(file) = target.client.publisher.as_file() else { return Ok(false) };
        if file.length()? == self.with_output(|output| output.start.offset_of(target.reached)) {
            return Ok(false);
        }
        let rotation = Rotation::while_running(&mut target.client, &self.output(), target.reached, files)?;
        let Some(rotation) = rotation else { return Ok(false) };
        rotation.begin_file(&mut target.client)?;
        target.reached = self.with_output(|output| {
            rotation.apply_to(output);
            output.start.mark
        });
        Ok(true)
    }

    fn expire(&self, target: &mut OpenTarget) {
        let (retention, now) = (target.client.publisher.retention(), target.client.context.clock.now());
        let most_files = match target.client.factory.file {
            Some(_) => RETAINED_FILES_PER_WORKER * target.client.context.threads,
            None => usize::MAX,
        };
        self.with_output(|output| output.expire(retention, most_files, now));
        target.confirmed = Instant::now();
    }
}

/// The first files that fit both limits, but at least one if there is any.
fn first_files(files: &[FileRef], most_bytes: u64, most_files: usize) -> &[FileRef] {
    let mut bytes = 0;
    let fitting = files.iter().take(most_files).take_while(|file| {
        bytes += file.bytes;
        bytes <= most_bytes
    });
    &files[..fitting.count().max(1).min(files.len())]
}
