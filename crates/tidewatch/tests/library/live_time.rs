//! Event time on live input: it runs on when nothing arrives, and never because the job is behind or cut off.

use std::sync::mpsc::channel;

use tidewatch::connector::{Collector, IterSource, ReadStatus};
use tidewatch::testing::{JobHarness, Output};
use tidewatch::*;

use crate::log::{Event, Log, Partition};
use crate::support::{Call, Script, at, eventually, ms, wall};

pub const MINUTE: i64 = 60_000;
pub const DAY: i64 = 24 * 60 * MINUTE;
pub const TODAY: i64 = 20_000 * DAY;
const PAY_BY: TimerName = TimerName::new("pay by");

pub fn unpaid<'job>(id: &str, events: Stream<'job, Event>, limit_ms: i64) -> Stream<'job, u32> {
    let script = Script::new(move |call, _, cx| {
        match call {
            Call::Record((_, false)) => cx.set_timer(PAY_BY, cx.timestamp() + ms(limit_ms as u64)),
            Call::Record((_, true)) => cx.cancel_timer(PAY_BY),
            Call::Timer(_) => cx.collect(*cx.key()),
            Call::Unfired(_) => {}
        }
        Ok(())
    });
    events.key_by(|event| event.0).process_in_time_order(id, script.stopping_the_clock())
}

/// Orders have 30 minutes, and may be a second out of order.
struct Shop {
    harness: JobHarness<'static>,
    timeouts: Output<u32>,
}

impl Shop {
    fn open(logs: &[&Log], workers: usize, settings: fn(Watermarks<Event>) -> Watermarks<Event>) -> Self {
        let (logs, timeouts) = (Vec::from_iter(logs.iter().copied().cloned()), Output::new());
        let sink = timeouts.clone();
        let build = move |job: &Job| {
            let source = |(index, log): (usize, &Log)| {
                job.source(
                    &format!("log {index}"),
                    log.clone(),
                    settings(Watermarks::bounded_disorder(ms(1_000))),
                )
            };
            unpaid("unpaid", logs.iter().enumerate().map(source).reduce(Stream::union).unwrap(), 30 * MINUTE)
                .sink("out", sink.clone());
        };
        let mut shop = Self { harness: JobHarness::new(build).unwrap(), timeouts };
        shop.harness.restart(workers).unwrap();
        shop.until(TODAY);
        shop
    }

    /// The timeouts by this time. The clock gets there through a few of the source's intervals.
    fn until(&mut self, now: i64) -> Vec<u32> {
        [600, 400, 200, 0]
            .into_iter()
            .for_each(|before| self.harness.set_processing_time(wall(now - before)).unwrap());
        self.timeouts.take_records()
    }
}

pub const NONE: [u32; 0] = [];

#[test]
fn a_deadline_fires_when_nothing_more_arrives_and_other_partitions_are_unused() {
    for (partitions, workers) in [(1, 1), (3, 1), (3, 3)] {
        let log = Log::new(partitions);
        let mut shop = Shop::open(&[&log], workers, |it| it);
        log.write(partitions - 1, TODAY, TODAY, (1, false));
        assert_eq!(shop.until(TODAY + 30 * MINUTE + 1_000), NONE);
        assert_eq!(shop.until(TODAY + 30 * MINUTE + 2_000), [1]);
    }
}

#[test]
fn a_record_that_is_newer_than_the_servers_last_answer_brings_no_deadline_forward() {
    let log = Log::new(1);
    log.change(0, |it| it.confirmed_at = Some(TODAY));
    let mut shop = Shop::open(&[&log], 1, |it| it);
    shop.until(TODAY + 900);
    log.write(0, TODAY + 900, TODAY + 900, (1, false));
    shop.until(TODAY + 2_000);
    log.change(0, |it| it.confirmed_at = None);
    assert_eq!(shop.until(TODAY + 900 + 30 * MINUTE + 1_000), NONE);
    assert_eq!(shop.until(TODAY + 900 + 30 * MINUTE + 2_000), [1]);
}

