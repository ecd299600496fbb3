//! Commits to a target that acknowledges records later, and in any order, as an outbox does.
//!
//! Output is handed out ahead of what is committed, so that one slow record holds up no other. A file stays in the
//! checkpoints until all its records, and all earlier ones, are acknowledged.

use super::queue::{CommitQueue, OpenTarget};
use crate::api::connector::Acknowledged;
use crate::checkpoint::{StateFolder, staged_bytes};
use crate::error::{Result, broken_invariant};

impl CommitQueue {
    /// Commits what is acknowledged, and hands out the next waiting file. Returns whether there was one.
    pub(super) fn hand_out(
        &self,
        target: &mut OpenTarget,
        folder: &StateFolder,
        Acknowledged { to, wants_more }: Acknowledged,
    ) -> Result<bool> {
        // After a restart, the target may have acknowledged more than the restored checkpoint knows of.
        target.reached = target.reached.max(to);
        let next = self.with_output(|output| {
            output.delivered = output.delivered.max(to);
            output.seek(output.delivered.max(output.committed), target.client.context.clock.now());
            let next = output.staged_files().find(|(mark, file)| mark + staged_bytes(file) > target.reached);
            next.map(|(mark, file)| (mark, file.clone()))
        });
        self.expire(target);
        let Some((mark, file)) = next.filter(|_| wants_more) else { return Ok(false) };
        folder.check_claim()?;
        let handed_out = target.reached.checked_sub(mark);
        let handed_out = handed_out.ok_or_else(|| broken_invariant("an outbox's output has a gap"))?;
        self.with_staged(std::slice::from_ref(&file), &mut Vec::new(), &folder.files, |staged| {
            target.client.publish(target.reached, &staged[handed_out as usize..])
        })?;
        target.reached = mark + staged_bytes(&file);
        Ok(true)
    }
}
