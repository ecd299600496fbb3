//! Describes the rules' state and held events in their users' words, for `explain`, `inspect` and the page.

use tidewatch::observe::{Glossary, Json, Meaning};

use super::deadline::case::{Case, Term, Waiting};
use super::silence::{Gap, Series};
use crate::event::{Basis, Event, Kind};

/// The [`Glossary`] of `deadline` and `silence`. It knows nothing of other jobs' operators.
#[derive(Clone, Copy, Debug)]
pub struct RuleGlossary;

impl Glossary for RuleGlossary {
    fn state(&self, operator: &str, state: &Json) -> Option<Meaning> {
        match operator.split(' ').next()? {
            "deadline" => state.parse().map(of_case),
            "silence" => state.parse().map(of_series),
            _ => None,
        }
    }

    fn record(&self, _: &str, record: &Json) -> Option<String> {
        let event: Event = record.parse()?;
        Some(match event.basis {
            Basis::Record | Basis::AlsoStart => format!("{}, {}", name_of(event.kind), event.text.json),
            Basis::Rejected => "an end or a cancel that was rejected".to_owned(),
            Basis::WatchBegins => "the instant from which the series is watched".to_owned(),
        })
    }
}

fn name_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Start => "a start",
        Kind::End => "an end",
        Kind::Cancel => "a cancel",
        Kind::SignOfLife => "a sign of life",
    }
}

fn of_case(case: Case) -> Meaning {
    let mut case = Some(case);
    let rejected = match Case::take_rejected_ends(&mut case) {
        0 => "",
        _ => " An end or a cancel of this key was rejected, so its next timeout will be `undecided`.",
    };
    let waiting = |Waiting { term: Term { start, deadline }, .. }, more| {
        Meaning::open(format!(
            "The case started at {start}, and waits for its end until {deadline}.{more}{rejected}"
        ))
    };
    let closed = |term: Term, how: &str| {
        Meaning::closed(format!("The case that started at {} {how}.{rejected}", term.start))
    };
    let Some(case) = case else { return Meaning::closed(format!("It has no case.{rejected}")).first() };
    match case {
        Case::Waiting(it) => waiting(it, ""),
        Case::Contested(it) => waiting(it.0, ""),
        Case::Overdue(it) => {
            waiting(*it, " Its start came late, so its end is given --max-delay to come too.")
        }
        Case::Closed { term, ended: true } => closed(term, "has had its end"),
        Case::Closed { term, ended: false } => closed(term, &format!("timed out at {}", term.deadline)),
        Case::Cancelled { term } => closed(term, "was cancelled"),
        Case::Undecided { term } => closed(
            term,
            &format!("was `undecided` at {}, because an end or a cancel of its key was rejected, or may have been lost", term.deadline),
        ),
        Case::WithRejectedEnds { .. } => of_case(case),
        Case::Early(records) => Meaning::open(format!(
            "No start has come, so there is no deadline. What came waits for one, and is `unmatched` when the timer fires: {}.",
            Vec::from_iter(records.iter().take(5).map(|it| format!("{} at {}", name_of(it.kind), it.time)))
                .join(", ")
        )).first(),
    }
}

fn of_series(series: Series) -> Meaning {
    match series {
        Series::Alive { gap: Gap { last_seen, deadline }, .. } => Meaning::open(format!(
            "It was last seen at {last_seen}, and is silent if nothing comes by {deadline}."
        )),
        Series::Silent { gap: Gap { last_seen, deadline } } => Meaning::closed(format!(
            "It was last seen at {last_seen}, and was reported silent as of {deadline}. Its next record gives `recovered`."
        )).first(),
        Series::Awaited { deadline } => {
            Meaning::open(format!("It has had no sign of life yet, and is silent if none comes by {deadline}."))
        }
        Series::NeverSeen { deadline } => Meaning::closed(format!(
            "It has had no sign of life, and was reported silent as of {deadline}. Its first gives `recovered`."
        ))
        .first(),
        Series::Forgotten => Meaning::closed("It has been silent for longer than --remember.").first(),
    }
}
