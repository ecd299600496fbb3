//! Sees one run of a job through: starts it from its checkpoint, ends its epochs, commits them, and ends it.
//!
//! It has no threads and reads no clock, so the runtime and the simulator drive the same code.

mod pacemaker;
mod press;
mod recovery;
mod restarts;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use self::pacemaker::{Ending, Pacemaker};
pub(crate) use self::press::Press;
pub use self::restarts::Restarts;
pub use self::settings::Stop;
pub(crate) use self::settings::{Settings, default_memory_bytes, state_share};
use crate::checkpoint::{Committer, Manifest, Provenance};
use crate::error::{Error, Result, guarded};
use crate::report::{Counts, Report};
use crate::snapshot::Part;
use crate::task::{Command, Launch, NodeCut, Signal};

/// Tenths of an operator's memory that its index of cold keys may take before the job warns, and before it stops.
const INDEX_WARNING_TENTHS: usize = 6;
pub(crate) const INDEX_LIMIT_TENTHS: usize = 9;

pub(crate) struct Supervisor {
    settings: Arc<Settings>,
    pub(crate) launch: Arc<Launch>,
    pacemaker: Pacemaker,
    /// From when the workers have opened, in a job with checkpoints.
    committer: Option<Committer>,
    /// The last one committed or restored; in a job with no checkpoints, only its counts matter.
    pub(crate) manifest: Manifest,
    /// Of the runs before this one.
    pub(crate) earlier_counts: BTreeMap<String, Counts>,
    opened: usize,
    cuts: Vec<NodeCut>,
    warned: bool,
    /// The operator whose keys no longer fit.
    overfull: Option<usize>,
    ending: Option<Ending>,
    /// Set once publishing is given up for this run.
    halted: Arc<AtomicBool>,
}

impl Supervisor {
    pub(crate) fn press(&self) -> Press {
        let folder = self.settings.checkpoints.as_ref().map(|checkpoints| checkpoints.folder.clone());
        Press { launch: Arc::clone(&self.launch), folder, halted: Arc::clone(&self.halted) }
    }

    /// Whether the workers have been started. Nothing may be published before.
    pub(crate) fn has_started(&self) -> bool {
        self.opened == self.launch.plan.workers
    }

    /// Whether the workers have nothing more to do.
    pub(crate) fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    pub(crate) fn has_unpublished_output(&self) -> bool {
        self.launch.outlets.values().any(|outlet| outlet.waiting_bytes() > 0)
    }

    /// `now` is the time since the run began.
    pub(crate) fn on_signal(&mut self, signal: Signal, now: Duration) -> Result<Option<Command>, Error> {
        match signal {
            Signal::Opened => {
                self.opened += 1;
                if self.has_started() {
                    self.claim()?;
                    self.pacemaker.rest_from(now);
                    return Ok(Some(Command::Start));
                }
            }
            Signal::Finished => self.pacemaker.note_finished_worker(),
            Signal::EpochEnded(cuts) => {
                self.cuts.extend(cuts);
                if let Some(ending) = self.pacemaker.note_ended_epoch() {
                    self.commit(ending)?;
                }
            }
            Signal::IndexGrew { node, tenths } => self.note_index(node, tenths),
        }
        Ok(None)
    }

