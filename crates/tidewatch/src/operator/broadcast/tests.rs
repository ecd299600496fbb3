//! Restores from workers that are at different watermarks, which no harness can arrange.

use super::*;
use crate::api::function::{KeyedBroadcastContext, KeyedBroadcastProcessFunction, KeyedContext};
use crate::api::handle::{BroadcastState, States};
use crate::key::KeyHasher;
use crate::operator::{KeyedOperator, KeyedOptions, RecordOrder};
use crate::state::storage::Files;
use crate::time::ManualClock;
use crate::time::element::Keyed;
use crate::time::timer::Timer;
use crate::topology::Worker;
use crate::util::tuning::Tuning;

const RULE: BroadcastState<(), char> = BroadcastState::new("rule");

fn at(millis: i64) -> EventTime {
    EventTime::from_unix_millis(millis)
}

struct Show;

impl KeyedBroadcastProcessFunction for Show {
    type Key = usize;
    type In = i64;
    type Broadcast = char;
    type Out = String;
    type State = ();

    fn declare_state(&self, states: &mut States) {
        states.declare(&RULE);
    }

    fn process_element(
        &self,
        due: i64,
        _: &mut Option<()>,
        cx: &mut KeyedContext<usize, String>,
    ) -> Result<()> {
        cx.register_timer(at(due));
        Ok(())
    }

    fn process_broadcast_element(
        &self,
        rule: char,
        cx: &mut KeyedBroadcastContext<usize, (), String>,
    ) -> Result<()> {
        RULE.insert(cx, &(), &rule)?;
        cx.for_each_key(|_, cx| {
            cx.collect(format!("{rule} visits {}", cx.key()));
            Ok(())
        })
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut KeyedContext<usize, String>) -> Result<()> {
        cx.collect(format!("{} fires under {:?}", cx.key(), RULE.get(cx, &())?));
        Ok(())
    }
}

type Tested = BroadcastOperator<KeyedOperator<KeyedBroadcastAdapter<Show>>>;

fn open(storage: &StoreContext, count: usize, parts: &[OperatorSnapshot]) -> Vec<Tested> {
    let open = |index| {
        let worker = Worker { index, count };
        let env = Environment::new(Outputs::new(&[]), worker, Arc::new(ManualClock::default()));
        let restore = RestoreContext { worker, storage: storage.clone(), parts, may_drop: false };
        let timing = BroadcastTiming { holds_time: true, in_time_order: true, stops_clock: false };
        let declared = States::of(|states| Show.declare_state(states)).broadcast;
        BroadcastOperator::open(declared, timing, env, restore, |env, restore| {
            let options = KeyedOptions::new(RecordOrder::Time);
            KeyedOperator::open(Arc::new(KeyedBroadcastAdapter(Show)), options, env, restore)
        })
    };
    (0..count).map(|index| open(index).unwrap()).collect()
}

fn announce(operator: &mut Tested, time: i64, record: char) {
    operator.on_record(at(time), Either::Second(BroadcastRecord { due: at(time), record })).unwrap();
}

fn advance(operator: &mut Tested, watermark: i64) -> Vec<String> {
    operator.run_pending(&mut { usize::MAX }).unwrap();
    operator.on_marker(Marker::Watermark(at(watermark))).unwrap();
    operator.run_pending(&mut { usize::MAX }).unwrap();
    operator.outputs().main.records.drain(..).map(|(_, text)| text).collect()
}

#[test]
fn every_key_meets_every_rule_once_and_in_one_order_on_any_number_of_workers() {
    let storage = StoreContext {
        files: Arc::new(Files::temporary()),
        tuning: Tuning::for_share(usize::MAX),
        memory_bytes: usize::MAX,
    };
    let keys = [0, 1].map(|worker| {
        let mut hashes = (0..).map(|key: usize| (key, KeyHasher::default().hash(&key).unwrap()));
        hashes.find(|(_, hash)| hash.worker(2) == worker).unwrap()
    });
    let (mut parts, mut before) = (Vec::new(), Vec::new());
    for ((mut operator, (key, hash)), (due, watermark)) in
        open(&storage, 2, &[]).into_iter().zip(keys).zip([(150, 100), (60, 10)])
    {
        operator.on_record(at(0), Either::First(Keyed { hash, key, record: due })).unwrap();
        announce(&mut operator, 50, 'a');
        before.extend(advance(&mut operator, watermark));
        parts.push(operator.snapshot().unwrap());
    }
    let [(ahead, _), (behind, _)] = keys;
    assert_eq!(before, [format!("a visits {ahead}")]);
    for workers in 1..4 {
        let mut after = Vec::from_iter(open(&storage, workers, &parts).iter_mut().flat_map(|operator| {
            // It is stamped before the first, which one worker has already handled.
            announce(operator, 40, 'b');
            advance(operator, 200)
        }));
        let mut expected = [
            format!("a visits {behind}"),
            format!("b visits {ahead}"),
            format!("b visits {behind}"),
            format!("{ahead} fires under Some('b')"),
            format!("{behind} fires under Some('b')"),
        ];
        after.sort();
        expected.sort();
        assert_eq!(after, expected, "{workers} workers");
    }
}
