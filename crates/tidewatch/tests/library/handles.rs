//! Lists, maps and values. The scenarios recorded from Flink cover their everyday use.

use std::io::Write;

use tidewatch::testing::KeyedHarness;
use tidewatch::*;

use crate::support::{Call, Script, Site, at};

const LIST: ListState<u64> = ListState::new("list");
const MAP: MapState<u64, u64> = MapState::new("map");

fn one_callback<Out: Send + 'static>(
    body: impl Fn(&mut KeyedContext<u32, Out>) -> Result<()> + Send + Sync + 'static,
) -> Script<(), Out> {
    Script::new(move |_, _, cx| body(cx)).declaring(LIST).declaring(MAP)
}

fn outputs<Out: Send + 'static>(script: Script<(), Out>) -> Result<Vec<Out>, String> {
    let mut harness = KeyedHarness::new(script).map_err(|error| error.to_string())?;
    harness.process(1, at(0), ()).map_err(|error| error.to_string())?;
    Ok(harness.take_output().into_iter().map(|output| output.1).collect())
}

#[test]
fn a_map_can_be_changed_while_it_is_read() {
    let seen = outputs(one_callback(|cx| {
        (0..5_000).rev().try_for_each(|n| MAP.insert(cx, &n, &n))?;
        for (key, _) in MAP.iter(cx)? {
            MAP.remove(cx, &key)?;
            MAP.remove(cx, &(key + 1))?;
            cx.collect(key);
        }
        cx.collect(MAP.len(cx)? as u64);
        Ok(())
    }));
    assert_eq!(seen.unwrap(), Vec::from_iter((0..5_000).step_by(2).chain([0])));
}

#[test]
fn appending_to_a_list_while_reading_it_ends() {
    let seen = outputs(one_callback(|cx| {
        LIST.extend(cx, 0..1_000)?;
        LIST.iter(cx)?.try_for_each(|item| LIST.push(cx, &(item + 1_000)))?;
        LIST.iter(cx)?.for_each(|item| cx.collect(item));
        LIST.replace(cx, &[7])?;
        LIST.iter(cx)?.for_each(|item| cx.collect(item));
        Ok(())
    }));
    assert_eq!(seen.unwrap(), Vec::from_iter((0..2_000).chain([7])));
}

#[test]
fn keys_have_their_own_collections_and_are_freed_with_the_last() {
    let script = Script::<u64, ()>::new(|call, _, cx| match call {
        Call::Record(0) => LIST.clear(cx),
        Call::Record(items) => LIST.extend(cx, 0..items),
        _ => Ok(()),
    });
    let mut harness = KeyedHarness::new(script.declaring(LIST)).unwrap();
    [(1, 3), (2, 3_000)].into_iter().for_each(|(key, items)| harness.process(key, at(0), items).unwrap());
    assert_eq!([1, 2, 3].map(|key| harness.with_state(key, |it| LIST.len(it)).unwrap()), [3, 3_000, 0]);
    assert_eq!(harness.key_count(), 2);
    [1, 2].into_iter().for_each(|key| harness.process(key, at(0), 0).unwrap());
    assert_eq!(harness.key_count(), 0);
}

#[test]
fn mistakes_in_declaring_are_named() {
    let error = |script: Script<(), ()>| outputs(script).unwrap_err();
    assert!(error(Script::new(|_, _, cx| LIST.push(cx, &1))).contains("`list` is not declared"));
    assert!(
        error(one_callback(|_| Ok(())).declaring(ValueState::<u8>::new("map")))
            .contains("`map` is declared twice")
    );
    assert!(error(one_callback(|cx| ListState::new("list").push(cx, &'x'))).contains("another type or TTL"));
    let never = ValueState::<u8>::new("never").with_ttl(Ttl::event_time(std::time::Duration::from_micros(5)));
    assert!(error(one_callback(|_| Ok(())).declaring(never)).contains("at least a millisecond"));
    assert!(
        error(one_callback(|_| Ok(())).declaring(BroadcastState::<u8, u8>::new("rules")))
            .contains("no broadcast input")
    );
}

#[test]
fn a_value_that_would_not_be_read_back_is_refused_when_it_is_written() {
    const NESTED: ListState<Option<Option<u8>>> = ListState::new("nested");
    let script = one_callback::<()>(|cx| NESTED.push(cx, &Some(None))).declaring(NESTED);
    assert!(outputs(script).unwrap_err().contains("Some(None)"));
}

#[test]
fn an_item_that_cannot_be_read_fails_the_callback_and_not_just_the_loop() {
    let picky = Codec::new(
        |item: &u8, out| Ok(out.write_all(&[*item])?),
        |bytes| if bytes == [2] { Err("two is refused".into()) } else { Ok(bytes[0]) },
    );
    let list = ListState::with_codec("picky", picky);
    let script = one_callback(move |cx| {
        list.extend(cx, [1, 2, 3])?;
        let sum: u8 = list.iter(cx)?.sum();
        cx.collect(sum);
        Ok(())
    });
    assert!(
        outputs(script.declaring(list)).unwrap_err().contains("key 1: in the state `picky`, two is refused")
    );
}

/// Has no serde traits.
#[derive(Debug)]
struct Opaque(u64);

