//! Frames, parses and classifies the records of a block or a message.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use tidewatch::EventTime;
use tidewatch_formats::limits::{MAX_RECORD_BYTES, too_long};
use tidewatch_formats::time::YearWindow;
use tidewatch_formats::{FieldId, Layout, Parsed, Parser, Values};

use super::classify::{Finding, Findings, classify};
use super::{Decoded, salvage};
use crate::event::RecordText;
use crate::outcome::{Position, Rejection};
use crate::watch::{ExtractConfig, Selection, now};

/// A `rejected` line shows at most this many bytes of its record.
const LONGEST_RAW: usize = 64 << 10;
const USUAL_KEPT_BYTES: usize = 48;

/// Frames, parses and classifies records. Every record passes through one, whether it is finite, live or sampled.
pub(crate) struct Extractor {
    pub(super) config: ExtractConfig,
    parser: Parser,
    findings: Findings,
    /// The values of `@key` and `@topic` for the current Kafka message.
    envelope: Vec<(FieldId, String)>,
    /// Overrides the layout's window for the current live record.
    pub(crate) year_window: Option<YearWindow>,
    /// Whether events carry their whole record even under `--keep`. Only for a job that neither stores nor shows them.
    pub(crate) carries_whole_records: bool,
}

/// One record and its findings, borrowed from the [`Extractor`] until it reads the next.
pub(crate) struct Record<'a> {
    /// Where the record starts in its block.
    pub(crate) offset: usize,
    pub(crate) bytes: &'a [u8],
    /// `None` if the record could not be parsed.
    pub(crate) values: Option<Values<'a>>,
    pub(crate) key: Option<&'a str>,
    pub(crate) findings: &'a Findings,
    pub(crate) layout: &'a Layout,
    text: &'a str,
    /// Whether `--keep` is not given.
    keeps_all: bool,
    /// The raw text that its events carry, to break ties. Checkpoints store it and `explain` shows it, so `--keep`
    /// empties it.
    carried: &'a str,
    parser: &'a Parser,
}

impl Record<'_> {
    pub(crate) fn event_key(&self) -> CompactString {
        self.key.unwrap_or_default().into()
    }

    pub(crate) fn text(&self) -> RecordText {
        let mut json = String::with_capacity(USUAL_KEPT_BYTES);
        self.parser.write_json(self.layout, self.text, &mut json);
        match json.is_empty() {
            true => self.text.into(),
            false => {
                let raw = Some(self.carried).filter(|raw| !raw.is_empty()).map(Into::into);
                RecordText { json: json.as_str().into(), raw }
            }
        }
    }

    pub(super) fn rejected(&self, reason: &str, time: Option<EventTime>, position: Position) -> Decoded {
        let raw = match self.keeps_all {
            true => Some(shown_text(self.bytes)),
            false => self.values.map(|_| shown_text(self.text().json.as_bytes())),
        };
        // Under `--keep`, hide a time far in the future: it may be another column's value, such as a card number.
        let next_year = now() + Duration::from_secs(366 * 24 * 60 * 60);
        Decoded::Rejected(Box::new(Rejection {
            key: self.key.map(str::to_owned),
            time: time.filter(|time| self.keeps_all || *time < next_year),
            reason: reason.to_owned(),
            position,
            rule: None,
            raw,
        }))
    }
}

fn shown_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes[..bytes.len().min(LONGEST_RAW)].utf8_chunks() {
        // Writing to a string can't fail.
        _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    text.extend((bytes.len() > LONGEST_RAW).then_some('…'));
    text
}

impl Extractor {
    pub(crate) fn new(config: ExtractConfig) -> Self {
        Self {
            parser: Parser::new(Arc::clone(&config.formats.schema)),
            config,
            findings: Findings::default(),
            envelope: Vec::new(),
            year_window: None,
            carries_whole_records: false,
        }
    }

    /// Sets the key, the topic and the timestamp that come with the next live record, and the wall clock.
    pub(crate) fn set_envelope(&mut self, key: &str, topic: &str, own_time: EventTime, now: EventTime) {
        (self.config.own_time, self.config.wall_clock) = (own_time, now);
        let Selection { message_key, topic: topic_field, .. } = *self.config.selection();
        self.envelope.clear();
        self.envelope.extend(message_key.map(|field| (field, key.to_owned())));
        self.envelope.extend(topic_field.map(|field| (field, topic.to_owned())));
    }

    #[inline]
    pub(crate) fn for_each_record(&mut self, layout: &Layout, block: &[u8], mut visit: impl FnMut(Record)) {
        let Self { config, parser, findings, envelope, year_window, carries_whole_records } = self;
        config.times.year_window = year_window.or(layout.year_window);
        let keeps_all = config.selection().keep.is_none();
        // Records are checked for UTF-8 one by one only if the block as a whole fails.
        let whole = simdutf8::basic::from_utf8(block).ok();
        for frame in layout.framing.records(block) {
            let (offset, bytes) = (frame.record.start, &block[frame.record.clone()]);
            let text = whole.map_or_else(|| str::from_utf8(bytes).ok(), |whole| whole.get(frame.record));
            let parsed = match text {
                _ if frame.unclosed_quote => {
                    Parsed::Unreadable("a quote is opened and never closed".to_owned())
                }
                _ if bytes.len() > MAX_RECORD_BYTES => Parsed::Unreadable(too_long("it is")),
                Some(text) => parser.parse(layout, text),
                None => Parsed::Unreadable("it is not UTF-8: name its encoding with --encoding".to_owned()),
            };
            envelope.iter().for_each(|(field, value)| parser.set(*field, value));
            findings.clear();
            if let Parsed::Unreadable(_) = parsed {
                findings.rejected_end = salvage::rejected_end(config, parser, layout, bytes, envelope);
            }
            let (text, mut values, mut key) = (text.unwrap_or_default(), None, None);
            match parsed {
                Parsed::Record => key = classify(config, *values.insert(parser.values(text)), findings),
                Parsed::Blank => continue,
                Parsed::OtherLine => findings.list.push(Finding::Skipped { time: None }),
                Parsed::Unreadable(reason) => findings.list.push(Finding::Rejected { reason, time: None }),
            }
            let carried = if keeps_all || *carries_whole_records { text } else { "" };
            visit(Record { offset, bytes, values, key, findings, text, keeps_all, carried, layout, parser });
        }
    }
}
