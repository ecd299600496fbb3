use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::time::{DateOrderDetector, UtcText, YearlessDays};

fn utc() -> TimeParser {
    TimeParser::new(None, None).unwrap()
}

fn spelled(stamp: Result<ParsedTime, TimeError>) -> String {
    UtcText::of(stamp.unwrap().time).to_string()
}

#[test]
fn the_usual_spellings_give_one_instant() {
    let whole_seconds = [
        "2026-03-01T10:00:00Z",
        "2026-03-01t10:00:00z",
        "2026-03-01 10:00",
        "2026-3-1 10:00:00 UTC",
        "2026/03/01 10:00:00",
        "2026.03.01 10.00.00",
        "2026-03-01T18:00:00+08:00",
        "2026-03-01 07:00:00-03",
        "2026-03-01 15:30:00 +0530",
        "2026-03-01 11:00:00 +0100 CET",
        "2026-03-01T11:00:00+01:00[Europe/Paris]",
        "2026年3月1日 10:00:00",
        "2026/3/1 上午10:00:00",
        "01/Mar/2026:10:00:00 +0000",
        "01-MAR-26 10.00.00.000000 AM",
        "Sun, 01 Mar 2026 10:00:00 GMT",
        "Sun Mar  1 10:00:00 2026",
        "Sun Mar 01 10:00:00 +0000 2026",
        "Sun Mar 01 2026 18:00:00 GMT+0800 (China Standard Time)",
        "March 1, 2026 at 10:00\u{202f}AM",
        "20260301T100000Z",
        "20260301100000",
        "20260301100000000",
        "1772359200",
        "1.7723592000001E9",
        "1772359200000",
        "1772359200000.0",
        "1772359200000999",
        "1772359200000999999",
    ];
    for text in whole_seconds {
        assert_eq!(spelled(utc().read(text)), "2026-03-01T10:00:00.000Z", "{text}");
    }
    for text in
        ["2026-03-01 10:00:00.2509", "2026-03-01 10:00:00,25", "2026-03-01 10:00:00:250", "1772359200.25"]
    {
        assert_eq!(spelled(utc().read(text)), "2026-03-01T10:00:00.250Z", "{text}");
    }
}

#[test]
fn the_edges_of_days_and_numbers() {
    let cases = [
        ("2026-03-01 12:05 AM", "2026-03-01T00:05:00.000Z"),
        ("2026-03-01 12:05 pm", "2026-03-01T12:05:00.000Z"),
        ("2026-03-01 24:00:00", "2026-03-02T00:00:00.000Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.000Z"),
        ("20260301", "2026-03-01T00:00:00.000Z"),
        ("19891231", "1970-08-19T05:20:31.000Z"),
        ("20261301", "1970-08-23T12:08:21.000Z"),
        ("-1.5", "1969-12-31T23:59:58.500Z"),
        ("9999-12-31 23:59:59", "9999-12-31T23:59:59.000Z"),
    ];
    for (text, instant) in cases {
        assert_eq!(spelled(utc().read(text)), instant, "{text}");
    }
}

#[test]
fn what_is_not_a_time_is_not_guessed_at() {
    let unreadable = [
        "soon",
        "10:00:00",
        "2026-02-30",
        "2026-03-01 25:00",
        "2026-03-01 10",
        "2026-03-01 13:00 PM",
        "2026-03-01 10:00 EST",
        "2026-03-01T10:00:00Zulu",
        "Feb 30 10:00:00",
        "99999999999999999999",
    ];
    for text in unreadable {
        assert_eq!(utc().read(text).unwrap_err(), TimeError::Unreadable, "{text}");
    }
    assert_eq!(utc().read("1.77236E+12").unwrap_err(), TimeError::Rounded);
}

#[test]
fn daylight_saving_is_resolved_and_noted() {
    let paris = TimeParser::new(Some("Europe/Paris"), None).unwrap();
    for (text, instant, local) in [
        ("2026-10-25 02:30", "2026-10-25T00:30:00.000Z", LocalTime::Fold),
        ("2026-03-29 02:30", "2026-03-29T01:30:00.000Z", LocalTime::Gap),
        ("2026-10-25 02:30Z", "2026-10-25T02:30:00.000Z", LocalTime::Unambiguous),
    ] {
        assert_eq!((spelled(paris.read(text)).as_str(), paris.read(text).unwrap().local), (instant, local));
    }
    assert_eq!(
        spelled(TimeParser::new(Some("+08:00"), None).unwrap().read("2026-03-01")),
        "2026-02-28T16:00:00.000Z"
    );
    assert!(TimeParser::new(Some("Paris"), None).is_err());
}

