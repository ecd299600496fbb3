//! Random events, shuffled, split over files of several formats and run on 1, 2 and 5 workers, give the outcomes of
//! a naive model, in the same order for each key.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidewatch::EventTime;
use tidewatch::connector::Collector;
use tidewatch_monitor::*;

use crate::model::{self, Event, Kind, Settings};

const BASE_SECONDS: i64 = 1_700_000_000;

#[derive(Clone, Copy, Debug)]
enum Format {
    Csv,
    JsonLines,
    JsonArray,
}

#[derive(Clone, Debug)]
struct Files {
    format: Format,
    count: usize,
    gzip: bool,
    /// Makes records long, so that a few hundred of them fill several blocks.
    padding: usize,
}

fn write(folder: &Path, events: &[Event], files: &Files) {
    for (index, events) in events.chunks(events.len().div_ceil(files.count)).enumerate() {
        let mut text = String::from(match files.format {
            Format::Csv => "id,key,type,at,due,note\n",
            Format::JsonLines => "",
            Format::JsonArray => "[\n",
        });
        for event @ Event { id, key, kind, time, due_after } in events {
            let seconds = BASE_SECONDS + time;
            let at = match id % 2 {
                _ if *kind == Kind::Untimed => "soon".to_owned(),
                0 => seconds.to_string(),
                _ => UtcText::of(EventTime::from_unix_millis(seconds * 1000)).to_string(),
            };
            let due = due_after.map(|after| (seconds + after).to_string()).unwrap_or_default();
            let note = "x".repeat(files.padding);
            let (is_broken, kind) =
                (*kind == Kind::Broken, if event.is_rejected() { Kind::End } else { *kind });
            let json = format!(
                r#"{{"id":"{id:05}","key":{key},"type":"{kind:?}","at":"{at}","due":"{due}","note":"{note}"}}"#
            );
            let json = if is_broken { json.replace('}', ",oops}") } else { json };
            match files.format {
                Format::Csv if is_broken => {
                    writeln!(text, "{id:05},{key},{kind:?},{at},{due},{note},surplus")
                }
                Format::Csv if id % 3 == 0 => {
                    writeln!(text, "{id:05},{key},{kind:?},{at},{due},\"a,\n{note}\"")
                }
                Format::Csv => writeln!(text, "{id:05},{key},{kind:?},{at},{due},{note}"),
                Format::JsonLines => writeln!(text, "{json}"),
                Format::JsonArray => writeln!(text, "{json},"),
            }
            .unwrap();
        }
        if let Format::JsonArray = files.format {
            text = text.trim_end_matches([',', '\n']).to_owned() + "]";
        }
        let mut file = std::fs::File::create(folder.join(index.to_string())).unwrap();
        match files.gzip && index % 2 == 0 {
            true => {
                flate2::write::GzEncoder::new(file, flate2::Compression::fast()).write_all(text.as_bytes())
            }
            false => file.write_all(text.as_bytes()),
        }
        .unwrap();
    }
}

/// A late end takes the place of its case's timeout or cancel.
fn final_rows(lines: &[(&'static str, i64, usize)]) -> Vec<(&'static str, i64, usize)> {
    let mut rows = Vec::<(_, _, _)>::new();
    for &(outcome, time, id) in lines.iter().filter(|line| !["duplicate", "unmatched"].contains(&line.0)) {
        let id = if outcome == "completed_late" { rows.pop().unwrap().2 } else { id };
        rows.push((outcome, time, id));
    }
    rows
}

fn check(events: &[Event], settings: Settings, files: &Files, rule: Rule) -> Result<(), TestCaseError> {
    // In an array, a record that is not JSON hides those after it, and the input is refused.
    let can_be_written =
        |event: &Event| event.kind != Kind::Broken || !matches!(files.format, Format::JsonArray);
    let events = &Vec::from_iter(events.iter().copied().filter(can_be_written));
    let is_per_case = matches!(&rule, Rule::Deadline(rule) if rule.per_case);
    let mut expected = model::outcomes(
        events,
        settings,
        if let Rule::Silence(_) = rule { model::silence } else { model::deadline },
    );
    let all_lines = expected.values().flatten().count();
    if is_per_case {
        expected.values_mut().for_each(|lines| *lines = final_rows(lines));
        expected.retain(|_, rows| !rows.is_empty());
    }
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), events, files);
    for workers in [1, 2, 5] {
        let source = SourceOptions {
            inputs: vec![folder.path().into()],
            key: Some("key".into()),
            time: Some("at".into()),
            keep: (workers != 2).then(|| vec!["type".into(), "id".into()]),
            ..Default::default()
        };
        let options = JobSpec {
            sources: vec![source],
            rules: vec![rule.clone().into()],
            until: settings.until.map(|until| (BASE_SECONDS + until).to_string()),
            workers: Some(workers),
            memory_bytes: (workers == 5).then_some(16_000_000),
            ..Default::default()
        };
        let lines = Collector::new();
        let summary = Monitor::new(options)?
            .prepare(&Arc::default(), &tidewatch::Notifier::new(|_| {}))?
            .run(tidewatch::Job::new(), &tidewatch::Stop::new(), |streams| {
                streams
                    .rejects_left_out
                    .into_iter()
                    .fold(streams.lines, tidewatch::Stream::union)
                    .sink("lines", lines.clone())
            })?;
        let mut got = BTreeMap::<u32, Vec<_>>::new();
        for line in lines.take() {
            let Line::Decision(it) = line else { continue };
            let id = serde_json::from_str::<serde_json::Value>(it.event.as_str())?["id"]
                .as_str()
                .unwrap()
                .parse()?;
            let decided = |outcomes: &[Outcome]| outcomes.contains(&it.outcome).then_some(it.time);
            prop_assert_eq!(it.end(), decided(&[Outcome::Completed, Outcome::CompletedLate]));
            prop_assert!(
                decided(&[Outcome::TimedOut, Outcome::Undecided, Outcome::Silent, Outcome::Open])
                    .is_none_or(|time| it.deadline() == Some(time))
            );
            let shown = events.iter().find(|event| event.id == id).unwrap();
            if decided(&[
                Outcome::Completed,
                Outcome::Cancelled,
                Outcome::TimedOut,
                Outcome::Silent,
                Outcome::Open,
            ])
            .is_some()
            {
                prop_assert_eq!(
                    it.start().or(it.last_seen()).unwrap().unix_millis(),
                    (BASE_SECONDS + shown.time) * 1000
                );
            }
            let time = it.time.unix_millis() / 1000 - BASE_SECONDS;
            got.entry(it.key.parse()?).or_default().push((it.outcome.name(), time, id));
        }
        prop_assert_eq!(&got, &expected, "with {} workers", workers);
        prop_assert_eq!(
            summary.inputs.iter().map(|input| input.counts.records()).sum::<u64>(),
            events.len() as u64
        );
        let rejects = summary.outcomes.get(&Outcome::Rejected).copied().unwrap_or(0);
        prop_assert!(rejects <= events.iter().filter(|event| event.is_rejected()).count() as u64);
        let decided = summary.outcomes.values().sum::<u64>() + summary.after_cancel - rejects;
        prop_assert!(is_per_case || decided == all_lines as u64);
    }
    Ok(())
}

