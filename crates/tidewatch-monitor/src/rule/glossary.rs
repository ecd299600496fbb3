//! Describes the rules' state and held events in their users' words, for `explain`, `inspect` and the page.

use std::time::Duration;

use tidewatch::EventTime;
use tidewatch::observe::{Glossary, Json, Meaning, duration_in_words};

use super::deadline::case::{Annotations, Case, ClosedDetail, Term, Waiting};
use super::silence::series::{Gap, Series};
use crate::event::{Basis, Event, Kind};
use crate::outcome::Outcome;
use crate::watch::operator_parts;

/// The [`Glossary`] of `deadline` and `silence`. It knows nothing of other jobs' operators.
#[derive(Clone, Copy, Debug)]
pub struct RuleGlossary;

impl Glossary for RuleGlossary {
    fn state(&self, operator: &str, state: &Json) -> Option<Meaning> {
        match operator_parts(operator).0 {
            "deadline" => state.parse().map(of_case),
            "silence" => state.parse().map(of_series),
            // An output of alerts keeps these until a line resolves them, which needs no timer.
            "incidents" | "groups" => {
                Some(Meaning::closed("An output keeps this for an alert that is open or waits to be sent."))
            }
            _ => None,
        }
    }

    fn title(&self, operator: &str) -> Option<String> {
        let ("deadline" | "silence", Some(name)) = operator_parts(operator) else { return None };
        Some(format!("Rule {name}"))
    }

    fn record(&self, _: &str, record: &Json) -> Option<String> {
        let event: Event = record.parse()?;
        Some(match event.basis {
            Basis::Record | Basis::AlsoStart => format!("{}, {}", name_of(event.kind), event.text.json),
            Basis::Rejected => "an end or a cancel that was rejected".to_owned(),
            Basis::Refused => "an end or a cancel in a request that was refused".to_owned(),
            Basis::WatchBegins => "the instant from which the series is watched".to_owned(),
            Basis::Listed => "its row in the list of expected keys".to_owned(),
            Basis::Delisted => "its removal from the list of expected keys".to_owned(),
        })
    }
}

fn name_of(kind: Kind) -> String {
    format!("{} {}", if kind.name().starts_with('e') { "an" } else { "a" }, kind.name())
}

fn of_case(case: Case) -> Meaning {
    let mut case = Some(case);
    let Annotations { rejected_ends, has_refused_end, progress } = Annotations::take(&mut case);
    let balance = progress.as_ref().and_then(|it| it.balance.as_ref());
    let mut notes =
        balance.map(|it| format!(" It has received {} of {}.", it.received, it.amount)).unwrap_or_default();
    if rejected_ends > 0 || has_refused_end {
        notes += " An end or a cancel of this key was rejected, so its next timeout will be `undecided`.";
    }
    let waiting = |Waiting { term: Term { start, deadline }, .. }, more| {
        match progress
        .as_ref()
        .and_then(|it| it.clock.paused())
    {
        Some(pause) => {
            let (since, left) = (pause.since, duration_in_words(pause.left));
            // It has no timer, which is no leak.
 Meaning::closed(format!("The case started at {start}, and is paused since {since}, with {left} left. It can't time out until it is resumed.{notes}")).first()
        }
        // Its first timer is then the warning's, which must not be taken for the deadline.
None if let Some(left) = progress.as_ref().and_then(|it| it.clock.warning()).map(duration_in_words) => Meaning::open(format!(
"The case started at {start}, and waits for its end until {deadline}. A warning comes when {left} is left.{more}{notes}")).first(),
        None => Meaning::open(format!("The case started at {start}, and waits for its end until {deadline}.{more}{notes}"
        )),
    }
    };
    let closed = |term: Term, how: &str| {
        Meaning::closed(format!("The case that started at {} {how}.{notes}", term.start))
    };
    let Some(case) = case else { return Meaning::closed(format!("It has no case.{notes}")).first() };
    match case {
        Case::Waiting(it) => waiting(it, ""),
        Case::Contested(it) => waiting(it.0, ""),
        Case::StartedLate(it) => {
            waiting(*it, " Its start came late, so its end is given --max-delay to come too.")
        }
        Case::Closed { term, ended: true, detail } => match detail.as_deref() {
            Some(&ClosedDetail::LateEnd { time, after }) => closed(term, &late_end(term, time, after)).first(),
            _ => closed(term, "has had its end"),
        },
        Case::Closed { term, ended: false, detail } => {
            let since = match detail.as_deref() {
                Some(ClosedDetail::LateCancel { time }) => format!("was cancelled after that, at {time}"),
                _ => "has had no end since".to_owned(),
            };
            closed(term, &format!("timed out at {}, and {since}", term.deadline)).first()
        }
        Case::Cancelled { term } => closed(term, "was cancelled"),
        Case::Undecided { term } => closed(
            term,
            &format!("was `undecided` at {}, because an end or a cancel of its key was rejected, or may have been lost", term.deadline),
        ),
        Case::WithRejectedEnds { .. } | Case::WithProgress { .. } => of_case(case),
        Case::Early(records) => Meaning::open(format!(
            "No start has come, so there is no deadline. What came waits for one, and is `unmatched` when the timer fires: {}.",
            Vec::from_iter(records.iter().take(5).map(|it| format!("{} at {}", name_of(it.kind), it.time)))
                .join(", ")
        )).first(),
    }
}

