//! `tidewatch estimate`: the keys, memory and disk that a live job will need.

use indicatif::HumanCount;
use serde_json::json;
use tidewatch_monitor::{Error, Forecast, forecast, parse_duration};

use super::monitor::{self, Monitor};
use crate::exit::Exit;
use crate::terminal::human::{self, bytes, count};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    rule: Monitor,
    /// Records of all kinds: a number a second, or such as 300/m, 5000/h or 2000000/d [default: the sample's own]
    #[arg(long, global = true, value_parser = parse_rate, help_heading = "The estimate")]
    rate: Option<f64>,
    /// Write the estimate as JSON
    #[arg(long, global = true, help_heading = "The estimate")]
    json: bool,
}

/// Reads a rate such as `5000/h` as records a second.
fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let (records, unit) = text.split_once('/').unwrap_or((text, "s"));
    let (records, period) =
        (records.trim().parse::<f64>().ok(), parse_duration(&format!("1{}", unit.trim())).ok());
    let rate = records.zip(period).map(|(records, period)| records / period.as_secs_f64());
    rate.filter(|rate| *rate > 0.0 && *rate <= 1e12).ok_or("write a number above 0, such as 90000 or 5000/h")
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let (rule, common) = args.rule.into_parts();
    let spec = monitor::plan(rule, common)?.spec;
    let budget = spec.memory_bytes;
    let job = forecast(spec, args.rate)?;
    let Forecast { sample, rate, pending, remembered, unmatched, growth_a_day, estimate, .. } = job;
    let (memory, disk, least) =
        (estimate.memory_bytes(budget), estimate.disk_bytes(), estimate.least_budget_bytes());
    let mut warnings = Vec::new();
    if job.is_upper_bound {
        warnings.push("The sample is shorter than the limit. Cases that outlast it are taken to time out, so these figures may be too high.".to_owned());
    }
    if growth_a_day > 0 {
        let keys = count(growth_a_day, "key");
        warnings.push(format!(
            "Keys that stay silent are kept for ever, which adds up to {keys} a day. --remember limits that."
        ));
    }
    if sample.rejected > 0 {
        let records = count(sample.rejected, "record");
        warnings.push(format!("{records} of the sample had rejects, which count as opening no case."));
    }
    if !estimate.fits(budget) {
        warnings.push(match job.pending_estimate.fits(budget) {
            true => format!(
                "The job would forget closed keys early, for want of memory: give --memory {} or more, or a shorter --remember.",
                bytes(least)
            ),
            false => format!(
                "The job would stop for want of memory: give --memory {} for its pending keys alone, or {} for all.",
                bytes(job.pending_estimate.least_budget_bytes()),
                bytes(least)
            ),
        });
    }
    if args.json {
        super::print_json(&json!({
            "rate": rate, "pending_keys": pending, "remembered_keys": remembered.map_or(0, |it| it.0), "memory_bytes": memory,
            "unmatched_keys": unmatched, "growth_keys_a_day": growth_a_day,
            "least_memory_bytes": least, "disk_bytes": disk, "spills": estimate.spills(budget), "is_upper_bound": job.is_upper_bound,
        }))?;
        return Ok(Exit { lines: warnings, status: 0 });
    }
    let rate = if rate < 100.0 {
        format!("{rate:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        HumanCount(rate.round() as u64).to_string()
    };
    let sampled = count(sample.records(), "record");
    super::print(&format!("At {rate} records a second, going by a sample of {sampled}:"))?;
    let row = |name: &str, figure: String, note: &str| {
        super::print(format!("  {name:<13}{figure:>15}  {note}").trim_end())
    };
    let waits = job.mean_wait.map(|wait| format!("open for {} on average", human::duration(wait)));
    row("Pending keys", HumanCount(pending).to_string(), &waits.unwrap_or_default())?;
    if let Some((keys, time)) = remembered {
        let note = format!("each known for {} (--remember)", human::duration(time));
        row("Closed keys", HumanCount(keys).to_string(), &note)?;
    }
    if unmatched > 0 {
        row("Unmatched", HumanCount(unmatched).to_string(), "ends with no start, kept as long")?;
    }
    let note = match (estimate.fits(budget), estimate.spills(budget)) {
        (false, _) => format!("is allowed, which is too little: the keys need {}", bytes(least)),
        (true, true) => {
            format!("with the rest on disk; --memory must be at least {}", bytes(least.max(16_000_000)))
        }
        (true, false) => "all of the state fits".to_owned(),
    };
    row("Memory", bytes(memory), &note)?;
    let room = bytes(disk / 2 * 3);
    row("Disk", bytes(disk), &format!("leave room for {room}, and for output that waits for its target"))?;
    Ok(Exit { lines: warnings, status: 0 })
}
