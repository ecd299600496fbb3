//! Where the output of every process stands, as process 0 records it in each checkpoint.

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

/// A sink, and a process that writes a target of it.
type OutputKey = (String, usize);

pub(crate) struct PendingCommits {
    queues: BTreeMap<OutputKey, Arc<CommitQueue>>,
    /// The checkpoint's outputs with something to publish that no process has gone on with so far.
    orphans: BTreeMap<OutputKey, OutputState>,
    /// Those with something to publish that a process has gone on with.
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
            reassigned: BTreeSet::new(),
            backlogs: BTreeMap::new(),
        };
        reassignments.iter().try_for_each(|(sink, reassignment)| pending.reassign(sink, reassignment))?;
        Ok(pending)
    }

    fn reassign(&mut self, sink: &str, reassignment: &OutputReassignment) -> Result<(), Error> {
        let Some(owner) = reassignment.owner else { return Ok(()) };
        // What waits may differ from the checkpoint's, since a target may have been rotated or have lost output.
        self.orphans.remove(&(sink.to_owned(), owner));
        match reassignment.output.waiting.is_empty() || self.reassigned.insert((sink.to_owned(), owner)) {
            true => Ok(()),
            false => Err(Error::mismatch(format!("two processes have the file that process {owner} wrote"))
                .in_operator(sink)),
        }
    }

    pub(crate) fn add_peer(
        &mut self,
        process: usize,
        reassignments: OutputReassignments,
    ) -> Result<(), Error> {
        for (sink, reassignment) in reassignments {
            self.reassign(&sink, &reassignment)?;
            self.queues.insert((sink, process), Arc::new(CommitQueue::mirroring(reassignment.output)));
        }
        Ok(())
    }

    /// For a finished job, whose processes each publish alone.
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

    /// Where the output goes that a process stages.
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

    /// Tells of each output that is falling behind, or has caught up. `now` is the time since the run began.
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

    /// Completes the files that nobody has gone on with, or takes their output into this process's own. Returns whether there
    /// were any, and then a checkpoint must record it before anything is published.
    pub(crate) fn adopt_orphans(
        &mut self,
        folder: &StateFolder,
        from: Provenance,
        notify: &Notifier,
    ) -> Result<bool, Error> {
        let (orphans, in_use) = (
            std::mem::take(&mut self.orphans),
            Vec::from_iter(self.queues.values().map(|it| it.output().file)),
        );
        for ((sink, process), output) in &orphans {
            let (own, file) =
                (self.queue(&(sink.clone(), 0)), output.file.as_deref().unwrap_or("its target"));
            // A savepoint's files are those of the job that it was taken from.
            let complete = || match from == Provenance::Job && !in_use.contains(&output.file) {
                true => own.commit_orphan(sink, output, folder),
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
