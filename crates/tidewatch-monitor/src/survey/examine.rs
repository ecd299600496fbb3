//! Parses blocks in full, latest first, until nothing more is to be learnt before the run. That is usually one or two.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tidewatch_formats::{FieldId, Syntax, Value};

use super::catalog::{Block, Catalog};
use super::leaders::Leaders;
use super::misfit;
use super::threads::on_threads;
use crate::error::Result;
use crate::event::Kind;
use crate::extract::{Extractor, Finding, Meaning};
use crate::input::BlockReader;
use crate::selection::{EventSelector, Test};

#[derive(Default)]
struct Learnt {
    fields: BTreeSet<FieldId>,
    kinds: BTreeSet<Kind>,
    leaders: Leaders,
}

/// Checks that the options fit the input, and finds the keys that have come furthest. `is_alone` says that the
/// rule has no other source.
pub(crate) fn examine(
    catalog: &Catalog,
    meaning: &Meaning,
    threads: usize,
    is_alone: bool,
) -> Result<Leaders> {
    let selection = &meaning.formats.selection;
    misfit::check_tables_agree(catalog, selection)?;
    misfit::check_not_disguised_dates(catalog, &meaning.times)?;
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
        selection
            .events
            .iter()
            .find(|event| must_match(event, meaning) && !learnt.kinds.contains(&event.kind))
    };

    let mut blocks: Vec<&Block> = catalog.blocks.iter().collect();
    blocks.sort_by_key(|block| Reverse(block.latest));
    let (mut rest, mut wave) = (&blocks[..], 1);
    while let Some(next) = rest.first() {
        let clock_unsure = meaning.until.is_none()
            && learnt.leaders.could_change(next.latest, selection.key.is_some(), is_alone);
        match missing_field(&learnt) {
            Some(_) if !has_json => break,
            None if unmatched(&learnt).is_none() && !clock_unsure => break,
            _ => {}
        }
        let now;
        (now, rest) = rest.split_at(wave.min(rest.len()));
        let taken = AtomicUsize::new(0);
        let take = || now.get(taken.fetch_add(1, Relaxed)).copied();
        for more in on_threads(threads.min(now.len()), || learn(catalog, meaning, std::iter::from_fn(take)))?
        {
            learnt.fields.extend(more.fields);
            learnt.kinds.extend(more.kinds);
            learnt.leaders.merge(more.leaders);
        }
        wave *= 2;
    }

    if let Some(field) = missing_field(&learnt) {
        return Err(misfit::missing_field(catalog, meaning, field)?);
    }
    if let Some(event) = unmatched(&learnt) {
        return Err(misfit::matches_nothing(catalog, meaning, event)?);
    }
    Ok(learnt.leaders)
}

/// A mistyped condition would otherwise look like good news, or time everything out.
fn must_match(event: &EventSelector, meaning: &Meaning) -> bool {
    match event.kind {
        Kind::Start => true,
        Kind::End => meaning.until.is_none(),
        Kind::Cancel => false,
        // The one series is silent if nothing matches, which is no good news.
        Kind::SignOfLife if meaning.formats.selection.is_one_series() && meaning.until.is_some() => false,
        Kind::SignOfLife => meaning.formats.schema.has_pattern() || !matches!(event.test, Test::Always),
    }
}

fn learn<'a>(
    catalog: &Catalog,
    meaning: &Meaning,
    blocks: impl Iterator<Item = &'a Block>,
) -> Result<Learnt> {
    let (mut learnt, mut reader, mut extractor) =
        (Learnt::default(), BlockReader::default(), Extractor::new(meaning.clone()));
    let field_count = meaning.formats.selection.fields.len();
    for block in blocks {
        let (layout, bytes) = (&catalog.inputs[block.input].layout, catalog.read(block, &mut reader)?);
        extractor.for_each_record(layout, bytes, |record| {
            if let Some(values) = record.values.filter(|_| learnt.fields.len() < field_count) {
                learnt.fields.extend((0..field_count).filter(|&field| values.get(field) != Value::Missing));
            }
            learnt.kinds.extend(&record.findings.matched);
            for finding in &record.findings.list {
                if let Finding::Event { time, .. } | Finding::Skipped { time: Some(time) } = finding {
                    learnt.leaders.note(record.key, *time);
                }
            }
        });
    }
    Ok(learnt)
}
