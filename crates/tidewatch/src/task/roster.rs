//! What the supervisor needs of a source, whatever its types.

use crate::codec;
use crate::connector::Source;
use crate::error::Result;
use crate::snapshot::{Part, PartitionPart};

pub(crate) trait Roster: Send + Sync {
    fn is_live(&self) -> bool;

    /// What each partition is known by in a checkpoint.
    fn labels(&self) -> Result<Vec<String>>;

    fn on_checkpoint(&self, parts: &[Part]) -> Result<()>;
}

impl<S: Source> Roster for S {
    fn is_live(&self) -> bool {
        Source::is_live(self)
    }

    fn labels(&self) -> Result<Vec<String>> {
        Ok((0..self.partitions()?).map(|index| label_of(self, index)).collect())
    }

    fn on_checkpoint(&self, parts: &[Part]) -> Result<()> {
        let positions =
            PartitionPart::all_in(parts).map(|part| Ok((part.partition, codec::decode(&part.position)?)));
        Source::on_checkpoint(self, positions.collect::<Result<_>>()?);
        Ok(())
    }
}

pub(super) fn label_of(source: &impl Source, partition: usize) -> String {
    source.partition_name(partition).unwrap_or_else(|| partition.to_string())
}
