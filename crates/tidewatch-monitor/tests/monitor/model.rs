//! The rules written the naive way: all events in memory, one key at a time, one instant after another.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Start,
    End,
    Cancel,
    /// Matches the conditions of both a start and an end.
    Both,
    /// An end whose time can't be read.
    Untimed,
    /// An end that can't be parsed, although its key and its time can be seen.
    Broken,
    /// Matches no condition.
    Other,
}

/// Times are in seconds. `id` is unique, and records' bytes sort as their ids do.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub id: usize,
    pub key: u32,
    pub kind: Kind,
    pub time: i64,
    pub due_after: Option<i64>,
}

impl Event {
    pub fn is_rejected(&self) -> bool {
        matches!(self.kind, Kind::Untimed | Kind::Broken)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub within: i64,
    pub remember: Option<i64>,
    pub repeat: bool,
    pub until: Option<i64>,
}

/// An outcome, its time, and the id of the record shown with it.
pub type Line = (&'static str, i64, usize);

pub fn outcomes(
    events: &[Event],
    settings: Settings,
    rule: fn(Vec<Event>, Settings, i64) -> Vec<Line>,
) -> BTreeMap<u32, Vec<Line>> {
    let mut by_key = BTreeMap::<u32, Vec<Event>>::new();
    let is_read = |event: &&Event| {
        event.kind == Kind::Untimed || settings.until.is_none_or(|until| event.time <= until)
    };
    for event in events.iter().filter(is_read) {
        by_key.entry(event.key).or_default().push(*event);
    }
    let latest =
        |events: &Vec<Event>| events.iter().filter(|it| !it.is_rejected()).map(|event| event.time).max();
    let mut reached: Vec<i64> = by_key.values().filter_map(latest).collect();
    reached.sort();
    let stop = settings.until.or(reached.iter().rev().nth(usize::from(reached.len() >= 100)).copied());
    let lines = by_key.into_iter().map(|(key, events)| {
        let own_stop = latest(&events).max(stop).unwrap();
        (
            key,
            rule(events.into_iter().filter(|event| event.kind != Kind::Other).collect(), settings, own_stop),
        )
    });
    lines.filter(|(_, lines)| !lines.is_empty()).collect()
}

pub fn silence(mut events: Vec<Event>, settings: Settings, stop: i64) -> Vec<Line> {
    events.retain(|event| event.kind <= Kind::Cancel);
    events.sort_by_key(|event| (event.time, event.id));
    let mut lines = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let (due, next) = (event.time + settings.within, events.get(index + 1));
        if due < next.map_or(stop, |next| next.time) {
            lines.push(("silent", due, event.id));
            let known =
                next.filter(|next| settings.remember.is_none_or(|remember| next.time <= due + remember));
            lines.extend(known.map(|next| ("recovered", next.time, next.id)));
        } else if next.is_none() {
            lines.push(("open", due, event.id));
        }
    }
    lines
}

#[derive(Clone, Copy)]
enum Case {
    Unknown,
    Waiting { id: usize, deadline: i64 },
    Closed { ended: bool, changed: i64 },
}

pub fn deadline(mut events: Vec<Event>, settings: Settings, stop: i64) -> Vec<Line> {
    let Settings { within, remember, repeat, .. } = settings;
    let deadline_of = |event: &Event| event.time + event.due_after.unwrap_or(within).max(0);
    let rejected = events.extract_if(.., |it| it.is_rejected());
    let mut rejected_at =
        Vec::from_iter(rejected.map(|it| if it.kind == Kind::Untimed { i64::MIN } else { it.time }));
    rejected_at.sort();
    // With `repeat`, the end in such a record keeps its own kind, since it is only for an earlier case.
    let mut ends = Vec::new();
    for event in events.iter_mut().filter(|it| it.kind == Kind::Both) {
        ends.push(Event { kind: if repeat { Kind::Both } else { Kind::End }, ..*event });
        event.kind = Kind::Start;
    }
    events.extend(ends);
    events.sort_by_key(|it| (it.time, it.kind, (it.kind == Kind::Start).then(|| deadline_of(it)), it.id));
    let (mut case, mut early, mut lines) = (Case::Unknown, Vec::<Event>::new(), Vec::new());

    let instants: BTreeSet<i64> = events.iter().map(|event| event.time).chain([stop]).collect();
    for now in instants {
        if let Case::Waiting { id, deadline } = case
            && deadline < now
        {
            let is_undecided = rejected_at.first().is_some_and(|&time| time <= deadline);
            rejected_at.drain(..usize::from(is_undecided));
            lines.push((if is_undecided { "undecided" } else { "timed_out" }, deadline, id));
            case = Case::Closed { ended: false, changed: deadline };
        }
        if let (Case::Closed { changed, .. }, Some(remember)) = (case, remember)
            && changed + remember < now
        {
            case = Case::Unknown;
        }
        let expired =
            early.extract_if(.., |it| remember.is_some_and(|remember| it.time + remember.max(within) < now));
        lines.extend(expired.map(|it| ("unmatched", it.time, it.id)));

        let mut queue: Vec<Event> = events.iter().filter(|event| event.time == now).copied().collect();
        for event in queue.extract_if(.., |it| it.kind == Kind::Both) {
            match case {
                Case::Waiting { id, .. } => lines.push(("completed", now, id)),
                Case::Closed { ended: false, .. } => lines.push(("completed_late", now, event.id)),
                _ => continue,
            }
            case = Case::Closed { ended: true, changed: now };
        }
        if repeat
            && matches!(case, Case::Waiting { .. })
            && let Some(first_finish) = queue.iter().position(|event| event.kind != Kind::Start)
        {
            queue[..=first_finish].rotate_right(1);
        }
        while !queue.is_empty() {
            let event = queue.remove(0);
            let closed = |ended| Case::Closed { ended, changed: now };
            match (case, event.kind) {
                (Case::Unknown, Kind::Start) | (Case::Closed { .. }, Kind::Start)
                    if repeat || matches!(case, Case::Unknown) =>
                {
                    case = Case::Waiting { id: event.id, deadline: deadline_of(&event) };
                    queue.splice(..0, early.drain(..));
                }
                (Case::Unknown, _) if repeat => lines.push(("unmatched", now, event.id)),
                (Case::Unknown, _) => early.push(event),
                (Case::Waiting { id, .. }, Kind::End) => {
                    lines.push(("completed", now, id));
                    case = closed(true);
                }
                (Case::Waiting { id, .. }, Kind::Cancel) => {
                    lines.push(("cancelled", now, id));
                    case = closed(false);
                }
                (Case::Closed { ended: false, .. }, Kind::End) => {
                    lines.push(("completed_late", now, event.id));
                    case = closed(true);
                }
                (Case::Closed { .. }, Kind::Cancel) => lines.push(("unmatched", now, event.id)),
                _ => lines.push(("duplicate", now, event.id)),
            }
        }
    }
    if let Case::Waiting { id, deadline } = case {
        lines.push(("open", deadline, id));
    }
    lines.extend(early.iter().map(|it| ("unmatched", it.time, it.id)));
    lines
}
