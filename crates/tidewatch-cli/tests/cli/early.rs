//! Many ends of one key that come before its start.

use std::collections::BTreeMap;
use std::io::Write;

use crate::support::{Sandbox, eventually};

const RULE: &str = "--key id --time at --start type=create --end type=pay --within 1s --workers 1";

/// The records are numbered in the order in which they come.
fn payments(seconds: impl Iterator<Item = u64>) -> String {
    let line = |(number, second)| {
        format!("{{\"id\":\"a\",\"type\":\"pay\",\"n\":\"{number:05}\",\"at\":{}}}\n", 1_700_000_000 + second)
    };
    seconds.enumerate().map(line).collect()
}

fn outcomes(input: &str, options: &str) -> Vec<(String, Option<usize>)> {
    let run = Sandbox::new().pipe(input.as_bytes(), &format!("deadline - {RULE} {options}"));
    let brief = |line: &serde_json::Value| {
        (
            line["outcome"].as_str().unwrap().to_owned(),
            line["event"]["n"].as_str().map(|n| n.parse().unwrap()),
        )
    };
    run.lines().iter().map(brief).collect()
}

#[test]
fn they_expire_and_follow_the_start_in_order() {
    let start = r#"{"id":"a","type":"create","at":1700000150}"#;
    let outcome = |number| match number {
        ..150 => ("unmatched".to_owned(), Some(number)),
        150 => ("completed".to_owned(), None),
        _ => ("duplicate".to_owned(), Some(number)),
    };
    let input = payments((0..300).map(|number| number / 3)) + start;
    assert_eq!(outcomes(&input, "--remember 100s"), Vec::from_iter((0..300).map(outcome)));
}

#[test]
fn late_ones_take_their_places_by_time_and_then_by_arrival() {
    let seconds =
        Vec::from_iter((0..200).map(|number| number / 5).chain((0..200).rev().map(|number| number / 7)));
    let mut numbers = Vec::from_iter(0..seconds.len());
    numbers.sort_by_key(|&number| seconds[number]);
    let expected = Vec::from_iter(numbers.into_iter().map(|number| ("unmatched".to_owned(), Some(number))));
    assert_eq!(outcomes(&payments(seconds.into_iter()), "--follow --max-delay 0s"), expected);
}

#[test]
fn one_more_writes_little() {
    let (sandbox, count) = (Sandbox::new(), 5_000);
    let run = |seconds: std::ops::Range<u64>| {
        let command = format!("deadline - --follow {RULE} --max-delay 0s --grace 0s --state state");
        let (mut job, applied) = (sandbox.command(&command).spawn().unwrap(), seconds.end);
        job.stdin.as_mut().unwrap().write_all(payments(seconds).as_bytes()).unwrap();
        eventually(|| {
            let stored = sandbox.run("inspect state").stdout.replace(',', "");
            stored.contains(&format!("`deadline`: {applied} records")) && stored.contains("; 0 held records")
        });
        assert!(job.wait_with_output().unwrap().status.success());
        let files = std::fs::read_dir(sandbox.path("state")).unwrap().map(Result::unwrap);
        BTreeMap::from_iter(files.map(|file| (file.file_name(), file.metadata().unwrap().len())))
    };
    let before = run(0..count);
    let new = run(count..count + 1).into_iter().filter(|file| !before.contains_key(&file.0));
    let (written, stored) = (new.map(|file| file.1).sum::<u64>(), before.values().sum::<u64>());
    assert!(written < stored / 10, "{written} of {stored}");
}
