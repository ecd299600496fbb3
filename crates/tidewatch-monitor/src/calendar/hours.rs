//! Weekly hours, such as `Mon-Fri 09:00-12:00 13:00-17:00, Sat 09:00-12:00`.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use tidewatch_formats::text::quote;
use tidewatch_formats::time::WEEKDAYS;

const DAY_MINUTES: u32 = 24 * 60;

/// Minutes from a day's midnight. A night shift ends after 24:00.
pub(super) type Shift = Range<u32>;

/// The hours that count on each day of the week.
#[derive(Clone, Debug)]
pub struct WeeklyHours {
    written: String,
    /// From Monday.
    pub(super) days: [Vec<Shift>; 7],
}

impl WeeklyHours {
    pub(super) fn always() -> Self {
        let whole_day: Shift = 0..DAY_MINUTES;
        Self { written: String::new(), days: std::array::from_fn(|_| vec![whole_day.clone()]) }
    }
}

impl FromStr for WeeklyHours {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let mut hours = Self { written: written.to_owned(), days: Default::default() };
        // Hours with no day before them are for every day.
        let (mut days, mut have_hours) = (Vec::from_iter(0..7), true);
        for word in words(written) {
            if word.starts_with(char::is_alphabetic) {
                if std::mem::take(&mut have_hours) {
                    days.clear();
                }
                days.extend(parse_days(&word)?);
            } else {
                let shift = parse_shift(&word)?;
                days.iter().for_each(|&day| hours.days[day].push(shift.clone()));
                have_hours = true;
            }
        }
        match have_hours && hours.days.iter().any(|day| !day.is_empty()) {
            true => Ok(hours),
            false => {
                Err("write days and then their hours, such as 'Mon-Fri 09:00-17:00, Sat 09:00-12:00'"
                    .to_owned())
            }
        }
    }
}

impl fmt::Display for WeeklyHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

/// Splits at spaces, commas and semicolons, but not at the spaces around a dash.
pub(super) fn words(text: &str) -> Vec<String> {
    let joined = Vec::from_iter(text.split(['-', '–']).map(str::trim)).join("-");
    joined
        .split(|it: char| it.is_whitespace() || ",;".contains(it))
        .filter(|it| !it.is_empty())
        .map(str::to_owned)
        .collect()
}

/// A day or a range of days, which may run over the weekend, as `Sun-Thu` does.
fn parse_days(word: &str) -> Result<impl Iterator<Item = usize>, String> {
    let day = |name: &str| {
        let found = WEEKDAYS.iter().position(|day| name.len() >= 2 && day.starts_with(&name.to_lowercase()));
        found.ok_or_else(|| format!("{} is not a day such as Mon, or days such as Mon-Fri", quote(word)))
    };
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    let (first, last) = (day(first)?, day(last)?);
    Ok((first..=first + (last + 7 - first) % 7).map(|day| day % 7))
}

pub(super) fn parse_shift(word: &str) -> Result<Shift, String> {
    let minutes = |clock: &str| {
        let (hour, minute) = clock.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
        let (hour, minute) = (u32::from(hour.parse::<u8>().ok()?), u32::from(minute.parse::<u8>().ok()?));
        Some(hour * 60 + minute).filter(|&minutes| minute < 60 && minutes <= DAY_MINUTES)
    };
    match word.split_once('-').and_then(|(from, to)| minutes(from).zip(minutes(to))) {
        Some((from, to)) if from == to => {
            Err(format!("{} could be no time or all day: for that, write 00:00-24:00", quote(word)))
        }
        // Such as 9:00-5:00, which would be a shift of 20 hours.
        Some((from, to)) if to < from && from < 13 * 60 && !word.contains("-0") => {
            Err(format!("{} ends before it begins: use the 24-hour clock, as in 09:00-17:00", quote(word)))
        }
        Some((from @ ..DAY_MINUTES, to)) => Ok(from..if to < from { to + DAY_MINUTES } else { to }),
        _ => Err(format!("{} is not a range of hours such as 09:00-17:00", quote(word))),
    }
}
