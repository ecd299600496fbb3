//! State types may change between two runs.

use std::fmt::Debug;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use tidewatch::checkpoint::Checkpoints;
use tidewatch::*;

use crate::support::{Site, at, up_to};

/// Stores `value` under each new key, and shows what a known key has.
struct Keep<K, S>(Box<dyn Fn(u64) -> Option<S> + Send + Sync>, PhantomData<fn(K)>);

impl<K: Key, S: Data + Debug> KeyedProcessFunction for Keep<K, S> {
    type Key = K;
    type In = u64;
    type Out = String;
    type State = S;

    fn process_element(&self, number: u64, state: &mut Option<S>, cx: &mut Context<Self>) -> Result<()> {
        match state {
            Some(stored) => cx.collect(format!("{stored:?}")),
            None => *state = (self.0)(number),
        }
        Ok(())
    }
}

/// Reads `records` numbers, under 100 keys, and stops.
fn run<K: Key, S: Data + Debug>(
    site: &Site,
    checkpoints: Checkpoints,
    records: u64,
    key: fn(u64) -> K,
    value: fn(u64) -> Option<S>,
) -> Result<Report, Error> {
    let stop = Stop::new();
    let job = Job::new().with_checkpoints(checkpoints).with_stop(stop.clone());
    job.source("numbers", up_to(records, Some(&stop), |n| (at(0), n)), Watermarks::in_order())
        .key_by(move |n| key(n % 100))
        .process("orders", Keep(Box::new(value), PhantomData))
        .sink_exactly_once("out", site.sink());
    job.run()
}

#[derive(Debug, Serialize, Deserialize)]
struct First {
    amount: u32,
    note: Option<String>,
    channel: u8,
}

/// Only one order in the hundred has a note, so a sample of any one value would probably miss it.
fn stored() -> Site {
    let site = Site::new();
    run(
        &site,
        site.checkpoints(),
        100,
        |n| n,
        |n| Some(First { amount: 5, note: (n == 77).then(|| "rush".into()), channel: 1 }),
    )
    .unwrap();
    site
}

fn resumed<S: Data + Debug>(site: &Site, checkpoints: Checkpoints) -> Result<Vec<String>, String> {
    let before = site.state();
    let result = run::<u64, S>(site, checkpoints, 178, |n| n, |_| None).map(|_| site.lines());
    result
        .inspect_err(|error| assert!(error.is_mismatch() && site.state() == before))
        .map_err(|error| error.to_string())
}

#[test]
fn a_type_may_gain_lose_and_reorder_fields() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Second {
        note: Option<String>,
        coupon: Option<String>,
        channel: u8,
        amount: u64,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Third {
        #[serde(alias = "note")]
        remark: Option<String>,
        #[serde(default)]
        tries: u8,
        amount: u32,
        channel: u8,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Fourth {
        amount: u32,
    }
    let site = stored();
    assert_eq!(resumed::<Fourth>(&site, site.checkpoints()).unwrap(), [r#""Fourth { amount: 5 }""#; 78]);
    let site = stored();
    let lines = resumed::<Second>(&site, site.checkpoints()).unwrap();
    assert!(
        lines.contains(
            &r#""Second { note: Some(\"rush\"), coupon: None, channel: 1, amount: 5 }""#.to_owned()
        )
    );
    let site = stored();
    assert!(
        resumed::<Third>(&site, site.checkpoints())
            .unwrap()
            .contains(&r#""Third { remark: Some(\"rush\"), tries: 0, amount: 5, channel: 1 }""#.to_owned())
    );
}

#[test]
fn an_incompatible_change_is_refused_by_name_and_leaves_the_checkpoint_whole() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Retyped {
        note: Option<u32>,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Required {
        currency: String,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Renamed {
        amount: u32,
        remark: Option<String>,
        channel: u8,
    }
    let site = stored();
    let retyped = resumed::<Retyped>(&site, site.checkpoints()).unwrap_err();
    assert!(
        retyped.starts_with("operator `orders` failed: the type of its state has changed")
            && retyped.contains("`note`"),
        "{retyped}"
    );
    assert!(resumed::<Required>(&site, site.checkpoints()).unwrap_err().contains("missing field `currency`"));
    assert!(
        resumed::<Renamed>(&site, site.checkpoints())
            .unwrap_err()
            .contains("`note` is gone and `remark` is new")
    );
    assert_eq!(resumed::<Renamed>(&site, site.checkpoints().dropping_unclaimed_state()).unwrap().len(), 78);
    assert!(resumed::<Renamed>(&site, site.checkpoints()).is_ok(), "leave to drop is needed only once");
}

#[test]
fn a_key_whose_fields_are_reordered_is_refused() {
    #[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
    struct Old {
        shop: u8,
        order: u64,
    }
    #[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
    struct New {
        order: u64,
        shop: u8,
    }
    let site = Site::new();
    run(&site, site.checkpoints(), 10, |order| Old { shop: 200, order }, Some).unwrap();
    let error = run(&site, site.checkpoints(), 20, |order| New { shop: 200, order }, Some).unwrap_err();
    assert!(error.to_string().contains("the type of its key has changed"));
}

#[test]
fn a_value_that_the_encoding_would_change_is_an_error() {
    let site = Site::new();
    let error = run(&site, site.checkpoints(), 1, |n| n, |_| Some(Some(None::<u8>))).unwrap_err();
    assert!(error.to_string().contains("`Some(None)`"), "{error}");
}

#[test]
fn values_too_large_to_sample_do_not_switch_the_check_off() {
    let site = Site::new();
    run(&site, site.checkpoints(), 100, |n| n, |n| Some("x".repeat(if n < 6 { 2 << 20 } else { 1 })))
        .unwrap();
    assert!(
        resumed::<u8>(&site, site.checkpoints()).unwrap_err().contains("the type of its state has changed")
    );
}
