//! From a block's bytes to what each of its records means.

mod judge;

use std::sync::Arc;

pub(crate) use judge::{Finding, Findings, Meaning};

use crate::event::{Entry, Sheet};
use crate::format::{LONGEST_RECORD, Layout, Parsed, Parser, Syntax, Values};

pub(crate) struct Extractor {
    meaning: Meaning,
    parser: Parser,
    findings: Findings,
}

/// One record, and what was found in it.
pub(crate) struct Record<'a> {
    /// Where it starts in its block.
    pub(crate) offset: usize,
    pub(crate) bytes: &'a [u8],
    /// `None` if it could not be parsed.
    pub(crate) values: Option<Values<'a>>,
    pub(crate) key: Option<&'a str>,
    pub(crate) findings: &'a Findings,
    text: &'a str,
    syntax: &'a Syntax,
    parser: &'a Parser,
}

impl Record<'_> {
    #[inline]
    pub(crate) fn add_to(&self, sheet: &mut Sheet) -> Entry {
        let write_json = |json: &mut String| self.parser.write_json(self.syntax, self.text, json);
        sheet.add(self.key.unwrap_or_default(), self.text, write_json)
    }
}

impl Extractor {
    pub(crate) fn new(meaning: Meaning) -> Self {
        Self { parser: Parser::new(Arc::clone(&meaning.formats)), meaning, findings: Findings::default() }
    }

    #[inline]
    pub(crate) fn for_each_record(&mut self, layout: &Layout, block: &[u8], mut visit: impl FnMut(Record)) {
        let Self { meaning, parser, findings } = self;
        // Records are checked for UTF-8 one by one only if the block as a whole fails.
        let whole = simdutf8::basic::from_utf8(block).ok();
        for frame in layout.framing.records(block) {
            let (offset, bytes) = (frame.record.start, &block[frame.record.clone()]);
            let text = whole.map_or_else(|| str::from_utf8(bytes).ok(), |whole| whole.get(frame.record));
            let parsed = match text {
                _ if frame.unclosed_quote => {
                    Parsed::Unreadable("a quote is opened and never closed".to_owned())
                }
                _ if bytes.len() > LONGEST_RECORD => {
                    Parsed::Unreadable(format!("it is longer than the limit of {} MiB", LONGEST_RECORD >> 20))
                }
                Some(text) => parser.parse(&layout.syntax, text),
                None => {
                    Parsed::Unreadable("it is not UTF-8: name the file's encoding with --encoding".to_owned())
                }
            };
            findings.list.clear();
            findings.matched.clear();
            findings.odd_local_times.clear();
            let (text, mut values, mut key) = (text.unwrap_or_default(), None, None);
            match parsed {
                Parsed::Record => key = judge::judge(meaning, *values.insert(parser.values(text)), findings),
                Parsed::Blank => continue,
                Parsed::OtherLine => findings.list.push(Finding::Skipped { time: None }),
                Parsed::Unreadable(reason) => findings.list.push(Finding::Rejected { reason, time: None }),
            }
            visit(Record { offset, bytes, values, key, findings, text, syntax: &layout.syntax, parser });
        }
    }
}
