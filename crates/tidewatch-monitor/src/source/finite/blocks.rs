//! A source that reads a catalog's blocks in order of their earliest time, and so has exact watermarks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Result};

use crate::decode::{BlockDecoder, Decoded, RecordCounts};
use crate::input::{BlockReader, Progress};
use crate::prescan::{Catalog, Input};
use crate::spec::RuleOptions;
use crate::watch::ExtractConfig;

/// Assigns blocks to partitions round-robin. The blocks are sorted by their earliest time, so the earliest time of a
/// partition's next block is an exact watermark.
#[derive(Clone)]
pub(crate) struct BlockSource {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) config: ExtractConfig,
    pub(crate) partitions: usize,
    pub(crate) rule: RuleOptions,
    /// For history, where its records end. Otherwise the end of time, since the rule knows where its clock stops.
    pub(crate) last_watermark: EventTime,
    /// Whether the job has no state and no page.
    pub(crate) is_unobserved: bool,
    /// Indexes of the blocks that may hold a rejected end with no time. They are searched for those before any block is
    /// read.
    pub(crate) with_untimed_ends: Arc<[usize]>,
    /// The latest position of each partition, for the summary. Those of other processes come from checkpoints.
    pub(crate) positions: Arc<Mutex<BTreeMap<usize, BlockPosition>>>,
    pub(crate) progress: Arc<Progress>,
}

/// A partition's position. Checkpoints store it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BlockPosition {
    /// An index into the catalog's blocks.
    next_block: usize,
    /// How many of its share of the blocks with untimed ends the partition has searched.
    #[serde(default)]
    searched: usize,
    /// What became of the records read so far, by input.
    #[serde(rename = "tallies")]
    counts_by_input: BTreeMap<usize, RecordCounts>,
}

impl BlockSource {
    fn positions(&self) -> MutexGuard<'_, BTreeMap<usize, BlockPosition>> {
        self.positions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The counts of each input, summed over the partitions.
    pub(crate) fn counts_by_input(&self) -> Vec<RecordCounts> {
        let mut totals = vec![RecordCounts::default(); self.catalog.inputs.len()];
        for (&input, counts) in self.positions().values().flat_map(|position| &position.counts_by_input) {
            totals.get_mut(input).into_iter().for_each(|total| total.merge(counts));
        }
        totals
    }
}

impl Source for BlockSource {
    type Record = Decoded;
    type Position = BlockPosition;
    type Reader = PartitionReader;

    fn partitions(&self) -> Result<usize> {
        Ok(self.partitions)
    }

    fn display_name(&self, partition: usize) -> Option<String> {
        let files = match &self.catalog.inputs[..] {
            [only] => only.file.name.to_string(),
            all => format!("{} files", all.len()),
        };
        Some(part_of(&files, partition, self.partitions))
    }

    fn open(&self, partition: usize, after: Option<BlockPosition>) -> Result<PartitionReader> {
        let position = after.unwrap_or(BlockPosition { next_block: partition, ..BlockPosition::default() });
        if position.counts_by_input.keys().any(|&input| input >= self.catalog.inputs.len()) {
            return Err("the checkpoint has read more inputs than the job has".into());
        }
        let done =
            self.catalog.blocks.iter().take(position.next_block).skip(partition).step_by(self.partitions);
        done.for_each(|block| self.progress.add(block.location.length));
        self.positions().insert(partition, position.clone());
        let blocks = BlockReader::default();
        let decoder = BlockDecoder::new(&self.config, &self.rule, self.is_unobserved);
        Ok(PartitionReader { source: self.clone(), partition, position, blocks, decoder })
    }

    fn on_checkpoint(&self, positions: Vec<(usize, BlockPosition)>) {
        let mut known = self.positions();
        for (partition, position) in positions {
            if known.get(&partition).is_none_or(|known| known.next_block < position.next_block) {
                known.insert(partition, position);
            }
        }
    }
}

/// Names one of the partitions among which an input's blocks are shared out.
pub(crate) fn part_of(input: &str, partition: usize, partitions: usize) -> String {
    if partitions == 1 {
        input.to_owned()
    } else {
        format!("{input} (part {} of {partitions})", partition + 1)
    }
}

pub(crate) struct PartitionReader {
    source: BlockSource,
    partition: usize,
    position: BlockPosition,
    blocks: BlockReader,
    decoder: BlockDecoder,
}

impl SourceReader for PartitionReader {
    type Record = Decoded;
    type Position = BlockPosition;

    fn read(&mut self, out: &mut SourceOutput<Decoded>) -> Result<ReadStatus> {
        let BlockSource { catalog, partitions, progress, with_untimed_ends, .. } = &self.source;
        let next_search = self.position.searched.saturating_mul(*partitions).saturating_add(self.partition);
        if let Some(&index) = with_untimed_ends.get(next_search) {
            let block = &catalog.blocks[index];
            let bytes = catalog.read(block, &mut self.blocks)?;
            self.decoder.emit_untimed(
                &catalog.inputs[block.input].layout,
                bytes,
                self.source.last_watermark,
                out,
            );
            self.position.searched += 1;
            return Ok(ReadStatus::More);
        }
        if let Some(block) = catalog.blocks.get(self.position.next_block) {
            let bytes = catalog.read(block, &mut self.blocks)?;
            let Input { file, layout, .. } = &catalog.inputs[block.input];
            let counts = self.decoder.decode(&file.name, layout, block, bytes, out)?;
            let total = self.position.counts_by_input.entry(block.input).or_default();
            total.merge(&counts);
            progress.add(block.location.length);
            self.position.next_block += partitions;
            let mut positions = self.source.positions();
            let shown = positions.entry(self.partition).or_default();
            shown.next_block = self.position.next_block;
            shown.counts_by_input.insert(block.input, *total);
        }
        let next = catalog.blocks.get(self.position.next_block);
        let watermark = next.map_or(EventTime::MAX, |block| block.earliest.just_before());
        out.advance_watermark(watermark.min(self.source.last_watermark));
        Ok(if next.is_some() { ReadStatus::More } else { ReadStatus::Ended })
    }

    fn position(&self) -> BlockPosition {
        self.position.clone()
    }
}
