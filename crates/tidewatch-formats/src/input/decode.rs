//! From an input's bytes to UTF-8: decompression, conversion and transcoding.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_rw::DecodingReader;

use super::Compression;
use super::binary::{BinaryFormat, SheetChoice, in_temporary_folder};
use crate::format::Revision;
use crate::limits::check_expansion;

type Bytes = Box<dyn Read + Send>;

pub struct RawInput<'a> {
    pub bytes: Bytes,
    pub regular_file: Option<&'a Path>,
    pub encoding: &'static Encoding,
    pub sheet: Option<&'a str>,
}

/// An input as UTF-8. Bytes that are not valid UTF-8 pass through, so that only their records are rejected.
pub struct TextStream {
    pub(super) bytes: Bytes,
    /// Where these bytes begin in the file, if they can be read again from there as they are.
    pub(super) file_offset: Option<u64>,
    pub(super) encoding: &'static Encoding,
    pub is_sheet: bool,
    pub sheet_note: Option<String>,
}

impl TextStream {
    /// `fits` picks a workbook's sheet by its first rows, if `origin` names none.
    pub fn open(input: RawInput, fits: &dyn Fn(&[u8]) -> bool, revision: Revision) -> io::Result<Self> {
        let raw_bytes = Arc::<AtomicU64>::default();
        let (magic, mut bytes) = peek(Box::new(Counted { raw: input.bytes, bytes: Arc::clone(&raw_bytes) }))?;
        let packing = Compression::of(&magic);
        if let Some(packing) = packing {
            bytes = Box::new(Bounded { unpacked: packing.decoder(bytes)?, bytes: 0, raw_bytes });
        }
        let is_plain_file = input.regular_file.is_some() && packing.is_none();
        let (start, mut bytes) = peek(bytes)?;
        if let Some(binary) = BinaryFormat::of(&start) {
            let file = match input.regular_file.filter(|_| is_plain_file) {
                Some(path) => File::open(path)?,
                None => copy_of(bytes)?,
            };
            let (bytes, sheet_note) =
                binary.to_text(file, &SheetChoice { name: input.sheet, fits }, revision)?;
            let is_sheet = binary.is_workbook();
            return Ok(Self {
                bytes: Box::new(bytes),
                file_offset: None,
                encoding: UTF_8,
                is_sheet,
                sheet_note,
            });
        }
        let (encoding, mark_length) = Encoding::for_bom(&start).unwrap_or((input.encoding, 0));
        bytes.read_exact(&mut [0; 3][..mark_length])?;
        if encoding != UTF_8 {
            bytes = Box::new(DecodingReader::new(
                BufReader::new(bytes),
                encoding.new_decoder_without_bom_handling(),
            ));
        }
        let file_offset = (is_plain_file && encoding == UTF_8).then_some(mark_length as u64);
        Ok(Self { bytes, file_offset, encoding, is_sheet: false, sheet_note: None })
    }
}

/// The first few bytes, and a reader that still gives them.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut first = Vec::new();
    bytes.by_ref().take(8).read_to_end(&mut first)?;
    Ok((first.clone(), Box::new(Cursor::new(first).chain(bytes))))
}

fn copy_of(mut bytes: Bytes) -> io::Result<File> {
    let mut copy = tempfile::tempfile().map_err(in_temporary_folder)?;
    io::copy(&mut bytes, &mut copy)?;
    io::Seek::rewind(&mut copy).map(|()| copy)
}

struct Counted {
    raw: Bytes,
    bytes: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.raw.read(buffer)?;
        self.bytes.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}

struct Bounded {
    unpacked: Bytes,
    bytes: u64,
    raw_bytes: Arc<AtomicU64>,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.unpacked.read(buffer)?;
        self.bytes += read as u64;
        check_expansion(self.raw_bytes.load(Relaxed), self.bytes).map(|()| read)
    }
}
