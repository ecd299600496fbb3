//! Parsers for a job file's values, to be named in `deserialize_with`. Most values are strings, written as the flag takes
//! them. Serde requires such a setting unless it has `default` too, even if its field is an `Option`.

use std::fmt::Display;
use std::time::Duration;

use serde::Deserializer;
use serde::de::Error;
use serde_untagged::UntaggedEnumVisitor;
use tidewatch_formats::time::parse_duration;

use super::{Condition, Trigger};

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
    parsed("a duration with its unit, in quotes, such as \"30m\"", parse_duration).deserialize(value)
}

pub(super) fn size<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    parsed("a size with its unit, in quotes, such as \"4G\"", parse_size).deserialize(value)
}

pub(super) fn condition<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Condition>, D::Error> {
    parsed("a condition such as \"type=pay\"", str::parse).deserialize(value)
}

/// A bare condition, or a table of the trigger's fields.
pub(super) fn trigger<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Trigger>, D::Error> {
    let advice = |cause| format!("{cause}; for all the records of a source, write {{ source = \"NAME\" }}");
    let expects = "a condition such as \"type=pay\", or a table such as { source = \"payments\" }";
    parsed(expects, move |text| text.parse::<Trigger>().map_err(advice))
        .map(|table| table.deserialize().map(Some))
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
