//! Works out the explanation from the evidence.

use super::answer::{Explanation, Finding, Reason, Wait, Why};
use super::evidence::{Evidence, KeyEvidence};
use super::problems::{self, Problem};
use super::waits::OperatorEvidence;
use crate::metrics::view::{Clock, Glossary, HeldView, KeyView, TimerView};
use crate::metrics::{MAX_SHOWN, PartitionState};
use crate::observe::{OperatorKind, Phase};

const MOST_REJECTS: usize = 3;

pub(super) fn explanation(key: &str, evidence: Evidence, glossary: &dyn Glossary) -> Explanation {
    let findings: Vec<_> = evidence.keys.iter().map(|found| finding(&evidence, found, glossary)).collect();
    let operators = || evidence.status.iter().flat_map(|status| &status.operators);
    let notes = operators().flat_map(|it| it.timeouts.iter().chain(&it.outcomes));
    let timeouts = notes.filter(|note| note.key.as_deref() == Some(key.trim()));
    let (timeouts, troubles) = (Vec::from_iter(timeouts.cloned()), problems_of(&evidence));
    let has_finished = evidence.status.as_ref().is_some_and(|status| status.phase == Phase::Finished);
    let answer = match (short_answer(&findings, glossary), troubles.first()) {
        (Some(answer), _) => answer,
        (None, Some(problem)) if !evidence.has_looked => problem.after("The key's state can't be seen, because "),
        (None, None) if !evidence.has_looked => Why::NotSeen.because("The key's worker is too busy to answer. Ask again."),
        (None, _) => match timeouts.first() {
            Some(note) if has_finished => Why::Closed.because(format!("The job has finished with the key. At {}: {}", note.at, note.text)),
            None if has_finished => Why::Unknown.because(
                "The key is unknown: the job has no state, timer or held record for it. Either it has had no record, or the job \
                 had finished with it by the end of the input, and the output tells how.",
            ),
            Some(note) => Why::Closed.because(format!("The key is already closed, and forgotten. At {}: {}", note.at, note.text)),
            None => Why::Unknown.because(
                "The key is unknown: the job has no state, timer or held record for it. Either no record of it has reached the \
                 function or matched its conditions, or it is already closed and forgotten.",
            ),
        },
    };
    let is_new = |problem: &&Problem| !answer.sentence.contains(problem.clause.trim_end_matches('.'));
    let mut troubles = Vec::from_iter(troubles.iter().filter(is_new).map(Problem::alone));
    if problems::of_job(&evidence).is_none() {
        troubles.extend(operators().flat_map(problems::of_keys).map(|problem| problem.alone()));
    }
    if !evidence.has_searched_all {
        troubles
            .push(Why::NotSeen.because("So many records are held that only some were searched for the key."));
    }
    let mut rejects = Vec::from_iter(operators().flat_map(|operator| &operator.rejects).cloned());
    rejects.sort_by_key(|note| (note.key.as_deref() != Some(key.trim()), note.key.is_some()));
    rejects.truncate(MOST_REJECTS);
    Explanation {
        key: key.to_owned(),
        other_keys: if answer.why == Why::Unknown { evidence.other_keys.clone() } else { Vec::new() },
        answer,
        findings,
        troubles,
        timeouts,
        rejected: operators().map(|operator| operator.counts.rejected_records).sum(),
        several_have_rejected: operators().filter(|it| it.counts.rejected_records > 0).count() > 1,
        rejects,
        checkpoint: evidence.checkpoint,
    }
}

/// The most urgent of the findings' answers. If the glossary has titles for their operators, it gives the answer of each, since
/// a key may be late by one rule and in time by another.
fn short_answer(findings: &[Finding], glossary: &dyn Glossary) -> Option<Reason> {
    let mut findings = Vec::from_iter(findings);
    findings.sort_by_key(|finding| urgency(finding.answer.why));
    let titled = |it: &&Finding| Some(format!("{}: {}", glossary.title(&it.operator)?, it.answer.sentence));
    let first = findings.first()?;
    let mut sentences = vec![titled(first).unwrap_or_else(|| first.answer.sentence.clone())];
    sentences.extend(findings[1..].iter().filter_map(titled));
    Some(first.answer.why.because(sentences.join(" ")))
}

