//! Finds a block's range of times from its time fields alone.
//!
//! Stored positions depend on the range and on its stragglers, so the same bytes must always give the same of both.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_formats::text::trim;
use tidewatch_formats::time::{DateOrderDetector, TimeError, TimeReader, YearlessDays, is_null, is_zero};
use tidewatch_formats::{FieldId, Layout, Parsed, Parser, Peeked, Row, Syntax, Value};

use crate::decode::{Block, LineCounter, Part};
use crate::error::{Error, Result};
use crate::infer::DueTimes;
use crate::input::BlockLocation;
use crate::spec::Condition;
use crate::watch::{ExtractConfig, Formats, Predicate, Selection};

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
    parser: Parser,
    /// For the records that `parser` refuses, while that holds their batch.
    peeker: Parser,
    formats: Arc<Formats>,
    /// The time fields, and the due field, whose dates can show the order of day and month too.
    fields: Vec<FieldId>,
    /// The fields that ends and cancels take their time from.
    closing_times: FieldSet,
    observer: TimeObserver,
}

/// Notes what each value of a time field shows.
struct TimeObserver {
    times: TimeReader,
    due: Option<FieldId>,
    /// The due field, unless it is also an event's time.
    only_due: Option<FieldId>,
    /// The fields in which 0 is the Unix epoch. In the others it means empty, and must not make a block look ancient.
    zero_is_a_time: Vec<FieldId>,
    /// The current block's input, and its times so far.
    input: usize,
    seen: Vec<EventTime>,
    found: PrescanFindings,
}

/// What one record's time fields hold.
#[derive(Clone, Copy, Default)]
struct RecordTimes {
    /// The fields that hold a time, and those that hold other text.
    timed: FieldSet,
    unreadable: FieldSet,
    /// Whether an event's time is text that no option could make a time, as a header's name is.
    has_text: bool,
}

impl SpanFinder {
    pub(super) fn new(ExtractConfig { formats, times, .. }: &ExtractConfig) -> Self {
        let selection = &formats.selection;
        let mut fields = selection.time_fields();
        let only_due = selection.due.filter(|due| !fields.contains(due));
        fields.extend(only_due);
        let first_time = selection.events.first().map(|event| event.time);
        Self {
            parser: Parser::new(Arc::clone(&formats.schema)),
            peeker: Parser::new(Arc::clone(&formats.schema)),
            formats: Arc::clone(formats),
            fields,
            closing_times: selection.closing_events().fold(0, |set, event| set | bit(event.time)),
            observer: TimeObserver {
                times: TimeReader::new(times.clone()),
                due: selection.due,
                only_due,
                zero_is_a_time: first_time.into_iter().chain(selection.time).collect(),
                input: 0,
                seen: Vec::new(),
                found: PrescanFindings::default(),
            },
        }
    }

    pub(super) fn into_findings(self) -> PrescanFindings {
        self.observer.found
    }

    /// Adds the `number`th block of an input to the findings. Its range covers the records that will be skipped or
    /// rejected too.
    pub(super) fn add_block(
        &mut self,
        (input, name, layout): (usize, &str, &Layout),
        location: BlockLocation,
        number: u64,
        first_line: u64,
        block: &[u8],
    ) -> Result<()> {
        self.observer.times.set_year_window(layout.year_window);
        self.observer.input = input;
        self.observer.seen.clear();
        let may_have_untimed_end = self.search(layout, block).map_err(|header_at| {
            let line = LineCounter::new(layout, block, first_line).line_at(header_at);
            let cause = format!("line {line} is a header with its columns in another order");
            Error::input(name, cause + ": give each export as a file of its own")
        })?;
        let TimeObserver { seen, found, .. } = &mut self.observer;
        let widen =
            |(earliest, latest): (EventTime, EventTime), &time| (earliest.min(time), latest.max(time));
        let ((earliest, latest), part) =
            (seen.iter().fold((EventTime::MAX, EventTime::MIN), widen), Part::Whole);
        let whole =
            Block { input, location, number, first_line, earliest, latest, part, may_have_untimed_end };
        let bound = straggler_bound(seen);
        if earliest < bound {
            let bulk_from = seen.iter().copied().filter(|&time| time >= bound).fold(EventTime::MAX, Ord::min);
            found.blocks.push(Block { part: Part::Stragglers(bulk_from), ..whole });
            found.blocks.push(Block { earliest: bulk_from, part: Part::Rest, ..whole });
        } else {
            found.blocks.push(whole);
        }
        Ok(())
    }

