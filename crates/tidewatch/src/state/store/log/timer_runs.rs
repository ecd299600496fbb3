//! When cold keys are due: a merge of the segments' sorted runs of timer refs. A run is read a chunk at a time, once
//! time has reached it, and its next few entries are read together.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::reads::ReadBuffer;
use super::{Log, Segment};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::{RunCursor, read_chunk};
use crate::state::store::segment::{self, EntryPos, TimerRef};
use crate::time::timer::TimerKind;

/// The fewest refs whose entries are looked up together.
const MIN_READ_AHEAD: usize = 4;

/// What is left of one segment's timer refs of one kind.
#[derive(Default)]
pub(super) struct TimerRun {
    /// The refs of the chunk that was read last, with the earliest at the end.
    timer_refs: Vec<TimerRef>,
    next_chunk: Option<RunCursor>,
    /// The entries of the first this many `timer_refs` have not been read ahead.
    unread: usize,
    pub(super) entries: ReadBuffer,
}

impl TimerRun {
    pub(super) fn starting_at(next_chunk: Option<RunCursor>) -> Self {
        Self { next_chunk, ..Self::default() }
    }

    fn head(&self) -> Option<(i64, KeyHash)> {
        self.timer_refs.last().map(|it| (it.at_ms, it.hash)).or(self.next_chunk.map(|it| (it.at_ms, it.hash)))
    }
}

/// The time and hash of the next ref in each run of one kind, with the segment's number.
#[derive(Default)]
pub(super) struct RunHeads(BinaryHeap<Reverse<((i64, KeyHash), usize)>>);

impl RunHeads {
    pub(super) fn add(&mut self, run: &TimerRun, segment: usize) {
        self.0.extend(run.head().map(|head| Reverse((head, segment))));
    }

    pub(super) fn remove(&mut self, segment: usize) {
        self.0.retain(|head| head.0.1 != segment);
    }
}

impl Log {
    /// A lower bound on the time and hash of every timer ref that has not been popped.
    #[inline]
    pub(in crate::state::store) fn next_timer_ref(&self, kind: TimerKind) -> Option<(i64, KeyHash)> {
        self.run_heads[kind as usize].0.peek().map(|head| head.0.0)
    }

    /// Moves on from `next_timer_ref`, and returns its hash if it is a ref whose entry may be live. `locate` gives the
    /// positions of the cold ones among some refs' keys.
    pub(in crate::state::store) fn pop_timer_ref(
        &mut self,
        kind: TimerKind,
        locate: &dyn Fn(&[TimerRef]) -> Vec<EntryPos>,
    ) -> Result<Option<KeyHash>> {
        let Some(&Reverse((head, number))) = self.run_heads[kind as usize].0.peek() else { return Ok(None) };
        let run = &self.segments[number].timer_runs[kind as usize];
        if run.timer_refs.len() == run.unread && run.unread > 0 {
            self.read_due_entries(kind, number, locate);
        }
        let Segment { timer_runs, dead, .. } = &mut self.segments[number];
        let popped = timer_runs[kind as usize].timer_refs.pop();
        let live = popped.filter(|it| !dead.contains(it.ordinal as usize));
        if popped.is_none() {
            self.read_timer_refs(kind, number, locate)?;
        }
        // A run stays for one turn after its last ref, whose entry is still to be taken from its buffer.
        let next = self.segments[number].timer_runs[kind as usize].head().or(popped.map(|_| head));
        match (self.run_heads[kind as usize].0.peek_mut(), next) {
            (Some(mut first), Some(next)) => first.0.0 = next,
            (first, _) => _ = first.map(PeekMut::pop),
        }
        Ok(live.map(|timer_ref| timer_ref.hash))
    }

    /// Reads a run's next chunk, or frees its memory if it has ended.
    fn read_timer_refs(
        &mut self,
        kind: TimerKind,
        number: usize,
        locate: &dyn Fn(&[TimerRef]) -> Vec<EntryPos>,
    ) -> Result<()> {
        let Segment { stored, dead, timer_runs, .. } = &mut self.segments[number];
        let run = &mut timer_runs[kind as usize];
        let Some(cursor) = run.next_chunk else {
            *run = TimerRun::default();
            return Ok(());
        };
        let chunk;
        (chunk, run.next_chunk) =
            read_chunk(&self.context.files, &stored.file, cursor, self.context.tuning.chunk_bytes)?;
        run.timer_refs.extend(segment::live_timer_refs(&chunk, stored, dead).rev());
        run.timer_refs.shrink_to_fit();
        run.unread = run.timer_refs.len();
        if self.predictor.wants_hints() {
            let mut positions = locate(&run.timer_refs);
            positions.sort_unstable();
            self.hint(&positions);
        }
        Ok(())
    }

    /// Reads ahead the entries of a run's next refs. All runs may be due at once, so they share the memory evenly.
    fn read_due_entries(
        &mut self,
        kind: TimerKind,
        number: usize,
        locate: &dyn Fn(&[TimerRef]) -> Vec<EntryPos>,
    ) {
        let bytes = self.read_ahead_bytes() / self.run_heads[kind as usize].0.len();
        let run = &mut self.segments[number].timer_runs[kind as usize];
        run.unread = run.unread.saturating_sub((bytes / self.predictor.likely_bytes()).max(MIN_READ_AHEAD));
        let (mut positions, mut entries) =
            (locate(&run.timer_refs[run.unread..]), std::mem::take(&mut run.entries));
        // The buffer goes with its segment, so it must hold no other's entries.
        positions.retain(|pos| pos.segment() == number);
        positions.sort_unstable();
        self.fill(&mut entries, &positions, bytes);
        self.segments[number].timer_runs[kind as usize].entries = entries;
    }
}
