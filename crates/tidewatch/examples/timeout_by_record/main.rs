//! A timeout that depends on the record: `cargo run -p tidewatch --example timeout_by_record`.
//!
//! Each scan of a parcel says how long the next may take. A named timer moves to the new deadline, whether that is
//! earlier or later. A parcel only goes forward, so a repeated or overtaken scan changes nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

const STUCK: TimerName = TimerName::new("stuck");
const FORGET: TimerName = TimerName::new("forget");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Stage {
    Packed,
    Shipped { express: bool },
    OnTheVan,
    Delivered,
}

/// Each parcel that is stuck, with its stage.
fn stuck<'job>(job: &'job Job, log: &[(u64, u32, Stage)]) -> Stream<'job, (u32, Stage)> {
    let hours = Duration::from_hours;
    let scans =
        log.iter().map(|&(at, parcel, stage)| (EventTime::from_unix_millis(0) + hours(at), (parcel, stage)));
    job.source("scans", ListSource::new([scans.collect()]), Watermarks::bounded_disorder(hours(2)))
        .key_by_first()
        .on_record(move |stage, reached, cx| {
            if Some(stage) > *reached {
                *reached = Some(stage);
                match stage {
                    Stage::Shipped { express: false } => cx.set_timer(STUCK, cx.timestamp() + hours(72)),
                    Stage::Packed | Stage::Shipped { .. } => cx.set_timer(STUCK, cx.timestamp() + hours(24)),
                    Stage::OnTheVan => cx.set_timer(STUCK, cx.timestamp() + hours(8)),
                    Stage::Delivered => cx.cancel_timer(STUCK),
                }
                // The stage outlives an alert or a delivery, so that an old scan can't start the parcel again.
                cx.set_timer(FORGET, cx.timestamp() + hours(30 * 24));
            }
            Ok(())
        })
        .on_timer(|timer, reached, cx| {
            match (timer.name, *reached) {
                (Some(STUCK), Some(stage)) => cx.collect((*cx.key(), stage)),
                _ => *reached = None,
            }
            Ok(())
        })
        .at_end_of_input(EndOfInput::StopClock)
        .process_in_time_order("next scan")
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
    stuck(&job, LOG).print("stuck");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
