//! `tests/format-1` is the state that `run` left after its first half, in format 1. Every release has to resume it.

use std::collections::BTreeSet;

use tidewatch::connector::Collector;
use tidewatch::*;

use crate::support::{Call, Script, Site, at, ms, up_to};

const HALF: u64 = 600;
const MAP: MapState<u64, String> =
    MapState::new("map").with_ttl(Ttl::event_time(std::time::Duration::from_millis(500)));
const RULES: BroadcastState<u64, String> = BroadcastState::new("rules");

struct Show {
    hangs: bool,
}

impl ProcessWindowFunction for Show {
    type Key = u32;
    type In = u64;
    type Out = String;
    type Time = EventTime;

    fn process(
        &self,
        window: Window,
        numbers: impl Iterator<Item = u64>,
        cx: &mut WindowContext<u32, String>,
    ) -> Result<()> {
        cx.collect(format!("window {window:?} {:?}", Vec::from_iter(numbers)));
        Ok(())
    }
}

impl ProcessJoinFunction for Show {
    type Key = u32;
    type Left = u64;
    type Right = u64;
    type Out = String;

    fn process_element(&self, left: &u64, right: &u64, cx: &mut JoinContext<u32, String>) -> Result<()> {
        cx.collect(format!("join {left} {right}"));
        Ok(())
    }
}

impl KeyedBroadcastProcessFunction for Show {
    type Key = u32;
    type In = u64;
    type Broadcast = u64;
    type Out = String;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULES);
    }

    fn process_element(&self, n: u64, _: &mut Option<()>, cx: &mut KeyedContext<u32, String>) -> Result<()> {
        cx.collect(format!("broadcast {n} {:?} {}", RULES.get(cx, &(n / 2))?, RULES.len(cx)?));
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        n: u64,
        cx: &mut KeyedBroadcastContext<u32, (), String>,
    ) -> Result<()> {
        RULES.insert(cx, &n, &format!("rule {n}"))
    }
}

impl AsyncFunction for Show {
    type In = u64;
    type Out = String;

    async fn invoke(&self, &n: &u64) -> Result<Vec<String>> {
        if self.hangs { std::future::pending().await } else { Ok(vec![format!("call {n}")]) }
    }
}

fn run(site: &Site, first_half: bool, workers: usize) -> BTreeSet<String> {
    let (stop, out, key) = (first_half.then(Stop::new), Collector::new(), |n: &u64| *n as u32 % 2);
    let job = site.job().with_workers(workers).with_stop(stop.clone().unwrap_or_default());
    let numbers = up_to(if first_half { HALF } else { 2 * HALF }, stop.as_ref(), |n| (at(n as i64), n));
    let mut rest = Some(job.source("numbers", numbers, Watermarks::bounded_disorder(ms(10))));
    let mut numbers = || {
        let (copy, original) = rest.take().unwrap().fork();
        rest = Some(original);
        copy
    };
    let show = || Show { hangs: first_half };
    let script = Script::new(|call, _, cx| {
        let Call::Record(n) = call else { return Ok(()) };
        cx.collect(format!("map {n} {:?} {}", MAP.get(cx, &(n / 2))?, MAP.len(cx)?));
        MAP.insert(cx, &n, &format!("value {n}"))
    });
    let within = Offset::before(ms(3))..=Offset::after(ms(3));
    let streams = [
        numbers().key_by(key).process("map", script.declaring(MAP)),
        numbers().key_by(key).window(Windows::sliding(ms(800), ms(400))).process("windows", show()),
        numbers().key_by(key).window(Windows::session(ms(5))).reduce_and_process(
            "sessions",
            |a, b| a + b,
            show(),
        ),
        numbers().key_by(key).interval_join(numbers().key_by(key), within).process("join", show()),
        numbers()
            .key_by(key)
            .connect_broadcast(numbers().broadcast().holding_time())
            .process_in_time_order("rules", show()),
        rest.unwrap().process_async("calls", show(), Calls::ordered(ms(u64::MAX)).with_capacity(1_000)),
    ];
    streams.into_iter().reduce(Stream::union).unwrap().sink("out", out.clone());
    job.run().unwrap();
    out.take().into_iter().collect()
}

#[test]
fn a_checkpoint_of_format_1_with_every_kind_of_state_resumes() {
    let (whole, before) = (run(&Site::new(), false, 1), run(&Site::new(), true, 2));
    let site = Site::new();
    std::fs::create_dir(site.path("state")).unwrap();
    for file in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1")).unwrap().map(Result::unwrap)
    {
        std::fs::copy(file.path(), site.path("state").join(file.file_name())).unwrap();
    }
    let after = run(&site, false, 3);
    assert!(before.len() > 2_000 && before.is_disjoint(&after));
    assert_eq!(&before | &after, whole);
}
