//! Messages for options that don't fit the input. Each lists what the input has instead.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use tidewatch_formats::text::{list, quote};
use tidewatch_formats::time::{TimeParser, compact_date_hint};
use tidewatch_formats::{Columns, FieldId, Layout, Syntax, Value, json_fields};

use super::catalog::Catalog;
use crate::decode::{Extractor, Finding};
use crate::error::{Error, ONE_RECORD, Result};
use crate::event::Kind;
use crate::input::BlockReader;
use crate::selection::{EventSelector, ExtractConfig, Predicate, Selection};

/// How many blocks a message's examples come from.
const SAMPLED_BLOCKS: usize = 16;

/// Refuses a table that can't give a single event.
pub(crate) fn check_table(name: &str, layout: &Layout, selection: &Selection) -> Result<()> {
    let Syntax::Delimited(columns) = &layout.syntax else { return Ok(()) };
    let lacks = |field: &FieldId| layout.lacks(*field) && !selection.is_beside_record(*field);
    let lacking = |event: &EventSelector| [event.deciding_field(), event.time].into_iter().find(lacks);
    let no_event =
        selection.events.iter().map(lacking).collect::<Option<Vec<_>>>().and_then(|it| it.first().copied());
    selection
        .key
        .filter(lacks)
        .or(no_event)
        .map_or(Ok(()), |field| Err(not_in_table(name, columns, selection, field)))
}

/// Refuses a table that has only some of the fields that pick another's events.
///
/// Tables with different fields are fine: orders in one and payments in another. But one with just fewer has
/// probably had a column renamed, and all its cases would time out.
pub(super) fn check_tables_agree(catalog: &Catalog, selection: &Selection) -> Result<()> {
    let mut tables = BTreeMap::new();
    for input in &catalog.inputs {
        if let Syntax::Delimited(columns) = &input.layout.syntax {
            let used = |&field: &FieldId| {
                !input.layout.lacks(field) && selection.events.iter().any(|it| it.deciding_field() == field)
            };
            let fields: BTreeSet<_> = (0..selection.fields.len()).filter(used).collect();
            tables.entry(fields).or_insert((&input.origin.name, columns));
        }
    }
    for (fields, (name, columns)) in &tables {
        let mut fuller = tables.keys().filter(|other| other.is_superset(fields));
        if let Some(&field) = fuller.find_map(|other| other.difference(fields).next()) {
            return Err(not_in_table(name, columns, selection, field));
        }
    }
    Ok(())
}

/// Refuses times that would pass for Unix times of the 1970s, but that all look like dates of another form.
pub(super) fn check_not_disguised_dates(catalog: &Catalog, times: &TimeParser) -> Result<()> {
    let timed = catalog.blocks.iter().filter(|block| block.earliest <= block.latest && !times.has_format());
    let bounds: Vec<_> =
        timed.flat_map(|block| [block.earliest, block.latest].map(|it| it.unix_millis())).collect();
    compact_date_hint(&bounds).map_or(Ok(()), |message| Err(Error::Usage(message)))
}

pub(crate) fn not_in_table(name: &str, columns: &Columns, selection: &Selection, field: FieldId) -> Error {
    let (option, field) = (selection.fields[field].option, quote(&selection.fields[field].name));
    // With none of the named fields in it, the first line may well be a record.
    let may_show_header = selection.keep.is_none() || columns.by_field.iter().any(Option::is_some);
    let has = match &columns.header {
        Some(_) if !may_show_header => {
            "Its first line has none of the fields, and is not shown under --keep; a text log needs --pattern"
                .to_owned()
        }
        Some(header) if header.names.len() == 1 && header.names[0].contains(' ') => {
            format!("Its first line is {}; a text log needs --pattern", quote(&header.names[0]))
        }
        Some(header) => format!("Its fields are: {}", list(header.names.iter().map(|name| quote(name)))),
        None => format!("It has no header, and its columns are 1 to {}", columns.width),
    };
    Error::Usage(format!("{option} {field} is not a field of {name}. {has}"))
}

