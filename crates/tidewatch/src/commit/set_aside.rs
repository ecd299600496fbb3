//! What a sink's publishing thread does with refused records: it reports, keeps and resends them, or ends the job.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::queue::{CommitQueue, Target};
use crate::api::connector::Refusal;
use crate::checkpoint::{Request, SetAside, StateFolder};
use crate::error::{Remedy, Result};
use crate::notice::Notice;
use crate::util::display::count_in_words;

/// While records are set aside, a request to resend them is looked for this often. In S3 each look is paid for.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOK_REMOTELY_EVERY: Duration = Duration::from_secs(20);
/// They are all in memory while they are resent.
const MOST_SET_ASIDE_BYTES: u64 = 64 << 20;

impl CommitQueue {
    /// After each call.
    pub(super) fn check_refusals(&self, target: &Target, has_state: bool) {
        if target.refusals.are_of_everything() {
            self.give_up(target, has_state);
        } else if self.change(|output| output.set_aside().1) > MOST_SET_ASIDE_BYTES {
            self.fail(Notice::warning(format!(
                "the records that `{}` refused take over {} MiB. Resend or discard them, and run the job again",
                target.link.sink,
                MOST_SET_ASIDE_BYTES >> 20
            ), Remedy::HandleRefusedRecords));
        }
    }

    /// Fails a job that has no state to keep its refused records in, or that has had nothing else.
    pub(super) fn check_refusals_at_end(&self, target: &Target, has_state: bool) -> Result<()> {
        let (refused, output) = (target.link.factory.refusals.load(Relaxed), self.output());
        if !has_state && refused > 0 {
            let answer = target.refusals.last_answer.as_deref().unwrap_or_default();
            return Err(format!(
                "`{}` refused {}, which a job with no state can't keep. The last time, {answer}",
                target.link.sink,
                count_in_words(refused, "record")
            )
            .into());
        }
        if target.refusals.streak_from.is_some() && output.set_aside().1 == output.published {
            self.give_up(target, has_state);
        }
        Ok(())
    }

    /// Tells the user of refused records, and returns them as they are stored.
    pub(super) fn report(
        &self,
        target: &mut Target,
        mut refused: Vec<Refusal>,
        has_state: bool,
    ) -> Result<Vec<SetAside>> {
        if refused.is_empty() {
            return Ok(Vec::new());
        } else if target.link.factory.file.is_some() {
            return Err("a sink with a local file can't set records aside".into());
        }
        refused.sort_by_key(|it| it.position);
        target.link.factory.refusals.fetch_add(refused.len() as u64, Relaxed);
        let (fate, remedy) = match has_state {
            true => ("It is set aside in the state, and can be sent again", Remedy::HandleRefusedRecords),
            false => ("The job has no state to keep it in", Remedy::UseCheckpoints),
        };
        let (link, at) = (&target.link, target.link.context.clock.now());
        target
            .refusals
            .notices(&link.sink, &refused, fate)
            .iter()
            .for_each(|notice| link.context.notify(Notice::warning(notice, remedy)));
        let stored = |Refusal { position, staged, text, key, answer, .. }| SetAside {
            position,
            staged: staged.into(),
            text,
            key,
            answer,
            at,
        };
        Ok(refused.into_iter().map(stored).collect())
    }

    /// Ends the job at its next checkpoint. The next run begins with the records of the streak.
    fn give_up(&self, target: &Target, has_state: bool) {
        let streak_from = target.refusals.streak_from;
        self.change(|output| output.resend_from = output.resend_from.into_iter().chain(streak_from).min());
        let answer = target.refusals.last_answer.as_deref().unwrap_or_default();
        let fate = if has_state {
            ". The refused records are in the state, and the next run sends them again"
        } else {
            ""
        };
        self.fail(format!("`{}` refuses everything: {answer}{fate}", target.link.sink).into());
    }

    /// Resends and discards refused records, as the user or the last run has asked.
    pub(super) fn handle_request(&self, target: &mut Target, folder: &StateFolder) -> Result<()> {
        let every =
            if crate::state::disk::is_remote(&folder.path) { LOOK_REMOTELY_EVERY } else { LOOK_EVERY };
        let is_due = self.has_unread_requests.load(Relaxed)
            || target.looked.elapsed() >= every && self.change(|output| output.set_aside().0) > 0;
        if !is_due {
            return Ok(());
        }
        target.looked = Instant::now();
        let (request, resend_from) =
            (Request::read(folder, &target.link.sink), self.change(|it| it.resend_from));
        if request.is_some() || resend_from.is_some() {
            let nothing = Request::default();
            self.resend(target, request.as_ref().unwrap_or(&nothing), resend_from, folder)?;
            // A request that has grown meanwhile stays for the next look.
            if request.is_some() && Request::read(folder, &target.link.sink) == request {
                Request::remove(folder, &target.link.sink)?;
            }
        }
        self.has_unread_requests.store(false, Relaxed);
        Ok(())
    }

    fn resend(
        &self,
        target: &mut Target,
        request: &Request,
        from: Option<u64>,
        folder: &StateFolder,
    ) -> Result<()> {
        // Under the lock, since a checkpoint may replace the last of the files.
        let mut kept = self.change(|output| output.read_refused(&folder.files))?;
        let discarded = kept.extract_if(.., |it| request.discard.contains(&it.position)).count() as u64;
        let is_chosen = |it: &mut SetAside| {
            request.resend.contains(&it.position) || from.is_some_and(|from| it.position >= from)
        };
        let chosen = Vec::from_iter(kept.extract_if(.., is_chosen));
        folder.check_claim()?;
        let sent = target.link.resend(&Vec::from_iter(chosen.iter().map(|it| (it.position, &it.staged[..]))));
        let (refused, _) = target.link.context.take_feedback();
        sent?;
        let taken = chosen.len().saturating_sub(refused.len()) as u64;
        target.refusals.note_call(chosen.iter().map(|it| it.staged.len() as u64).sum(), &refused, true);
        kept.extend(self.report(target, refused, true)?);
        kept.sort_by_key(|it| it.position);
        let left = kept.len() as u64;
        self.change(|output| {
            (output.refused, output.unsaved_refusals, output.resend_from) = (Vec::new(), kept, None)
        });
        target.link.context.notify(format!(
            "`{}` has taken {} that it had refused. Discarded: {discarded}. Still set aside: {left}.",
            target.link.sink,
            count_in_words(taken, "record"),
        ));
        Ok(())
    }
}
