//! Checkpoints as others read them: without the job's code, and as its types.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tidewatch::checkpoint::{Lister, Listing, SavedState, Savepoint};
use tidewatch::connector::ReadStatus;
use tidewatch::*;

use crate::explaining::Watched;
use crate::support::{Call, Script, Site, at, eventually, ms, reads, up_to};

const CLEAN_UP: TimerName = TimerName::new("clean up");
const ITEMS: MapState<u64, String> = MapState::new("items");
const SEEN: ValueState<()> =
    ValueState::new("seen").with_ttl(Ttl::event_time(std::time::Duration::from_secs(60)));

/// Every tenth key's branch forgets its timer. Every tenth but one has only state that expires.
fn leaking() -> Script<u64, (u32, Option<i64>, usize)> {
    let script = Script::new(|call, state, cx| {
        match (call, cx.key() % 10) {
            (Call::Record(_), 1) => SEEN.set(cx, &())?,
            (Call::Record(n), rest) => {
                *state = Some(n as i64);
                (0..if n == 40 { 5_000 } else { 1 })
                    .try_for_each(|item| ITEMS.insert(cx, &item, &"an item".to_owned()))?;
                if rest != 0 {
                    cx.set_timer(CLEAN_UP, at(1_000));
                }
            }
            _ => {
                cx.collect((*cx.key(), state.take(), ITEMS.len(cx)?));
                ITEMS.clear(cx)?;
            }
        }
        Ok(())
    });
    script.declaring(ITEMS).declaring(SEEN)
}

fn declare(states: &mut States) {
    states.declare(&ITEMS).declare(&SEEN);
}

fn leaked() -> Site {
    let site = Site::new();
    site.run_script(site.job().with_workers(2), 60, |n| n as u32, leaking()).unwrap();
    site.run_script(site.job().with_workers(3), 100, |n| n as u32, leaking()).unwrap();
    site
}

/// Runs the function on a savepoint with no records, so that all its timers fire.
fn fired_from(savepoint: &Savepoint) -> Vec<String> {
    let site = Site::new();
    savepoint.write(site.path("savepoint")).unwrap();
    let job = Job::new()
        .with_workers(2)
        .with_checkpoints(site.checkpoints().starting_from(site.path("savepoint")).unwrap());
    let numbers = job.source("other numbers", up_to(0, None, |n| (at(0), n)), Watermarks::in_order());
    numbers.key_by(|&n| n as u32).process("script", leaking()).sink_exactly_once("other out", site.sink());
    job.run().unwrap();
    site.lines()
}

