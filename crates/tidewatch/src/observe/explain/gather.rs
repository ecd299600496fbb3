//! Collects the evidence, from a job's workers or from its folder.

use std::path::Path;

use super::evidence::{Evidence, KeyEvidence};
use super::problems::FROZEN_AFTER;
use crate::checkpoint::{self, SavedState, StateFolder};
use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::view::{Clock, KeyView, TimerView, hashes_for, read_in_flight};
use crate::observe::search::Search;
use crate::observe::{Observer, Status, status_file, upcoming};
use crate::state::disk;
use crate::time::timer::TimerKind;
use crate::time::{SystemClock, WallClock as _};
use crate::util::retry::reread;
use crate::worker::{Query, QueryAnswer};

/// A file that a worker or a manifest has named may be removed a moment later.
const TRIES: usize = 3;
const OTHER_KEYS: usize = 3;

pub(super) fn from_folder(path: &Path, key: &str) -> Result<Evidence> {
    let folder = StateFolder::at(path)?;
    reread(TRIES, || read_once(&folder, key), Result::is_ok)
}

fn read_once(folder: &StateFolder, key: &str) -> Result<Evidence> {
    let (posted, is_current) = status_file::read(folder).unzip();
    // An idle job seldom writes its status, so it is explained as of that status and not taken for frozen.
    let now =
        posted.as_ref().filter(|_| is_current == Some(true)).map_or(SystemClock.now(), |status| status.at);
    // S3 has no lock, so there a process counts as running for as long as it writes its status.
    let is_posting = |status: &&Status| now.since(status.at) < FROZEN_AFTER;
    let opened = match disk::is_remote(&folder.path) {
        true => posted.as_ref().filter(is_posting).map(|status| status.since),
        false => checkpoint::in_use_since(&folder.path),
    };
    // A program locks the folder well before its job runs, such as while it waits for a broker.
    let status = match (posted, opened) {
        (Some(status), _) if Some(status.at) >= opened => Some(status),
        (_, opened) => opened.map(|_| Status::starting(SystemClock.now())),
    };
    let mut evidence = Evidence { now, ..Evidence::new(status, opened.is_some()) };
    if evidence.status.is_none() || SavedState::exists_in(folder) {
        evidence.read_checkpoint(&SavedState::open(&folder.path)?, &hashes_for(key))?;
    }
    Ok(evidence)
}

pub(super) fn from_workers(observer: &Observer, key: &str) -> Result<Evidence> {
    let hashes = hashes_for(key);
    reread(TRIES, || ask_once(observer, &hashes), Result::is_ok)
}

fn ask_once(observer: &Observer, hashes: &[KeyHash]) -> Result<Evidence> {
    let (answers, status) = (observer.ask(&Query::Keys(hashes.to_vec()))?, observer.status());
    let mut evidence = Evidence::new(Some(status.clone()), true);
    let answered = Vec::from_iter(answers.iter().map(|answer| answer.worker));
    evidence.has_searched_all = answers.iter().all(|answer| !answer.is_partial);
    for (node, lookup) in answers.into_iter().flat_map(|answer| answer.lookups) {
        evidence.keys.extend(KeyEvidence::group_by_key(&status.operators[node].id, lookup.keys, lookup.held));
    }
    let owners_answered = hashes.iter().all(|hash| answered.contains(&hash.worker(status.workers.len())));
    evidence.has_looked = owners_answered || !evidence.keys.is_empty();
    if !evidence.has_looked {
        if let Some(folder) = observer.folder().filter(SavedState::exists_in) {
            evidence.read_checkpoint(&SavedState::open_unpinned(&folder.path)?, hashes)?;
        }
    } else if answered.len() == status.workers.len()
        && (evidence.keys.is_empty()
            || evidence.keys.iter().any(|found| overdue_timer(found, &status).is_some()))
    {
        evidence.read_samples(&observer.ask(&Query::Samples)?, &status)?;
    }
    Ok(evidence)
}

