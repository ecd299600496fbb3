//! Waits for another thread or process.

use std::time::{Duration, Instant};

/// Polls until `holds` is true. Panics after two minutes, a limit that only turns a hang into a failure.
#[track_caller]
pub fn eventually(holds: impl FnMut() -> bool) {
    assert!(within_patience(Duration::from_millis(1), holds), "it never happened");
}

/// Polls with a `pause` in between, and returns whether `holds` became true within two minutes.
pub fn within_patience(pause: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !holds() {
        if began.elapsed().as_secs() >= 120 {
            return false;
        }
        std::thread::sleep(pause);
    }
    true
}
