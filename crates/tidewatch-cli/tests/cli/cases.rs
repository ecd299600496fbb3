//! Runs `cases.toml`.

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
}

#[test]
fn every_case_gives_its_outcomes() {
    let cases: BTreeMap<String, Case> = toml::from_str(include_str!("cases.toml")).unwrap();
    assert!(cases.len() > 30);
    for (title, case) in cases {
        let name = case.name.as_deref().unwrap_or("in.csv");
        let run = Sandbox::new().with(name, &case.input).run(&case.args.replace("{}", name));
        assert!(
            run.status == case.status && run.stderr.contains(&case.says),
            "{title}: {} {}",
            run.status,
            run.stderr
        );
        let dated = |line: &str| {
            let (what, time) = line.rsplit_once(' ').unwrap();
            format!("{what} {}{time}Z", if time.contains('T') { "" } else { "2026-03-01T" })
        };
        let mut expected: Vec<_> = case.expect.lines().map(dated).collect();
        expected.sort();
        assert_eq!(run.outcomes(), expected, "{title}");
        assert_eq!(run.lines().len() - expected.len(), case.rejected, "{title}");
    }
}
