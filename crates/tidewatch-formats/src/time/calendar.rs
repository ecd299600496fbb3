//! The grammar of dates and clock times as databases, spreadsheets and logs write them.
//!
//! It only parses the text. [`super::parser`] applies the time zone, the date order and the year.

use jiff::SignedDuration;
use jiff::civil::Date;

use super::date_order::{Digits, UnorderedDate, date};
use super::number::{compact_date, leading_millis};
use super::year::MonthDay;

/// The English names of the months, in lower case.
pub const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// The English names of the days of the week, in lower case.
pub const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub(super) enum ParsedDate {
    Known(Date),
    Unordered(UnorderedDate),
    WithoutYear(MonthDay),
}

pub(super) struct ParsedDateTime {
    pub(super) date: ParsedDate,
    /// The time of day as written, up to 24:00.
    pub(super) clock: Option<SignedDuration>,
    pub(super) offset_seconds: Option<i32>,
}

pub(super) fn read(text: &str) -> Option<ParsedDateTime> {
    let mut scanner = Scanner(text.as_bytes());
    if scanner.name(&WEEKDAYS).is_some() {
        scanner.one_of(&[","]);
        scanner.spaces();
    }
    let parsed = match scanner.name(&MONTHS) {
        Some(month) => scanner.after_leading_month(month)?,
        None => {
            let date = scanner.date()?;
            scanner.after_date(date)?
        }
    };
    scanner.0.is_empty().then_some(parsed)
}

/// Whether these are a date with no time of day, and a time of day with no date.
pub(crate) fn are_date_and_time(date: &str, clock: &str) -> bool {
    let mut scanner = Scanner(clock.as_bytes());
    clock.contains(':')
        && scanner.clock().and_then(|_| scanner.offset()).is_some_and(|_| scanner.0.is_empty())
        && read(date).is_some_and(|parsed| parsed.clock.is_none())
}

fn without_year(month: u32, day: Digits) -> Option<ParsedDate> {
    MonthDay::new(month.try_into().ok()?, day.value.try_into().ok()?).map(ParsedDate::WithoutYear)
}

