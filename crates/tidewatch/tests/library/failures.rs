//! An error or a panic anywhere in user code ends `run`, although the sources here never end.

use tidewatch::connector::{IterSource, LineSink};
use tidewatch::*;

use crate::support::{Call, Script, at, ms};

fn endless(job: &Job) -> Stream<'_, i64> {
    job.source("numbers", IterSource::new(0.., |&number| at(number)), Watermarks::in_order())
}

fn failure(build: impl Fn(&Job)) -> Error {
    let jobs = [Job::new().with_workers(1), Job::new().with_workers(4), Job::new().with_encoded_exchanges()];
    let [first, rest @ ..] = jobs.map(|job| {
        build(&job);
        job.run().unwrap_err()
    });
    rest.iter().for_each(|error| assert_eq!(error.to_string(), first.to_string()));
    first
}

#[test]
fn an_error_names_the_operator_and_the_key_and_keeps_its_cause() {
    let error = failure(|job| {
        let function = Script::<i64, u8>::new(|call, _, cx| {
            cx.collect(if call == Call::Record(5_000) { "x" } else { "1" }.parse()?);
            Ok(())
        });
        endless(job).key_by(|&number| number as u32).process("parse", function).discard();
    });
    assert_eq!(error.to_string(), "operator `parse` failed on key 5000: invalid digit found in string");
    assert_eq!((error.operator(), error.key()), (Some("parse"), Some("5000")));
    assert!(error.cause().is::<std::num::ParseIntError>());
}

#[test]
fn a_panic_in_a_timer_names_the_operator_and_the_key() {
    let error = failure(|job| {
        let function = Script::<i64, ()>::new(|call, _, cx| {
            match call {
                Call::Record(77) => cx.register_timer(cx.timestamp() + ms(9_000)),
                Call::Record(_) => {}
                _ => panic!("boom {}", 1),
            }
            Ok(())
        });
        endless(job).key_by(|&number| number as u32).process_in_time_order("f", function).discard();
    });
    assert_eq!(error.to_string(), "operator `f` failed on key 77: panicked: boom 1");
}

#[test]
fn a_panic_in_a_closure_an_iterator_or_a_sink_names_its_step() {
    let in_map = failure(|job| endless(job).map(|it| it).map(|number| assert!(number < 9, "nine")).discard());
    assert_eq!(in_map.to_string(), "operator `map 2 after numbers` failed: panicked: nine");

    let in_selector = failure(|job| {
        let keyed = endless(job).key_by(|_| -> u32 { panic!("no key") });
        keyed.process("f", Script::<i64, ()>::new(|_, _, _| Ok(()))).discard();
    });
    assert_eq!(in_selector.to_string(), "operator `key_by after numbers` failed: panicked: no key");

    let in_iterator = failure(|job| {
        let source = IterSource::new(0..5, |_| -> EventTime { panic!("no time") });
        job.source("broken", source, Watermarks::in_order()).discard();
    });
    assert_eq!(in_iterator.to_string(), "operator `broken` failed: panicked: no time");

    let in_sink = failure(|job| {
        endless(job).sink("out", LineSink::new(std::io::sink(), |_: &i64, _| Err("refused".into())))
    });
    assert_eq!(in_sink.to_string(), "operator `out` failed: refused");
}

#[test]
fn a_failed_open_on_one_worker_stops_the_others() {
    struct NoDatabase;
    impl KeyedProcessFunction for NoDatabase {
        type Key = i64;
        type In = i64;
        type Out = ();
        type State = ();

        fn open(&self, worker: &mut WorkerContext) -> Result<()> {
            if worker.index() + 1 == worker.count() { Err("no database".into()) } else { Ok(()) }
        }

        fn process_element(&self, _: i64, _: &mut Option<()>, _: &mut Context<Self>) -> Result<()> {
            Ok(())
        }
    }
    let error = failure(|job| endless(job).key_by(|&number| number).process("f", NoDatabase).discard());
    assert_eq!(error.to_string(), "operator `f` failed: no database");
}

#[test]
fn a_write_to_another_operator_s_side_output_is_an_error_and_not_a_loss() {
    let error = failure(|job| {
        let side = job.side_output("side");
        let writer = Script::<i64, i64>::new(move |_, _, cx| {
            cx.output(&side, ());
            Ok(())
        });
        let other = Script::<i64, ()>::new(|_, _, _| Ok(()));
        let last = endless(job).key_by(|_| 1).process("writer", writer).key_by(|_| 1).process("other", other);
        last.side_output(&side).discard();
        last.discard();
    });
    assert!(
        error
            .to_string()
            .starts_with("operator `writer` failed on key 1: it wrote to the side output `side`")
    );
}
