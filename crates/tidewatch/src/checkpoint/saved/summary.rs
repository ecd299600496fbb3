//! The summary of a checkpoint: its operators, their sizes, and the keys that are large or have leaked.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::IgnoredAny;

use super::SavedState;
use crate::checkpoint::Provenance;
use crate::codec::{self, Json};
use crate::error::{Error, Result};
use crate::key::KeyHash;
use crate::metrics::view::{Clock, CollectionReader, Glossary, KeyView, TimerView};
use crate::report::Counts;
use crate::state::storage::Files;
use crate::state::storage::snapshot::{OperatorSnapshot, PartitionSnapshot};
use crate::state::store::{StoreReader, read_entry};
use crate::time::timer::ByClock;
use crate::time::{EventTime, ProcessingTime};

/// What a checkpoint holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The checkpoint's number.
    pub checkpoint: u64,
    /// The numbers of all the checkpoints in its folder.
    pub checkpoints: Vec<u64>,
    /// When the checkpoint was taken, if its manifest records that.
    pub taken: Option<ProcessingTime>,
    /// Whether it is a savepoint.
    pub is_savepoint: bool,
    /// Whether the job had reached the end of its input.
    pub is_finished: bool,
    /// How many files the checkpoint has.
    pub files: usize,
    /// The size of those files, including dead entries.
    pub bytes: u64,
    /// The sources, functions and exactly-once sinks, by id.
    pub operators: Vec<OperatorSummary>,
}

/// What a checkpoint holds of one operator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OperatorSummary {
    /// The operator's id.
    pub id: String,
    /// What the operator had counted.
    pub counts: Counts,
    /// The size of its files. For a sink, that is the output that its target may not have yet.
    pub bytes: u64,
    /// The partitions, if the operator is a source.
    pub partitions: Vec<PartitionSummary>,
    /// The keys, if the operator is a keyed function.
    pub keyed: Option<KeyedSummary>,
}

/// How far a source's partition had been read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PartitionSummary {
    /// The partition's name, or else its number.
    pub name: String,
    /// Its watermark, if it had one.
    pub watermark: Option<EventTime>,
    /// Whether it had been read to its end.
    pub has_ended: bool,
    /// The position from which the source resumes.
    pub position: Json,
}

/// The keys of one operator.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct KeyedSummary {
    /// The lowest watermark of the operator's workers.
    pub watermark: Option<EventTime>,
    /// Keys with any state or timer.
    pub keys: u64,
    /// The size of those keys, with their lists and maps.
    pub key_bytes: u64,
    /// Timers that are set.
    pub timers: ByClock<u64>,
    /// The earliest and the latest event-time timer.
    pub event_timers_span: Option<(EventTime, EventTime)>,
    /// Records that the function had not been given yet.
    pub held_records: u64,
    /// The largest keys, largest first.
    pub largest: Vec<KeySize>,
    /// Keys with state that no timer and no time to live will remove, and that are not
    /// [closed](crate::observe::Meaning::closed). They are probably leaks.
    pub stranded_keys: u64,
    /// The size of the stranded keys.
    pub stranded_bytes: u64,
    /// The largest stranded keys, largest first.
    pub largest_stranded: Vec<KeySize>,
    /// Keys that would count as stranded, but are closed.
    pub closed_for_good: u64,
}

/// A key, and its size in a checkpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeySize {
    /// The key.
    pub key: Json,
    /// The size of its state and timers.
    pub bytes: u64,
}

impl SavedState {
    /// Reads every key, and lists the `most_keys` largest. `&()` serves as a glossary for any job.
    ///
    /// # Errors
    /// If a file is damaged.
    pub fn summarise(&self, most_keys: usize, glossary: &dyn Glossary) -> Result<Summary, Error> {
        let (manifest, keyed) = (&self.manifest, self.keyed_operators());
        let is_stateful = |parts: &[OperatorSnapshot]| {
            parts.iter().any(|part| !matches!(part, OperatorSnapshot::Unkeyed { .. }))
        };
        let stateful = manifest.parts.iter().filter(|(_, parts)| is_stateful(parts)).map(|(id, _)| id);
        let has_counted = |counts: &Counts| !counts.counters.is_empty() || counts.rejected_records > 0;
        let counting = manifest.counts.iter().filter(|(_, counts)| has_counted(counts)).map(|(id, _)| id);
        let operator = |id: &String| {
            let mut partitions = Vec::from_iter(PartitionSnapshot::all_in(manifest.snapshots_of(id)));
            partitions.sort_by_key(|part| part.partition);
            let partitions = partitions.into_iter().map(|part| partition(part, self.files()));
            let summarise_keys = || self.summarise_keys(id, most_keys, glossary);
            Ok(OperatorSummary {
                id: id.clone(),
                counts: manifest.counts.get(id).cloned().unwrap_or_default(),
                bytes: manifest.bytes_of(id),
                partitions: partitions.collect::<Result<_>>()?,
                keyed: keyed.contains(&id.as_str()).then(summarise_keys).transpose()?,
            })
        };
        let ids = BTreeSet::from_iter(stateful.chain(counting).chain(manifest.outputs.keys()));
        Ok(Summary {
            checkpoint: manifest.number,
            checkpoints: self.numbers.clone(),
            taken: manifest.taken,
            is_savepoint: manifest.provenance == Provenance::Savepoint,
            is_finished: manifest.finished,
            files: manifest.files().len(),
            bytes: manifest.bytes(),
            operators: ids.into_iter().map(operator).collect::<Result<_>>()?,
        })
    }