#[test]
fn a_partition_that_appears_is_read_and_holds_time_back_on_any_number_of_workers() {
    for (partitions, workers) in [(1, 1), (1, 3), (2, 2), (3, 2)] {
        let log = Log::new(partitions);
        let mut shop = Shop::open(&[&log], workers, |it| it);
        (1..=2).for_each(|order| log.write(0, TODAY, TODAY, (order, false)));
        shop.until(TODAY + MINUTE);
        log.0.lock().unwrap().push(Partition { trouble: Some(ReadStatus::Behind), ..Partition::default() });
        log.write(partitions, TODAY + MINUTE, TODAY + MINUTE, (1, true));
        assert_eq!(shop.until(TODAY + 40 * MINUTE), NONE);
        shop.harness.restart(workers + 1).unwrap();
        log.change(partitions, |it| it.trouble = None);
        assert_eq!(shop.until(TODAY + 41 * MINUTE), [2]);
    }
}

#[test]
fn a_step_back_of_the_wall_clock_is_not_quiet_time() {
    let log = Log::new(2);
    let mut shop = Shop::open(&[&log], 2, |it| it);
    shop.until(TODAY + DAY);
    shop.harness.step_wall_clock(wall(TODAY)).unwrap();
    log.write(0, TODAY, TODAY, (1, false));
    assert_eq!(shop.until(TODAY + MINUTE), NONE);
    assert_eq!(shop.until(TODAY + 31 * MINUTE), [1]);
}

#[test]
fn a_timer_is_quiet_only_if_no_record_of_some_partition_has_passed_it_also_after_a_restart() {
    let (orders, payments, fired) = (Log::new(2), Log::new(1), Output::new());
    let (logs, sink) = ([orders.clone(), payments.clone()], fired.clone());
    let build = move |job: &Job| {
        let script = Script::new(|call, _, cx| {
            match call {
                Call::Record((_, false)) => cx.set_timer(PAY_BY, cx.timestamp() + ms(10 * MINUTE as u64)),
                Call::Timer(_) => cx.collect((*cx.key(), cx.is_quiet())),
                _ => {}
            }
            Ok(())
        });
        let [first, second] =
            [0, 1].map(|it| job.source(&format!("log {it}"), logs[it].clone(), Watermarks::in_order()));
        first
            .union(second)
            .key_by(|event| event.0)
            .process_in_time_order("unpaid", script)
            .sink("out", sink.clone());
    };
    let mut shop = Shop { harness: JobHarness::new(build).unwrap(), timeouts: Output::new() };
    shop.until(TODAY);
    [(1, 0), (2, 5), (3, 22)].into_iter().for_each(|(order, minute)| {
        orders.write(0, TODAY + minute * MINUTE, TODAY + minute * MINUTE, (order, false));
    });
    orders.write(1, TODAY + 12 * MINUTE, TODAY + 12 * MINUTE, (9, true));
    payments.write(0, TODAY + 12 * MINUTE, TODAY + 12 * MINUTE, (9, true));
    shop.harness.set_processing_time(wall(TODAY + 23 * MINUTE)).unwrap();
    shop.until(TODAY + 24 * MINUTE);
    assert_eq!(fired.take_records(), [(1, false), (2, true)]);
    shop.harness.restart(2).unwrap();
    shop.until(TODAY + 33 * MINUTE);
    assert_eq!(fired.take_records(), [(3, true)]);
    orders.write(1, TODAY + 33 * MINUTE, TODAY + 33 * MINUTE, (4, false));
    for (log, partition) in [(&orders, 0), (&orders, 1), (&payments, 0)] {
        log.write(partition, TODAY + 50 * MINUTE, TODAY + 50 * MINUTE, (9, true));
    }
    shop.harness.set_processing_time(wall(TODAY + 50 * MINUTE)).unwrap();
    shop.until(TODAY + 51 * MINUTE);
    assert_eq!(fired.take_records(), [(4, false)]);
}

