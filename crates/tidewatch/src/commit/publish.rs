//! What a sink's publishing thread does with its outlet: it writes, and follows a target that has lost output or been rotated.

use std::time::{Duration, Instant};

use super::publisher::WentBack;
use super::queue::{CommitQueue, Target};
use super::restore::{can_rewind, rewind_notice};
use super::rotation::{Rotation, note_progress};
use crate::checkpoint::StateFolder;
use crate::error::{Remedy, Result};
use crate::state::storage::{FileRef, Files};

/// The target is synced at least this often.
const BYTES_A_SYNC: u64 = 64 << 20;
const FILES_A_SYNC: usize = 256;
/// While output is retained and there is none to write, the target is asked this often whether it still has it.
const CONFIRM_EVERY: Duration = Duration::from_secs(2);
/// An output file's retained files are not merged, and with frequent checkpoints each manifest would name thousands.
const RETAINED_FILES_A_WORKER: usize = 64;

impl CommitQueue {
    /// Publishes and syncs some of what waits, while `go_on` says so. Returns whether there was any.
    pub(crate) fn publish_some(&self, folder: &StateFolder, go_on: impl Fn() -> bool) -> Result<bool> {
        let target = &mut *self.target()?;
        if self.failure().is_some() {
            return Ok(false);
        }
        self.follow_rotation(target, &folder.files)?;
        self.handle_request(target, folder)?;
        let cause = match self.publish_round(target, folder, go_on) {
            Ok(had_any) => return Ok(had_any),
            Err(cause) => cause,
        };
        match cause.downcast_ref::<WentBack>() {
            Some(&WentBack { found, expected }) if can_rewind(&mut target.link, &self.output(), found) => {
                target.link.context.notify(rewind_notice(&target.link, expected, found));
                self.change(|output| output.seek(found, target.link.context.clock.now()));
                target.reached = found;
                target.link.publisher.take_over().map(|()| true)
            }
            _ if self.follow_rotation(target, &folder.files)? => Ok(true),
            Some(went_back) => Err(Remedy::NewTarget.error(went_back.to_string())),
            None => Err(cause),
        }
    }

    fn publish_round(
        &self,
        target: &mut Target,
        folder: &StateFolder,
        go_on: impl Fn() -> bool,
    ) -> Result<bool> {
        let mut output = self.output();
        let round = first_files(output.waiting.make_contiguous(), BYTES_A_SYNC, FILES_A_SYNC);
        if round.is_empty() {
            if !output.retained.is_empty() && target.confirmed.elapsed() >= CONFIRM_EVERY {
                target.link.confirm(output.start.offset_of(target.reached))?;
                self.expire(target);
            }
            return Ok(false);
        }
        let (mut mark, mut count, mut last_call) = (output.published, 0, None);
        folder.files.fetch_all(round.iter().map(|file| &file.name))?;
        while count < round.len() && (count == 0 || go_on() && self.failure().is_none()) {
            let files = first_files(&round[count..], target.bytes_a_call, usize::MAX);
            let mut staged = folder.files.read_whole(&files[0])?;
            files[1..]
                .iter()
                .try_for_each(|file| folder.files.read_whole(file).map(|more| staged.append(&more)))?;
            folder.check_claim()?;
            let (held, new) =
                staged.split_at(target.reached.saturating_sub(mark).min(staged.len() as u64) as usize);
            if let (offset, held @ [_, ..]) = output.start.clip(mark, held) {
                target.link.publisher.secure(offset, held)?;
            }
            if !new.is_empty() {
                self.write(target, new, true)?;
            }
            (mark, count) = (mark + staged.len() as u64, count + files.len());
            last_call = Some(staged);
        }
        target.link.publisher.sync()?;
        if target.link.publisher.as_file().is_some() {
            note_progress(&target.link, &output.start, &round[count - 1], folder);
        }
        self.change(|output| {
            output.seek(mark, target.link.context.clock.now());
            output.set_tail(last_call.as_deref().unwrap_or_default());
        });
        self.expire(target);
        Ok(true)
    }

    /// For a job with no checkpoints.
    pub(crate) fn publish_now(&self, staged: &[u8]) -> Result<()> {
        let target = &mut *self.target()?;
        if let Err(cause) = self.write(target, staged, false) {
            if !self.follow_rotation(target, &Files::temporary())? {
                return Err(cause);
            }
            self.write(target, staged, false)?;
        }
        self.change(|output| output.published = target.reached);
        self.failure().map_or(Ok(()), |why| Err(why.to_error()))
    }

    /// For the end of a job that has published everything. It fails if refused records would go unnoticed or be lost.
    pub(crate) fn finish(&self, has_state: bool) -> Result<()> {
        let target = &mut *self.target()?;
        target.link.publisher.sync()?;
        if target.link.factory.file.is_some() {
            self.change(|output| output.retained.clear());
        }
        self.check_refusals_at_end(target, has_state)
    }

    /// Adds bytes at the mark that the target has reached.
    fn write(&self, target: &mut Target, staged: &[u8], has_state: bool) -> Result<()> {
        let (from, start) = (target.reached, self.change(|output| output.start));
        let written = target.link.publish(start.offset_of(from), staged);
        let (mut refused, delivered) = target.link.context.take_feedback();
        let end = from + staged.len() as u64;
        target.reached = if written.is_ok() { end } else { delivered.clamp(from, end) };
        // The others will be tried again.
        refused.retain(|it| it.position < target.reached);
        if target.reached > from {
            let resend_from = target.refusals.note_call(target.reached - from, &refused, false);
            let set_aside = self.report(target, refused, has_state)?;
            self.change(|output| {
                output.unsaved_refusals.extend(set_aside.into_iter().filter(|_| has_state));
                output.resend_from =
                    output.resend_from.into_iter().chain(resend_from.filter(|_| has_state)).min();
                output.delivered = if target.has_mark { 0 } else { target.reached };
            });
            self.check_refusals(target, has_state);
        }
        written
    }

    /// Returns whether the target is a file that has been rotated.
    fn follow_rotation(&self, target: &mut Target, files: &Files) -> Result<bool> {
        let Some(file) = target.link.publisher.as_file() else { return Ok(false) };
        if file.length()? == self.change(|output| output.start.offset_of(target.reached)) {
            return Ok(false);
        }
        let Some(rotation) =
            Rotation::while_running(&mut target.link, &self.output(), target.reached, files)?
        else {
            return Ok(false);
        };
        rotation.begin_file(&mut target.link)?;
        target.reached = self.change(|output| {
            rotation.apply_to(output);
            output.start.mark
        });
        Ok(true)
    }

    fn expire(&self, target: &mut Target) {
        let (retention, now) = (target.link.publisher.retention(), target.link.context.clock.now());
        let most_files = match target.link.factory.file {
            Some(_) => RETAINED_FILES_A_WORKER * target.link.context.threads,
            None => usize::MAX,
        };
        self.change(|output| output.expire(retention, most_files, now));
        target.confirmed = Instant::now();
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
