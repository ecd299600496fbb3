//! The coordinator's view of every process's uncommitted output, which it records in each checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::BacklogMonitor;
use super::queue::{CommitQueue, CommitQueues};
use super::reassignment::{OutputReassignment, OutputReassignments};
use crate::checkpoint::{Manifest, OutputState, Provenance, StateFolder};
use crate::error::{Error, Result, guarded};
use crate::notice::Notifier;
use crate::state::storage::Files;

/// A sink's id, and the index of a process that writes a target of that sink.
type OutputKey = (String, usize);

/// Has this process's own commit queues, and a mirror of the queue of each follower's output file.
#[derive(Default)]
pub(crate) struct PendingCommits {
    queues: BTreeMap<OutputKey, Arc<CommitQueue>>,
    /// The checkpoint's outputs that have waiting files, and that no process has taken over so far.
    orphans: BTreeMap<OutputKey, OutputState>,
    /// The outputs with waiting files that a process has taken over. None may be taken twice.
    reassigned: BTreeSet<OutputKey>,
    backlogs: BTreeMap<OutputKey, BacklogMonitor>,
}

impl PendingCommits {
    pub(crate) fn new(
        queues: &CommitQueues,
        manifest: &Manifest,
        reassignments: &OutputReassignments,
    ) -> Result<Self, Error> {
        let stored = queues.keys().flat_map(|sink| {
            manifest.outputs_of(sink).map(|(process, output)| ((sink.clone(), process), output.clone()))
        });
        let mut pending = Self {
            queues: queues.iter().map(|(sink, queue)| ((sink.clone(), 0), Arc::clone(queue))).collect(),
            orphans: stored.filter(|(_, output)| !output.waiting.is_empty()).collect(),
            ..Self::default()
        };
        reassignments.iter().try_for_each(|(sink, reassignment)| pending.reassign(sink, reassignment))?;
        Ok(pending)
    }

    fn reassign(&mut self, sink: &str, reassignment: &OutputReassignment) -> Result<(), Error> {
        let Some(owner) = reassignment.owner else { return Ok(()) };
        // The waiting files may differ from the checkpoint's, since the target may have been rotated or have lost
        // output.
        self.orphans.remove(&(sink.to_owned(), owner));
        match reassignment.output.waiting.is_empty() || self.reassigned.insert((sink.to_owned(), owner)) {
            true => Ok(()),
            false => Err(Error::mismatch(format!("two processes have the file that process {owner} wrote"))
                .in_operator(sink)),
        }
    }

    /// Registers the output files that a follower has opened. It must come before that follower's workers open.
    pub(crate) fn add_peer(&mut self, process: usize, opened: OutputReassignments) -> Result<(), Error> {
        for (sink, reassignment) in opened {
            self.reassign(&sink, &reassignment)?;
            self.queues.insert((sink, process), Arc::new(CommitQueue::mirroring(reassignment.output)));
        }
        Ok(())
    }

    /// In a finished job each process commits alone, so the output of the cluster's followers is no orphan.
    pub(crate) fn leave_to_peers(&mut self, processes: usize) {
        let theirs = self.orphans.extract_if(.., |(_, process), _| (1..processes).contains(process));
        self.queues.extend(theirs.map(|(key, output)| (key, Arc::new(CommitQueue::mirroring(output)))));
    }

    pub(crate) fn note_committed(&self, process: usize, outputs: BTreeMap<String, OutputState>) {
        for (sink, output) in outputs {
            if let Some(queue) = self.queues.get(&(sink, process)) {
                queue.note_committed(output);
            }
        }
    }

    /// The queue for output that `process` has staged: its own if the target is a file, and otherwise process 0's.
    pub(crate) fn output_key(&self, sink: &str, process: usize) -> OutputKey {
        let own = (sink.to_owned(), process);
        if self.queues.contains_key(&own) { own } else { (own.0, 0) }
    }

    pub(crate) fn queue(&self, key: &OutputKey) -> &CommitQueue {
        &self.queues[key]
    }

    pub(crate) fn record_in(&self, manifest: &mut Manifest, files: &Files) -> Result<()> {
        (manifest.outputs, manifest.peer_outputs) = Default::default();
        for ((sink, process), queue) in &self.queues {
            *manifest.output_mut(sink, *process) = queue.snapshot(files)?;
        }
        Ok(())
    }

    /// Reports each output that is falling behind, or has caught up. `now` is the time since the attempt began.
    pub(crate) fn watch_backlogs(&mut self, now: Duration, most_bytes: u64, notify: &Notifier) {
        for (key @ (sink, process), queue) in &self.queues {
            let backlog = self.backlogs.entry(key.clone()).or_default();
            let is_full = || queue.is_full(most_bytes);
            if let Some(notice) = backlog.check(now, || queue.progress(), is_full) {
                let whose = if *process > 0 { format!(" of process {process}") } else { String::new() };
                notify.send(format!("`{sink}`{whose} {notice}"));
            }
        }
    }

    /// Commits each orphaned output to its file if this machine has that, or else adds it to this process's own output.
    /// Returns whether there were orphans. If so, a checkpoint must record that before any more is committed.
    pub(crate) fn adopt_orphans(
        &mut self,
        folder: &StateFolder,
        from: Provenance,
        notify: &Notifier,
    ) -> Result<bool, Error> {
        let orphans = std::mem::take(&mut self.orphans);
        let in_use = Vec::from_iter(self.queues.values().map(|queue| queue.output().file));
        for ((sink, process), output) in &orphans {
            let (own, file) =
                (self.queue(&(sink.clone(), 0)), output.file.as_deref().unwrap_or("its target"));
            // A savepoint's output files belong to the job that it was taken from, and are never written.
            let complete = || match from == Provenance::Job && !in_use.contains(&output.file) {
                true => own.commit_orphan(output, folder),
                false => Ok(false),
            };
            if guarded(complete).map_err(|error| error.in_operator(sink))? {
                notify.send(format!("{file}, which process {process} wrote, has been completed."));
            } else {
                own.enqueue(&Vec::from(output.waiting.clone()));
                if from == Provenance::Job {
                    notify.send(output.redirection_notice(&format!(
                        "which process {process} wrote and none has now. They are added to this process's output"
                    )));
                }
            }
        }
        Ok(!orphans.is_empty())
    }
}
