//! Decodes one live record for each rule that reads its source, and gives it the time that the watermark goes by.

use std::sync::Arc;
use std::time::Duration;

use tidewatch::connector::RecordTime;
use tidewatch::{EventTime, Stall};
use tidewatch_formats::time::{YearWindow, compact_date_hint, is_placeholder};
use tidewatch_formats::{FieldId, Layout};

use super::text::TextWriter;
use super::{Decoded, Disposition, Extractor, Finding, Kinds, Record};
use crate::event::{Basis, Event, Kind, Payload};
use crate::outcome::{Decision, Outcome, Position};
use crate::spec::SourceOptions;
use crate::watch::{MAX_CLOCK_SKEW, Watch};

/// What a live source emits: one decoded record for one of the rules that read it.
pub(crate) struct Item {
    /// An index into the source's watches.
    pub(crate) watch: usize,
    /// Set only on a record's first item for each rule, so that the record is counted once.
    pub(crate) disposition: Option<Disposition>,
    pub(crate) decoded: Decoded,
}

impl Item {
    /// Each record gives items for every rule. This is true of just one of them.
    pub(crate) fn is_first_of_its_record(&self) -> bool {
        self.watch == 0 && self.disposition.is_some()
    }
}

/// The `input_stalled` or `input_resumed` line of each rule that writes such lines.
pub(crate) fn stall_items(watches: &[Watch], stall: &Stall) -> Vec<Item> {
    let outcome = if stall.is_over { Outcome::InputResumed } else { Outcome::InputStalled };
    let time = EventTime::from_unix_millis(stall.at.unix_millis());
    let line = Box::new(Decision::about_input(outcome, &stall.partition, time, stall.last_seen));
    let item = |(watch, _)| Item { watch, disposition: None, decoded: Decoded::AboutInput(line.clone()) };
    watches.iter().enumerate().filter(|(_, watch)| watch.rule.writes(outcome)).map(item).collect()
}

pub(crate) type Items = Vec<(RecordTime, Item)>;

/// A partition's clock that trails the wall clock by more than this has stood still, as it does while the job is
/// stopped.
const STANDSTILL: Duration = Duration::from_secs(3);

/// What is known of a live record besides its text.
pub(crate) struct Envelope<'a> {
    /// The values of the fields that come with a Kafka message, such as `@key`.
    pub(crate) fields: &'a [(FieldId, String)],
    /// The message's timestamp. Without one, `arrival` serves.
    pub(crate) own_time: Option<EventTime>,
    /// When it was read, by the wall clock with any steps of that taken out.
    pub(crate) arrival: EventTime,
    /// The later of `arrival` and the wall clock, so that a step back makes no record seem to be from the future.
    pub(crate) now: EventTime,
    /// How far its partition's event time has come.
    pub(crate) clock: Option<EventTime>,
    /// Whether its sender may have been turned away before, and be sending it again.
    pub(crate) may_be_retry: bool,
}

impl Envelope<'_> {
    /// For a line of a file, which has no key, topic or timestamp.
    pub(crate) fn of_line(arrival: EventTime, now: EventTime, clock: Option<EventTime>) -> Self {
        Self { fields: &[], own_time: None, arrival, now, clock, may_be_retry: false }
    }
}

/// Decodes the records of one live source, with a decoder for each of its watches.
pub(crate) struct LiveDecoder {
    pub(crate) watches: Arc<[Watch]>,
    pub(crate) decoders: Vec<WatchDecoder>,
    /// A buffer for one message's items, which is reused.
    pub(crate) items: Items,
}

impl Clone for LiveDecoder {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.watches))
    }
}

impl LiveDecoder {
    pub(crate) fn new(watches: Arc<[Watch]>) -> Self {
        let decoders =
            watches.iter().enumerate().map(|(index, watch)| WatchDecoder::new(index, watch)).collect();
        Self { watches, decoders, items: Items::new() }
    }
}

/// Decodes a live source's records for one watch.
pub(crate) struct WatchDecoder {
    /// The watch's index among its source's.
    index: usize,
    extractor: Extractor,
    texts: TextWriter,
    /// For a series with no key: the time of the earliest `WatchBegins` marker emitted so far.
    watched_from: EventTime,
}

