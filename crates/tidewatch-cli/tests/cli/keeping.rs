//! `--keep` bounds all that leaves a job.

use serde_json::json;

use crate::support::{Run, Sandbox};

const RULE: &str = "--key id --time at --start type=create --end type=pay --within 30m";
const CARD: &str = "0000-1111-2222";

#[track_caller]
fn assert_hidden(run: &Run) {
    assert!(!run.stdout.contains(CARD) && !run.stderr.contains(CARD), "{}{}", run.stdout, run.stderr);
}

#[test]
fn a_reject_has_its_position_and_only_the_kept_fields() {
    let input = format!(
        "id,type,at,card\na,create,1772359200,\na,pay,1772359260,\nb,create,soon,{CARD}\nc,create,{CARD},\nd,create,1,x,{CARD}\n"
    );
    let sandbox = Sandbox::new().with("in", &input);
    for options in ["in", "in --format csv", "in --only completed", "- --follow"] {
        let run = sandbox.pipe(input.as_bytes(), &format!("deadline {options} {RULE} --keep id"));
        assert_eq!(run.status, 3, "{}", run.stderr);
        assert_hidden(&run);
    }
    let lines = sandbox.run(&format!("deadline in {RULE} --keep id --only rejected")).lines();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| json!([line["position"]["line"], line["raw"]]))),
        [json!([4, r#"{"id":"b"}"#]), json!([5, r#"{"id":"c"}"#]), json!([6, null])]
    );
}

#[test]
fn a_message_about_options_that_do_not_fit_shows_no_other_field() {
    let sandbox = Sandbox::new()
        .with("table", format!("id,type,at\na,{CARD},1772359200\n"))
        .with("log", format!("paid by {CARD} today\n"))
        .with("job.toml", "[source.s]\ninput='table'\nkey='id'\ntime='at'\nkeep='id'\n[silence.r]\nwhere='type=up'\nwithin='1m'");
    let pattern = "--pattern '(?P<id>.) (?P<type>.) (?P<at>.)$'";
    for input in ["table", "log", &format!("log {pattern}")] {
        let run = sandbox.run(&format!("deadline {input} {RULE} --keep id"));
        assert_eq!(run.status, 2, "{}", run.stderr);
        assert_hidden(&run);
    }
    let check = sandbox.run("check job.toml");
    assert!(check.stdout.contains("are not shown"), "{}", check.stdout);
    assert_hidden(&check);
}

#[test]
fn a_card_in_the_time_column_does_not_show_as_a_reject_s_time() {
    let rows = "id,type,at\na,create,2026-03-01 10:00\na,pay,2026-03-01 10:01\nb,create,4539578763621486\n";
    let rule = "--key id --time at --start type=create --end type=pay --within 30m --keep id";
    let run = Sandbox::new().with("in.csv", rows).run(&format!("deadline in.csv {rule}"));
    let reject = run.lines().into_iter().find(|line| line["outcome"] == "rejected").unwrap();
    assert!(reject["time"].is_null() && !run.stderr.contains("2113"), "{reject}{}", run.stderr);
}

#[test]
fn whole_records_break_ties_whether_or_not_a_line_shows_the_ends() {
    let note = "n".repeat(60);
    let rows = [("z", "create", 0, 1), ("y", "create", 0, 2), ("x", "pay", 9, 4), ("w", "pay", 9, 3)];
    let rows =
        rows.map(|(first, kind, at, n)| format!("{first},a,{kind},{},{n}{note}\n", 1_772_359_200 + at));
    let sandbox = Sandbox::new().with("in", format!("first,id,type,at,note\n{}", rows.concat()));
    let shown = |only: &str| {
        let lines = sandbox.run(&format!("deadline in {RULE} --keep note --only {only}")).lines();
        lines.iter().map(|line| &line["event"]["note"].as_str().unwrap()[..1]).collect::<String>()
    };
    assert_eq!((shown("completed").as_str(), shown("completed,duplicate").as_str()), ("2", "124"));
}
