//! Recognises the usual text logs, and gives a `--pattern` for them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::column::Column;
use super::columns::ColumnSample;

const EXAMINED_LINES: usize = 200;
/// The group that has the rest of the line.
pub(super) const MESSAGE: &str = "message";
const REST: &str = "(?P<message>.*)";

/// Each kind of log and its pattern, the more particular ones first.
const LOGS: [(&str, &str); 8] = [
    (
        "an access log",
        r#"^(?:\S+ )?(?P<client>\S+) \S+ \S+ \[(?P<at>[^]]+)\] "(?P<method>[^ "]*) ?(?P<path>[^ "]*).*?" (?P<status>\d{3})"#,
    ),
    ("syslog", r"^<\d+>1 (?P<at>\S+) (?P<host>\S+) (?P<program>\S+) (?P<pid>\S+) \S+ (?P<message>.*)"),
    (
        "syslog",
        r"^(?:<\d+>)?(?P<at>\w{3} +\d+ [\d:.]{8,}) (?P<host>\S+) (?P<program>[^ :\[]+)(?:\[(?P<pid>\d+)\])?:? (?P<message>.*)",
    ),
    (
        "syslog",
        r"^(?:<\d+>)?(?P<at>\d{4}-\d\d-\d\dT\S+) (?P<host>\S*[a-z]\S*) (?P<program>[^ :\[]+)(?:\[(?P<pid>\d+)\])?: (?P<message>.*)",
    ),
    // As `mosquitto_sub -F '%I %t %p'` writes it.
    (
        "a log of MQTT messages",
        r"^(?P<at>\d{4}-\d\d-\d\dT\S+|\d{10}\S*) (?P<topic>[\w$-]+/\S+) (?P<message>.*)",
    ),
    ("a text log", r"^\[(?P<at>[^]]*\d:\d\d:\d\d[^]]*)\] *(?P<message>.*)"),
    (
        "a text log",
        r"^(?P<at>\d+[-/.]\d+[-/.]\d+[T ]\d+:\d\d[\d:.,]*(?: [AP]M|Z| ?[-+]\d\d:?\d\d)?):? +(?P<message>.*)",
    ),
    (
        "a text log",
        r"^.*?(?P<at>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.]*(?:Z|[-+]\d\d:?\d\d)?)(?P<message>.*)",
    ),
];

/// What kind of log the input is, and its pattern. `sample` has read it as a table, and has read its times.
pub(super) fn recognise(sample: &ColumnSample) -> Option<(&'static str, &'static str)> {
    let table = sample.table.as_ref()?;
    let lines = Vec::from_iter(table.text.lines().filter(|it| !it.trim().is_empty()).take(EXAMINED_LINES));
    let count = |pattern: &str| {
        Regex::new(pattern).map_or(0, |it| lines.iter().filter(|line| it.is_match(line)).count())
    };
    // The comma in Python's `10:00:00,250 INFO` makes a table whose first column holds times.
    let is_table = sample.columns.iter().any(|it| it.holds_times() && it.filled() * 2 > sample.rows)
        && (table.has_header || count(r"^[^,]+:\d\d,\d{3}\]? ") * 3 < lines.len());
    if is_table {
        return None;
    }
    let counts = LOGS.map(|(_, pattern)| count(pattern));
    // Stack traces may be most of a log's lines.
    let most = counts.into_iter().max().filter(|&most| most > 0 && most * 4 >= lines.len())?;
    LOGS.into_iter().zip(counts).find(|(_, count)| count * 10 >= most * 9).map(|(log, _)| log)
}

/// Variants of `pattern` that also take an id out of the message, as from `job 17` or `order_id=A102`.
pub(super) fn with_ids(pattern: &str, columns: &[Column]) -> Vec<String> {
    let labelled = Regex::new(r"\b([A-Za-z][A-Za-z_]+)[ =:#]+([\w-]*\d[\w-]*)").expect("valid");
    let mut ids = BTreeMap::<_, BTreeSet<_>>::new();
    let messages = columns.iter().filter(|it| it.name == MESSAGE).flat_map(|it| &it.values);
    for found in messages.take(10 * EXAMINED_LINES).flat_map(|(text, _)| labelled.captures_iter(text)) {
        let (_, [label, id]) = found.extract();
        ids.entry(label).or_default().insert(id);
    }
    let mut labels = Vec::from_iter(ids.into_iter().filter(|(label, ids)| {
        ids.len() > 1 && !pattern.contains(&format!("<{label}>")) && !label.chars().all(char::is_uppercase)
    }));
    labels.sort_by_key(|(_, ids)| Reverse(ids.len()));
    let with_id = |label| {
        pattern.replace(REST, &format!(r"(?P<message>.*?\b{label}[ =:#]+(?P<{label}>[\w-]*\d[\w-]*).*)"))
    };
    labels.into_iter().take(3).map(|(label, _)| with_id(label)).collect()
}