impl Extractor {
    /// Shows `visit` the live record in `bytes`.
    fn visit_live(
        &mut self,
        layout: &Layout,
        bytes: &[u8],
        envelope: &Envelope,
        mut visit: impl FnMut(Record),
    ) {
        let own_time = envelope.own_time.unwrap_or(envelope.arrival);
        self.set_times(own_time, envelope.now);
        let (year_start, written) =
            (self.classifier.config.times.year_start, envelope.own_time.unwrap_or(envelope.now));
        self.year_window = Some(YearWindow::live(layout.year_window, year_start, envelope.clock, written));
        self.visit_records(layout, bytes, envelope.fields, &mut visit);
    }
}

impl WatchDecoder {
    pub(crate) fn new(index: usize, Watch { config, .. }: &Watch) -> Self {
        let texts = TextWriter::new(config.selection(), false);
        Self { index, extractor: Extractor::new(config.clone()), texts, watched_from: EventTime::MAX }
    }

    /// Shows `visit` the record in `bytes`, as the watch classifies it.
    pub(crate) fn visit(
        &mut self,
        layout: &Layout,
        bytes: &[u8],
        envelope: &Envelope,
        visit: impl FnMut(Record),
    ) {
        self.extractor.visit_live(layout, bytes, envelope, visit);
    }

    /// Adds the items of the record in `bytes` to `items`. `position` is called only if the record is rejected.
    pub(crate) fn decode(
        &mut self,
        Watch { source, opens_from, config, .. }: &Watch,
        layout: &Layout,
        bytes: &[u8],
        envelope: &Envelope,
        position: impl Fn() -> Position,
        items: &mut Items,
    ) {
        let Self { index: watch, extractor, texts, watched_from } = self;
        let (is_one_series, repeats) = (config.selection().is_one_series(), config.selection().repeats);
        let (max_delay, backlog_from) = (source.max_delay(), untimed_backlog_from(source, envelope));
        let stamp = |time| match backlog_from {
            Some(stood_at) if time == envelope.arrival => RecordTime::Backdated(stood_at.just_after()),
            _ => RecordTime::Own(time),
        };
        extractor.visit_live(layout, bytes, envelope, |record| {
            let list = record.findings;
            let is_compact = source.time_format.is_none() && list.iter().any(|it| compact_date(it).is_some());
            let mut disposition = Some(if is_compact { Disposition::Rejected } else { record.disposition });
            let mut add = |time, decoded| {
                items.push((time, Item { watch: *watch, disposition: disposition.take(), decoded }))
            };
            let event = |texts: &mut TextWriter, kind, basis, time, deadline, payload| {
                let event =
                    Event { basis, payload, ..Event::new(kind, time, deadline, texts.text(record.row)) };
                Decoded::Event(
                    record.key.unwrap_or_default().into(),
                    event.read_at(time, envelope.clock, max_delay),
                )
            };
            for finding in list {
                if let Some(time) = corrected_sign_of_life(&record, finding, envelope, max_delay) {
                    let seen = time.timestamp().unwrap_or(envelope.now);
                    add(time, event(texts, Kind::SignOfLife, Basis::Record, seen, seen, own_limit(finding)));
                    if matches!(finding, Finding::Event { .. }) {
                        continue;
                    }
                }
                let compact = is_compact.then(|| compact_date(finding)).flatten();
                match *compact.as_ref().unwrap_or(finding) {
                    Finding::Event { kind: Kind::Start, time, .. } if Some(time) < *opens_from => {
                        add(stamp(time), Decoded::Nothing)
                    }
                    Finding::Event { kind, basis, time, deadline, ref payload } => {
                        add(stamp(time), event(texts, kind, basis, time, deadline, payload.clone()))
                    }
                    Finding::Rejected { ref reason, time } => {
                        // A message's own key is known even if its value can't be decoded.
                        let has_key = layout.remains().is_some() && config.selection().is_keyed_by_message();
                        let own_key = record.rejected_ends.first().filter(|_| has_key).map(|end| &*end.key);
                        add(
                            RecordTime::Unknown,
                            texts.rejected(record.row, record.key.or(own_key), reason, time, position()),
                        )
                    }
                    Finding::Skipped { time: Some(time) }
                        if is_one_series && time < *watched_from && !is_placeholder(time, None) =>
                    {
                        *watched_from = time;
                        add(
                            stamp(time),
                            Decoded::Event("".into(), Event::watch_marker(Basis::WatchBegins, time)),
                        )
                    }
                    Finding::Skipped { time } => {
                        add(time.map_or(RecordTime::Unknown, stamp), Decoded::Nothing)
                    }
                    Finding::AfterUntil => add(RecordTime::Unknown, Decoded::Nothing),
                }
            }
            for (key, time) in rejected_ends(&record, is_compact) {
                // A marker with no time applies at once. Under `--repeat` it must keep its place in time order, or it
                // would be counted against an earlier case.
                let stands_at = envelope.clock.filter(|_| repeats).map(|clock| clock - max_delay);
                let event = Event::rejected_end(time.or(envelope.clock).unwrap_or(envelope.now));
                add(
                    time.or(stands_at).map_or(RecordTime::Unknown, RecordTime::Lent),
                    Decoded::Event(key.into(), event),
                );
            }
        });
    }
}

