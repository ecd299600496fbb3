//! Handles may change between two runs.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};
use tidewatch::*;

use crate::support::{Call, Script, Site, ms};

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Order {
    amount: u32,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct WithNote {
    amount: u32,
    note: Option<String>,
}

const ENTRIES: u64 = 2_000;

/// Fills a map, and shows its first entry at any later record.
fn keeping<K: Key + Default, V: Data + Debug + Default>(map: MapState<(u64, K), V>) -> Script<u64, String> {
    let script = Script::new(move |call, _, cx| match call {
        Call::Record(n) if n < ENTRIES => map.insert(cx, &(n, K::default()), &V::default()),
        _ => map.get(cx, &(0, K::default())).map(|first| cx.collect(format!("{first:?}"))),
    });
    script.declaring(map)
}

fn stored(map: MapState<(u64, Order), Order>) -> Site {
    let site = Site::new();
    site.run_script(site.job(), ENTRIES, |_| 1, keeping(map)).unwrap();
    site
}

fn refusal(site: &Site, script: Script<u64, String>) -> String {
    let before = site.state();
    let error = site.run_script(site.job(), ENTRIES + 1, |_| 1, script).unwrap_err();
    assert!(error.is_mismatch() && site.state() == before, "{error}");
    error.to_string()
}

#[test]
fn a_value_may_gain_an_optional_field_and_a_handle_may_be_added_before_it() {
    let site = stored(MapState::new("orders"));
    let script = keeping::<Order, WithNote>(MapState::new("orders")).declaring(ListState::<u8>::new("new"));
    site.run_script(site.job(), ENTRIES + 1, |_| 1, script).unwrap();
    assert_eq!(site.lines(), [r#""Some(WithNote { amount: 0, note: None })""#]);
}

#[test]
fn what_could_not_be_read_or_found_again_is_refused_at_the_start() {
    let site = stored(MapState::new("orders").with_ttl(Ttl::event_time(ms(5))));
    assert!(
        refusal(&site, keeping::<Order, String>(MapState::new("orders")))
            .contains("type of its state `orders`")
    );
    assert!(
        refusal(&site, keeping::<WithNote, Order>(MapState::new("orders")))
            .contains("encoding of their keys")
    );
    assert!(
        refusal(&site, keeping::<Order, Order>(MapState::new("renamed")))
            .contains("`orders`, which the function doesn't")
    );
    let as_list = Script::new(|_, _, _| Ok(())).declaring(ListState::<Order>::new("orders"));
    assert!(refusal(&site, as_list).contains("it was a map, and is now a list"));
    let other_clock = MapState::new("orders").with_ttl(Ttl::processing_time(ms(5)));
    assert!(refusal(&site, keeping::<Order, Order>(other_clock)).contains("changed its clock"));
    let failing = Codec::new(|_, _| Ok(()), |_| Err("not ours".into()));
    assert!(
        refusal(&site, keeping::<Order, Order>(MapState::with_codecs("orders", Codec::serde(), failing)))
            .contains("not ours")
    );
}

#[test]
fn dropped_state_leaves_the_disk_and_its_name_can_be_used_again() {
    let site = stored(MapState::new("orders"));
    let job = Job::new().with_checkpoints(site.checkpoints().dropping_unclaimed_state());
    let report = site.run_script(job, ENTRIES, |_| 1, Script::<u64, String>::new(|_, _, _| Ok(()))).unwrap();
    assert_eq!(report.operator("script").unwrap().keys, 0);
    assert!(site.state_bytes() < 2_000);
    site.run_script(site.job(), ENTRIES + 1, |_| 1, keeping::<u8, String>(MapState::new("orders"))).unwrap();
    assert_eq!(site.lines(), [r#""None""#]);
}
