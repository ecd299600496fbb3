//! Estimates the state of a live job, by running its rule over a sample file and scaling the outcomes to a rate.
//!
//! By Little's law, the number of open cases is those opened a second, times how long one stays open.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tidewatch::{Estimate, EventTime, Job, Notifier, Stop};

use crate::decode::RecordCounts;
use crate::error::{Error, Result};
use crate::outcome::{Decision, Line, Outcome};
use crate::rule::{Population, remembered_live};
use crate::run::Monitor;
use crate::spec::{JobSpec, Rule};

const MOST_EXAMPLES: usize = 2_000;

/// What a live job will hold once it has run for longer than it remembers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    /// What became of the sample's records.
    pub sample: RecordCounts,
    /// The rate that the forecast is for, in records a second.
    pub rate: f64,
    /// Open cases, or keys that are alive.
    pub pending: u64,
    /// How long a case stays open, on average.
    pub mean_wait: Option<Duration>,
    /// Closed cases or silent keys that are still known, and for how long each is.
    pub remembered: Option<(u64, Duration)>,
    /// Ends and cancels with no start, which are kept in case that comes.
    pub unmatched: u64,
    /// The keys that fall silent for good each day, if nothing will ever forget them.
    pub growth_a_day: u64,
    /// Whether the sample is too short to show how every case ends. Those that outlast it are taken to time out.
    pub is_upper_bound: bool,
    /// The memory and the disk.
    pub estimate: Estimate,
    /// The same for the pending keys alone. The others can be forgotten early, so only these can exhaust the memory.
    pub pending_estimate: Estimate,
}

/// Runs the first rule of `options` over its finite source, and scales what that shows to `rate` records a second. The
/// default is the sample's own rate.
///
/// # Errors
/// If the options don't fit the sample, or it shows too little.
pub fn forecast(mut options: JobSpec, rate: Option<f64>) -> Result<Forecast> {
    let (Some(source), Some(rule)) = (options.sources.first_mut(), options.rules.first_mut()) else {
        return Err(Error::usage("there is no rule"));
    };
    if source.is_kafka() || source.listen_address().is_some() {
        let advice = "save some of the messages, one on each line";
        return Err(Error::Usage(format!("a sample is a file or standard input: {advice}")));
    }
    if let Rule::Deadline(rule) = &mut rule.rule {
        rule.per_case = false;
    }
    let (max_delay, kind) = (source.max_delay(), rule.rule.clone());
    (source.follow, source.max_delay, source.grace, source.max_stall, source.no_quiet, rule.only) =
        (false, None, None, None, false, None);
    source.slot = None;
    // `--memory` is the budget of the job being estimated, not of this run.
    (options.state, options.memory_bytes) = (None, None);
    let prepared = Monitor::new(options)?.prepare(&Arc::default(), &Notifier::new(|_| {}))?;
    let seen = Arc::new(Mutex::new(Lifetimes::default()));
    let shared = Arc::clone(&seen);
    let observe = move |line| shared.lock().unwrap_or_else(PoisonError::into_inner).observe(line);
    let summary = prepared.run(Job::new(), &Stop::new(), |streams| streams.lines.map(observe).discard())?;
    let seen = seen.lock().unwrap_or_else(PoisonError::into_inner);

    let mut sample = RecordCounts::default();
    summary.inputs.iter().for_each(|input| sample.merge(&input.counts));
    let no_case = || Error::usage("the sample has no case to go by");
    let (first, last) = sample.span.filter(|_| !seen.examples.is_empty()).ok_or_else(no_case)?;
    let (_, stop) = summary.clock_stops.first().ok_or_else(no_case)?;
    let records = sample.records() as f64;
    let own_rate = Some(records / last.since(first).as_secs_f64()).filter(|rate| rate.is_finite());
    let count = |outcome| summary.outcomes.get(&outcome).map_or(0.0, |&count| count as f64);
    let rate =
        rate.or(own_rate).ok_or_else(|| Error::usage("the sample is all of one instant, so give --rate"))?;
    let held = rate * sample.used as f64 / records * max_delay.as_secs_f64();
    let (mut population, mut unmatched) = (Population { held, ..Population::default() }, 0.0);
    let mut forecast = Forecast { sample, rate, ..Forecast::default() };
    let within = kind.within();
    match kind {
        Rule::Silence(rule) => {
            let own_rate = own_rate
                .ok_or_else(|| Error::usage("the sample is all of one instant, so it shows no key's pace"))?;
            let gone = (count(Outcome::Silent) - count(Outcome::Recovered)).max(0.0);
            population.alive = count(Outcome::Open) * rate / own_rate;
            // No key can fall silent during the first `within` of the sample, so that part doesn't count.
            let watched = last.since(first + within.unwrap_or_default());
            let going = gone * rate / own_rate / watched.as_secs_f64().max(1.0);
            match rule.remember {
                Some(remember) => {
                    population.overdue = going * remember.as_secs_f64();
                    forecast.remembered = Some((population.overdue as u64, remember));
                }
                None => {
                    population.overdue = gone * rate / own_rate;
                    forecast.growth_a_day = (going * 86_400.0) as u64;
                }
            }
        }
        Rule::Deadline(rule) => {
            let (opened, remember) = (rate * seen.cases as f64 / records, remembered_live(&rule));
            let (wait, is_upper_bound) = seen.mean_wait(stop.time);
            population.waiting = opened * wait.as_secs_f64();
            let (closed, decided) =
                (opened * remember.as_secs_f64(), seen.cases as f64 - count(Outcome::Open));
            let unended = (count(Outcome::TimedOut) - count(Outcome::CompletedLate)).max(0.0);
            population.overdue = closed * (unended / decided.max(1.0)).min(1.0);
            population.closed = closed - population.overdue;
            let remembered = Some((closed as u64, remember));
            forecast = Forecast { mean_wait: Some(wait), remembered, is_upper_bound, ..forecast };
            // Ends near the sample's beginning are unmatched only because their starts precede it, so count the later
            // ones and scale up. Any surplus of ends over starts is a lower bound.
            let whole_from = first + within.unwrap_or(wait);
            let later = seen.unmatched.iter().filter(|&&time| time > whole_from).count() as f64;
            let later =
                later * last.since(first).as_secs_f64() / last.since(whole_from).as_secs_f64().max(1.0);
            let ends =
                [Outcome::Completed, Outcome::Cancelled, Outcome::Unmatched].map(count).iter().sum::<f64>();
            unmatched = rate * later.max(ends - seen.cases as f64) / records * remember.as_secs_f64();
        }
    }
    let pending = (population.waiting + population.alive).round() as u64;
    let estimate_of = |population: Population| {
        let (mut estimate, share) = (Estimate::default(), 1.0 / seen.examples.len() as f64);
        let added = seen.examples.values().try_for_each(|it| population.add_to(&mut estimate, share, it));
        added.map(|()| estimate)
    };
    let pending_estimate = estimate_of(Population { closed: 0.0, overdue: 0.0, ..population })?;
    // An unmatched end is stored like a waiting case, with a record and a timer.
    let estimate = estimate_of(Population { waiting: population.waiting + unmatched, ..population })?;
    Ok(Forecast { pending, unmatched: unmatched as u64, estimate, pending_estimate, ..forecast })
}

