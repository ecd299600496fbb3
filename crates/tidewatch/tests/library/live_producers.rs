//! Live time when producers stall, lag or have wrong clocks, and when the wall clock steps.

use tidewatch::testing::{JobHarness, Output};
use tidewatch::*;

use crate::live_time::{DAY, MINUTE, NONE, TODAY, unpaid};
use crate::log::{Event, Log};
use crate::support::{ms, wall};

const TICK: i64 = 200;
const LIMIT: i64 = 5_000;
const MAX_STALL: i64 = MINUTE;
const ORDERS: usize = 0;
const PAYMENTS: usize = 1;
/// In place of an order's number, in the record that tells of a stall.
const STALL: u32 = u32::MAX;

/// Orders and payments in two partitions, with five seconds to pay and one of disorder.
struct Shop {
    log: Log,
    harness: JobHarness<'static>,
    timeouts: Output<u32>,
    /// Of a branch that ignores stalls.
    prompt_timeouts: Output<u32>,
    /// Whether each is over.
    stalls: Output<bool>,
    /// By the producers' clocks.
    now: i64,
    /// How far the job's wall clock is ahead of theirs.
    wall_error: i64,
}

impl Shop {
    fn new(log: &Log, settings: fn(Watermarks<Event>) -> Watermarks<Event>) -> Self {
        let (timeouts, prompt_timeouts, stalls) = (Output::new(), Output::new(), Output::new());
        let (source, sinks) = (log.clone(), (timeouts.clone(), prompt_timeouts.clone(), stalls.clone()));
        let build = move |job: &Job| {
            let watermarks = Watermarks::bounded_disorder(ms(1_000))
                .with_max_stall(ms(MAX_STALL as u64))
                .with_stall_records(|stall| vec![(STALL, stall.is_over)]);
            let (events, all) = job.source("shop", source.clone(), settings(watermarks)).fork();
            all.filter(|it| it.0 == STALL).map(|it| it.1).sink("stalls", sinks.2.clone());
            let (patient, prompt) = events.filter(|it| it.0 != STALL).fork();
            unpaid("unpaid", patient, LIMIT).sink("out", sinks.0.clone());
            unpaid("prompt", prompt.ignoring_stalls(), LIMIT).sink("prompt out", sinks.1.clone());
        };
        let partitions = log.0.lock().unwrap().len();
        let backlog = std::mem::replace(
            &mut *log.0.lock().unwrap(),
            Vec::from_iter((0..partitions).map(|_| Default::default())),
        );
        let mut harness = JobHarness::new(build).unwrap();
        harness.set_processing_time(wall(TODAY)).unwrap();
        *log.0.lock().unwrap() = backlog;
        harness.restart(2).unwrap();
        Self { log: log.clone(), harness, timeouts, prompt_timeouts, stalls, now: TODAY, wall_error: 0 }
    }

    fn open() -> Self {
        Self::new(&Log::new(2), |it| it)
    }

    fn send(&self, partition: usize, lag: i64, event: Event) {
        self.log.write(partition, self.now - lag, self.now, event);
    }

    /// Lets time pass, and returns the timeouts. At each tick, these partitions get a record that is so far behind.
    fn run(&mut self, millis: i64, sending: &[(usize, i64)]) -> Vec<u32> {
        for _ in 0..millis / TICK {
            self.now += TICK;
            sending.iter().for_each(|&(partition, lag)| self.send(partition, lag, (0, true)));
            self.harness.set_processing_time(wall(self.now + self.wall_error)).unwrap();
        }
        self.timeouts.take_records()
    }

    fn step_wall_clock(&mut self, error: i64) {
        self.wall_error = error;
        self.harness.step_wall_clock(wall(self.now + error)).unwrap();
    }
}

const BOTH: &[(usize, i64)] = &[(ORDERS, 0), (PAYMENTS, 0)];
const ONLY_ORDERS: &[(usize, i64)] = &[(ORDERS, 0)];