/// The text that remains to be parsed. Each method consumes what it recognises.
#[derive(Clone, Copy)]
struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    /// `2026-03-01`, `1.3.2026`, `01/Mar/2026`, `2026年3月1日`, `20260301`, or `1 Mar` before a time of day.
    fn date(&mut self) -> Option<ParsedDate> {
        let first = self.digits()?;
        if first.count == 8 {
            return compact_date(first.value).map(ParsedDate::Known);
        }
        self.date_separator();
        if let Some(month) = self.name(&MONTHS) {
            if first.count <= 2 && self.is_before_spaced_clock() {
                return without_year(month, first);
            }
            self.date_separator();
            let last = self.digits()?;
            let (year, day) = if first.count == 4 { (first, last) } else { (last, first) };
            return date(year, month, day).map(ParsedDate::Known);
        }
        let second = self.digits().filter(|second| second.count <= 2)?;
        self.date_separator();
        let third = self.digits()?;
        self.one_of(&["日", "."]);
        match first.count {
            4 => date(first, second.value, third).map(ParsedDate::Known),
            _ => Some(ParsedDate::Unordered(UnorderedDate([first, second, third]))),
        }
    }

    /// `Mar 1, 2026 10:00`, `Mar 1 10:00:00 UTC 2026`, or `Mar 1 10:00:00`.
    fn after_leading_month(&mut self, month: u32) -> Option<ParsedDateTime> {
        self.date_separator();
        let day = self.digits()?;
        self.date_separator();
        let mut ahead = *self;
        let year = ahead.digits()?;
        if year.count == 4 || !ahead.0.starts_with(b":") {
            *self = ahead;
            return self.after_date(ParsedDate::Known(date(year, month, day)?));
        }
        let (clock, offset_seconds) = (Some(self.clock()?), self.offset()?);
        self.spaces();
        let date = match self.0 {
            [] => without_year(month, day)?,
            _ => ParsedDate::Known(date(self.digits()?, month, day)?),
        };
        Some(ParsedDateTime { date, clock, offset_seconds })
    }

    /// Whether a space and an hour follow. The 09 of `1 Mar 09:00:01` is no year.
    fn is_before_spaced_clock(mut self) -> bool {
        self.one_of(&[" "]).is_some()
            && self.digits().is_some_and(|hour| hour.count <= 2)
            && self.0.starts_with(b":")
    }

    fn after_date(&mut self, date: ParsedDate) -> Option<ParsedDateTime> {
        if self.0.is_empty() {
            return Some(ParsedDateTime { date, clock: None, offset_seconds: None });
        }
        self.one_of(&["T", "t", ":", "_", ",", " at "]);
        self.spaces();
        Some(ParsedDateTime { date, clock: Some(self.clock()?), offset_seconds: self.offset()? })
    }

    /// `10:00`, `10:00:00,250`, `10.00.00`, `100000`, `10时00分` or `3:05 PM`.
    fn clock(&mut self) -> Option<SignedDuration> {
        let half_before = self.one_of(&["上午", "下午"]);
        self.spaces();
        let first = self.digits()?;
        let (hour, minute, second) = match first.count {
            6 => (first.value / 10_000, first.value / 100 % 100, Some(first.value % 100)),
            1 | 2 => (first.value, self.clock_part()?, self.clock_part()),
            _ => return None,
        };
        let millis = match second {
            Some(_) if self.one_of(&[".", ","]).is_some() => {
                leading_millis(self.take_while(u8::is_ascii_digit))
            }
            Some(_) if self.one_of(&[":"]).is_some() => self.digits().filter(|it| it.count == 3)?.value,
            _ => 0,
        };
        self.one_of(&["秒", "分"]);
        self.spaces();
        let hour = match half_before.or_else(|| self.half_of_day()) {
            Some(_) if hour > 12 => return None,
            Some(half) => hour % 12 + 12 * half as u32,
            None => hour,
        };
        // A leap second counts as the one before it.
        let second = Some(second.unwrap_or(0)).filter(|&second| second <= 60)?.min(59);
        let since_midnight = ((hour * 60 + minute) * 60 + second) * 1000 + millis;
        (minute < 60 && since_midnight <= 86_400_000)
            .then(|| SignedDuration::from_millis(since_midnight.into()))
    }

    fn clock_part(&mut self) -> Option<u32> {
        let mut ahead = *self;
        ahead.one_of(&[":", ".", "时", "点", "分"])?;
        let part = ahead.digits().filter(|part| part.count <= 2)?;
        *self = ahead;
        Some(part.value)
    }

    /// 0 before noon, 1 after.
    fn half_of_day(&mut self) -> Option<usize> {
        let half = self.one_of(&["AM", "PM", "am", "pm", "a.m.", "p.m."])? % 2;
        self.spaces();
        Some(half)
    }

    /// `Z`, `UTC`, `+08`, `-0300`, `GMT+8` or `+01:00[Europe/Paris]`, in seconds. The inner `None` is no offset.
    fn offset(&mut self) -> Option<Option<i32>> {
        let universal = self.one_of(&["Z", "z", "UTC", "GMT", "utc"]).map(|_| 0);
        let Some(sign) = self.one_of(&["+", "-"]) else { return Some(universal) };
        let (hours, minutes) = match self.digits()? {
            Digits { count: 4, value } => (value / 100, value % 100),
            Digits { count: 1 | 2, value } if self.one_of(&[":"]).is_some() => (value, self.digits()?.value),
            Digits { count: 1 | 2, value } => (value, 0),
            _ => return None,
        };
        // The offset already says all that a zone's name after it could.
        if let [b'[', .., b']'] | [b' ', b'(', .., b')'] | [b' ', b'A'..=b'Z', .., b'A'..=b'Z'] = self.0 {
            self.0 = &[];
        }
        (hours < 24 && minutes < 60).then(|| Some([60, -60][sign] * (hours * 60 + minutes) as i32))
    }

    fn date_separator(&mut self) {
        self.one_of(&["-", "/", ".", ",", "年", "月"]);
        self.spaces();
    }

    /// Matches one of `names`, or its first three letters or more, and returns its number from 1.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        let mut ahead = *self;
        let word = Some(ahead.take_while(u8::is_ascii_alphabetic)).filter(|word| word.len() >= 3)?;
        let starts =
            |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let index = names.iter().position(starts)?;
        *self = ahead;
        Some(index as u32 + 1)
    }

    fn digits(&mut self) -> Option<Digits> {
        let digits =
            Some(self.take_while(u8::is_ascii_digit)).filter(|digits| (1..=8).contains(&digits.len()))?;
        let value = digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        Some(Digits { value, count: digits.len() })
    }

    /// Newer systems put a narrow no-break space before AM and PM.
    fn spaces(&mut self) {
        while self.one_of(&[" ", "\u{a0}", "\u{202f}"]).is_some() {}
    }

    #[inline(always)]
    fn one_of(&mut self, options: &[&str]) -> Option<usize> {
        let index = options.iter().position(|option| self.0.starts_with(option.as_bytes()))?;
        self.0 = &self.0[options[index].len()..];
        Some(index)
    }

    fn take_while(&mut self, keep: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| keep(byte)).count());
        taken
    }
}