/// The key's first timer whose time has come, so that only its worker can be holding it up.
fn overdue_timer<'a>(found: &'a KeyEvidence, status: &Status) -> Option<&'a TimerView> {
    let operator = status.operators.iter().position(|operator| operator.id == found.operator)?;
    let sources = status.sources_of(operator).into_iter().map(|source| status.operators[source].watermark);
    let watermark = sources.min().flatten().max(status.operators[operator].watermark);
    found.key.as_ref()?.1.timers.iter().find(|timer| match timer.clock {
        Clock::Event => watermark.is_some_and(|watermark| timer.at <= watermark.unix_millis()),
        Clock::Processing => timer.at <= status.at.unix_millis(),
    })
}

impl Evidence {
    fn new(status: Option<Status>, is_alive: bool) -> Self {
        Self {
            now: SystemClock.now(),
            status,
            is_alive,
            keys: Vec::new(),
            checkpoint: None,
            has_looked: false,
            has_searched_all: true,
            other_keys: Vec::new(),
        }
    }

    fn note_other_keys(&mut self, mut keys: impl Iterator<Item = String>) {
        while self.other_keys.len() < OTHER_KEYS
            && let Some(key) = keys.find(|key| !self.other_keys.contains(key))
        {
            self.other_keys.push(key);
        }
    }

    fn read_samples(&mut self, answers: &[QueryAnswer], status: &Status) -> Result<()> {
        let samples = answers.iter().flat_map(|it| it.samples.iter().map(|sample| (it.worker, sample)));
        for (worker, (node, sample)) in samples {
            let keys = upcoming::keys_of(sample)?;
            self.note_other_keys(keys.iter().map(|(key, _)| key.key.to_text()));
            for found in self.keys.iter_mut().filter(|found| found.operator == status.operators[*node].id) {
                let Some((hash, own_key)) = &found.key else { continue };
                let is_own = hash.worker(status.workers.len()) == worker;
                let Some(own) = overdue_timer(found, status).filter(|_| is_own) else { continue };
                let is_earlier = |timer: &&TimerView| timer.clock == own.clock && timer.at <= own.at;
                let earlier = |key: &KeyView| key.timers.iter().filter(is_earlier).count() as f64;
                let others = keys.iter().filter(|(key, _)| key.key.to_string() != own_key.key.to_string());
                let count: f64 = others.map(|(key, weight)| earlier(key) * weight).sum();
                let (before, was_exact) = found.earlier_timers.unwrap_or((0, true));
                let is_exact = was_exact && sample.entries.len() >= sample.of_keys;
                found.earlier_timers = Some((before + count.round() as u64, is_exact));
            }
        }
        Ok(())
    }

    fn read_checkpoint(&mut self, saved: &SavedState, hashes: &[KeyHash]) -> Result<()> {
        (self.checkpoint, self.has_looked) = (Some((saved.number(), saved.taken())), true);
        let search = Search::new(saved.files(), hashes);
        let running = self.status.clone().filter(|_| self.is_alive);
        for (operator, part) in saved.keyed_parts() {
            self.note_other_keys(SavedState::sample_keys(part));
            let hashes =
                Vec::from_iter(hashes.iter().copied().filter(|hash| part.groups.contains(&hash.group())));
            if hashes.is_empty() {
                continue;
            }
            let in_flight =
                part.backlog.as_ref().map(|file| read_in_flight(saved.files(), file, Some(&hashes)));
            let mut held = in_flight.transpose()?.unwrap_or_default();
            self.has_searched_all &= search.add(&part.held.runs, &mut held)?;
            for mut found in KeyEvidence::group_by_key(operator, saved.find(part, &hashes)?, held) {
                (found.watermark, found.settled) = (part.watermark.if_any(), part.settled);
                if let Some(timer) = running.as_ref().and_then(|status| overdue_timer(&found, status)) {
                    let is_event = timer.clock == Clock::Event;
                    let kind = if is_event { TimerKind::Event } else { TimerKind::Processing };
                    found.earlier_timers = Some((saved.due_before(part, kind, timer.at)?, false));
                }
                self.keys.push(found);
            }
        }
        Ok(())
    }
}
