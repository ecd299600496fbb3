//! `tidewatch inspect`: what a checkpoint holds.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use serde::Serialize;
use tidewatch::checkpoint::{KeySize, KeyedSummary, OperatorSummary, SavedState, Summary};
use tidewatch_monitor::{Error, RuleGlossary};

use crate::exit::{Exit, FAILED, io_error};
use crate::terminal::human::{self, bytes, count};

#[derive(clap::Args)]
pub struct Args {
    /// A job's state folder or s3:// address, or a savepoint
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The number of the checkpoint [default: the latest]
    #[arg(long, value_name = "N")]
    checkpoint: Option<u64>,
    /// How many of the largest keys to list
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// Write the summary as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Write every key and held record as JSON Lines
    #[arg(long, group = "form")]
    dump: bool,
    /// Dump only this operator's
    #[arg(long, value_name = "ID", requires = "dump")]
    operator: Option<String>,
    /// Check every checksum. The status is 1 if a file is damaged or missing
    #[arg(long, group = "form")]
    verify: bool,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    super::raise_open_file_limit();
    let saved = args
        .checkpoint
        .map_or_else(|| SavedState::open(&args.folder), |it| SavedState::open_numbered(&args.folder, it))?;
    if args.verify {
        return verify(&saved);
    } else if args.dump {
        dump(&saved, args.operator.as_deref())?;
    } else {
        let summary = saved.summarise(args.top, &RuleGlossary)?;
        if args.json { super::print_json(&summary) } else { super::print(&lines(&summary).join("\n")) }?;
    }
    Ok(Exit::default())
}

fn verify(saved: &SavedState) -> Result<Exit, Error> {
    let damage = saved.verify();
    super::print(&damage.join("\n"))?;
    let (verdict, status) = match damage.len() as u64 {
        0 => ("is whole: every checksum is right".to_owned(), 0),
        files => (format!("has {} that can't be read", count(files, "file")), FAILED),
    };
    Ok(Exit::line(format!("Checkpoint {} {verdict}.", saved.number()), status))
}

/// One line of `--dump`: a key or a held record.
#[derive(Serialize)]
struct DumpLine<'a, T> {
    operator: &'a str,
    kind: &'a str,
    #[serde(flatten)]
    content: T,
}

fn dump(saved: &SavedState, only: Option<&str>) -> Result<(), Error> {
    fn write(
        out: &mut impl Write,
        operator: &str,
        kind: &str,
        content: impl Serialize,
    ) -> tidewatch::Result<()> {
        Ok(writeln!(
            out,
            "{}",
            human::printable(&serde_json::to_string(&DumpLine { operator, kind, content })?)
        )?)
    }
    let (operators, mut out) = (saved.keyed_operators(), BufWriter::new(io::stdout().lock()));
    if let Some(unknown) = only.filter(|only| !operators.contains(only)) {
        return Err(Error::Usage(format!(
            "no operator `{unknown}` has keys. These do: {}",
            operators.join(", ")
        )));
    }
    for operator in operators.into_iter().filter(|operator| only.is_none_or(|only| only == *operator)) {
        saved.for_each_key(operator, |key| write(&mut out, operator, "key", key))?;
        saved.for_each_held_record(operator, |record| write(&mut out, operator, "held", record))?;
    }
    out.flush().map_err(io_error)
}

fn lines(summary: &Summary) -> Vec<String> {
    let kind = if summary.is_savepoint { "A savepoint of checkpoint" } else { "Checkpoint" };
    let taken = summary.taken.map(|taken| format!(", taken at {taken}")).unwrap_or_default();
    let mut head = format!(
        "{kind} {}{taken}: {} in {}.",
        summary.checkpoint,
        bytes(summary.bytes),
        count(summary.files as u64, "file")
    );
    let others = Vec::from_iter(
        summary.checkpoints.iter().filter(|&&it| it != summary.checkpoint).map(u64::to_string),
    );
    if !others.is_empty() {
        head += &format!(" The folder also has {}.", others.join(", "));
    }
    if summary.is_finished {
        head += " The job had reached the end of its input.";
    }
    [head].into_iter().chain(summary.operators.iter().flat_map(operator_lines)).collect()
}

fn operator_lines(
    OperatorSummary { id, counts, bytes: size, partitions, keyed, .. }: &OperatorSummary,
) -> Vec<String> {
    let mut head = format!("`{id}`: {}", count(counts.records, "record"));
    let unusual = [(counts.late_records, "late"), (counts.rejected_records, "rejected")]
        .into_iter()
        .filter(|it| it.0 > 0);
    head.extend(unusual.map(|(records, what)| format!(", {} {what}", indicatif::HumanCount(records))));
    head.extend((*size > 0).then(|| format!("; {} in its files", bytes(*size))));
    let mut lines = vec![String::new(), head];
    let counted = counts
        .counters
        .iter()
        .map(|(name, count)| format!("{} {}", name.trim(), indicatif::HumanCount(*count)));
    let counted =
        Vec::from_iter(counted.chain(counts.gauges.iter().map(|(name, level)| format!("{name} {level}"))));
    lines.extend((!counted.is_empty()).then(|| format!("  Counted: {}", counted.join(", "))));
    lines.extend(partitions.iter().map(|partition| match partition.watermark {
        _ if partition.has_ended => format!("  Partition {}: read to its end", partition.name),
        Some(watermark) => format!("  Partition {}: watermark {watermark}", partition.name),
        None => format!("  Partition {}: no watermark yet", partition.name),
    }));
    lines.extend(keyed.iter().flat_map(keyed_lines).map(|line| format!("  {line}")));
    lines
}

fn keyed_lines(keyed: &KeyedSummary) -> Vec<String> {
    let (timers, span) =
        (keyed.timers, keyed.event_timers_span.map(|(first, last)| format!(", from {first} to {last}")));
    let mut lines = vec![
        format!(
            "{} of {}; {}",
            count(keyed.keys, "key"),
            bytes(keyed.key_bytes),
            count(keyed.held_records, "held record")
        ),
        format!(
            "{} in event time{}; {} by the wall clock",
            count(timers.event, "timer"),
            span.unwrap_or_default(),
            count(timers.processing, "timer")
        ),
    ];
    // After a finite input the watermark is at the end of time, which is no use to show.
    lines.extend(
        keyed.watermark.filter(|&it| it < tidewatch::EventTime::MAX).map(|it| format!("Watermark: {it}")),
    );
    lines.extend((keyed.closed_for_good > 0).then(|| {
        format!(
            "Closed, and kept on purpose with no timer: {}. --remember limits that.",
            count(keyed.closed_for_good, "key")
        )
    }));
    let ranking = |keys: &[KeySize]| {
        Vec::from_iter(keys.iter().map(|it| format!("  {:>9}  {}", bytes(it.bytes), it.key)))
    };
    lines.extend(
        (!keyed.largest.is_empty())
            .then(|| "The largest keys:".to_owned())
            .into_iter()
            .chain(ranking(&keyed.largest)),
    );
    lines.push(match keyed.stranded_keys {
        0 => "Probable leaks: none.".to_owned(),
        keys => format!(
            "Probable leaks, with state but no timer and no TTL: {} of {}",
            count(keys, "key"),
            bytes(keyed.stranded_bytes)
        ),
    });
    lines.into_iter().chain(ranking(&keyed.largest_stranded)).collect()
}
