//! Compares each scenario's outputs with Flink's, also through spilling, restarts and rescaling.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::Deserialize;
use tidewatch::connector::ListSource;
use tidewatch::*;

use crate::runner::{Disruptions, OutputSinks, build, run_scenario};
use crate::scenario::{Action, Element, Kind, Outputs, Scenario, Step};

#[derive(Deserialize)]
struct TestVector {
    #[serde(flatten)]
    scenario: Scenario,
    expected: Outputs,
}

fn test_vectors(kind: &str, count: usize) -> Vec<TestVector> {
    let path = format!("{}/tests/vectors/{kind}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let all = Vec::from_iter(
        std::fs::read_to_string(path).unwrap().lines().map(|it| serde_json::from_str(it).unwrap()),
    );
    assert_eq!(all.len(), count);
    all
}

/// Two restarts, whose steps and worker counts are derived from the scenario's id and the seed. Odd seeds spill too.
fn disruptions(scenario: &Scenario, seed: usize) -> Disruptions {
    let below = |limit: usize, salt| {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((&scenario.id, seed, salt)) as usize % limit
    };
    let restarts = [0, 2].map(|salt| Some((below(scenario.steps.len(), salt), 1 + below(4, salt + 1))));
    Disruptions { spills: seed % 2 == 1, restarts }
}

fn agrees_with_flink(kind: &str, count: usize) {
    for TestVector { scenario, expected } in test_vectors(kind, count) {
        assert_eq!(run_scenario(&scenario, Disruptions::default()).unwrap(), expected, "{}", scenario.id);
        for seed in 0..4 {
            assert_eq!(
                run_scenario(&scenario, disruptions(&scenario, seed)).unwrap(),
                expected,
                "{}, seed {seed}",
                scenario.id
            );
        }
    }
}

macro_rules! agree_with_flink_also_through_restarts {
    ($($kind:ident: $count:literal),*) => {
        mod agree_with_flink_also_through_restarts {$(
            #[test]
            fn $kind() {
                super::agrees_with_flink(stringify!($kind), $count);
            }
        )*}
    };
}

agree_with_flink_also_through_restarts! {
    timers: 250, windows: 250, processing_timers: 100, processing_windows: 100, window_functions: 100, ttl: 100,
    two_inputs: 100, broadcast: 100, interval_join: 100
}

#[test]
fn asynchronous_calls_agree_with_flink() {
    for TestVector { scenario, expected } in test_vectors("async", 100) {
        assert_eq!(run_scenario(&scenario, Disruptions::default()).unwrap(), expected, "{}", scenario.id);
    }
}

/// A restart repeats the calls in flight with a new timeout and attempt count, so only results and watermarks are compared.
#[test]
fn asynchronous_calls_give_the_same_results_through_restarts() {
    for TestVector { mut scenario, expected } in test_vectors("async", 100) {
        let Kind::Async(settings) = &scenario.kind else { panic!("{} is of another kind", scenario.id) };
        let ordered = settings.ordered;
        let results = |outputs: Outputs| {
            let results = outputs.into_values().flatten();
            let mut results =
                Vec::from_iter(results.map(|it| {
                    ["id", "result", "record_time", "watermark"].map(|field| it[field].to_string())
                }));
            if !ordered {
                results.sort();
            }
            results
        };
        let disruptions = disruptions(&scenario, 0);
        scenario.steps.push(Step { input: None, action: Action::Clock { clock: 1 << 40 } });
        assert_eq!(
            results(run_scenario(&scenario, disruptions).unwrap()),
            results(expected),
            "{}",
            scenario.id
        );
    }
}

/// Turns each element with an empty key into a watermark.
struct Punctuation;

impl WatermarkGenerator<Element> for Punctuation {
    fn on_record(&mut self, element: &Element, _: EventTime) -> Option<EventTime> {
        element.key.is_empty().then_some(element.time)
    }
}

#[test]
fn timers_agree_with_flink_on_real_threads() {
    for TestVector { scenario, expected } in test_vectors("timers", 250) {
        let elements = Vec::from_iter(scenario.steps.into_iter().map(|step| match step.action {
            Action::Element(element) => (element.time, element),
            Action::Watermark { watermark: time } => {
                (EventTime::MIN, Element { time, key: String::new(), value: 0, commands: ().into() })
            }
            _ => panic!("{} has another kind of step", scenario.id),
        }));
        for job in [Job::new().with_workers(1), Job::new().with_workers(3).with_encoded_exchanges()] {
            let input = |_| {
                job.source("steps", ListSource::new([elements.clone()]), Watermarks::custom(|| Punctuation))
            };
            let sinks = OutputSinks::default();
            sinks.attach(build(
                &scenario.kind,
                &job,
                |index| input(index).filter(|it| !it.key.is_empty()),
                &Default::default(),
            ));
            job.run().unwrap();
            assert_eq!(sinks.take(), expected, "{}", scenario.id);
        }
    }
}
