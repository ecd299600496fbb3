//! Every kind of function and state, through the simulator's crashes. `SIMULATION_SEEDS=0..5000` runs more.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;

use tidewatch::connector::ListSource;
use tidewatch::testing::{Simulation, World};
use tidewatch::*;

use crate::support::{Call, Script, at, ms};

/// A key and a number.
type Record = (u32, u64);

/// Records that are out of order and never late. No two in a source share an instant, so time order is one order.
fn source<'job>(job: &'job Job, id: &str, seed: u64, most: u64) -> Stream<'job, Record> {
    let dice = |salt: (u64, u64, u8)| BuildHasherDefault::<DefaultHasher>::new().hash_one((id, seed, salt));
    let keys = [1, 3, 12][seed as usize % 3];
    let partitions = (0..1 + dice((0, 0, 0)) % 3).map(|partition| {
        let record = |index| {
            let time = (index / 4 * 4 + (index + seed) % 4) * 3 + partition;
            (
                at(time as i64),
                ((dice((partition, index, 1)) % keys) as u32, dice((partition, index, 2)) % 1_000),
            )
        };
        (0..dice((partition, 0, 3)) % most).map(record).collect()
    });
    job.source(id, ListSource::new(partitions), Watermarks::bounded_disorder(ms(12)))
}

fn simulate(build: impl for<'job> Fn(&'job Job, u64) -> Stream<'job, String>) {
    let range = std::env::var("SIMULATION_SEEDS").unwrap_or("0..120".to_owned());
    let (from, to) = range.split_once("..").unwrap();
    let (seeds, mut lines, mut resumes) = (from.parse::<u64>().unwrap()..to.parse().unwrap(), 0, 0);
    for seed in seeds.clone() {
        let simulation = Simulation::new(|job: &Job, world: &World| {
            build(job, seed).sink_exactly_once(
                "out",
                world.file("out", |text: &String, line| Ok(write!(line, "{text}")?)),
            );
        });
        let stats = simulation.run(seed).unwrap();
        (lines, resumes) = (lines + stats.lines, resumes + stats.resumes);
    }
    assert!(
        lines > 5 * seeds.clone().count() && resumes > seeds.count() / 2,
        "{lines} lines, {resumes} resumes"
    );
}

#[test]
fn lists_and_maps_with_a_time_to_live() {
    const TTL: Ttl = Ttl::event_time(std::time::Duration::from_millis(70));
    const LIST: ListState<u64> = ListState::new("list").with_ttl(TTL);
    const MAP: MapState<u64, u64> = MapState::new("map").with_ttl(TTL.renewed_on_read());
    simulate(|job, seed| {
        let script = Script::new(|call: Call<Record>, _, cx| {
            if let Call::Record((_, number)) = call {
                LIST.push(cx, &number)?;
                match number % 20 {
                    0 => LIST.clear(cx)?,
                    1..5 => _ = MAP.remove(cx, &(number % 40))?,
                    _ => MAP.insert(cx, &(number % 40), &number)?,
                }
                cx.register_timer(cx.timestamp() + ms(number % 100));
            }
            let (list, entry) =
                (Vec::from_iter(LIST.iter(cx)?), MAP.get(cx, &(cx.timestamp().unix_millis() as u64 % 40))?);
            cx.collect(format!("{} {:?} {list:?} {entry:?} {}", cx.key(), cx.timestamp(), MAP.len(cx)?));
            Ok(())
        });
        source(job, "in", seed, 60)
            .key_by(|it| it.0)
            .process_in_time_order("state", script.declaring(LIST).declaring(MAP))
    });
}

struct Describe;

impl ProcessWindowFunction for Describe {
    type Key = u32;
    type In = Record;
    type Out = String;
    type Time = EventTime;

    fn process(
        &self,
        window: Window,
        records: impl Iterator<Item = Record>,
        cx: &mut WindowContext<u32, String>,
    ) -> Result<()> {
        let mut records = Vec::from_iter(records);
        records.sort();
        cx.collect(format!("{window:?} {records:?}"));
        Ok(())
    }
}

