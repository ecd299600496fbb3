//! Payments reconciled with receipts: `cargo run -p tidewatch --example reconcile_payments [ORDERS.csv RECEIPTS.csv]`.
//!
//! A payment and a receipt match if they share a transaction and are at most 30 minutes apart, whichever comes first.
//! A row that is repeated within a day counts once. The files are taken to be complete, so whatever still waits at their
//! end is reported as unmatched; for logs that are cut off, choose `EndOfInput::StopClock`.
//!
//! The files need no header rows and need not be sorted. Orders are `order,type,transaction,unix_seconds`, of which the
//! `pay` rows count. Receipts are `transaction,channel,unix_seconds`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::Unreadable;
use tidewatch::*;
use tidewatch_files::FileSource;

const TOLERANCE: Duration = Duration::from_mins(30);
const REMEMBER: Duration = Duration::from_hours(24);
/// The timer for each side's first row, until the other side's comes.
const DUE: [TimerName; 2] = [TimerName::new("receipt due"), TimerName::new("payment due")];
const COUNTERS: [&str; 3] = ["payments with no receipt", "receipts with no payment", "matched"];

/// The distinct orders and the distinct channels of one transaction. Only the first on each side can match.
#[derive(Default, Serialize, Deserialize)]
struct Seen([Vec<String>; 2]);

type Context<'a> = KeyedContext<'a, String, String>;

fn report_unmatched(side: usize, row: &str, cx: &mut Context) {
    cx.count(COUNTERS[side]);
    cx.collect([format!("no receipt for order {row}"), format!("no payment for {}", cx.key())][side].clone());
}

fn on_row(side: usize, row: String, Seen(seen): &mut Seen, cx: &mut Context) {
    cx.set_timer(TimerName::new("forget"), cx.timestamp() + REMEMBER);
    if seen[side].contains(&row) {
        return;
    }
    seen[side].push(row.clone());
    if seen[side].len() > 1 {
        report_unmatched(side, &row, cx);
    } else if cx.timer(DUE[1 - side]).is_some() {
        cx.cancel_timer(DUE[1 - side]);
        cx.count(COUNTERS[2]);
        cx.collect(format!("order {} paid by {}", seen[0][0], seen[1][0]));
    } else {
        cx.set_timer(DUE[side], cx.timestamp() + TOLERANCE);
    }
}

struct Reconcile;

impl KeyedCoProcessFunction for Reconcile {
    type Key = String;
    type In1 = String;
    type In2 = String;
    type Out = String;
    type State = Seen;

    fn process_element1(&self, order: String, seen: &mut Option<Seen>, cx: &mut Context) -> Result<()> {
        on_row(0, order, seen.get_or_insert_default(), cx);
        Ok(())
    }

    fn process_element2(&self, channel: String, seen: &mut Option<Seen>, cx: &mut Context) -> Result<()> {
        on_row(1, channel, seen.get_or_insert_default(), cx);
        Ok(())
    }

    fn on_timer(&self, timer: Timer, seen: &mut Option<Seen>, cx: &mut Context) -> Result<()> {
        match DUE.iter().position(|&name| timer.name == Some(name)).zip(seen.as_ref()) {
            Some((side, Seen(seen))) => report_unmatched(side, &seen[side][0], cx),
            None => *seen = None,
        }
        Ok(())
    }
}

/// The outcomes, and the rows that can't be read.
fn outcomes(job: &Job, [orders, receipts]: [PathBuf; 2]) -> (Stream<'_, String>, Stream<'_, Unreadable>) {
    // 32 bits last until 2106, and refuse a time in milliseconds.
    let time = |seconds: u32| EventTime::from_unix_millis(1000 * i64::from(seconds));
    let orders = FileSource::new([orders], move |row: &(String, String, String, u32)| time(row.3));
    let receipts = FileSource::new([receipts], move |row: &(String, String, u32)| time(row.2));
    // These sources make no watermark before their end, so no row is late.
    let (orders, bad_orders) = job.source("orders", orders, Watermarks::from_source()).split_errors();
    let (receipts, bad_receipts) = job.source("receipts", receipts, Watermarks::from_source()).split_errors();
    let payments =
        orders.flat_map(|(order, kind, id, _)| kind.eq_ignore_ascii_case("pay").then_some((id, order)));
    let receipts = receipts.map(|(id, channel, _)| (id, channel)).key_by_first();
    (
        payments.key_by_first().connect(receipts).process_in_time_order("reconcile", Reconcile),
        bad_orders.union(bad_receipts),
    )
}

fn main() -> Result<()> {
    let mut paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    if paths.is_empty() {
        let samples = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("examples/reconcile_payments");
        paths = vec![samples.join("orders.csv"), samples.join("receipts.csv")];
    }
    let job = Job::new();
    let (outcomes, unreadable) =
        outcomes(&job, paths.try_into().map_err(|_| "give ORDERS.csv RECEIPTS.csv, or nothing")?);
    outcomes.print("outcome");
    unreadable.print("unreadable");
    let report = job.run()?;
    let counters = &report.operator("reconcile").ok_or("the report lacks the operator")?.counters;
    COUNTERS.iter().for_each(|name| println!("{name}: {}", counters.get(*name).unwrap_or(&0)));
    Ok(())
}

#[cfg(test)]
mod tests;
