//! Outcomes as CSV, for a spreadsheet.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::time::Duration;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tidewatch::{EventTime, Result};
use tidewatch_monitor::{Decision, JobSpec, Line, Outcome, Rejection, Rule, UtcText};

use super::csv_cell::push_cell;

/// Appends a line's cell. It returns `None` if the line has no value for it.
type Cell = fn(&Line, &mut Vec<u8>) -> Option<()>;
type Column = (&'static str, Cell);

const ALWAYS: &[Column] = &[
    ("outcome", |line, out| plain(out, line.outcome().name().as_bytes())),
    ("key", |line, out| text(out, line.key()?)),
    ("time", |line, out| time(out, decision(line).map(|it| it.time).or_else(|| rejection(line)?.time)?)),
];
const OF_JOB_FILE: &[Column] = &[("rule", |line, out| text(out, line.rule()?))];
const OF_SILENCE: &[Column] = &[("last_seen", |line, out| time(out, decision(line)?.last_seen()?))];
const START: &[Column] = &[("start", |line, out| time(out, decision(line)?.start()?))];
const DEADLINE: &[Column] = &[("deadline", |line, out| time(out, decision(line)?.deadline()?))];
const END: &[Column] = &[
    ("end", |line, out| time(out, decision(line)?.end()?)),
    ("elapsed_seconds", |line, out| seconds(out, decision(line)?.elapsed()?)),
];
const OF_LIVE: &[Column] = &[
    ("quiet", |line, out| flag(out, decision(line)?.quiet)),
    ("late", |line, out| flag(out, decision(line)?.late)),
    ("in_time", |line, out| flag(out, decision(line)?.in_time)),
];
const WHOLE_EVENT: &[Column] = &[("event", |line, out| text(out, decision(line)?.record()?))];
const OF_REJECTS: &[Column] = &[
    ("reason", |line, out| text(out, &rejection(line)?.reason)),
    ("position", |line, out| text(out, &rejection(line)?.position.to_string())),
    ("raw", |line, out| text(out, rejection(line)?.raw.as_deref()?)),
];
/// Columns that a job has only if its lines can fill them. They come last, so that the other columns keep their places.
const OPTIONAL: [Column; 7] = [
    ("after_cancel", |line, out| flag(out, decision(line)?.after_cancel)),
    OF_SILENCE[0],
    ("left_seconds", |line, out| seconds(out, decision(line)?.details().left?)),
    ("paused", |line, out| flag(out, decision(line)?.details().paused)),
    ("amount", |line, out| write!(out, "{}", decision(line)?.details().amount?).ok()),
    ("received", |line, out| write!(out, "{}", decision(line)?.details().received?).ok()),
    ("never_seen", |line, out| flag(out, decision(line)?.details().never_seen)),
];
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
        let has_stalls =
            spec.rules.iter().any(|it| it.writes(Outcome::InputStalled) || it.writes(Outcome::InputResumed));
        let mut members = Vec::from_iter(spec.rules.iter().flat_map(|it| it.rule.optional_members()));
        members.extend((has_stalls && !is_deadline(false)).then_some(OF_SILENCE[0].0));
        Self {
            before: groups.into_iter().filter(|group| group.1).flat_map(|group| group.0).copied().collect(),
            fields: Vec::new(),
            after: if has_rejects { OF_REJECTS.to_vec() } else { Vec::new() },
            wanted_optional: OPTIONAL
                .iter()
                .map(|column| column.0)
                .filter(|name| members.contains(name))
                .collect(),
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
    pub fn header(&self, has_id: bool) -> Vec<u8> {
        let own = |columns: &[Column]| Vec::from_iter(columns.iter().map(|column| Cow::from(column.0)));
        let (before, mut after) = (own(&self.before), own(&self.after));
        after.extend(has_id.then_some(ID.into()));
        let is_taken = |name: &str| before.iter().chain(&after).any(|it| it.eq_ignore_ascii_case(name));
        let label = |name: &String| if is_taken(name) { format!("event.{name}") } else { name.clone() };
        let (fields, mut header) = (self.fields.iter().map(label).map(Cow::from), Vec::new());
        for name in before.iter().cloned().chain(fields).chain(after.iter().cloned()) {
            push_cell(&mut header, &name);
            header.push(b',');
        }
        header.pop();
        header
    }

    /// Appends a line's row, without its line break.
    pub fn write(&self, line: &Line, out: &mut Vec<u8>) -> Result<()> {
        let push_columns = |columns: &[Column], out: &mut Vec<u8>| {
            for (_, cell) in columns {
                cell(line, out);
                out.push(b',');
            }
        };
        push_columns(&self.before, out);
        let event = decision(line).filter(|_| !self.fields.is_empty()).and_then(Decision::record);
        let Members(members) = event.map(serde_json::from_str).transpose()?.unwrap_or_default();
        for (index, name) in self.fields.iter().enumerate() {
            // A record's members are mostly in the order of the columns.
            let in_place = members.get(index).filter(|(other, _)| other.0 == *name);
            if let Some((_, json)) = in_place.or_else(|| self.find(&members, name)) {
                push_cell(out, &text_of(json.get()));
            }
            out.push(b',');
        }
        push_columns(&self.after, out);
        out.pop();
        Ok(())
    }

    /// The member of this name, or else one that has it in another letter case and no column of its own.
    fn find<'a, 'json>(&self, members: &'a [Member<'json>], name: &str) -> Option<&'a Member<'json>> {
        members.iter().rfind(|(other, _)| other.0 == name).or_else(|| {
            let strays = members.iter().filter(|(Name(other), _)| {
                !self.fields.iter().any(|field| field == other) && other.to_lowercase() == name.to_lowercase()
            });
            strays.min_by_key(|(other, _)| &other.0)
        })
    }
}

type Member<'a> = (Name<'a>, &'a RawValue);

/// A member's name, which is copied only if it has an escape.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

/// The members of a JSON object, in their order.
#[derive(Default)]
struct Members<'a>(Vec<Member<'a>>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Whether a file's text is a header that `CsvEncoder` wrote, and nothing else.
pub fn is_only_a_header(text: &[u8]) -> bool {
    text.starts_with(b"outcome,key,time,") && csv::Reader::from_reader(text).byte_records().next().is_none()
}

fn text_of(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => text.into(),
        Some(_) => serde_json::from_str::<String>(json).map_or(json.into(), Cow::from),
        None if json == "null" => "".into(),
        None => json.into(),
    }
}

fn decision(line: &Line) -> Option<&Decision> {
    if let Line::Decision(decision) = line { Some(decision) } else { None }
}

fn rejection(line: &Line) -> Option<&Rejection> {
    if let Line::Rejection(rejection) = line { Some(rejection) } else { None }
}

fn text(out: &mut Vec<u8>, text: &str) -> Option<()> {
    push_cell(out, text);
    Some(())
}

/// For a cell that needs neither quotes nor a guard.
#[inline(always)]
fn plain(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    out.extend_from_slice(text);
    Some(())
}

fn time(out: &mut Vec<u8>, time: EventTime) -> Option<()> {
    plain(out, &UtcText::of(time).bytes())
}

fn seconds(out: &mut Vec<u8>, duration: Duration) -> Option<()> {
    Decision::write_seconds(duration, out);
    Some(())
}

fn flag(out: &mut Vec<u8>, is_set: bool) -> Option<()> {
    plain(out, is_set.then_some(b"true")?)
}
