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
/// From about the year 0 to about 9990. No time counts outside these.
const CHUNKS: Range<i64> = -1_800..7_365;

pub(super) struct WorkingPeriods {
    hours: WeeklyHours,
    holidays: Holidays,
    zone: TimeZone,
    chunks: Box<[OnceLock<Box<[Period]>>]>,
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
        let (first, before) = self.locate(from);
        let mut wanted = before.saturating_add(length.as_millis().try_into().unwrap_or(i64::MAX));
        for periods in (first..CHUNKS.end).map(|chunk| self.chunk(chunk)) {
            match periods.get(periods.partition_point(|it| it.counted < wanted)) {
                Some(period) => return EventTime::from_unix_millis(period.end - (period.counted - wanted)),
                None => wanted -= total(periods),
            }
        }
        EventTime::MAX
    }

    pub(super) fn between(&self, from: EventTime, to: EventTime) -> Duration {
        let ((first, before), (last, after)) = (self.locate(from), self.locate(to.max(from)));
        let whole_chunks: i64 = (first..last).map(|chunk| total(self.chunk(chunk))).sum();
        Duration::from_millis((whole_chunks + after - before).unsigned_abs())
    }

    /// An instant's chunk, and the counted time from the start of that.
    fn locate(&self, time: EventTime) -> (i64, i64) {
        let (time, chunk) =
            (time.unix_millis(), (time.unix_millis() >> CHUNK_BITS).clamp(CHUNKS.start, CHUNKS.end - 1));
        let periods = self.chunk(chunk);
        let next = periods.get(periods.partition_point(|it| it.end <= time));
        (chunk, next.map_or(total(periods), |it| it.counted - (it.end - time.max(it.start))))
    }

    #[inline]
    fn chunk(&self, chunk: i64) -> &[Period] {
        self.chunks[(chunk - CHUNKS.start) as usize]
            .get_or_init(|| self.periods_in(chunk << CHUNK_BITS..(chunk + 1) << CHUNK_BITS))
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
