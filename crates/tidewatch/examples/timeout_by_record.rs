//! A timeout that depends on the record: `cargo run -p tidewatch --example timeout_by_record`.
//!
//! Each scan of a parcel says how long the next may take. A named timer moves to the new deadline, whether that is
//! earlier or later. A parcel only goes forward, so a repeated or overtaken scan changes nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    Context, EndOfInput, EventTime, Job, KeyedProcessFunction, Result, Stream, Timer, TimerName, Watermarks,
};

/// Longer than any limit.
const REMEMBER: Duration = Duration::from_hours(30 * 24);
const DISORDER: Duration = Duration::from_hours(2);

const STUCK: TimerName = TimerName::new("stuck");
const FORGET: TimerName = TimerName::new("forget");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Stage {
    Packed,
    Shipped { express: bool },
    OnTheVan,
    Delivered,
}

impl Stage {
    fn limit(self) -> Option<Duration> {
        match self {
            Self::Packed | Self::Shipped { express: true } => Some(Duration::from_hours(24)),
            Self::Shipped { express: false } => Some(Duration::from_hours(72)),
            Self::OnTheVan => Some(Duration::from_hours(8)),
            Self::Delivered => None,
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Stuck {
    parcel: u32,
    stage: Stage,
}

struct NextScan;

impl KeyedProcessFunction for NextScan {
    type Key = u32;
    type In = (u32, Stage);
    type Out = Stuck;
    type State = Stage;

    fn process_element(
        &self,
        (_, stage): Self::In,
        reached: &mut Option<Stage>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        if Some(stage) > *reached {
            *reached = Some(stage);
            match stage.limit() {
                Some(limit) => cx.set_timer(STUCK, cx.timestamp() + limit),
                None => cx.cancel_timer(STUCK),
            }
            // The stage outlives an alert or a delivery, so that an old scan can't start the parcel again.
            cx.set_timer(FORGET, cx.timestamp() + REMEMBER);
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, reached: &mut Option<Stage>, cx: &mut Context<Self>) -> Result<()> {
        match (timer.name, *reached) {
            (Some(STUCK), Some(stage)) => cx.collect(Stuck { parcel: *cx.key(), stage }),
            _ => *reached = None,
        }
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }
}

fn hour(hour: u64) -> EventTime {
    EventTime::from_unix_millis(0) + Duration::from_hours(hour)
}

fn stuck<'job>(job: &'job Job, log: &[(u64, u32, Stage)]) -> Stream<'job, Stuck> {
    let scans = log.iter().map(|&(at, parcel, stage)| (hour(at), (parcel, stage))).collect();
    job.source("scans", ListSource::new([scans]), Watermarks::bounded_disorder(DISORDER))
        .key_by(|scan| scan.0)
        .process_in_time_order("next scan", NextScan)
}

/// The hour, the parcel and the scan. Parcels 1 and 2 are equally slow, but only one is express.
const LOG: &[(u64, u32, Stage)] = &[
    (0, 1, Stage::Shipped { express: true }),
    (0, 2, Stage::Shipped { express: false }),
    (1, 3, Stage::Shipped { express: false }),
    (10, 3, Stage::OnTheVan),
    (48, 1, Stage::OnTheVan),
    (48, 2, Stage::OnTheVan),
    (50, 4, Stage::Packed),
    (52, 1, Stage::Delivered),
    (53, 2, Stage::Delivered),
];

fn main() -> Result<()> {
    let job = Job::new();
    stuck(&job, LOG).print("alert");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::Stage::{Delivered, OnTheVan, Packed, Shipped};
    use super::*;

    /// The sorted output, and how many keys still have state at the end.
    fn run(log: &[(u64, u32, Stage)]) -> (Vec<Stuck>, u64) {
        let (job, output) = (Job::new(), Collector::new());
        stuck(&job, log).sink("output", output.clone());
        let keys = job.run().unwrap().operator("next scan").unwrap().keys;
        let mut output = output.take();
        output.sort();
        (output, keys)
    }

    fn stuck_at(scans: &[(u64, Stage)]) -> Vec<Stage> {
        let log = scans.iter().map(|&(at, stage)| (at, 1, stage)).chain([(9999, 0, Packed)]);
        let (alerts, keys) = run(&Vec::from_iter(log));
        assert_eq!(keys, 1, "only the last parcel may have state");
        alerts.iter().map(|it| it.stage).collect()
    }

    #[test]
    fn each_scan_sets_its_own_limit_and_the_end_times_nothing_out() {
        let express = Stuck { parcel: 1, stage: Shipped { express: true } };
        assert_eq!(run(LOG).0, [express, Stuck { parcel: 3, stage: OnTheVan }]);
    }

    #[test]
    fn a_scan_at_the_deadline_is_in_time() {
        assert_eq!(stuck_at(&[(0, OnTheVan), (9, OnTheVan), (8, Delivered)]), []);
        assert_eq!(stuck_at(&[(0, OnTheVan), (9, Delivered)]), [OnTheVan]);
    }

    #[test]
    fn the_furthest_stage_counts_in_any_order() {
        for (first, second) in [(Packed, OnTheVan), (OnTheVan, Packed)] {
            for (first_at, second_at) in [(0, 0), (0, 1), (1, 0), (10, 0)] {
                assert_eq!(stuck_at(&[(first_at, first), (second_at, second)]), [OnTheVan]);
            }
        }
    }

    #[test]
    fn a_repeated_scan_neither_moves_the_deadline_nor_alerts_again() {
        assert_eq!(stuck_at(&[(0, OnTheVan), (7, OnTheVan), (10, Delivered)]), [OnTheVan]);
        assert_eq!(stuck_at(&[(0, OnTheVan), (20, OnTheVan)]), [OnTheVan]);
        assert_eq!(stuck_at(&[(0, Delivered), (20, OnTheVan)]), []);
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &Stuck, line| Ok(write!(line, "{it:?}")?));
            stuck(job, LOG).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 2);
        }
    }
}
