//! The in-flight buffer: input that an unaligned checkpoint stores unhandled, and that a restore redistributes.

use std::collections::VecDeque;
use std::ops::Range;

use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::state::storage::Files;
use crate::state::storage::snapshot::KeyedSnapshot;
use crate::time::EventTime;
use crate::time::element::{Element, Keyed, Marker};

pub(super) type InFlightBuffer<K, T> = VecDeque<Element<Keyed<K, T>>>;

/// Merges the stored input for `groups`, starting from the lowest watermark of the snapshots that had those key groups.
///
/// The snapshots' workers had reached different points in one sequence of watermarks. Each record stays after the
/// watermark that preceded it, so it meets the same timers, and is late or not, just as it would have been.
pub(super) fn restore<K: Key, T: Data>(
    files: &Files,
    parts: &[&KeyedSnapshot],
    groups: &Range<usize>,
) -> Result<InFlightBuffer<K, T>> {
    let (mut placed, mut latest) = (Vec::new(), None);
    for part in parts {
        let mut watermark = part.watermark;
        placed.push((watermark, Element::Marker(Marker::Watermark(watermark))));
        let Some(file) = &part.backlog else { continue };
        for element in files.decode::<InFlightBuffer<K, T>>(file)? {
            match &element {
                Element::Record(_, keyed) if groups.contains(&keyed.hash.group()) => {}
                Element::Marker(Marker::Proven(_)) => {}
                Element::Marker(Marker::Watermark(next)) => watermark = watermark.max(*next),
                Element::Marker(Marker::End { latest: theirs }) => {
                    latest = latest.max(Some(*theirs));
                    continue;
                }
                _ => continue,
            }
            placed.push((watermark, element));
        }
    }
    placed.sort_by_key(|(watermark, element)| (*watermark, matches!(element, Element::Record(..))));
    // Reset the proven time after the replay: upstream tasks send it again only if it is still behind the watermark.
    let had_proven = parts.iter().any(|part| part.proven.is_some())
        || placed.iter().any(|(_, element)| matches!(element, Element::Marker(Marker::Proven(_))));
    placed.extend(had_proven.then_some((EventTime::MAX, Element::Marker(Marker::Proven(EventTime::MAX)))));
    let end = latest.map(|latest: EventTime| Element::Marker(Marker::End { latest }));
    Ok(placed.into_iter().map(|(_, element)| element).chain(end).collect())
}
