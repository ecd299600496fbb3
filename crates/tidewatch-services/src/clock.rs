//! A wall clock that a test can step, through libfaketime.

use std::path::PathBuf;
use std::process::Command;

/// A file that holds the error of the wall clock, for the programs that are given it.
pub struct SettableClock(PathBuf);

impl SettableClock {
    /// A clock that is right until it is set.
    pub fn new(file: PathBuf) -> Self {
        let clock = Self(file);
        clock.set("+0");
        clock
    }

    /// Sets the clock's error, such as `+1h`.
    pub fn set(&self, error: &str) {
        let new = self.0.with_extension("new");
        std::fs::write(&new, error).unwrap();
        std::fs::rename(new, &self.0).unwrap();
    }

    /// Makes this the command's wall clock.
    pub fn give_to(&self, command: &mut Command) {
        let library =
            Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]).output().unwrap().stdout;
        command.env("LD_PRELOAD", String::from_utf8(library).unwrap().trim());
        command.env("FAKETIME_TIMESTAMP_FILE", &self.0);
        command.envs(
            ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")),
        );
    }
}
