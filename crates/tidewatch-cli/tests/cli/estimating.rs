//! `tidewatch estimate`.

use serde_json::Value;

use crate::support::Sandbox;

const RULE: &str = "--key id --time at --start type=create --end type=pay --within 30m";

/// An order a second. Four in five are paid after five minutes, so one is open for ten on average.
fn orders(seconds: u64) -> String {
    let rows = (0..seconds).map(|second| {
        let at = 1_700_000_000 + second;
        let paid =
            second.checked_sub(300).filter(|order| order % 5 > 0).map(|order| format!("o{order},pay,{at}\n"));
        format!("o{second},create,{at}\n{}", paid.unwrap_or_default())
    });
    "id,type,at\n".to_owned() + &rows.collect::<String>()
}

fn estimate(sample: String, options: &str) -> (Value, String) {
    let run = Sandbox::new().with("in", sample).run(&format!("estimate {options} in --json"));
    (serde_json::from_str(&run.stdout).expect(&run.stderr), run.stderr)
}

#[track_caller]
fn assert_near(figure: &Value, expected: f64) {
    assert!((figure.as_f64().unwrap() / expected - 1.0).abs() < 0.03, "{figure} is not about {expected}");
}

#[test]
fn pending_keys_are_the_rate_of_starts_times_the_mean_wait() {
    let (found, warnings) =
        estimate(orders(20_000), &format!("deadline {RULE} --rate 1800 --remember 1h --memory 64G"));
    assert_near(&found["pending_keys"], 1_000.0 * 600.0);
    assert_near(&found["remembered_keys"], 1_000.0 * 3_600.0);
    assert_eq!(
        (&found["spills"], &found["is_upper_bound"], warnings.as_str()),
        (&false.into(), &false.into(), "")
    );
}

#[test]
fn a_sample_shorter_than_the_limit_and_a_budget_that_is_too_small_are_both_said() {
    let (found, warnings) = estimate(orders(1_200), &format!("deadline {RULE} --rate 96000/m --memory 1G"));
    assert_eq!(found["memory_bytes"], 1_000_000_000);
    assert_near(&found["pending_keys"], 1_000.0 * 600.0);
    assert!(
        warnings.contains("shorter than the limit") && warnings.contains("give --memory 2"),
        "{warnings}"
    );
}

#[test]
fn only_pending_keys_that_do_not_fit_would_stop_the_job() {
    for (memory, says) in [("1G", "would forget closed keys early"), ("16M", "would stop for want of memory")]
    {
        let (_, warnings) =
            estimate(orders(4_000), &format!("deadline {RULE} --rate 9000 --memory {memory}"));
        assert!(warnings.contains(says), "{warnings}");
    }
}

#[test]
fn senders_grow_with_the_rate() {
    let beats = (0..10_000).map(|beat| format!("s{},{}\n", beat % 100, 1_700_000_000 + beat / 10));
    let (found, _) = estimate(
        "id,at\n".to_owned() + &beats.collect::<String>(),
        "silence --key id --time at --within 1m --rate 500",
    );
    assert_near(&found["pending_keys"], 5_000.0);
}

#[test]
fn ends_with_no_start_are_counted_unless_the_sample_only_began_too_late_for_them() {
    let options = format!("deadline {RULE} --rate 1000 --remember 1h");
    let strays = (0..20_000).map(|second| format!("x{second},pay,{}\n", 1_700_000_000 + second));
    assert_near(
        &estimate(orders(20_000) + &strays.collect::<String>(), &options).0["unmatched_keys"],
        3_600_000.0 / 2.8,
    );
    let later: Vec<_> = orders(20_000).lines().skip(2_000).map(|line| format!("{line}\n")).collect();
    assert_eq!(estimate("id,type,at\n".to_owned() + &later.concat(), &options).0["unmatched_keys"], 0);
}

#[test]
fn senders_that_come_and_go_pile_up_for_as_long_as_they_are_remembered() {
    for records in [2_000, 8_000] {
        let beats = (0..records).map(|beat| format!("s{},{}\n", beat / 5, 1_700_000_000 + beat));
        let (sample, rule) = (
            "id,at\n".to_owned() + &beats.collect::<String>(),
            "silence --key id --time at --within 1m --rate 1000",
        );
        assert_near(
            &estimate(sample.clone(), &format!("{rule} --remember 1d")).0["remembered_keys"],
            200.0 * 86_400.0,
        );
        let (found, warnings) = estimate(sample, rule);
        assert_near(&found["growth_keys_a_day"], 200.0 * 86_400.0);
        assert!(warnings.contains("kept for ever"), "{warnings}");
    }
}

#[test]
fn what_cannot_be_estimated_is_refused() {
    let sandbox = Sandbox::new().with("in", "id,type,at\na,create,1700000000\na,pay,1700000000\n");
    sandbox.run(&format!("estimate deadline in {RULE}")).assert_stopped(2, "give --rate");
    sandbox.run(&format!("estimate deadline in {RULE} --rate 0")).assert_stopped(2, "a number above 0");
    sandbox
        .run(&format!("estimate deadline kafka://127.0.0.1:1/t {RULE}"))
        .assert_stopped(2, "a sample is a file");
}
