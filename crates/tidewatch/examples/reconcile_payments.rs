//! Payments reconciled with receipts: `cargo run -p tidewatch --example reconcile_payments [ORDERS.csv RECEIPTS.csv]`.
//!
//! A payment and a receipt match if they share a transaction and are at most 30 minutes apart, whichever comes first.
//! A row that is repeated within a day counts once. The files are taken to be complete, so whatever still waits at their
//! end is reported as unmatched; for logs that are cut off, choose `EndOfInput::StopClock`.
//!
//! The files have no header rows and need not be sorted. Orders are `order,type,transaction,unix_seconds`, of which the
//! `pay` rows count. Receipts are `transaction,channel,unix_seconds`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{
    EventTime, Job, KeyedCoProcessFunction, KeyedContext, Result, Stream, Timer, TimerName, Watermarks,
};

const TOLERANCE: Duration = Duration::from_secs(30 * 60);
const REMEMBER: Duration = Duration::from_secs(24 * 60 * 60);

const RECEIPT_DUE: TimerName = TimerName::new("receipt due");
const PAYMENT_DUE: TimerName = TimerName::new("payment due");
const FORGET: TimerName = TimerName::new("forget");

const COUNTERS: [&str; 3] = ["matched", "payments with no receipt", "receipts with no payment"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Payment {
    transaction: String,
    order: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Receipt {
    transaction: String,
    channel: String,
}

enum Outcome {
    Matched(Payment, Receipt),
    NoReceipt(Payment),
    NoPayment(Receipt),
}

fn describe(outcome: Outcome) -> String {
    match outcome {
        Outcome::Matched(payment, receipt) => format!("order {} paid by {}", payment.order, receipt.channel),
        Outcome::NoReceipt(payment) => format!("no receipt for order {}", payment.order),
        Outcome::NoPayment(receipt) => format!("no payment for {}", receipt.transaction),
    }
}

/// The distinct rows of one transaction. Only the first on each side can match.
#[derive(Default, Serialize, Deserialize)]
struct Seen {
    payments: Vec<Payment>,
    receipts: Vec<Receipt>,
}

type Context<'a> = KeyedContext<'a, String, Outcome>;

fn report(outcome: Outcome, cx: &mut Context) {
    let [matched, no_receipt, no_payment] = COUNTERS;
    cx.count(match outcome {
        Outcome::Matched(..) => matched,
        Outcome::NoReceipt(_) => no_receipt,
        Outcome::NoPayment(_) => no_payment,
    });
    cx.collect(outcome);
}

struct Reconcile;

impl KeyedCoProcessFunction for Reconcile {
    type Key = String;
    type In1 = Payment;
    type In2 = Receipt;
    type Out = Outcome;
    type State = Seen;

    fn process_element1(&self, payment: Payment, seen: &mut Option<Seen>, cx: &mut Context) -> Result<()> {
        let Seen { payments, receipts } = seen.get_or_insert_default();
        cx.set_timer(FORGET, cx.timestamp() + REMEMBER);
        if payments.contains(&payment) {
            return Ok(());
        }
        payments.push(payment.clone());
        if payments.len() > 1 {
            report(Outcome::NoReceipt(payment), cx);
        } else if cx.timer(PAYMENT_DUE).is_some() {
            cx.cancel_timer(PAYMENT_DUE);
            report(Outcome::Matched(payment, receipts[0].clone()), cx);
        } else {
            cx.set_timer(RECEIPT_DUE, cx.timestamp() + TOLERANCE);
        }
        Ok(())
    }

    fn process_element2(&self, receipt: Receipt, seen: &mut Option<Seen>, cx: &mut Context) -> Result<()> {
        let Seen { payments, receipts } = seen.get_or_insert_default();
        cx.set_timer(FORGET, cx.timestamp() + REMEMBER);
        if receipts.contains(&receipt) {
            return Ok(());
        }
        receipts.push(receipt.clone());
        if receipts.len() > 1 {
            report(Outcome::NoPayment(receipt), cx);
        } else if cx.timer(RECEIPT_DUE).is_some() {
            cx.cancel_timer(RECEIPT_DUE);
            report(Outcome::Matched(payments[0].clone(), receipt), cx);
        } else {
            cx.set_timer(PAYMENT_DUE, cx.timestamp() + TOLERANCE);
        }
        Ok(())
    }

    fn on_timer(&self, timer: Timer, seen: &mut Option<Seen>, cx: &mut Context) -> Result<()> {
        match (timer.name, &*seen) {
            (Some(RECEIPT_DUE), Some(seen)) => report(Outcome::NoReceipt(seen.payments[0].clone()), cx),
            (Some(PAYMENT_DUE), Some(seen)) => report(Outcome::NoPayment(seen.receipts[0].clone()), cx),
            _ => *seen = None,
        }
        Ok(())
    }
}

/// Sorted, so that no record is late.
type Log<T> = Vec<(EventTime, T)>;

fn outcomes(job: &Job, payments: Log<Payment>, receipts: Log<Receipt>) -> Stream<'_, Outcome> {
    job.source("payments", ListSource::new([payments]), Watermarks::in_order())
        .connect(job.source("receipts", ListSource::new([receipts]), Watermarks::in_order()))
        .key_by(|payment| payment.transaction.clone(), |receipt| receipt.transaction.clone())
        .process_in_time_order("reconcile", Reconcile)
}

type Parse<T> = fn(&[&str]) -> Result<Option<(EventTime, T)>>;

/// Reads the rows that `parse` wants. An error names the line.
fn read_log<T: Ord>(text: &[u8], parse: Parse<T>) -> Result<Log<T>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text);
    let mut log = Vec::new();
    for row in reader.byte_records() {
        let row = row?;
        // The reader's own line numbers fall short after a CRLF or an empty line.
        let line = || {
            let (before, rest) = text.split_at(row.position().map_or(0, |at| at.byte() as usize));
            let skipped = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
            1 + before.iter().chain(skipped).filter(|&&byte| byte == b'\n').count()
        };
        let fields = row.iter().map(str::from_utf8).collect::<Result<Vec<_>, _>>();
        let fields = fields.map_err(|_| format!("line {}: the text is not UTF-8", line()))?;
        // The reader leaves the quotes on a field that has a space before them.
        let fields: Vec<_> = fields.iter().map(|field| field.trim().trim_matches('"').trim()).collect();
        if fields.iter().any(|field| !field.is_empty()) {
            log.extend(parse(&fields).map_err(|error| format!("line {}: {error}", line()))?);
        }
    }
    log.sort();
    Ok(log)
}

