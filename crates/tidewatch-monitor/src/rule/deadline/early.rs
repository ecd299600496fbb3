//! Stores the ends and cancels that wait for a start.
//!
//! A key's value is written whole whenever it changes, so it holds only the oldest few. The later ones are in a map
//! state, of which a checkpoint writes only what has changed.

use std::collections::VecDeque;

use compact_str::CompactString;
use tidewatch::{EventTime, KeyedContext, MapState, Result, States, ValueState};

use super::case::{Case, Closing};
use crate::outcome::Line;

/// The map has records only while the value has this many.
const MOST_IN_VALUE: usize = 32;
/// Keyed by time, and then by a number that keeps the records of one instant in their order of arrival.
const LATER: MapState<(u64, u64), Closing> = MapState::new("later early records");
/// How many records have been moved to the map, which gives each its number.
const MOVED: ValueState<u64> = ValueState::new("early records moved");
const MIDDLE: u64 = 1 << 63;

type Context<'a> = KeyedContext<'a, CompactString, Line>;

pub(super) fn declare(states: &mut States) {
    states.declare(&LATER).declare(&MOVED);
}

/// The newest record's time, unless it may be in the map.
pub(super) fn newest(records: &VecDeque<Closing>) -> Option<EventTime> {
    records.back().filter(|_| records.len() < MOST_IN_VALUE).map(|newest| newest.time)
}

/// Brings all of a key's early records into its value, for a callback that needs them all.
#[inline(always)]
pub(super) fn gather(case: &mut Option<Case>, cx: &Context) -> Result<()> {
    match case {
        Some(Case::Early(records)) if records.len() >= MOST_IN_VALUE => take_back(records, usize::MAX, cx),
        _ => Ok(()),
    }
}

/// Leaves just the oldest records in the value, after a callback has added one or taken one out.
#[inline(always)]
pub(super) fn rebalance(case: &mut Option<Case>, cx: &Context) -> Result<()> {
    match case {
        Some(Case::Early(records)) if records.len() > MOST_IN_VALUE => move_out(records, cx),
        Some(Case::Early(records)) if records.len() == MOST_IN_VALUE - 1 => take_back(records, 1, cx),
        _ => Ok(()),
    }
}

#[inline(never)]
fn move_out(records: &mut VecDeque<Closing>, cx: &Context) -> Result<()> {
    let mut moved = MOVED.get(cx)?.unwrap_or(0);
    for (from_end, record) in records.drain(MOST_IN_VALUE..).rev().enumerate() {
        moved += 1;
        // The record that has just come follows those of its instant in the map. Any other came before them.
        let has_just_come = from_end == 0 && record.time == cx.timestamp();
        let order = if has_just_come { MIDDLE + moved } else { MIDDLE - moved };
        LATER.insert(cx, &(record.time.unix_millis().cast_unsigned() ^ MIDDLE, order), &record)?;
    }
    MOVED.set(cx, &moved)
}

#[inline(never)]
fn take_back(records: &mut VecDeque<Closing>, most: usize, cx: &Context) -> Result<()> {
    for (key, record) in LATER.iter(cx)?.take(most) {
        records.push_back(record);
        LATER.remove(cx, &key)?;
    }
    if LATER.is_empty(cx)? { MOVED.clear(cx) } else { Ok(()) }
}
