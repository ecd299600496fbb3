//! Makes one rule's `completed` lines an input of the next rule.

use tidewatch::{Job, ProcessContext, ProcessFunction, Result, Stream, WorkerContext};

use super::RuleInput;
use super::dispatch::Dispatcher;
use crate::decode::StepDecoder;
use crate::event::KeyedEvent;
use crate::outcome::{Line, Outcome};
use crate::spec::RuleOptions;
use crate::watch::{Step, operator_id};

struct StepFunction {
    step: Step,
    dispatcher: Dispatcher,
}

impl ProcessFunction for StepFunction {
    type In = Line;
    type Out = KeyedEvent;

    fn open(&self, worker: &mut WorkerContext) -> Result<()> {
        worker.keep(StepDecoder::new(&self.step));
        Ok(())
    }

    fn process_element(&self, line: Line, cx: &mut ProcessContext<KeyedEvent>) -> Result<()> {
        match line {
            Line::Decision(line) if line.outcome == Outcome::Completed => {
                let decoded = cx.worker().kept::<StepDecoder>()?.decode(&line);
                self.dispatcher.process_element(decoded, cx)
            }
            _ => Ok(()),
        }
    }
}

/// The operator id of the `number`th step that leads to a rule.
pub(crate) fn step_id(rule: &RuleOptions, number: usize) -> String {
    operator_id("step", &format!("{}/{number}", rule.name))
}

/// `lines` are all that the earlier rule decides.
pub(crate) fn step_input<'job>(
    job: &'job Job,
    lines: Stream<'job, Line>,
    step: Step,
    id: &str,
    (rule_index, rule): (usize, &RuleOptions),
) -> RuleInput<'job> {
    let dispatcher = Dispatcher::new(job, rule, id, false);
    let events = lines.process(id, StepFunction { step, dispatcher: dispatcher.clone() });
    RuleInput { rule_index, rejects: events.side_output(&dispatcher.rejects), events, about_input: None }
}