fn parse_payment(row: &[&str]) -> Result<Option<(EventTime, Payment)>> {
    let &[order, kind, transaction, seconds] = row else {
        return Err(format!("expected `order,type,transaction,unix_seconds`, but found {row:?}").into());
    };
    let time = parse_time(seconds)?;
    if !kind.eq_ignore_ascii_case("pay") {
        return Ok(None);
    }
    Ok(Some((time, Payment { transaction: parse_transaction(transaction)?, order: order.to_owned() })))
}

fn parse_receipt(row: &[&str]) -> Result<Option<(EventTime, Receipt)>> {
    let &[transaction, channel, seconds] = row else {
        return Err(format!("expected `transaction,channel,unix_seconds`, but found {row:?}").into());
    };
    let receipt = Receipt { transaction: parse_transaction(transaction)?, channel: channel.to_owned() };
    Ok(Some((parse_time(seconds)?, receipt)))
}

fn parse_transaction(text: &str) -> Result<String> {
    if text.is_empty() { Err("the transaction is empty".into()) } else { Ok(text.to_owned()) }
}

fn parse_time(text: &str) -> Result<EventTime> {
    // 32 bits last until 2106, and refuse a time in milliseconds.
    let seconds: u32 = text.parse().map_err(|_| format!("{text:?} is not a time in whole Unix seconds"))?;
    Ok(EventTime::from_unix_millis(1000 * i64::from(seconds)))
}

fn read_file<T: Ord>(path: &Path, parse: Parse<T>) -> Result<Log<T>> {
    let read = || read_log(&std::fs::read(path)?, parse);
    read().map_err(|error| format!("{}: {error}", path.display()).into())
}

const ORDERS: &str = "1,create,,100\n1,pay,t1,160\n2,pay,t2,200\n3,pay,t3,300\n1,pay,t1,160\n";
const RECEIPTS: &str = "t1,card,165\nt2,bank,140\nt9,card,400\n";

