//! A frame is a length, a checksum and a payload. Every stored byte after a file's header is in one.

use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Cause, Result};

pub(crate) const OVERHEAD: usize = 8;

/// Appends a frame whose payload `write` appends.
#[inline]
pub(crate) fn append(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
    let start = out.len();
    out.extend_from_slice(&[0; OVERHEAD]);
    write(out)?;
    seal(&mut out[start..])
}

/// Fills in the length and checksum of a frame whose payload is in place.
#[inline]
pub(crate) fn seal(frame: &mut [u8]) -> Result<()> {
    let (head, payload) = frame.split_at_mut(OVERHEAD);
    let length = u32::try_from(payload.len()).map_err(|_| too_large())?;
    head.copy_from_slice(&(u64::from(length) | u64::from(checksum(payload)) << 32).to_le_bytes());
    Ok(())
}

#[cold]
pub(crate) fn too_large() -> Cause {
    "one value takes more than the limit of 4 GB".into()
}

/// The size of the frame at the start of `bytes`, or `None` if its length and checksum are cut short.
#[inline]
pub(crate) fn size(bytes: &[u8]) -> Option<usize> {
    Some(OVERHEAD + u64::from_le_bytes(*bytes.first_chunk()?) as u32 as usize)
}

/// The payload of the frame at the start of `bytes`, or `None` if it is cut short or damaged.
#[inline]
pub(crate) fn payload(bytes: &[u8]) -> Option<&[u8]> {
    let stated = (u64::from_le_bytes(*bytes.first_chunk()?) >> 32) as u32;
    bytes.get(OVERHEAD..size(bytes)?).filter(|payload| checksum(payload) == stated)
}

#[inline]
fn checksum(payload: &[u8]) -> u32 {
    xxh3_64(payload) as u32
}
