//! Dates such as `01/03/2026`, whose order of day, month and year must be inferred from other rows.

use jiff::civil::Date;

use crate::text::quote;

/// The order of a numeric date's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
}

impl DateOrder {
    const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];

    /// The order that a `strftime` format implies, if any.
    pub(super) fn of_format(format: &str) -> Option<Self> {
        let first = |specifiers: &[&str]| specifiers.iter().filter_map(|it| format.find(it)).min();
        let (day, month) = (first(&["%d", "%e", "%-d"])?, first(&["%m", "%-m"])?);
        Some(match first(&["%y", "%Y"]) {
            Some(year) if year < month && month < day => Self::Ymd,
            _ if day < month => Self::Dmy,
            _ => Self::Mdy,
        })
    }
}

/// A number, with the count of digits that it was written with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Digits {
    pub(super) value: u32,
    pub(super) count: usize,
}

/// A date as three numbers, of which the first is not a four-digit year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnorderedDate(pub(super) [Digits; 3]);

impl UnorderedDate {
    pub(super) fn read_as(self, order: DateOrder) -> Option<Date> {
        match (order, self.0) {
            (DateOrder::Dmy, [day, month, year])
            | (DateOrder::Mdy, [month, day, year])
            | (DateOrder::Ymd, [year, month, day]) => date(year, month.value, day),
        }
    }
}

pub(super) fn date(year: Digits, month: u32, day: Digits) -> Option<Date> {
    let year = match year {
        Digits { count: 4, value } => value,
        Digits { count: 2, value: value @ ..69 } => 2000 + value,
        Digits { count: 2, value } => 1900 + value,
        _ => return None,
    };
    let day = (day.count <= 2).then_some(day.value)?;
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// Infers an input's date order by elimination: `13/03/2026` rules out month first.
#[derive(Default)]
pub struct DateOrderDetector {
    seen: bool,
    /// For each order, a date that it can't read.
    ruled_out_by: [Option<String>; 3],
    /// A date that two orders read differently.
    ambiguous: Option<String>,
}

impl DateOrderDetector {
    /// Rules out the orders that can't read this date. `text` is kept as an example for messages.
    pub fn observe(&mut self, date: UnorderedDate, text: &str) {
        let dates = DateOrder::ALL.map(|order| date.read_as(order));
        // A date that no order can read is only a bad record.
        let Some(first) = dates.iter().flatten().next() else { return };
        self.seen = true;
        if dates.iter().flatten().any(|other| other != first) {
            self.ambiguous.get_or_insert_with(|| text.to_owned());
        }
        for (_, example) in dates.iter().zip(&mut self.ruled_out_by).filter(|(it, _)| it.is_none()) {
            example.get_or_insert_with(|| text.to_owned());
        }
    }

    /// Adds what another thread has observed.
    pub fn merge(&mut self, other: Self) {
        self.seen |= other.seen;
        self.ambiguous = self.ambiguous.take().or(other.ambiguous);
        for (ours, theirs) in self.ruled_out_by.iter_mut().zip(other.ruled_out_by) {
            *ours = ours.take().or(theirs);
        }
    }

    /// The order of the input's dates, or `None` if it has no such dates. Fails with advice if no order or several fit.
    pub fn resolve(&self) -> Result<Option<DateOrder>, String> {
        const ADVICE: &str = "say which with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%y %H:%M'";
        let orders = DateOrder::ALL.into_iter().zip(&self.ruled_out_by);
        let possible: Vec<_> =
            orders.filter(|(_, against)| against.is_none()).map(|(order, _)| order).collect();
        match (&possible[..], &self.ambiguous) {
            _ if !self.seen => Ok(None),
            ([order], _) | ([order, ..], None) => Ok(Some(*order)),
            ([_, ..], Some(example)) => Err(format!(
                "the order of day, month and year in {} is unclear, and no row settles it: {ADVICE}",
                quote(example)
            )),
            ([], _) => {
                let [month_first, day_first, _] =
                    self.ruled_out_by.each_ref().map(|it| it.as_deref().map_or_else(String::new, quote));
                Err(format!(
                    "the dates {day_first} and {month_first} put day and month in different orders: {ADVICE}"
                ))
            }
        }
    }
}
