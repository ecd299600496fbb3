//! Describes a monitor's operators before the job is built, so that its metrics exist from the first scrape.

use tidewatch::observe::{OperatorKind, OperatorStatus};

use super::dataflow::{per_case_id, rule_id};
use crate::decode::Disposition;
use crate::outcome::{DurationBucket, Outcome};
use crate::rule::{AFTER_CANCEL, OPEN_CASES, SILENT_KEYS};
use crate::source::{DISPATCHER_ID, SOURCE_ID};
use crate::spec::{JobSpec, Rule, RuleOptions};
use crate::watch::{operator_id, watch_name};

impl JobSpec {
    /// The job's sources and functions, each with a 0 for every counter and gauge that it may use.
    pub fn idle_operators(&self) -> Vec<OperatorStatus> {
        let mut operators = Vec::new();
        for source in &self.sources {
            for rule in self.rules.iter().filter(|rule| rule.rule.reads(&source.name)) {
                // A live source is read once, and a finite one once for each rule.
                let name =
                    if source.is_live() { source.name.clone() } else { watch_name(&rule.name, &source.name) };
                let mut dispatcher =
                    OperatorStatus::idle(&operator_id(DISPATCHER_ID, &name), OperatorKind::Function);
                let dispositions = Disposition::ALL.into_iter().filter(|_| source.is_live());
                dispatcher.totals.counters = dispositions.map(|it| (it.counter(&rule.name), 0)).collect();
                let source = OperatorStatus::idle(&operator_id(SOURCE_ID, &name), OperatorKind::Source);
                operators.extend([source, dispatcher]);
            }
        }
        operators.extend(self.rules.iter().flat_map(of_rule));
        operators
    }
}

fn of_rule(rule: &RuleOptions) -> Vec<OperatorStatus> {
    let keyed = |id: String, outcomes: &[Outcome], more: &[&str]| {
        let decided = outcomes.iter().filter(|it| **it != Outcome::Rejected && !it.is_about_input());
        let mut operator = OperatorStatus::idle(&id, OperatorKind::Keyed);
        let names = decided.map(|it| it.name()).chain(more.iter().copied());
        operator.totals.counters = names.map(|name| (name.to_owned(), 0)).collect();
        operator
    };
    let (mut operator, gauge) = match rule.rule {
        Rule::Deadline(_) => {
            let more =
                Vec::from_iter(DurationBucket::all().map(DurationBucket::counter).chain([AFTER_CANCEL]));
            (keyed(rule_id(rule), Outcome::OF_DEADLINE, &more), OPEN_CASES)
        }
        Rule::Silence(_) => (keyed(rule_id(rule), Outcome::OF_SILENCE, &[]), SILENT_KEYS),
    };
    operator.counts.gauges.insert(gauge.to_owned(), 0);
    let cases = rule.rule.is_per_case().then(|| keyed(per_case_id(rule), Outcome::OF_CASES, &[AFTER_CANCEL]));
    [operator].into_iter().chain(cases).collect()
}
