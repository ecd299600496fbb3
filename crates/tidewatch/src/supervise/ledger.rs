//! Where the output of every process stands, as process 0 records it in each checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::backlog::Backlog;
use super::launching::Heirs;
use crate::checkpoint::{Heir, Manifest, Outlet, Output, Provenance, StateFolder};
use crate::error::{Error, Result, guarded};
use crate::report::Notify;
use crate::storage::Files;
use crate::task::Launch;

/// A sink, and a process that writes a target of it.
pub(super) type Slot = (String, usize);

pub(super) struct Ledger {
    outlets: BTreeMap<Slot, Arc<Outlet>>,
    /// The checkpoint's outputs with something to publish that no process has gone on with so far.
    left: BTreeMap<Slot, Output>,
    /// Those with something to publish that a process has gone on with.
    passed_on: BTreeSet<Slot>,
    backlogs: BTreeMap<Slot, Backlog>,
}

impl Ledger {
    pub(super) fn new(launch: &Launch, manifest: &Manifest, heirs: &Heirs) -> Result<Self, Error> {
        let stored = launch.outlets.keys().flat_map(|sink| {
            manifest.outputs_of(sink).map(|(process, output)| ((sink.clone(), process), output.clone()))
        });
        let mut ledger = Self {
            outlets: launch
                .outlets
                .iter()
                .map(|(sink, outlet)| ((sink.clone(), 0), Arc::clone(outlet)))
                .collect(),
            left: stored.filter(|(_, output)| !output.waiting.is_empty()).collect(),
            passed_on: BTreeSet::new(),
            backlogs: BTreeMap::new(),
        };
        heirs.iter().try_for_each(|(sink, heir)| ledger.pass_to(sink, heir))?;
        Ok(ledger)
    }

    fn pass_to(&mut self, sink: &str, heir: &Heir) -> Result<(), Error> {
        let Some(of) = heir.of else { return Ok(()) };
        // What waits may differ from the checkpoint's, since a target may have been rotated or have lost output.
        self.left.remove(&(sink.to_owned(), of));
        match heir.output.waiting.is_empty() || self.passed_on.insert((sink.to_owned(), of)) {
            true => Ok(()),
            false => Err(Error::mismatch(format!("two processes have the file that process {of} wrote"))
                .in_operator(sink)),
        }
    }

    pub(super) fn add_peer(&mut self, process: usize, heirs: Heirs) -> Result<(), Error> {
        for (sink, heir) in heirs {
            self.pass_to(&sink, &heir)?;
            self.outlets.insert((sink, process), Arc::new(Outlet::mirroring(heir.output)));
        }
        Ok(())
    }

    /// For a finished job, whose processes each publish alone.
    pub(super) fn leave_to_peers(&mut self, processes: usize) {
        let theirs = self.left.extract_if(.., |(_, process), _| (1..processes).contains(process));
        self.outlets.extend(theirs.map(|(slot, output)| (slot, Arc::new(Outlet::mirroring(output)))));
    }

    pub(super) fn note_published(&self, process: usize, outputs: BTreeMap<String, Output>) {
        for (sink, output) in outputs {
            if let Some(outlet) = self.outlets.get(&(sink, process)) {
                outlet.note_published(output);
            }
        }
    }

    /// Where the output goes that a process stages.
    pub(super) fn slot_of(&self, sink: &str, process: usize) -> Slot {
        let own = (sink.to_owned(), process);
        if self.outlets.contains_key(&own) { own } else { (own.0, 0) }
    }

    pub(super) fn outlet(&self, slot: &Slot) -> &Outlet {
        &self.outlets[slot]
    }

    pub(super) fn record_in(&self, manifest: &mut Manifest, files: &Files) -> Result<()> {
        (manifest.outputs, manifest.peer_outputs) = Default::default();
        for ((sink, process), outlet) in &self.outlets {
            *manifest.output_mut(sink, *process) = outlet.snapshot(files)?;
        }
        Ok(())
    }

    /// Tells of each output that is falling behind, or has caught up. `now` is the time since the run began.
    pub(super) fn watch_backlogs(&mut self, now: Duration, launch: &Launch) {
        for (slot @ (sink, process), outlet) in &self.outlets {
            let backlog = self.backlogs.entry(slot.clone()).or_default();
            let is_full = || outlet.is_full(launch.space.tuning.unpublished_bytes);
            if let Some(news) = backlog.look(now, || outlet.progress(), is_full) {
                let whose = if *process > 0 { format!(" of process {process}") } else { String::new() };
                (launch.notify)(&format!("`{sink}`{whose} {news}"));
            }
        }
    }

    /// Completes the files that nobody has gone on with, or takes their output into this process's own. Returns whether there
    /// were any, and then a checkpoint must record it before anything is published.
    pub(super) fn finish_left(
        &mut self,
        folder: &StateFolder,
        from: Provenance,
        notify: &Notify,
    ) -> Result<bool, Error> {
        let (left, in_use) = (
            std::mem::take(&mut self.left),
            Vec::from_iter(self.outlets.values().map(|it| it.output().file)),
        );
        for ((sink, process), output) in &left {
            let (own, file) =
                (self.outlet(&(sink.clone(), 0)), output.file.as_deref().unwrap_or("its target"));
            // A savepoint's files are those of the job that it was taken from.
            let complete = || match from == Provenance::Job && !in_use.contains(&output.file) {
                true => own.complete_elsewhere(sink, output, folder),
                false => Ok(false),
            };
            if guarded(complete).map_err(|error| error.in_operator(sink))? {
                notify(&format!("{file}, which process {process} wrote, has been completed."));
            } else {
                own.enqueue(&Vec::from(output.waiting.clone()));
                if from == Provenance::Job {
                    notify(&output.redirection_notice(&format!(
                        "which process {process} wrote and none has now. They are added to this process's output"
                    )));
                }
            }
        }
        Ok(!left.is_empty())
    }
}