#[test]
fn a_stalled_partition_is_reported_once_and_awaited_through_a_restart_but_not_by_a_branch_that_ignores_stalls()
 {
    for goes_on in [ONLY_ORDERS, &[]] {
        let mut shop = Shop::open();
        shop.run(6_000, BOTH);
        [1, 2].into_iter().for_each(|order| shop.send(ORDERS, 0, (order, false)));
        assert_eq!(shop.run(20_000, goes_on), NONE);
        assert_eq!(shop.stalls.take_records(), [false].repeat(2 - goes_on.len()));
        assert_eq!(shop.prompt_timeouts.take_records().len(), 2);
        shop.harness.restart(1).unwrap();
        assert_eq!(shop.run(20_000, goes_on), NONE);
        shop.send(ORDERS, 39_000, (0, true));
        shop.send(PAYMENTS, 38_000, (2, true));
        assert_eq!(shop.run(2_000, BOTH), [1]);
        assert_eq!(shop.stalls.take_records(), [true].repeat(2 - goes_on.len()));
    }
}

#[test]
fn a_record_that_is_sent_again_does_not_end_the_wait_for_a_sparse_partition() {
    let mut shop = Shop::open();
    for _ in 0..12 {
        shop.send(PAYMENTS, 0, (0, true));
        shop.run(800, ONLY_ORDERS);
    }
    shop.run(20_000, ONLY_ORDERS);
    shop.send(ORDERS, 0, (1, false));
    assert_eq!(shop.run(20_000, ONLY_ORDERS), NONE);
    shop.send(PAYMENTS, 42_000, (0, true));
    assert_eq!(shop.run(2_000, ONLY_ORDERS), NONE);
    shop.send(PAYMENTS, 20_000, (1, true));
    assert_eq!(shop.run(5_000, BOTH), NONE);
}

#[test]
fn a_busy_topic_of_sparse_partitions_is_awaited_from_the_moment_that_it_stops_also_through_a_restart() {
    let mut shop = Shop::new(&Log::new(7), |it| it);
    (0..60).for_each(|tick| _ = shop.run(TICK, &[(ORDERS, 0), (2 + tick % 5, 0)]));
    shop.send(ORDERS, 0, (1, false));
    assert_eq!(shop.run(10_000, ONLY_ORDERS), NONE);
    shop.harness.restart(3).unwrap();
    assert_eq!(shop.run(15_000, ONLY_ORDERS), NONE);
    assert_eq!(shop.run(MAX_STALL, ONLY_ORDERS), [1]);
}

#[test]
fn partitions_that_take_turns_stop_looking_stalled_unless_all_of_them_stop() {
    let mut shop = Shop::new(&Log::new(5), |it| it);
    let turn = |shop: &mut Shop, turn: usize| shop.run(5_000, &[(ORDERS, 0), (2 + turn % 3, 0)]);
    (0..12).for_each(|number| _ = turn(&mut shop, number));
    shop.stalls.take();
    shop.run(1_000, &[(ORDERS, 0), (4, 0)]);
    shop.send(ORDERS, 0, (1, false));
    assert_eq!(turn(&mut shop, 0), NONE);
    assert_eq!(shop.run(2_000, &[(ORDERS, 0), (3, 0)]), [1]);
    assert_eq!(shop.stalls.take_records(), [false; 0]);
    shop.send(ORDERS, 0, (2, false));
    assert_eq!(shop.run(30_000, ONLY_ORDERS), NONE);
    assert_eq!(shop.stalls.take_records(), [false]);
}

#[test]
fn a_step_that_the_producers_clocks_make_too_holds_nothing_up() {
    let mut shop = Shop::open();
    shop.run(TICK, BOTH);
    shop.now += 60 * MINUTE;
    shop.step_wall_clock(0);
    shop.send(ORDERS, 0, (1, false));
    assert_eq!(shop.run(LIMIT + 800, &[]), NONE);
    assert_eq!(shop.run(1_000, &[]), [1]);
}

#[test]
fn after_a_stall_that_ends_with_fresh_records_time_waits_for_those_in_between() {
    let mut shop = Shop::open();
    shop.run(6_000, BOTH);
    [1, 2].into_iter().for_each(|order| shop.send(ORDERS, 0, (order, false)));
    assert_eq!(shop.run(10_000, ONLY_ORDERS), NONE);
    assert_eq!(shop.run(8_000, BOTH), NONE);
    shop.send(PAYMENTS, 16_000, (2, true));
    assert_eq!(shop.run(4_000, BOTH), [1]);
}

