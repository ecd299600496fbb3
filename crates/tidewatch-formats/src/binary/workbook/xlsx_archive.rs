//! Reads an `.xlsx` as a zip archive, for what calamine doesn't check or expose.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use quick_xml::events::Event;
use zip::ZipArchive;

use super::unreadable;
use crate::compression::check_expansion;
use crate::error::{ErrorKind, Result};

const WORKBOOK: &str = "xl/workbook.xml";
/// Attributes of `calcPr` which say that the stored values of formulas are not to be trusted.
const STALE: [(&str, &str); 4] =
    [("fullCalcOnLoad", "1"), ("fullCalcOnLoad", "true"), ("calcOnSave", "0"), ("calcOnSave", "false")];
/// Other kinds of zip archive, each by a part that only it has.
const OTHER_KINDS: [(&str, &str); 5] = [
    ("xl/workbook.bin", "a binary Excel workbook (.xlsb)"),
    ("content.xml", "an OpenDocument file, such as .ods"),
    ("Index/Document.iwa", "an Apple iWork file, such as .numbers"),
    ("word/document.xml", "a Word document"),
    ("ppt/presentation.xml", "a PowerPoint presentation"),
];

/// Checks every part's checksum and expansion, since calamine loads some parts whole and reads others only partly.
/// Returns whether the workbook's writer left its formulas for a spreadsheet to calculate.
pub(super) fn check(file: &File, size: u64) -> Result<bool> {
    let (mut archive, mut expanded) = (ZipArchive::new(BufReader::new(file)).map_err(unreadable)?, 0);
    if archive.index_for_name(WORKBOOK).is_none() {
        let message = match OTHER_KINDS.iter().find(|(part, _)| archive.index_for_name(part).is_some()) {
            Some((_, kind)) => format!("it is {kind}, which can't be read: save it as .xlsx or CSV"),
            None => {
                "it is a zip archive, but no .xlsx workbook: unpack it, or save it as .xlsx or CSV".into()
            }
        };
        return Err(ErrorKind::Unsupported.error(message));
    }
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(unreadable)?;
        while let read @ 1.. =
            io::copy(&mut part.by_ref().take(1 << 20), &mut io::sink()).map_err(unreadable)?
        {
            expanded += read;
            check_expansion(size, expanded)?;
        }
    }
    needs_recalculation(BufReader::new(archive.by_name(WORKBOOK).map_err(unreadable)?)).map_err(unreadable)
}

fn needs_recalculation(workbook: impl BufRead) -> quick_xml::Result<bool> {
    let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(workbook), Vec::new());
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer)? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == "calcPr" => {
                return Ok(tag
                    .attributes()
                    .flatten()
                    .any(|it| STALE.contains(&(it.key.as_ref(), &*it.value))));
            }
            Event::Eof => return Ok(false),
            _ => {}
        }
    }
}