/// Few keys and instants, so that ties are common; or around a hundred keys, where the clock's rule changes.
fn events() -> impl Strategy<Value = Vec<Event>> {
    let sizes =
        prop_oneof![(1..5_u32, Just(0..60_usize), 3..40_i64), (95..125_u32, Just(200..500), 10..3_000_i64)];
    let raw = sizes.prop_flat_map(|(keys, count, span)| {
        let usual =
            &[Kind::Start, Kind::Start, Kind::End, Kind::End, Kind::Cancel, Kind::Both, Kind::Other][..];
        let kind =
            prop_oneof![15 => prop::sample::select(usual), 1 => Just(Kind::Untimed), 1 => Just(Kind::Broken)];
        let time = prop_oneof![200 => 0..span, 1 => span..span * 3, 2 => -90_000..-80_000_i64];
        prop::collection::vec((0..keys, kind, time, prop::option::weighted(0.2, -3..20_i64)), count)
    });
    let numbered = raw.prop_map(|mut raw| {
        // An input with no start or no end is refused.
        raw.extend([(0, Kind::Start, 1, None), (1, Kind::End, 2, None)]);
        Vec::from_iter(raw.into_iter().enumerate().map(|(id, (key, kind, time, due_after))| Event {
            id,
            key,
            kind,
            time,
            due_after,
        }))
    });
    (numbered.prop_shuffle(), 0..4).prop_map(|(mut events, order)| {
        match order {
            0 => events.sort_by_key(|event| event.time),
            1 => events.sort_by_key(|event| -event.time),
            _ => {}
        }
        events
    })
}

fn settings() -> impl Strategy<Value = Settings> {
    let duration = || prop_oneof![0..8_i64, 0..1_000_i64];
    (duration(), prop::option::of(duration()), any::<bool>(), prop::option::weighted(0.3, duration()))
        .prop_map(|(within, remember, repeat, until)| Settings { within, remember, repeat, until })
}

fn files() -> impl Strategy<Value = Files> {
    let format = prop::sample::select(&[Format::Csv, Format::JsonLines, Format::JsonArray][..]);
    (
        format,
        prop_oneof![4 => 1..12_usize, 1 => 70..90_usize],
        any::<bool>(),
        prop_oneof![3 => Just(0), 1 => Just(3_000)],
    )
        .prop_map(|(format, count, gzip, padding)| Files { format, count, gzip, padding })
}

fn seconds(seconds: i64) -> Duration {
    Duration::from_secs(seconds as u64)
}

proptest! {
    // PROPTEST_CASES raises the number of cases.
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn deadline_agrees_with_the_model(events in events(), settings in settings(), files in files(), per_case in prop::bool::weighted(0.3)) {
        let trigger = |condition: &str| vec![condition.parse::<Trigger>().unwrap()];
        let rule = DeadlineRule {
            start: trigger("type=start|both"),
            end: trigger("type=end|both"),
            cancel: trigger("type=cancel"),
            within: Some(seconds(settings.within).into()),
            due: Some("due".into()),
            remember: settings.remember.map(seconds),
            repeat: settings.repeat,
            per_case,
            ..Default::default()
        };
        check(&events, settings, &files, Rule::Deadline(Box::new(rule)))?;
    }

    #[test]
    fn silence_agrees_with_the_model(events in events(), settings in settings(), files in files()) {
        let rule = SilenceRule {
            condition: Some("type=start|end|cancel".parse().unwrap()),
            within: Some(seconds(settings.within).into()),
            remember: settings.remember.map(seconds),
            ..Default::default()
        };
        check(&events, settings, &files, Rule::Silence(Box::new(rule)))?;
    }
}
