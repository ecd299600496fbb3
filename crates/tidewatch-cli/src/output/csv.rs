//! Outcomes as CSV, for a spreadsheet.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;
use tidewatch::{EventTime, Result};
use tidewatch_monitor::{Decision, JobSpec, Line, Outcome, Rejection, Rule, UtcText};

type Cell = for<'a> fn(&'a Line) -> Option<Cow<'a, str>>;
type Column = (&'static str, Cell);

const ALWAYS: &[Column] = &[
    ("outcome", |line| Some(line.outcome().name().into())),
    ("key", |line| line.key().map(Cow::from)),
    ("time", |line| time(decision(line).map(|it| it.time).or_else(|| rejection(line)?.time))),
];
const OF_JOB_FILE: &[Column] = &[("rule", |line| line.rule().map(Cow::from))];
const OF_SILENCE: &[Column] = &[("last_seen", |line| time(decision(line)?.last_seen()))];
const START: &[Column] = &[("start", |line| time(decision(line)?.start()))];
const DEADLINE: &[Column] = &[("deadline", |line| time(decision(line)?.deadline))];
const END: &[Column] = &[
    ("end", |line| time(decision(line)?.end())),
    ("elapsed_seconds", |line| {
        Some((decision(line)?.elapsed()?.as_millis() as f64 / 1000.0).to_string().into())
    }),
];
const OF_LIVE: &[Column] = &[
    ("quiet", |line| flag(decision(line)?.quiet)),
    ("late", |line| flag(decision(line)?.late)),
    ("in_time", |line| flag(decision(line)?.in_time)),
];
const WHOLE_EVENT: &[Column] = &[("event", |line| Some(decision(line)?.record()?.into()))];
const OF_REJECTS: &[Column] = &[
    ("reason", |line| Some(rejection(line)?.reason.as_str().into())),
    ("position", |line| Some(rejection(line)?.position.to_string().into())),
    ("raw", |line| Some(rejection(line)?.raw.as_deref()?.into())),
];
/// Columns that a job has only if its lines can fill them. They come last, so that the other columns keep their places.
const OPTIONAL: [Column; 2] = [("after_cancel", |line| flag(decision(line)?.after_cancel)), OF_SILENCE[0]];
/// The extra column of a stream from a job with checkpoints, by which its reader can drop repeated rows.
const ID: &str = "id";

/// Encodes lines as rows of the columns that the job can fill: the outcome's, then the record's fields, then a
/// reject's.
#[derive(Clone)]
pub struct CsvEncoder {
    before: Vec<Column>,
    fields: Vec<String>,
    after: Vec<Column>,
    wanted_optional: Vec<&'static str>,
}

impl CsvEncoder {
    pub fn new(spec: &JobSpec) -> Self {
        let is_deadline = |wanted| spec.rules.iter().any(|it| matches!(it.rule, Rule::Deadline(_)) == wanted);
        let groups = [
            (ALWAYS, true),
            (OF_JOB_FILE, spec.rules.iter().any(|rule| !rule.name.is_empty())),
            (OF_SILENCE, is_deadline(false)),
            (START, is_deadline(true)),
            (DEADLINE, true),
            (END, is_deadline(true)),
            (OF_LIVE, spec.is_live()),
        ];
        let has_rejects = spec.rules.iter().any(|rule| rule.writes(Outcome::Rejected));
        let has_cancels = spec.rules.iter().any(|it| it.rule.has_cancel());
        let has_stalls =
            spec.rules.iter().any(|it| it.writes(Outcome::InputStalled) || it.writes(Outcome::InputResumed));
        let optional = OPTIONAL.iter().zip([has_cancels, has_stalls && !is_deadline(false)]);
        Self {
            before: groups.into_iter().filter(|group| group.1).flat_map(|group| group.0).copied().collect(),
            fields: Vec::new(),
            after: if has_rejects { OF_REJECTS.to_vec() } else { Vec::new() },
            wanted_optional: optional.filter(|it| it.1).map(|(column, _)| column.0).collect(),
        }
    }

    /// The names of the optional columns that this job's lines can fill.
    pub fn wanted_optional(&self) -> &[&'static str] {
        &self.wanted_optional
    }

    /// Adds the optional columns that have these names.
    pub fn with_optional(mut self, names: &[String]) -> Self {
        self.after.extend(OPTIONAL.iter().filter(|column| names.iter().any(|name| name == column.0)));
        self
    }

    /// Gives each of the record's fields a column or, if they aren't known, the whole record one.
    pub fn with_fields(mut self, names: Option<Vec<&str>>) -> Self {
        match names {
            Some(names) => self.fields = names.into_iter().map(str::to_owned).collect(),
            None => self.before.extend(WHOLE_EVENT),
        }
        self
    }

    /// The header row, without its line break. A field whose name is taken, such as `time`, becomes `event.time`.
    pub fn header(&self, has_id: bool) -> Result<Vec<u8>> {
        let own = |columns: &[Column]| Vec::from_iter(columns.iter().map(|column| Cow::from(column.0)));
        let (before, mut after) = (own(&self.before), own(&self.after));
        after.extend(has_id.then_some(ID.into()));
        let is_taken = |name: &str| before.iter().chain(&after).any(|it| it.eq_ignore_ascii_case(name));
        let label = |name: &String| if is_taken(name) { format!("event.{name}") } else { name.clone() };
        let (fields, mut header) = (self.fields.iter().map(label).map(Cow::from), Vec::new());
        write_row(before.iter().cloned().chain(fields).chain(after.iter().cloned()), &mut header)?;
        Ok(header)
    }

    /// Appends a line's row, without its line break.
    pub fn write(&self, line: &Line, out: &mut Vec<u8>) -> Result<()> {
        let event =
            decision(line).filter(|_| !self.fields.is_empty()).and_then(Decision::record).unwrap_or("{}");
        let members: HashMap<String, &RawValue> = serde_json::from_str(event)?;
        let in_another_case = |name: &str| {
            let strays = members.iter().filter(|(other, _)| {
                other.to_lowercase() == name.to_lowercase() && !self.fields.contains(other)
            });
            strays.min_by_key(|(other, _)| *other).map(|(_, json)| json)
        };
        let fields = self.fields.iter().map(|name| members.get(name).or_else(|| in_another_case(name)));
        let fields = fields.map(|json| json.map(|json| text_of(json.get())).unwrap_or_default());
        let cell = |column: &Column| column.1(line).unwrap_or_default();
        write_row(self.before.iter().map(cell).chain(fields).chain(self.after.iter().map(cell)), out)
    }
}

fn write_row<'a>(cells: impl Iterator<Item = Cow<'a, str>>, out: &mut Vec<u8>) -> Result<()> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(512).from_writer(out);
    for cell in cells {
        writer.write_field(as_text(cell).as_bytes())?;
    }
    // The row is ended so that its last quote is closed, but the line break is the sink's to add.
    writer.write_record(None::<&[u8]>)?;
    writer.into_inner().map_err(csv::IntoInnerError::into_error)?.pop();
    Ok(())
}