#[test]
fn a_source_that_has_never_had_a_record_follows_the_others_unless_it_is_behind() {
    let (orders, payments) = (Log::new(1), Log::new(2));
    let mut shop = Shop::open(&[&orders, &payments], 2, |it| it);
    orders.write(0, TODAY, TODAY, (1, false));
    payments.change(1, |it| it.trouble = Some(ReadStatus::Behind));
    assert_eq!(shop.until(TODAY + 40 * MINUTE), NONE);
    payments.change(1, |it| it.trouble = None);
    assert_eq!(shop.until(TODAY + 41 * MINUTE), [1]);
}

#[test]
fn a_source_whose_records_have_not_been_read_yet_takes_no_other_sources_time() {
    let (fresh, old, start) = (Log::new(1), Log::new(1), TODAY - 365 * DAY);
    old.change(0, |it| it.trouble = Some(ReadStatus::Behind));
    let mut shop = Shop::open(&[&fresh, &old], 1, |it| it);
    fresh.write(0, TODAY, TODAY, (9, true));
    shop.until(TODAY + 1_000);
    old.write(0, start, TODAY, (1, false));
    old.change(0, |it| it.trouble = None);
    assert_eq!(shop.until(TODAY + 2_000), NONE);
}

#[test]
fn a_source_whose_first_record_is_not_believed_yet_takes_no_other_sources_time() {
    let (fresh, old) = (Log::new(1), Log::new(1));
    old.change(0, |it| it.confirmed_at = Some(TODAY - 700));
    let mut shop = Shop::open(&[&fresh, &old], 1, |it| it);
    old.write(0, TODAY - 365 * DAY, TODAY, (1, false));
    fresh.write(0, TODAY, TODAY, (9, true));
    shop.until(TODAY + 1_000);
    old.change(0, |it| it.confirmed_at = None);
    assert_eq!(shop.until(TODAY + 2_000), NONE);
}

#[test]
fn a_replay_of_last_year_runs_on_from_its_own_time_also_through_a_restart() {
    let log = Log::new(2);
    let mut shop = Shop::open(&[&log], 2, |it| it);
    log.write(0, TODAY - 365 * DAY, TODAY, (1, false));
    assert_eq!(shop.until(TODAY + 20 * MINUTE), NONE);
    shop.harness.restart(1).unwrap();
    assert_eq!(shop.until(TODAY + 30 * MINUTE), NONE);
    assert_eq!(shop.until(TODAY + 31 * MINUTE), [1]);
}

#[test]
fn after_a_stop_past_both_deadlines_only_the_unpaid_order_times_out() {
    let log = Log::new(2);
    let mut shop = Shop::open(&[&log], 1, |it| it);
    [1, 2].into_iter().for_each(|order| log.write(0, TODAY, TODAY, (order, false)));
    assert_eq!(shop.until(TODAY + MINUTE), NONE);
    [0, 1]
        .into_iter()
        .for_each(|partition| log.change(partition, |it| it.trouble = Some(ReadStatus::Behind)));
    log.write(1, TODAY + 29 * MINUTE, TODAY + 29 * MINUTE, (2, true));
    assert_eq!(shop.until(TODAY + DAY), NONE);
    [0, 1].into_iter().for_each(|partition| log.change(partition, |it| it.trouble = None));
    shop.harness.restart(2).unwrap();
    assert_eq!(shop.until(TODAY + DAY + 1_000), [1]);
}

