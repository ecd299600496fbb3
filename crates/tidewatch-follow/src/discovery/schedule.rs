//! Decides when to scan the files again.

use std::time::Duration;

use tidewatch::ProcessingTime;

use super::Lister;

const MIN_INTERVAL: Duration = Duration::from_millis(150);
const MAX_INTERVAL: Duration = Duration::from_secs(5);
/// A scan takes a few microseconds for each file, so this interval keeps it to a few thousandths of a core.
const INTERVAL_PER_FILE: Duration = Duration::from_micros(1500);
/// How often, between two scans, the folders alone are checked for new or renamed files.
const FOLDER_CHECKS_PER_SCAN: u32 = 10;

/// Spaces scans out in proportion to the number of files, and brings one forward when a folder changes.
pub(crate) struct ScanSchedule {
    checked_at: ProcessingTime,
    /// When the last scan, and the opening of the files that it found, ended. The interval counts from here.
    ready_at: ProcessingTime,
    is_scanning: bool,
    /// `None` if a scan is due at once.
    interval: Option<Duration>,
}

impl ScanSchedule {
    pub(crate) fn new() -> Self {
        let never = ProcessingTime::MIN;
        Self { checked_at: never, ready_at: never, is_scanning: false, interval: None }
    }

    pub(crate) fn note_scan(&mut self, now: ProcessingTime, files: usize) {
        (self.checked_at, self.ready_at) = (now, now);
        (self.is_scanning, self.interval) = (false, Some(interval_for(files)));
    }

    /// Makes the interval count from the next read. With very many files or a slow server, scans would otherwise follow
    /// each other and leave no time to read records.
    pub(crate) fn note_slow_scan(&mut self) {
        self.is_scanning = true;
    }

    pub(crate) fn scan_again(&mut self) {
        self.interval = None;
    }

    /// Whether to scan now: the interval has passed, or a folder's metadata shows that its entries have changed.
    pub(crate) fn is_due(&mut self, now: ProcessingTime, lister: &Lister) -> bool {
        if std::mem::take(&mut self.is_scanning) {
            (self.ready_at, self.checked_at) = (now, now);
        }
        let Some(interval) = self.interval.filter(|&interval| now < self.ready_at + interval) else {
            return true;
        };
        let check_interval = interval_for(lister.folder_count()).max(interval / FOLDER_CHECKS_PER_SCAN);
        if now.since(self.checked_at) < check_interval {
            return false;
        }
        self.checked_at = now;
        lister.have_names_changed()
    }
}

fn interval_for(files: usize) -> Duration {
    INTERVAL_PER_FILE.saturating_mul(files.try_into().unwrap_or(u32::MAX)).clamp(MIN_INTERVAL, MAX_INTERVAL)
}
