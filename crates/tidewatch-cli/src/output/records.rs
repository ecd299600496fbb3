//! A line in the form that each server takes: a webhook's JSON, a Kafka message, a PostgreSQL row.

use tidewatch::Result;
use tidewatch_kafka::Draft;
use tidewatch_monitor::{Decision, Details, Line, UtcText};
use tidewatch_postgres::{Row, Table, Type};

pub fn as_json(line: &Line, out: &mut Vec<u8>) -> Result<()> {
    line.write_json(out);
    Ok(())
}

/// Encodes a line as a Kafka message. If that is too large, it goes without its input record, which must neither stop
/// the job nor cost the alert.
pub fn as_message(mut line: Line, draft: &mut Draft) -> Result<()> {
    draft.key = Some(line.key().unwrap_or_default().into());
    line.write_json(&mut draft.value);
    if draft.fits() {
        return Ok(());
    }
    let time = match &mut line {
        Line::Decision(decision) => {
            decision.event = Decision::NO_EVENT.into();
            Some(decision.time)
        }
        Line::Rejection(rejection) => {
            rejection.raw = rejection.raw.as_deref().map(start_of);
            rejection.time
        }
    };
    draft.value.clear();
    line.write_json(&mut draft.value);
    if !draft.fits() {
        // The key itself is too large. A truncated key could be another's, so the line becomes a reject.
        let mut json = serde_json::json!({
            "outcome": "rejected",
            "key": null,
            "time": time.map(|time| UtcText::of(time).to_string()),
            "reason": format!("the key of a {} line is too large for the output topic", line.outcome().name()),
            "raw": start_of(line.key().unwrap_or_default()),
        });
        line.rule().inspect(|rule| json["rule"] = (*rule).into());
        (draft.key, draft.value) = (Some(Vec::new()), serde_json::to_vec(&json)?);
    }
    Ok(())
}

fn start_of(text: &str) -> String {
    text.chars().take(64).chain(text.chars().nth(64).map(|_| '…')).collect()
}

/// The PostgreSQL table, with a column for each member that a line can have. [`as_row`] fills them in this order.
pub fn table(name: &str) -> Table {
    let columns = [
        (&["rule", "outcome", "key"][..], Type::Text),
        (&["time", "start", "deadline", "end", "last_seen"], Type::Timestamp),
        (&["quiet", "late", "in_time"], Type::Boolean),
        (&["event", "position"], Type::Json),
        (&["reason", "raw"], Type::Text),
    ];
    let columns = columns.into_iter().flat_map(|(names, holds)| names.iter().map(move |name| (name, holds)));
    columns
        .fold(Table::new(name), |table, (name, holds)| table.column(name, holds))
        .added_column("after_cancel", Type::Boolean)
        .added_column("elapsed_seconds", Type::Numeric)
        .added_column("left_seconds", Type::Numeric)
        .added_column("amount", Type::Numeric)
        .added_column("received", Type::Numeric)
        .added_column("paused", Type::Boolean)
        .added_column("never_seen", Type::Boolean)
}

pub fn as_row(line: &Line, row: &mut Row) -> Result<()> {
    let position;
    let (times, flags, json, texts) = match line {
        Line::Decision(it) => (
            [Some(it.time), it.start(), it.deadline(), it.end(), it.last_seen()],
            [it.quiet, it.late, it.in_time],
            [it.record(), None],
            [None; 2],
        ),
        Line::Rejection(it) => {
            position = serde_json::to_string(&it.position)?;
            let texts = [Some(it.reason.as_str()), it.raw.as_deref()];
            ([it.time, None, None, None, None], [false; 3], [None, Some(position.as_str())], texts)
        }
    };
    push_all(row, [line.rule(), Some(line.outcome().name()), line.key()], |row, text| _ = row.text(text));
    push_all(row, times, |row, time| _ = row.timestamp(time));
    push_all(row, flags.map(Some), |row, flag| _ = row.boolean(flag));
    push_all(row, json, |row, json| _ = row.json(json));
    push_all(row, texts, |row, text| _ = row.text(text));
    let decision = if let Line::Decision(it) = line { Some(it) } else { None };
    let Details { left, amount, received, paused, never_seen, .. } =
        decision.map(Decision::details).unwrap_or_default();
    row.boolean(decision.is_some_and(|it| it.after_cancel));
    push_all(row, [decision.and_then(Decision::elapsed), left], |row, it| {
        _ = row.numeric(it.as_millis() as i128, 3)
    });
    push_all(row, [amount, received], |row, it| _ = row.numeric(it.mantissa(), it.scale() as u8));
    row.boolean(paused).boolean(never_seen);
    Ok(())
}

fn push_all<T>(row: &mut Row, values: impl IntoIterator<Item = Option<T>>, push: impl Fn(&mut Row, T)) {
    for value in values {
        match value {
            Some(value) => push(row, value),
            None => _ = row.null(),
        }
    }
}