#[test]
fn time_waits_for_a_partition_that_is_behind_or_was_confirmed_long_ago() {
    let hindrances: [fn(&mut Partition); 2] =
        [|it| it.trouble = Some(ReadStatus::Behind), |it| it.confirmed_at = Some(TODAY)];
    for hinder in hindrances {
        let log = Log::new(2);
        let mut shop = Shop::open(&[&log], 2, |it| it);
        log.change(1, hinder);
        (0..5)
            .for_each(|n| log.write(0, TODAY + n * 10 * MINUTE, TODAY + n * 10 * MINUTE, (n as u32, false)));
        assert_eq!(shop.until(TODAY + 45 * MINUTE), NONE);
        log.change(1, |it| {
            *it = Partition {
                records: vec![(TODAY + MINUTE, TODAY + MINUTE, (0, true))],
                ..Partition::default()
            }
        });
        assert_eq!(shop.until(TODAY + 46 * MINUTE), [1]);
    }
}

#[test]
fn after_an_outage_time_waits_until_what_the_producers_send_again_has_been_read() {
    for (idles, falls_behind) in [(false, false), (false, true), (true, false)] {
        let (log, back) = (Log::new(2), TODAY + 60 * MINUTE);
        let mut shop = Shop::open(&[&log], 1, if idles { |it| it.with_idleness(ms(5_000)) } else { |it| it });
        [1, 2].into_iter().for_each(|order| log.write(0, TODAY, TODAY, (order, false)));
        shop.until(TODAY + 1_000);
        log.change(0, |it| it.trouble = Some(ReadStatus::Unreachable));
        assert_eq!(shop.until(back), NONE);
        shop.harness.restart(2).unwrap();
        log.change(0, |it| it.trouble = None);
        (10..20).for_each(|order| log.write(order as usize % 2, back, back, (order, false)));
        assert_eq!(shop.until(back + 1_000), NONE);
        assert_eq!(shop.until(back + 19_000), NONE);
        log.write(0, TODAY + 2 * MINUTE, back + 20_000, (2, true));
        log.change(0, |it| it.trouble = falls_behind.then_some(ReadStatus::Behind));
        assert_eq!(shop.until(back + if falls_behind { 50_000 } else { 29_000 }), NONE);
        log.change(0, |it| it.trouble = None);
        assert_eq!(shop.until(back + 52_000), [1]);
    }
}

#[test]
fn strays_in_a_sparse_backlog_confirm_neither_each_other_nor_the_end() {
    let (log, start) = (Log::new(1), TODAY - 30 * DAY);
    let mut shop = Shop::open(&[&log], 1, |it| it);
    for minute in 0..100 {
        let order = minute as u32 / 10;
        log.write(0, start + minute * MINUTE, TODAY, (order, minute % 10 == 9));
        if minute % 10 == 4 {
            log.write(0, start + DAY, TODAY, (99, true));
        }
    }
    log.write(0, start + 100 * MINUTE, TODAY, (50, false));
    assert_eq!(shop.until(TODAY + 1_000), NONE);
    assert_eq!(shop.harness.counts("unpaid").unwrap().late_records, 0);
}

#[test]
fn a_device_with_a_stuck_clock_holds_back_neither_a_backlog_nor_quiet_time() {
    let (log, start) = (Log::new(1), TODAY - 30 * DAY);
    let mut shop = Shop::open(&[&log], 1, |it| it);
    log.change(0, |it| it.confirmed_at = Some(0));
    log.write(0, start, TODAY, (1, false));
    (0..60).for_each(|minute| {
        log.write(0, start + if minute % 3 == 0 { 0 } else { minute * MINUTE }, TODAY, (9, true))
    });
    assert_eq!(shop.until(TODAY + 1_000), [1]);

    log.change(0, |it| it.confirmed_at = None);
    log.write(0, start + 60 * MINUTE, TODAY, (2, false));
    shop.until(TODAY + 2_000);
    log.write(0, start + 60 * MINUTE, TODAY + 29 * MINUTE, (9, true));
    assert_eq!(shop.until(TODAY + 31 * MINUTE), [2]);
}

