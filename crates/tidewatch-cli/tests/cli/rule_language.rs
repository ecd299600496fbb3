//! The rule language where a table of cases won't do: large inputs, CSV output, `check`, and resuming.

use crate::support::Sandbox;

const TICKETS: &str =
    "id,what,sum,at\na,open,1.50,2026-03-02 10:00\na,pay,1,2026-03-02 10:01\na,hold,,2026-03-02 10:50\n";
const JOB: &str = r#"state = "state"
[source.desk]
input = "in.csv"
key = "id"
time = "at"
time_zone = "Asia/Tokyo"
[deadline.unsolved]
start = "(what = 'open' and sum > 1)"
end = "what=pay"
pause = "what=hold"
amount = "sum"
within = "1h"
warn = ["15m"]
hours = "Mon-Fri 09:00-17:00"
[silence.nightly]
schedule = "30 2 * * *"
within = "1h"
[output.all]
to = "out.csv"
"#;

#[test]
fn an_array_inside_an_object_may_be_larger_than_a_record() {
    let note = "x".repeat(1_000);
    let items = Vec::from_iter(
        (0..24_000).map(|it| format!(r#"{{"id":"k","at":{},"note":"{note}"}}"#, 1_700_000_000 + it)),
    );
    let run = |rest: &str| {
        let text = format!(r#"{{"links":[{{"rel":"next"}}],"data":{{"rows":[{}]{rest}"#, items.join(","));
        Sandbox::new().with("in", text).run("silence in --key id --time at --within 1s")
    };
    let whole = run(r#"},"count":1}"#);
    assert!(whole.status == 0 && whole.stderr.contains("24,000 records"), "{}", whole.stderr);
    run(r#","more":[{"id":"k","at":1}]}}"#).assert_stopped(1, "another of its arrays");
    run(r#"}} {"page":2}"#).assert_stopped(1, "not just the end of that object");
}

#[test]
fn csv_has_a_column_for_each_member_that_the_rules_can_give() {
    let sandbox = Sandbox::new().with("in.csv", TICKETS).with("job.toml", JOB);
    assert_eq!(sandbox.run("run job.toml").status, 0);
    let written = sandbox.read("out.csv");
    assert!(written.lines().next().unwrap().ends_with(",left_seconds,paused,amount,received"), "{written}");
    for (outcome, cells) in
        [("partial", ",,,1.50,1"), ("due_soon", ",900,,1.50,1"), ("open", ",600,true,1.50,1")]
    {
        assert!(
            written.lines().any(|row| row.starts_with(outcome) && row.ends_with(cells)),
            "{outcome}: {written}"
        );
    }
}

#[test]
fn check_shows_expressions_and_deadlines_and_whether_the_file_fits_the_state() {
    let sandbox = Sandbox::new().with("in.csv", TICKETS).with("job.toml", JOB);
    let first = sandbox.run("check job.toml").stdout;
    for part in [
        "sum > 1)` gives false for 2, true for 1",
        "1h of counted time from",
        "02:30:00 JST, and due by",
        "there is none yet",
    ] {
        assert!(first.contains(part), "{part}: {first}");
    }
    assert_eq!(sandbox.run("run job.toml").status, 0);
    assert!(sandbox.run("check job.toml").stdout.contains("this file fits it"));
    for (from, to, says) in [
        ("17:00", "18:00", "job.toml:14: rule unsolved, source desk: `hours` is"),
        ("output.all", "output.new", "the output all"),
    ] {
        std::fs::write(sandbox.path("job.toml"), JOB.replace(from, to)).unwrap();
        let (checked, ran) = (sandbox.run("check job.toml"), sandbox.run("run job.toml --overwrite"));
        assert!(checked.status == 2 && checked.stdout.contains(says), "{}", checked.stdout);
        assert_eq!(ran.status, 2, "{}", ran.stderr);
    }
}
