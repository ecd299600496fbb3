//! Stands in for the supervisor in a cluster's other processes: it makes their files durable, and publishes their own output.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::checkpoint::{Manifest, Output};
use crate::commit::{OutputReassignments, SinkCommitter};
use crate::coordinator::{ProcessSetup, Settings, prepare, tell_sources};
use crate::error::{Error, Result};
use crate::report::Report;
use crate::state::storage::FileRef;
use crate::time::Clock;
use crate::worker::{CheckpointAck, JobContext, Plan};

pub(crate) struct Follower {
    pub(crate) job: Arc<JobContext>,
    pub(crate) committer: SinkCommitter,
    /// The last that process 0 has told of.
    pub(crate) manifest: Manifest,
    /// Its files.
    durable: BTreeSet<String>,
    /// By sink: the last of those that this process is to publish.
    last_files: BTreeMap<String, FileRef>,
}

impl Follower {
    pub(crate) fn new(
        plan: &Arc<Plan>,
        settings: &Settings,
        clock: Arc<dyn Clock>,
        manifest: Manifest,
    ) -> Result<(Self, OutputReassignments), Error> {
        let ProcessSetup { job, committer, reassignments } = prepare(plan, settings, clock, &manifest)?;
        let last_files = reassignments
            .iter()
            .filter_map(|(sink, it)| Some((sink.clone(), it.output.waiting.back()?.clone())))
            .collect();
        Ok((Self { job, committer, durable: manifest.file_names(), manifest, last_files }, reassignments))
    }

    /// Must come before process 0 hears of the cuts.
    pub(crate) fn secure(&self, cuts: &[CheckpointAck]) -> Result<()> {
        let files = cuts.iter().flat_map(|cut| &cut.part).flat_map(|part| part.files());
        let names =
            BTreeSet::from_iter(files.map(|file| &file.name).filter(|name| !self.durable.contains(*name)));
        self.job.space.files.sync_own(names.into_iter())
    }

    /// How far this process has got with its own files.
    pub(crate) fn published(&self) -> BTreeMap<String, Output> {
        self.committer.queues().map(|(sink, queue)| (sink.to_owned(), queue.output())).collect()
    }

    pub(crate) fn on_commit(&mut self, manifest: Manifest) -> Result<(), Error> {
        let (job, files) = (&self.job, &self.job.space.files);
        if let Some(folder) =
            self.committer.folder.as_ref().filter(|_| files.generation() != manifest.generation)
        {
            if !folder.has_claim(manifest.generation)? {
                let path = folder.path.display();
                return Err(Error::mismatch(format!(
                    "{path} is only a copy of process 0's state. All must share one folder"
                )));
            }
            files.set_generation(manifest.generation);
        }
        for (sink, queue) in &job.queues {
            if !queue.has_target() {
                manifest.outputs.get(sink).inspect(|shared| queue.copy(shared));
            } else if let Some(own) = manifest.output_of(sink, job.plan.layout.process) {
                queue.note_committed(own);
                self.last_files.extend(own.waiting.back().map(|last| (sink.clone(), last.clone())));
            }
        }
        (self.durable, self.manifest) = (manifest.file_names(), manifest);
        files.forget_all_but(&self.durable);
        Ok(())
    }

    /// Ends a run that is over, once the press has stopped.
    pub(crate) fn close(self) -> Result<Report, Error> {
        let finished = self.manifest.finished && !self.committer.has_unpublished_output();
        self.committer.close(finished)?;
        if let Some(folder) = self.committer.folder.as_ref().filter(|_| finished) {
            self.last_files.values().try_for_each(|last| folder.leave_receipt(last))?;
        }
        tell_sources(&self.job.plan, &self.manifest)?;
        Ok(Report { operators: self.manifest.counts, stopped: !finished })
    }
}
