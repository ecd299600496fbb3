//! Clocks, amounts and senders' limits the naive way: one key at a time, a tick at a time, counting down the time that is left.

use std::collections::BTreeSet;

use jiff::civil::DateTime;

/// In the order in which they apply at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Start,
    Extend,
    Pause,
    Resume,
    End,
    Cancel,
}

/// Times and limits are in ticks. Two events are the same record if they are equal, and records' bytes sort as their ids do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub tick: usize,
    pub kind: Kind,
    pub id: u8,
    pub key: u8,
    pub limit: Option<usize>,
    pub amount: u32,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub within: usize,
    pub warnings: Vec<usize>,
    pub adds_amounts: bool,
    pub repeat: bool,
    pub remind: Option<usize>,
    pub has_schedule: bool,
    /// The local time of each tick, and whether the time from it to the next counts.
    pub ticks: Vec<(DateTime, bool)>,
}

/// The outcome, its tick, and the line's other members.
pub type Line = (String, usize, String);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Paused(usize),
    TimedOut,
    Cancelled,
    Completed,
}

struct Case {
    stage: Stage,
    start: usize,
    left: usize,
    counted: usize,
    armed: BTreeSet<usize>,
    amount: u32,
    ends: Vec<Event>,
    /// Those of the key's earlier cases.
    earlier_ends: Vec<Event>,
}

impl Case {
    fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Paused(_))
    }

    fn received(&self) -> u32 {
        self.ends.iter().map(|end| end.amount).sum()
    }

    fn give(&mut self, limit: usize, settings: &Settings) {
        (self.left, self.armed) =
            (limit, settings.warnings.iter().copied().filter(|&it| it < limit).collect());
    }

    fn line(&self, outcome: &str, tick: usize, more: String, settings: &Settings) -> Line {
        let is_over = outcome.starts_with("completed") || outcome == "cancelled";
        let elapsed = if is_over { format!(" elapsed {}", self.counted) } else { String::new() };
        let balance = if settings.adds_amounts {
            format!(" {} of {}", self.received(), self.amount)
        } else {
            String::new()
        };
        (outcome.to_owned(), tick, format!("from {}{elapsed}{more}{balance}", self.start))
    }

    /// Returns the outcome, if there is one.
    fn apply(&mut self, event: Event, now: usize, settings: &Settings) -> Option<&'static str> {
        let limit = event.limit.unwrap_or(settings.within);
        match (event.kind, self.stage) {
            (Kind::Start, _) | (Kind::End, Stage::Completed) => return Some("duplicate"),
            (Kind::Extend, Stage::TimedOut) => {
                self.give(limit, settings);
                self.stage = Stage::Running;
                return Some("reopened");
            }
            (Kind::Extend, _) if self.is_open() && limit > self.left => self.give(limit, settings),
            (Kind::Pause, Stage::Running) => self.stage = Stage::Paused(now),
            (Kind::Resume, Stage::Paused(_)) => self.stage = Stage::Running,
            (Kind::End, _)
                if settings.adds_amounts
                    && self.ends.iter().chain(&self.earlier_ends).any(|it| *it == event) =>
            {
                return Some("duplicate");
            }
            (Kind::End, _) => {
                self.ends.push(event);
                if settings.adds_amounts && self.received() < self.amount {
                    return Some("partial");
                }
                let outcome = if self.is_open() { "completed" } else { "completed_late" };
                self.stage = Stage::Completed;
                return Some(outcome);
            }
            (Kind::Cancel, _) if self.is_open() => {
                self.stage = Stage::Cancelled;
                return Some("cancelled");
            }
            (Kind::Cancel, _) => return Some("unmatched"),
            _ => {}
        }
        None
    }
}

