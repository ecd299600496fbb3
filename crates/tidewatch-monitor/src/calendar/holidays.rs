//! The dates whose hours differ from their weekday's.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use jiff::civil::Date;
use tidewatch_formats::text::quote;
use xxhash_rust::xxh3::xxh3_64;

use super::hours::{Shift, parse_shift, words};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Each date's hours. A day off has none.
#[derive(Default)]
pub(crate) struct Holidays(pub(super) BTreeMap<Date, Vec<Shift>>);

impl Holidays {
    /// An error names the line at fault.
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        match read.map_err(|error| error.to_string())? as u64 {
            // A failed export leaves an empty file, and the holidays would then count as working days.
            0 => {
                Err("it is empty. If there are no holidays, leave it out or put a # comment in it".to_owned())
            }
            1..=MAX_FILE_BYTES => Self::parse(&encoding_rs::UTF_8.decode(&bytes).0),
            _ => Err("it is longer than the limit of 1 MiB".to_owned()),
        }
    }

    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut holidays = Self::default();
        for (line, number) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
            holidays.add(line).map_err(|problem| format!("line {number}: {problem}"))?;
        }
        Ok(holidays)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        // A spreadsheet puts quotes around cells, and delimiters between them.
        let line = line.split('#').next().unwrap_or_default().replace(['"', ',', ';', '\u{feff}'], " ");
        let (date, hours) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        if date.is_empty() {
            return Ok(());
        }
        let parsed = Date::strptime("%Y-%m-%d", date).ok().filter(|date| date.year() >= 1000);
        let date = parsed.ok_or_else(|| format!("{} is not a date such as 2026-12-25", quote(date)))?;
        let shifts = words(hours).iter().map(|word| parse_shift(word)).collect::<Result<Vec<_>, _>>();
        let shifts = shifts.map_err(|problem| format!("{problem}. A holiday's name goes after a #"))?;
        match self.0.insert(date, shifts.clone()) {
            Some(earlier) if earlier != shifts => {
                Err(format!("{date} is listed twice, with different hours"))
            }
            _ => Ok(()),
        }
    }

    /// Text that differs if any date or its hours do.
    pub(crate) fn fingerprint(&self) -> String {
        let shifts =
            |shifts: &[Shift]| String::from_iter(shifts.iter().map(|it| format!(" {}-{}", it.start, it.end)));
        let all = String::from_iter(self.0.iter().map(|(date, hours)| format!("{date}{};", shifts(hours))));
        format!("{} dates ({:08x})", self.0.len(), xxh3_64(all.as_bytes()) as u32)
    }
}
