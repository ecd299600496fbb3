//! The table in a checkpoint: an entry for each log, so that a checkpoint writes only those that have changed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tidewatch::Result;

use super::Table;
use crate::content::{Content, Stamp};
use crate::format::Format;
use crate::listing::{Found, Lister};
use crate::log::{Log, LogId, Stake};
use crate::names;
use crate::partitions::{OVERLAP, Partitions};
use crate::position::{FollowPosition, VERSION};

/// The entry for what belongs to no log. The logs' numbers follow it.
const COMMON: LogId = 0;
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

impl<F: Format> Table<F> {
    /// A first start has no entries.
    pub(crate) fn restore(
        mut lister: Lister,
        entries: Vec<FollowPosition>,
        skips_lost: bool,
    ) -> Result<Self> {
        let (is_first_start, mut whole) = (entries.is_empty(), FollowPosition::default());
        for FollowPosition { files, history, series, version } in entries {
            whole.files.extend(files);
            whole.history.extend(history);
            (whole.series, whole.version) = (series.or(whole.series), version.or(whole.version));
        }
        if let Some(version) = whole.version.filter(|&version| version > VERSION) {
            return Err(
                format!("its position has format {version}, from a newer version of Tidewatch").into()
            );
        }
        let mut logs = Vec::from_iter(whole.files.into_iter().map(Log::restore));
        let homes = logs.iter().map(|log| &*log.home);
        let mut partitions = Partitions::new(&lister.roots, whole.series.unwrap_or_default(), homes);
        let mut notices = Vec::new();
        if whole.version.is_none() || partitions.names.is_empty() {
            let mut files = lister.list().files;
            files.sort_by(|a, b| a.path.cmp(&b.path));
            for file in files.iter().filter(|file| file.rotation_of.is_none() && file.metadata.len() > 0) {
                partitions.find_or_add(&names::absolute(&file.path), &mut notices);
            }
            if is_first_start {
                whole.history = history(&files);
            } else if whole.version.is_none() {
                whole.history.extend(history_behind_links(&files, &logs));
            }
        }
        if let ([], Some(root)) = (&partitions.names[..], lister.roots.first()) {
            partitions.add_vacant(root);
        }
        raise_stakes(&mut logs, &partitions, &lister);
        let mut table = Self {
            lister,
            logs: Default::default(),
            starts: Default::default(),
            partitions,
            notices,
            next_id: COMMON + 1,
            open: Default::default(),
            history: whole.history.into_iter().collect(),
            vacated: HashSet::new(),
            removed: Vec::new(),
            stored_series: None,
            skips_lost,
            told_replaced: HashSet::new(),
        };
        logs.into_iter().for_each(|log| table.add(log));
        Ok(table)
    }

    /// The entries that have changed since the last call, or all. `None` removes one.
    pub(crate) fn changes(&mut self, all: bool) -> Vec<(u64, Option<FollowPosition>)> {
        let mut changes = Vec::from_iter(self.removed.drain(..).map(|id| (id, None)));
        let series = Some(self.partitions.store());
        if all || series != self.stored_series {
            self.stored_series.clone_from(&series);
            let history = self.history.iter().copied().collect();
            changes.push((
                COMMON,
                Some(FollowPosition { files: Vec::new(), history, series, version: Some(VERSION) }),
            ));
        }
        for (&id, log) in &mut self.logs {
            let digest = log.digest();
            if std::mem::replace(&mut log.stored, digest) != digest || all && digest.is_some() {
                changes.push((
                    id,
                    digest.map(|_| FollowPosition { files: vec![log.store()], ..Default::default() }),
                ));
            }
        }
        changes
    }
}

/// Marks the logs that had unread records, and those that may have been written to since: the newest of each series, and any that
/// was still growing after the series' last file was created. A folder's file that had long been still is not among them, so that
/// it can be cleared away.
fn raise_stakes<F: Format>(logs: &mut [Log<F>], partitions: &Partitions, lister: &Lister) {
    let last_written = logs.iter().map(|log| log.content.stamp().modified()).max();
    let is_abandoned = |log: &Log<F>| {
        Some(log.content.stamp().modified() + ABANDONED_AFTER) < last_written && !lister.is_named(&log.home)
    };
    let mut series = HashMap::<_, Vec<&mut Log<F>>>::new();
    for log in logs {
        if log.unread_bytes() > 0 {
            log.stake = log.stake.max(if log.is_gone() { Stake::Little } else { Stake::Records });
        }
        if log.is_latest && !log.is_gone() && !is_abandoned(log) {
            series.entry(partitions.key_of(&log.home)).or_default().push(log);
        }
    }
    for mut logs in series.into_values() {
        logs.sort_by_key(|log| Reverse(log.content.stamp().modified_nanos));
        let last_created = logs.iter().filter_map(|log| log.content.stamp().created()).max();
        for (index, log) in logs.into_iter().enumerate() {
            let is_growing =
                last_created.is_some_and(|created| log.content.stamp().modified() > created + OVERLAP);
            if (index == 0 || is_growing) && !names::is_compressed(&log.content.path) {
                log.stake = Stake::Records;
            }
        }
    }
}

fn start_hash(file: &Found) -> Option<u64> {
    Content::new(file.path.clone(), Stamp::of(&file.metadata)).start_hash().ok()
}

fn history(files: &[Found]) -> Vec<u64> {
    let mut history =
        Vec::from_iter(files.iter().filter(|it| it.rotation_of.is_some()).filter_map(start_hash));
    // A copy of a followed file is not history: it may come to hold that file's unread end.
    if !history.is_empty() {
        let followed = HashSet::<_>::from_iter(
            files.iter().filter(|it| it.rotation_of.is_none()).filter_map(start_hash),
        );
        history.retain(|hash| !followed.contains(hash));
    }
    history
}

/// Version 0 didn't look beside a link's target. The rotations there that are older than what it was reading are history.
fn history_behind_links<F: Format>(files: &[Found], logs: &[Log<F>]) -> Vec<u64> {
    let is_history = |file: &&Found| {
        let Some(home) = &file.rotation_of else { return false };
        let is_older =
            |log: &Log<F>| Stamp::of(&file.metadata).modified_nanos < log.content.stamp().modified_nanos;
        let is_beside_link =
            names::absolute(&file.path).parent() == home.parent() && names::is_rotation_of(&file.path, home);
        !is_beside_link && logs.iter().filter(|log| log.home == *home && !log.is_gone()).all(is_older)
    };
    files.iter().filter(is_history).filter_map(start_hash).collect()
}
