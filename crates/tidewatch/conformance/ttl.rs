//! The `ttl` scenarios: commands that read and write each kind of keyed state, under a processing-time TTL.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use tidewatch::*;

use crate::runner::NamedStreams;
use crate::scenario::{Element, OutputRecord, key_of, ms};
use crate::windows::SumAndSize;

#[derive(Deserialize)]
pub struct Settings {
    ttl: u64,
    renew: String,
}

#[derive(Deserialize)]
struct Command {
    op: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    value: i64,
}

struct Interpreter {
    value: ValueState<i64>,
    list: ListState<i64>,
    map: MapState<String, i64>,
    reducing: ReducingState<i64>,
    aggregating: AggregatingState<SumAndSize>,
}

pub fn build<'job>(input: Stream<'job, Element>, settings: &Settings) -> NamedStreams<'job> {
    let ttl = Ttl::processing_time(ms(settings.ttl));
    let ttl = if settings.renew == "read_and_write" { ttl.renewed_on_read() } else { ttl };
    let interpreter = Interpreter {
        value: ValueState::new("value").with_ttl(ttl),
        list: ListState::new("list").with_ttl(ttl),
        map: MapState::new("map").with_ttl(ttl),
        reducing: ReducingState::new("reducing", |a, b| a + b).with_ttl(ttl),
        aggregating: AggregatingState::new("aggregating", SumAndSize).with_ttl(ttl),
    };
    vec![("main", input.key_by(key_of).process("interpret", interpreter))]
}

impl Interpreter {
    fn read(&self, Command { op, name, .. }: &Command, cx: &Context<Self>) -> Result<Value> {
        Ok(match op.as_str() {
            "value_get" => json!(self.value.get(cx)?),
            "list_get" => self.list.iter(cx)?.collect(),
            "map_get" => json!(self.map.get(cx, name)?),
            "map_contains" => json!(self.map.contains_key(cx, name)?),
            "map_entries" => json!(BTreeMap::from_iter(self.map.iter(cx)?)),
            "reducing_get" => json!(self.reducing.get(cx)?),
            "aggregating_get" => json!(self.aggregating.get(cx)?),
            _ => return Err(format!("unknown command `{op}`").into()),
        })
    }
}

impl KeyedProcessFunction for Interpreter {
    type Key = String;
    type In = Element;
    type Out = OutputRecord;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&self.value).declare(&self.list).declare(&self.map);
        states.declare(&self.reducing).declare(&self.aggregating);
    }

    fn process_element(
        &self,
        mut element: Element,
        _: &mut Option<()>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        for command in Vec::<Command>::deserialize(element.commands.take())? {
            let Command { op, name, value } = &command;
            match op.as_str() {
                "value_set" => self.value.set(cx, value)?,
                "value_clear" => self.value.clear(cx)?,
                "list_add" => self.list.push(cx, value)?,
                "list_clear" => self.list.clear(cx)?,
                "map_put" => self.map.insert(cx, name, value)?,
                "map_remove" => _ = self.map.remove(cx, name)?,
                "map_clear" => self.map.clear(cx)?,
                "reducing_add" => self.reducing.add(cx, *value)?,
                "reducing_clear" => self.reducing.clear(cx)?,
                "aggregating_add" => {
                    self.aggregating.add(cx, &Element { value: *value, ..element.clone() })?
                }
                "aggregating_clear" => self.aggregating.clear(cx)?,
                _ => {
                    let fields = json!({ "op": op, "clock": cx.processing_time(), "result": self.read(&command, cx)? });
                    cx.collect(OutputRecord::new(cx.key(), fields));
                }
            }
        }
        Ok(())
    }
}
