//! What it means that a file has gone: nothing if another holds its records, and otherwise a notice or the end of the job.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use tidewatch::{ProcessingTime, Result};

use super::Table;
use super::search::Searched;
use crate::content::Stamp;
use crate::format::Format;
use crate::log::{Log, LogId, Stake, State};
use crate::names;

/// A file that is gone is remembered for this long, in case a copy turns up, and so are this many after that.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 256;
/// A copy that ends short counts as a file's successor only if it was made at most this long before the file's last change.
const LONGEST_COPYING: Duration = Duration::from_secs(60);

impl<F: Format> Table<F> {
    pub(crate) fn has_unexplained_losses(&self) -> bool {
        self.logs.values().any(is_unexplained)
    }

    /// The logs that may turn out to hold the content of one that has gone.
    pub(crate) fn unidentified_logs(&mut self) -> Vec<LogId> {
        self.wake_copies();
        let is_unidentified = |log: &Log<F>| {
            let is_known =
                log.is_identified || log.progress.as_ref().is_some_and(|it| it.first_timed.is_some());
            log.state == State::Unread && !log.needs_check && !is_known
        };
        self.logs.iter().filter(|(_, log)| is_unidentified(log)).map(|(&id, _)| id).rev().collect()
    }

    /// Reports the files that have gone with no successor, and returns the homes of those that took records with them. Call it
    /// when there are no unidentified logs.
    pub(crate) fn judge_losses(&mut self) -> Result<Vec<PathBuf>> {
        let (mut copied_at, mut rewritten, mut occupied) = (HashMap::new(), HashSet::new(), HashSet::new());
        for log in self.logs.values().filter(|log| !log.is_gone()) {
            if let State::CopyOf(id) = log.state {
                let latest = copied_at.entry(id).or_insert(ProcessingTime::MIN);
                *latest = log.content.stamp().modified().max(*latest);
            }
            rewritten.extend((log.state == State::Rewriting).then_some(&log.home));
            occupied.extend((!log.is_rotated).then_some(&log.home));
        }
        let (mut judged, mut homes, mut searched) = (Vec::new(), Vec::new(), Searched::default());
        for (&id, log) in
            self.logs.iter().filter(|(_, log)| is_unexplained(log) && !rewritten.contains(&log.home))
        {
            judged.push(id);
            let has_copy =
                copied_at.get(&id).is_some_and(|&at| at + LONGEST_COPYING >= log.content.stamp().modified());
            let is_replaced = !log.is_rotated && occupied.contains(&log.home);
            let stake = match log.stake {
                _ if log.progress.is_some() => log.stake,
                Stake::Little if log.unread_bytes() == 0 => continue,
                _ if self.has_namesake(log) => continue,
                Stake::Records if has_unread_rotation(log, &mut searched) => Stake::Records,
                // With nothing read to know it by, it may have been replaced by its own copy, or been an empty lock file.
                Stake::Records if is_replaced || log.unread_bytes() == 0 => Stake::Little,
                stake => stake,
            };
            if stake == Stake::Records && !has_copy {
                if !self.skips_lost {
                    return Err(tidewatch::Remedy::SkipLostRecords.error(format!(
                        "{}. Timeouts could be false, so the job goes on only if the file is put back, plain or as gzip or zstd, \
                         or if it is told to skip lost records",
                        describe_loss(log)
                    )));
                }
                self.notices.push(format!("{}. Its unread records are skipped", describe_loss(log)));
                homes.push(log.home.clone());
            } else if log.unread_bytes() > 0 {
                self.notices.push(loss_notice(log, log.unread_bytes()));
                homes.push(log.home.clone());
            } else if is_replaced && !has_copy && self.told_replaced.insert(log.home.clone()) {
                self.notices.push(format!(
                    "{} was truncated or replaced, and no copy of it is found. It is read from its start: lines that were \
                     written just before may be lost, and lines that it repeats come again",
                    log.name()
                ));
            }
        }
        for id in judged {
            self.logs.entry(id).and_modify(|log| (log.stake, log.unread_to) = (Stake::Nothing, None));
        }
        Ok(homes)
    }

    /// Whether a file from which nothing was read lives on under another name. Compression keeps a file's modification time.
    fn has_namesake(&self, gone: &Log<F>) -> bool {
        let then = gone.content.stamp();
        self.logs.values().filter(|log| !log.is_gone()).any(|log| {
            let now = log.content.stamp();
            let is_renamed = names::extends_name_of(&log.content.path, &gone.content.path)
                || log.home == gone.home && log.is_rotated
                || now.id.1 == then.id.1 && log.home != gone.home;
            now.modified_nanos == then.modified_nanos && log.progress.is_none()
                || is_renamed && now.modified_nanos >= then.modified_nanos
        })
    }

    pub(super) fn forget_gone_files(&mut self, now: ProcessingTime) {
        let (mut gone, mut copied) = (Vec::new(), HashSet::new());
        for (&id, log) in &self.logs {
            match log.state {
                State::Gone(at) if !is_unexplained(log) => gone.push((log.progress.as_ref().map(|_| at), id)),
                State::CopyOf(original) => _ = copied.insert(original),
                _ => {}
            }
        }
        gone.sort_unstable();
        let surplus = gone.len().saturating_sub(MOST_REMEMBERED);
        for (index, (at, id)) in gone.into_iter().enumerate() {
            if at.is_none_or(|at| index < surplus && now.since(at) > REMEMBERED_FOR && !copied.contains(&id))
            {
                self.remove(id);
            }
        }
    }
}

fn is_unexplained<F: Format>(log: &Log<F>) -> bool {
    log.is_gone() && log.stake != Stake::Nothing
}

/// Whether it has been rotated to a compression that can't be read.
fn has_unread_rotation<F: Format>(log: &Log<F>, searched: &mut Searched) -> bool {
    searched.namesakes(&log.home).iter().any(|path| {
        names::without_unread_compression(path).is_some_and(|it| names::is_rotation_of(&it, &log.home))
            && path
                .metadata()
                .is_ok_and(|it| Stamp::of(&it).modified_nanos > log.content.stamp().modified_nanos)
    })
}

fn describe_loss<F: Format>(log: &Log<F>) -> String {
    let when = match log.unread_bytes() {
        0 => "while the job was stopped".to_owned(),
        bytes => format!("with {bytes} bytes unread"),
    };
    format!("{} was removed, truncated or rotated away {when}, and no copy of it is found", log.name())
}

pub(super) fn loss_notice<F: Format>(log: &Log<F>, bytes: u64) -> String {
    let name = log.name();
    format!(
        "{name} was removed or truncated with {bytes} bytes unread; they are lost unless a copy is followed"
    )
}
