//! From one live record to what it means to each rule that reads its source.

use std::sync::Arc;
use std::time::Duration;

use tidewatch::connector::RecordTime;
use tidewatch::{EventTime, Stall};
use tidewatch_formats::Layout;
use tidewatch_formats::time::{YearWindow, compact_date_hint, is_placeholder};

use crate::event::{Event, Kind};
use crate::extract::{Extractor, FUTURE_ALLOWED, Finding, Record};
use crate::feed::rule_label;
use crate::options::SourceOptions;
use crate::outcome::{Decision, Outcome, Position, Rejection};
use crate::summary::Fate;
use crate::watch::Watch;

/// What one record is to one of its source's rules.
pub(super) struct Item {
    /// Among the source's.
    pub(super) watch: usize,
    /// On the first item for each record and rule, so that they are counted once.
    pub(super) fate: Option<Fate>,
    pub(super) content: Content,
}

pub(super) enum Content {
    Event(Event),
    Rejected(Box<Rejection>),
    /// No record, but word that a partition has stalled or resumed.
    AboutInput(Box<Decision>),
    Nothing,
}

/// The lines about a stall, for those of a source's rules that write them.
pub(super) fn stall_items(watches: &[Watch], stall: &Stall) -> Vec<Item> {
    let outcome = if stall.is_over { Outcome::InputResumed } else { Outcome::InputStalled };
    let time = EventTime::from_unix_millis(stall.at.unix_millis());
    let item = |(watch, Watch { rule, .. }): (usize, &Watch)| {
        let line = Decision {
            rule: rule_label(rule),
            ..Decision::about_input(outcome, &stall.partition, time, stall.last_seen)
        };
        Item { watch, fate: None, content: Content::AboutInput(Box::new(line)) }
    };
    watches.iter().enumerate().filter(|(_, watch)| watch.rule.writes(outcome)).map(item).collect()
}

pub(super) type Items = Vec<(RecordTime, Item)>;

/// A clock that trails the wall clock by more than this has stood still.
const STANDSTILL: Duration = Duration::from_secs(3);

/// What is known of a record besides its text.
pub(super) struct Envelope<'a> {
    pub(super) key: &'a str,
    pub(super) topic: &'a str,
    /// The message's timestamp. Without one, its arrival serves.
    pub(super) own_time: Option<EventTime>,
    /// The wall clock as it would be without its steps.
    pub(super) arrival: EventTime,
    /// The later of that and the wall clock, so that a step back makes no record seem to be from the future.
    pub(super) now: EventTime,
    /// Its partition's.
    pub(super) clock: Option<EventTime>,
    pub(super) position: &'a dyn Fn() -> Position,
}

pub(super) struct Decoder {
    pub(super) watches: Arc<[Watch]>,
    extractors: Vec<Extractor>,
    /// For each watch of a series with no key: the earliest time from which it has been told to watch.
    watched_from: Vec<EventTime>,
    /// Empty between two messages, and kept for its room.
    pub(super) items: Items,
}

impl Clone for Decoder {
    fn clone(&self) -> Self {
        // A copy of its own, since workers that counted references to one would take turns at each record.
        Self::new(self.watches.iter().cloned().collect())
    }
}

impl Decoder {
    pub(super) fn new(watches: Arc<[Watch]>) -> Self {
        Self {
            extractors: watches.iter().map(|watch| Extractor::new(watch.meaning.clone())).collect(),
            watched_from: vec![EventTime::MAX; watches.len()],
            watches,
            items: Items::new(),
        }
    }

    pub(super) fn visit(
        &mut self,
        watch: usize,
        layout: &Layout,
        bytes: &[u8],
        envelope: &Envelope,
        visit: impl FnMut(Record),
    ) {
        let extractor = &mut self.extractors[watch];
        extractor.set_envelope(
            envelope.key,
            envelope.topic,
            envelope.own_time.unwrap_or(envelope.arrival),
            envelope.now,
        );
        let year_start = self.watches[watch].meaning.times.year_start;
        let written = envelope.own_time.unwrap_or(envelope.now);
        extractor.year_window =
            Some(YearWindow::live(layout.year_window, year_start, envelope.clock, written));
        extractor.for_each_record(layout, bytes, visit);
    }

