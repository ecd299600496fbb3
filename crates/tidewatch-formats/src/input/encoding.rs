//! The names of text encodings, as browsers, Windows, Python and Java spell them.

use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Result};
use crate::text::quote;

/// Names with their punctuation taken out, each with its WHATWG label.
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

pub fn encoding(name: Option<&str>) -> Result<&'static Encoding> {
    name.map_or(Ok(UTF_8), |name| {
        find(name).ok_or_else(|| {
            Error::invalid_option(format!(
                "--encoding {} is unknown; some known ones are windows-1252, gbk and shift_jis",
                quote(name)
            ))
        })
    })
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
