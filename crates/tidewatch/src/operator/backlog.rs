//! Input that a checkpoint could not wait for, as it is stored and shared out again.

use std::collections::VecDeque;
use std::ops::Range;

use crate::codec::Data;
use crate::element::{Element, Keyed, Mark};
use crate::error::Result;
use crate::key::Key;
use crate::storage::Files;
use crate::storage::snapshot::KeyedPart;
use crate::time::EventTime;

pub(super) type Backlog<K, T> = VecDeque<Element<Keyed<K, T>>>;

/// The input still to handle for some key groups, starting from the lowest watermark of the parts that had them.
///
/// Those workers had come to different points in one sequence of watermarks. Each record keeps its place after the
/// watermark that it came behind, so it meets the same timers and is late or not just as it would have been.
pub(super) fn restore<K: Key, T: Data>(
    files: &Files,
    parts: &[&KeyedPart],
    groups: &Range<usize>,
) -> Result<Backlog<K, T>> {
    let (mut placed, mut latest) = (Vec::new(), None);
    for part in parts {
        let mut watermark = part.watermark;
        placed.push((watermark, Element::Mark(Mark::Watermark(watermark))));
        for element in part
            .backlog
            .as_ref()
            .map(|file| files.decode::<Backlog<K, T>>(file))
            .transpose()?
            .into_iter()
            .flatten()
        {
            match element {
                Element::Mark(Mark::Watermark(next)) => watermark = watermark.max(next),
                Element::Mark(Mark::End { latest: theirs }) => latest = latest.max(Some(theirs)),
                _ => {}
            }
            match &element {
                Element::Record(_, keyed) if groups.contains(&keyed.hash.group()) => {
                    placed.push((watermark, element))
                }
                Element::Mark(Mark::Watermark(_) | Mark::Proven(_)) => placed.push((watermark, element)),
                _ => {}
            }
        }
    }
    placed.sort_by_key(|(watermark, element)| (*watermark, matches!(element, Element::Record(..))));
    // The senders say again if time has run on, and say nothing if it has not.
    let ran_on = parts.iter().any(|part| part.proven.is_some())
        || placed.iter().any(|(_, element)| matches!(element, Element::Mark(Mark::Proven(_))));
    placed.extend(ran_on.then_some((EventTime::MAX, Element::Mark(Mark::Proven(EventTime::MAX)))));
    let end = latest.map(|latest: EventTime| Element::Mark(Mark::End { latest }));
    Ok(placed.into_iter().map(|(_, element)| element).chain(end).collect())
}
