//! Runs `cases.toml` and `rules.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::support::Sandbox;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    args: String,
    name: Option<String>,
    input: String,
    expect: String,
    status: i32,
    rejected: usize,
    says: String,
    files: BTreeMap<String, String>,
    /// Text that standard output must have.
    shows: Vec<String>,
}

#[test]
fn every_case_gives_its_outcomes() {
    run_all(include_str!("cases.toml"));
}

#[test]
fn every_case_of_the_rule_language_gives_its_outcomes() {
    run_all(include_str!("rules.toml"));
}

fn run_all(cases: &str) {
    let cases: BTreeMap<String, Case> = toml::from_str(cases).unwrap();
    assert!(cases.len() > 30);
    for (title, case) in cases {
        let name = case.name.as_deref().unwrap_or("in.csv");
        let sandbox =
            case.files.iter().fold(Sandbox::new(), |sandbox, (name, text)| sandbox.with(name, text));
        let run = sandbox.with(name, &case.input).run(&case.args.replace("{}", name));
        assert!(
            run.status == case.status && run.stderr.contains(&case.says),
            "{title}: {} {}",
            run.status,
            run.stderr
        );
        let dated = |line: &str| {
            let (what, time) = line.rsplit_once(' ').unwrap();
            let seconds = if time.matches(':').count() == 1 { ":00.000" } else { "" };
            format!("{what} {}{time}{seconds}Z", if time.contains('T') { "" } else { "2026-03-01T" })
        };
        let mut expected: Vec<_> = case.expect.lines().map(dated).collect();
        expected.sort();
        case.shows
            .iter()
            .for_each(|text| assert!(run.stdout.contains(text), "{title}: {text} in {}", run.stdout));
        assert_eq!(run.outcomes(), expected, "{title}");
        assert_eq!(run.lines().len() - expected.len(), case.rejected, "{title}");
    }
}
