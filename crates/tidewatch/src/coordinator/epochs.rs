//! Sees one run of a job through: starts it from its checkpoint, ends its epochs, commits them, and ends it.
//!
//! It has no threads and reads no clock, so the runtime and the simulator drive the same code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::budget::INDEX_WARNING_TENTHS;
use super::scheduler::{CheckpointScheduler, Ending};
use super::settings::Settings;
use crate::checkpoint::{CheckpointStore, Checkpoints, Manifest, Output, Provenance};
use crate::commit::{OutputReassignments, PendingCommits, SinkCommitter};
use crate::error::{Error, Remedy, Result, guarded};
use crate::notice::Notice;
use crate::report::{Counts, Report};
use crate::state::storage::snapshot::OperatorSnapshot;
use crate::util::tuning::INDEX_LIMIT_TENTHS;
use crate::worker::{CheckpointAck, JobContext, Plan, WorkerCommand, WorkerSignal};

pub(crate) struct Coordinator {
    pub(super) settings: Arc<Settings>,
    pub(crate) job: Arc<JobContext>,
    pub(crate) committer: SinkCommitter,
    pub(super) pending: PendingCommits,
    pub(super) scheduler: CheckpointScheduler,
    /// From when the workers have opened, in a job with checkpoints.
    pub(super) store: Option<CheckpointStore>,
    /// The last one committed or restored; in a job with no checkpoints, only its counts matter.
    pub(crate) manifest: Manifest,
    /// Of the runs before this one.
    pub(crate) earlier_counts: BTreeMap<String, Counts>,
    pub(super) opened: usize,
    pub(super) cuts: Vec<CheckpointAck>,
    pub(super) warned: bool,
    /// The operators that the user has been told forget keys early.
    pub(super) forgetful: BTreeSet<usize>,
    /// The operator whose keys no longer fit.
    pub(super) overfull: Option<usize>,
    pub(super) ending: Option<Ending>,
    /// By another process.
    pub(crate) is_asked_to_stop: bool,
    /// Whether another process wants this epoch to end early.
    pub(crate) is_pressed: bool,
}

impl Coordinator {
    /// Must come before that process's workers have opened.
    pub(crate) fn add_peer(
        &mut self,
        process: usize,
        reassignments: OutputReassignments,
    ) -> Result<(), Error> {
        self.pending.add_peer(process, reassignments)
    }

    pub(crate) fn note_published(&self, process: usize, outputs: BTreeMap<String, Output>) {
        self.pending.note_published(process, outputs);
    }

    /// In place of a run, for a cluster's job that has finished: only this process's output is left to publish.
    pub(crate) fn skip_to_end(&mut self) -> Result<(), Error> {
        self.pending.leave_to_peers(self.job.plan.layout.processes);
        self.ending = Some(Ending::Finished);
        self.claim()?;
        tell_sources(&self.job.plan, &self.manifest)
    }

    /// Whether the workers have been started. Nothing may be published before.
    pub(crate) fn has_started(&self) -> bool {
        self.opened == self.job.plan.workers
    }

    /// Whether the workers have nothing more to do.
    pub(crate) fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    pub(crate) fn has_unpublished_output(&self) -> bool {
        self.committer.has_unpublished_output()
    }

    /// `now` is the time since the run began.
    pub(crate) fn on_signal(
        &mut self,
        signal: WorkerSignal,
        now: Duration,
    ) -> Result<Option<WorkerCommand>, Error> {
        match signal {
            WorkerSignal::Opened => {
                self.opened += 1;
                if self.has_started() {
                    self.claim()?;
                    self.scheduler.rest_from(now);
                    return Ok(Some(WorkerCommand::Start));
                }
            }
            WorkerSignal::Finished => self.scheduler.note_finished_worker(),
            WorkerSignal::EpochEnded(cuts) => {
                self.cuts.extend(cuts);
                if let Some(ending) = self.scheduler.note_ended_epoch() {
                    self.commit(ending)?;
                }
            }
            WorkerSignal::IndexGrew { node, tenths } => self.note_index(node, tenths),
        }
        Ok(None)
    }

    /// What the workers are to be told now, if anything. Call it after each signal, and every few milliseconds.
    pub(crate) fn tick(&mut self, now: Duration) -> Option<WorkerCommand> {
        let has_failed = self.overfull.is_some() || self.committer.failure().is_some();
        let stop = self.settings.stop.is_requested() || self.is_asked_to_stop || has_failed;
        self.pending.watch_backlogs(now, self.job.space.tuning.unpublished_bytes, &self.job.notify);
        let running = self.has_started() && self.ending.is_none();
        // Where a live source began, such as at a topic's end, can't be found again after a crash.
        let has_no_footing = self.job.checkpointing
            && self
                .job
                .plan
                .sources()
                .any(|(id, source)| source.is_live() && !self.manifest.parts.contains_key(id));
        let pressing = has_no_footing || self.is_pressed || self.job.has_staged_much();
        running.then(|| self.scheduler.tick(now, stop, pressing)).flatten()
    }

    /// Whether an epoch has been asked to end, and has not yet.
    pub(crate) fn is_ending_epoch(&self) -> bool {
        self.scheduler.is_closing()
    }

    pub(crate) fn checkpoint_number(&self) -> u64 {
        self.manifest.number
    }

    /// As of the last epoch's end.
    pub(crate) fn counts(&self, id: &str) -> Option<&Counts> {
        self.manifest.counts.get(id)
    }

