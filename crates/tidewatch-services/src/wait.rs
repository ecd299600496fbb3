//! Waits for another thread or process.

use std::time::{Duration, Instant};

/// Polls until `holds` is true. Panics after two minutes, a limit that only turns a hang into a failure.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}
