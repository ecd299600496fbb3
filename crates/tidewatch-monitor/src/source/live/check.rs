//! Tries the rules on a sample of a source's records: for `tidewatch check`, and before a live job's first run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use tidewatch::checkpoint::SavedState;
use tidewatch::observe::{count_in_words, duration_in_words};
use tidewatch::{EventTime, Notifier};
use tidewatch_formats::text::quote;
use tidewatch_formats::time::UtcText;
use tidewatch_formats::{Field, FieldId, FieldUse, Layout, Syntax};
use tidewatch_kafka::FirstRun;

use super::connection::Connection;
use super::preview::{self, ExpressionValues};
use super::{by_source, kafka};
use crate::decode::live::{Envelope, WatchDecoder};
use crate::decode::{Finding, Kinds, LineCounter, Record};
use crate::error::{Error, Result};
use crate::event::{Kind, Payload};
use crate::expected;
use crate::infer::{self, CompoundCheck, DueDayCheck, Sample};
use crate::input::{self, InputOpener, SAMPLED_FILES};
use crate::outcome::Position;
use crate::resume::StoredJob;
use crate::source::finite_source_id;
use crate::spec::JobSpec;
use crate::watch::{Watch, now};

const EXAMPLES_OF_A_KIND: usize = 2;

/// How one rule reads a sample of one source.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct SourceCheck {
    /// The rule's name.
    pub rule: String,
    /// The source's name.
    pub source: String,
    /// What was found at the source, such as its partitions.
    pub found: String,
    /// How many records were sampled.
    pub records: usize,
    /// A few records of each kind: where each is, and what it is to the rule.
    pub examples: Vec<(Position, String)>,
    /// Sentences on what its expressions give for the records, and on its next few deadlines.
    pub previews: Vec<String>,
    /// What may be wrong, such as a condition that none of the records meets.
    pub warnings: Vec<String>,
    /// Whether records were found and the rule can use none, because they are rejected.
    pub all_rejected: bool,
}

/// Connects to each source, and shows how each rule would read a sample of its records. It touches no state.
///
/// # Errors
/// If the options are wrong. What is wrong with one source is in its own entry.
pub fn check(options: &JobSpec) -> Result<Vec<Result<Vec<SourceCheck>>>> {
    let watches = Watch::all_of(options)?;
    expected::load(&watches)?;
    let checks = by_source(&watches, options).zip(&options.sources).map(|(watches, source)| {
        let checked =
            check_source(&watches, options).or_else(|error| as_read_history(&watches, options).ok_or(error));
        checked.map_err(|error| error.about("", &source.name))
    });
    Ok(checks.collect())
}

/// The result for history that the job's state has read to its end. Such an input may have gone.
fn as_read_history(watches: &[Watch], options: &JobSpec) -> Option<Vec<SourceCheck>> {
    let folder = &options.state.as_ref()?.folder;
    let (stored, ended) = (StoredJob::peek(folder).ok()?, SavedState::ended_sources_in(folder).ok()?);
    let check = |watch: &Watch| {
        stored.is_read_history(watch, |it| ended.contains(&finite_source_id(it))).then(|| SourceCheck {
            rule: watch.rule.name.clone(),
            source: watch.source.name.clone(),
            found: "the job has read this history, and no longer needs it".to_owned(),
            ..SourceCheck::default()
        })
    };
    watches.iter().map(check).collect()
}

fn check_source(watches: &Arc<[Watch]>, options: &JobSpec) -> Result<Vec<SourceCheck>> {
    let connection = Connection::open(watches, options, "tidewatch", false, None)?;
    let mut checks = sample_source(watches, &connection, options, None)?;
    if let Connection::Postgres(table) = &connection {
        let (found, warnings) = table.describe();
        checks.iter_mut().for_each(|check| check.found.clone_from(&found));
        checks[0].warnings.extend(warnings);
    }
    let Some(topics) = connection.topics() else { return Ok(checks) };
    let (partitions, FirstRun { skipped, backlog, .. }) = (topics.partition_count(), topics.first_run());
    let found = format!(
        "{partitions} partition(s); a first run reads {backlog} message(s), and passes over {skipped}"
    );
    checks.iter_mut().for_each(|check| check.found.clone_from(&found));
    checks[0].warnings.extend(kafka::compaction_warning(topics, watches, None)?);
    Ok(checks)
}

