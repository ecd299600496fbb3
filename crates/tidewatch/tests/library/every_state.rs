//! Functions that between them keep every kind of state.

use tidewatch::*;

use crate::support::{Call, Script, ms};

const MAP: MapState<u64, String> =
    MapState::new("map").with_ttl(Ttl::event_time(std::time::Duration::from_millis(500)));
const RULES: BroadcastState<u64, String> = BroadcastState::new("rules");

pub struct Show {
    pub hangs: bool,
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

/// If it `hangs`, no asynchronous call is answered.
pub fn functions(numbers: Stream<'_, u64>, hangs: bool) -> Stream<'_, String> {
    let (mut rest, key) = (Some(numbers), |n: &u64| *n as u32 % 2);
    let mut numbers = || {
        let (copy, original) = rest.take().unwrap().fork();
        rest = Some(original);
        copy
    };
    let show = || Show { hangs };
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
            u64::wrapping_add,
            show(),
        ),
        numbers().key_by(key).interval_join(numbers().key_by(key), within).process("join", show()),
        numbers()
            .key_by(key)
            .connect_broadcast(numbers().broadcast().holding_time())
            .process_in_time_order("rules", show()),
        rest.unwrap().process_async("calls", show(), Calls::ordered(ms(u64::MAX)).with_capacity(1_000)),
    ];
    streams.into_iter().reduce(Stream::union).unwrap()
}
