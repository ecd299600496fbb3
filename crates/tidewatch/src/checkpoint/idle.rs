//! Spares a job that has nothing to do the checkpoints that would say nothing new, where each costs requests to S3.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::{Manifest, Output};

/// Clocks run on in an idle job, so it still takes a checkpoint this often.
const LONGEST_GAP: Duration = Duration::from_secs(120);

/// The last checkpoint that this run has committed.
#[derive(Default)]
pub(super) struct LastCommit(Option<(Instant, Manifest)>);

impl LastCommit {
    pub(super) fn note(&mut self, manifest: &Manifest) {
        self.0 = Some((Instant::now(), manifest.clone()));
    }

    /// Whether no record has been read and no state or output has changed. Leaving a checkpoint out is always safe, as a longer
    /// interval is, provided that it names no new file.
    pub(super) fn stands_for(&self, next: &Manifest) -> bool {
        self.0.as_ref().is_some_and(|(at, last)| {
            let is_same_output = |sink: &String| {
                let of = |manifest| {
                    Vec::from_iter(Manifest::outputs_of(manifest, sink).map(|(_, it)| progress(it)))
                };
                of(last) == of(next)
            };
            at.elapsed() < LONGEST_GAP
                && last.counts == next.counts
                && state_files(last) == state_files(next)
                && next.files().is_subset(&last.files())
                && next.outputs.keys().all(is_same_output)
        })
    }
}

fn state_files(manifest: &Manifest) -> BTreeSet<&str> {
    manifest.parts.values().flatten().flat_map(|part| part.files()).map(|file| file.name.as_str()).collect()
}

/// All that matters of an output. Its retained files expire by themselves, and the next checkpoint is soon enough for that.
fn progress(output: &Output) -> [u64; 4] {
    [output.published, output.delivered, output.start.rotations, output.set_aside().0]
}
