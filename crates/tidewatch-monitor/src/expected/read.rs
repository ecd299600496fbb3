//! From the list's file to its keys and their limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{TimeParser, is_null};
use tidewatch_formats::{Layout, Parsed, Parser, Revision, Row, Syntax, Value};

use crate::decode::LineCounter;
use crate::error::Result;
use crate::input::{InputFile, InputOpener};
use crate::spec::Limit;
use crate::watch::{Formats, KeyList, Selection, Watch};

pub(super) struct ListReader {
    pub(super) path: PathBuf,
    formats: Formats,
    encoding: &'static Encoding,
    times: TimeParser,
    refuses_days: bool,
    /// Whether the rule has no limit of its own, so that each row must have one.
    needs_limits: bool,
}

impl ListReader {
    pub(super) fn new(path: &Path, Watch { rule, source, config, encoding, .. }: &Watch) -> Result<Self> {
        let key = rule.rule.key().or(source.key.as_ref()).map_or("", String::as_str);
        Ok(Self {
            path: path.to_owned(),
            formats: Formats::new(Selection::of_key_list(key, rule.rule.due())?, None, Revision::Second)?,
            encoding,
            times: config.times.clone(),
            refuses_days: config.timing.refuses_days,
            needs_limits: rule.rule.within().is_none() && config.timing.schedule.is_none(),
        })
    }

    /// Any fault refuses the whole list, since a key that is left out would go unwatched.
    pub(super) fn read(&self) -> Result<KeyList, String> {
        let about = |problem: String| format!("--expect {}: {problem}", self.path.display());
        let file = InputFile::of_file(&self.path).map_err(|error| about(error.to_string()))?;
        let opener = InputOpener { encoding: self.encoding, formats: &self.formats, times: &self.times };
        let (mut parser, mut rows, mut problem) =
            (Parser::new(Arc::clone(&self.formats.schema)), Vec::new(), None);
        let read = opener.sample(&file, false, |layout, _, first_line, block| {
            parser.parse(layout, block, &[], &mut |batch| {
                for row in batch.rows().filter(|row| row.parsed() != Parsed::Blank) {
                    match self.key_and_limit(row) {
                        Ok((key, limit)) => rows.push((key.into(), limit)),
                        Err(_) if problem.is_some() => {}
                        Err(why) => {
                            let line = LineCounter::new(layout, block, first_line).line_at(row.offset());
                            problem = Some(format!("line {line}: {why}"));
                        }
                    }
                }
            });
            problem.is_none()
        });
        let layout = read.and_then(|(layout, failure)| failure.map_or(Ok(layout), Err));
        let layout = layout.map_err(|error| format!("--expect: {error}"))?;
        let is_blank = rows.is_empty() && matches!(layout.framing, tidewatch_formats::Framing::Lines(_));
        if let Some(problem) = problem.or_else(|| self.lacks_header(&layout)) {
            return Err(about(problem));
        } else if is_blank {
            return Err(about("it is empty. A list with no keys has just its header".to_owned()));
        }
        rows.sort_unstable();
        rows.dedup();
        let list = KeyList { rows };
        match list.rows.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(about(format!("{} is listed twice, with different limits", quote(&pair[0].0)))),
            None => Ok(list),
        }
    }

    /// A key that is given by its column's number is found in any table, whose first key would then be taken for a header.
    fn lacks_header(&self, layout: &Layout) -> Option<String> {
        let (Syntax::Delimited(columns), selection) = (&layout.syntax, &self.formats.selection) else {
            return None;
        };
        let mut names =
            selection.written_fields(selection.key?).map(|field| selection.fields[field].name.trim());
        let is_in_header =
            |name: &str| columns.header.iter().flat_map(|it| &it.names).any(|it| it.trim() == name);
        let number = names.find(|name| name.parse::<usize>().is_ok() && !is_in_header(name))?;
        Some(format!("it needs a header, in which the key's column is called `{number}`"))
    }

    fn key_and_limit<'a>(&self, row: Row<'a>) -> Result<(&'a str, Option<Duration>), String> {
        let selection = &self.formats.selection;
        match row.parsed() {
            // The parser would advise `--encoding`, which is the input's too.
            _ if str::from_utf8(row.bytes()).is_err() => {
                return Err("it is not UTF-8: save the list as \"CSV UTF-8\"".to_owned());
            }
            Parsed::Unreadable(reason) => return Err(reason.to_owned()),
            _ => {}
        }
        let key = selection.key_of(row).ok_or_else(|| selection.why_no_key(row))?;
        let due = selection.due.filter(|&due| selection.lacking_column(row.layout(), due).is_none());
        match due.map_or(Value::Missing, |due| row.get(due)) {
            Value::Text(text) if !is_null(text) => match text.parse::<Limit>() {
                Ok(limit) if limit.is_in_days && self.refuses_days => {
                    Err(format!("{} {}", quote(text), Limit::AMBIGUOUS_DAYS))
                }
                Ok(limit) => Ok((key, Some(limit.length))),
                Err(advice) => Err(format!("{} is no limit: {advice}", quote(text))),
            },
            Value::Invalid(reason) => Err(reason.to_owned()),
            Value::Nested => Err("its limit is an object or an array".to_owned()),
            _ if self.needs_limits => Err(format!("{} has no limit, and --within is not given", quote(key))),
            _ => Ok((key, None)),
        }
    }
}
