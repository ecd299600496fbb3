//! The options of clocks, amounts and senders in random combinations give the outcomes of a naive model: with the rows shuffled,
//! on 1, 2 and 5 workers, and over the weekends on which the clocks change.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, Weekday};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidewatch::EventTime;
use tidewatch::connector::Collector;
use tidewatch_monitor::*;

use crate::clocks_model::{self as model, Event, Kind, Settings};

const TICK_S: i64 = 1_800;
/// Events lie in the first four days, and every deadline in the three weeks.
const STOP: usize = 200;
const TICKS: usize = 1_000;
/// The Fridays before the clocks change.
const BEGINNINGS: [(&str, &str); 3] = [
    ("2026-03-27T00:00Z", "Europe/Berlin"),
    ("2026-10-23T00:00Z", "Europe/Berlin"),
    ("2026-04-03T00:00Z", "Australia/Lord_Howe"),
];
const HOURS: &str = "Mon-Fri 09:00-12:00 13:00-17:00, Sat 22:00-02:30";

#[derive(Clone, Debug)]
struct Scenario {
    events: Vec<Event>,
    beginning: (&'static str, &'static str),
    has_hours: bool,
    has_holidays: bool,
    is_json: bool,
    settings: Settings,
}

impl Scenario {
    fn first_second(&self) -> i64 {
        self.beginning.0.parse::<Timestamp>().unwrap().as_second()
    }

    fn local(&self, tick: usize) -> DateTime {
        let instant = Timestamp::from_second(self.first_second() + tick as i64 * TICK_S).unwrap();
        TimeZone::get(self.beginning.1).unwrap().to_datetime(instant)
    }

    /// The first Monday is a day off, and the first Friday has its own hours.
    fn counts(&self, local: DateTime) -> bool {
        let (minute, day) = (i32::from(local.hour()) * 60 + i32::from(local.minute()), local.weekday());
        match (local.date() - self.local(0).date()).get_days() {
            0 if self.has_holidays => (600..1_200).contains(&minute),
            3 if self.has_holidays => false,
            _ if !self.has_hours => true,
            _ if day == Weekday::Saturday => minute >= 22 * 60,
            _ if day == Weekday::Sunday => minute < 150,
            _ => (540..720).contains(&minute) || (780..1_020).contains(&minute),
        }
    }

    fn hours_and_holidays(&self, folder: &Path) -> (Option<WeeklyHours>, Option<std::path::PathBuf>) {
        let (path, friday) = (folder.join("holidays"), self.local(0).date());
        std::fs::write(&path, format!("{friday} 10:00-20:00\n{}\n", friday + Duration::from_hours(72)))
            .unwrap();
        (self.has_hours.then(|| HOURS.parse().unwrap()), self.has_holidays.then_some(path))
    }

