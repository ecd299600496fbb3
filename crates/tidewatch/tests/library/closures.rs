//! Keyed `reduce`, count windows, and the closure forms beyond what the examples show.

use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::*;

use crate::support::{at, ms};

type Letters<'job> = KeyedStream<'job, u8, String>;

/// The output for these letters of one key, with a restart after each. Each is stamped with its place in the alphabet.
fn output(letters: &str, build: impl Fn(Letters) -> Stream<String>) -> Result<Vec<String>, Error> {
    let (input, output) = (Input::new(), Output::new());
    let mut harness =
        JobHarness::new(|job| build(input.stream(job, "in").key_by_first()).sink("out", output.clone()))?;
    for (letter, workers) in letters.bytes().zip((1..4).cycle()) {
        harness.send(&input, at((letter - b'a').into()), (0, char::from(letter).to_string()))?;
        harness.restart(workers)?;
    }
    harness.end_input(&input).map(|()| output.take_records())
}

fn join(so_far: String, next: String) -> String {
    so_far + &next
}

#[test]
fn reduce_outputs_the_result_so_far_after_each_record() {
    assert_eq!(output("bac", |it| it.reduce("all", join)).unwrap(), ["b", "ba", "bac"]);
    assert_eq!(output("bac", |it| it.reduce_in_time_order("all", join)).unwrap(), ["a", "ab", "abc"]);
}

#[test]
fn count_windows_tumble_slide_and_skip_and_an_incomplete_one_never_fires() {
    let windows =
        |size, slide| output("abcdefg", move |it| it.count_window(size).sliding_by(slide).reduce("w", join));
    assert_eq!(windows(3, 3).unwrap(), ["abc", "def"]);
    assert_eq!(windows(3, 2).unwrap(), ["ab", "bcd", "def"]);
    assert_eq!(windows(2, 3).unwrap(), ["bc", "ef"]);
    assert_eq!(windows(usize::MAX, 3).unwrap(), ["abc", "abcdef"]);
    assert!(windows(0, 1).is_err() && windows(1, 0).is_err());
    assert_eq!(
        output("dbca", |it| it.count_window(2).in_time_order().reduce("w", join)).unwrap(),
        ["ab", "cd"]
    );
}

#[test]
fn a_window_closure_can_follow_a_reduce() {
    let labelled = output("abc", |letters| {
        let labelling = letters.window(Windows::tumbling(ms(2))).on_window(|window, joined, cx| {
            joined.for_each(|letters| cx.collect(format!("{} {letters}", window.start.unix_millis())));
            Ok(())
        });
        labelling.reduce_and_process("w", join)
    });
    assert_eq!(labelled.unwrap(), ["0 ab", "2 c"]);
}

#[test]
fn a_timer_with_no_closure_fails_the_job_and_is_not_lost() {
    let failed = output("a", |letters| {
        let setting = letters.on_record(|_, _: &mut Option<()>, cx| {
            cx.register_timer(cx.timestamp());
            Ok(())
        });
        setting.process("f")
    });
    assert!(failed.unwrap_err().to_string().contains("no `on_timer` closure"));
}