/// The key of each rejected end or cancel in a record, and its time if that is plausible.
fn rejected_ends<'a>(
    record: &'a Record,
    is_compact: bool,
) -> impl Iterator<Item = (&'a str, Option<EventTime>)> {
    let is_end = |finding: &&Finding| matches!(finding, Finding::Event { kind, .. } if kind.is_closing());
    let has_compact_end = || record.findings.iter().filter(is_end).any(|it| compact_date(it).is_some());
    let compact = record.key.filter(|_| is_compact && record.rejected_ends.is_empty() && has_compact_end());
    record.rejected_ends.iter().map(|end| (&*end.key, end.time)).chain(compact.zip(Some(None)))
}

/// The rejection of an event whose "Unix time" looks like a date, such as 202603011000. The prescan refuses a whole
/// finite input for that, but live records can only be checked one by one.
fn compact_date(finding: &Finding) -> Option<Finding> {
    let Finding::Event { time, .. } = finding else { return None };
    compact_date_hint(&[time.unix_millis()]).map(|reason| Finding::Rejected { reason, time: None })
}

/// Where event time stood still, if this line is timed by its arrival and was written while the job was stopped,
/// behind or out of reach. Such a line may be from any moment since. To avoid a false timeout, it counts from then, and its deadline
/// from now.
fn untimed_backlog_from(source: &SourceOptions, envelope: &Envelope) -> Option<EventTime> {
    let goes_by_arrival = source.time.is_none() && envelope.own_time.is_none() && !source.no_quiet;
    envelope.clock.filter(|&clock| {
        goes_by_arrival && (envelope.may_be_retry || envelope.arrival.since(clock) > STANDSTILL)
    })
}

/// The time for a sign of life that is stamped in the future. A sender whose clock is fast is alive now: waiting for
/// its own time would leave it unwatched until then, and rejecting it would have it reported silent.
fn corrected_sign_of_life(
    record: &Record,
    finding: &Finding,
    envelope: &Envelope,
    max_delay: Duration,
) -> Option<RecordTime> {
    let is_ahead = match *finding {
        Finding::Event { time, .. } => time > envelope.now + max_delay,
        Finding::Rejected { time: Some(time), .. } => {
            time > envelope.now + MAX_CLOCK_SKEW && record.key.is_some()
        }
        _ => false,
    };
    // It must not advance the partition's clock. Each such record would restart the quiet time, and event time would
    // stall.
    (is_ahead && record.matched == Kinds::of(Kind::SignOfLife)).then(|| {
        envelope.clock.map_or(RecordTime::Own(envelope.now), |clock| RecordTime::Lent(clock.just_after()))
    })
}

/// The limit that a sign of life has of its own, in a form that doesn't depend on its sender's clock.
fn own_limit(finding: &Finding) -> Option<Box<Payload>> {
    let Finding::Event { time, payload: Some(payload), .. } = finding else { return None };
    Some(Box::new(if let Payload::NextBy(due) = **payload {
        Payload::Limit(due.since(*time))
    } else {
        **payload
    }))
}
