//! Sources that start over at a resume.

use tidewatch::connector::{Collector, IterSource, ListSource, Source};
use tidewatch::*;

use crate::support::{Site, at, eventually, reads};

type Order = (i64, &'static str);

/// Runs until `count` records have come, and stops at a checkpoint.
fn run(site: &Site, source: impl Source<Record = Order>, count: usize) -> Result<Vec<Order>, String> {
    let (stop, out, mut records) = (Stop::new(), Collector::new(), Vec::new());
    let (checkpoints, job_stop, sink) = (site.checkpoints(), stop.clone(), out.clone());
    let job = std::thread::spawn(move || {
        let job = Job::new().with_checkpoints(checkpoints).with_stop(job_stop);
        job.source("orders", source, Watermarks::in_order()).sink("out", sink);
        let endless = reads::<(), _>(1, |_, _, _| Ok(connector::ReadStatus::CaughtUp));
        job.source("endless", endless, Watermarks::in_order()).discard();
        job.run()
    });
    eventually(|| {
        records.extend(out.take());
        records.len() >= count || job.is_finished()
    });
    stop.request();
    job.join().unwrap().map(|_| records).map_err(|error| error.to_string())
}

/// Waits after its last order, as a file that is still being read would.
fn unended(orders: &'static [Order]) -> IterSource<Order> {
    let wait = || {
        std::iter::from_fn(|| {
            loop {
                std::thread::park()
            }
        })
    };
    IterSource::replayable(move || orders.iter().copied().chain(wait()), |order| at(order.0))
}

#[test]
fn a_replayable_source_resumes_only_if_it_begins_with_the_items_that_were_read() {
    let site = Site::new();
    run(&site, unended(&[(1, "a"), (2, "b")]), 2).unwrap();
    for replaced in [&[(1, "a"), (3, "c"), (4, "d")], &[(2, "b"), (1, "a"), (4, "d")]] {
        assert!(run(&site, unended(replaced), 1).unwrap_err().contains("has been replaced or changed"));
    }
    let shorter = IterSource::replayable(|| [(1, "a")], |order| at(order.0));
    assert!(run(&site, shorter, 1).unwrap_err().contains("is shorter than it was"));
    assert_eq!(run(&site, unended(&[(1, "a"), (2, "b"), (3, "c")]), 1), Ok(vec![(3, "c")]));
    assert_eq!(run(&site, unended(&[(1, "a"), (2, "b"), (3, "c"), (4, "d")]), 1), Ok(vec![(4, "d")]));
}

#[test]
fn items_with_the_same_timestamps_are_told_apart_by_their_identity() {
    let (site, by_name) = (Site::new(), |orders| unended(orders).identified_by(|order| order.1));
    run(&site, by_name(&[(1, "a")]), 1).unwrap();
    assert!(
        run(&site, by_name(&[(1, "x"), (2, "b")]), 1).unwrap_err().contains("has been replaced or changed")
    );
    assert_eq!(run(&site, by_name(&[(1, "a"), (2, "b")]), 1), Ok(vec![(2, "b")]));
}

#[test]
fn a_list_is_checked_in_the_same_way() {
    let (site, list) = (Site::new(), |time| ListSource::new([vec![(at(time), (time, "a"))]]));
    run(&site, list(1), 1).unwrap();
    assert!(run(&site, list(2), 1).unwrap_err().contains("has been replaced or changed"));
}
