//! Ends that are rejected, wherever they are in the input.

use crate::support::Sandbox;

const RULE: &str = "--key id --time at --start type=create --end type=pay --cancel type=void --within 30m";
const THEN: u64 = 1_700_000_000;

/// Each key of `a` to `g` has an end or a cancel that is rejected for another reason. `z` has none.
fn orders(fillers: u64) -> Vec<u8> {
    let record =
        |id: &str, kind: &str, at: u64| format!("{{\"id\":\"{id}\",\"type\":\"{kind}\",\"at\":{at}}}\n");
    let mut text = Vec::from_iter(
        "abcdefgz".chars().flat_map(|id| record(&id.to_string(), "create", THEN).into_bytes()),
    );
    text.extend(b"{\"id\":\"f\",\"type\":\"pay\",\"at\":1700000060,\"note\":\"caf\xe9\"}\n");
    text.extend((0..fillers).flat_map(|filler| record("x", "view", THEN + filler).into_bytes()));
    let rejected = r#"{"id":"a","type":"pay","at":"soon"}
{"id":"b","type":"void"}
{"id":"c","type":"pay","at":{"seconds":1}}
{"id":"d","type":"pay","at":"2999-01-01T00:00:00Z"}
{"id":"e","type":"pay","at":0}
{"id":"g","type":"pay","at":"2023-11-
"#;
    text.extend(
        rejected.bytes().chain((0..4).flat_map(|_| record("x", "view", THEN + 200_000).into_bytes())),
    );
    text
}

fn expected() -> Vec<String> {
    let line =
        |id| format!("{} {id} 2023-11-14T22:43:20.000Z", if id == 'z' { "timed_out" } else { "undecided" });
    "zabcdefg".chars().map(line).collect()
}

#[test]
fn an_end_that_is_rejected_many_blocks_after_its_deadline_leaves_the_case_undecided() {
    let sandbox = Sandbox::new().with("in", orders(100_000));
    for options in ["--workers 1", "--workers 3", "--per-case"] {
        let run = sandbox.run(&format!("deadline in {RULE} {options}"));
        assert_eq!((run.status, run.outcomes()), (3, expected()), "{options}");
        assert!(run.stderr.contains("1 timed_out, 7 undecided"), "{}", run.stderr);
    }
}

#[test]
fn a_live_job_decides_alike_and_says_when_no_output_takes_undecided() {
    let run = |only| Sandbox::new().pipe(&orders(100), &format!("deadline - --follow {RULE} {only}"));
    assert_eq!(run("").outcomes(), expected());
    let filtered = run("--only timed_out");
    assert_eq!(filtered.outcomes(), expected()[..1]);
    assert!(filtered.stderr.contains("add undecided to --only"), "{}", filtered.stderr);
}