#[test]
fn a_deadline_is_an_instant_a_duration_or_the_end_of_a_day() {
    let paris = TimeParser::new(Some("Europe/Paris"), None).unwrap();
    let start = utc().read("2026-03-01T10:00:00Z").unwrap();
    for (text, instant) in [
        ("2026-03-02 00:00:00", "2026-03-01T23:00:00.000Z"),
        ("45m", "2026-03-01T10:45:00.000Z"),
        ("2026-03-29", "2026-03-29T21:59:59.999Z"),
        ("20260302", "2026-03-02T22:59:59.999Z"),
        ("2026-01-01", "2026-03-01T10:00:00.000Z"),
    ] {
        assert_eq!(spelled(read_deadline(&paris, text, start)), instant, "{text}");
    }
    assert_eq!(read_deadline(&paris, "30", start).unwrap_err(), TimeError::NeedsUnit);
}

#[test]
fn a_limit_counts_from_the_later_reading_and_in_calendar_days_from_a_bare_date() {
    let paris = TimeParser::new(Some("Europe/Paris"), None).unwrap();
    for (start, due, instant) in [
        ("2025-10-26 02:30", "10m", "2025-10-26T01:40:00.000Z"),
        ("2025-10-26 01:00", "2025-10-26 02:30", "2025-10-26T01:30:00.000Z"),
        ("2025-10-26", "1d", "2025-10-26T23:00:00.000Z"),
        ("2025-10-25", "2d12h", "2025-10-27T11:00:00.000Z"),
        ("2026-03-29", "1d", "2026-03-29T22:00:00.000Z"),
        ("2025-10-26", "12h", "2025-10-26T10:00:00.000Z"),
        ("2025-10-25 12:00", "1d", "2025-10-26T10:00:00.000Z"),
    ] {
        assert_eq!(spelled(read_deadline(&paris, due, paris.read(start).unwrap())), instant, "{start} {due}");
    }
}

#[test]
fn a_midnight_begins_a_day_in_the_zone_that_it_is_midnight_in() {
    let paris = TimeParser::new(Some("Europe/Paris"), None).unwrap();
    for (text, end) in [
        ("2025-10-26 00:00:00", Some("2025-10-26T22:59:59.999Z")),
        ("2025-10-25T22:00:00Z", Some("2025-10-26T22:59:59.999Z")),
        ("2025-10-26T00:00:00+08:00", Some("2025-10-26T15:59:59.999Z")),
        ("1761436800000", Some("2025-10-26T23:59:59.999Z")),
        ("2025-10-26T08:00:00+08:00", None),
        ("2025-10-26 24:00", None),
        ("2025-10-26 00:00:01", None),
    ] {
        let found = paris.end_of_day(paris.read(text).unwrap()).map(|end| UtcText::of(end).to_string());
        assert_eq!(found.as_deref(), end, "{text}");
    }
}

