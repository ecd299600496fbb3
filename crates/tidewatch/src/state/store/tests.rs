use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::key::{KEY_GROUPS, KeyHasher};
use crate::state::storage::Files;
use crate::state::storage::snapshot::TypeSamples;
use crate::time::ManualClock;
use crate::time::timer::TimerName;
use crate::time::{EventTime, TimerTime};
use crate::util::tuning::Tuning;

const NAME: Option<TimerName> = Some(TimerName::new("name"));

fn context(memory_bytes: usize) -> StoreContext {
    let tuning = Tuning {
        measure_every: 1,
        file_bytes: 200,
        chunk_bytes: 40,
        small_files: 3,
        snapshot_pause: Duration::ZERO,
        ..Tuning::for_share(0)
    };
    StoreContext { files: Arc::new(Files::temporary()), tuning, memory_bytes }
}

/// Every seventh key has the same hash.
fn hash(key: u8) -> KeyHash {
    KeyHasher::default().hash(&(key % 7)).unwrap()
}

fn listing(&value: &u32) -> Option<Listing> {
    (value % 3 > 0)
        .then(|| Listing { class: value as u8, time: EventTime::from_unix_millis(-i64::from(value)) })
}

fn set(store: &mut KeyStore<u8, u32>, key: u8, value: Option<u32>, at_ms: Option<i64>) -> Option<u32> {
    let slot = store.acquire(hash(key), key).unwrap();
    let (state, timer_service) = store.open(slot).unwrap();
    match at_ms.map(EventTime::from_unix_millis) {
        Some(at) => {
            timer_service.set(&mut state.timers, hash(key), slot, Timer { time: at.into(), name: NAME })
        }
        None => timer_service.cancel(&mut state.timers, slot, NAME.unwrap()),
    }
    let old = std::mem::replace(&mut state.value, value);
    store.release(slot).unwrap();
    old
}

#[test]
fn a_timer_that_keeps_moving_leaves_bounded_garbage() {
    let mut store = KeyStore::new(context(usize::MAX), 0..KEY_GROUPS);
    for at_ms in 0..100_000 {
        set(&mut store, 1, None, Some(at_ms));
        assert!(store.hot.timer_service.stale_entries() < 2_000);
    }
    let mut pop = || store.pop_timer(TimerKind::Event, i64::MAX).unwrap().map(|(_, timer)| timer.time);
    assert_eq!((pop(), pop()), (Some(EventTime::from_unix_millis(99_999).into()), None));
}

#[test]
fn keys_are_saved_ahead_only_when_a_snapshot_is_near_and_not_without_end() {
    let mut store = KeyStore::new(context(usize::MAX), 0..KEY_GROUPS);
    let change_all =
        |store: &mut KeyStore<u8, u32>| (0..7).for_each(|key| _ = set(store, key, Some(1), None));
    change_all(&mut store);
    assert!(!store.save_ahead(Duration::from_secs(1), &ManualClock::default()).unwrap());
    for _ in 0..2 {
        let saves = [(); 4].map(|()| {
            (change_all(&mut store), store.save_ahead(Duration::ZERO, &ManualClock::default()).unwrap()).1
        });
        assert_eq!(saves, [true, true, false, false]);
        store.snapshot().unwrap();
    }
}

#[test]
fn a_renamed_field_is_refused_with_its_remedy() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Renamed {
        remark: Option<u8>,
    }
    let stored = crate::codec::encode(&BTreeMap::from([("note", 1)])).unwrap();
    let stored = TypeSamples { keys: Vec::new(), values: vec![stored.into()] };
    let error = KeyValueSampler::restore::<u8, Renamed>([&stored].into_iter(), "state", false).err().unwrap();
    assert!(error.is_mismatch() && error.remedy() == Some(crate::Remedy::DropUnclaimedState), "{error}");
}

/// A store with sizes like a real job's, and keys that each have a text and a timer.
struct LargeStore(KeyStore<u32, String>);

impl LargeStore {
    const KEYS: u32 = 30_000;

    fn new(memory_bytes: usize) -> Self {
        let context = StoreContext { tuning: Tuning::for_share(4 << 20), ..context(memory_bytes) };
        Self(KeyStore::new(context, 0..KEY_GROUPS))
    }

    fn hash(key: u32) -> KeyHash {
        KeyHasher::default().hash(&key).unwrap()
    }

    /// A few are larger than a read, and than the block in which a segment is written.
    fn text(key: u32) -> String {
        key.to_string().repeat(if key % 5_000 == 4_999 { 40_000 } else { key as usize % 9 })
    }

    fn add(&mut self, key: u32) {
        let slot = self.0.acquire(Self::hash(key), key).unwrap();
        let (state, timer_service) = self.0.open(slot).unwrap();
        let timer = Timer { time: EventTime::from_unix_millis(key.into()).into(), name: NAME };
        timer_service.set(&mut state.timers, Self::hash(key), slot, timer);
        state.value = Some(Self::text(key));
        self.0.release(slot).unwrap();
    }

    /// Fires every timer, and checks that all keys come in order with their texts.
    fn assert_fires(&mut self, keys: u32) {
        for key in 0..keys {
            let (slot, _) = self.0.pop_timer(TimerKind::Event, i64::MAX).unwrap().unwrap();
            let (state, _) = self.0.open(slot).unwrap();
            assert_eq!((state.key, state.value.take()), (key, Some(Self::text(key))));
            self.0.release(slot).unwrap();
        }
        assert!(self.0.pop_timer(TimerKind::Event, i64::MAX).unwrap().is_none() && self.0.key_count() == 0);
    }
}

