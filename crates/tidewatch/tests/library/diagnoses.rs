//! The hottest keys, and timers that never end.

use std::sync::{Arc, Mutex};

use tidewatch::connector::{ListSource, ReadStatus};
use tidewatch::observe::Why;
use tidewatch::*;

use crate::support::{at, eventually, ms, reads};

/// Each key's timer fires every millisecond, `times` times after its last record.
fn ticking(keys: Stream<u32>, times: u32, is_meant: bool) {
    let ticking = keys
        .key_by(|&key| key)
        .on_record::<_, (), _>(|_, fired, cx| {
            *fired = Some(0);
            cx.set_timer(TimerName::new("tick"), cx.timestamp() + ms(1));
            Ok(())
        })
        .on_timer(move |_, fired, cx| {
            *fired = fired.map(|fired: u32| fired + 1).filter(|&fired| fired < times);
            fired.inspect(|_| cx.set_timer(TimerName::new("tick"), cx.timestamp() + ms(1)));
            Ok(())
        });
    if is_meant { ticking.with_endless_timers() } else { ticking }.process_in_time_order("ticks").discard();
}

/// How many notices of an endless timer come, if 200 keys have a record every `gap_ms` for three seconds.
fn notices(gap_ms: usize, times: u32, is_meant: bool) -> usize {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&notices);
    let job =
        Job::new().with_workers(1).with_notifier(Notifier::new(move |it| kept.lock().unwrap().push(it.kind)));
    let records = (0..=3000).step_by(gap_ms).flat_map(|millis| (0..200).map(move |key| (at(millis), key)));
    ticking(
        job.source("keys", ListSource::new([records.collect()]), Watermarks::in_order()),
        times,
        is_meant,
    );
    job.run().unwrap();
    notices.lock().unwrap().iter().filter(|&&kind| kind == NoticeKind::EndlessTimer).count()
}

#[test]
fn a_timer_is_called_endless_once_unless_it_ends_or_records_come_or_it_is_meant() {
    assert_eq!(notices(3000, u32::MAX, false), 1);
    assert_eq!(notices(3000, 900, false), 0);
    assert_eq!(notices(500, u32::MAX, false), 0);
    assert_eq!(notices(3000, u32::MAX, true), 0);
}

#[test]
fn explain_names_a_timer_that_keeps_its_worker_for_ever() {
    let job = Job::new().with_notices(|_| {});
    let source = reads(1, |_, read, out| {
        if read == 0 {
            out.emit(at(0), 7);
            out.advance_watermark(at(1 << 60));
        }
        Ok(ReadStatus::CaughtUp)
    });
    ticking(job.source("keys", source, Watermarks::from_source()), u32::MAX, false);
    let running = job.spawn().unwrap();
    eventually(|| {
        let troubles = running.observer().explain("8").unwrap().troubles;
        troubles
            .iter()
            .any(|it| it.why == Why::EndlessTimer && it.sentence.contains(r#"`tick` of the key "7""#))
    });
}

#[test]
fn the_status_and_explain_name_the_key_that_has_most_records() {
    let job = Job::new().with_workers(2);
    let source = reads(1, |_, read, out| {
        (0..10).for_each(|nth| out.emit(at(0), if nth < 6 { 7 } else { 100 + 10 * read + nth }));
        Ok(ReadStatus::More)
    });
    let slow = job.source("keys", source, Watermarks::in_order()).key_by(|&key| key).on_record::<(), (), _>(
        |_, _, _| {
            std::thread::sleep(ms(1));
            Ok(())
        },
    );
    slow.process("slow").discard();
    let running = job.spawn().unwrap();
    eventually(|| running.observer().explain("1").unwrap().troubles.iter().any(|it| it.why == Why::HotKey));
    let status = running.observer().status();
    let hottest = &status.operators.iter().find_map(|it| it.keyed.as_ref()).unwrap().hottest_keys;
    assert!(
        hottest.len() == 1 && hottest[0].key == "7" && (0.4..0.8).contains(&hottest[0].share),
        "{hottest:?}"
    );
}
