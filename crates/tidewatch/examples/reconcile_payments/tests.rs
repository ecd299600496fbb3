use std::io::Write;

use tempfile::TempDir;
use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::*;

const ORDERS: &str = include_str!("orders.csv");
const RECEIPTS: &str = include_str!("receipts.csv");

/// The outcomes, and where each unreadable row is.
fn lines<'job>(job: &'job Job, folder: &TempDir, orders: &str, receipts: &str) -> Stream<'job, String> {
    let paths = [("orders", orders), ("receipts", receipts)].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    let (outcomes, unreadable) = outcomes(job, paths);
    outcomes.union(unreadable.map(|it| it.position.rsplit('/').next().unwrap().to_owned()))
}

/// The sorted outcomes, which the counters must agree with. No state may be left.
fn run(orders: &str, receipts: &str) -> Vec<String> {
    let (job, output) = (Job::new(), Collector::new());
    let folder = TempDir::new().unwrap();
    lines(&job, &folder, orders, receipts).sink("output", output.clone());
    let counts = job.run().unwrap().operator("reconcile").unwrap().clone();
    let mut output = output.take();
    output.sort();
    let counted = COUNTERS.map(|name| counts.counters.get(name).map_or(0, |&count| count as usize));
    let listed =
        ["no receipt", "no payment", " by "].map(|kind| output.iter().filter(|it| it.contains(kind)).count());
    assert_eq!((counted, counts.keys), (listed, 0));
    output
}

#[test]
fn each_row_has_one_outcome() {
    assert_eq!(
        run(ORDERS, RECEIPTS),
        ["no payment for t9", "no receipt for order 3", "order 1 paid by card", "order 2 paid by bank"]
    );
    assert_eq!(run("", "t,card,5"), ["no payment for t"]);
}

#[test]
fn the_tolerance_holds_both_ways_and_includes_its_ends() {
    for at in [200, 2000, 3800] {
        assert_eq!(run("1,pay,t,2000", &format!("t,card,{at}")), ["order 1 paid by card"]);
    }
    for at in [199, 3801] {
        assert_eq!(
            run("1,pay,t,2000", &format!("t,card,{at}")),
            ["no payment for t", "no receipt for order 1"]
        );
    }
}

#[test]
fn repeats_count_once_but_one_receipt_does_not_cover_two_orders() {
    assert_eq!(run("1,pay,t,0\n1,pay,t,9000", "t,card,5\nt,card,5\nt,card,9000"), ["order 1 paid by card"]);
    assert_eq!(run("1,pay,t,0\n1,pay,t,9000", ""), ["no receipt for order 1"]);
    assert_eq!(
        run("2,pay,t,1\n1,pay,t,0\n2,pay,t,1", "t,card,5"),
        ["no receipt for order 2", "order 1 paid by card"]
    );
    assert_eq!(run("1,pay,t,0", "t,card,5\nt,bank,6"), ["no payment for t", "order 1 paid by card"]);
}

#[test]
fn the_order_of_rows_and_how_they_were_saved_change_nothing() {
    let untidy = "\u{feff}2 , PAY,\"b\",99999 \r\n\r\n  \r\n,,,\r\n\"1\",pay,\ta,5";
    assert_eq!(run(untidy, "b,card,99990\na,bank,6"), ["order 1 paid by bank", "order 2 paid by card"]);
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    for row in ["1,pay,t", "1,pay,t,1700000000000", "1,pay,t,"] {
        assert_eq!(run(&format!("1,create,,5\n\n{row}"), ""), ["orders, line 3"]);
    }
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let folder = TempDir::new().unwrap();
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &String, line| Ok(write!(line, "{it:?}")?));
        lines(job, &folder, ORDERS, RECEIPTS).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 4);
    }
}
