//! A block's span of time, found without parsing its records.

use std::sync::Arc;

use tidewatch::EventTime;

use crate::format::{Formats, Layout, Parser};
use crate::selection::FieldId;
use crate::text::trim;
use crate::time::{DateEvidence, TimeError, TimeReader, is_zero};

pub(super) struct SpanFinder<'a> {
    parser: Parser,
    times: &'a TimeReader,
    /// The time fields, and the due field, whose dates can settle the order of day and month too.
    fields: Vec<FieldId>,
    only_due: Option<FieldId>,
    /// Fields in which 0 is the Unix epoch. In the others it is empty, and must not make a block look ancient.
    zero_is_a_time: Vec<FieldId>,
    pub(super) evidence: DateEvidence,
}

impl<'a> SpanFinder<'a> {
    pub(super) fn new(formats: &Arc<Formats>, times: &'a TimeReader) -> Self {
        let selection = &formats.selection;
        let mut fields = selection.time_fields();
        let only_due = selection.due.filter(|due| !fields.contains(due));
        fields.extend(only_due);
        let zero_is_a_time =
            selection.events.iter().take(1).map(|start| start.time).chain(selection.time).collect();
        let parser = Parser::new(Arc::clone(formats));
        Self { parser, times, fields, only_due, zero_is_a_time, evidence: DateEvidence::default() }
    }

    /// The earliest and the latest time. Records that will be rejected may widen the span, which does no harm.
    pub(super) fn span(&mut self, layout: &Layout, block: &[u8]) -> (EventTime, EventTime) {
        let (mut earliest, mut latest) = (EventTime::MAX, EventTime::MIN);
        for frame in layout.framing.records(block) {
            self.parser.glance(&layout.syntax, &block[frame.record], &self.fields, |field, bytes| {
                let text = || trim(str::from_utf8(bytes).unwrap_or_default());
                let read =
                    self.times.read_unix(bytes).map_or_else(|| self.times.read(text()).map(|it| it.time), Ok);
                match read {
                    Ok(_) if Some(field) == self.only_due => {}
                    Ok(time)
                        if time.unix_millis() == 0
                            && is_zero(text())
                            && !self.zero_is_a_time.contains(&field) => {}
                    Ok(time) => (earliest, latest) = (earliest.min(time), latest.max(time)),
                    Err(TimeError::Unsettled(date)) => self.evidence.note(date, text()),
                    Err(_) => {}
                }
            });
        }
        (earliest, latest)
    }
}