#[test]
fn a_codec_of_the_users_own_serves_through_a_restart() {
    const DIGITS: Codec<Opaque> = Codec::new(
        |value, out| Ok(write!(out, "{}", value.0)?),
        |bytes| Ok(Opaque(str::from_utf8(bytes)?.parse()?)),
    );
    const LAST: MapState<Opaque, Opaque> = MapState::with_codecs("last", DIGITS, DIGITS);
    let script = || {
        let swap = Script::new(|call, _, cx| {
            let Call::Record(n) = call else { return Ok(()) };
            LAST.get(cx, &Opaque(n % 1_000))?.into_iter().for_each(|last| cx.collect(last));
            LAST.insert(cx, &Opaque(n % 1_000), &Opaque(n))
        });
        swap.declaring(LAST)
    };
    let site = Site::new();
    site.run_script(site.job().with_workers(1), 1_000, |_| 1, script()).unwrap();
    site.run_script(site.job().with_workers(3), 1_002, |_| 1, script()).unwrap();
    assert_eq!(site.lines(), ["Opaque(0)", "Opaque(1)"]);
}

/// What a run writes that appends to a list and changes one entry of a map, when both have `size` items.
fn bytes_written_by_one_change(size: u64) -> usize {
    let script = || {
        let both = Script::<u64, ()>::new(|call, _, cx| match call {
            Call::Record(n) => {
                LIST.push(cx, &n).and(MAP.insert(cx, &(n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20), &n))
            }
            _ => Ok(()),
        });
        both.declaring(LIST).declaring(MAP)
    };
    let site = Site::new();
    // Many checkpoints during the intake would leave segments to be rewritten, which is not what is measured.
    let job = || {
        Job::new().with_workers(1).with_checkpoints(site.checkpoints().every(crate::support::ms(size / 400)))
    };
    site.run_script(job(), size, |_| 1, script()).unwrap();
    site.run_script(site.job().with_workers(1), size, |_| 1, script()).unwrap();
    let before = site.state();
    site.run_script(site.job().with_workers(1), size + 1, |_| 1, script()).unwrap();
    let new =
        site.state().into_iter().filter(|(name, _)| !before.contains_key(name) && name.ends_with(".keys"));
    new.map(|(_, bytes)| bytes.len()).sum()
}

#[test]
fn a_change_to_a_million_items_writes_a_few_nodes() {
    let written = bytes_written_by_one_change(1_000_000);
    assert!((1..16_000).contains(&written), "{written}");
}

#[test]
fn a_list_larger_than_memory_is_read_back_in_order_and_then_leaves_the_disk() {
    const ITEMS: u64 = 300_000;
    const TEXTS: ListState<(u64, String)> = ListState::new("texts");
    let script = || {
        let fill_then_check = Script::new(|call, _, cx| match call {
            Call::Record(ITEMS) => {
                cx.collect(TEXTS.iter(cx)?.map(|item| item.0).eq(0..ITEMS));
                TEXTS.clear(cx)
            }
            Call::Record(n) => TEXTS.push(cx, &(n, "x".repeat(100))),
            _ => Ok(()),
        });
        fill_then_check.declaring(TEXTS)
    };
    let site = Site::new();
    site.run_script(site.job().with_workers(1).with_memory(4 << 20), ITEMS, |_| 1, script()).unwrap();
    assert!(site.state_bytes() > 30_000_000);
    site.run_script(site.job().with_workers(2).with_memory(4 << 20), ITEMS + 1, |_| 1, script()).unwrap();
    assert_eq!(site.lines(), ["true"]);
    assert!(site.state_bytes() < 3_000, "{}", site.state_bytes());
}

#[test]
fn an_iterator_goes_on_with_the_old_items_when_its_collection_is_cleared_or_replaced() {
    let script = one_callback(|cx| {
        LIST.extend(cx, 0..1_000)?;
        MAP.insert(cx, &7, &1_000)?;
        let (items, entries) = (LIST.iter(cx)?, MAP.iter(cx)?);
        MAP.clear(cx)?;
        for item in items.chain(entries.map(|entry| entry.1)) {
            LIST.replace(cx, &[9, 9])?;
            cx.collect(item);
        }
        assert_eq!(Vec::from_iter(LIST.iter(cx)?), [9, 9]);
        LIST.clear(cx)
    });
    let mut harness = KeyedHarness::new(script).unwrap();
    harness.process(1, at(0), ()).unwrap();
    assert!(harness.take_output().into_iter().map(|output| output.1).eq(0..=1_000));
    assert_eq!(harness.key_count(), 0);
}

#[test]
fn dead_leaves_are_reclaimed_as_fast_as_a_spilling_map_makes_them() {
    const ENTRIES: u64 = 30_000;
    const TEXTS: MapState<u64, String> = MapState::new("texts");
    let script = Script::<u64, ()>::new(|call, _, cx| match call {
        Call::Record(n) => {
            TEXTS.insert(cx, &((n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20) % ENTRIES), &"x".repeat(200))
        }
        _ => Ok(()),
    });
    let site = Site::new();
    site.run_script(
        site.job().with_workers(1).with_memory(2 << 20),
        3 * ENTRIES,
        |_| 1,
        script.declaring(TEXTS),
    )
    .unwrap();
    assert!(site.state_bytes() < 2 * 200 * ENTRIES as usize, "{}", site.state_bytes());
}
