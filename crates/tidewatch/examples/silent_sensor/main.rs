//! A sensor that is silent for five minutes: `cargo run -p tidewatch --example silent_sensor`.
//!
//! Silence is measured on the wall clock alone, so it is noticed even when every sensor is quiet, and a sensor's own
//! clock can't cause or hide an alert. Any reading that arrives is a sign of life, whatever its timestamp.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tidewatch::connector::IterSource;
use tidewatch::*;

const LIMIT: Duration = Duration::from_mins(5);
const SILENT: TimerName = TimerName::new("silent");

/// A sensor's name and what it measured.
type Reading = (String, f64);

fn silent_sensors(readings: Stream<Reading>, limit: Duration) -> Stream<String> {
    // Timers that came due while the job was down fire at once, ahead of the readings that queued up meanwhile. So the
    // job gets a fifth of the limit, from its first callback, to read those before it calls anyone silent.
    let started = Arc::new(OnceLock::new());
    let caught_up_at = move |now: ProcessingTime| *started.get_or_init(|| now) + limit / 5;
    let on_first_record = caught_up_at.clone();
    readings
        .key_by_first()
        // The timer is all that a sensor needs, so a silent one leaves nothing behind.
        .on_record(move |_, _: &mut Option<()>, cx| {
            // Setting a named timer moves it, so there is no old one to delete.
            cx.set_timer(SILENT, (cx.processing_time() + limit).max(on_first_record(cx.processing_time())));
            Ok(())
        })
        .on_timer(move |_, _, cx| {
            match caught_up_at(cx.processing_time()) {
                later if later > cx.processing_time() => cx.set_timer(SILENT, later),
                _ => cx.collect(cx.key().clone()),
            }
            Ok(())
        })
        .process("silence")
}

fn main() -> Result<()> {
    // A reading every tenth of a second. The freezer's stop after half a second.
    let readings = (0..25).map(|tick| {
        std::thread::sleep(Duration::from_millis(100));
        if tick < 5 && tick % 2 == 0 { ("freezer".to_owned(), -18.0) } else { ("boiler".to_owned(), 60.0) }
    });
    // A stop is what this job looks for, so time must not wait for it.
    let watermarks = Watermarks::in_order().with_max_stall(Duration::ZERO);
    let job = Job::new();
    let readings = job.source("readings", IterSource::live(readings, |_| EventTime::now()), watermarks);
    // A second stands in for the five minutes.
    silent_sensors(readings, LIMIT / 300).print("silent");
    Ok(job.run().map(drop)?)
}

#[cfg(test)]
mod tests;
