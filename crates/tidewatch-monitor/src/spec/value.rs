//! Parsers for a job file's values, to be named in `deserialize_with`. Most values are strings, written as the flag takes
//! them. Serde requires such a setting unless it has `default` too, even if its field is an `Option`.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;
use tidewatch::connector::Secret;
use tidewatch_formats::time::parse_duration;

use super::{Condition, Limit, Trigger, field_text};

const A_DURATION: &str = "a duration with its unit, in quotes, such as \"30m\"";

pub(super) fn parse_size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.ok_or("write a size with its unit, such as 500M or 4G")
}

/// A visitor that gives a string to `parse`, and says for any other type that it `expects` one.
fn parsed<'de, T, E: Display>(
    expects: &'static str,
    parse: impl FnOnce(&str) -> Result<T, E> + 'static,
) -> UntaggedEnumVisitor<'static, 'de, Option<T>> {
    UntaggedEnumVisitor::new().expecting(expects).string(|text| parse(text).map(Some).map_err(Error::custom))
}

pub(super) fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    parsed(A_DURATION, parse_duration).deserialize(value)
}

pub(super) fn size<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    parsed("a size with its unit, in quotes, such as \"4G\"", parse_size).deserialize(value)
}

pub(super) fn condition<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Condition>, D::Error> {
    parsed("a condition such as \"type=pay\"", str::parse).deserialize(value)
}

pub(super) fn limit<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Limit>, D::Error> {
    parsed(A_DURATION, str::parse).deserialize(value)
}

/// A list, or one string with commas, as the flag takes them.
pub(super) fn limits<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Limit>, D::Error> {
    let texts: Vec<String> = list(value)?;
    texts.iter().flat_map(|text| text.split(',')).map(|text| text.parse().map_err(Error::custom)).collect()
}

pub(super) fn parsed_text<'de, D: Deserializer<'de>, T: FromStr<Err: Display> + 'static>(
    value: D,
) -> Result<Option<T>, D::Error> {
    parsed("a string", str::parse).deserialize(value)
}

/// A list of fields, which becomes the text that the flag takes.
pub(super) fn key<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    let fields: Vec<String> = list(value)?;
    let joined = fields.join(",");
    match fields.len() {
        0 => Err(Error::custom("a key needs a field")),
        2.. if field_text::rejoin(joined.split(',')) != fields => Err(Error::custom(
            "in a key of several fields, write a name with a comma as an expression: '(\"Last, first\")'",
        )),
        _ => Ok(Some(joined)),
    }
}

/// A trigger, or a list of them. Each is a bare condition, or a table of its fields.
pub(super) fn triggers<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Trigger>, D::Error> {
    struct Listed(Vec<Trigger>);

    impl<'de> Deserialize<'de> for Listed {
        fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
            triggers(value).map(Self)
        }
    }

    let advice = |cause| format!("{cause}; for all the records of a source, write {{ source = \"NAME\" }}");
    UntaggedEnumVisitor::new()
        .expecting(
            "a condition such as \"type=pay\", a table such as { source = \"payments\" }, or a list of those",
        )
        .string(|text| Ok(vec![text.parse().map_err(|cause| Error::custom(advice(cause)))?]))
        .map(|table| table.deserialize().map(|trigger| vec![trigger]))
        .seq(|list| Ok(list.deserialize::<Vec<Listed>>()?.into_iter().flat_map(|it| it.0).collect()))
        .deserialize(value)
}

/// A string, or one of TOML's own dates and times. It is parsed later, in the source's time zone.
pub(super) fn instant<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    parsed("a time such as \"2026-03-01T18:00:00Z\"", str::parse)
        .map(|time| time.deserialize().map(|time: toml::value::Datetime| Some(time.to_string())))
        .deserialize(value)
}

/// A list of strings, or one string alone.
pub(super) fn list<'de, D: Deserializer<'de>, T: From<String>>(value: D) -> Result<Vec<T>, D::Error> {
    let texts = UntaggedEnumVisitor::new()
        .expecting("a string, or a list of strings")
        .string(|text| Ok(vec![text.to_owned()]))
        .seq(|list| list.deserialize())
        .deserialize(value)?;
    Ok(texts.into_iter().map(T::from).collect())
}

pub(super) fn optional_list<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    list(value).map(Some)
}

/// Resolves a setting that holds a secret. Job files get shared and committed, so they may only say where one is.
///
/// # Errors
/// If it is written out, or what it refers to can't be read.
pub fn read_secret(setting: &toml::Value) -> tidewatch::Result<Secret> {
    let reference = setting.as_str().filter(|text| text.contains("${env:") || text.contains("${file:"));
    Secret::resolve(reference.ok_or("don't write a secret here: write \"${env:NAME}\" or \"${file:PATH}\"")?)
}