/// The history of a case whose end came at `time`, when it had been closed with the outcome `after`.
fn late_end(Term { deadline, .. }: Term, time: EventTime, after: Outcome) -> String {
    let closed = match after {
        Outcome::Cancelled => return format!("was cancelled. Its end came after that, at {time}"),
        Outcome::Undecided => format!("was `undecided` at {deadline}"),
        _ => format!("timed out at {deadline}"),
    };
    match time.since(deadline) {
        Duration::ZERO => {
            format!("{closed}. Its end is stamped {time}, which is in time, but it arrived too late")
        }
        late_by => format!("{closed}. Its end came {} late, at {time}", duration_in_words(late_by)),
    }
}

fn of_series(series: Series) -> Meaning {
    let mut series = Some(series);
    let listed = match Series::take_row(&mut series).map(|row| row.limit) {
        Some(Some(limit)) => {
            format!(" It is on the list of expected keys, with a limit of {}.", duration_in_words(limit))
        }
        Some(None) => " It is on the list of expected keys.".to_owned(),
        None => String::new(),
    };
    let silent = |sentence: String, is_reminded| match is_reminded {
        true => {
            Meaning::open(format!("{sentence} Until then its timer gives `still_silent`.{listed}")).first()
        }
        false => Meaning::closed(sentence + &listed).first(),
    };
    match series {
        Some(Series::Alive { gap: Gap { last_seen, deadline }, .. }) => Meaning::open(format!(
            "It was last seen at {last_seen}, and is silent if nothing comes by {deadline}.{listed}"
        )),
        Some(Series::Silent { gap: Gap { last_seen, deadline }, is_reminded, .. }) => silent(
            format!(
                "It was last seen at {last_seen}, and was reported silent as of {deadline}. Its next record gives `recovered`."
            ),
            is_reminded,
        ),
        Some(Series::Awaited { deadline }) => Meaning::open(format!(
            "It has had no sign of life yet, and is silent if none comes by {deadline}.{listed}"
        )),
        Some(Series::NeverSeen { deadline, is_reminded }) => silent(
            format!(
                "It has had no sign of life, and was reported silent as of {deadline}. Its first gives `recovered`."
            ),
            is_reminded,
        ),
        Some(Series::Delisted { at }) => Meaning::closed(format!(
            "It was taken off the list of expected keys at {at}, and is not watched."
        ))
        .first(),
        _ => Meaning::closed(format!("It has been silent for longer than --remember.{listed}")).first(),
    }
}
