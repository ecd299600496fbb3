//! Recognises the formats that can't be read, so that such a file gets one clear error and not one for each line.

use file_format::{FileFormat, Kind};

const SAMPLED_BYTES: usize = 8 << 10;
/// Data formats that the `file_format` crate doesn't know: name, signature's offset, and signature.
const DATA_FORMATS: [(&str, usize, &[u8]); 12] = [
    ("Apache ORC", 0, b"ORC"),
    ("an Apache Arrow stream", 0, b"\xff\xff\xff\xff"),
    ("Feather", 0, b"FEA1"),
    ("encrypted Parquet", 0, b"PARE"),
    ("a DuckDB database", 8, b"DUCK"),
    ("HDF5", 0, b"\x89HDF"),
    ("a PostgreSQL dump", 0, b"PGDMP"),
    ("a Hadoop SequenceFile", 0, b"SEQ\x06"),
    ("a Python pickle", 0, b"\x80\x04\x95"),
    ("a Python pickle", 0, b"\x80\x05\x95"),
    ("a systemd journal", 0, b"LPKSHHRH"),
    ("a Windows event log (EVTX)", 0, b"ElfFile\0"),
];

/// The formats that are read only from an input that ends, and their signatures.
const READ_WHOLE: [(&str, &[u8]); 4] = [
    ("an Avro file", b"Obj\x01"),
    ("a Parquet file", b"PAR1\x15"),
    ("a workbook or another Office file", b"\xd0\xcf\x11\xe0"),
    ("a workbook or a zip archive", b"PK\x03\x04"),
];

/// Refuses an input whose first bytes are not text.
pub(super) fn check_is_text(head: &[u8]) -> Result<(), String> {
    let head = &head[..head.len().min(SAMPLED_BYTES)];
    // These are read before any text is looked for, so here the input is followed. An Avro file's start is mostly text.
    if let Some((name, _)) = READ_WHOLE.iter().find(|(_, signature)| head.starts_with(signature)) {
        return Err(format!(
            "it is {name}, which can be read only as a whole, and can't be followed: leave out --follow"
        ));
    }
    // Not every control byte counts: text may have colour escapes, Hive's delimiters or ASCII's separators.
    let controls = head.iter().filter(|byte| matches!(byte, 0 | 0x04..=0x08 | 0x0e..=0x19)).count();
    let starts_with_nuls = head.iter().take(64).filter(|&&byte| byte == 0).count() > 1;
    let has_other_bytes = str::from_utf8(head).is_err_and(|error| error.error_len().is_some());
    // Many signatures are a few letters that could start a header, so they count only in what looks binary.
    let may_be_binary = starts_with_nuls || controls * 100 > head.len() || head.starts_with(b"%PDF-");
    match may_be_binary.then(|| name_of(head)).flatten() {
        Some((name, Kind::Compressed | Kind::Archive)) => Err(format!(
            "it is packed as {name}, which can't be read: unpack it, or pack each file with gzip or zstd"
        )),
        Some((name, _)) => {
            Err(format!("it is {name}, which can't be read: export it as CSV, JSON or Parquet"))
        }
        None if starts_with_nuls || has_other_bytes && controls * 25 > head.len() => Err(
            "it is not text, or a kind of file that can be read this way: unpack it, or export it as CSV. \
             UTF-16 with no byte-order mark needs --encoding utf-16le"
                .to_owned(),
        ),
        None => Ok(()),
    }
}

fn name_of(head: &[u8]) -> Option<(String, Kind)> {
    let is_it = |(_, at, signature): &&(&str, usize, &[u8])| {
        head.get(*at..).is_some_and(|it| it.starts_with(signature))
    };
    let format = FileFormat::from_bytes(head);
    match (DATA_FORMATS.iter().find(is_it), format) {
        (Some((name, ..)), _) => Some(((*name).to_owned(), Kind::Database)),
        _ if is_bson(head) => Some(("BSON".to_owned(), Kind::Database)),
        // These can be read, but not here: the input is compressed twice, or damaged. Use the general message.
        (_, FileFormat::ApacheParquet | FileFormat::Gzip | FileFormat::Zstandard | FileFormat::Zip) => None,
        (_, FileFormat::ArbitraryBinaryData | FileFormat::Empty | FileFormat::CompoundFileBinary) => None,
        _ => Some((format.name().to_owned(), format.kind())),
    }
}

/// BSON has no signature, but `mongodump` starts each document with its length, a type, and `_id`.
fn is_bson(head: &[u8]) -> bool {
    head.get(5..).is_some_and(|rest| rest.starts_with(b"_id\0"))
}

/// Refuses the kinds of text that are given in place of records, and that would pass for a table.
pub(super) fn check_is_not_document(head: &[u8]) -> Result<(), String> {
    const SQL: [&str; 6] = ["CREATE TABLE ", "DROP TABLE ", "INSERT INTO ", "PRAGMA ", "/*!", "\\restrict "];
    let text = String::from_utf8_lossy(&head[..head.len().min(SAMPLED_BYTES)]);
    let lines = || text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("--"));
    let first = lines().next().unwrap_or_default();
    // A table's header may begin with this word too, as in `SET ID;created;closed`.
    let is_setting = first.starts_with("SET ") && first.find(';') == Some(first.len() - 1);
    let cause = match () {
        () if first.starts_with("version https://git-lfs.") => {
            "it is a Git LFS pointer, and not the file itself: fetch that with `git lfs pull`"
        }
        () if is_setting
            || SQL.iter().any(|it| first.starts_with(it)) && lines().any(|it| it.ends_with(';')) =>
        {
            "it is an SQL dump, which can't be read: export the table as CSV"
        }
        () if lines().any(|it| it.starts_with("[source.") && it.ends_with(']')) => {
            "it is a job file, and has no records: give it to `tidewatch run`"
        }
        () => return check_is_not_markup(head),
    };
    Err(cause.to_owned())
}

/// Refuses XML and HTML. A header such as `<TICKER>,<DATE>` is neither.
fn check_is_not_markup(head: &[u8]) -> Result<(), String> {
    let start =
        String::from_utf8_lossy(&head[..head.len().min(SAMPLED_BYTES)]).trim_start().to_ascii_lowercase();
    let Some(tag) = start.strip_prefix('<') else { return Ok(()) };
    let is_element = tag.starts_with(char::is_alphabetic)
        && tag.lines().next().is_some_and(|line| {
            line.contains("</") || line.contains("=\"") || !line.contains([',', ';', '\t', '|'])
        })
        && (tag.contains("</") || tag.contains("/>"));
    match () {
        () if !is_element && !["?xml", "!doctype", "!--"].iter().any(|it| tag.starts_with(it)) => Ok(()),
        () if ["!doctype html", "html", "table", "meta"].iter().any(|it| tag.starts_with(it)) => {
            Err("it is HTML, which can't be read: open it in a spreadsheet, and save it as .xlsx or CSV".to_owned())
        }
        () => Err("it is XML, which can't be read: export it as CSV or JSON, or give --pattern if each record is a line".to_owned()),
    }
}
