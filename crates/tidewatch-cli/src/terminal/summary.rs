//! The summary that closes a run: what was read, where the clock stopped, and the count of each outcome.

use std::time::Duration;

use indicatif::HumanCount;
use tidewatch_monitor::{ClockStop, InputSummary, Outcome, RecordCounts, StopReason, Summary};

use super::human;

pub fn lines(summary: &Summary, took: Duration) -> Vec<String> {
    let mut total = RecordCounts::default();
    summary.inputs.iter().for_each(|input| total.merge(&input.counts));
    let mut lines: Vec<_> = summary.inputs.iter().map(input).collect();
    // No total for a job file, whose rules may count the same records.
    if summary.inputs.len() > 1 && summary.inputs.iter().all(|input| input.rule.is_none()) {
        lines.push(format!("In all: {}", counts(&total)));
    }
    if total.repeated_local_times > 0 {
        let times = human::count(total.repeated_local_times, "local time");
        lines.push(format!("{times} fell in an hour that occurs twice. Each is ordered by the earlier, and a limit counts from the later."));
    }
    if total.skipped_local_times > 0 {
        let times = human::count(total.skipped_local_times, "local time");
        lines.push(format!(
            "{times} fell in an hour that the clocks skip; the offset from before it was taken."
        ));
    }
    for option in &summary.matched_nothing {
        lines.push(format!("{option} matched no record: check it before you act on timeouts."));
    }
    if summary.no_effect > 0 {
        let records = human::count(summary.no_effect, "record");
        lines.push(format!("{records} to pause, resume or extend a case changed nothing."));
    }
    if !summary.stopped {
        lines.extend(summary.clock_stops.iter().map(|(rule, stop)| clock_stop(rule.as_deref(), stop)));
    }
    if summary.forgotten_early > 0 {
        lines.push(format!(
            "Memory was short, so {} that had been closed longest were forgotten early. A later record for one was taken for a \
             new key's: see --memory and --remember.",
            human::count(summary.forgotten_early, "key")
        ));
    }
    let has = |outcome| summary.outcomes.contains_key(&outcome);
    let has_match = has(Outcome::Completed) || has(Outcome::CompletedLate) || summary.after_cancel > 0;
    if has(Outcome::TimedOut) && has(Outcome::Unmatched) && !has_match {
        let advice = "Check that both spell a key alike: 101, 101.0 and 0101 are three keys.";
        lines.push(format!("No end met a start. {advice}"));
    }
    let outcome = |(outcome, count): (&Outcome, &u64)| format!("{} {}", HumanCount(*count), outcome.name());
    let mut outcomes: Vec<_> = summary.outcomes.iter().map(outcome).collect();
    outcomes.extend(
        (summary.after_cancel > 0).then(|| format!("{} after_cancel", HumanCount(summary.after_cancel))),
    );
    let outcomes = if outcomes.is_empty() { "no outcomes".to_owned() } else { outcomes.join(", ") };
    let ended = if summary.stopped { "Stopped after" } else { "Done in" };
    let runs = if summary.was_resumed { ", counting its earlier runs" } else { "" };
    lines.push(format!("{ended} {:.2} s: {outcomes}{runs}.", took.as_secs_f64()));
    lines
}

fn input(input: &InputSummary) -> String {
    let above = match input.lines_above_header {
        0 => String::new(),
        lines => format!(" {} above the header left out.", human::count(lines as u64, "line")),
    };
    let guessed = if input.guessed_header { " Its first row was taken for a header." } else { "" };
    let rule = input.rule.as_ref().map(|rule| format!(", for {rule}")).unwrap_or_default();
    let notes = String::from_iter(input.notes.iter().map(|note| format!(" {note}")));
    format!("{}{rule}: {}{guessed}{above}{notes}", input.name, counts(&input.counts))
}

fn counts(counts: &RecordCounts) -> String {
    let mut text = human::count(counts.records(), "record");
    if let Some((earliest, latest)) = counts.span {
        text += &format!(" from {} to {} UTC", human::time(earliest), human::time(latest));
    }
    let RecordCounts { skipped, after_until, rejected, .. } = *counts;
    let unused = [(skipped, "skipped"), (after_until, "after --until"), (rejected, "with rejects")];
    for (count, what) in unused.into_iter().filter(|(count, _)| *count > 0) {
        text += &format!(", {} {what}", HumanCount(count));
    }
    text + "."
}

fn clock_stop(rule: Option<&str>, stop: &ClockStop) -> String {
    let why = match &stop.reason {
        StopReason::Until => "as --until says".to_owned(),
        StopReason::LatestRecord => "the latest time in the input".to_owned(),
        StopReason::TwoKeysReached { latest, .. } if *latest == stop.time => {
            "the latest time that two keys reached".to_owned()
        }
        StopReason::TwoKeysReached { front_key, latest } => {
            let latest = human::time(*latest);
            format!("the latest time that two keys reached; only `{front_key}` goes on, to {latest}")
        }
    };
    let whose = rule.map(|rule| format!(" of {rule}")).unwrap_or_default();
    format!("The clock{whose} stopped at {} UTC, {why}.", human::time(stop.time))
}
