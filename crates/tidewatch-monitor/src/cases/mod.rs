//! The list of a job's current cases: what is open, paused, silent or timed out now.
//!
//! It is read from the job's last checkpoint, so the job's workers take no part, and it is the same for a stopped job and for a
//! cluster. A checkpoint stores each key's status and deadline apart from the key. One pass over those counts the cases and
//! picks a page, and only that page's keys are decoded.
//!
//! May import: `error`, `event`, `watch`, `resume`, `rule`, `source`.

mod page;
mod query;
mod select;

use std::path::Path;
use std::time::Duration;

use tidewatch::checkpoint::{KeyReader, ListedKey, SavedState};
use tidewatch::{EventTime, ProcessingTime};

use self::page::{CaseFields, time_text};
pub use self::page::{CasePage, CaseRow, RuleCases};
use self::query::Cursor;
pub use self::query::{CaseFilter, CaseQuery};
use self::select::{Earliest, Search};
use crate::error::{Error, Result};
use crate::resume::StoredJob;
use crate::rule::{CaseStatus, Deadline, Silence};
use crate::source::SOURCE_ID;
use crate::watch::{now, operator_id, operator_parts};

/// An open case is overdue only this long after it should have been decided, since a checkpoint takes a moment to show that it was.
const GRACE: Duration = Duration::from_secs(5);

/// The cases in one checkpoint of a job. All its pages are of that checkpoint, however the job goes on.
pub struct CaseList {
    saved: SavedState,
    rules: Vec<StoredRule>,
}

struct StoredRule {
    operator: String,
    is_silence: bool,
    /// The rule's event time, or the wall clock until it has one.
    now: EventTime,
    /// An open case with an earlier deadline would have been decided by now, had nothing held time back.
    overdue_before: EventTime,
}

impl CaseList {
    /// Opens the last checkpoint in a job's state folder. The job may be running.
    ///
    /// # Errors
    /// If the folder has no checkpoint, or that of another program.
    pub fn open(folder: &Path) -> Result<Self> {
        let saved = SavedState::open_beside_job(folder)?;
        let job = StoredJob::in_checkpoint(&saved)?;
        let wall_clock = ProcessingTime::from_unix_millis(now().unix_millis());
        let rule = |operator: &str| {
            let (kind @ ("deadline" | "silence"), name) = operator_parts(operator) else { return None };
            let sources =
                job.sources_of(name.unwrap_or_default()).map(|source| operator_id(SOURCE_ID, source));
            let times = Vec::from_iter(sources.filter_map(|id| saved.unhindered_time(&id, wall_clock)));
            let (time, delay) = (times.iter().map(|it| it.0).max(), times.iter().map(|it| it.1).max());
            Some(StoredRule {
                operator: operator.to_owned(),
                is_silence: kind == "silence",
                now: time.or(saved.watermark(operator)).unwrap_or_else(now),
                overdue_before: time.zip(delay).map_or(EventTime::MIN, |(time, delay)| time - delay - GRACE),
            })
        };
        Ok(Self { rules: saved.keyed_operators().into_iter().filter_map(rule).collect(), saved })
    }

    /// The counts of all the cases, and the earliest of those that the query asks for.
    ///
    /// # Errors
    /// If the query names a rule that the job doesn't have, or the checkpoint is damaged.
    pub fn page(&self, query: &CaseQuery) -> Result<CasePage> {
        let filter = &query.filter;
        self.check_rule(filter.rule.as_deref())?;
        let (after, search) = (query.after.as_deref().map(str::parse).transpose()?, Search::of(filter)?);
        let (mut earliest, mut reader) = (Earliest::new(query.limit, after), self.saved.key_reader());
        let mut rules = Vec::new();
        for (index, rule) in self.rules.iter().enumerate() {
            let is_asked = filter.rule.is_none() || filter.rule.as_deref() == rule.name();
            let due_by = filter.due_within.map(|within| rule.now + within);
            let (mut counts, mut overdue, mut next_deadline) = ([0; 4], 0, EventTime::MAX);
            rule.for_each_key(&self.saved, |key| {
                let (Some(status), deadline) = (CaseStatus::of(key.listing), key.listing.time) else {
                    return Ok(());
                };
                let is_overdue = rule.is_overdue(status, deadline);
                counts[status as usize] += 1;
                overdue += u64::from(is_overdue);
                if !is_overdue {
                    next_deadline = next_deadline.min(deadline);
                }
                let cursor = Cursor { deadline, rule: index, hash: key.hash() };
                if is_asked
                    && earliest.has_room_for(cursor)
                    && filter.takes(status, is_overdue)
                    && due_by.is_none_or(|by| deadline <= by)
                    && search.as_ref().map_or(Ok(true), |search| rule.matches(search, &key, &mut reader))?
                {
                    earliest.add(cursor, (key, status));
                }
                Ok(())
            })?;
            rules.push(rule.with_counts(counts, overdue, next_deadline));
        }
        let (chosen, next) = earliest.finish();
        Ok(CasePage {
            checkpoint: self.saved.number(),
            taken: self.saved.taken().and_then(|at| time_text(EventTime::from_unix_millis(at.unix_millis()))),
            finished: self.saved.is_finished(),
            rules,
            cases: self.read_rows(chosen, &mut reader)?,
            next: next.map(|cursor| cursor.to_string()),
        })
    }

