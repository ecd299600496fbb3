//! Runs a plan on timely dataflow. No other module imports timely.
//!
//! Timely carries batches between workers, and its progress tracking says when an epoch is whole: its timestamp
//! is the epoch. It has no backpressure and no notion of failure, so credits come from the tasks and a shared
//! flag stops the workers.

mod dataflow;
mod wire;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use timely::CommunicationConfig;
use timely::communication::initialize_from;

use crate::clock::{Clock, SystemClock};
use crate::error::{Error, Result, guarded};
use crate::report::Report;
use crate::task::Plan;

/// What the workers of one run have in common.
struct Run {
    plan: Arc<Plan>,
    clock: Arc<dyn Clock>,
    began: Instant,
    epoch_length: Duration,
    /// Set by a worker that fails. The others would wait for it for ever, so they stop too.
    failed: AtomicBool,
}

pub(crate) fn run(plan: Plan, epoch_length: Duration) -> Result<Report, Error> {
    let communication = match plan.encode_exchanges {
        true => CommunicationConfig::ProcessBinary(plan.workers),
        false => CommunicationConfig::Process(plan.workers),
    };
    let (allocators, network) = communication.try_build().map_err(Error::new)?;
    let run = Arc::new(Run {
        plan: Arc::new(plan),
        clock: Arc::new(SystemClock),
        began: Instant::now(),
        epoch_length,
        failed: AtomicBool::new(false),
    });
    let work = move |allocator| {
        guarded(|| worker::work(&run, allocator)).inspect_err(|_| run.failed.store(true, Ordering::Relaxed))
    };
    let threads = initialize_from(allocators, network, work)
        .map_err(|error| Error::new(format!("the workers could not be started: {error}")))?;
    let mut report = Report::default();
    for ended in threads.join() {
        ended.map_err(Error::new)??.into_iter().for_each(|(id, counts)| report.add(id, counts));
    }
    Ok(report)
}