    /// What the workers are to be told now, if anything. Call it after each signal, and every few milliseconds.
    pub(crate) fn tick(&mut self, now: Duration) -> Option<Command> {
        let staged: u64 = self.launch.outlets.values().map(|outlet| outlet.staged_bytes.load(Relaxed)).sum();
        let stop = self.settings.stop.is_requested() || self.overfull.is_some();
        let running = self.has_started() && self.ending.is_none();
        // Where a live source began, such as at a topic's end, can't be found again after a crash.
        let has_no_footing = self.launch.checkpointing
            && self
                .launch
                .plan
                .sources()
                .any(|(id, source)| source.is_live() && !self.manifest.parts.contains_key(id));
        let pressing = has_no_footing || staged > self.launch.space.tuning.staged_bytes;
        running.then(|| self.pacemaker.tick(now, stop, pressing)).flatten()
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
        for (id, outlet) in self.launch.outlets.iter().filter(|_| finished || !self.launch.checkpointing) {
            guarded(|| outlet.sync()).map_err(|error| error.in_operator(id))?;
        }
        if let Some(committer) = &mut self.committer {
            // Recording what has been published lets its files go, and keeps the next run from repeating it.
            self.manifest.outputs = self.launch.outputs();
            committer.commit(&mut self.manifest)?;
            committer.remove_old(true)?;
        }
        for (id, outlet) in self.launch.outlets.iter().filter(|(_, outlet)| outlet.waiting_bytes() > 0) {
            (self.settings.notify)(&format!(
                "`{id}` has not taken all its output. The last {} bytes wait in the state, and the next run sends them.",
                outlet.waiting_bytes()
            ));
        }
        if let Some(node) = self.overfull.filter(|_| !finished) {
            let advice = match self.launch.checkpointing {
                true => "The job stopped at a checkpoint: run it again with more memory",
                false => "Run it again with more memory, or let it forget state sooner",
            };
            let error = Error::new(format!(
                "there are more keys, or items in their lists and maps, than the memory budget of {} bytes can index, \
                 even on disk. {advice}",
                self.settings.memory_bytes()
            ));
            return Err(error.in_operator(&self.launch.plan.nodes[node].id));
        }
        Ok(Report { operators: self.manifest.counts, stopped: !finished })
    }

    /// The first thing that a run writes, so that a refusal changes nothing.
    fn claim(&mut self) -> Result<()> {
        let Some(checkpoints) = &self.settings.checkpoints else { return Ok(()) };
        let committer =
            self.committer.insert(Committer::claim(checkpoints.folder.clone(), checkpoints.latest.as_ref())?);
        if self.manifest.provenance == Provenance::Imported {
            // The targets' marks may have been moved, and that must be durable before anything is published there.
            self.manifest.provenance = Provenance::Job;
            self.manifest.outputs = self.launch.outputs();
            committer.commit(&mut self.manifest)?;
        }
        Ok(())
    }

    fn commit(&mut self, ending: Option<Ending>) -> Result<()> {
        let (manifest, mut staged) = (&mut self.manifest, BTreeMap::<_, Vec<_>>::new());
        (manifest.parts, manifest.counts) = (BTreeMap::new(), self.earlier_counts.clone());
        for NodeCut { node, counts, part } in self.cuts.drain(..) {
            let id = &self.launch.plan.nodes[node].id;
            manifest.counts.entry(id.clone()).or_default().add(&counts);
            match part {
                Some(Part::Staged(files)) => staged.entry(id).or_default().extend(files),
                Some(part) => manifest.parts.entry(id.clone()).or_default().push(part),
                None => {}
            }
        }
        if let Some(committer) = &mut self.committer {
            let outlets = self
                .launch
                .outlets
                .iter()
                .map(|(id, outlet)| (id, outlet, staged.remove(id).unwrap_or_default()));
            let outlets: Vec<_> = outlets.collect();
            manifest.outputs.clear();
            for (id, outlet, files) in &outlets {
                manifest
                    .outputs
                    .entry((*id).clone())
                    .or_insert(outlet.output())
                    .waiting
                    .extend(files.iter().cloned());
            }
            (manifest.next_epoch, manifest.finished) =
                (self.pacemaker.epoch(), ending == Some(Ending::Finished));
            manifest.taken = Some(self.launch.clock.now());
            committer.commit(manifest)?;
            outlets.iter().for_each(|(_, outlet, files)| outlet.enqueue(files));
            for (id, source) in self.launch.plan.sources() {
                let parts = manifest.parts.get(id).map_or(&[][..], Vec::as_slice);
                guarded(|| source.on_checkpoint(parts)).map_err(|error| error.in_operator(id))?;
            }
            committer.remove_old(false)?;
        }
        self.ending = ending;
        Ok(())
    }

    fn note_index(&mut self, node: usize, tenths: usize) {
        if tenths >= INDEX_LIMIT_TENTHS && self.settings.limits_keys {
            self.overfull = Some(node);
        } else if tenths >= INDEX_WARNING_TENTHS && !std::mem::replace(&mut self.warned, true) {
            let id = &self.launch.plan.nodes[node].id;
            (self.settings.notify)(&format!(
                "`{id}` has two thirds of the keys, or items in their lists and maps, that the memory budget \
                 can index. At the limit the job will stop; more memory, or forgetting state sooner, avoids that."
            ));
        }
    }
}
