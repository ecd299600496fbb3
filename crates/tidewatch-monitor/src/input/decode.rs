//! From an input's bytes to UTF-8: decompression and transcoding.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_rw::DecodingReader;

use super::Origin;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::text::quote;

type Bytes = Box<dyn Read + Send>;

pub(crate) fn encoding(label: Option<&str>) -> Result<&'static Encoding> {
    label.map_or(Ok(UTF_8), |label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::Usage(format!(
                "--encoding {} is unknown; some known ones are windows-1252, gbk and shift_jis",
                quote(label)
            ))
        })
    })
}

/// An input as UTF-8. Bytes that are not valid UTF-8 pass through, so that only their records are rejected.
pub(crate) struct Text {
    pub(super) bytes: Bytes,
    /// Where these bytes begin in the file, if they can be read again from there as they are.
    pub(super) file_offset: Option<u64>,
    pub(super) encoding: &'static Encoding,
}

impl Text {
    pub(crate) fn open(
        origin: &Origin,
        stated: &'static Encoding,
        progress: &Arc<Progress>,
    ) -> io::Result<Self> {
        let raw: Bytes = match &origin.path {
            Some(path) => Box::new(File::open(path)?.take(origin.size.unwrap_or(u64::MAX))),
            None => Box::new(io::stdin()),
        };
        let (magic, raw) = peek(Box::new(Counted(raw, Arc::clone(progress))))?;
        let (unpacked, packed): (Bytes, _) = match magic[..] {
            [0x1f, 0x8b, ..] => (Box::new(flate2::read::MultiGzDecoder::new(raw)), true),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                (Box::new(zstd::Decoder::new(raw)?), true)
            }
            _ => (raw, false),
        };
        let (mark, mut bytes) = peek(unpacked)?;
        let (encoding, mark_length) = Encoding::for_bom(&mark).unwrap_or((stated, 0));
        bytes.read_exact(&mut [0; 3][..mark_length])?;
        if encoding != UTF_8 {
            bytes = Box::new(DecodingReader::new(
                BufReader::new(bytes),
                encoding.new_decoder_without_bom_handling(),
            ));
        }
        let rereadable = origin.size.is_some() && !packed && encoding == UTF_8;
        Ok(Self { bytes, file_offset: rereadable.then_some(mark_length as u64), encoding })
    }
}

/// The first four bytes, and a reader that still gives them.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut first = Vec::new();
    bytes.by_ref().take(4).read_to_end(&mut first)?;
    Ok((first.clone(), Box::new(Cursor::new(first).chain(bytes))))
}

struct Counted(Bytes, Arc<Progress>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add(read))
    }
}