#[test]
fn an_ended_partition_does_not_take_time_into_the_future() {
    let log = Log::new(1);
    let mut shop = Shop::open(&[&log], 1, |it| it);
    log.write(0, TODAY, TODAY, (1, false));
    log.write(0, TODAY + 50 * MINUTE, TODAY, (9, true));
    shop.until(TODAY + 1_000);
    log.change(0, |it| it.trouble = Some(ReadStatus::Ended));
    assert_eq!(shop.until(TODAY + 2_000), NONE);
    assert_eq!(shop.harness.counts("unpaid").unwrap().unfired_timers, 1);
}

#[test]
fn one_record_from_the_future_times_nothing_out() {
    // As it happens, in last month's backlog, and in that backlog loaded today.
    for (start, written, ahead) in
        [(TODAY, None, 50 * MINUTE), (TODAY - 30 * DAY, None, DAY), (TODAY - 30 * DAY, Some(TODAY), DAY)]
    {
        let log = Log::new(1);
        let mut shop = Shop::open(&[&log], 1, |it| it);
        let write = |time, true_time, event| log.write(0, time, written.unwrap_or(true_time), event);
        (0..10).for_each(|order| write(start, start, (order, false)));
        write(start + ahead, start, (99, true));
        if start == TODAY {
            assert_eq!(shop.until(TODAY + MINUTE), NONE);
        }
        (0..10).for_each(|order| write(start + 2 * MINUTE, start + 2 * MINUTE, (order, true)));
        assert_eq!(shop.until(TODAY + 3 * MINUTE), NONE);
        assert_eq!(shop.harness.counts("unpaid").unwrap().late_records, 0);
    }
}

#[test]
fn a_real_jump_in_a_backlog_is_believed_after_a_few_records() {
    let (log, start) = (Log::new(1), TODAY - 30 * DAY);
    let mut shop = Shop::open(&[&log], 1, |it| it);
    log.change(0, |it| it.confirmed_at = Some(0));
    log.write(0, start, TODAY, (1, false));
    (0..3).for_each(|n| log.write(0, start + DAY + n, TODAY, (9, true)));
    assert_eq!(shop.until(TODAY + 1_000), NONE);
    shop.harness.restart(2).unwrap();
    log.write(0, start + DAY + 3, TODAY, (9, true));
    assert_eq!(shop.until(TODAY + 2_000), [1]);
}

#[test]
fn without_running_on_an_order_proves_nothing_of_another_partition_until_the_longest_stall_is_over() {
    let log = Log::new(2);
    let mut shop = Shop::open(&[&log], 1, Watermarks::without_running_on);
    let order = |number, at| log.write(0, TODAY + at, TODAY + at, (number, false));
    order(1, 0);
    assert_eq!(shop.until(TODAY + 1_000), NONE);
    order(2, 31 * MINUTE);
    assert_eq!(shop.until(TODAY + 32 * MINUTE), NONE);
    log.write(1, TODAY + 32 * MINUTE, TODAY + 32 * MINUTE, (9, true));
    assert_eq!(shop.until(TODAY + 33 * MINUTE), [1]);

    order(3, 100 * MINUTE);
    assert_eq!(shop.until(TODAY + 101 * MINUTE), NONE);
    assert_eq!(shop.until(TODAY + DAY), NONE);
    order(4, DAY);
    assert_eq!(shop.until(TODAY + DAY + 1_000), [2, 3]);
}

#[test]
fn an_order_on_a_real_channel_times_out_with_no_further_record() {
    let ((sender, receiver), timeouts, job) = (channel(), Collector::new(), Job::new());
    let events = job.source("orders", IterSource::live(receiver, |_| at(0)), Watermarks::in_order());
    unpaid("unpaid", events, 300).sink("out", timeouts.clone());
    let running = std::thread::spawn(move || job.run());
    sender.send((7, false)).unwrap();
    eventually(|| timeouts.take() == [7]);
    drop(sender);
    running.join().unwrap().unwrap();
}
