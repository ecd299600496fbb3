//! A look at a few of a source's records, before anything is decided.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidewatch::EventTime;
use tidewatch_formats::text::{list, quote};
use tidewatch_formats::time::UtcText;
use tidewatch_formats::{FieldId, FieldUse, Layout, Syntax, Value, json_fields};
use tidewatch_kafka::Topics;

use super::kafka::unwrap_message;
use crate::decode::live::{Decoder, Envelope};
use crate::decode::{Finding, Record};
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::input::{self, InputOpener};
use crate::outcome::Position;
use crate::prescan::{CompoundCheck, DueDayCheck, check_table, not_in_table};
use crate::selection::Predicate;
use crate::watch::{Watch, now};

const MESSAGES: usize = 500;
const FILES: usize = 8;
const EXAMPLES_OF_A_KIND: usize = 2;

/// How one rule reads a few records of one source.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SourceCheck {
    /// The rule's name.
    pub rule: String,
    /// The source's name.
    pub source: String,
    /// What was found at the source, such as its partitions.
    pub found: String,
    /// How many records were looked at.
    pub records: usize,
    /// A few of each kind: where it is, and what it means.
    pub examples: Vec<(Position, String)>,
    /// Conditions that none of the records meets, with the values that they have.
    pub warnings: Vec<String>,
    /// Whether records were found and the rule can use none, because they are rejected.
    pub all_rejected: bool,
    parsed: usize,
    compounds: CompoundCheck,
    due_days: DueDayCheck,
    shown: BTreeMap<&'static str, usize>,
    fields: BTreeSet<FieldId>,
    kinds: BTreeSet<Kind>,
    json_fields: BTreeSet<String>,
    values: BTreeMap<FieldId, BTreeSet<String>>,
}

/// One for each of a source's watches. Standard input can't be looked at without using it up.
pub(super) fn take(
    watches: &Arc<[Watch]>,
    topics: Option<&Topics>,
    leave_out: Option<&std::path::Path>,
) -> Result<Vec<SourceCheck>> {
    let mut decoder = Decoder::new(Arc::clone(watches));
    let named = |watch: &Watch| SourceCheck {
        rule: watch.rule.name.clone(),
        source: watch.source.name.clone(),
        compounds: CompoundCheck::of(watch.config.selection()),
        ..SourceCheck::default()
    };
    let mut samples: Vec<_> = watches.iter().map(named).collect();
    if let Some(topics) = topics {
        let sampled = topics.sample(MESSAGES, |message| {
            unwrap_message(watches, message, (now(), None), |index, layout, bytes, envelope| {
                decoder.visit(index, layout, bytes, envelope, |record| {
                    samples[index].observe(&watches[index], &record, (envelope.position)())
                });
            });
        });
        sampled.map_err(|cause| Error::Job(cause.into()))?;
    } else {
        for (index, sample) in samples.iter_mut().enumerate() {
            sample.take_files(&mut decoder, index, leave_out).map_err(|error| watches[index].place(error))?;
        }
    }
    for (sample, watch) in samples.iter_mut().zip(&**watches) {
        sample.conclude(watch).map_err(|error| watch.place(error))?;
    }
    Ok(samples)
}

impl SourceCheck {
    fn take_files(
        &mut self,
        decoder: &mut Decoder,
        index: usize,
        leave_out: Option<&std::path::Path>,
    ) -> Result<()> {
        let (watch, mut origins) = (decoder.watches[index].clone(), Vec::new());
        for input in &watch.source.inputs {
            match input::find(std::slice::from_ref(input), &watch.source.sheets, leave_out) {
                // Its files may be yet to come.
                Err(Error::Usage(_)) if watch.source.follow && input.is_dir() => {}
                found => origins.extend(found?),
            }
        }
        self.found = format!("{} file{}", origins.len(), if origins.len() == 1 { "" } else { "s" });
        // For each field, what to say if no table has it. A folder may yet get one that does.
        let (mut lacking, mut tables) = (BTreeMap::new(), 0);
        let formats = &*watch.config.formats;
        let check = |name: &str, layout: &Layout| check_table(name, layout, &formats.selection);
        let opener =
            InputOpener { encoding: watch.encoding, formats, times: &watch.config.times, check: &check };
        for origin in origins.iter().rev().filter(|origin| origin.size.is_some()).take(FILES) {
            let (mut splitter, detected) = opener.open(origin, watch.source.follow, &Arc::default())?;
            let (layout, mut block) = (&detected.layout, Vec::new());
            if let Syntax::Delimited(columns) = &layout.syntax {
                tables += 1;
                for field in 0..formats.selection.fields.len() {
                    if !layout.lacks(field) || formats.selection.is_beside_record(field) {
                        self.fields.insert(field);
                    } else {
                        lacking.insert(field, not_in_table(&origin.name, columns, &formats.selection, field));
                    }
                }
            }
            let Ok(Some(cut)) = splitter.next(layout.framing, &mut block) else { continue };
            let unused = || Position::Line { file: Arc::clone(&origin.name), line: 0 };
            let envelope = Envelope {
                key: "",
                topic: "",
                own_time: None,
                arrival: now(),
                now: now(),
                clock: None,
                position: &unused,
            };
            let (mut line, mut counted_to) = (cut.first_line, 0);
            decoder.visit(index, layout, &block, &envelope, |record| {
                line += memchr::memchr_iter(layout.framing.newline(), &block[counted_to..record.offset])
                    .count() as u64;
                counted_to = record.offset;
                self.observe(&watch, &record, Position::Line { file: Arc::clone(&origin.name), line });
            });
            while !self.compounds.is_empty()
                && matches!(splitter.next(layout.framing, &mut block), Ok(Some(_)))
            {
                decoder.visit(index, layout, &block, &envelope, |record| self.compounds.observe(&record));
            }
        }
        let is_all = tables == origins.len()
            && !watch.source.inputs.iter().any(|input| watch.source.follow && input.is_dir());
        lacking
            .into_iter()
            .find(|(field, _)| is_all && !self.fields.contains(field))
            .map_or(Ok(()), |(_, error)| Err(error))
    }

