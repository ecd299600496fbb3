//! Time to live. The scenarios recorded from Flink cover processing time.

use std::cell::Cell;
use std::collections::BTreeMap;

use tidewatch::connector::{Collector, ListSource};
use tidewatch::testing::{Input, JobHarness, KeyedHarness, Output};
use tidewatch::*;

use crate::support::{Call, Script, Site, at, ms, up_to, wall};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// For each visit of a user to a page: whether the user had seen it in the day before, and how many pages.
fn visits() -> Script<(u32, u32), (u32, i64, bool, usize)> {
    const PAGES: MapState<u32, ()> =
        MapState::new("pages").with_ttl(Ttl::event_time(std::time::Duration::from_secs(86_400)));
    let script = Script::new(|call, _, cx| {
        let Call::Record((user, page)) = call else { return Ok(()) };
        cx.collect((user, cx.timestamp().unix_millis(), PAGES.contains_key(cx, &page)?, PAGES.len(cx)?));
        PAGES.insert(cx, &page, &())
    });
    script.declaring(PAGES)
}

#[test]
fn thirty_days_replayed_in_seconds_expire_as_they_would_have_live() {
    // Each user comes for a few days, and gaps of exactly one day are common.
    let log = Vec::from_iter((0..30 * 24).flat_map(|hour: u32| {
        let users = (hour / 24..hour / 24 + 4).filter(move |user| !(hour * 7 + user).is_multiple_of(3));
        users.map(move |user| (at(i64::from(hour) * HOUR), (user, (hour * hour + user * hour / 5) % 13)))
    }));
    let mut last_seen = BTreeMap::<u32, BTreeMap<u32, i64>>::new();
    let mut expected = Vec::from_iter(log.iter().map(|&(time, (user, page))| {
        let (pages, now) = (last_seen.entry(user).or_default(), time.unix_millis());
        pages.retain(|_, seen| now - *seen < DAY);
        let before = pages.len();
        (user, now, pages.insert(page, now).is_some(), before)
    }));
    expected.sort();
    let end = log[log.len() - 1].0.just_before().unix_millis();
    let active_users = last_seen.values().filter(|pages| pages.values().any(|seen| end - seen < DAY)).count();
    assert!(active_users < last_seen.len() / 5);
    assert!(
        expected.iter().filter(|visit| visit.2).count() > 200
            && expected.iter().filter(|visit| !visit.2).count() > 200
    );

    let mut live = KeyedHarness::new(visits()).unwrap();
    for &(time, visit) in &log {
        live.set_processing_time(wall(time.unix_millis())).unwrap();
        live.advance_watermark(time.just_before()).unwrap();
        live.process(visit.0, time, visit).unwrap();
    }
    let mut seen_live = Vec::from_iter(live.take_output().into_iter().map(|output| output.1));
    seen_live.sort();
    assert_eq!((seen_live, live.key_count()), (expected.clone(), active_users));

    // In a replay the watermark trails the records by any amount: here by nothing, or by up to ten days.
    for disorder in [0, 10 * DAY] {
        let (job, seen) = (Job::new().with_workers(3), Collector::new());
        job.source("log", ListSource::new([log.clone()]), Watermarks::bounded_disorder(ms(disorder as u64)))
            .key_by(|visit| visit.0)
            .process("visits", visits())
            .sink("seen", seen.clone());
        let keys = job.run().unwrap().operator("visits").unwrap().keys;
        let mut seen = seen.take();
        seen.sort();
        assert_eq!(seen, expected);
        assert_eq!(keys, active_users as u64);
    }
}

const TEN_MS: Ttl = Ttl::event_time(std::time::Duration::from_millis(10));

/// A record of `true` writes the value, and sets timers 9 and 10 ms later. Any other callback shows the value.
fn probe(ttl: Ttl) -> Script<bool, (i64, Option<i64>)> {
    let value = ValueState::<i64>::new("value").with_ttl(ttl);
    let script = Script::new(move |call, _, cx| {
        let now = cx.timestamp();
        if call != Call::Record(true) {
            return value.get(cx).map(|value| cx.collect((now.unix_millis(), value)));
        }
        [9, 10].into_iter().for_each(|later| cx.register_timer(now + ms(later)));
        value.set(cx, &now.unix_millis())
    });
    script.declaring(value)
}

