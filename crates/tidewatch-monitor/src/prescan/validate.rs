//! Parses blocks in full, latest first, until nothing more is to be learnt before the run. That is usually one or two.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tidewatch_formats::{FieldId, Syntax, Value};

use super::catalog::{Block, Catalog};
use super::clock_stop::ClockStopFinder;
use super::mismatch;
use super::threads::on_threads;
use crate::decode::{Extractor, Finding};
use crate::error::Result;
use crate::event::Kind;
use crate::input::BlockReader;
use crate::selection::{EventSelector, ExtractConfig, Predicate};

#[derive(Default)]
struct Learnt {
    fields: BTreeSet<FieldId>,
    kinds: BTreeSet<Kind>,
    clock_stop: ClockStopFinder,
}

/// Checks that the options fit the input, and finds the keys that have come furthest. `is_alone` says that the
/// rule has no other source.
pub(crate) fn validate(
    catalog: &Catalog,
    config: &ExtractConfig,
    threads: usize,
    is_alone: bool,
) -> Result<ClockStopFinder> {
    let selection = config.selection();
    mismatch::check_tables_agree(catalog, selection)?;
    mismatch::check_not_disguised_dates(catalog, &config.times)?;
    let mut learnt = Learnt::default();
    for input in &catalog.inputs {
        let has = |field: &FieldId| match &input.layout.syntax {
            Syntax::Delimited(_) => !input.layout.lacks(*field),
            Syntax::Pattern => true,
            Syntax::Json => false,
        };
        learnt.fields.extend((0..selection.fields.len()).filter(has));
    }
    // Only JSON can turn out to have more fields than its first bytes show.
    let has_json =
        catalog.blocks.iter().any(|it| matches!(catalog.inputs[it.input].layout.syntax, Syntax::Json));
    let missing_field =
        |learnt: &Learnt| (0..selection.fields.len()).find(|field| !learnt.fields.contains(field));
    let unmatched = |learnt: &Learnt| {
        selection.events.iter().find(|event| must_match(event, config) && !learnt.kinds.contains(&event.kind))
    };

    let mut blocks: Vec<&Block> = catalog.blocks.iter().collect();
    blocks.sort_by_key(|block| Reverse(block.latest));
    let (mut rest, mut wave) = (&blocks[..], 1);
    while let Some(next) = rest.first() {
        let clock_unsure = config.until.is_none()
            && learnt.clock_stop.could_change(next.latest, selection.key.is_some(), is_alone);
        match missing_field(&learnt) {
            Some(_) if !has_json => break,
            None if unmatched(&learnt).is_none() && !clock_unsure => break,
            _ => {}
        }
        let now;
        (now, rest) = rest.split_at(wave.min(rest.len()));
        let taken = AtomicUsize::new(0);
        let take = || now.get(taken.fetch_add(1, Relaxed)).copied();
        for more in on_threads(threads.min(now.len()), || learn(catalog, config, std::iter::from_fn(take)))? {
            learnt.fields.extend(more.fields);
            learnt.kinds.extend(more.kinds);
            learnt.clock_stop.merge(more.clock_stop);
        }
        wave *= 2;
    }

    if let Some(field) = missing_field(&learnt) {
        return Err(mismatch::missing_field(catalog, config, field)?);
    }
    if let Some(event) = unmatched(&learnt) {
        return Err(mismatch::matches_nothing(catalog, config, event)?);
    }
    Ok(learnt.clock_stop)
}

/// A mistyped condition would otherwise look like good news, or time everything out.
fn must_match(event: &EventSelector, config: &ExtractConfig) -> bool {
    match event.kind {
        Kind::Start => true,
        Kind::End => config.until.is_none(),
        Kind::Cancel => false,
        // The one series is silent if nothing matches, which is no good news.
        Kind::SignOfLife if config.selection().is_one_series() && config.until.is_some() => false,
        Kind::SignOfLife => {
            config.formats.schema.has_pattern() || !matches!(event.predicate, Predicate::Always)
        }
    }
}

fn learn<'a>(
    catalog: &Catalog,
    config: &ExtractConfig,
    blocks: impl Iterator<Item = &'a Block>,
) -> Result<Learnt> {
    let (mut learnt, mut reader, mut extractor) =
        (Learnt::default(), BlockReader::default(), Extractor::new(config.clone()));
    let field_count = config.selection().fields.len();
    for block in blocks {
        let (layout, bytes) = (&catalog.inputs[block.input].layout, catalog.read(block, &mut reader)?);
        extractor.for_each_record(layout, bytes, |record| {
            if let Some(values) = record.values.filter(|_| learnt.fields.len() < field_count) {
                learnt.fields.extend((0..field_count).filter(|&field| values.get(field) != Value::Missing));
            }
            learnt.kinds.extend(&record.findings.matched);
            for finding in &record.findings.list {
                if let Finding::Event { time, .. } | Finding::Skipped { time: Some(time) } = finding {
                    learnt.clock_stop.observe(record.key, *time);
                }
            }
        });
    }
    Ok(learnt)
}
