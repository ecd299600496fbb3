//! Groups a folder's files by name into *series*, each of which is taken to be one writer's consecutive files.
//!
//! `orders.log`, `orders.log.2.gz` and `2026/03/orders-17.log` are one series, because they differ only in parts that a
//! writer counts up. A wrong guess can't lose or repeat a record: it only decides which files share a clock.

use std::collections::BTreeMap;
use std::path::Path;

use tidewatch_formats::time::{MONTHS, WEEKDAYS};

const SUFFIXES: [&str; 7] = ["gz", "zst", "bak", "old", "orig", "tmp", "copy"];
/// A longer number is a time, a process id or a serial number, which changes with the same writer's next file.
const MAX_WRITER_DIGITS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum TokenKind {
    Separator,
    Word,
    /// A number that may count either the writers, as in `host2`, or one writer's files.
    ShortNumber,
    /// A date, a long number, a random id or a rotation's suffix.
    Changing,
}

/// A path, cut into tokens, of which some identify its series and the others change from file to file.
pub(super) struct PathTokens(Vec<(TokenKind, String)>);

/// The series that are divided by writer: for each one's key, the index of the short number that identifies the writer.
pub(super) type Divisions = BTreeMap<String, usize>;

/// A series' identity. The key is made of the path's words, and of its writer's number if the series is divided.
pub(super) struct Series {
    pub(super) key: String,
    /// The indexes of the short numbers that are part of the key.
    kept: Vec<usize>,
}

impl PathTokens {
    pub(super) fn of(path: &Path) -> Self {
        let (text, mut parts, mut is_in_date) = (path.to_string_lossy(), Vec::new(), false);
        let mut rest = &*text;
        while let Some(first) = rest.chars().next() {
            let length = rest.find(|it: char| it.is_alphanumeric() != first.is_alphanumeric());
            let token;
            (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
            if !first.is_alphanumeric() {
                parts.push((TokenKind::Separator, token.to_owned()));
                continue;
            }
            let word = token.trim_end_matches(|it: char| it.is_ascii_digit());
            if is_changing(token, word) {
                parts.push((TokenKind::Changing, token.to_owned()));
                continue;
            }
            if !word.is_empty() {
                parts.push((TokenKind::Word, word.to_owned()));
                is_in_date = false;
            }
            let number = &token[word.len()..];
            is_in_date |= number.len() > MAX_WRITER_DIGITS;
            if !number.is_empty() {
                let kind = if is_in_date { TokenKind::Changing } else { TokenKind::ShortNumber };
                parts.push((kind, number.to_owned()));
            }
        }
        Self(parts)
    }

    /// The path's series. `scope` is a prefix for the key, which keeps apart the series of different named folders.
    pub(super) fn series(&self, scope: &str, divisions: &Divisions) -> Series {
        let mut series = Series { key: scope.to_owned(), kept: Vec::new() };
        self.parts(TokenKind::Word).for_each(|word| series.key.extend(["/", word]));
        while let Some(&index) = divisions.get(&series.key) {
            series.key.extend(["#", self.parts(TokenKind::ShortNumber).nth(index).unwrap_or_default()]);
            series.kept.push(index);
        }
        series
    }

    /// The series as a user would write it, such as `orders-*.log`.
    pub(super) fn pattern(&self, series: &Series) -> String {
        let (mut pattern, mut separator, mut numbers, mut length) = (String::new(), "", 0.., 0);
        for (kind, text) in &self.0 {
            let is_kept = match kind {
                TokenKind::Separator => {
                    separator = text;
                    continue;
                }
                TokenKind::Word => true,
                TokenKind::ShortNumber => numbers.next().is_some_and(|index| series.kept.contains(&index)),
                TokenKind::Changing => false,
            };
            // Leave out changing tokens after the extension, which rotation adds: `orders.log.2.gz` gives `orders.log`.
            let is_suffix =
                !is_kept && pattern[..length].rsplit('/').next().is_some_and(|it| it.contains('.'));
            if is_kept || !pattern.ends_with('*') || separator.contains('/') {
                pattern.extend([separator, if is_kept { text } else { "*" }]);
            }
            (separator, length) = ("", if is_suffix { length } else { pattern.len() });
        }
        pattern.truncate(length);
        pattern
    }

    /// The index of the first short number in which two paths of one series differ.
    pub(super) fn first_difference(&self, other: &Self) -> Option<usize> {
        let mut pairs = self.parts(TokenKind::ShortNumber).zip(other.parts(TokenKind::ShortNumber));
        pairs.position(|(own, other)| own != other)
    }

    fn parts(&self, kind: TokenKind) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |part| part.0 == kind).map(|part| &*part.1)
    }
}

/// Whether a token is a random id, a month, a weekday or a rotation's suffix. `word` is `token` less its final digits.
fn is_changing(token: &str, word: &str) -> bool {
    let is_hexadecimal =
        !word.is_empty() && token.len() >= 4 && token.bytes().all(|it| it.is_ascii_hexdigit());
    let is_in_calendar = |name: &str| [name, &name[..3]].iter().any(|it| it.eq_ignore_ascii_case(word));
    is_hexadecimal
        || word.contains(|it: char| it.is_ascii_digit())
        || MONTHS.into_iter().chain(WEEKDAYS).any(is_in_calendar)
        || SUFFIXES.contains(&token)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(path: &str) -> String {
        PathTokens::of(Path::new(path)).series("", &Divisions::new()).key
    }

    #[test]
    fn dates_numbers_random_names_and_rotation_leave_a_series_the_same() {
        let same = [
            "orders.log.1",
            "orders.log.2.gz",
            "orders.log-20260301",
            "orders-2026-03-01T10Z.log",
            "orders20260301.log",
            "2026/03/01/orders.log",
            "orders-Mon.log",
            "orders-01Mar2026.log",
            "orders-7f3a9c2e-beef-4a1b-9c3d-0e5f6a7b8c9d.log",
        ];
        assert_eq!(same.map(key), ["/orders/log"; 9]);
        assert_eq!(["payments.log", "eu/orders.log"].map(key), ["/payments/log", "/eu/orders/log"]);
    }

    #[test]
    fn a_pattern_shows_what_changes() {
        let divisions = Divisions::from([("/host/log".to_owned(), 0)]);
        let patterns = ["orders.log.2.gz", "orders-2026-03-01.log", "2026/03/a.log", "host2-17.log", "17"]
            .map(|path| {
                let name = PathTokens::of(Path::new(path));
                name.pattern(&name.series("", &divisions))
            });
        assert_eq!(patterns, ["orders.log", "orders-*.log", "*/*/a.log", "host2-*.log", "*"]);
    }
}
