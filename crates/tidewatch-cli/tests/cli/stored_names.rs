//! Checkpoints and metrics go by the names of operators, side outputs and counters, so those must never change.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Sandbox;

const RECORDS: &str = "id,type,at\na,create,1700000000\na,pay,1700000001\nb,create,1700000002\nc,create,1700000003\n\
                       c,cancel,1700000004\nc,pay,1700000005\nd,create,soon\ne,other,1700009000\n";

/// Each named operator's id, followed by its side outputs, counters and gauges, as the stopped job's status has them.
fn names(sandbox: &Sandbox) -> Vec<String> {
    let status: Value = serde_json::from_str(&sandbox.read("state/status")).unwrap();
    let describe = |operator: &Value| {
        let id = operator["id"].as_str().filter(|id| !id.contains(" after "))?;
        let maps = ["/totals/side_outputs", "/counts/counters", "/counts/gauges"];
        let names =
            maps.into_iter().flat_map(|map| operator.pointer(map).unwrap().as_object().unwrap().keys());
        Some(format!("{id}: {}", Vec::from_iter(BTreeSet::from_iter(names.cloned())).join(", ")))
    };
    status["status"]["operators"].as_array().unwrap().iter().filter_map(describe).collect()
}

#[test]
fn a_finite_command_keeps_its_names() {
    let sandbox = Sandbox::new().with("in", RECORDS);
    let rule = "--key id --time at --start type=create --end type=pay --cancel type=cancel --within 30m";
    sandbox.run(&format!("deadline in {rule} --per-case --state state --output out"));
    let expected = [
        "input: ",
        "sift: rejects",
        "deadline: after_cancel, cancelled, completed, completed_late, open cases, timed_out, took: up to 1s",
        "cases: after_cancel, completed, completed_late, timed_out",
        "output: ",
        "rejects: ",
    ];
    assert_eq!(names(&sandbox), expected);
}

#[test]
fn a_live_job_file_keeps_its_names() {
    let job = r#"
        state = "state"
        source.shop = { input = "-", follow = true, key = "id", time = "at" }
        deadline.unpaid = { start.where = "type=create", end.where = "type=pay", within = "30m" }
        silence.quiet = { within = "10m" }
        output.all = { to = "out" }
    "#;
    let sandbox = Sandbox::new().with("job.toml", job);
    // One record can't move event time that far ahead, so the last comes many times.
    let records = RECORDS.to_owned() + &"e,other,1700009001\n".repeat(20);
    sandbox.pipe(records.as_bytes(), "run job.toml");
    let expected = [
        "input shop: ",
        "sift shop: events quiet/shop, events unpaid/shop, records rejected quiet, records rejected unpaid, \
             records skipped unpaid, records used quiet, records used unpaid, rejects quiet/shop, rejects \
             unpaid/shop, stalls quiet/shop, stalls unpaid/shop",
        "deadline unpaid: completed, open cases, timed_out, took: up to 1s, took: up to 2s",
        "silence quiet: silent, silent keys",
        "output all (a file): ",
    ];
    assert_eq!(names(&sandbox), expected);
}
