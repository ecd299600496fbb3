//! Where the output of every process stands, as process 0 records it in each checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::BacklogMonitor;
use super::queue::{CommitQueue, CommitQueues};
use super::reassignment::{OutputReassignment, OutputReassignments};
use crate::checkpoint::{Manifest, Output, Provenance, StateFolder};
use crate::error::{Error, Result, guarded};
use crate::notice::Notifier;
use crate::state::storage::Files;

/// A sink, and a process that writes a target of it.
pub(crate) type Slot = (String, usize);

pub(crate) struct PendingCommits {
    queues: BTreeMap<Slot, Arc<CommitQueue>>,
    /// The checkpoint's outputs with something to publish that no process has gone on with so far.
    left: BTreeMap<Slot, Output>,
    /// Those with something to publish that a process has gone on with.
    passed_on: BTreeSet<Slot>,
    backlogs: BTreeMap<Slot, BacklogMonitor>,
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
            left: stored.filter(|(_, output)| !output.waiting.is_empty()).collect(),
            passed_on: BTreeSet::new(),
            backlogs: BTreeMap::new(),
        };
        reassignments.iter().try_for_each(|(sink, reassignment)| pending.pass_to(sink, reassignment))?;
        Ok(pending)
    }

    fn pass_to(&mut self, sink: &str, reassignment: &OutputReassignment) -> Result<(), Error> {
        let Some(of) = reassignment.of else { return Ok(()) };
        // What waits may differ from the checkpoint's, since a target may have been rotated or have lost output.
        self.left.remove(&(sink.to_owned(), of));
        match reassignment.output.waiting.is_empty() || self.passed_on.insert((sink.to_owned(), of)) {
            true => Ok(()),
            false => Err(Error::mismatch(format!("two processes have the file that process {of} wrote"))
                .in_operator(sink)),
        }
    }

    pub(crate) fn add_peer(
        &mut self,
        process: usize,
        reassignments: OutputReassignments,
    ) -> Result<(), Error> {
        for (sink, reassignment) in reassignments {
            self.pass_to(&sink, &reassignment)?;
            self.queues.insert((sink, process), Arc::new(CommitQueue::mirroring(reassignment.output)));
        }
        Ok(())
    }

    /// For a finished job, whose processes each publish alone.
    pub(crate) fn leave_to_peers(&mut self, processes: usize) {
        let theirs = self.left.extract_if(.., |(_, process), _| (1..processes).contains(process));
        self.queues.extend(theirs.map(|(slot, output)| (slot, Arc::new(CommitQueue::mirroring(output)))));
    }

    pub(crate) fn note_published(&self, process: usize, outputs: BTreeMap<String, Output>) {
        for (sink, output) in outputs {
            if let Some(queue) = self.queues.get(&(sink, process)) {
                queue.note_published(output);
            }
        }
    }

    /// Where the output goes that a process stages.
    pub(crate) fn slot_of(&self, sink: &str, process: usize) -> Slot {
        let own = (sink.to_owned(), process);
        if self.queues.contains_key(&own) { own } else { (own.0, 0) }
    }

    pub(crate) fn queue(&self, slot: &Slot) -> &CommitQueue {
        &self.queues[slot]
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
        for (slot @ (sink, process), queue) in &self.queues {
            let backlog = self.backlogs.entry(slot.clone()).or_default();
            let is_full = || queue.is_full(most_bytes);
            if let Some(news) = backlog.look(now, || queue.progress(), is_full) {
                let whose = if *process > 0 { format!(" of process {process}") } else { String::new() };
                notify.send(format!("`{sink}`{whose} {news}"));
            }
        }
    }

    /// Completes the files that nobody has gone on with, or takes their output into this process's own. Returns whether there
    /// were any, and then a checkpoint must record it before anything is published.
    pub(crate) fn finish_left(
        &mut self,
        folder: &StateFolder,
        from: Provenance,
        notify: &Notifier,
    ) -> Result<bool, Error> {
        let (left, in_use) =
            (std::mem::take(&mut self.left), Vec::from_iter(self.queues.values().map(|it| it.output().file)));
        for ((sink, process), output) in &left {
            let (own, file) =
                (self.queue(&(sink.clone(), 0)), output.file.as_deref().unwrap_or("its target"));
            // A savepoint's files are those of the job that it was taken from.
            let complete = || match from == Provenance::Job && !in_use.contains(&output.file) {
                true => own.complete_elsewhere(sink, output, folder),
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
        Ok(!left.is_empty())
    }
}
