use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::Stage::{Delivered, OnTheVan, Packed, Shipped};
use super::*;

type Stuck = (u32, Stage);

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(u64, u32, Stage)]) -> (Vec<Stuck>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    stuck(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("next scan").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

fn stuck_at(scans: &[(u64, Stage)]) -> Vec<Stage> {
    let log = scans.iter().map(|&(at, stage)| (at, 1, stage)).chain([(9999, 0, Packed)]);
    let (alerts, keys) = run(&Vec::from_iter(log));
    assert_eq!(keys, 1, "only the last parcel may have state");
    alerts.iter().map(|it| it.1).collect()
}

#[test]
fn each_scan_sets_its_own_limit_and_the_end_times_nothing_out() {
    let express = (1, Shipped { express: true });
    assert_eq!(run(LOG).0, [express, (3, OnTheVan)]);
}

#[test]
fn a_scan_at_the_deadline_is_in_time() {
    assert_eq!(stuck_at(&[(0, OnTheVan), (9, OnTheVan), (8, Delivered)]), []);
    assert_eq!(stuck_at(&[(0, OnTheVan), (9, Delivered)]), [OnTheVan]);
}

#[test]
fn the_furthest_stage_counts_in_any_order() {
    for (first, second) in [(Packed, OnTheVan), (OnTheVan, Packed)] {
        for (first_at, second_at) in [(0, 0), (0, 1), (1, 0), (10, 0)] {
            assert_eq!(stuck_at(&[(first_at, first), (second_at, second)]), [OnTheVan]);
        }
    }
}

#[test]
fn a_repeated_scan_neither_moves_the_deadline_nor_alerts_again() {
    assert_eq!(stuck_at(&[(0, OnTheVan), (7, OnTheVan), (10, Delivered)]), [OnTheVan]);
    assert_eq!(stuck_at(&[(0, OnTheVan), (20, OnTheVan)]), [OnTheVan]);
    assert_eq!(stuck_at(&[(0, Delivered), (20, OnTheVan)]), []);
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Stuck, line| Ok(write!(line, "{it:?}")?));
        stuck(job, LOG).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 2);
    }
}