pub(super) fn missing_field(catalog: &Catalog, config: &ExtractConfig, field: FieldId) -> Result<Error> {
    let selection = config.selection();
    let sample = Sample::take(catalog, config, field)?;
    let table = catalog.inputs.iter().find_map(|input| match &input.layout.syntax {
        Syntax::Delimited(columns) => Some(not_in_table(&input.origin.name, columns, selection, field)),
        _ => None,
    });
    let (option, name) = (selection.fields[field].option, quote(&selection.fields[field].name));
    let mut names = Vec::from_iter(&sample.json_fields);
    names.sort_by_key(|name| name.matches('.').count());
    let names = list(names.into_iter().map(|name| quote(name)));
    let hint = match &sample.first_failure {
        Some(reason) => format!(". Some records can't be read: {reason}"),
        None if sample.parsed == 1 => format!(". Note that {ONE_RECORD}"),
        None => String::new(),
    };
    Ok(table.or_else(|| sample.nothing_parsed(config)).unwrap_or_else(|| {
        Error::Usage(format!("{option} {name} is not a field of the input. Its fields are: {names}{hint}"))
    }))
}

pub(super) fn matches_nothing(
    catalog: &Catalog,
    config: &ExtractConfig,
    event: &EventSelector,
) -> Result<Error> {
    let field = event.deciding_field();
    let sample = Sample::take(catalog, config, field)?;
    let name = quote(&config.selection().fields[field].name);
    let mut values = Vec::from_iter(&sample.values);
    values.sort_by_key(|(_, count)| Reverse(**count));
    let values = config.selection().values_seen(field, values.into_iter().map(|(value, _)| quote(value)));
    let what = match &event.predicate {
        Predicate::Condition(_, condition) => format!("{} matches no record", quote(&condition.to_string())),
        Predicate::Always | Predicate::HasTime => format!("{name} is empty in every record"),
    };
    let advice = if event.kind == Kind::End {
        ". If really none has ended, say how far the input goes with --until"
    } else {
        ""
    };
    let unread = sample.first_failure.as_ref().filter(|_| !config.formats.schema.has_pattern());
    let unread = unread.map(|reason| format!(". Some records can't be read: {reason}")).unwrap_or_default();
    let message = format!("{} {what}. {values}{unread}{advice}", event.option);
    Ok(sample.nothing_parsed(config).unwrap_or(Error::Usage(message)))
}

#[derive(Default)]
struct Sample {
    parsed: usize,
    json_fields: BTreeSet<String>,
    /// One field's values, and how often each comes.
    values: BTreeMap<String, usize>,
    /// The first line that gave no record, and why.
    first_failure: Option<String>,
}

impl Sample {
    fn take(catalog: &Catalog, config: &ExtractConfig, field: FieldId) -> Result<Self> {
        let (mut sample, mut reader, mut extractor) =
            (Self::default(), BlockReader::default(), Extractor::new(config.clone()));
        for block in catalog.blocks.iter().step_by(catalog.blocks.len() / SAMPLED_BLOCKS + 1) {
            let (layout, bytes) = (&catalog.inputs[block.input].layout, catalog.read(block, &mut reader)?);
            extractor.for_each_record(layout, bytes, |record| {
                if matches!(layout.syntax, Syntax::Json) {
                    sample.json_fields.extend(json_fields(record.bytes).into_iter().map(|field| field.0));
                }
                match (record.values.map(|values| values.get(field)), &record.findings.list[..]) {
                    (Some(Value::Text(value)), _) => *sample.values.entry(value.to_owned()).or_default() += 1,
                    (Some(_), _) => {}
                    (None, _) if sample.first_failure.is_some() => {}
                    (None, [Finding::Rejected { reason, .. }]) => sample.first_failure = Some(reason.clone()),
                    (None, _) if config.selection().keep.is_some() => {
                        sample.first_failure = Some("not shown under --keep".to_owned());
                    }
                    (None, _) => sample.first_failure = Some(quote(&String::from_utf8_lossy(record.bytes))),
                }
                sample.parsed += usize::from(record.values.is_some());
            });
        }
        Ok(sample)
    }

    /// The real cause, when it is not one option but that no record could be read at all.
    fn nothing_parsed(&self, config: &ExtractConfig) -> Option<Error> {
        (self.parsed == 0).then(|| {
            Error::Usage(match &self.first_failure {
                None => "the input has no records".to_owned(),
                Some(line) if config.formats.schema.has_pattern() => {
                    format!("--pattern matches no line. The first: {line}")
                }
                Some(reason) => format!("no record of the input can be read. The first: {reason}"),
            })
        })
    }
}
