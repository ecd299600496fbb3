//! MessagePack's markers: the first byte of each value, and the number or length that follows it.
//!
//! The `rmp` crate writes each byte through `io::Write`. These functions inline to a few stores.

pub(super) const MAP_OF_ONE: u8 = 0x81;
pub(super) const NIL: u8 = 0xc0;
pub(super) const FALSE: u8 = 0xc2;
pub(super) const TRUE: u8 = 0xc3;
pub(super) const F32: u8 = 0xca;
pub(super) const F64: u8 = 0xcb;
pub(super) const U8: u8 = 0xcc;
pub(super) const U16: u8 = 0xcd;
pub(super) const U32: u8 = 0xce;
pub(super) const U64: u8 = 0xcf;
pub(super) const I8: u8 = 0xd0;
pub(super) const I16: u8 = 0xd1;
pub(super) const I32: u8 = 0xd2;
pub(super) const I64: u8 = 0xd3;

/// The markers of a type that has a length.
#[derive(Clone, Copy)]
pub(super) struct Lengths {
    /// A length below `short_lengths` is added to this marker.
    short: u8,
    short_lengths: u8,
    /// The markers before a length of one, two and four bytes.
    one: Option<u8>,
    two: u8,
    four: u8,
}

pub(super) const STRING: Lengths =
    Lengths { short: 0xa0, short_lengths: 32, one: Some(0xd9), two: 0xda, four: 0xdb };
pub(super) const BINARY: Lengths =
    Lengths { short: 0, short_lengths: 0, one: Some(0xc4), two: 0xc5, four: 0xc6 };
pub(super) const ARRAY: Lengths =
    Lengths { short: 0x90, short_lengths: 16, one: None, two: 0xdc, four: 0xdd };
pub(super) const MAP: Lengths = Lengths { short: 0x80, short_lengths: 16, one: None, two: 0xde, four: 0xdf };

/// Appends a marker and the last `width` bytes of a number. It copies all eight, since a fixed size needs no call.
#[inline(always)]
pub(super) fn put_marked(out: &mut Vec<u8>, marker: u8, number: u64, width: usize) {
    let (mut bytes, end) = ([marker; 9], out.len() + 1 + width);
    bytes[1..].copy_from_slice(&(number << (64 - 8 * width)).to_be_bytes());
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[inline]
pub(super) fn put_unsigned(out: &mut Vec<u8>, number: u64) {
    let (marker, width) = match number {
        ..0x80 => return out.push(number as u8),
        0x80..0x100 => (U8, 1),
        0x100..0x1_0000 => (U16, 2),
        0x1_0000..0x1_0000_0000 => (U32, 4),
        _ => (U64, 8),
    };
    put_marked(out, marker, number, width);
}

#[inline]
pub(super) fn put_signed(out: &mut Vec<u8>, number: i64) {
    if number >= 0 { put_unsigned(out, number as u64) } else { put_negative(out, number) }
}

fn put_negative(out: &mut Vec<u8>, number: i64) {
    let (marker, width) = match number {
        -0x20.. => return out.push(number as u8),
        -0x80..-0x20 => (I8, 1),
        -0x8000..-0x80 => (I16, 2),
        -0x8000_0000..-0x8000 => (I32, 4),
        _ => (I64, 8),
    };
    put_marked(out, marker, number as u64, width);
}

#[inline(always)]
pub(super) fn put_length(out: &mut Vec<u8>, lengths: Lengths, length: usize) {
    let (marker, width) = match lengths.one {
        _ if length < lengths.short_lengths.into() => return out.push(lengths.short + length as u8),
        Some(one) if length < 0x100 => (one, 1),
        _ if length < 0x1_0000 => (lengths.two, 2),
        _ => (lengths.four, 4),
    };
    put_marked(out, marker, length as u64, width);
}

/// Puts a length before the items that were written from `start` on.
pub(super) fn insert_length(out: &mut Vec<u8>, start: usize, lengths: Lengths, length: usize) {
    let end = out.len();
    put_length(out, lengths, length);
    let added = out.len() - end;
    out[start..].rotate_right(added);
}

#[inline(always)]
pub(super) fn put_text(out: &mut Vec<u8>, lengths: Lengths, text: &[u8]) {
    put_length(out, lengths, text.len());
    out.extend_from_slice(text);
}

/// Appends the name of a field or a variant. A short constant one becomes a single copy, with its marker.
#[inline(always)]
pub(super) fn put_name(out: &mut Vec<u8>, name: &str) {
    let mut bytes = [0; 16];
    let Some(room) = bytes.get_mut(1..=name.len()) else { return put_text(out, STRING, name.as_bytes()) };
    room.copy_from_slice(name.as_bytes());
    bytes[0] = STRING.short + name.len() as u8;
    out.extend_from_slice(&bytes[..=name.len()]);
}

#[inline(always)]
pub(super) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

/// Reads the length that follows `marker`, or returns `None` if that is another type's or the bytes end.
#[inline(always)]
pub(super) fn take_length(bytes: &mut &[u8], marker: u8, lengths: Lengths) -> Option<usize> {
    match marker.wrapping_sub(lengths.short) {
        length if length < lengths.short_lengths => Some(length.into()),
        _ if Some(marker) == lengths.one => take_array(bytes).map(|[length]| length.into()),
        _ if marker == lengths.two => take_array(bytes).map(|length| u16::from_be_bytes(length).into()),
        _ if marker == lengths.four => take_array(bytes).map(|length| u32::from_be_bytes(length) as usize),
        _ => None,
    }
}