fn shown(harness: &mut KeyedHarness<Script<bool, (i64, Option<i64>)>>) -> Vec<(i64, Option<i64>)> {
    harness.take_output().into_iter().map(|output| output.1).collect()
}

#[test]
fn a_timer_sees_the_state_of_its_own_instant_however_far_the_watermark_jumps() {
    let mut harness = KeyedHarness::new(probe(TEN_MS)).unwrap();
    harness.process(1, at(0), true).unwrap();
    assert_eq!(harness.timer_count(), 2);
    harness.advance_watermark(at(1_000)).unwrap();
    assert_eq!((shown(&mut harness), harness.key_count()), (vec![(9, Some(0)), (10, None)], 0));
}

#[test]
fn a_record_from_the_future_removes_nothing_and_one_from_the_past_shortens_nothing() {
    let mut harness = KeyedHarness::new(probe(TEN_MS)).unwrap();
    for (time, writes) in [(5, true), (9_999, false), (0, true), (14, false), (15, false)] {
        harness.process(1, at(time), writes).unwrap();
    }
    assert_eq!(shown(&mut harness), [(9_999, None), (14, Some(0)), (15, None)]);
}

#[test]
fn reading_renews_by_event_time_too() {
    let mut harness = KeyedHarness::new(probe(TEN_MS.renewed_on_read())).unwrap();
    harness.process(1, at(0), true).unwrap();
    harness.advance_watermark(at(19)).unwrap();
    assert_eq!((shown(&mut harness), harness.key_count()), (vec![(9, Some(0)), (10, Some(0))], 1));
    harness.advance_watermark(at(20)).unwrap();
    assert_eq!(harness.key_count(), 0);
}

#[test]
fn state_on_disk_expires_by_the_wall_clock_with_no_record_and_a_changed_ttl_applies_to_it() {
    let (numbers, length_ms) = (Input::<u32>::new(), Cell::new(100));
    let mut harness = JobHarness::spilling(|job| {
        let list = ListState::new("list").with_ttl(Ttl::processing_time(ms(length_ms.get())));
        let script = Script::<u32, ()>::new(move |_, _, cx| list.extend(cx, 0..50_u8)).declaring(list);
        numbers.stream(job, "numbers").key_by(|n| *n).process("lists", script).sink("out", Output::new());
    })
    .unwrap();
    for n in 0..20 {
        harness.set_processing_time(wall(n.into())).unwrap();
        harness.send(&numbers, at(0), n).unwrap();
    }
    harness.set_processing_time(wall(104)).unwrap();
    assert_eq!(harness.counts("lists").unwrap().keys, 15);
    length_ms.set(200);
    harness.restart(3).unwrap();
    harness.set_processing_time(wall(209)).unwrap();
    assert_eq!(harness.counts("lists").unwrap().keys, 10);
}

#[test]
fn one_large_map_that_is_never_read_stays_the_size_of_its_ttl() {
    const SEEN: MapState<u64, ()> =
        MapState::new("seen").with_ttl(Ttl::event_time(std::time::Duration::from_secs(2)));
    let script = Script::<u64, ()>::new(|call, _, cx| match call {
        Call::Record(n) => SEEN.insert(cx, &n.wrapping_mul(0x9E37_79B9_7F4A_7C15), &()),
        _ => Ok(()),
    });
    let (site, stop) = (Site::new(), Stop::new());
    let job = site.job().with_stop(stop.clone());
    job.source("numbers", up_to(500_000, Some(&stop), |n| (at(n as i64), n)), Watermarks::in_order())
        .key_by(|_| 1)
        .process("seen", script.declaring(SEEN))
        .discard();
    job.run().unwrap();
    assert!((30_000..400_000).contains(&site.state_bytes()), "{}", site.state_bytes());
}