    fn write(&self, path: &Path) {
        let mut text = String::from(if self.is_json { "" } else { "id,amount,due,shop,order,type,at\n" });
        for Event { tick, kind, id, key, limit, amount } in &self.events {
            let (at, due) =
                (self.first_second() + *tick as i64 * TICK_S, limit.map(minutes).unwrap_or_default());
            let (shop, order, due) = (key % 2, key / 2, format!("{due:>5}"));
            match self.is_json {
                true => writeln!(text, r#"{{"type":"{kind:?}","at":{at},"rows":[{{"id":{id},"amount":0.{amount},"due":"{due}","shop":{shop},"order":{order}}}]}}"#),
                false => writeln!(text, "{id},0.{amount},{due},{shop},{order},{kind:?},{at}"),
            }
            .unwrap();
        }
        std::fs::write(path, text).unwrap();
    }

    fn by_key(&self) -> impl Iterator<Item = (u8, Vec<Event>)> {
        (0..6).map(|key| (key, self.events.iter().copied().filter(|it| it.key == key).collect()))
    }

    fn check(
        &self,
        folder: &Path,
        rule: Rule,
        expected: impl Iterator<Item = (u8, Vec<model::Line>)>,
    ) -> Result<(), TestCaseError> {
        let expected = expected
            .filter(|(_, lines)| !lines.is_empty())
            .map(|(key, lines)| (format!("{}/{}", key % 2, key / 2), lines));
        let (expected, input) = (BTreeMap::from_iter(expected), folder.join("input"));
        self.write(&input);
        for workers in [1, 2, 5] {
            let source = SourceOptions {
                inputs: vec![input.clone()],
                key: Some("shop,order".into()),
                time: Some("at".into()),
                time_zone: Some(self.beginning.1.into()),
                each: self.is_json.then(|| "rows".into()),
                ..Default::default()
            };
            let until = Some((self.first_second() + STOP as i64 * TICK_S).to_string());
            let spec = JobSpec {
                sources: vec![source],
                rules: vec![rule.clone().into()],
                until,
                workers: Some(workers),
                ..Default::default()
            };
            let (lines, mut got) = (Collector::new(), BTreeMap::<_, Vec<_>>::new());
            let prepared = Monitor::new(spec)?.prepare(&Arc::default(), &tidewatch::Notifier::new(|_| {}))?;
            prepared.run(tidewatch::Job::new(), &tidewatch::Stop::new(), |streams| {
                streams.lines.sink("lines", lines.clone())
            })?;
            for line in lines.take() {
                let Line::Decision(line) = line else { return Err(TestCaseError::fail(format!("{line:?}"))) };
                got.entry(line.key.to_string()).or_default().push(self.as_in_model(&line));
            }
            prop_assert_eq!(&got, &expected, "with {} workers", workers);
        }
        Ok(())
    }

    fn as_in_model(&self, line: &Decision) -> model::Line {
        let tick = |time: EventTime| ((time.unix_millis() / 1000 - self.first_second()) / TICK_S) as usize;
        let (details, ticks) = (line.details(), |length: Duration| length.as_secs_f64() / TICK_S as f64);
        let members = [
            line.start().or(line.last_seen()).map(|since| format!("from {}", tick(since))),
            line.elapsed().map(|elapsed| format!(" elapsed {}", ticks(elapsed))),
            details.left.map(|left| format!(" left {}", ticks(left))),
            details.paused.then(|| " paused".to_owned()),
            details.never_seen.then(|| " never_seen".to_owned()),
            details
                .received
                .zip(details.amount)
                .map(|(received, amount)| format!(" {} of {}", received.mantissa(), amount.mantissa())),
        ];
        (line.outcome.name().to_owned(), tick(line.time), members.into_iter().flatten().collect())
    }
}

fn minutes(ticks: usize) -> String {
    format!("{}m", ticks * 30)
}

fn scenario() -> impl Strategy<Value = Scenario> {
    use Kind::*;
    // In a short span, ties are common.
    let events = prop_oneof![Just(0..STOP), Just(90..110), Just(150..165)].prop_flat_map(|ticks| {
        let kind = prop::sample::select(
            &[Start, Start, Extend, Pause, Pause, Resume, Resume, End, End, End, Cancel][..],
        );
        let event = (ticks, kind, 0..2_u8, 0..5_u8, prop::option::weighted(0.3, 1..30_usize), 1..4_u32);
        prop::collection::vec(
            event.prop_map(|(tick, kind, id, key, limit, amount)| {
                let limit = limit.filter(|_| kind < End);
                Event { tick, kind, id, key, limit, amount: if kind == Start { 3 * amount } else { amount } }
            }),
            0..70,
        )
    });
    let rule = (
        2..24_usize,
        prop::collection::vec(1..12_usize, 0..3),
        any::<[bool; 3]>(),
        prop::option::of(1..20_usize),
    );
    (events, prop::sample::select(&BEGINNINGS[..]), any::<[bool; 3]>(), rule).prop_map(
        |(
            mut events,
            beginning,
            [has_hours, has_holidays, is_json],
            (within, warnings, [adds_amounts, repeat, has_schedule], remind),
        )| {
            // An input with no start is refused.
            events.push(Event { tick: 95, kind: Start, id: 0, key: 0, limit: None, amount: 5 });
            let settings =
                Settings { within, warnings, adds_amounts, repeat, remind, has_schedule, ticks: Vec::new() };
            Scenario { events, beginning, has_hours, has_holidays, is_json, settings }
        },
    )
}

fn with_ticks(scenario: &Scenario) -> Settings {
    let ticks =
        (0..TICKS).map(|tick| scenario.local(tick)).map(|local| (local, scenario.counts(local))).collect();
    Settings { ticks, ..scenario.settings.clone() }
}

proptest! {
    // PROPTEST_CASES raises the number of cases.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_cases_clock_and_amounts_agree_with_the_model(scenario in scenario()) {
        let (folder, settings) = (tempfile::tempdir().unwrap(), with_ticks(&scenario));
        let (hours, holidays) = scenario.hours_and_holidays(folder.path());
        let trigger = |condition: &str| vec![condition.parse::<Trigger>().unwrap()];
        let rule = DeadlineRule {
            start: trigger("(type = 'start' and amount > 0)"),
            extend: trigger("type=extend"),
            pause: trigger("(type like 'p%')"),
            resume: trigger("type=resume"),
            end: [trigger("type=end"), trigger("(type in ('end'))")].concat(),
            cancel: trigger("type=cancel"),
            within: Some(minutes(settings.within).parse().unwrap()),
            due: Some("due".into()),
            warn: settings.warnings.iter().map(|&it| minutes(it).parse().unwrap()).collect(),
            amount: settings.adds_amounts.then(|| "amount".into()),
            repeat: settings.repeat,
            hours,
            holidays,
            ..Default::default()
        };
        let expected = scenario.by_key().map(|(key, events)| (key, model::deadline(events, &settings, STOP)));
        scenario.check(folder.path(), Rule::Deadline(Box::new(rule)), expected)?;
    }

    #[test]
    fn senders_agree_with_the_model(scenario in scenario(), listed in prop::collection::btree_map(0..6_u8, prop::option::of(1..30_usize), 0..5)) {
        let (folder, settings) = (tempfile::tempdir().unwrap(), with_ticks(&scenario));
        let ((hours, holidays), list) = (scenario.hours_and_holidays(folder.path()), folder.path().join("list"));
        let rows = listed.iter().map(|(key, limit)| format!("{},{},{}\n", key % 2, key / 2, limit.map(minutes).unwrap_or_default()));
        std::fs::write(&list, format!("shop,order,due\n{}", String::from_iter(rows))).unwrap();
        let rule = SilenceRule {
            within: Some(minutes(settings.within).parse().unwrap()),
            due: Some("due".into()),
            expect: Some(list),
            schedule: settings.has_schedule.then(|| "0 */6 * * *".parse().unwrap()),
            remind: settings.remind.map(|it| parse_duration(&minutes(it)).unwrap()),
            hours,
            holidays,
            ..Default::default()
        };
        let earliest = scenario.events.iter().map(|it| it.tick).min().unwrap();
        let of_key = |(key, events): (u8, Vec<Event>)| (key, model::silence(&events, listed.get(&key).map(|&it| (earliest, it)), &settings, STOP));
        scenario.check(folder.path(), Rule::Silence(Box::new(rule)), scenario.by_key().map(of_key))?;
    }
}