/// One result for each of a source's watches. Standard input and HTTP give no records, since sampling would consume them.
pub(super) fn sample_source(
    watches: &Arc<[Watch]>,
    connection: &Connection,
    options: &JobSpec,
    notify: Option<&Notifier>,
) -> Result<Vec<SourceCheck>> {
    let mut checkers = Vec::from_iter(watches.iter().map(Checker::new));
    if let Connection::Kafka(input) = connection {
        input
            .sample(watches, notify, |index, record, position| checkers[index].observe(&record, position))?;
    } else if let Connection::Postgres(table) = connection {
        table
            .sample(watches, notify, |index, record, position| checkers[index].observe(&record, position))?;
    } else if let Connection::Http(listener) = connection {
        checkers.iter_mut().for_each(|checker| checker.result.found = listener.describe());
    } else {
        let state = options.state.as_ref().map(|state| &*state.folder);
        for checker in &mut checkers {
            checker.sample_files(state).map_err(|error| checker.watch.place(error))?;
        }
    }
    let finish = |(checker, watch): (Checker, &Watch)| checker.finish().map_err(|error| watch.place(error));
    checkers.into_iter().zip(&**watches).map(finish).collect()
}

/// Builds one watch's [`SourceCheck`].
struct Checker<'a> {
    watch: &'a Watch,
    result: SourceCheck,
    sample: Sample,
    compounds: CompoundCheck,
    due_days: DueDayCheck,
    expressions: ExpressionValues,
    /// How many findings of each kind there have been, to limit the examples.
    found: BTreeMap<&'static str, usize>,
    /// Whether any record has given an event, or would have but for `--until`.
    has_events: bool,
    has_rejections: bool,
}

impl<'a> Checker<'a> {
    fn new(watch: &'a Watch) -> Self {
        let (rule, source) = (watch.rule.name.clone(), watch.source.name.clone());
        Self {
            watch,
            result: SourceCheck { rule, source, ..SourceCheck::default() },
            sample: Sample::default(),
            compounds: CompoundCheck::of(watch.config.selection()),
            due_days: DueDayCheck::default(),
            expressions: ExpressionValues::default(),
            found: BTreeMap::new(),
            has_events: false,
            has_rejections: false,
        }
    }

    /// Samples the first block of each of the last few files, leaving out the `state` folder.
    fn sample_files(&mut self, state: Option<&Path>) -> Result<()> {
        let watch @ Watch { source, config, .. } = self.watch;
        let (selection, mut files) = (config.selection(), Vec::new());
        let may_get_files = |input: &Path| source.follow && input.is_dir();
        for input in &source.inputs {
            match input::find(std::slice::from_ref(input), &source.sheets, state) {
                Err(Error::Usage(_)) if may_get_files(input) => {}
                Err(_) if watch.may_be_gone(state) => {}
                found => files.extend(found?),
            }
        }
        let (file_count, copies) = (files.len() as u64, input::sample_tables(source)?);
        self.result.found = match (file_count, copies.len() as u64) {
            (files, 0) => count_in_words(files, "file"),
            (0, tables) => count_in_words(tables, "table"),
            (files, tables) => {
                format!("{} and {}", count_in_words(files, "file"), count_in_words(tables, "table"))
            }
        };
        files.extend(copies);
        let mut decoder = WatchDecoder::new(0, watch);
        // For each field that some table lacks, the error to give if all of them do.
        let (mut lacking, mut tables) = (BTreeMap::new(), 0);
        for file in files.iter().rev().filter(|file| file.size.is_some()).take(SAMPLED_FILES) {
            let observe_block = |layout: &Layout, number, first_line, block: &[u8]| {
                let mut lines = LineCounter::new(layout, block, first_line);
                decoder.visit(layout, block, &Envelope::of_line(now(), now(), None), |record| {
                    if number == 0 {
                        let line = lines.line_at(record.row.offset());
                        self.observe(&record, Position::Line { file: Arc::clone(&file.name), line });
                    } else {
                        self.compounds.observe(&record);
                    }
                });
                !self.compounds.is_empty()
            };
            // A block that can't be read is left for the job to report.
            let (layout, _) = InputOpener::of(watch).sample(file, source.follow, observe_block)?;
            let Syntax::Delimited(columns) = &layout.syntax else { continue };
            tables += 1;
            for field in
                (0..selection.fields.len()).filter(|&it| !layout.lacks(it) || selection.is_beside_record(it))
            {
                self.sample.coverage.add(field, selection);
            }
            for field in config.needed_fields(false).into_iter().filter(|&field| layout.lacks(field)) {
                lacking.insert(field, input::not_in_table(&file.name, columns, selection, field));
            }
        }
        let has_seen_all = tables == files.len() && !source.inputs.iter().any(|input| may_get_files(input));
        lacking.retain(|field, _| has_seen_all && !self.sample.coverage.fields.contains(field));
        lacking.into_values().next().map_or(Ok(()), Err)
    }

