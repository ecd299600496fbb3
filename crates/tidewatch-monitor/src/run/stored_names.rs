//! Pins the field and variant names of what the monitors store. Each value must be read, and written back as it was.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::event::Event;
use crate::outcome::{Decision, Outcome};
use crate::resume::StoredJob;
use crate::rule::{Case, RetentionSettings, Series};
use crate::source::BlockPosition;

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(json: &str) {
    let written = serde_json::to_value(serde_json::from_str::<T>(json).unwrap()).unwrap();
    assert_eq!(written, serde_json::from_str::<Value>(json).unwrap());
}

#[test]
fn the_rules_state_keeps_its_names() {
    let cases = r#"[{"Early": [{"time": 1, "kind": "Cancel", "event": "{}"}]}, {"Waiting": OPEN}, {"Overdue": OPEN},
        {"Contested": [OPEN, []]}, {"Closed": {TERM, "ended": true}}, {"Cancelled": {TERM}},
        {"WithRejectedEnds": {"count": 1, "case": {"Undecided": {TERM}}}}]"#;
    let cases = cases.replace("OPEN", r#"{TERM, "event": "{}"}"#);
    assert_round_trip::<Vec<Case>>(&cases.replace("TERM", r#""term": {"start": 1, "deadline": 2}"#));
    assert_round_trip::<Vec<Series>>(
        r#"[{"Alive": {"gap": {"last_seen": 1, "deadline": 2}, "event": "{}"}}, {"Awaited": {"deadline": 2}},
        {"Silent": {"gap": {"last_seen": 1, "deadline": 2}}}, {"NeverSeen": {"deadline": 2}}, "Forgotten"]"#,
    );
    assert_round_trip::<RetentionSettings>(r#"{"remember": {"secs": 1, "nanos": 0}, "keep": ["a"]}"#);
    assert_round_trip::<Decision>(
        r#"{"outcome": "TimedOut", "key": "k", "time": 2, "since": 1, "is_of_silence": false, "is_final": false,
        "deadline": 2, "event": "{}", "quiet": true, "late": true, "in_time": true, "after_cancel": true}"#,
    );
    assert_round_trip::<Vec<Outcome>>(r#"["Completed", "CompletedLate", "Cancelled", "Undecided", "Open"]"#);
    assert_round_trip::<Vec<Event>>(
        r#"[{"kind": "Start", "limit_shift_s": 5, "deadline": 2, "text": ["", "raw", "{}"]},
        {"kind": "End", "basis": "AlsoStart", "deadline": 2, "text": ["", "", "{}"]},
        {"kind": "End", "basis": "Rejected", "deadline": 2, "text": ["", "", ""]},
        {"kind": "SignOfLife", "basis": "WatchBegins", "deadline": 2, "text": ["", "", ""]}]"#,
    );
}

#[test]
fn the_attachment_and_the_positions_keep_their_names() {
    assert_round_trip::<StoredJob>(
        r#"{"version": 3, "purpose": "p", "optional_columns": {}, "watches": {"": {"source": "", "until": 1,
        "identity": {"fixed": {}, "within": null, "remember": null}, "opens_from": 1, "ends_kept_from": 1,
        "first_conditions": {}, "survey": {"wall_clock": 1, "partitions": 2, "revision": "Second",
        "inputs": [{"name": "in", "full_name": "/in", "size": 1, "fingerprint": 1, "modified": 1}]}}}}"#,
    );
    assert_round_trip::<BlockPosition>(
        r#"{"next_block": 1, "searched": 1, "tallies": {"0": {"used": 1, "skipped": 1, "rejected": 1,
        "after_until": 1, "span": [1, 2], "repeated_local_times": 1, "skipped_local_times": 1, "matched": 3}}}"#,
    );
}
