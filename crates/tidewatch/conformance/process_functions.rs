//! The `timers`, `processing_timers`, `two_inputs` and `broadcast` scenarios, whose elements carry commands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidewatch::*;

use crate::runner::NamedStreams;
use crate::scenario::{Element, OutputRecord, key_of};

const VALUE: ValueState<i64> = ValueState::new("value");
const LIST: ListState<i64> = ListState::new("list");
const MAP: MapState<String, i64> = MapState::new("map");
/// The commands that a timer runs when it fires. The key is whether it is a processing-time timer, and its time.
const ARMED: MapState<(bool, i64), Vec<Command>> = MapState::new("armed");
const RULES: BroadcastState<String, i64> = BroadcastState::new("rules");

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Command {
    Register { time: EventTime },
    Delete { time: EventTime },
    Arm { time: i64, commands: Vec<Command> },
    RegisterProcessing { time: ProcessingTime },
    DeleteProcessing { time: ProcessingTime },
    ArmProcessing { time: i64, commands: Vec<Command> },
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

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum BroadcastCommand {
    BroadcastPut { name: String, value: i64 },
    BroadcastRemove { name: String },
    BroadcastClear,
    Visit { commands: Vec<Command> },
}

type Cx<'a> = KeyedContext<'a, String, OutputRecord>;

/// A process function that runs each element's commands against its key's state and timers.
#[derive(Clone, Copy)]
struct Interpreter {
    side: SideOutput<OutputRecord>,
    shows_clock: bool,
    shows_rules: bool,
}

impl Interpreter {
    fn new(job: &Job) -> Self {
        Self { side: job.side_output("side"), shows_clock: false, shows_rules: false }
    }

    fn streams(self, main: Stream<OutputRecord>) -> NamedStreams {
        vec![("side", main.side_output(&self.side)), ("main", main)]
    }

    fn declare(states: &mut States) {
        states.declare(&VALUE).declare(&LIST).declare(&MAP).declare(&ARMED);
    }

    fn element(&self, element: Element, callback: &str, cx: &mut Cx) -> Result<()> {
        self.run(&Vec::deserialize(element.commands)?, callback, cx.timestamp().unix_millis(), cx)
    }

    fn timer(&self, timer: Timer, cx: &mut Cx) -> Result<()> {
        let (callback, armed) = match timer.time {
            TimerTime::Event(_) => ("timer", (false, cx.timestamp().unix_millis())),
            TimerTime::Processing(time) => ("processing_timer", (true, time.unix_millis())),
        };
        self.run(&[Command::Emit], callback, armed.1, cx)?;
        self.run(&ARMED.remove(cx, &armed)?.unwrap_or_default(), callback, armed.1, cx)
    }

    fn run(&self, commands: &[Command], callback: &str, time: i64, cx: &mut Cx) -> Result<()> {
        for command in commands {
            match command {
                Command::Register { time } => cx.register_timer(*time),
                Command::Delete { time } => cx.delete_timer(*time),
                Command::Arm { time, commands } => ARMED.insert(cx, &(false, *time), commands)?,
                Command::RegisterProcessing { time } => cx.register_timer(*time),
                Command::DeleteProcessing { time } => cx.delete_timer(*time),
                Command::ArmProcessing { time, commands } => ARMED.insert(cx, &(true, *time), commands)?,
                Command::ValueSet { value } => VALUE.set(cx, value)?,
                Command::ValueClear => VALUE.clear(cx)?,
                Command::ListAdd { value } => LIST.push(cx, value)?,
                Command::ListClear => LIST.clear(cx)?,
                Command::MapPut { name, value } => MAP.insert(cx, name, value)?,
                Command::MapRemove { name } => _ = MAP.remove(cx, name)?,
                Command::MapClear => MAP.clear(cx)?,
                Command::Emit | Command::Side => {
                    let mut fields = self.output_fields(callback, time, cx)?;
                    fields["list"] = LIST.iter(cx)?.collect();
                    fields["map"] = json!(BTreeMap::from_iter(MAP.iter(cx)?));
                    match (command, OutputRecord::new(cx.key(), fields)) {
                        (Command::Emit, record) => cx.collect(record),
                        (_, record) => cx.output(&self.side, record),
                    }
                }
            }
        }
        Ok(())
    }

    fn output_fields(&self, callback: &str, time: i64, cx: &Cx) -> Result<Value> {
        let mut fields = json!({ "callback": callback, "time": time, "watermark": cx.watermark(), "value": VALUE.get(cx)? });
        if self.shows_clock {
            fields["clock"] = json!(cx.processing_time());
        }
        if self.shows_rules {
            fields["broadcast"] = json!(BTreeMap::from_iter(RULES.iter(cx)?));
        }
        Ok(fields)
    }
}

pub fn one_input<'job>(
    job: &'job Job,
    input: Stream<'job, Element>,
    shows_clock: bool,
) -> NamedStreams<'job> {
    let interpreter = Interpreter { shows_clock, ..Interpreter::new(job) };
    interpreter.streams(input.key_by(key_of).process("interpret", interpreter))
}

