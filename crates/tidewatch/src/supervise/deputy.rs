//! Stands in for the supervisor in a cluster's other processes: it makes their files durable, and publishes their own output.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::launching::{self, Heirs};
use super::{Press, Settings};
use crate::checkpoint::{Manifest, Output};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::report::Report;
use crate::storage::FileRef;
use crate::task::{NodeCut, Plan};

pub(crate) struct Deputy {
    pub(crate) press: Press,
    /// The last that process 0 has told of.
    pub(crate) manifest: Manifest,
    /// Its files.
    durable: BTreeSet<String>,
    /// By sink: the last of those that this process is to publish.
    last_files: BTreeMap<String, FileRef>,
}

impl Deputy {
    pub(crate) fn new(
        plan: &Arc<Plan>,
        settings: &Settings,
        clock: Arc<dyn Clock>,
        manifest: Manifest,
    ) -> Result<(Self, Heirs), Error> {
        let (press, heirs) = launching::prepare(plan, settings, clock, &manifest)?;
        let last_files = heirs
            .iter()
            .filter_map(|(sink, it)| Some((sink.clone(), it.output.waiting.back()?.clone())))
            .collect();
        Ok((Self { press, durable: manifest.file_names(), manifest, last_files }, heirs))
    }

    /// Must come before process 0 hears of the cuts.
    pub(crate) fn secure(&self, cuts: &[NodeCut]) -> Result<()> {
        let files = cuts.iter().flat_map(|cut| &cut.part).flat_map(|part| part.files());
        let names =
            BTreeSet::from_iter(files.map(|file| &file.name).filter(|name| !self.durable.contains(*name)));
        self.press.launch.space.files.sync_own(names.into_iter())
    }

    /// How far this process has got with its own files.
    pub(crate) fn published(&self) -> BTreeMap<String, Output> {
        self.press.outlets().map(|(sink, outlet)| (sink.to_owned(), outlet.output())).collect()
    }

    pub(crate) fn on_commit(&mut self, manifest: Manifest) -> Result<(), Error> {
        let (launch, files) = (&self.press.launch, &self.press.launch.space.files);
        if let Some(folder) = self.press.folder.as_ref().filter(|_| files.generation() != manifest.generation)
        {
            if !folder.has_claim(manifest.generation)? {
                let path = folder.path.display();
                return Err(Error::mismatch(format!(
                    "{path} is only a copy of process 0's state. All must share one folder"
                )));
            }
            files.set_generation(manifest.generation);
        }
        for (sink, outlet) in &launch.outlets {
            if !outlet.has_target() {
                manifest.outputs.get(sink).inspect(|shared| outlet.copy(shared));
            } else if let Some(own) = manifest.output_of(sink, launch.plan.layout.process) {
                outlet.note_committed(own);
                self.last_files.extend(own.waiting.back().map(|last| (sink.clone(), last.clone())));
            }
        }
        (self.durable, self.manifest) = (manifest.file_names(), manifest);
        files.forget_all_but(&self.durable);
        Ok(())
    }

    /// Ends a run that is over, once the press has stopped.
    pub(crate) fn close(self) -> Result<Report, Error> {
        let finished = self.manifest.finished && !self.press.has_unpublished_output();
        self.press.close(finished)?;
        if let Some(folder) = self.press.folder.as_ref().filter(|_| finished) {
            self.last_files.values().try_for_each(|last| folder.leave_receipt(last))?;
        }
        super::tell_sources(&self.press.launch.plan, &self.manifest)?;
        Ok(Report { operators: self.manifest.counts, stopped: !finished })
    }
}
