//! Text encodings: their names, byte order marks, and transcoding a line at a time.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memchr_iter;

use crate::error::{Error, Result};

/// Replaces bytes that are invalid in their encoding. It is invalid UTF-8 too, so only their record is rejected.
const NOT_UTF_8: u8 = 0xff;

/// Other programs' names for encodings, without punctuation, each with its WHATWG label.
const ALIASES: [(&str, &str); 16] = [
    ("utf8sig", "utf-8"),
    ("utf8bom", "utf-8"),
    ("utf8mb4", "utf-8"),
    ("utf16", "utf-16"),
    ("utf16le", "utf-16le"),
    ("utf16be", "utf-16be"),
    ("euccn", "gbk"),
    ("eucjp", "euc-jp"),
    ("euckr", "euc-kr"),
    ("uhc", "euc-kr"),
    ("shiftjis", "shift_jis"),
    ("big5hkscs", "big5"),
    ("macroman", "macintosh"),
    ("maccyrillic", "x-mac-cyrillic"),
    ("latin9", "iso-8859-15"),
    ("koi8r", "koi8-r"),
];

/// Finds an encoding by the name that browsers, Windows, Python or Java give it. With no name, it is UTF-8.
pub fn encoding(name: Option<&str>) -> Result<&'static Encoding> {
    let Some(name) = name else { return Ok(UTF_8) };
    let known = "some known ones are windows-1252, gbk and shift_jis";
    find(name).ok_or_else(|| Error::invalid_option("--encoding", name, format!("is unknown; {known}")))
}

fn find(name: &str) -> Option<&'static Encoding> {
    let bare = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let alias = ALIASES.iter().find(|(alias, _)| *alias == bare).map_or(&*bare, |(_, label)| label);
    let by_label = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    let code_page =
        ["cp", "ms", "windows", "win", ""].iter().find_map(|it| bare.strip_prefix(it)?.parse().ok());
    [name, &name.replace('_', "-"), alias]
        .into_iter()
        .find_map(by_label)
        .or_else(|| codepage::to_encoding_no_replacement(code_page?))
}

/// The encoding of an input that starts with `head`, and the length of its byte order mark, which overrides `stated`.
pub(crate) fn sniff_bom(head: &[u8], stated: &'static Encoding) -> (&'static Encoding, usize) {
    Encoding::for_bom(head).unwrap_or((stated, 0))
}

/// Finds the lines of a growing input in its own encoding, and transcodes them to UTF-8.
///
/// It keeps no state between lines, so a reader can checkpoint the offset of any line and resume there.
#[derive(Clone, Copy)]
pub struct LineDecoder {
    encoding: &'static Encoding,
    newline: u8,
}

impl LineDecoder {
    /// Infers the encoding and line ending from an input's start. Also returns the length of its byte order mark.
    pub fn detect(head: &[u8], stated: &'static Encoding) -> (Self, usize) {
        let (encoding, bom_bytes) = sniff_bom(head, stated);
        // A single carriage return may be half of a CRLF whose line feed is yet to come, or a stray one.
        let lines = head.split(|&byte| byte == b'\r').filter(|line| line.iter().any(|&byte| byte != 0));
        let returns_only = !head.contains(&b'\n') && lines.count() > 2;
        (Self { encoding, newline: if returns_only { b'\r' } else { b'\n' } }, bom_bytes)
    }

    /// The byte that ends a line of the decoded text.
    #[inline]
    pub fn newline(self) -> u8 {
        self.newline
    }

    /// Whether decoding only copies, so that offsets in the text are offsets in the input.
    #[inline]
    pub fn is_utf8(self) -> bool {
        self.encoding == UTF_8
    }

    /// The offset after each line ending in `bytes`, which must begin at the start of a line.
    #[inline]
    pub fn line_ends(self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
        memchr_iter(self.newline, bytes).filter_map(move |at| {
            if self.encoding == UTF_16LE {
                (at % 2 == 0 && bytes.get(at + 1) == Some(&0)).then_some(at + 2)
            } else if self.encoding == UTF_16BE {
                (at % 2 == 1 && bytes[at - 1] == 0).then_some(at + 1)
            } else {
                Some(at + 1)
            }
        })
    }

    /// Appends whole lines to `text` as UTF-8. Bytes that are invalid in the encoding stay invalid there.
    #[inline]
    pub fn decode(self, mut bytes: &[u8], text: &mut Vec<u8>) {
        if self.is_utf8() {
            return text.extend_from_slice(bytes);
        }
        let (mut decoder, mut buffer) = (self.encoding.new_decoder_without_bom_handling(), [0; 4096]);
        loop {
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut buffer, true);
            text.extend_from_slice(&buffer[..written]);
            bytes = &bytes[read..];
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => text.push(NOT_UTF_8),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_programs_names_are_known() {
        for (name, label) in [
            ("cp936", "GBK"),
            ("MS932", "Shift_JIS"),
            ("cp949", "EUC-KR"),
            ("950", "Big5"),
            ("WIN1251", "windows-1251"),
            ("cp65001", "UTF-8"),
            ("latin-1", "windows-1252"),
            ("latin_2", "ISO-8859-2"),
            ("iso8859_15", "ISO-8859-15"),
            ("utf-8-sig", "UTF-8"),
            ("utf_16_be", "UTF-16BE"),
            ("euc_jp", "EUC-JP"),
            ("mac_roman", "macintosh"),
        ] {
            assert_eq!(find(name).map(Encoding::name), Some(label), "{name}");
        }
        for unknown in ["ansi", "cp437", "iso-2022-kr", ""] {
            assert_eq!(find(unknown), None, "{unknown}");
        }
    }
}