    fn check_rule(&self, name: Option<&str>) -> Result<()> {
        let names = Vec::from_iter(self.rules.iter().filter_map(StoredRule::name));
        match name.filter(|name| !names.contains(name)) {
            None => Ok(()),
            Some(_) if names.is_empty() => Err(Error::usage("the job has one rule, which has no name")),
            Some(name) => {
                Err(Error::Usage(format!("the job has no rule {name:?}. It has: {}", names.join(", "))))
            }
        }
    }

    /// In order of deadline, rule and key.
    fn read_rows<'a>(
        &self,
        mut chosen: Vec<(Cursor, (ListedKey<'a>, CaseStatus))>,
        reader: &mut KeyReader<'a>,
    ) -> Result<Vec<CaseRow>> {
        chosen.sort_unstable_by_key(|(_, (key, _))| key.place());
        let read = |(Cursor { deadline, rule: index, .. }, (key, status))| {
            let rule: &StoredRule = &self.rules[index];
            let row = rule.read(&key, reader)?.into_row(
                rule.name(),
                status,
                deadline,
                rule.is_overdue(status, deadline),
            );
            Ok(((deadline, index), row))
        };
        let mut rows = chosen.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        rows.sort_unstable_by(|a, b| (a.0, &a.1.key).cmp(&(b.0, &b.1.key)));
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }
}

impl StoredRule {
    fn name(&self) -> Option<&str> {
        operator_parts(&self.operator).1
    }

    #[inline]
    fn is_overdue(&self, status: CaseStatus, deadline: EventTime) -> bool {
        matches!(status, CaseStatus::Silent | CaseStatus::TimedOut) || deadline < self.overdue_before
    }

    fn for_each_key<'a>(
        &self,
        saved: &'a SavedState,
        visit: impl FnMut(ListedKey<'a>) -> tidewatch::Result<()>,
    ) -> Result<(), tidewatch::Error> {
        match self.is_silence {
            true => saved.for_each_listed::<Silence>(&self.operator, visit),
            false => saved.for_each_listed::<Deadline>(&self.operator, visit),
        }
    }

    fn read<'a>(&self, key: &ListedKey<'a>, reader: &mut KeyReader<'a>) -> Result<CaseFields> {
        Ok(match self.is_silence {
            true => CaseFields::of_series(reader.read::<Silence>(key)?),
            false => CaseFields::of_case(reader.read::<Deadline>(key)?),
        })
    }

    /// The stored bytes rule most keys out, but they also hold the state's own field names.
    fn matches<'a>(&self, search: &Search, key: &ListedKey<'a>, reader: &mut KeyReader<'a>) -> Result<bool> {
        Ok(search.is_in(reader.stored(key)?)
            && self.read(key, reader)?.texts().any(|text| search.is_in(text)))
    }

    fn with_counts(&self, counts: [u64; 4], overdue: u64, next_deadline: EventTime) -> RuleCases {
        let count = |status: CaseStatus| counts[status as usize];
        RuleCases {
            rule: self.name().map(str::to_owned),
            operator: self.operator.clone(),
            kind: if self.is_silence { "silence" } else { "deadline" }.to_owned(),
            now: time_text(self.now),
            open: count(CaseStatus::Open),
            paused: count(CaseStatus::Paused),
            silent: count(CaseStatus::Silent),
            timed_out: count(CaseStatus::TimedOut),
            overdue,
            next_deadline: time_text(next_deadline),
        }
    }
}