#[test]
fn entries_that_are_read_together_are_the_right_ones() {
    let mut store = LargeStore::new(2 << 20);
    (0..LargeStore::KEYS).for_each(|step| store.add(step * 7 % LargeStore::KEYS));
    let wanted = (0..LargeStore::KEYS).filter(|key| key % 3 == 1);
    store.0.read_ahead(wanted.clone().map(LargeStore::hash));
    for key in wanted {
        let slot = store.0.acquire(LargeStore::hash(key), key).unwrap();
        assert_eq!(store.0.peek(slot).value, Some(LargeStore::text(key)));
        store.0.release(slot).unwrap();
    }
    store.assert_fires(LargeStore::KEYS);
}

#[test]
fn a_large_spill_is_spread_over_steps_and_its_keys_stay_within_reach() {
    let (mut store, mut keys, mut changed) = (LargeStore::new(8 << 20), 0, 0);
    store.0.context.tuning.snapshot_pause = Duration::from_micros(200);
    while store.0.cold.is_empty() {
        if keys % 100 == 0 {
            store.0.compact().unwrap();
        }
        changed = store.0.hot.changed.len();
        store.add(keys);
        keys += 1;
    }
    assert!(changed < keys as usize / 4, "{changed} of {keys} keys were saved at once");
    assert!(store.0.cold.index.len() < keys as usize / 2 && store.0.key_count() == keys as usize);
    assert!(store.0.compact().unwrap());
    store.assert_fires(keys);
}

#[derive(Clone, Debug)]
enum Step {
    Set(u8, Option<u32>, Option<i64>),
    FireUpTo(i64),
    Compact,
    ReadAhead,
    SaveAhead,
    KeyScan,
    Snapshot,
    Restore,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let set = (0..20_u8, any::<Option<u32>>(), prop::option::of(0..5_000_i64))
        .prop_map(|it| Step::Set(it.0, it.1, it.2));
    let fire = (0..5_000_i64).prop_map(Step::FireUpTo);
    let step = prop_oneof![12 => set, 1 => fire, 2 => Just(Step::Compact), 2 => Just(Step::ReadAhead), 2 => Just(Step::SaveAhead), 1 => Just(Step::KeyScan), 2 => Just(Step::Snapshot), 1 => Just(Step::Restore)];
    prop::collection::vec(step, 0..150)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

    #[test]
    fn it_behaves_like_a_map_through_spills_restores_and_hash_collisions(steps in steps(), memory in 0..6_000_usize) {
        let context = context(memory);
        let mut store = KeyStore::new(context.clone(), 0..KEY_GROUPS);
        let mut model = BTreeMap::<u8, (Option<u32>, Option<i64>)>::new();
        for step in steps.into_iter().chain([Step::FireUpTo(i64::MAX)]).chain((0..20).map(|key| Step::Set(key, None, None))) {
            store.lister = Some(listing);
            match step {
                Step::Set(key, value, at_ms) => {
                    let old = model.insert(key, (value, at_ms)).and_then(|old| old.0);
                    prop_assert_eq!(set(&mut store, key, value, at_ms), old);
                }
                Step::FireUpTo(limit_ms) => {
                    let mut fired = Vec::new();
                    while let Some((slot, timer)) = store.pop_timer(TimerKind::Event, limit_ms).unwrap() {
                        let TimerTime::Event(time) = timer.time else { unreachable!() };
                        let key = store.open(slot).unwrap().0.key;
                        fired.push((time.unix_millis(), hash(key), key));
                        store.release(slot).unwrap();
                    }
                    prop_assert!(fired.is_sorted_by_key(|it| (it.0, it.1)));
                    fired.sort();
                    let due = model.iter_mut().filter_map(|(&key, it)| Some((it.1.take_if(|at| *at <= limit_ms)?, hash(key), key)));
                    prop_assert_eq!(fired, Vec::from_iter(due.collect::<std::collections::BTreeSet<_>>()));
                }
                Step::Compact => _ = store.compact().unwrap(),
                Step::ReadAhead => store.read_ahead((0..7).map(hash)),
                Step::SaveAhead => _ = store.save_ahead(Duration::ZERO, &ManualClock::default()).unwrap(),
                Step::KeyScan => {
                    let (mut walk, mut visited) = (KeyScan::new(&store, 0..KEY_GROUPS), Vec::new());
                    while let Some(slot) = walk.next(&mut store).unwrap() {
                        visited.push(store.open(slot).unwrap().0.key);
                        store.release(slot).unwrap();
                    }
                    visited.sort();
                    prop_assert!(visited.iter().eq(model.iter().filter(|it| *it.1 != (None, None)).map(|it| it.0)));
                }
                Step::Snapshot => {
                    let mut listed = BTreeMap::new();
                    StoreReader::open(&context.files, &store.snapshot().unwrap()).unwrap().for_each_listing(|entry, it| {
                        assert!(listed.insert(entry.hash, it).is_none());
                        Ok(())
                    }).unwrap();
                    for (&key, (value, _)) in model.iter().filter(|it| *it.1 != (None, None)) {
                        let is_wrong = matches!(listed[&hash(key)], EntryListing::Known(it) if it != value.as_ref().and_then(listing));
                        prop_assert!(!is_wrong);
                    }
                }
                Step::Restore => {
                    let mut state = store.snapshot().unwrap();
                    state.samples = TypeSamples::default();
                    store = KeyStore::restore(context.clone(), 0..KEY_GROUPS, &[(&(0..KEY_GROUPS), &state)], false).unwrap();
                }
            }
        }
        let last = store.snapshot().unwrap();
        prop_assert_eq!((last.keys, last.segments.len(), last.tombstones.len()), (0, 0, 0));
    }
}
