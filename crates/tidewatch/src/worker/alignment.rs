//! What one worker has heard of how far each source has come on every worker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::plan::{Plan, Role};
use crate::time::EventTime;
use crate::time::watermark::{Others, Progress};

/// One worker's share of a source.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceProgress {
    /// The lowest watermark among its partitions that have a backlog.
    pub(super) pace: EventTime,
    pub(super) progress: Progress,
}

/// What a source's task is to go by.
#[derive(Clone, Copy)]
pub(crate) struct Guidance {
    /// The lowest pace among all the sources whose records meet its own.
    pub(super) slowest: EventTime,
    /// What its partitions go by, if it is live.
    pub(super) others: Others,
}

/// By source node, and then by worker.
pub(super) struct WatermarkAlignment(BTreeMap<usize, Vec<SourceProgress>>);

impl WatermarkAlignment {
    pub(super) fn new(plan: &Plan) -> Self {
        let unknown = SourceProgress { pace: EventTime::MIN, progress: Progress::UNKNOWN };
        let sources =
            plan.nodes.iter().enumerate().filter(|(_, node)| matches!(node.role, Role::Source { .. }));
        Self(sources.map(|(index, _)| (index, vec![unknown; plan.widths[index]])).collect())
    }

    pub(super) fn sources_on(&self, worker: usize) -> impl Iterator<Item = usize> {
        self.0.iter().filter(move |(_, workers)| worker < workers.len()).map(|(&node, _)| node)
    }

    /// Returns whether that is news.
    pub(super) fn note(&mut self, node: usize, worker: usize, standing: SourceProgress) -> bool {
        let known = self.0.get_mut(&node).and_then(|workers| workers.get_mut(worker));
        known.is_some_and(|known| std::mem::replace(known, standing) != standing)
    }

    /// `None` if the node is no source.
    pub(super) fn guidance(&self, plan: &Plan, node: usize) -> Option<Guidance> {
        let of_source =
            |workers: &Vec<SourceProgress>| workers.iter().map(|it| it.progress).reduce(Progress::merge);
        let own = of_source(self.0.get(&node)?)?;
        let together =
            self.0.iter().filter(|(other, _)| plan.keeps_pace(node, **other)).map(|(_, workers)| workers);
        Some(Guidance {
            slowest: together
                .clone()
                .flatten()
                .map(|standing| standing.pace)
                .fold(EventTime::MAX, EventTime::min),
            others: Others::of(own, together.filter_map(of_source)),
        })
    }
}