    /// Ends a run that is over, once the press has stopped.
    pub(crate) fn close(mut self) -> Result<Report, Error> {
        let finished = self.ending == Some(Ending::Finished) && !self.has_unpublished_output();
        self.committer.close(finished || !self.job.checkpointing)?;
        if let Some(store) = &mut self.store {
            // Recording what has been published lets its files go, and keeps the next run from repeating it.
            self.pending.record_in(&mut self.manifest, &self.job.space.files)?;
            store.commit(&mut self.manifest)?;
            store.remove_old(true)?;
        }
        self.committer.failure().map_or(Ok(()), Err)?;
        for (process, output) in
            self.manifest.peer_outputs.values().flatten().filter(|(_, it)| !it.waiting.is_empty())
        {
            self.settings.notify.send(format!(
                "{} bytes of output wait for process {process}. It writes them when it runs; a run without it hands them to process 0.",
                output.waiting_bytes()
            ));
        }
        if let Some(node) = self.overfull.filter(|_| !finished) {
            let advice = match self.job.checkpointing {
                true => "The job stopped at a checkpoint: run it again with more memory",
                false => "Run it again with more memory, or let it forget state sooner",
            };
            let error = Error::new(Remedy::MoreMemory.error(format!(
                "there are more keys, or items in their lists and maps, than the memory budget of {} bytes can index, \
                 even on disk. {advice}",
                self.settings.memory_bytes()
            )));
            return Err(error.in_operator(&self.job.plan.nodes[node].id));
        }
        Ok(Report { operators: self.manifest.counts, stopped: !finished })
    }

    /// The first thing that a run writes, so that a refusal changes nothing.
    fn claim(&mut self) -> Result<(), Error> {
        let Some(Checkpoints { folder, latest, .. }) = &self.settings.checkpoints else { return Ok(()) };
        let store = self.store.insert(CheckpointStore::claim(folder.clone(), latest.as_ref())?);
        let from = std::mem::replace(&mut self.manifest.provenance, Provenance::Job);
        let has_taken_on = self.pending.finish_left(folder, from, &self.settings.notify)?;
        // Targets may have been moved or replaced, and that must be durable before anything is published there. With no
        // lock, it also takes the number that an earlier run may be about to commit.
        if from == Provenance::Imported || has_taken_on || folder.is_shared && latest.is_some() {
            self.pending.record_in(&mut self.manifest, &folder.files)?;
            store.commit(&mut self.manifest)?;
        }
        Ok(if folder.is_shared && latest.is_none() { Ok(()) } else { store.sweep() }?)
    }

    fn commit(&mut self, ending: Option<Ending>) -> Result<(), Error> {
        let (manifest, plan, mut staged) = (&mut self.manifest, &self.job.plan, BTreeMap::<_, Vec<_>>::new());
        (manifest.parts, manifest.counts) = (BTreeMap::new(), self.earlier_counts.clone());
        for CheckpointAck { node, worker, counts, part } in self.cuts.drain(..) {
            let id = &plan.nodes[node].id;
            manifest.counts.entry(id.clone()).or_default().add(&counts);
            if counts.forgotten_keys > 0 && self.forgetful.insert(node) {
                self.settings.notify.send(Notice::warning(format!(
                    "`{id}` has as many keys as the memory budget can index, so the oldest that it is done with are \
                     forgotten early. A later record for one is taken for a new key's; more memory avoids that."
                ), Remedy::MoreMemory));
            }
            match part {
                Some(OperatorSnapshot::Staged(files)) => staged
                    .entry(self.pending.slot_of(id, plan.layout.process_of(worker)))
                    .or_default()
                    .extend(files),
                Some(part) => manifest.parts.entry(id.clone()).or_default().push(part),
                None => {}
            }
        }
        if let Some(store) = &mut self.store {
            self.pending.record_in(manifest, &self.job.space.files)?;
            for ((sink, process), files) in &staged {
                manifest.output_mut(sink, *process).waiting.extend(files.iter().cloned());
            }
            (manifest.next_epoch, manifest.finished) =
                (self.scheduler.epoch(), ending == Some(Ending::Finished));
            let is_first = manifest.next_epoch.0 == self.job.first_epoch.0 + 1;
            if ending.is_none() && !is_first && !self.is_pressed && store.can_skip(manifest) {
                return Ok(());
            }
            manifest.taken = Some(self.job.clock.now());
            store.commit(manifest)?;
            staged.iter().for_each(|(slot, files)| self.pending.queue(slot).enqueue(files));
            tell_sources(plan, manifest)?;
            store.remove_old(false)?;
        }
        (self.ending, self.is_pressed) = (ending, false);
        Ok(())
    }

    fn note_index(&mut self, node: usize, tenths: usize) {
        if tenths >= INDEX_LIMIT_TENTHS && self.settings.limits_keys {
            self.overfull = Some(node);
        } else if tenths >= INDEX_WARNING_TENTHS && !std::mem::replace(&mut self.warned, true) {
            let id = &self.job.plan.nodes[node].id;
            self.settings.notify.send(Notice::warning(format!(
                "`{id}` has two thirds of the keys, or items in their lists and maps, that the memory budget \
                 can index. At the limit the job will stop; more memory, or forgetting state sooner, avoids that."
            ), Remedy::MoreMemory));
        }
    }
}

pub(crate) fn tell_sources(plan: &Plan, manifest: &Manifest) -> Result<(), Error> {
    plan.sources().try_for_each(|(id, source)| {
        let parts = manifest.parts.get(id).map_or(&[][..], Vec::as_slice);
        guarded(|| source.on_checkpoint(parts)).map_err(|error| error.in_operator(id))
    })
}
