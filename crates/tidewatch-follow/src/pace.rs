//! How often the files are looked at.

use std::time::Duration;

use tidewatch::ProcessingTime;

use crate::listing::Lister;

const SHORTEST_GAP: Duration = Duration::from_millis(150);
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// A look takes a few microseconds for each file, so this keeps it to a few thousandths of a core.
const GAP_A_FILE: Duration = Duration::from_micros(1500);
/// A change of names is worth a look this many times as soon.
const HASTE: u32 = 10;

pub(crate) struct Pace {
    looked_at: ProcessingTime,
    glanced_at: ProcessingTime,
    /// When the look, and the opening of the files that it found, were done.
    ready_at: ProcessingTime,
    is_preparing: bool,
    /// `None` if a look is due at once.
    gap: Option<Duration>,
}

impl Pace {
    pub(crate) fn new() -> Self {
        let never = ProcessingTime::MIN;
        Self { looked_at: never, glanced_at: never, ready_at: never, is_preparing: false, gap: None }
    }

    pub(crate) fn looked_at(&self) -> ProcessingTime {
        self.looked_at
    }

    pub(crate) fn note_look(&mut self, now: ProcessingTime, files: usize) {
        *self = Self {
            looked_at: now,
            glanced_at: now,
            ready_at: now,
            is_preparing: false,
            gap: Some(gap_for(files)),
        };
    }

    /// Has the gap count from the next read. With very many files or a slow server, looks would otherwise leave no time to read.
    pub(crate) fn note_slow_preparation(&mut self) {
        self.is_preparing = true;
    }

    pub(crate) fn look_again(&mut self) {
        self.gap = None;
    }

    /// Between the looks at a large folder, a glance at the folder alone shows whether it has new files.
    pub(crate) fn is_due(&mut self, now: ProcessingTime, lister: &Lister) -> bool {
        if std::mem::take(&mut self.is_preparing) {
            (self.ready_at, self.glanced_at) = (now, now);
        }
        let Some(gap) = self.gap.filter(|&gap| now < self.ready_at + gap) else { return true };
        if now.since(self.glanced_at) < gap_for(lister.folder_count()).max(gap / HASTE) {
            return false;
        }
        self.glanced_at = now;
        lister.have_names_changed()
    }
}

fn gap_for(files: usize) -> Duration {
    GAP_A_FILE.saturating_mul(files.try_into().unwrap_or(u32::MAX)).clamp(SHORTEST_GAP, LONGEST_GAP)
}
