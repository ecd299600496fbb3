use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn at(time: &str) -> EventTime {
    EventTime::from_unix_millis(format!("2026-{time}Z").parse::<jiff::Timestamp>().unwrap().as_millisecond())
}

fn berlin() -> TimeZone {
    TimeZone::get("Europe/Berlin").unwrap()
}

fn calendar(hours: &str, holidays: &str, zone: &TimeZone) -> Calendar {
    Calendar::new(hours.parse().ok().as_ref(), Some(Holidays::parse(holidays).unwrap()), zone)
}

#[test]
fn a_deadline_is_the_earliest_instant_at_which_the_limit_is_reached() {
    let office = calendar(
        "Mon-Fri 09:00-12:00 13:00-17:00, Sat 9:00 - 12:00",
        "2026-03-03 # closed\n2026-03-08 10:00-11:00",
        &TimeZone::UTC,
    );
    for (from, hours, to) in [
        ("03-02T09:00", 3, "03-02T12:00"),
        ("03-02T09:00", 7, "03-02T17:00"),
        ("03-02T22:00", 0, "03-02T22:00"),
        ("03-02T22:00", 1, "03-04T10:00"),
        ("03-07T11:00", 3, "03-09T10:00"),
    ] {
        assert_eq!(office.add(at(from), HOUR * hours), at(to), "{from}");
        assert_eq!(office.between(at(from), at(to)), HOUR * hours);
    }
    assert_eq!(office.between(at("03-09T10:00"), at("03-02T10:00")), Duration::ZERO);
}

#[test]
fn a_night_shift_belongs_to_its_first_day_and_has_the_hours_that_the_clocks_give_it() {
    let nights = calendar("Sat-Sun 22:00-06:00, Sun 00:00-01:00", "2026-03-22", &berlin());
    assert_eq!(nights.between(at("03-21T12:00"), at("03-24T12:00")), HOUR * 8);
    assert_eq!(nights.between(at("03-28T12:00"), at("03-29T12:00")), HOUR * 7);
    assert_eq!(nights.between(at("10-24T12:00"), at("10-25T12:00")), HOUR * 9);
}

#[test]
fn holidays_alone_leave_all_other_time_and_a_limit_may_span_years() {
    let days = calendar("", "\u{feff}\"2026-12-25\",\r\n\r\n2026-12-25\r\n", &TimeZone::UTC);
    let (from, years) = (at("01-01T00:00"), HOUR * 24 * 365 * 5);
    assert_eq!(days.add(from, years), from + years + HOUR * 24);
    assert_eq!(days.between(from, from + years), years - HOUR * 24);
    assert_eq!(days.add(EventTime::MAX, HOUR), EventTime::MAX);
    assert!(days.add(EventTime::MIN, HOUR) < from);
}

#[test]
fn mistakes_are_named() {
    for (hours, says) in [
        ("Mon-Fri", "days and then their hours"),
        ("", "days and then their hours"),
        ("Mon-Fry 09:00-17:00", "`Mon-Fry`"),
        ("Mon 9-17", "`9-17`"),
        ("Mon 09:00-24:01", "`09:00-24:01`"),
        ("Mon 9:00-5:00", "24-hour clock"),
        ("Mon 09:00-09:00", "00:00-24:00"),
    ] {
        assert!(hours.parse::<WeeklyHours>().unwrap_err().contains(says), "{hours}");
    }
    let empty = tempfile::NamedTempFile::new().unwrap();
    assert!(Holidays::read(empty.path()).err().unwrap().contains("it is empty"));
    for (holidays, says) in [
        ("\n25.12.2026", "line 2: `25.12.2026` is not a date"),
        ("26-12-25", "is not a date"),
        ("2026-12-25 Christmas", "after a #"),
        ("2026-12-24\n2026-12-24 09:00-12:00", "twice"),
    ] {
        assert!(Holidays::parse(holidays).err().unwrap().contains(says), "{holidays}");
    }
    for pattern in ["0 0 30 2 *", "0 2 * *", "0 0 2 * * *", "61 * * * *"] {
        assert!(pattern.parse::<CronPattern>().is_err(), "{pattern}");
    }
}

#[test]
fn a_nightly_job_is_due_once_on_the_nights_when_the_clocks_change() {
    let next = |pattern: &str, time| Schedule::new(&pattern.parse().unwrap(), &berlin()).next_after(at(time));
    assert_eq!(next("30 2 * * *", "03-02T01:29:59.999"), at("03-02T01:30"));
    assert_eq!(next("30 2 * * *", "03-02T01:30"), at("03-03T01:30"));
    assert_eq!(next("30 2 * * *", "03-28T12:00"), at("03-29T01:00"));
    assert_eq!(next("30 2 * * *", "10-24T12:00"), at("10-25T00:30"));
    for finished in ["10-25T00:35", "10-25T01:05"] {
        assert_eq!(next("30 2 * * *", finished), at("10-26T01:30"));
    }
    assert_eq!(next("30 * * * *", "10-25T00:35"), at("10-25T01:30"));
}
