//! Reads the records that wait in an operator's reorder buffer or in-flight buffer from its files.

use std::ops::ControlFlow;

use memchr::memmem::Finder;
use rmpv::Value;
use serde::{Deserialize, Serialize};

use crate::codec::{self, Json};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::{HeldRecord, RunRef};
use crate::state::storage::{FileRef, Files, read_chunk};
use crate::time::EventTime;
use crate::time::element::{Element, Keyed};

const CHUNK_BYTES: usize = 16 << 10;

/// A buffered record, which has reached its operator but not yet its function.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeldView {
    /// The record's key.
    pub key: Json,
    /// The record's timestamp.
    pub time: EventTime,
    /// The record.
    pub record: Json,
}

impl HeldView {
    pub(crate) fn of<K: Serialize, T: Serialize>(time: EventTime, keyed: &Keyed<K, T>) -> Result<Self> {
        Ok(Self { key: Json::of_typed(&keyed.key)?, time, record: Json::of_typed(&keyed.record)? })
    }
}

/// The hashes of the keys whose records are looked for; `None` for all.
type KeyFilter<'a> = Option<&'a [KeyHash]>;

/// Calls `visit` with the wanted records of each chunk of the reorder buffer's spilled runs, until it breaks.
pub(crate) fn read_runs(
    files: &Files,
    runs: &[RunRef],
    wanted: KeyFilter,
    mut visit: impl FnMut(Vec<HeldView>) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let needle = |hash| Ok(Finder::new(&codec::encode(hash)?).into_owned());
    let needles: Vec<_> = wanted.into_iter().flatten().map(needle).collect::<Result<_>>()?;
    for RunRef { file, groups, cursor } in runs {
        let mut next = Some(*cursor);
        while let Some(cursor) = next {
            let (chunk, mut found);
            ((chunk, next), found) = (read_chunk(files, file, cursor, CHUNK_BYTES)?, Vec::new());
            // Searching the bytes is far quicker than decoding them.
            let may_have = wanted.is_none() || needles.iter().any(|needle| needle.find(&chunk).is_some());
            let mut rest = if may_have { &chunk[..] } else { &[] };
            while !rest.is_empty() {
                let (at_ms, _, hash, key, record): HeldRecord<Value, Value> = codec::decode_next(&mut rest)?;
                if groups.contains(&hash.group()) && wanted.is_none_or(|wanted| wanted.contains(&hash)) {
                    let time = EventTime::from_unix_millis(at_ms);
                    found.push(HeldView::of(time, &Keyed { hash, key, record })?);
                }
            }
            if visit(found)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// Reads the wanted records from the in-flight buffer of an unaligned checkpoint.
pub(crate) fn read_in_flight(files: &Files, backlog: &FileRef, wanted: KeyFilter) -> Result<Vec<HeldView>> {
    let elements: Vec<Element<Keyed<Value, Value>>> = files.decode(backlog)?;
    let view = |element: &Element<Keyed<_, _>>| match element {
        Element::Record(time, keyed) if wanted.is_none_or(|wanted| wanted.contains(&keyed.hash)) => {
            Some(HeldView::of(*time, keyed))
        }
        _ => None,
    };
    elements.iter().filter_map(view).collect()
}
