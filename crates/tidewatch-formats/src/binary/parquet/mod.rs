//! Converts a Parquet file to JSON Lines.

mod arrow_schema;
mod limits;

use std::fs::File;
use std::io::Write;

use jiff::Timestamp;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use parquet::schema::types::{Type, TypePtr};

use self::arrow_schema::{ArrowType, stored_schema};
use self::limits::{BoundedPages, LimitError, batch_rows};
use super::{number_text, put};
use crate::compression::check_expansion;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::MAX_SKIPPED_BYTES;
use crate::projection::Revision;
use crate::text::{push_json_string, quote};

/// Below this a double holds every whole number.
const DOUBLE_ROUNDED_FROM: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
/// Multiplies the expansion limit. A value that every row repeats takes no room, so Parquet expands more than text.
const EXTRA_EXPANSION: u64 = 100;

pub(super) fn write_json_lines(file: File, revision: Revision, out: &mut impl Write) -> Result<()> {
    let size = file.metadata()?.len();
    let reader = SerializedFileReader::new(BoundedPages(file)).map_err(unreadable)?;
    let (metadata, mut line, mut expanded) = (reader.metadata(), String::new(), 0);
    check_metadata(metadata, size)?;
    let schema = metadata.file_metadata().schema();
    // Names and nulls don't count as expansion: they take no room in the file, and a wide table is mostly those.
    let empty_row: usize =
        schema.get_fields().iter().map(|field| field.name().len() + r#""":null,"#.len()).sum();
    let arrow_schema = stored_schema(metadata.file_metadata());
    let (rows, fields) = (ArrowType::of_rows(&arrow_schema), schema.get_fields().iter().enumerate());
    let columns = Vec::from_iter(fields.map(|(index, field)| rows.field(index, field.name())));
    let batch = batch_rows(&reader).map_err(unreadable)?;
    for row in reader.get_row_iter(None).map_err(unreadable)?.with_batch_size(batch) {
        line.clear();
        push_row(&mut line, &row.map_err(unreadable)?, Some(schema), revision, |index, _| columns[index]);
        if line.len() > MAX_SKIPPED_BYTES {
            return Err(unreadable(LimitError::Row.into()));
        }
        line.push('\n');
        expanded += line.len().saturating_sub(empty_row).max(1) as u64;
        check_expansion(size.saturating_mul(EXTRA_EXPANSION), expanded)?;
        put(out, line.as_bytes())?;
    }
    Ok(())
}

/// Refuses column types that the `parquet` crate can't read, and a file whose stated sizes exceed the expansion limit.
fn check_metadata(metadata: &ParquetMetaData, size: u64) -> Result<()> {
    let mut expanded = 0_u64;
    for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
        expanded = expanded.saturating_add(chunk.uncompressed_size().unsigned_abs());
        if chunk.column_descr().converted_type() == ConvertedType::INTERVAL {
            return Err(ErrorKind::Unsupported.error(format!(
                "its column {} is an INTERVAL, which can't be read: export it as text such as 30m, or leave it out",
                quote(&chunk.column_path().string())
            )));
        }
    }
    check_expansion(size, expanded)
}

fn unreadable(cause: ParquetError) -> Error {
    match LimitError::source_of(&cause) {
        Some(limit) => ErrorKind::LimitExceeded.error(limit.to_string()),
        None => {
            ErrorKind::Malformed.error(format!("it can't be read as Parquet: {}", quote(&cause.to_string())))
        }
    }
}

fn push_row<'a>(
    out: &mut String,
    row: &Row,
    group: Option<&Type>,
    revision: Revision,
    arrow_of: impl Fn(usize, &str) -> ArrowType<'a>,
) {
    let types = fields_of(group);
    push_all(out, ['{', '}'], row.get_column_iter().enumerate(), |out, (index, (name, value))| {
        push_json_string(out, name);
        out.push(':');
        push_value(out, value, types.get(index).map(|it| &**it), arrow_of(index, name), revision);
    });
}

fn push_all<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    push: impl Fn(&mut String, T),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(','));
        push(out, item);
    }
    out.push(close);
}

