//! Plays scenarios that were recorded from Flink through the public API, and prints what Tidewatch outputs for each.
//!
//! `cargo run --release -q -p tidewatch --example flink_vectors -- FILE`
//!
//! `tests/vectors/README.md` defines the scenarios. This program's tests compare every one of them with Flink's outputs.

mod calls;
mod commands;
mod join;
mod play;
mod scenario;
mod ttl;
mod windows;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use serde_json::json;
use tidewatch::Result;

use crate::play::{Upset, play};
use crate::scenario::Scenario;

fn main() -> std::process::ExitCode {
    let Err(error) = run() else { return std::process::ExitCode::SUCCESS };
    eprintln!("{error}");
    std::process::ExitCode::FAILURE
}

fn run() -> Result<()> {
    let path = std::env::args().nth(1).ok_or("usage: flink_vectors FILE")?;
    let file = File::open(&path).map_err(|error| format!("{path}: {error}"))?;
    for (number, line) in (1..).zip(BufReader::new(file).lines()) {
        let print = || {
            let line = line?;
            let text = line.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                let scenario: Scenario = serde_json::from_str(text)?;
                let outputs = play(&scenario, Upset::default())?;
                writeln!(std::io::stdout(), "{}", json!({ "id": scenario.id, "outputs": outputs }))?;
            }
            Ok(())
        };
        print().map_err(|error: tidewatch::Cause| format!("{path}, line {number}: {error}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