/// How long the sample's cases stayed open.
#[derive(Default)]
struct Lifetimes {
    cases: u64,
    /// How many cases closed after each length of time.
    closed_after: BTreeMap<Duration, u64>,
    /// The start and the deadline of each case that was still open when the sample ended.
    open: Vec<(EventTime, EventTime)>,
    /// The times of the ends and cancels that had no start.
    unmatched: Vec<EventTime>,
    /// The decisions whose keys have the lowest hashes, which is an unbiased and repeatable choice.
    examples: BTreeMap<u64, Decision>,
}

impl Lifetimes {
    /// The Kaplan-Meier estimate of how long a case stays open, which counts a case that the sample cuts short for as
    /// long as it was seen. Also returns whether any might have gone on for longer than the sample shows.
    fn mean_wait(&self, end: EventTime) -> (Duration, bool) {
        let mut leaving =
            BTreeMap::from_iter(self.closed_after.iter().map(|(&after, &closed)| (after, (closed, 0))));
        self.open.iter().for_each(|&(start, _)| leaving.entry(end.since(start)).or_default().1 += 1);
        let (mut at_risk, mut still_open, mut before, mut mean) = (self.cases, 1.0, Duration::ZERO, 0.0);
        for (after, (closed, cut_short)) in leaving {
            mean += still_open * (after - before).as_secs_f64();
            still_open *= 1.0 - closed as f64 / at_risk as f64;
            (at_risk, before) = (at_risk - closed - cut_short, after);
        }
        let beyond = self.open.iter().map(|&(start, deadline)| deadline.since(start).saturating_sub(before));
        let beyond: f64 = beyond.map(|it| it.as_secs_f64()).sum();
        let unseen = still_open * beyond / self.open.len().max(1) as f64;
        (Duration::try_from_secs_f64(mean + unseen).unwrap_or(Duration::MAX), unseen > 0.0)
    }

    fn observe(&mut self, line: Line) {
        use Outcome::{Cancelled, Completed, Open, Silent, TimedOut, Undecided, Unmatched};
        let Line::Decision(decision) = line else { return };
        match decision.outcome {
            Completed | Cancelled | TimedOut | Undecided | Open | Silent => {}
            Unmatched => return self.unmatched.push(decision.time),
            _ => return,
        }
        if let Some(start) = decision.start() {
            self.cases += 1;
            match decision.outcome {
                Open => self.open.push((start, decision.time)),
                _ => *self.closed_after.entry(decision.time.since(start)).or_default() += 1,
            }
        }
        self.examples.insert(xxhash_rust::xxh3::xxh3_64(decision.key.as_bytes()), decision);
        if self.examples.len() > MOST_EXAMPLES {
            self.examples.pop_last();
        }
    }
}
