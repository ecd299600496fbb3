//! Whether a record that can't be parsed looks like an end or a cancel, and of which key.
//!
//! A wrong guess can only turn a timeout into `undecided`.

use tidewatch_formats::text::trim;
use tidewatch_formats::time::{is_null, is_zero};
use tidewatch_formats::{FieldId, Layout, Parser};

use super::judge::{FUTURE_ALLOWED, Meaning, RejectedEnd};
use crate::selection::Test;

/// `envelope` has the values that came with the record.
#[cold]
pub(super) fn rejected_end(
    meaning: &Meaning,
    parser: &mut Parser,
    layout: &Layout,
    record: &[u8],
    envelope: &[(FieldId, String)],
) -> Option<RejectedEnd> {
    let selection = &meaning.formats.selection;
    selection.closing_events().next()?;
    // Times are taken by the same glance as in the first pass, whose watermarks then cover them.
    let mut times = Vec::new();
    parser.peek_fields(layout, record, &selection.time_fields(), |field, bytes| {
        let text = trim(str::from_utf8(bytes).unwrap_or_default());
        times.extend((!is_null(text) && !is_zero(text)).then(|| (field, meaning.times.read(text).ok())));
    });
    let stamp_in = |field| times.iter().find(|it| it.0 == field).map(|it| it.1);
    let mut value = |field| match envelope.iter().find(|it| it.0 == field) {
        Some((_, value)) => Some(value.clone()),
        None => parser.recover_field(layout, record, field),
    };
    let selector = selection.closing_events().find(|selector| match &selector.test {
        Test::Always => true,
        Test::HasTime => stamp_in(selector.time).is_some(),
        Test::Condition(field, condition) => value(*field).is_some_and(|value| condition.accepts(&value)),
    })?;
    let key = value(selection.key?).filter(|key| !key.is_empty() && super::key::flaw(key).is_none())?;
    let time = stamp_in(selector.time).flatten().map(|stamp| stamp.time);
    let time = time.filter(|&time| time <= meaning.wall_clock + FUTURE_ALLOWED);
    time.zip(meaning.until).is_none_or(|(time, until)| time <= until).then_some(RejectedEnd { key, time })
}
