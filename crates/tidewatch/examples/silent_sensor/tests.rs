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
