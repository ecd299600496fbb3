//! The scenarios in `tests/vectors`, through the harness and through whole jobs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidewatch::connector::{Collector, ReadStatus};
use tidewatch::testing::KeyedHarness;
use tidewatch::*;

use crate::support::{at, reads};

#[derive(Deserialize)]
struct Scenario {
    id: String,
    steps: Vec<Step>,
    expected: BTreeMap<String, Vec<Value>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Step {
    Watermark { watermark: i64 },
    Record(Record),
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    key: String,
    time: i64,
    commands: Vec<Command>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Command {
    Register { time: i64 },
    Delete { time: i64 },
    Arm { time: i64, commands: Vec<Command> },
    ValueSet { value: i64 },
    ValueClear,
    ListAdd { value: i64 },
    ListClear,
    MapPut { name: String, value: i64 },
    MapRemove { name: String },
    MapClear,
    Emit,
    Side,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    value: Option<i64>,
    list: Vec<i64>,
    map: BTreeMap<String, i64>,
    armed: BTreeMap<i64, Vec<Command>>,
}

/// Writes both of Flink's streams to the main output, so that their order can be compared.
struct Interpreter;

impl Interpreter {
    fn run(commands: Vec<Command>, callback: &str, state: &mut State, cx: &mut Context<Self>) {
        for command in commands {
            match command {
                Command::Register { time } => cx.register_timer(at(time)),
                Command::Delete { time } => cx.delete_timer(at(time)),
                Command::Arm { time, commands } => drop(state.armed.insert(time, commands)),
                Command::ValueSet { value } => state.value = Some(value),
                Command::ValueClear => state.value = None,
                Command::ListAdd { value } => state.list.push(value),
                Command::ListClear => state.list.clear(),
                Command::MapPut { name, value } => drop(state.map.insert(name, value)),
                Command::MapRemove { name } => drop(state.map.remove(&name)),
                Command::MapClear => state.map.clear(),
                Command::Emit | Command::Side => {
                    let observation = json!({
                        "stream": if matches!(command, Command::Emit) { "main" } else { "side" },
                        "callback": callback, "time": cx.timestamp(), "watermark": cx.watermark(),
                        "value": state.value, "list": state.list, "map": state.map,
                    });
                    cx.collect((cx.key().clone(), observation));
                }
            }
        }
    }
}

impl KeyedProcessFunction for Interpreter {
    type Key = String;
    type In = Record;
    type Out = (String, Value);
    type State = State;

    fn process_element(
        &self,
        record: Record,
        state: &mut Option<State>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        Self::run(record.commands, "element", state.get_or_insert_default(), cx);
        Ok(())
    }

    fn on_timer(&self, _: Timer, state: &mut Option<State>, cx: &mut Context<Self>) -> Result<()> {
        let state = state.get_or_insert_default();
        let armed = state.armed.remove(&cx.timestamp().unix_millis()).unwrap_or_default();
        Self::run([vec![Command::Emit], armed].concat(), "timer", state, cx);
        Ok(())
    }
}

struct WithTimestamp;

impl ProcessFunction for WithTimestamp {
    type In = (String, Value);
    type Out = (EventTime, Self::In);

    fn process_element(&self, record: Self::In, cx: &mut ProcessContext<Self::Out>) -> Result<()> {
        cx.collect((cx.timestamp(), record));
        Ok(())
    }
}

fn check_all(run: impl Fn(Vec<Step>) -> Vec<(EventTime, (String, Value))>) {
    let lines: Vec<_> = include_str!("../vectors/timers.jsonl").lines().collect();
    assert_eq!(lines.len(), 250);
    for line in lines {
        let Scenario { id, steps, expected } = serde_json::from_str(line).unwrap();
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (time, (key, mut observation)) in run(steps) {
            observation["record_time"] = json!(time);
            by_key.entry(key).or_default().push(observation);
        }
        assert_eq!(by_key, expected, "{id}");
    }
}

#[test]
fn the_harness_agrees_with_flink() {
    check_all(|steps| {
        let mut harness = KeyedHarness::new(Interpreter).unwrap();
        for step in steps {
            match step {
                Step::Watermark { watermark } => harness.advance_watermark(at(watermark)).unwrap(),
                Step::Record(record) => harness.process(record.key.clone(), at(record.time), record).unwrap(),
            }
        }
        harness.take_output()
    });
}

#[test]
fn a_job_agrees_with_flink_on_any_number_of_workers() {
    for new_job in [|| Job::new().with_workers(1), || Job::new().with_workers(3).with_encoded_exchanges()] {
        check_all(|steps| {
            let source = reads(1, move |_, step, out| {
                match steps.get(step as usize).cloned() {
                    Some(Step::Watermark { watermark }) => out.advance_watermark(at(watermark)),
                    Some(Step::Record(record)) => out.emit(at(record.time), record),
                    None => return Ok(ReadStatus::Ended),
                }
                Ok(ReadStatus::More)
            });
            let (job, outputs) = (new_job(), Collector::new());
            job.source("steps", source, Watermarks::from_source())
                .key_by(|record: &Record| record.key.clone())
                .process("interpret", Interpreter)
                .process("stamp", WithTimestamp)
                .sink("outputs", outputs.clone());
            job.run().unwrap();
            outputs.take()
        });
    }
}
