//! Finds a block's range of times by searching for the time fields, which is much cheaper than parsing its records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::trim;
use tidewatch_formats::time::{
    DateOrderDetector, ParsedTime, TimeError, TimeParser, YearlessDays, is_null, is_zero,
};
use tidewatch_formats::{FieldId, Layout, Parser, Peeked};

use crate::decode::{Block, LineCounter, Part};
use crate::error::{Error, Result};
use crate::infer::DueTimes;
use crate::input::BlockLocation;
use crate::watch::{ExtractConfig, Formats, Predicate};

const DAY_MS: i64 = 86_400_000;

/// A bit for each field. The selection numbers its time fields among the first few.
type FieldSet = u64;

fn bit(field: FieldId) -> FieldSet {
    1 << (field % FieldSet::BITS as usize)
}

/// What a scan has found: the blocks, and what their times show about how to read them.
#[derive(Default)]
pub(super) struct PrescanFindings {
    pub(super) blocks: Vec<Block>,
    pub(super) dates: DateOrderDetector,
    /// The days of the year seen in times with no year, by input.
    pub(super) days: BTreeMap<usize, YearlessDays>,
    pub(super) dues: DueTimes,
}

impl PrescanFindings {
    pub(super) fn merge(mut self, other: Self) -> Self {
        self.blocks.extend(other.blocks);
        self.dates.merge(other.dates);
        other.days.iter().for_each(|(&input, days)| self.days.entry(input).or_default().merge(days));
        self.dues.merge(other.dues);
        self
    }
}

pub(super) struct SpanFinder {
    formats: Arc<Formats>,
    parser: Parser,
    times: TimeParser,
    /// The time fields, and the due field, whose dates can show the order of day and month too.
    fields: Vec<FieldId>,
    due: Option<FieldId>,
    /// The due field, unless it is also an event's time.
    only_due: Option<FieldId>,
    /// The fields in which 0 is the Unix epoch. In the others it means empty, and must not make a block look ancient.
    zero_is_a_time: Vec<FieldId>,
    /// The fields that ends and cancels take their time from.
    closing_times: FieldSet,
    seen: Vec<EventTime>,
    pub(super) found: PrescanFindings,
}

impl SpanFinder {
    pub(super) fn new(ExtractConfig { formats, times, .. }: &ExtractConfig) -> Self {
        let selection = &formats.selection;
        let mut fields = selection.time_fields();
        let only_due = selection.due.filter(|due| !fields.contains(due));
        fields.extend(only_due);
        let first_time = selection.events.first().map(|event| event.time);
        Self {
            formats: Arc::clone(formats),
            parser: Parser::new(Arc::clone(&formats.schema)),
            closing_times: selection.closing_events().fold(0, |set, event| set | bit(event.time)),
            times: times.clone(),
            fields,
            due: selection.due,
            only_due,
            zero_is_a_time: first_time.into_iter().chain(selection.time).collect(),
            seen: Vec::new(),
            found: PrescanFindings::default(),
        }
    }

    /// Adds the `number`th block of an input to `found`. Its range covers the records that will be skipped or rejected
    /// too.
    pub(super) fn add_block(
        &mut self,
        (input, name, layout): (usize, &str, &Layout),
        location: BlockLocation,
        number: u64,
        first_line: u64,
        block: &[u8],
    ) -> Result<()> {
        self.times.year_window = layout.year_window;
        self.seen.clear();
        // A resumed job must find the same range, whichever blocks this thread has had before.
        self.parser.reset_peeks();
        let mut may_have_untimed_end = false;
        for frame in layout.framing.records(block) {
            let (record, mut has_text) = (&block[frame.record.clone()], false);
            let (mut timed, mut unreadable) = (0, 0);
            let peeked = self.parser.peek_fields(layout, record, &self.fields, |field, bytes| {
                let text = || trim(str::from_utf8(bytes).unwrap_or_default());
                let unix = self.times.read_unix(bytes).map(ParsedTime::exact);
                let read = unix.map_or_else(|| self.times.read(text()), Ok);
                if let (true, Ok(due)) = (Some(field) == self.due, read) {
                    self.found.dues.observe(due, &self.times);
                }
                match read.map(|stamp| stamp.time) {
                    Ok(_) if Some(field) == self.only_due => {}
                    Ok(time) if time.unix_millis() < DAY_MS && is_zero(text()) => {
                        self.seen.extend(self.zero_is_a_time.contains(&field).then_some(time));
                    }
                    Ok(time) => {
                        self.seen.push(time);
                        timed |= bit(field);
                    }
                    Err(error) if !is_null(text()) => {
                        unreadable |= bit(field);
                        match error {
                            TimeError::AmbiguousOrder(date) => self.found.dates.observe(date, text()),
                            TimeError::NoYear(day) => self.found.days.entry(input).or_default().observe(day),
                            _ => has_text |= Some(field) != self.only_due,
                        }
                    }
                    Err(_) => {}
                }
            });
            if self.closing_times & !timed != 0 && peeked != Peeked::NoRecord && !may_have_untimed_end {
                may_have_untimed_end = self.may_be_untimed_end(layout, record, timed, unreadable);
            }
            if has_text && self.parser.is_other_header(&layout.syntax, record) {
                let line = LineCounter::new(layout, block, first_line).line_at(frame.record.start);
                let cause = format!("line {line} is a header with its columns in another order");
                return Err(Error::input(name, cause + ": give each export as a file of its own"));
            }
        }
        let earliest_from =
            |from| self.seen.iter().copied().filter(|&time| time >= from).fold(EventTime::MAX, Ord::min);
        let latest = self.seen.iter().copied().fold(EventTime::MIN, Ord::max);
        let (earliest, part) = (earliest_from(EventTime::MIN), Part::Whole);
        let whole =
            Block { input, location, number, first_line, earliest, latest, part, may_have_untimed_end };
        let bulk_from = earliest_from(straggler_bound(&self.seen));
        if earliest < bulk_from {
            self.found.blocks.push(Block { part: Part::Stragglers(bulk_from), ..whole });
            self.found.blocks.push(Block { earliest: bulk_from, part: Part::Rest, ..whole });
        } else {
            self.found.blocks.push(whole);
        }
        Ok(())
    }

    /// `timed` are the record's fields that hold a time, and `unreadable` those that hold other text.
    fn may_be_untimed_end(
        &mut self,
        layout: &Layout,
        record: &[u8],
        timed: FieldSet,
        unreadable: FieldSet,
    ) -> bool {
        let mut untimed =
            self.formats.selection.closing_events().filter(|event| timed & bit(event.time) == 0);
        untimed.any(|event| match &event.predicate {
            Predicate::Always => true,
            Predicate::HasTime => unreadable & bit(event.time) != 0,
            Predicate::Condition(field, condition) => {
                let mut is_met = condition.equals("");
                let peeked = self.parser.peek_fields(layout, record, &[*field], |_, bytes| {
                    is_met |= condition.accepts(&String::from_utf8_lossy(bytes));
                });
                is_met || peeked == Peeked::Unreadable
            }
        })
    }
}

/// The time before which a record is a straggler: behind most of the block's times by 16 times their spread.
fn straggler_bound(times: &[EventTime]) -> EventTime {
    let mut sample: Vec<_> = times.iter().copied().step_by(times.len() / 32 + 1).collect();
    sample.sort_unstable();
    let (Some(&low), Some(&high)) = (sample.get(sample.len() / 8), sample.get(sample.len() * 7 / 8)) else {
        return EventTime::MIN;
    };
    low - (high.since(low) + Duration::from_secs(1)).saturating_mul(16)
}