/// Writes a value as JSON. Only its schema type, `kind`, says whether a time is UTC or that bytes are a UUID.
fn push_value(out: &mut String, value: &Field, kind: Option<&Type>, arrow: ArrowType, revision: Revision) {
    // The row will be refused, so no more of it is built.
    if out.len() > MAX_SKIPPED_BYTES {
        return;
    }
    let logical = kind.and_then(|it| it.get_basic_info().logical_type_ref());
    let (unit, is_utc) = match logical {
        Some(LogicalType::Timestamp(it)) => (Some(&it.unit), it.is_adjusted_to_u_t_c),
        // Spark writes `INT96` times in UTC, and stores no Arrow schema.
        _ if kind.is_some_and(|it| it.is_primitive() && it.get_physical_type() == PhysicalType::INT96) => {
            (None, revision == Revision::First || !arrow.is_time_with_no_zone())
        }
        _ => (None, true),
    };
    // A time with no `Z` is later read in the user's time zone.
    let instant = if is_utc { "%FT%T%.fZ" } else { "%FT%T%.f" };
    match value {
        Field::Str(text) => push_json_string(out, &text[..text.floor_char_boundary(MAX_SKIPPED_BYTES)]),
        Field::Bytes(bytes) if bytes.len() > MAX_SKIPPED_BYTES => {
            out.push_str(&hex::encode(&bytes.data()[..MAX_SKIPPED_BYTES]));
        }
        Field::TimestampMillis(millis) => push_time(out, i128::from(*millis) * 1_000_000, instant),
        Field::TimestampMicros(micros) => push_time(out, i128::from(*micros) * 1_000, instant),
        Field::Long(nanos) if unit == Some(&TimeUnit::NANOS) => push_time(out, i128::from(*nanos), instant),
        Field::Long(count) if let Some(per_second) = arrow.per_second() => {
            push_json_string(out, &format!("{}s", *count as f64 / per_second));
        }
        Field::Date(days) => push_time(out, i128::from(*days) * 86_400_000_000_000, "%F"),
        Field::TimeMillis(millis) => push_time(out, i128::from(*millis) * 1_000_000, "%T%.f"),
        Field::TimeMicros(micros) => push_time(out, i128::from(*micros) * 1_000, "%T%.f"),
        Field::Double(number) => push_number(out, *number, DOUBLE_ROUNDED_FROM),
        Field::Float(number) => push_single(out, *number),
        Field::Float16(number) => push_single(out, number.to_f32()),
        Field::Decimal(_) => push_decimal(out, &value.to_string(), revision),
        Field::Bytes(bytes) => match (uuid::Uuid::from_slice(bytes.data()), str::from_utf8(bytes.data())) {
            (Ok(uuid), _) if logical == Some(&LogicalType::Uuid) => push_json_string(out, &uuid.to_string()),
            // Older writers don't mark their strings.
            (_, Ok(text)) => push_json_string(out, text),
            _ => push_json_string(out, &format!("0x{}", hex::encode(bytes.data()))),
        },
        Field::Group(row) => push_row(out, row, kind, revision, |index, name| arrow.field(index, name)),
        Field::ListInternal(list) => push_all(out, ['[', ']'], list.elements().iter(), |out, item| {
            push_value(out, item, inside(inside(kind)), arrow.list_item(), revision);
        }),
        Field::MapInternal(map) => push_all(out, ['{', '}'], map.entries().iter(), |out, (key, value)| {
            match key {
                Field::Str(name) => push_json_string(out, name),
                other => push_json_string(out, &other.to_string()),
            }
            out.push(':');
            let pair = fields_of(inside(kind));
            push_value(out, value, pair.get(1).map(|it| &**it), arrow.map_value(), revision);
        }),
        // Nulls, booleans and integers display as valid JSON.
        plain => out.push_str(&plain.to_string()),
    }
}

/// Writes a whole decimal as an integer, so that the key `7.00` matches the key `7` from another file.
fn push_decimal(out: &mut String, text: &str, revision: Revision) {
    let is_whole = |fraction: &str| {
        fraction.is_empty() || revision != Revision::First && fraction.bytes().all(|it| it == b'0')
    };
    out.push_str(text.split_once('.').filter(|(_, fraction)| is_whole(fraction)).map_or(text, |it| it.0));
}

/// The only field of a group, such as the repeated part of a list or a map. Any other type is returned as it is.
fn inside(kind: Option<&Type>) -> Option<&Type> {
    if let [only] = fields_of(kind) { Some(only) } else { kind }
}

fn fields_of(kind: Option<&Type>) -> &[TypePtr] {
    kind.filter(|it| it.is_group()).map_or(&[], Type::get_fields)
}

fn push_time(out: &mut String, unix_nanos: i128, format: &str) {
    // In civil time, because jiff's timestamps end just short of 9999-12-31, a common way to say "never".
    let since_1970 = jiff::SignedDuration::try_from_nanos_i128(unix_nanos);
    let midnight = jiff::tz::Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH);
    match since_1970.and_then(|duration| midnight.checked_add(duration).ok()) {
        Some(time) => push_json_string(out, &time.strftime(format).to_string()),
        None => push_json_string(out, "out of range"),
    }
}

/// Widens an `f32` through its shortest decimal form, since a cast would turn 0.1 into 0.10000000149.
fn push_single(out: &mut String, number: f32) {
    let rounded_from = f64::from(1_u32 << f32::MANTISSA_DIGITS);
    push_number(out, number.to_string().parse().unwrap_or(f64::NAN), rounded_from);
}

fn push_number(out: &mut String, number: f64, rounded_from: f64) {
    out.push_str(&if number.is_finite() { number_text(number, rounded_from) } else { "null".to_owned() });
}
