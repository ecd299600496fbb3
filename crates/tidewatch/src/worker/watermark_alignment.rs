//! Watermark alignment: each worker's view of how far each source has come on every worker. A partition that runs far
//! ahead of the slowest is paused, since its records would only pile up in state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::plan::{Plan, Role};
use crate::time::EventTime;
use crate::time::watermark::{CombinedProgress, LiveProgress};

/// How far one worker has come with its partitions of a source.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceProgress {
    /// The lowest watermark among the partitions that have a backlog.
    pub(super) watermark: EventTime,
    pub(super) progress: LiveProgress,
}

/// What a source's task needs to know of the other workers and sources.
#[derive(Clone, Copy)]
pub(crate) struct Alignment {
    /// The lowest backlog watermark of all the sources that feed the same keyed operators.
    pub(super) slowest: EventTime,
    /// For a live source: how far the other partitions have come, which moves the clocks of its quiet ones.
    pub(super) others: CombinedProgress,
}

/// The progress of every source, by node and then by worker.
pub(super) struct WatermarkAlignment(BTreeMap<usize, Vec<SourceProgress>>);

impl WatermarkAlignment {
    pub(super) fn new(plan: &Plan) -> Self {
        let unknown = SourceProgress { watermark: EventTime::MIN, progress: LiveProgress::UNKNOWN };
        let sources =
            plan.nodes.iter().enumerate().filter(|(_, node)| matches!(node.role, Role::Source { .. }));
        Self(sources.map(|(index, _)| (index, vec![unknown; plan.widths[index]])).collect())
    }

    pub(super) fn sources_on(&self, worker: usize) -> impl Iterator<Item = usize> {
        self.0.iter().filter(move |(_, workers)| worker < workers.len()).map(|(&node, _)| node)
    }

    /// Records a worker's progress, and returns whether it has changed.
    pub(super) fn note(&mut self, node: usize, worker: usize, progress: SourceProgress) -> bool {
        let known = self.0.get_mut(&node).and_then(|workers| workers.get_mut(worker));
        known.is_some_and(|known| std::mem::replace(known, progress) != progress)
    }

    /// `None` if the node is not a source.
    pub(super) fn alignment_for(&self, plan: &Plan, node: usize) -> Option<Alignment> {
        let of_source =
            |workers: &Vec<SourceProgress>| workers.iter().map(|it| it.progress).reduce(LiveProgress::merge);
        let own = of_source(self.0.get(&node)?)?;
        let together =
            self.0.iter().filter(|(other, _)| plan.are_aligned(node, **other)).map(|(_, workers)| workers);
        let watermarks = together.clone().flatten().map(|progress| progress.watermark);
        let slowest = watermarks.fold(EventTime::MAX, EventTime::min);
        Some(Alignment { slowest, others: CombinedProgress::of(own, together.filter_map(of_source)) })
    }
}