#[test]
fn the_wait_for_a_stall_is_bounded() {
    let mut shop = Shop::open();
    shop.run(6_000, BOTH);
    shop.send(ORDERS, 0, (1, false));
    assert_eq!(shop.run(MAX_STALL / 2, ONLY_ORDERS), NONE);
    shop.harness.restart(3).unwrap();
    assert_eq!(shop.run(MAX_STALL / 2 - 1_000, ONLY_ORDERS), NONE);
    assert_eq!(shop.run(2_000, ONLY_ORDERS), [1]);
}

#[test]
fn a_burst_and_a_sparse_stream_fire_on_time() {
    let mut shop = Shop::open();
    (0..500).for_each(|_| shop.send(PAYMENTS, 0, (0, true)));
    for order in 1..15 {
        shop.send(ORDERS, 0, (order, false));
        assert_eq!(shop.run(LIMIT + 800, &[]), NONE);
        assert_eq!(shop.run(1_000, &[]), [order]);
    }
    assert_eq!(shop.stalls.take_records(), [false; 0]);
}

#[test]
fn a_backlog_that_ends_early_is_a_stall_only_while_another_partition_goes_on() {
    for (goes_on, timeouts) in [(ONLY_ORDERS, &NONE[..]), (&[], &[1])] {
        let log = Log::new(2);
        for ago in (0..150).rev().map(|tick| tick * TICK) {
            log.write(ORDERS, TODAY - ago, TODAY, (u32::from(ago == 10_000), ago != 10_000));
            log.write(PAYMENTS, TODAY - 15_000 - ago, TODAY, (0, true));
        }
        let mut shop = Shop::new(&log, |it| it);
        assert_eq!(shop.run(15_000, goes_on), timeouts);
        assert_eq!(shop.stalls.take_records().len(), goes_on.len());
    }
}

#[test]
fn time_waits_for_a_producer_that_runs_behind_whether_it_is_dense_or_sparse() {
    for gap in [TICK, 2_000] {
        let mut shop = Shop::open();
        let mut timeouts = Vec::new();
        for sent in 0..40_000 / gap {
            match sent * gap {
                10_000 => [1, 2].into_iter().for_each(|order| shop.send(ORDERS, 0, (order, false))),
                // Wild timestamps must not close the gap.
                20_000 => shop.send(PAYMENTS, -DAY, (0, true)),
                32_000 => shop.send(PAYMENTS, 20_000, (2, true)),
                _ => {}
            }
            shop.send(PAYMENTS, 20_000, (0, true));
            timeouts.extend(shop.run(gap, ONLY_ORDERS));
        }
        assert_eq!(timeouts, [1]);
    }
}

#[test]
fn the_wait_for_a_lag_is_bounded() {
    let (mut shop, a_day_behind) = (Shop::open(), [(ORDERS, 0), (PAYMENTS, DAY)]);
    shop.send(PAYMENTS, DAY, (0, true));
    shop.run(2_000, &a_day_behind);
    shop.send(ORDERS, 0, (1, false));
    assert_eq!(shop.run(MAX_STALL + LIMIT, &a_day_behind), NONE);
    assert_eq!(shop.run(2_000, &a_day_behind), [1]);
}

#[test]
fn a_step_of_the_wall_clock_fires_nothing_and_holds_nothing_up_also_after_a_restart() {
    let hour = 60 * MINUTE;
    for (error, sending, restarts) in [hour, -2 * hour]
        .into_iter()
        .flat_map(|error| [BOTH, &[]].map(|sending| [false, true].map(|restarts| (error, sending, restarts))))
        .flatten()
    {
        let mut shop = Shop::open();
        for (order, error) in [(1, error), (2, error), (3, 0)] {
            shop.send(ORDERS, 0, (order, false));
            assert_eq!(shop.run(1_000, sending), NONE);
            shop.step_wall_clock(error);
            if restarts {
                shop.harness.restart(1 + order as usize % 2).unwrap();
            }
            assert_eq!(shop.run(LIMIT - 400, sending), NONE, "{error}, {sending:?}, {restarts}");
            assert_eq!(shop.run(1_400, sending), [order], "{error}, {sending:?}, {restarts}");
        }
    }
}

#[test]
fn a_source_that_starts_now_has_a_time_before_its_first_record() {
    let mut shop = Shop::new(&Log::new(2), |it| it.starting_after(ms(0)));
    shop.run(3_000, &[]);
    shop.send(ORDERS, 2_500, (0, true));
    shop.run(TICK, &[]);
    assert_eq!(shop.harness.counts("unpaid").unwrap().late_records, 1);
}
