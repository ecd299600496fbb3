//! Text logs, whose fields are the groups of a regular expression.

use regex::{CaptureLocations, Regex};

use super::csv::{column_number, columns_named};
use super::values::Slots;
use crate::error::{Error, ErrorKind, Result};
use crate::projection::Projection;
use crate::text::{list, push_json_member, quote, trim};

#[derive(Clone)]
pub(super) struct Pattern {
    regex: Regex,
    captured: CaptureLocations,
    /// Each field's capture group. `None` for a metadata field.
    groups: Vec<Option<usize>>,
    /// The groups that are written as JSON, with their member names.
    pub(super) kept: Vec<(usize, String)>,
}

impl Pattern {
    pub(super) fn new(pattern: &str, projection: &Projection) -> Result<Self> {
        let regex = Regex::new(pattern)
            .map_err(|error| ErrorKind::InvalidOption.error(format!("--pattern: {error}")))?;
        let names: Vec<String> =
            regex.capture_names().skip(1).map(|name| name.unwrap_or_default().to_owned()).collect();
        let named = || names.iter().enumerate().filter(|(_, name)| !name.is_empty());
        let mut groups = Vec::new();
        for (id, field) in projection.fields.iter().enumerate() {
            if projection.metadata_fields.contains(&id) {
                groups.push(None);
                continue;
            }
            let by_number = || column_number(&field.name).filter(|&index| index < names.len());
            let Some(index) = columns_named(&names, &field.name).first().copied().or_else(by_number) else {
                let known = list(named().map(|(_, name)| quote(name)));
                let problem = format!("is not a group of --pattern, whose named groups are: {known}");
                return Err(Error::invalid_option(field.option, &field.name, problem));
            };
            groups.push(Some(index + 1));
        }
        let labelled = |&id: &usize| Some((groups[id]?, trim(&projection.fields[id].name).to_owned()));
        let kept = match &projection.keep {
            Some(keep) => keep.iter().filter_map(labelled).collect(),
            None => named().map(|(index, name)| (index + 1, name.clone())).collect(),
        };
        Ok(Self { captured: regex.capture_locations(), regex, groups, kept })
    }

    /// Returns whether the line matches.
    pub(super) fn read(&mut self, line: &str, values: &mut Slots) -> bool {
        let matched = self.regex.captures_read(&mut self.captured, line).is_some();
        let groups = self.groups.iter().enumerate().filter_map(|(field, group)| Some((field, (*group)?)));
        for (field, group) in groups.filter(|_| matched) {
            let (start, end) = self.captured.get(group).unwrap_or_default();
            values.set_plain(field, start..end);
        }
        matched
    }

    /// Writes the kept groups of the line that matched last, each followed by a comma.
    pub(super) fn write_members(&self, line: &str, out: &mut String) {
        for (group, label) in &self.kept {
            if let Some((start, end)) = self.captured.get(*group) {
                push_json_member(out, label, &line[start..end]);
            }
        }
    }

    /// Each named group with its text. Empty if the line doesn't match.
    pub(super) fn named_groups(&self, line: &str) -> Vec<(String, String)> {
        let Some(captures) = self.regex.captures(line) else { return Vec::new() };
        let text = |name| captures.name(name).map_or("", |group| trim(group.as_str())).to_owned();
        self.regex.capture_names().flatten().map(|name| (name.to_owned(), text(name))).collect()
    }
}