#[test]
fn times_with_no_year_stay_together_across_a_new_year_and_around_a_copy_s_date() {
    let place = |texts: [&str; 2], window: &dyn Fn(&YearlessDays) -> YearWindow| {
        let (mut days, mut reader) =
            (YearlessDays::default(), TimeParser::new(None, Some("%m%d %T")).unwrap());
        for text in texts {
            let Err(TimeError::NoYear(day)) = reader.read(text) else { panic!("{text}") };
            days.observe(day);
        }
        reader.year_window = Some(window(&days));
        texts.map(|text| spelled(reader.read(text))[..10].to_owned())
    };
    let at = |text| utc().read(text).unwrap().time;
    let (year_start, spring) = (["Dec 31 23:59:59", "1 Jan 00:00:01"], ["0301 09:00:00", "Mar 20 09:00:00"]);
    let stated = |days: &YearlessDays| days.beginning_in(at("2024-01-01"));
    assert_eq!(place(year_start, &stated), ["2024-12-31", "2025-01-01"]);
    assert_eq!(place(spring, &stated), ["2024-03-01", "2024-03-20"]);
    assert_eq!(place(["Jan 10 09:00", "Sep 1 09:00"], &stated), ["2024-01-10", "2024-09-01"]);
    for (texts, modified, dates) in [
        (year_start, "2025-01-01", ["2024-12-31", "2025-01-01"]),
        (year_start, "2025-08-01", ["2024-12-31", "2025-01-01"]),
        (spring, "2025-03-20", ["2025-03-01", "2025-03-20"]),
        (spring, "2025-03-10", ["2024-03-01", "2024-03-20"]),
        (["Oct 1 09:00", "Feb 1 09:00"], "2025-02-01", ["2024-10-01", "2025-02-01"]),
    ] {
        assert_eq!(place(texts, &|days| days.ending_by(at(modified))), dates, "{modified}");
    }
}

#[test]
fn a_format_reads_odd_spellings_and_settles_the_order_of_others() {
    let reader = |format| TimeParser::new(None, Some(format)).unwrap();
    assert_eq!(spelled(reader("%y%m%d %H%M%S").read("260301 100000")), "2026-03-01T10:00:00.000Z");
    assert_eq!(spelled(reader("%m/%d/%Y %H:%M").read("03/01/26")), "2026-03-01T00:00:00.000Z");
    assert_eq!(spelled(reader("%d/%m/%Y %H:%M").read("03/01/2026 10:00:05")), "2026-01-03T10:00:05.000Z");
    assert!(reader("%m/%d/%Y").read("23/01/2026").is_err());
    assert!(reader("%y%m%d%H%M%S").read("261301100000").is_err());
    for unusable in ["yyyy-MM-dd", "%T", "%F %T %Z"] {
        assert!(TimeParser::new(None, Some(unusable)).is_err(), "{unusable}");
    }
}

#[test]
fn rows_settle_the_order_of_day_and_month_or_the_run_stops() {
    let settle = |dates: &[&str]| {
        let mut evidence = DateOrderDetector::default();
        for text in dates {
            let Err(TimeError::AmbiguousOrder(date)) = utc().read(text) else { panic!("{text}") };
            let mut one = DateOrderDetector::default();
            one.observe(date, text);
            evidence.merge(one);
        }
        evidence.resolve()
    };
    assert_eq!(settle(&["01/03/2026", "13.03.2026", "13/13/2026"]), Ok(Some(DateOrder::Dmy)));
    assert_eq!(settle(&["3/1/26", "3/13/26 1:00 PM"]), Ok(Some(DateOrder::Mdy)));
    assert_eq!(settle(&["03/03/2026"]), Ok(Some(DateOrder::Dmy)));
    assert!(settle(&["01/03/2026", "02/03/2026"]).unwrap_err().contains("`01/03/2026` is unclear"));
    assert!(settle(&["17/06/09"]).is_err());
    assert!(settle(&["13/03/2026", "03/14/2026"]).unwrap_err().contains("`13/03/2026` and `03/14/2026`"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5_000, rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn near_misses_never_panic_and_what_is_read_survives_a_round_trip(
        text in "(Mar |9999-12-31|2026-03-01|-)?([0-9]{1,9}[-/.:, TZ+年]?){0,8}(PM|é)?",
    ) {
        let reader = TimeParser::new(Some("America/Sao_Paulo"), None).unwrap();
        _ = read_deadline(&reader, &text, ParsedTime::exact(EventTime::from_unix_millis(0)));
        if let Ok(stamp) = reader.read(&text) {
            let once = spelled(Ok(stamp));
            prop_assert_eq!(spelled(reader.read(&once)), once);
        }
    }
}

fn read_deadline(parser: &TimeParser, text: &str, start: ParsedTime) -> Result<ParsedTime, TimeError> {
    parser.as_due(parser.read(text), text, start).map(|due| match due {
        Due::At(instant) => instant,
        Due::After(limit) => ParsedTime::exact(parser.limit_counts_from(start, limit) + limit),
    })
}
