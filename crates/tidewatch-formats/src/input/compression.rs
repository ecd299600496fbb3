//! Gzip and zstd.

use std::io::{self, Read};

/// Logs pack about tenfold. Only the same few bytes over and over pack this well.
const MOST_EXPANSION: u64 = 250;
const ALWAYS_UNPACKED: u64 = 64 << 20;

/// Refuses a small file that would keep a job busy for hours, or fill its disk.
pub fn check_expansion(packed_bytes: u64, unpacked_bytes: u64) -> io::Result<()> {
    if unpacked_bytes <= packed_bytes.saturating_mul(MOST_EXPANSION).max(ALWAYS_UNPACKED) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "it unpacks to more than the limit of {MOST_EXPANSION} times its size. If that is as it should be, give it as plain text"
    )))
}

/// How a file is compressed.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn decoder(self, packed: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::new(packed)?),
        })
    }
}