fn reconcile(paths: &[PathBuf]) -> Result<()> {
    let (payments, receipts) = match paths {
        [] => (read_log(ORDERS.as_bytes(), parse_payment)?, read_log(RECEIPTS.as_bytes(), parse_receipt)?),
        [orders, receipts] => (read_file(orders, parse_payment)?, read_file(receipts, parse_receipt)?),
        _ => return Err("usage: reconcile_payments [ORDERS.csv RECEIPTS.csv]".into()),
    };
    let job = Job::new();
    outcomes(&job, payments, receipts).map(describe).print("outcome");
    let report = job.run()?;
    let counters = &report.operator("reconcile").ok_or("the report lacks the operator")?.counters;
    for name in COUNTERS {
        println!("{name}: {}", counters.get(name).unwrap_or(&0));
    }
    Ok(())
}

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    reconcile(&paths)
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tidewatch::connector::Collector;
    use tidewatch::testing::Simulation;

    use super::*;

    fn lines<'job>(job: &'job Job, orders: &str, receipts: &str) -> Stream<'job, String> {
        let payments = read_log(orders.as_bytes(), parse_payment).unwrap();
        outcomes(job, payments, read_log(receipts.as_bytes(), parse_receipt).unwrap()).map(describe)
    }

    /// The sorted outcomes, which the counters must agree with. No state may be left.
    fn run(orders: &str, receipts: &str) -> Vec<String> {
        let (job, output) = (Job::new(), Collector::new());
        lines(&job, orders, receipts).sink("output", output.clone());
        let counts = job.run().unwrap().operator("reconcile").unwrap().clone();
        let mut output = output.take();
        output.sort();
        let counted = COUNTERS.map(|name| counts.counters.get(name).map_or(0, |&count| count as usize));
        let listed = [" by ", "no receipt", "no payment"]
            .map(|kind| output.iter().filter(|it| it.contains(kind)).count());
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
        assert_eq!(
            run("1,pay,t,0\n1,pay,t,9000", "t,card,5\nt,card,5\nt,card,9000"),
            ["order 1 paid by card"]
        );
        assert_eq!(run("1,pay,t,0\n1,pay,t,9000", ""), ["no receipt for order 1"]);
        assert_eq!(
            run("2,pay,t,0\n1,pay,t,0\n2,pay,t,0", "t,card,5"),
            ["no receipt for order 2", "order 1 paid by card"]
        );
        assert_eq!(run("1,pay,t,0", "t,card,5\nt,bank,6"), ["no payment for t", "order 1 paid by card"]);
    }

    #[test]
    fn the_order_of_rows_and_how_they_were_saved_change_nothing() {
        let tidy = read_log(b"1,pay,a,5\n2,pay,b,99999\n", parse_payment).unwrap();
        let untidy = "\u{feff}2 , PAY, \"b\" ,99999 \r\n\r\n  \r\n,,,\r\n\"1\",pay,\ta,5";
        assert_eq!((tidy.len(), read_log(untidy.as_bytes(), parse_payment).unwrap()), (2, tidy));
    }

    #[test]
    fn a_bad_row_is_refused_with_its_line() {
        let cases: [(&[u8], &str); 5] = [
            (b"1,pay,t", r#"expected `order,type,transaction,unix_seconds`, but found ["1", "pay", "t"]"#),
            (b"order,type,transaction,time", r#""time" is not a time in whole Unix seconds"#),
            (b"1,pay,t,1700000000000", r#""1700000000000" is not a time in whole Unix seconds"#),
            (b"1,pay,,5", "the transaction is empty"),
            (b"1,pay,\xff,5", "the text is not UTF-8"),
        ];
        for (row, message) in cases {
            for before in ["1,create,,5\n\n", "\u{feff}1,create,,5\r\n1,create,,5\r\n"] {
                let error = read_log(&[before.as_bytes(), row].concat(), parse_payment).unwrap_err();
                assert_eq!(error.to_string(), format!("line 3: {message}"));
            }
        }
    }

    #[test]
    fn crashes_and_new_worker_counts_change_nothing() {
        let simulation = Simulation::new(|job, world| {
            let file = world.file("output", |it: &String, line| Ok(write!(line, "{it:?}")?));
            lines(job, ORDERS, RECEIPTS).sink_exactly_once("output", file);
        });
        for seed in 0..30 {
            assert_eq!(simulation.run(seed).unwrap().lines, 4);
        }
    }
}
