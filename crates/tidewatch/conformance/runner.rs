//! Runs a scenario's job in a `JobHarness`, step by step, and puts its outputs in the form of Flink's recording.

use serde_json::json;
use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::{Job, ProcessingTime, Result, Stream};

use crate::async_calls::MockServer;
use crate::scenario::{Action, Element, Kind, OutputRecord, Outputs, Scenario};
use crate::{async_calls, interval_join, process_functions, ttl, windows};

/// Spilling and restarts to impose on a run. They must not change its outputs.
#[derive(Clone, Copy, Default)]
pub struct Disruptions {
    pub spills: bool,
    /// Each restart's step, before which it happens, and its new number of workers.
    pub restarts: [Option<(usize, usize)>; 2],
}

/// A job's output streams, each with its name.
pub type NamedStreams<'job> = Vec<(&'static str, Stream<'job, OutputRecord>)>;

pub fn build<'job>(
    kind: &Kind,
    job: &'job Job,
    input: impl Fn(usize) -> Stream<'job, Element>,
    server: &MockServer,
) -> NamedStreams<'job> {
    match kind {
        Kind::Timers => process_functions::one_input(job, input(0), false),
        Kind::ProcessingTimers => process_functions::one_input(job, input(0), true),
        Kind::TwoInputs => process_functions::two_inputs(job, input(0), input(1)),
        Kind::Broadcast => process_functions::broadcast(job, input(0), input(1)),
        Kind::Windows(settings) | Kind::WindowFunctions(settings) => {
            windows::by_event_time(job, input(0), settings)
        }
        Kind::ProcessingWindows(settings) => windows::by_processing_time(input(0), settings),
        Kind::Ttl(settings) => ttl::build(input(0), settings),
        Kind::IntervalJoin(settings) => interval_join::build(job, input(0), input(1), settings),
        Kind::Async(settings) => async_calls::build(input(0), settings, server),
    }
}

/// Collects a job's main output and up to two side outputs.
#[derive(Default)]
pub struct OutputSinks([Output<(&'static str, OutputRecord)>; 3]);

impl OutputSinks {
    pub fn attach(&self, streams: NamedStreams) {
        for ((name, stream), output) in streams.into_iter().zip(&self.0) {
            stream.map(move |record| (name, record)).sink(&format!("{name} sink"), output.clone());
        }
    }

    /// The outputs since the last call, in their order of emission.
    pub fn take(&self) -> Outputs {
        let (mut received, mut outputs) =
            (Vec::from_iter(self.0.iter().flat_map(Output::take)), Outputs::new());
        received.sort_by_key(|(_, (_, record))| record.sequence);
        for (time, (stream, OutputRecord { key, mut fields, .. })) in received {
            fields["stream"] = json!(stream);
            // Timestamps from processing-time timers and windows differ from Flink's by design, and aren't compared.
            if fields["callback"] != "processing_timer"
                && fields.get("start").and(fields.get("clock")).is_none()
            {
                fields["record_time"] = json!(time);
            }
            outputs.entry(key).or_default().push(fields);
        }
        outputs
    }
}

pub fn run_scenario(scenario: &Scenario, disruptions: Disruptions) -> Result<Outputs> {
    let (inputs, sinks, server) =
        ([Input::new(), Input::new()], OutputSinks::default(), MockServer::default());
    let build = |job: &Job| {
        let input = |index: usize| inputs[index].stream(job, &format!("input {index}"));
        sinks.attach(build(&scenario.kind, job, input, &server));
    };
    let mut harness = if disruptions.spills { JobHarness::spilling(build) } else { JobHarness::new(build) }?;
    let mut outputs = Outputs::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        for (_, workers) in disruptions.restarts.into_iter().flatten().filter(|restart| restart.0 == index) {
            harness.restart(workers)?;
        }
        let input = &inputs[usize::from(step.input == Some(2))];
        match step.action.clone() {
            Action::Element(element) => harness.send(input, element.time, element),
            Action::Watermark { watermark } => harness.advance_watermark(input, watermark),
            Action::Clock { clock } => harness.set_processing_time(ProcessingTime::from_unix_millis(clock)),
            Action::Complete { complete, results } => server.respond(complete, Some(results), &mut harness),
            Action::Fail { fail } => server.respond(fail, None, &mut harness),
        }?;
        for (key, mut new) in sinks.take() {
            // Flink leaves the order of some outputs within a step undefined, so both sides sort those.
            match (&scenario.kind, &step.action) {
                (Kind::Windows(_) | Kind::WindowFunctions(_), Action::Element(_)) if new.len() > 1 => {
                    new.sort_by_key(|firing| firing["start"].as_i64());
                    new.iter_mut().for_each(|firing| firing["count"] = json!(null));
                }
                (Kind::IntervalJoin(_), _) => {
                    new.sort_by_key(|pair| {
                        ["left_time", "right_time", "left", "right"].map(|field| pair[field].as_i64())
                    });
                }
                (Kind::Async(_), _) => new.iter_mut().for_each(|result| result["step"] = json!(index)),
                _ => {}
            }
            outputs.entry(key).or_default().append(&mut new);
        }
    }
    if matches!(scenario.kind, Kind::WindowFunctions(_)) {
        let dropped = harness.counts(windows::ID)?.dropped_late_records;
        outputs.insert("metrics".to_owned(), vec![json!({ "late_records_dropped": dropped })]);
    }
    Ok(outputs)
}