    fn summarise_keys(&self, id: &str, most_keys: usize, glossary: &dyn Glossary) -> Result<KeyedSummary> {
        let watermark = self.keyed_parts_of(id).map(|part| part.watermark).min();
        let summary = KeyedSummary { watermark: watermark.and_then(EventTime::if_any), ..Default::default() };
        let mut counter = KeyCounter { summary, operator: id, most_keys, glossary };
        for part in self.keyed_parts_of(id) {
            self.with_collections(part.collections.as_ref(), 0, true, |collections| {
                StoreReader::open(self.files(), &part.state)?
                    .for_each(|hash, entry| counter.count(hash, entry, collections))
            })?;
        }
        self.for_each_held_record(id, |_| {
            counter.summary.held_records += 1;
            Ok(())
        })?;
        Ok(counter.summary)
    }
}

fn partition(part: &PartitionSnapshot, files: &Files) -> Result<PartitionSummary> {
    let position = Json::of(&match &part.shared {
        Some(shared) => {
            let entries = shared.entries(files)?;
            rmpv::Value::Array(entries.iter().map(|it| codec::decode(it)).collect::<Result<_>>()?)
        }
        None => codec::decode(&part.position)?,
    });
    let watermark = part.watermark.if_any();
    Ok(PartitionSummary { name: part.label(), watermark, has_ended: part.ended, position })
}

/// Builds one operator's [`KeyedSummary`], an entry at a time.
struct KeyCounter<'a> {
    summary: KeyedSummary,
    operator: &'a str,
    most_keys: usize,
    glossary: &'a dyn Glossary,
}

impl KeyCounter<'_> {
    fn count(&mut self, hash: KeyHash, entry: &[u8], collections: &mut CollectionReader) -> Result<()> {
        let (keys, mut is_plain) = (read_entry::<IgnoredAny, IgnoredAny>(hash, entry)?, true);
        for key in &keys {
            let timers = key.timers.iter().filter_map(TimerView::of).inspect(|timer| self.count_timer(timer));
            is_plain &= timers.count() > 0 && key.directory.is_none();
        }
        self.summary.keys += keys.len() as u64;
        // Most keys have a timer, no collection and no place among the largest, so their values need no decoding.
        if is_plain && !self.would_rank(&self.summary.largest, entry.len() as u64) {
            self.summary.key_bytes += entry.len() as u64;
            return Ok(());
        }
        KeyView::all_in(hash, entry, Some(collections))?.iter().for_each(|key| self.count_in_full(key));
        Ok(())
    }

    fn count_timer(&mut self, timer: &TimerView) {
        let KeyedSummary { timers, event_timers_span: span, .. } = &mut self.summary;
        if timer.clock == Clock::Processing {
            return timers.processing += 1;
        }
        let at = EventTime::from_unix_millis(timer.at);
        (timers.event, *span) =
            (timers.event + 1, Some(span.map_or((at, at), |span| (span.0.min(at), span.1.max(at)))));
    }

    fn count_in_full(&mut self, key: &KeyView) {
        self.summary.key_bytes += key.bytes;
        rank(&mut self.summary.largest, key, self.most_keys);
        let meaning = || self.glossary.state(self.operator, key.state.as_ref()?);
        if key.is_leaked() && meaning().is_some_and(|meaning| meaning.is_closed) {
            self.summary.closed_for_good += 1;
        } else if key.is_leaked() {
            self.summary.stranded_keys += 1;
            self.summary.stranded_bytes += key.bytes;
            rank(&mut self.summary.largest_stranded, key, self.most_keys);
        }
    }

    fn would_rank(&self, ranking: &[KeySize], bytes: u64) -> bool {
        ranking.len() < self.most_keys || ranking.last().is_some_and(|least| least.bytes < bytes)
    }
}

fn rank(ranking: &mut Vec<KeySize>, key: &KeyView, most: usize) {
    let index = ranking.partition_point(|it| it.bytes >= key.bytes);
    if index < most {
        ranking.insert(index, KeySize { key: key.key.clone(), bytes: key.bytes });
        ranking.truncate(most);
    }
}
