//! What goes to standard error: plain lines, or JSON for a log collector.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clap::ValueEnum;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::{fmt, prelude::*};

use super::human;

static AS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Installs the subscriber. Other crates' events are left out, since they may quote a request's secrets.
pub fn init(format: Format, is_verbose: bool) {
    let ours = Targets::new().with_target("tidewatch", if is_verbose { Level::DEBUG } else { Level::INFO });
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = if format == Format::Json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
    AS_JSON.store(format == Format::Json, Relaxed);
}

pub fn is_json() -> bool {
    AS_JSON.load(Relaxed)
}

pub fn log(level: Level, text: &str) {
    match level {
        _ if !is_json() => write_line(text),
        Level::ERROR => tracing::error!(target: "tidewatch", "{text}"),
        Level::WARN => tracing::warn!(target: "tidewatch", "{text}"),
        _ => tracing::info!(target: "tidewatch", "{text}"),
    }
}

/// Writes to standard error. A failure is ignored: it must not stop the job, and there is nowhere to report it.
pub fn write_line(text: &str) {
    _ = io::stderr().write_all((human::printable(text) + "\n").as_bytes());
}
