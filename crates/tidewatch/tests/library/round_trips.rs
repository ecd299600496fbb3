//! Types that serde reads otherwise than it writes them.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Deserializer, Serialize};
use tidewatch::connector::Collector;
use tidewatch::testing::{Input, JobHarness, KeyedHarness};
use tidewatch::*;

use crate::support::{Call, Script, Site, at, up_to};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all(deserialize = "camelCase"))]
struct Renamed {
    paid_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Parsed {
    #[serde(deserialize_with = "from_text")]
    amount: u64,
}

fn from_text<'de, D: Deserializer<'de>>(text: D) -> Result<u64, D::Error> {
    String::deserialize(text)?.parse().map_err(serde::de::Error::custom)
}

#[derive(Serialize, Deserialize)]
struct Unread {
    #[serde(skip_deserializing)]
    tries: u64,
}

struct Keep<S>(fn(u64) -> S);

impl<S: Data> KeyedProcessFunction for Keep<S> {
    type Key = u64;
    type In = u64;
    type Out = ();
    type State = S;

    fn process_element(&self, number: u64, state: &mut Option<S>, _: &mut Context<Self>) -> Result<()> {
        *state = Some(self.0(number));
        Ok(())
    }
}

/// What comes of 300 keys' state: in jobs with much memory, little, and checkpoints, and in both harnesses.
fn outcomes<S: Data>(state: fn(u64) -> S) -> [Result<(), String>; 5] {
    let (site, numbers) = (Site::new(), Input::new());
    let run = |job: Job| {
        let numbers = job.source("numbers", up_to(300, None, |n| (at(0), n)), Watermarks::in_order());
        numbers.key_by(|&n| n).process("keep", Keep(state)).discard();
        job.run().map(drop)
    };
    let mut keyed = KeyedHarness::new(Keep(state)).unwrap();
    let build =
        |job: &Job| numbers.stream(job, "numbers").key_by(|&n| n).process("keep", Keep(state)).discard();
    let mut whole = JobHarness::new(build).unwrap();
    let outcomes = [
        run(Job::new()),
        run(Job::new().with_workers(1).with_memory(1 << 20)),
        run(site.job()),
        (0..300).try_for_each(|n| keyed.process(n, at(0), n)),
        (0..300).try_for_each(|n| whole.send(&numbers, at(0), n)),
    ];
    outcomes.map(|outcome| outcome.map_err(|error| error.to_string()))
}

#[track_caller]
fn assert_refused(outcome: Result<(), impl ToString>, field: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("doesn't survive being stored") && error.contains(field), "{error}");
}

#[test]
fn state_that_would_come_back_changed_is_refused_by_its_field_whatever_the_budget() {
    let refused = |outcomes: [_; 5], field| outcomes.into_iter().for_each(|it| assert_refused(it, field));
    refused(outcomes(|n| Renamed { paid_at: (n == 250).then_some(n) }), "`paid_at`");
    refused(outcomes(|n| vec![Unread { tries: n / 250 }]), "`[0].tries`");
    refused(outcomes(|amount| Parsed { amount }), "amount");
}

#[test]
fn hash_maps_hash_sets_and_numbers_that_equal_nothing_survive() {
    let state =
        |n| (HashMap::<_, _>::from_iter((0..n).map(|it| (it, f64::NAN))), HashSet::<_>::from_iter(0..n));
    assert_eq!(outcomes(state), [const { Ok(()) }; 5]);
}

#[test]
fn a_handle_and_a_held_record_are_refused_too() {
    const LAST: ValueState<Renamed> = ValueState::new("last");
    let keep = Script::<u64, ()>::new(|call, _, cx| match call {
        Call::Record(n) => LAST.set(cx, &Renamed { paid_at: Some(n) }),
        _ => Ok(()),
    });
    assert_refused(KeyedHarness::new(keep.declaring(LAST)).unwrap().process(1, at(0), 7), "paid_at");

    for in_time_order in [false, true] {
        let (job, script) = (Job::new(), Script::<Renamed, ()>::new(|_, _, _| Ok(())));
        let records = up_to(10, None, |n| (at(0), Renamed { paid_at: Some(n) }));
        let keyed = job.source("records", records, Watermarks::in_order()).key_by(|_| 1);
        let out =
            if in_time_order { keyed.process_in_time_order("f", script) } else { keyed.process("f", script) };
        out.sink("out", Collector::new());
        match in_time_order {
            true => assert_refused(job.run().map(drop), "paid_at"),
            // With no checkpoints and no waiting, a record is never encoded.
            false => drop(job.run().unwrap()),
        }
    }
}