    pub(super) fn decode(
        &mut self,
        watch: usize,
        layout: &Layout,
        bytes: &[u8],
        envelope: &Envelope,
        items: &mut Items,
    ) {
        let watches = Arc::clone(&self.watches);
        let Watch { source, rule, opens_from, meaning, .. } = &watches[watch];
        let (selection, mut watched_from) = (&meaning.formats.selection, self.watched_from[watch]);
        let (max_delay, backlog_from) = (source.max_delay(), untimed_backlog_from(source, envelope));
        let stamp = |time| match backlog_from {
            Some(stood_at) if time == envelope.arrival => RecordTime::Backdated(stood_at.just_after()),
            _ => RecordTime::Own(time),
        };
        self.visit(watch, layout, bytes, envelope, |record| {
            let is_disguised = source.time_format.is_none()
                && record.findings.list.iter().any(|it| disguised_date(it).is_some());
            let mut fate = if is_disguised { Some(Fate::Rejected) } else { Fate::of(record.findings) };
            let mut add = |time, content| items.push((time, Item { watch, fate: fate.take(), content }));
            let event = |kind, time, deadline| {
                let basis = record.findings.basis(kind);
                let event = Event { basis, ..Event::new(kind, time, deadline, record.text_alone()) };
                Content::Event(event.read_at(time, envelope.clock, max_delay))
            };
            for finding in &record.findings.list {
                if let Some(time) = corrected_sign_of_life(&record, finding, envelope, max_delay) {
                    let seen = time.timestamp().unwrap_or(envelope.now);
                    add(time, event(Kind::SignOfLife, seen, seen));
                    if matches!(finding, Finding::Event { .. }) {
                        continue;
                    }
                }
                let disguised = is_disguised.then(|| disguised_date(finding)).flatten();
                match *disguised.as_ref().unwrap_or(finding) {
                    Finding::Event { kind: Kind::Start, time, .. } if Some(time) < *opens_from => {
                        add(stamp(time), Content::Nothing)
                    }
                    Finding::Event { kind, time, deadline } => add(stamp(time), event(kind, time, deadline)),
                    Finding::Rejected { ref reason, time } => {
                        let rejection = Rejection {
                            rule: rule_label(rule),
                            ..record.rejection(reason, time, (envelope.position)())
                        };
                        add(RecordTime::Unknown, Content::Rejected(Box::new(rejection)));
                    }
                    Finding::Skipped { time: Some(time) }
                        if selection.is_one_series()
                            && time < watched_from
                            && !is_placeholder(time, None) =>
                    {
                        watched_from = time;
                        add(stamp(time), Content::Event(Event::watch_begins(time)))
                    }
                    Finding::Skipped { time } => {
                        add(time.map_or(RecordTime::Unknown, stamp), Content::Nothing)
                    }
                    Finding::AfterUntil => add(RecordTime::Unknown, Content::Nothing),
                }
            }
            if let Some((key, time)) = rejected_end(&record, is_disguised) {
                // With no time it applies at once. Under `--repeat` it waits its turn, or an earlier run would take it.
                let stands_at = envelope.clock.filter(|_| selection.repeats).map(|clock| clock - max_delay);
                let event = Event::rejected_end(key, time.or(envelope.clock).unwrap_or(envelope.now));
                add(time.or(stands_at).map_or(RecordTime::Unknown, RecordTime::Lent), Content::Event(event));
            }
        });
        self.watched_from[watch] = watched_from;
    }
}

/// The key of a record that is a rejected end or cancel, and its time if that can be believed.
fn rejected_end<'a>(record: &Record<'a>, is_disguised: bool) -> Option<(&'a str, Option<EventTime>)> {
    let is_disguised_end = |finding: &Finding| {
        matches!(finding, Finding::Event { kind: Kind::End | Kind::Cancel, .. })
            && disguised_date(finding).is_some()
    };
    match &record.findings.rejected_end {
        Some(end) => Some((&end.key, end.time)),
        None if is_disguised && record.findings.list.iter().any(is_disguised_end) => {
            Some((record.key?, None))
        }
        None => None,
    }
}

/// A finite input is refused whole for this, but a live one has to be judged a record at a time.
fn disguised_date(finding: &Finding) -> Option<Finding> {
    let Finding::Event { time, .. } = finding else { return None };
    compact_date_hint(&[time.unix_millis()]).map(|reason| Finding::Rejected { reason, time: None })
}

/// Lines with no time that came while the job was stopped or behind were written at some moment since time stood still.
/// They get the benefit of the doubt: each counts from that moment, and its deadline from now.
fn untimed_backlog_from(source: &SourceOptions, envelope: &Envelope) -> Option<EventTime> {
    let goes_by_arrival = source.time.is_none() && envelope.own_time.is_none() && !source.no_quiet;
    envelope.clock.filter(|&clock| goes_by_arrival && envelope.arrival.since(clock) > STANDSTILL)
}

/// A sender whose clock is fast is alive now. Waiting for its own time would leave it unwatched until then, and rejecting it
/// would have it reported silent.
fn corrected_sign_of_life(
    record: &Record,
    finding: &Finding,
    envelope: &Envelope,
    max_delay: Duration,
) -> Option<RecordTime> {
    let is_ahead = match *finding {
        Finding::Event { time, .. } => time > envelope.now + max_delay,
        Finding::Rejected { time: Some(time), .. } => {
            time > envelope.now + FUTURE_ALLOWED && record.key.is_some()
        }
        _ => false,
    };
    // If it moved the clock, quiet time would start again with each such record, and time would all but stand still.
    (is_ahead && record.findings.matched == [Kind::SignOfLife]).then(|| {
        envelope.clock.map_or(RecordTime::Own(envelope.now), |clock| RecordTime::Lent(clock.just_after()))
    })
}
