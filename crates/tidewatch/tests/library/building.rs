//! Mistakes in a job's shape are reported before anything is read.

use tidewatch::*;

use crate::support::{Script, reads};

fn source<'job>(job: &'job Job, id: &str) -> Stream<'job, u32> {
    job.source(id, reads(1, |_, _, _| unreachable!("a refused job reads nothing")), Watermarks::in_order())
}

fn processed(job: &Job) -> Stream<'_, ()> {
    source(job, "in").key_by(|&key| key).process("f", Script::new(|_, _, _| Ok(())))
}

fn refusal(build: impl FnOnce(&Job)) -> String {
    let job = Job::new();
    build(&job);
    job.run().unwrap_err().to_string()
}

#[test]
fn a_repeated_id_or_side_output_name_is_refused() {
    assert_eq!(
        refusal(|job| source(job, "in").union(source(job, "in")).discard()),
        "the id `in` is used twice"
    );
    assert_eq!(refusal(|_| {}), "the job has no source");
    let twice = refusal(|job| {
        job.side_output::<u8>("late");
        job.side_output::<String>("late");
    });
    assert_eq!(twice, "the side output name `late` is used twice");
}

#[test]
fn an_output_that_nobody_reads_is_refused() {
    assert!(refusal(|job| _ = processed(job)).starts_with("nobody reads the output of `f`"));
    let never_attached = refusal(|job| {
        job.side_output::<u8>("timeouts");
        processed(job).discard();
    });
    assert!(never_attached.starts_with("nobody reads the side output `timeouts`:"));
    let dropped = refusal(|job| {
        let main = processed(job);
        _ = main.side_output(&job.side_output::<u8>("timeouts"));
        main.discard();
    });
    assert!(dropped.starts_with("nobody reads the side output `timeouts` of `f`"));
}

#[test]
fn a_side_output_is_read_once_and_from_a_function() {
    let after_map =
        refusal(|job| processed(job).map(drop).side_output(&job.side_output::<u8>("s")).discard());
    assert!(after_map.starts_with("`map after f` has no side output `s`"), "{after_map}");
    let twice = refusal(|job| {
        let (main, side) = (processed(job), job.side_output::<u8>("s"));
        main.side_output(&side).union(main.side_output(&side)).discard();
    });
    assert!(twice.contains("is read twice"));
}

#[test]
fn streams_of_two_jobs_and_zero_workers_are_refused() {
    let other = Job::new();
    assert!(
        refusal(|job| source(job, "a").union(source(&other, "b")).discard()).contains("two different jobs")
    );
    assert_eq!(
        Job::new().with_workers(0).run().unwrap_err().to_string(),
        "a job needs 1 to 1024 workers, not 0"
    );
}