/// Ranks the causes, lowest first: what is overdue, then what is suspicious, then what waits as it should.
fn urgency(why: Why) -> u8 {
    match why {
        Why::FarOff | Why::NoTimer => 1,
        Why::WithinDelay | Why::AboutToFire | Why::Fired => 2,
        Why::NotDue => 3,
        Why::Closed => 4,
        _ => 0,
    }
}

fn problems_of(evidence: &Evidence) -> Vec<Problem> {
    let (None, Some(status)) = (problems::of_job(evidence), &evidence.status) else {
        let undelivered =
            evidence.status.iter().flat_map(|it| &it.operators).filter_map(problems::of_undelivered);
        return problems::of_job(evidence).into_iter().chain(undelivered).collect();
    };
    let mut found = problems::of_workers(status, None, None);
    found.extend(status.operators.iter().filter_map(problems::of_target));
    // A stuck worker reads nothing, so its partitions being behind is not a second problem.
    let are_read = found.is_empty();
    let feeding = status.of_kind(OperatorKind::Keyed).into_iter().flat_map(|it| status.partitions_of(it));
    for (source, partition) in feeding.filter(|(_, partition)| partition.holds_time_back) {
        let problem = problems::of_partition(status, source, partition);
        let is_new = |new: &Problem| found.iter().all(|known| known.clause != new.clause);
        found.extend(
            problem.filter(|it| (are_read || partition.state != PartitionState::Behind) && is_new(it)),
        );
    }
    found
}

fn finding(evidence: &Evidence, found: &KeyEvidence, glossary: &dyn Glossary) -> Finding {
    let operator = OperatorEvidence::new(evidence, found);
    let stored = found.key.as_ref().map(|key| key.1.clone());
    let meaning = stored.as_ref().and_then(|key| glossary.state(&found.operator, key.state.as_ref()?));
    let is_closed = meaning.as_ref().is_some_and(|meaning| meaning.is_closed);
    let timer = |what: &TimerView| Wait {
        label: timer_label(what, is_closed),
        reason: operator.reason(what.time()),
        what: what.clone(),
    };
    let timers = Vec::from_iter(stored.iter().flat_map(|key| &key.timers).take(MAX_SHOWN).map(timer));
    let record = |what: &HeldView| {
        let text = glossary.record(&found.operator, &what.record).unwrap_or_else(|| what.record.to_string());
        let label = format!("Held record for {}: {text}", what.time);
        Wait { label, reason: operator.reason(what.time.into()), what: what.clone() }
    };
    let held = Vec::from_iter(found.held.iter().take(MAX_SHOWN).map(record));
    let of_timers =
        timers.iter().filter(|_| !is_closed).map(|wait| wait.reason.clone()).min_by_key(|it| urgency(it.why));
    let of_held = held.first().map(|Wait { what, reason: Reason { why, sentence }, .. }| {
        why.because(format!("A record for {} is held until time gets there. {sentence}", what.time))
    });
    let answer = match (of_timers.or(of_held), &meaning) {
        (Some(wait), Some(meaning)) if meaning.comes_first && !is_closed => {
            wait.why.because(format!("{} {}", meaning.sentence, wait.sentence))
        }
        (Some(wait), _) => wait,
        (None, Some(meaning)) if is_closed => {
            let lead_in = if meaning.comes_first { "" } else { "The key is already closed. " };
            Why::Closed.because(format!("{lead_in}{}", meaning.sentence))
        }
        (None, _) => no_timer(&found.operator, stored.as_ref()),
    };
    let meaning = meaning.map(|meaning| meaning.sentence);
    Finding { operator: found.operator.clone(), stored, meaning, timers, held, answer }
}

fn timer_label(timer: &TimerView, only_forgets: bool) -> String {
    let name = timer.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
    let clock = if timer.clock == Clock::Event { "in event time" } else { "by the wall clock" };
    let purpose = if only_forgets { ", which forgets the key" } else { "" };
    format!("Timer{name} for {} {clock}{purpose}", timer.time())
}

fn no_timer(operator: &str, stored: Option<&KeyView>) -> Reason {
    let outlook = match stored.is_some_and(KeyView::is_leaked) {
        true => "It stays until a record clears it, so if none will, this is a leak.",
        false => "Its time to live will remove it.",
    };
    Why::NoTimer
        .because(format!("The key has state but no timer in `{operator}`, so nothing will fire. {outlook}"))
}