impl KeyedProcessFunction for Interpreter {
    type Key = String;
    type In = Element;
    type Out = OutputRecord;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        Self::declare(states);
    }

    fn process_element(&self, element: Element, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.element(element, "element", cx)
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.timer(timer, cx)
    }
}

pub fn two_inputs<'job>(
    job: &'job Job,
    first: Stream<'job, Element>,
    second: Stream<'job, Element>,
) -> NamedStreams<'job> {
    let interpreter = Interpreter::new(job);
    interpreter.streams(first.connect(second).key_by(key_of, key_of).process("interpret", interpreter))
}

impl KeyedCoProcessFunction for Interpreter {
    type Key = String;
    type In1 = Element;
    type In2 = Element;
    type Out = OutputRecord;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        Self::declare(states);
    }

    fn process_element1(&self, element: Element, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.element(element, "element1", cx)
    }

    fn process_element2(&self, element: Element, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.element(element, "element2", cx)
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.timer(timer, cx)
    }
}

pub fn broadcast<'job>(
    job: &'job Job,
    data: Stream<'job, Element>,
    rules: Stream<'job, Element>,
) -> NamedStreams<'job> {
    let interpreter = Interpreter { shows_rules: true, ..Interpreter::new(job) };
    let connected = data.key_by(key_of).connect_broadcast(rules.broadcast().holding_time());
    interpreter.streams(connected.process("interpret", interpreter))
}

impl KeyedBroadcastProcessFunction for Interpreter {
    type Key = String;
    type In = Element;
    type Broadcast = Element;
    type Out = OutputRecord;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        Self::declare(states.declare(&RULES));
    }

    fn process_element(&self, element: Element, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.element(element, "element", cx)
    }

    fn process_broadcast_element(
        &self,
        element: Element,
        cx: &mut KeyedBroadcastContext<String, (), OutputRecord>,
    ) -> Result<()> {
        for command in Vec::deserialize(element.commands)? {
            match command {
                BroadcastCommand::BroadcastPut { name, value } => RULES.insert(cx, &name, &value)?,
                BroadcastCommand::BroadcastRemove { name } => _ = RULES.remove(cx, &name)?,
                BroadcastCommand::BroadcastClear => RULES.clear(cx)?,
                BroadcastCommand::Visit { commands } => cx.for_each_key(|_, cx| {
                    // Flink's `applyToKeyedState` visits only the keys that have the given state, here `VALUE`.
                    if VALUE.get(cx)?.is_none() {
                        return Ok(());
                    }
                    let time = cx.timestamp().unix_millis();
                    cx.collect(OutputRecord::new(cx.key(), self.output_fields("visit", time, cx)?));
                    self.run(&commands, "visit", time, cx)
                })?,
            }
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, _: &mut Option<()>, cx: &mut Cx) -> Result<()> {
        self.timer(timer, cx)
    }
}
