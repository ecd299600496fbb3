//! Working hours as ranges of instants, so that counting time needs no time zone arithmetic.
//!
//! An instant counts if its local time is within the hours. So an hour that the clocks repeat counts twice, and one that they
//! skip doesn't count. The ranges are worked out when they are first needed, a chunk of about a year at a time.

use std::ops::Range;
use std::sync::OnceLock;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tidewatch::EventTime;

use super::{Holidays, WeeklyHours};

const DAY_MS: i64 = 86_400_000;
const CHUNK_BITS: u32 = 35;
/// A chunk is indexed in slots of about five hours.
const SLOT_BITS: u32 = 24;
/// From about the year 0 to about 9990. No time counts outside these.
const CHUNKS: Range<i64> = -1_800..7_365;

pub(super) struct WorkingPeriods {
    hours: WeeklyHours,
    holidays: Holidays,
    zone: TimeZone,
    chunks: Box<[OnceLock<Box<Chunk>>]>,
}

struct Chunk {
    periods: Box<[Period]>,
    /// For each slot, the first period that ends after its start. A binary search would cost as much as parsing the record.
    first_in_slot: Box<[u32]>,
}

/// In Unix milliseconds.
struct Period {
    start: i64,
    end: i64,
    /// The counted time from the start of its chunk to its end.
    counted: i64,
}

impl WorkingPeriods {
    pub(super) fn new(hours: WeeklyHours, holidays: Holidays, zone: TimeZone) -> Self {
        Self { hours, holidays, zone, chunks: CHUNKS.map(|_| OnceLock::new()).collect() }
    }

    pub(super) fn add(&self, from: EventTime, length: Duration) -> EventTime {
        if length.is_zero() {
            return from;
        }
        let (first, index, before) = self.locate(from);
        let mut wanted = before.saturating_add(length.as_millis().try_into().unwrap_or(i64::MAX));
        // A limit often runs out in the period in which it begins, or in the next.
        let near = self.chunk(first).periods[index..].iter().take(2).find(|it| it.counted >= wanted);
        for periods in (first..CHUNKS.end).map(|chunk| &self.chunk(chunk).periods) {
            match near.or_else(|| periods.get(periods.partition_point(|it| it.counted < wanted))) {
                Some(period) => return EventTime::from_unix_millis(period.end - (period.counted - wanted)),
                None => wanted -= total(periods),
            }
        }
        EventTime::MAX
    }

    pub(super) fn between(&self, from: EventTime, to: EventTime) -> Duration {
        let ((first, _, before), (last, _, after)) = (self.locate(from), self.locate(to.max(from)));
        let whole_chunks: i64 = (first..last).map(|chunk| total(&self.chunk(chunk).periods)).sum();
        Duration::from_millis((whole_chunks + after - before).unsigned_abs())
    }

    /// An instant's chunk, the first period in that which ends after it, and the counted time from the chunk's start.
    #[inline]
    fn locate(&self, time: EventTime) -> (i64, usize, i64) {
        let time = time.unix_millis().clamp(CHUNKS.start << CHUNK_BITS, (CHUNKS.end << CHUNK_BITS) - 1);
        let Chunk { periods, first_in_slot } = self.chunk(time >> CHUNK_BITS);
        let first = first_in_slot[(time.rem_euclid(1 << CHUNK_BITS) >> SLOT_BITS) as usize] as usize;
        let index = first + periods[first..].iter().take_while(|it| it.end <= time).count();
        let counted = periods
            .get(index)
            .map_or_else(|| total(periods), |it| it.counted - (it.end - time.max(it.start)));
        (time >> CHUNK_BITS, index, counted)
    }

    #[inline]
    fn chunk(&self, chunk: i64) -> &Chunk {
        self.chunks[(chunk - CHUNKS.start) as usize].get_or_init(|| {
            let span = chunk << CHUNK_BITS..(chunk + 1) << CHUNK_BITS;
            let periods = self.periods_in(span.clone());
            let first_after = |start| periods.partition_point(|it| it.end <= start) as u32;
            Box::new(Chunk {
                first_in_slot: span.step_by(1 << SLOT_BITS).map(first_after).collect(),
                periods,
            })
        })
    }

    #[cold]
    fn periods_in(&self, chunk: Range<i64>) -> Box<[Period]> {
        let timestamp = |millis| Timestamp::from_millisecond(millis).unwrap_or_default();
        let changes = self.zone.following(timestamp(chunk.start)).map(|it| it.timestamp().as_millisecond());
        let (mut ranges, mut from) = (Vec::new(), chunk.start);
        for to in changes.take_while(|&change| change < chunk.end).chain([chunk.end]) {
            let offset = i64::from(self.zone.to_offset(timestamp(from)).seconds()) * 1000;
            // The day before may have a night shift.
            for day in (from + offset).div_euclid(DAY_MS) - 1..=(to + offset).div_euclid(DAY_MS) {
                let date = Date::constant(1970, 1, 1).saturating_add(SignedDuration::from_hours(day * 24));
                let usual = &self.hours.days[date.weekday().to_monday_zero_offset() as usize];
                let instant = |minutes| (day * DAY_MS + i64::from(minutes) * 60_000 - offset).clamp(from, to);
                ranges.extend(
                    self.holidays
                        .0
                        .get(&date)
                        .unwrap_or(usual)
                        .iter()
                        .map(|it| (instant(it.start), instant(it.end))),
                );
            }
            from = to;
        }
        ranges.sort_unstable();
        let mut periods = Vec::<Period>::new();
        for (start, end) in ranges {
            // Shifts may overlap.
            let start = periods.last().map_or(start, |last| start.max(last.end));
            if start < end {
                periods.push(Period { start, end, counted: total(&periods) + end - start });
            }
        }
        periods.into()
    }
}

fn total(periods: &[Period]) -> i64 {
    periods.last().map_or(0, |last| last.counted)
}