#[test]
fn a_leaking_function_is_found_and_nothing_is_written() {
    let site = leaked();
    let (before, saved) = (site.state(), SavedState::open(site.path("state")).unwrap());
    let summary = saved.summarise(3, &()).unwrap();
    let keyed = summary.operators.iter().find_map(|operator| operator.keyed.as_ref()).unwrap();
    assert_eq!((keyed.keys, keyed.timers.event, keyed.stranded_keys), (100, 80, 10));
    assert!(keyed.largest[0].key.to_string() == "40" && keyed.largest[0].bytes > 50_000);
    assert!(
        keyed.largest_stranded.len() == 3
            && keyed.largest_stranded.iter().all(|it| it.key.to_string().ends_with('0'))
    );

    let mut items = BTreeMap::new();
    let note = |key: observe::KeyView| {
        items.insert(key.key.parse::<u32>().unwrap(), key.collections[0].items.clone());
        Ok(())
    };
    saved.for_each_key("script", note).unwrap();
    assert_eq!(
        (items.len(), items[&40].len(), items[&40][4_999].to_string()),
        (100, 5_000, r#"[4999,"an item"]"#.to_owned())
    );
    assert_eq!((saved.verify(), site.state()), (Vec::new(), before));
}

#[test]
fn a_flipped_bit_and_a_missing_file_are_each_named() {
    let site = leaked();
    let mut segments = site.state().into_iter().filter(|(name, _)| name.ends_with(".keys"));
    let ((flipped, mut bytes), (missing, _)) = (segments.next().unwrap(), segments.next().unwrap());
    bytes[20] ^= 1;
    std::fs::write(site.path("state").join(&flipped), bytes).unwrap();
    std::fs::remove_file(site.path("state").join(&missing)).unwrap();
    let saved = SavedState::open(site.path("state")).unwrap();
    let damage = saved.verify();
    assert!(
        damage.len() == 2 && [flipped, missing].iter().all(|name| damage.iter().any(|it| it.contains(name))),
        "{damage:?}"
    );
    assert!(saved.summarise(3, &()).is_err());
}

#[test]
fn a_checkpoint_can_be_read_whole_long_after_its_running_job_has_removed_it() {
    static IS_FULL: AtomicBool = AtomicBool::new(false);
    let job = Watched::start(true, |job, _| {
        let source = reads(1, |_, reads, out| {
            (0..500).for_each(|key| out.emit(at(0), key));
            IS_FULL.fetch_or(reads > 0, SeqCst);
            Ok(ReadStatus::Behind)
        });
        let script = Script::<u32, ()>::new(|_, count, _| {
            *count.get_or_insert(0) += 1;
            Ok(())
        });
        job.source("numbers", source, Watermarks::in_order())
            .key_by(|&key| key)
            .process("script", script)
            .discard();
    });
    eventually(|| IS_FULL.load(SeqCst) && job.observer.status().checkpoints > 1);
    let saved = SavedState::open(job.site.path("state")).unwrap();
    eventually(|| job.observer.status().checkpoint.is_some_and(|latest| latest.number > saved.number() + 5));
    let mut counts = Vec::new();
    saved
        .for_each_key("script", |key| {
            counts.push(key.state.unwrap().to_string());
            Ok(())
        })
        .unwrap();
    assert!(
        counts.len() == 500 && counts.iter().all(|count| *count == counts[0]) && saved.verify().is_empty()
    );
}

#[test]
fn a_savepoint_is_read_as_typed_values_and_repaired_without_touching_the_original() {
    let site = leaked();
    let (before, mut savepoint) = (site.state(), Savepoint::open(site.path("state")).unwrap());
    let mut leaks = Vec::new();
    let repaired = savepoint.with_keys::<u32, i64, _>("script", declare, |keys| {
        keys.for_each(|state, cx| {
            if state.is_some() && cx.timers().is_empty() {
                leaks.push((*cx.key(), ITEMS.len(cx)?));
                cx.set_timer(CLEAN_UP, at(5));
            }
            Ok(())
        })?;
        keys.change(2, |state, cx| {
            cx.cancel_timer(CLEAN_UP);
            *state = None;
            ITEMS.clear(cx)
        })
    });
    repaired.unwrap();
    assert!(leaks.len() == 10 && leaks.contains(&(40, 5_000)));
    assert_eq!(["numbers", "out", "out"].map(|id| savepoint.remove(id).unwrap()), [true, true, false]);
    let fired = fired_from(&savepoint);
    assert!(
        fired.len() == 89
            && fired.contains(&"(40, Some(40), 5000)".to_owned())
            && !fired.iter().any(|it| it.starts_with("(2,"))
    );
    assert_eq!(site.state(), before);
}

#[test]
fn a_job_starts_with_the_keys_that_a_savepoint_was_given() {
    let mut savepoint = Savepoint::new();
    let filled = savepoint.with_keys::<u32, i64, _>("script", declare, |keys| {
        (0..2_000).try_for_each(|key| {
            keys.change(key, |state, cx| {
                *state = Some(7);
                cx.set_timer(CLEAN_UP, at(0) + ms(key.into()));
                ITEMS.insert(cx, &1, &String::new())
            })
        })
    });
    filled.unwrap();
    let fired = fired_from(&savepoint);
    assert!(fired.len() == 2_000 && fired.iter().all(|line| line.ends_with(", Some(7), 1)")));
}

#[test]
fn types_or_handles_that_do_not_fit_a_savepoint_are_refused() {
    let site = leaked();
    let mut savepoint = Savepoint::open(site.path("state")).unwrap();
    let refusals = [
        savepoint.with_keys::<u32, String, _>("script", declare, |_| Ok(())),
        savepoint.with_keys::<u32, i64, _>("script", |_| {}, |_| Ok(())),
        savepoint.with_keys::<u32, i64, _>("numbers", |_| {}, |_| Ok(())),
        savepoint.write(site.path("state")),
    ];
    for (refusal, says) in refusals.into_iter().zip([
        "type of its state",
        "doesn't declare",
        "not a keyed function",
        "not empty",
    ]) {
        assert!(
            refusal.is_err_and(|error| error.is_mismatch() && error.to_string().contains(says)),
            "{says}"
        );
    }
}

/// Keeps each key's last number. An odd one is listed, in a class and at a time that follow from it.
struct Last;

impl KeyedProcessFunction for Last {
    type Key = u32;
    type In = u64;
    type Out = ();
    type State = u64;

    const LISTER: Option<Lister<u64>> = Some(|&n| {
        (n % 2 == 1).then(|| Listing { class: n as u8, time: EventTime::from_unix_millis(n as i64) })
    });

    fn process_element(&self, n: u64, last: &mut Option<u64>, _: &mut Context<Self>) -> Result<()> {
        *last = Some(n);
        Ok(())
    }
}

fn listed_in(folder: std::path::PathBuf) -> BTreeMap<u32, u64> {
    let saved = SavedState::open(folder).unwrap();
    let (mut reader, mut listed) = (saved.key_reader(), BTreeMap::new());
    let note = |key| {
        let (name, last) = reader.read::<Last>(&key)?;
        assert_eq!(Last::LISTER.unwrap()(&last), Some(key.listing));
        assert_eq!(listed.insert(name, last), None);
        Ok(())
    };
    saved.for_each_listed::<Last>("last", note).unwrap();
    listed
}

#[test]
fn listed_keys_are_found_after_changes_a_rescaling_and_an_edit() {
    const KEYS: u64 = 1_001;
    let site = Site::new();
    for (workers, records) in [(2, 1_200), (3, 1_500)] {
        let stop = Stop::new();
        let job = site.job().with_workers(workers).with_stop(stop.clone());
        job.source("numbers", up_to(records, Some(&stop), |n| (at(0), n)), Watermarks::in_order())
            .key_by(|&n| (n % KEYS) as u32)
            .process("last", Last)
            .discard();
        job.run().unwrap();
    }
    let mut expected = BTreeMap::from_iter((0..1_500).map(|n| ((n % KEYS) as u32, n)));
    expected.retain(|_, n| *n % 2 == 1);
    assert_eq!(listed_in(site.path("state")), expected);

    // An edit doesn't know the function, so it stores no listings.
    let mut savepoint = Savepoint::open(site.path("state")).unwrap();
    let edit = |last: &mut Option<u64>, _: &mut KeyedContext<u32, _>| {
        *last = Some(7);
        Ok(())
    };
    savepoint.with_keys::<u32, u64, _>("last", |_| {}, |keys| keys.change(1, edit)).unwrap();
    savepoint.write(site.path("edited")).unwrap();
    expected.insert(1, 7);
    assert_eq!(listed_in(site.path("edited")), expected);
}