    /// Observes the block's times, and returns whether an end in it may have none. `Err` has the offset of a second header.
    fn search(&mut self, layout: &Layout, block: &[u8]) -> Result<bool, usize> {
        let Self { parser, peeker, formats, fields, closing_times, observer } = self;
        let (selection, mut may_have_untimed_end, mut header_at) = (&formats.selection, false, None);
        // A resumed job must find the same range, whichever blocks this thread has had before.
        peeker.reset_peeks();
        // In JSON a field can be found by its name, without parsing the rest.
        if let (Syntax::Json, None) = (&layout.syntax, formats.schema.projection.each) {
            for frame in layout.framing.records(block) {
                let record = &block[frame.record];
                let (times, peeked) = observer.peek(peeker, layout, record, fields);
                if *closing_times & !times.timed != 0 && peeked != Peeked::NoRecord && !may_have_untimed_end {
                    may_have_untimed_end =
                        times.may_be_untimed_end(selection, may_meet(peeker, layout, record));
                }
            }
            return Ok(may_have_untimed_end);
        }
        parser.parse(layout, block, &[], &mut |batch| {
            for row in batch.rows() {
                let (times, peeked) = match row.parsed() {
                    Parsed::Record => (observer.read(row, fields), Peeked::AllFields),
                    Parsed::OtherLine => continue,
                    Parsed::Blank | Parsed::Unreadable(_) => {
                        observer.peek(peeker, layout, row.bytes(), fields)
                    }
                };
                if *closing_times & !times.timed != 0 && peeked != Peeked::NoRecord && !may_have_untimed_end {
                    may_have_untimed_end = match row.parsed() {
                        Parsed::Record => times.may_be_untimed_end(selection, |field, condition| {
                            condition.may_accept(row.get(field))
                        }),
                        _ => times.may_be_untimed_end(selection, may_meet(peeker, layout, row.bytes())),
                    };
                }
                if times.has_text
                    && header_at.is_none()
                    && peeker.is_other_header(&layout.syntax, row.bytes())
                {
                    header_at = Some(row.offset());
                }
            }
        });
        header_at.map_or(Ok(may_have_untimed_end), Err)
    }
}

/// A test of whether a field of a record that has not been parsed may meet a condition.
fn may_meet(peeker: &mut Parser, layout: &Layout, record: &[u8]) -> impl FnMut(FieldId, &Condition) -> bool {
    move |field, condition| {
        let mut is_met = false;
        let peeked = peeker.peek_fields(layout, record, &[field], |_, bytes| {
            // An expression's value is `{}` if it is invalid.
            is_met |= condition.accepts(&String::from_utf8_lossy(bytes))
                || condition.is_expression() && bytes == b"{}";
        });
        is_met || peeked == Peeked::Unreadable
    }
}

impl RecordTimes {
    fn may_be_untimed_end(
        self,
        selection: &Selection,
        mut may_meet: impl FnMut(FieldId, &Condition) -> bool,
    ) -> bool {
        let mut untimed = selection.closing_events().filter(|event| self.timed & bit(event.time) == 0);
        untimed.any(|event| match &event.predicate {
            Predicate::Always => true,
            Predicate::HasTime => self.unreadable & bit(event.time) != 0,
            Predicate::Condition(field, condition) => may_meet(*field, condition) || condition.equals(""),
        })
    }
}

impl TimeObserver {
    #[inline(always)]
    fn peek(
        &mut self,
        peeker: &mut Parser,
        layout: &Layout,
        record: &[u8],
        fields: &[FieldId],
    ) -> (RecordTimes, Peeked) {
        let mut times = RecordTimes::default();
        let peeked = peeker.peek_fields(
            layout,
            record,
            fields,
            #[inline(always)]
            |field, bytes| self.observe(field, bytes, &mut times),
        );
        (times, peeked)
    }

    #[inline(always)]
    fn read(&mut self, row: Row, fields: &[FieldId]) -> RecordTimes {
        let mut times = RecordTimes::default();
        for &field in fields {
            match row.get(field) {
                Value::Text(text) => self.observe(field, text.as_bytes(), &mut times),
                Value::Nested | Value::Invalid(_) => self.observe_any(field, b"{}", &mut times),
                Value::Timestamp(stamp) => {
                    self.seen.push(self.times.read_timestamp(stamp).time);
                    times.timed |= bit(field);
                }
                Value::Missing => {}
            }
        }
        times
    }

    #[inline(always)]
    fn observe(&mut self, field: FieldId, bytes: &[u8], record: &mut RecordTimes) {
        match self.times.read_usual(bytes) {
            Some(stamp) if Some(field) != self.due => {
                self.seen.push(stamp.time);
                record.timed |= bit(field);
            }
            _ if bytes.is_empty() => {}
            _ => self.observe_any(field, bytes, record),
        }
    }

    fn observe_any(&mut self, field: FieldId, bytes: &[u8], record: &mut RecordTimes) {
        let text = trim(str::from_utf8(bytes).unwrap_or_default());
        let read = self.times.read(text);
        if let (true, Ok(due)) = (Some(field) == self.due, read) {
            self.found.dues.observe(due, self.times.parser());
        }
        match read.map(|stamp| stamp.time) {
            Ok(_) if Some(field) == self.only_due => {}
            Ok(time) if time.unix_millis() < DAY_MS && is_zero(text) => {
                self.seen.extend(self.zero_is_a_time.contains(&field).then_some(time));
            }
            Ok(time) => {
                self.seen.push(time);
                record.timed |= bit(field);
            }
            Err(error) if !is_null(text) => {
                record.unreadable |= bit(field);
                match error {
                    TimeError::AmbiguousOrder(date) => self.found.dates.observe(date, text),
                    TimeError::NoYear(day) => self.found.days.entry(self.input).or_default().observe(day),
                    _ => record.has_text |= Some(field) != self.only_due,
                }
            }
            Err(_) => {}
        }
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
