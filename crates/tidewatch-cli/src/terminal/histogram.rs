//! The share of cases completed in time, and how long completion took. People choose a limit by these.

use std::time::Duration;

use indicatif::HumanCount;
use tidewatch_monitor::Completions;

use super::human;

const MOST_ROWS: usize = 10;
const LONGEST_BAR: u64 = 30;
/// The quickest cases share a row until it has this share of all the cases. Otherwise a few outliers would take most of
/// the rows.
const FIRST_ROW_PERCENT: u64 = 2;

pub fn lines(completions: &Completions) -> Vec<String> {
    let cases = completions.in_time + completions.timed_out;
    let whose = completions.rule.as_ref().map(|rule| format!(" of {rule}")).unwrap_or_default();
    let mut lines = vec![format!(
        "Completed in time: {} of {}{whose} ({}), not counting open or cancelled ones.",
        HumanCount(completions.in_time),
        human::count(cases, "case"),
        percent(completions.in_time, cases)
    )];
    let rows = rows(&completions.took);
    let Some(most) = rows.iter().map(|row| row.1).max() else { return lines };
    let (width, mut so_far) = (HumanCount(most).to_string().len().max("CASES".len()), 0);
    let bar_width = LONGEST_BAR as usize;
    let [limit, bar, count] = ["TOOK UP TO", "", "CASES"];
    lines.push(format!("  {limit:>10}  {bar:bar_width$}  {count:>width$}  IN TIME AT THAT LIMIT"));
    for (bound, count) in rows {
        so_far += count;
        let bound = bound.map_or("any time".to_owned(), human::duration);
        let bar = "█".repeat((count * LONGEST_BAR).div_ceil(most) as usize);
        let (shown, share) = (HumanCount(count).to_string(), percent(so_far, cases));
        lines.push(format!("  {bound:>10}  {bar:bar_width$}  {shown:>width$}  {share:>6}"));
    }
    lines
}

/// The histogram's rows, quickest first: each one's upper bound and count. Neighbouring buckets are merged if there are
/// too many.
fn rows(took: &[(Option<Duration>, u64)]) -> Vec<(Option<Duration>, u64)> {
    let sum = |steps: &[(Option<Duration>, u64)]| steps.iter().map(|step| step.1).sum::<u64>();
    let Some(last) = took.iter().rposition(|step| step.1 > 0) else { return Vec::new() };
    let first =
        (0..last).find(|&it| sum(&took[..=it]) * 100 >= sum(took) * FIRST_ROW_PERCENT).unwrap_or(last);
    let later = &took[first + 1..=last];
    let joined = later.chunks(later.len().div_ceil(MOST_ROWS - 1).max(1));
    [&took[..=first]].into_iter().chain(joined).map(|steps| (steps[steps.len() - 1].0, sum(steps))).collect()
}

/// A percentage, rounded down so that 100% means all.
fn percent(part: u64, whole: u64) -> String {
    let tenths = u128::from(part) * 1000 / u128::from(whole);
    format!("{}.{}%", tenths / 10, tenths % 10)
}
