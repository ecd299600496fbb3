//! A sensor that is silent for five minutes: `cargo run -p tidewatch --example silent_sensor`.
//!
//! Silence is measured on the wall clock alone, so it is noticed even when every sensor is quiet, and a sensor's own
//! clock can't cause or hide an alert. Any reading that arrives is a sign of life, whatever its timestamp.

use std::thread::sleep;
use std::time::Duration;

use tidewatch::connector::IterSource;
use tidewatch::{
    Context, EventTime, Job, KeyedProcessFunction, ProcessingTime, Result, Stream, Timer, TimerName,
    Watermarks, WorkerContext,
};

const LIMIT: Duration = Duration::from_secs(5 * 60);
const SILENT: TimerName = TimerName::new("silent");

/// A sensor's name and what it measured.
type Reading = (String, f64);

struct Silence {
    limit: Duration,
}

/// When this worker made its first callback. It isn't checkpointed, so a restart resets it.
struct Started(Option<ProcessingTime>);

impl Silence {
    /// Timers that came due while the job was down fire at once, ahead of the readings that queued up meanwhile. So
    /// a worker gets a fifth of the limit to read those before it calls anyone silent.
    fn caught_up_at(&self, cx: &mut Context<Self>) -> Result<ProcessingTime> {
        let now = cx.processing_time();
        Ok(*cx.worker().kept::<Started>()?.0.get_or_insert(now) + self.limit / 5)
    }
}

impl KeyedProcessFunction for Silence {
    type Key = String;
    type In = Reading;
    type Out = String;
    /// The timer is all that a sensor needs, so a silent one leaves nothing behind.
    type State = ();

    fn open(&self, worker: &mut WorkerContext) -> Result<()> {
        worker.keep(Started(None));
        Ok(())
    }

    fn process_element(&self, _: Reading, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        let due = (cx.processing_time() + self.limit).max(self.caught_up_at(cx)?);
        // Setting a named timer moves it, so there is no old one to delete.
        cx.set_timer(SILENT, due);
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        match self.caught_up_at(cx)? {
            later if later > cx.processing_time() => cx.set_timer(SILENT, later),
            _ => cx.collect(cx.key().clone()),
        }
        Ok(())
    }
}

fn silent_sensors(readings: Stream<Reading>, limit: Duration) -> Stream<String> {
    readings.key_by(|reading| reading.0.clone()).process("silence", Silence { limit })
}

fn main() -> Result<()> {
    // A reading every tenth of a second. The freezer's stop after half a second.
    let readings = (0..25).map(|tick| {
        sleep(Duration::from_millis(100));
        let (sensor, degrees) = if tick < 5 && tick % 2 == 0 { ("freezer", -18.0) } else { ("boiler", 60.0) };
        (sensor.to_owned(), degrees)
    });
    // Nothing here reads event time.
    let source = IterSource::live(readings, |_| EventTime::from_unix_millis(0));

    let job = Job::new();
    // A second stands in for the five minutes.
    // A stop is what this job looks for, so time must not wait for it.
    let watermarks = Watermarks::in_order().with_max_stall(Duration::ZERO);
    silent_sensors(job.source("readings", source, watermarks), LIMIT / 300).print("silent");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tidewatch::testing::{Input, JobHarness, Output};

    use super::*;

    struct Rig {
        harness: JobHarness<'static>,
        readings: Input<Reading>,
        alerts: Output<String>,
    }

    impl Rig {
        fn new() -> Self {
            let (readings, alerts) = (Input::new(), Output::new());
            let (input, output) = (readings.clone(), alerts.clone());
            let build = move |job: &Job| {
                silent_sensors(input.stream(job, "readings"), LIMIT).sink("alerts", output.clone());
            };
            Self { harness: JobHarness::new(build).unwrap(), readings, alerts }
        }

        fn send(&mut self, sensor: &str, stamp: i64) {
            let reading = (sensor.to_owned(), 0.0);
            self.harness.send(&self.readings, EventTime::from_unix_millis(stamp), reading).unwrap();
        }

        fn alerts_by(&mut self, second: i64) -> Vec<String> {
            self.harness.set_processing_time(ProcessingTime::from_unix_millis(1000 * second)).unwrap();
            self.alerts.take_records()
        }
    }

    #[test]
    fn each_silence_gives_one_alert_and_leaves_no_state() {
        let mut rig = Rig::new();
        rig.send("a", 0);
        assert!(rig.alerts_by(299).is_empty());
        assert_eq!(rig.alerts_by(300), ["a"]);
        assert!(rig.alerts_by(1000).is_empty());
        assert_eq!(rig.harness.counts("silence").unwrap().keys, 0);
        rig.send("a", 1);
        assert_eq!(rig.alerts_by(1300), ["a"]);
    }

    #[test]
    fn any_reading_is_a_sign_of_life_whatever_its_timestamp() {
        let mut rig = Rig::new();
        for (stamp, second) in [(50, 200), (50, 400), (i64::MAX, 600), (-7, 899)] {
            rig.send("a", stamp);
            assert!(rig.alerts_by(second).is_empty());
        }
        assert_eq!(rig.alerts_by(900), ["a"]);
    }

    #[test]
    fn the_end_of_the_input_is_not_silence() {
        let mut rig = Rig::new();
        rig.send("a", 0);
        rig.harness.end_input(&rig.readings).unwrap();
        assert!(rig.alerts.take().is_empty());
    }

    #[test]
    fn after_a_restart_queued_readings_are_read_before_anyone_is_called_silent() {
        let mut rig = Rig::new();
        rig.send("dead", 0);
        rig.send("alive", 0);
        rig.harness.restart(3).unwrap();
        assert!(rig.alerts_by(3600).is_empty());
        rig.send("alive", 1);
        assert!(rig.alerts_by(3659).is_empty());
        assert_eq!(rig.alerts_by(3660), ["dead"]);
        rig.harness.restart(2).unwrap();
        assert!(rig.alerts_by(3900).is_empty());
        assert_eq!(rig.alerts_by(3960), ["alive"]);
    }
}