/// Guards against CSV injection, by putting a `'` wherever a spreadsheet would start a formula.
fn as_text(cell: Cow<str>) -> Cow<str> {
    let cell = if is_formula(&cell) { format!("'{cell}").into() } else { cell };
    // In a locale with another delimiter, a spreadsheet ignores our quotes and starts a cell after each of these.
    let breaks = [';', '\t', '\r', '\n'];
    if !cell.contains(breaks) {
        return cell;
    }
    // A formula needs one of these to call anything, so a line such as `- milk` can stay as it is.
    let may_call = cell.contains(['(', '|']);
    let runs = |piece: &str| {
        piece.trim_start().starts_with('=') || may_call && is_formula(piece.trim_end_matches(breaks))
    };
    cell.split_inclusive(breaks).flat_map(|piece| [if runs(piece) { "'" } else { "" }, piece]).collect()
}

/// Whether a spreadsheet would take the text for a formula. A negative number is harmless, and should stay a number.
fn is_formula(text: &str) -> bool {
    let is_number =
        || text.ends_with(|last: char| last.is_ascii_digit()) && text.replace(',', "").parse::<f64>().is_ok();
    text.trim_start().starts_with(['=', '+', '-', '@']) && !(text.starts_with('-') && is_number())
}

/// Whether a file's text is a header that `CsvEncoder` wrote, and nothing else.
pub fn is_only_a_header(text: &[u8]) -> bool {
    text.starts_with(b"outcome,key,time,") && csv::Reader::from_reader(text).byte_records().next().is_none()
}

fn text_of(json: &str) -> Cow<'_, str> {
    match json {
        "null" => "".into(),
        _ => serde_json::from_str::<String>(json).map_or(json.into(), Cow::from),
    }
}

fn decision(line: &Line) -> Option<&Decision> {
    if let Line::Decision(decision) = line { Some(decision) } else { None }
}

fn rejection(line: &Line) -> Option<&Rejection> {
    if let Line::Rejection(rejection) = line { Some(rejection) } else { None }
}

fn time(time: Option<EventTime>) -> Option<Cow<'static, str>> {
    time.map(|time| UtcText::of(time).to_string().into())
}

fn flag(is_set: bool) -> Option<Cow<'static, str>> {
    is_set.then_some("true".into())
}