    fn observe(&mut self, watch: &Watch, record: &Record, position: Position) {
        let selection = watch.config.selection();
        self.records += 1;
        self.compounds.observe(record);
        self.due_days.observe(record, &watch.config);
        self.kinds.extend(&record.findings.matched);
        if let Some(values) = record.values {
            self.parsed += 1;
            self.json_fields.extend(json_fields(record.bytes).into_iter().map(|field| field.0));
            self.fields
                .extend((0..selection.fields.len()).filter(|&field| values.get(field) != Value::Missing));
            for field in selection.events.iter().map(|event| event.deciding_field()) {
                if let Value::Text(value) = values.get(field) {
                    self.values.entry(field).or_default().insert(quote(value));
                }
            }
        }
        for finding in &record.findings.list {
            let (kind, config) = describe(finding, record.key.unwrap_or_default());
            let shown = self.shown.entry(kind).or_default();
            *shown += 1;
            if *shown <= EXAMPLES_OF_A_KIND {
                self.examples.push((position.clone(), format!("{kind}{config}")));
            }
        }
    }

    /// Refuses a field that no record has. Key and time are asked only of records that are events.
    fn conclude(&mut self, watch: &Watch) -> Result<()> {
        let selection = watch.config.selection();
        let decides = |id| {
            selection
                .events
                .iter()
                .any(|event| matches!(event.predicate, Predicate::Condition(field, _) if field == id))
        };
        let missing = selection.fields.iter().enumerate().find(|&(id, field)| {
            field.usage == FieldUse::Required
                && !self.fields.contains(&id)
                && self.parsed > 0
                && (decides(id) || !self.kinds.is_empty())
        });
        // Records of another kind may be all that has been written so far.
        let is_used = self.shown.keys().any(|kind| !["rejected", "skipped"].contains(kind));
        if let Some((_, field)) = missing.filter(|_| !is_used) {
            let (option, name, known) =
                (field.option, quote(&field.name), list(self.json_fields.iter().map(|it| quote(it))));
            return Err(Error::Usage(format!(
                "{option} {name} is not a field of the input. Its fields are: {known}"
            )));
        }
        self.compounds.check()?;
        if watch.source.is_live() && self.due_days.are_likely() {
            self.warnings.push(
                "every --due is at midnight, which a live job takes as an instant. If whole days are meant, have them \
                 written as bare dates, or cases will time out a day early"
                    .to_owned(),
            );
        }
        self.all_rejected = !is_used && self.shown.contains_key("rejected");
        for event in
            selection.events.iter().filter(|event| self.parsed > 0 && !self.kinds.contains(&event.kind))
        {
            let field = event.deciding_field();
            let values = selection.values_seen(field, self.values.get(&field).into_iter().flatten().cloned());
            self.warnings.push(format!("{} matches none of these records. {values}", event.option));
        }
        Ok(())
    }
}

fn describe(finding: &Finding, key: &str) -> (&'static str, String) {
    let of_key = |time: EventTime| format!(" of {} at {}", quote(key), UtcText::of(time));
    match *finding {
        Finding::Event { kind: Kind::Start, time, deadline } => {
            ("start", format!("{}, due {}", of_key(time), UtcText::of(deadline)))
        }
        Finding::Event { kind: Kind::End, time, .. } => ("end", of_key(time)),
        Finding::Event { kind: Kind::Cancel, time, .. } => ("cancel", of_key(time)),
        Finding::Event { kind: Kind::SignOfLife, time, .. } => ("sign of life", of_key(time)),
        Finding::Rejected { ref reason, .. } => ("rejected", format!(": {reason}")),
        Finding::Skipped { .. } => ("skipped", ": it meets no condition".to_owned()),
        Finding::AfterUntil => ("left out", ": it is after --until".to_owned()),
    }
}
