//! Builds a scenario's job, gives it the steps, and puts its outputs in the recorded form.

use serde_json::json;
use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::{Job, ProcessingTime, Result, Stream};

use crate::calls::Server;
use crate::scenario::{Action, Element, Kind, Observation, Outputs, Scenario};
use crate::{calls, commands, join, ttl, windows};

/// What a scenario is put through, none of which may change its outputs.
#[derive(Clone, Copy, Default)]
pub struct Upset {
    pub spills: bool,
    /// Before which steps the job is restarted, and with how many workers.
    pub restarts: [Option<(usize, usize)>; 2],
}

/// A job's output streams, each with its name.
pub type Streams<'job> = Vec<(&'static str, Stream<'job, Observation>)>;

pub fn build<'job>(
    kind: &Kind,
    job: &'job Job,
    input: impl Fn(usize) -> Stream<'job, Element>,
    server: &Server,
) -> Streams<'job> {
    match kind {
        Kind::Timers => commands::one_input(job, input(0), false),
        Kind::ProcessingTimers => commands::one_input(job, input(0), true),
        Kind::TwoInputs => commands::two_inputs(job, input(0), input(1)),
        Kind::Broadcast => commands::broadcast(job, input(0), input(1)),
        Kind::Windows(settings) | Kind::WindowFunctions(settings) => {
            windows::by_event_time(job, input(0), settings)
        }
        Kind::ProcessingWindows(settings) => windows::by_processing_time(input(0), settings),
        Kind::Ttl(settings) => ttl::build(input(0), settings),
        Kind::IntervalJoin(settings) => join::build(job, input(0), input(1), settings),
        Kind::Async(settings) => calls::build(input(0), settings, server),
    }
}

/// Gathers each stream of a job.
#[derive(Default)]
pub struct Receivers([Output<(&'static str, Observation)>; 3]);

impl Receivers {
    pub fn attach(&self, streams: Streams) {
        for ((name, stream), output) in streams.into_iter().zip(&self.0) {
            stream.map(move |observation| (name, observation)).sink(&format!("{name} sink"), output.clone());
        }
    }

    pub fn take(&self) -> Outputs {
        let (mut received, mut outputs) =
            (Vec::from_iter(self.0.iter().flat_map(Output::take)), Outputs::new());
        received.sort_by_key(|(_, (_, observation))| observation.serial);
        for (time, (stream, Observation { key, mut fields, .. })) in received {
            fields["stream"] = json!(stream);
            // What the wall clock sets off is stamped differently from Flink on purpose.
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

pub fn play(scenario: &Scenario, upset: Upset) -> Result<Outputs> {
    let (inputs, receivers, server) = ([Input::new(), Input::new()], Receivers::default(), Server::default());
    let build = |job: &Job| {
        let input = |index: usize| inputs[index].stream(job, &format!("input {index}"));
        receivers.attach(build(&scenario.kind, job, input, &server));
    };
    let mut harness = if upset.spills { JobHarness::spilling(build) } else { JobHarness::new(build) }?;
    let mut outputs = Outputs::new();
    for (index, step) in scenario.steps.iter().enumerate() {
        for (_, workers) in upset.restarts.into_iter().flatten().filter(|restart| restart.0 == index) {
            harness.restart(workers)?;
        }
        let input = &inputs[usize::from(step.input == Some(2))];
        match step.action.clone() {
            Action::Element(element) => harness.send(input, element.time, element),
            Action::Watermark { watermark } => harness.advance_watermark(input, watermark),
            Action::Clock { clock } => harness.set_processing_time(ProcessingTime::from_unix_millis(clock)),
            Action::Complete { complete, results } => server.answer(complete, Some(results), &mut harness),
            Action::Fail { fail } => server.answer(fail, None, &mut harness),
        }?;
        for (key, mut new) in receivers.take() {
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