/// Nothing that is due at `stop` or later has passed.
pub fn deadline(mut events: Vec<Event>, settings: &Settings, stop: usize) -> Vec<Line> {
    let limit = |it: &Event| (it.kind <= Kind::Extend).then(|| it.limit.unwrap_or(settings.within));
    events.sort_by_key(|it| (it.tick, it.kind, limit(it), it.id, it.amount));
    let (mut case, mut early, mut lines) = (None::<Case>, Vec::<Event>::new(), Vec::new());
    for (now, &(_, counts)) in settings.ticks.iter().enumerate() {
        let mut queue = Vec::from_iter(events.iter().copied().filter(|it| it.tick == now));
        while !queue.is_empty() {
            let closes_first = settings.repeat
                && queue[0].kind == Kind::Start
                && case.as_ref().is_some_and(|it| it.is_open() && it.start < now);
            let event =
                queue.remove(queue.iter().position(|it| closes_first && it.kind >= Kind::End).unwrap_or(0));
            let is_free = case.as_ref().is_none_or(|it| settings.repeat && !it.is_open());
            match &mut case {
                case if event.kind == Kind::Start && is_free => {
                    let (armed, ends) = Default::default();
                    let earlier_ends =
                        case.take().map_or(Vec::new(), |it| [it.earlier_ends, it.ends].concat());
                    let new = Case {
                        stage: Stage::Running,
                        start: now,
                        left: 0,
                        counted: 0,
                        armed,
                        amount: event.amount,
                        ends,
                        earlier_ends,
                    };
                    case.insert(new).give(event.limit.unwrap_or(settings.within), settings);
                    queue.splice(..0, early.drain(..));
                }
                Some(case) => lines.extend(
                    case.apply(event, now, settings).map(|it| case.line(it, now, String::new(), settings)),
                ),
                None if event.kind < Kind::End => {}
                None if settings.repeat => lines.push(("unmatched".to_owned(), now, String::new())),
                None => early.push(event),
            }
        }
        let Some(case) = &mut case else { continue };
        match case.stage {
            Stage::Running if case.left == 0 => {
                lines.push(case.line(
                    if now < stop { "timed_out" } else { "open" },
                    now,
                    String::new(),
                    settings,
                ));
                case.stage = Stage::TimedOut;
            }
            Stage::Running if case.armed.remove(&case.left) && now < stop => {
                lines.push(case.line("due_soon", now, format!(" left {}", case.left), settings));
            }
            _ => {}
        }
        if counts && !matches!(case.stage, Stage::Paused(_)) {
            (case.left, case.counted) = (case.left.saturating_sub(1), case.counted + 1);
        }
    }
    if let Some(case @ Case { stage: Stage::Paused(since), .. }) = &case {
        lines.push(case.line("open", *since, format!(" left {} paused", case.left), settings));
    }
    lines.extend(early.iter().map(|it| ("unmatched".to_owned(), it.tick, String::new())));
    lines
}

/// `row` is given for an expected key: the tick from which it is watched, and its own limit. The schedule is every six hours.
pub fn silence(
    events: &[Event],
    row: Option<(usize, Option<usize>)>,
    settings: &Settings,
    stop: usize,
) -> Vec<Line> {
    let limit = |own: Option<usize>| own.or(row.and_then(|row| row.1)).unwrap_or(settings.within);
    let (mut left, mut awaits_schedule, mut silent_since, mut last_seen, mut lines) =
        (None, false, None, None, Vec::new());
    for (now, &(local, counts)) in settings.ticks.iter().enumerate() {
        let members = |last_seen: Option<usize>| {
            last_seen.map_or(" never_seen".to_owned(), |tick| format!("from {tick}"))
        };
        awaits_schedule &= local.hour() % 6 > 0 || local.minute() > 0;
        if row.is_some_and(|row| row.0 == now) {
            (left, awaits_schedule) = (Some(limit(None)), settings.has_schedule);
        }
        if let Some(longest) = events.iter().filter(|it| it.tick == now).map(|it| limit(it.limit)).max() {
            if silent_since.take().is_some() {
                lines.push(("recovered".to_owned(), now, members(last_seen).replace(" never_seen", "")));
            }
            (left, awaits_schedule, last_seen) = (Some(longest), settings.has_schedule, Some(now));
        }
        if left == Some(0) && !awaits_schedule {
            lines.push((if now < stop { "silent" } else { "open" }.to_owned(), now, members(last_seen)));
            (left, silent_since) = (None, Some(now));
        } else if now < stop
            && silent_since.zip(settings.remind).is_some_and(|(since, every)| (now - since) % every == 0)
        {
            lines.push(("still_silent".to_owned(), now, members(last_seen)));
        }
        left = left.map(|left| left - usize::from(counts && !awaits_schedule));
    }
    lines
}
