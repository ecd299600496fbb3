//! The Flink conformance suite: runs scenarios that were recorded from Flink through Tidewatch's public API.
//!
//! A scenario is a small job, and the elements, watermarks and clock settings that drive it. `tests/vectors/README.md` defines
//! the ten kinds. `scenario` parses one, `runner` drives it, and each other module ports the Flink jobs of some kinds from
//! `recorder/java`. The tests compare every scenario's outputs with Flink's, and the program prints them:
//!
//! `cargo run --release -q -p tidewatch --example flink_vectors -- FILE`
//!
//! Cargo builds it as an example, because a binary would be installed with the crate and could not use dev-dependencies.

mod async_calls;
mod interval_join;
mod process_functions;
mod runner;
mod scenario;
mod ttl;
mod windows;

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::ExitCode;

use serde_json::json;
use tidewatch::Result;

use crate::runner::{Disruptions, run_scenario};
use crate::scenario::Scenario;

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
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
                let outputs = run_scenario(&scenario, Disruptions::default())?;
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