#[test]
fn windows() {
    simulate(|job, seed| {
        let keyed = source(job, "in", seed, 60).key_by(|it| it.0);
        match seed % 4 {
            0 => keyed
                .window(Windows::sliding(ms(50), ms(10)))
                .allowed_lateness(ms(30))
                .process("windows", Describe),
            1 => keyed.window(Windows::tumbling(ms(9))).reduce_and_process(
                "windows",
                |a, b| (a.0, a.1 + b.1),
                Describe,
            ),
            // As they arrive, sessions that only touch would merge or not by a race with the watermark.
            _ => keyed.window(Windows::session(ms(4))).in_time_order().process("windows", Describe),
        }
    });
}

impl ProcessJoinFunction for Describe {
    type Key = u32;
    type Left = Record;
    type Right = Record;
    type Out = String;

    fn process_element(
        &self,
        left: &Record,
        right: &Record,
        cx: &mut JoinContext<u32, String>,
    ) -> Result<()> {
        cx.collect(format!("{left:?} {right:?} {:?}", cx.timestamp()));
        Ok(())
    }
}

#[test]
fn an_interval_join() {
    simulate(|job, seed| {
        let [left, right] = ["left", "right"].map(|id| source(job, id, seed, 40).key_by(|it| it.0));
        left.interval_join(right, Offset::before(ms(7))..=Offset::after(ms(20))).process("join", Describe)
    });
}

const RULES: BroadcastState<u32, u64> = BroadcastState::new("rules");
const DUE: TimerName = TimerName::new("due");

struct Rules(EndOfInput);

impl KeyedBroadcastProcessFunction for Rules {
    type Key = u32;
    type In = Record;
    type Broadcast = Record;
    type Out = String;
    type State = u64;

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULES);
    }

    fn process_element(
        &self,
        (key, number): Record,
        sum: &mut Option<u64>,
        cx: &mut KeyedContext<u32, String>,
    ) -> Result<()> {
        *sum.get_or_insert(0) += number * RULES.get(cx, &key)?.unwrap_or(1);
        cx.set_timer(DUE, cx.timestamp() + ms(number % 30));
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        (key, rule): Record,
        cx: &mut KeyedBroadcastContext<u32, u64, String>,
    ) -> Result<()> {
        RULES.insert(cx, &key, &rule)?;
        cx.for_each_key(|sum, cx| {
            cx.collect(format!("rule {rule} finds {} at {sum:?}", cx.key()));
            cx.set_timer(DUE, cx.timestamp() + ms(rule % 30));
            Ok(())
        })
    }

    fn end_of_input(&self) -> EndOfInput {
        self.0
    }

    fn on_timer(&self, _: Timer, sum: &mut Option<u64>, cx: &mut KeyedContext<u32, String>) -> Result<()> {
        cx.collect(format!(
            "{} {:?} {:?} {:?}",
            cx.key(),
            cx.timestamp(),
            sum.take(),
            Vec::from_iter(RULES.iter(cx)?)
        ));
        Ok(())
    }
}

#[test]
fn a_broadcast_in_time_order() {
    simulate(|job, seed| {
        let rules = source(job, "rules", seed, 25).broadcast().holding_time();
        source(job, "in", seed, 60).key_by(|it| it.0).connect_broadcast(rules).process_in_time_order(
            "rules applied",
            Rules([EndOfInput::FireTimers, EndOfInput::StopClock][seed as usize % 2]),
        )
    });
}

#[cfg(feature = "async")]
impl AsyncFunction for Describe {
    type In = Record;
    type Out = Record;

    async fn invoke(&self, &(key, number): &Record) -> Result<Vec<Record>> {
        for _ in 0..number % 7 {
            tokio::task::yield_now().await;
        }
        Ok(vec![(key, number); number as usize % 3])
    }
}

#[cfg(feature = "async")]
#[test]
fn asynchronous_calls_before_a_window() {
    simulate(|job, seed| {
        let calls = [Calls::ordered, Calls::unordered][seed as usize % 2](ms(u64::MAX))
            .with_capacity(1 + seed as usize % 5);
        let results = source(job, "in", seed, 60).process_async("calls", Describe, calls);
        results.key_by(|it| it.0).window(Windows::tumbling(ms(9))).process("windows", Describe)
    });
}
