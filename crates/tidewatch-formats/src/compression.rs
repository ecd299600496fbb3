//! Detects and decompresses gzip and zstd, and guards against decompression bombs.

use std::io::{self, Read};

use crate::error::{ErrorKind, Result};

/// Logs compress about tenfold. Only a few bytes repeated endlessly reach this ratio.
const MAX_EXPANSION: u64 = 250;
const ALWAYS_ALLOWED_BYTES: u64 = 64 << 20;

/// Refuses a small input that expands so far that it would keep a job busy for hours, or fill its disk.
pub fn check_expansion(compressed_bytes: u64, expanded_bytes: u64) -> Result<()> {
    if expanded_bytes <= compressed_bytes.saturating_mul(MAX_EXPANSION).max(ALWAYS_ALLOWED_BYTES) {
        return Ok(());
    }
    Err(ErrorKind::LimitExceeded.error(format!(
        "it unpacks to more than the limit of {MAX_EXPANSION} times its size. If that is as it should be, give it as plain text"
    )))
}

/// How an input is compressed.
#[derive(Clone, Copy)]
pub enum Compression {
    /// Gzip, in one or several members.
    Gzip,
    /// Zstandard, which may start with a skippable frame.
    Zstd,
}

impl Compression {
    /// Recognises the compression by an input's first four bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// A reader of the decompressed bytes. It has no limit: the caller applies [`check_expansion`].
    pub fn decoder(self, compressed: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::new(compressed)?),
        })
    }
}