    fn observe(&mut self, record: &Record, position: Position) {
        self.sample.observe(record, self.watch.config.selection());
        self.compounds.observe(record);
        self.due_days.observe(record, &self.watch.config);
        record.values().inspect(|&row| self.expressions.observe(row, self.watch.config.selection()));
        for finding in record.findings {
            self.has_events |= matches!(finding, Finding::Event { .. } | Finding::AfterUntil);
            self.has_rejections |= matches!(finding, Finding::Rejected { .. });
            let (kind, details) = describe(finding, record.key.unwrap_or_default());
            let found = self.found.entry(kind).or_default();
            *found += 1;
            if *found <= EXAMPLES_OF_A_KIND {
                self.result.examples.push((position.clone(), format!("{kind}{details}")));
            }
        }
    }

    /// Refuses a field that no record has, and warns of conditions that none meets.
    fn finish(self) -> Result<SourceCheck> {
        let Self { watch, mut result, sample, has_events, has_rejections, .. } = self;
        let (selection, seen) = (watch.config.selection(), &sample.coverage);
        if let Some((_, mistake)) = selection.mistakes.iter().find(|(field, _)| !seen.fields.contains(field))
        {
            return Err(Error::usage(mistake));
        }
        let is_tested =
            |id| selection.conditions().any(|(_, field, _)| selection.with_inputs(field).contains(&id));
        let mut missing = watch.config.needed_fields(true);
        // A sample of a table has no deleted rows.
        missing.retain(|&id| !selection.is_of_deletes(id));
        missing
            .retain(|id| sample.parsed > 0 && !seen.fields.contains(id) && !selection.is_beside_record(*id));
        // Only records that meet a condition need a key and a time.
        let is_required = |&&id: &&FieldId| {
            selection.fields[id].usage == FieldUse::Required
                && (is_tested(id) || seen.kinds != Kinds::default())
        };
        // If there are events, the field may belong to a kind of record that has not been written yet.
        if let Some(&field) = missing.iter().find(is_required).filter(|_| !has_events) {
            return Err(Error::Usage(infer::not_in_input(selection, field, &sample.paths)));
        }
        // A mistyped name in an expression is just null, and no condition need fail to show it.
        for field in missing.into_iter().filter(|&field| selection.is_in_expression(field)) {
            let Field { option, name, .. } = &selection.fields[field];
            result.warnings.push(format!("{option} reads {}, which none of these records has", quote(name)));
        }
        self.compounds.check()?;
        if watch.source.is_live() && self.due_days.holds_days() {
            let warning = "every --due is at midnight, which a live job takes as an instant. If whole days are meant, \
                           have them written as bare dates, or cases will time out a day early";
            result.warnings.push(warning.to_owned());
        }
        let unmet = selection.events.iter().filter(|event| sample.parsed > 0 && !seen.kinds.has_met(event));
        for event in unmet.filter(|event| !selection.is_of_deletes(event.deciding_field())) {
            let values = selection
                .values_seen(event.deciding_field(), |field| sample.values(field).map(|it| it.0).collect());
            result.warnings.push(format!("{} matches none of these records. {values}", event.label()));
        }
        result.previews = self.expressions.describe(selection).chain(preview::upcoming(watch)).collect();
        Ok(SourceCheck { records: sample.records, all_rejected: has_rejections && !has_events, ..result })
    }
}

/// The word for a finding's kind, and the rest of its description.
fn describe(finding: &Finding, key: &str) -> (&'static str, String) {
    let of_key = |time: EventTime| format!(" of {} at {}", quote(key), UtcText::of(time));
    match *finding {
        Finding::Event { kind, time, deadline, ref payload, .. } => {
            let due = matches!(kind, Kind::Start | Kind::Extend)
                .then(|| format!(", due {}", UtcText::of(deadline)));
            let own = match payload.as_deref() {
                Some(Payload::Limit(limit)) => {
                    Some(format!(", with a limit of {}", duration_in_words(*limit)))
                }
                Some(Payload::NextBy(due)) => Some(format!(", next due {}", UtcText::of(*due))),
                _ => None,
            };
            (kind.name(), of_key(time) + &due.or(own).unwrap_or_default())
        }
        Finding::Rejected { ref reason, .. } => ("rejected", format!(": {reason}")),
        Finding::Skipped { .. } => ("skipped", ": it meets no condition".to_owned()),
        Finding::AfterUntil => ("left out", ": it is after --until".to_owned()),
    }
}
