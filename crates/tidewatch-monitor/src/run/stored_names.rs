//! Pins the field and variant names of what the monitors store. Each value must be read, and written back as it was.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::event::Event;
use crate::outcome::{Decision, Details, Outcome};
use crate::resume::StoredJob;
use crate::rule::{Case, RetentionSettings, Series, SilenceSettings};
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
        {"Closed": {TERM, "ended": false, "detail": {"StartRecord": "{}"}}},
        {"Closed": {TERM, "ended": false, "detail": {"LateCancel": {"time": 3}}}},
        {"Closed": {TERM, "ended": true, "detail": {"LateEnd": {"time": 3, "after": "TimedOut"}}}},
        {"WithRejectedEnds": {"count": 0, "refused": true, "case": null}},
        {"WithRejectedEnds": {"count": 1, "case": {"Undecided": {TERM}}}}]"#;
    let cases = cases.replace("OPEN", r#"{TERM, "event": "{}"}"#);
    assert_round_trip::<Vec<Case>>(&cases.replace("TERM", r#""term": {"start": 1, "deadline": 2}"#));
    assert_round_trip::<Vec<Series>>(
        r#"[{"Alive": {"gap": {"last_seen": 1, "deadline": 2}, "event": "{}"}}, {"Awaited": {"deadline": 2}},
        {"Silent": {"gap": {"last_seen": 1, "deadline": 2}}}, {"NeverSeen": {"deadline": 2}}, "Forgotten"]"#,
    );
    assert_round_trip::<tidewatch_http::Posted>(r#"{"body": [123, 125], "is_refused": true}"#);
    assert_round_trip::<RetentionSettings>(r#"{"remember": {"secs": 1, "nanos": 0}, "keep": ["a"]}"#);
    assert_round_trip::<Decision>(
        r#"{"outcome": "TimedOut", "key": "k", "time": 2, "since": 1, "is_of_silence": false, "is_final": false,
        "deadline": 2, "event": "{}", "quiet": true, "late": true, "in_time": true, "after_cancel": true}"#,
    );
    assert_round_trip::<Vec<Outcome>>(r#"["Completed", "CompletedLate", "Cancelled", "Undecided", "Open"]"#);
    assert_round_trip::<Vec<Event>>(
        r#"[{"kind": "Start", "limit_shift_s": 5, "deadline": 2, "text": ["", "raw", "{}"]},
        {"kind": "End", "basis": "AlsoStart", "deadline": 2, "text": ["", "", "{}"]},
        {"kind": "End", "basis": "Refused", "deadline": 2, "text": ["", "", ""]},
        {"kind": "End", "basis": "Rejected", "deadline": 2, "text": ["", "", ""]},
        {"kind": "SignOfLife", "basis": "WatchBegins", "deadline": 2, "text": ["", "", ""]}]"#,
    );
}

#[test]
fn the_state_of_clocks_amounts_and_expected_keys_keeps_its_names() {
    let assert_kept =
        |check: fn(&str), json: &str| check(&json.replace("SECOND", r#"{"secs": 1, "nanos": 0}"#));
    assert_kept(
        assert_round_trip::<Vec<Case>>,
        r#"[{"WithProgress": {"case": {"Cancelled": {"term": {"start": 1, "deadline": 2}}}, "progress": {"start_record": "{}",
        "balance": {"amount": "0.80", "received": "0.1", "ends": [[1, 2]]}, "clock": {"deadline": 2, "running_since": 1,
        "pause": {"since": 1, "left": SECOND}, "paused_for": SECOND, "unpaired_resume": 1, "unpaired_pause": 1, "warning": SECOND}}}},
        {"Early": [{"time": 1, "kind": "End", "event": "{}", "payload": {"Amount": {"amount": "1", "record_hash": 2}}}]}]"#,
    );
    assert_round_trip::<Vec<Series>>(
        r#"[{"Delisted": {"at": 1}}, {"NeverSeen": {"deadline": 2, "is_reminded": true}}]"#,
    );
    assert_kept(
        assert_round_trip::<Series>,
        r#"{"Expected": {"row": {"limit": SECOND}, "series": {"Silent": {"gap": {"last_seen": 1, "deadline": 2}, "event": "{}", "is_reminded": true}}}}"#,
    );
    assert_kept(
        assert_round_trip::<SilenceSettings>,
        r#"{"remember": null, "keep": null, "remind": SECOND, "list_as_of": 1}"#,
    );
    assert_kept(
        assert_round_trip::<Vec<Event>>,
        r#"[{"kind": "Extend", REST}, {"kind": "Pause", REST}, {"kind": "Resume", REST},
        {"kind": "SignOfLife", "basis": "Listed", "payload": {"Limit": SECOND}, REST},
        {"kind": "SignOfLife", "basis": "Delisted", "payload": {"NextBy": 1}, REST}]"#
            .replace("REST", r#""deadline": 2, "text": ["", "", "{}"]"#)
            .as_str(),
    );
    assert_kept(
        assert_round_trip::<(Details, Vec<Outcome>)>,
        r#"[{"left": SECOND, "amount": "1", "received": "1", "paused": true, "never_seen": true, "counted": SECOND, "overdue": SECOND},
        ["Partial", "Reopened"]]"#,
    );
}

#[test]
fn the_attachment_and_the_positions_keep_their_names() {
    assert_round_trip::<StoredJob>(
        r#"{"version": 3, "purpose": "p", "optional_columns": {}, "outputs": ["o"], "first_start": 1, "watches": {"": {"source": "", "until": 1,
        "identity": {"fixed": {}, "within": null, "remember": null, "changeable": {"a": "b"}}, "opens_from": 1, "ends_kept_from": 1,
        "first_conditions": {}, "survey": {"wall_clock": 1, "partitions": 2, "revision": "Second",
        "inputs": [{"name": "in", "full_name": "/in", "size": 1, "fingerprint": 1, "modified": 1}]}}}}"#,
    );
    assert_round_trip::<BlockPosition>(
        r#"{"next_block": 1, "searched": 1, "tallies": {"0": {"used": 1, "skipped": 1, "rejected": 1,
        "after_until": 1, "span": [1, 2], "repeated_local_times": 1, "skipped_local_times": 1, "matched": 3}}}"#,
    );
}
