use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidewatch::connector::{Collector, IterSource, ReadStatus};
use tidewatch::testing::KeyedHarness;
use tidewatch::*;

use crate::support::{Call, Script, at, ms, reads};

const QUIET: TimerName = TimerName::new("quiet");

/// Reports a gap of more than `limit`, and the record that ends it.
fn silence(limit: u64) -> Script<(u32, i64), (u32, &'static str, i64)> {
    Script::new(move |call, silent, cx| {
        let (key, now) = (*cx.key(), cx.timestamp().unix_millis());
        match call {
            Call::Record(_) => {
                if silent.take().is_some() {
                    cx.collect((key, "recovered", now));
                }
                cx.set_timer(QUIET, cx.timestamp() + ms(limit));
            }
            Call::Timer(_) => {
                *silent = Some(now);
                cx.collect((key, "silent", now));
            }
            Call::Unfired(_) => {}
        }
        Ok(())
    })
    .stopping_the_clock()
}

#[test]
fn heartbeats_give_one_alert_whether_paced_or_at_once_or_shuffled() {
    const MINUTE: i64 = 60_000;
    let plans = [([0, 1, 20, 21], 0, ms(30)), ([0, 1, 20, 21], 0, ms(0)), ([21, 1, 20, 0], 21, ms(0))];
    for (minutes, disorder, pause) in plans {
        let beats = minutes.into_iter().map(move |minute| {
            std::thread::sleep(pause);
            (1, minute * MINUTE)
        });
        let (job, alerts) = (Job::new().with_workers(2), Collector::new());
        job.source(
            "beats",
            IterSource::new(beats, |it| at(it.1)),
            Watermarks::bounded_disorder(ms(disorder * 60_000)),
        )
        .key_by(|beat| beat.0)
        .process_in_time_order("silence", silence(5 * 60_000))
        .sink("alerts", alerts.clone());
        job.run().unwrap();
        assert_eq!(alerts.take(), [(1, "silent", 6 * MINUTE), (1, "recovered", 20 * MINUTE)]);
    }
}

#[test]
fn at_one_instant_records_keep_their_arrival_order_and_come_before_timers() {
    let mut harness = KeyedHarness::in_time_order(Script::new(|call: Call<char>, _, cx| {
        let seen = if let Call::Record(letter) = call { letter } else { 'T' };
        if seen == 'a' {
            cx.register_timer(at(5));
        }
        cx.collect((seen, cx.watermark().unix_millis()));
        Ok(())
    }))
    .unwrap();
    for (time, letter) in [(5, 'z'), (9, 'd'), (5, 'b'), (1, 'a'), (5, 'y')] {
        harness.process(1, at(time), letter).unwrap();
    }
    harness.advance_watermark(at(8)).unwrap();
    let seen: Vec<_> = harness.take_output().into_iter().map(|it| it.1).collect();
    assert_eq!(seen, [('a', 0), ('z', 4), ('b', 4), ('y', 4), ('T', 5)]);
}

#[test]
fn a_late_record_is_flagged_or_diverted_and_always_counted() {
    for divert in [false, true] {
        let (job, seen, diverted) = (Job::new().with_workers(3), Collector::new(), Collector::new());
        let late = job.side_output("late");
        let source = IterSource::new([10, 20, 15, 14], |&time| at(time));
        let keyed = job.source("times", source, Watermarks::bounded_disorder(ms(5))).key_by(|_| 1);
        let function = Script::new(|_: Call<i64>, _, cx| {
            cx.collect((cx.timestamp().unix_millis(), cx.is_late()));
            Ok(())
        });
        let main =
            if divert { keyed.late_records_to(&late) } else { keyed }.process_in_time_order("f", function);
        main.side_output(&late).sink("diverted", diverted.clone());
        main.sink("seen", seen.clone());
        assert_eq!(job.run().unwrap().operator("f").unwrap().late_records, 1);
        if divert {
            assert_eq!(
                (seen.take(), diverted.take()),
                (vec![(10, false), (15, false), (20, false)], vec![14])
            );
        } else {
            assert_eq!(seen.take(), [(10, false), (14, true), (15, false), (20, false)]);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn partitions_workers_and_disorder_change_nothing(
        beats in prop::collection::vec((0..6_u32, 0..20_000_i64, 0..=2_000_i64, 0..3_usize), 1..120),
        workers in 1..6_usize,
    ) {
        let stop = beats.iter().map(|beat| beat.1).max().unwrap();
        let mut expected = BTreeMap::<u32, Vec<_>>::new();
        for key in 0..6 {
            let mut times: Vec<_> = beats.iter().filter(|beat| beat.0 == key).map(|beat| beat.1).collect();
            times.sort();
            for (index, time) in times.iter().enumerate() {
                let next = times.get(index + 1);
                if time + 1_500 < *next.unwrap_or(&stop) {
                    let lines = expected.entry(key).or_default();
                    lines.push(("silent", time + 1_500));
                    lines.extend(next.map(|&next| ("recovered", next)));
                }
            }
        }

        let mut arrivals = beats;
        arrivals.sort_by_key(|&(_, time, delay, _)| time + delay);
        let source = reads(3, move |partition, read, out| {
            let Some(&(key, time, ..)) = arrivals.iter().filter(|it| it.3 == partition).nth(read as usize) else {
                return Ok(ReadStatus::Ended);
            };
            out.emit(at(time), (key, time));
            Ok(ReadStatus::More)
        });
        let (job, alerts) = (Job::new().with_workers(workers).with_epoch_length(ms(1)), Collector::new());
        job.source("beats", source, Watermarks::bounded_disorder(ms(2_000)))
            .key_by(|beat| beat.0)
            .process_in_time_order("silence", silence(1_500))
            .sink("alerts", alerts.clone());
        job.run().unwrap();
        let mut got = BTreeMap::<u32, Vec<_>>::new();
        alerts.take().into_iter().for_each(|(key, what, time)| got.entry(key).or_default().push((what, time)));
        prop_assert_eq!(got, expected);
    }
}

#[test]
fn only_a_keys_last_record_of_an_instant_is_known_to_be_so() {
    let mut harness = KeyedHarness::in_time_order(Script::new(|_: Call<()>, _, cx| {
        cx.collect((cx.timestamp().unix_millis(), cx.is_last_at_instant()));
        Ok(())
    }))
    .unwrap();
    [5, 6, 5].into_iter().for_each(|time| harness.process(1, at(time), ()).unwrap());
    harness.advance_watermark(at(8)).unwrap();
    harness.process(1, at(7), ()).unwrap();
    let seen: Vec<_> = harness.take_output().into_iter().map(|it| it.1).collect();
    assert_eq!(seen, [(5, false), (5, true), (6, true), (7, false)]);
}
