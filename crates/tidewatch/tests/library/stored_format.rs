//! `tests/format-1` is the state that `run` left after its first half, in format 1. Every release has to resume it.

use std::collections::BTreeSet;

use tidewatch::connector::Collector;
use tidewatch::*;

use crate::every_state;
use crate::support::{Site, at, ms, up_to};

const HALF: u64 = 600;

fn run(site: &Site, first_half: bool, workers: usize) -> BTreeSet<String> {
    let (stop, out) = (first_half.then(Stop::new), Collector::new());
    let job = site.job().with_workers(workers).with_stop(stop.clone().unwrap_or_default());
    let numbers = up_to(if first_half { HALF } else { 2 * HALF }, stop.as_ref(), |n| (at(n as i64), n));
    let numbers = job.source("numbers", numbers, Watermarks::bounded_disorder(ms(10)));
    every_state::functions(numbers, first_half).sink("out", out.clone());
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
