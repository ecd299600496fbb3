//! From a file's bytes to batches of events, a block at a time.

use std::fs::File;
use std::os::unix::fs::FileExt;

use memchr::{memchr, memchr_iter, memmem, memrchr};
use xxhash_rust::xxh3::xxh3_64;

const BLOCK_BYTES: usize = 256 << 10;
/// Spare bytes after a block, so that whole words can be read up to its end.
pub const PADDING: usize = 64;

/// Known only at run time, as the command's options are.
pub struct Fields {
    pub time: String,
    key: String,
    condition: String,
    values: [String; 2],
    keep: Vec<String>,
}

impl Fields {
    pub fn standard() -> Self {
        let text = |it: &str| std::hint::black_box(it.to_owned());
        let (values, keep) = ([text("\"CREATE\""), text("\"PAY\"")], vec![text("userId"), text("amount")]);
        Self { time: text("eventTime"), key: text("orderId"), condition: text("eventType"), values, keep }
    }
}

pub struct Block {
    pub file: usize,
    pub offset: u64,
    pub length: usize,
    pub earliest: i64,
    pub latest: i64,
}

/// A watermark needs only a lower bound, so this looks for the name anywhere and frames no record.
pub fn first_pass(files: &[File], time: &str) -> Vec<Block> {
    let name = format!("\"{time}\":");
    let scan = |index| scan(files, index, &name);
    let mut blocks: Vec<_> = std::thread::scope(|scope| {
        let scans: Vec<_> = (0..files.len()).map(|index| scope.spawn(move || scan(index))).collect();
        scans.into_iter().flat_map(|scan| scan.join().unwrap()).collect()
    });
    blocks.sort_by_key(|block| block.earliest);
    blocks
}

#[inline(never)]
fn scan(files: &[File], index: usize, name: &str) -> Vec<Block> {
    let (finder, mut blocks, mut offset) = (memmem::Finder::new(name), Vec::new(), 0);
    let mut bytes = vec![0; BLOCK_BYTES + PADDING];
    loop {
        let read = files[index].read_at(&mut bytes[..BLOCK_BYTES], offset).unwrap();
        let Some(length) = memrchr(b'\n', &bytes[..read]).map(|at| at + 1) else { return blocks };
        let (mut earliest, mut latest, mut found) = (i64::MAX, i64::MIN, 0);
        for at in finder.find_iter(&bytes[..length]) {
            let time = number(&bytes, at + name.len());
            (earliest, latest, found) = (earliest.min(time), latest.max(time), found + 1);
        }
        assert_eq!(found, memchr_iter(b'\n', &bytes[..length]).count(), "this block needs a full parse");
        std::hint::black_box(xxh3_64(&bytes[..length])); // The input's fingerprint.
        blocks.push(Block { file: index, offset, length, earliest, latest });
        offset += length as u64;
    }
}

/// Plain data: its text is in its batch, as the record and then the JSON that outcomes show.
#[derive(Clone, Copy)]
pub struct Event {
    pub time: i64,
    pub hash: u64,
    pub from: u32,
    pub raw_length: u16,
    pub json_length: u16,
    pub key: (u16, u16),
    pub is_end: bool,
    pub batch: u16,
}

#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    pub text: Vec<u8>,
}

/// The text before a value, in a record whose shape is known.
struct Literal {
    word: u128,
    mask: u128,
    length: usize,
}

pub struct Parser<'a> {
    fields: &'a Fields,
    shape: Vec<Literal>,
    spans: Vec<(usize, usize)>,
    /// Places in the shape.
    key: usize,
    time: usize,
    condition: usize,
    keep: Vec<([u8; 32], usize, usize)>,
}

impl<'a> Parser<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        Self { fields, shape: Vec::new(), spans: Vec::new(), key: 0, time: 0, condition: 0, keep: Vec::new() }
    }

    #[cold]
    fn learn(&mut self, bytes: &[u8]) {
        let (mut names, mut at) = (Vec::new(), 0);
        while bytes[at] != b'}' {
            let length = memchr(b':', &bytes[at..]).unwrap() + 1;
            let (mut word, mut mask) = ([0; 16], [0; 16]);
            word[..length].copy_from_slice(&bytes[at..at + length]);
            mask[..length].fill(0xff);
            self.shape.push(Literal {
                word: u128::from_le_bytes(word),
                mask: u128::from_le_bytes(mask),
                length,
            });
            names.push(&bytes[at + 2..at + length - 2]);
            at = value_end(bytes, at + length);
        }
        let place = |name: &String| names.iter().position(|it| *it == name.as_bytes()).unwrap();
        let Fields { time, key, condition, keep, .. } = self.fields;
        (self.key, self.time, self.condition) = (place(key), place(time), place(condition));
        for (index, name) in keep.iter().enumerate() {
            let (label, mut padded) = (format!("{}\"{name}\":", if index == 0 { '{' } else { ',' }), [0; 32]);
            padded[..label.len()].copy_from_slice(label.as_bytes());
            self.keep.push((padded, label.len(), place(name)));
        }
        self.spans = vec![(0, 0); names.len()];
    }

    #[inline(never)]
    pub fn parse(&mut self, bytes: &[u8], length: usize, batches: &mut [Batch]) {
        simdutf8::basic::from_utf8(&bytes[..length]).unwrap();
        if self.shape.is_empty() {
            self.learn(bytes);
        }
        let mut at = 0;
        while at < length {
            let from = at;
            for (literal, span) in self.shape.iter().zip(&mut self.spans) {
                let text = u128::from_le_bytes(*bytes[at..].first_chunk().unwrap());
                assert!(text & literal.mask == literal.word, "this record needs a full parse");
                let start = at + literal.length;
                at = value_end(bytes, start);
                *span = (start, at);
            }
            assert!(bytes[at..].starts_with(b"}\n"));
            at += 2;
            let (start, end) = self.spans[self.condition];
            let Some(kind) = self.fields.values.iter().position(|it| it.as_bytes() == &bytes[start..end])
            else {
                continue;
            };
            let key = (self.spans[self.key].0 + 1, self.spans[self.key].1 - 1);
            let hash = xxh3_64(&bytes[key.0..key.1]);
            let batch = &mut batches[((hash >> 54) as usize * batches.len()) >> 10];
            let (text_from, raw_length) = (batch.text.len(), at - 1 - from);
            batch.text.extend_from_slice(&bytes[from..at - 1]);
            for (label, label_length, place) in &self.keep {
                let (start, end) = self.spans[*place];
                push_short(&mut batch.text, label, *label_length);
                push_short(&mut batch.text, &bytes[start..], end - start);
            }
            batch.text.push(b'}');
            batch.events.push(Event {
                time: number(bytes, self.spans[self.time].0),
                hash,
                from: text_from as u32,
                raw_length: raw_length as u16,
                json_length: (batch.text.len() - text_from - raw_length) as u16,
                key: ((key.0 - from) as u16, (key.1 - from) as u16),
                is_end: kind == 1,
                batch: 0,
            });
        }
    }
}

/// A copy of a fixed size is one instruction; one of a variable size is a call.
#[inline(always)]
fn push_short(out: &mut Vec<u8>, source: &[u8], length: usize) {
    match source.first_chunk::<32>() {
        Some(chunk) if length <= 32 => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[..length]),
    }
}

const ONES: u64 = u64::from_le_bytes([1; 8]);

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

#[inline(always)]
fn first_of(bytes: &[u8], mut at: usize, flags: impl Fn(u64) -> u64) -> usize {
    loop {
        match flags(word(bytes, at)) & (ONES * 0x80) {
            0 => at += 8,
            marked => return at + marked.trailing_zeros() as usize / 8,
        }
    }
}

#[inline(always)]
fn non_digits(word: u64) -> u64 {
    let values = word ^ (ONES * u64::from(b'0'));
    values.wrapping_add(ONES * (0x80 - 10)) | values
}

/// Where a plain string or whole number ends.
#[inline(always)]
fn value_end(bytes: &[u8], start: usize) -> usize {
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    if bytes[start] == b'"' {
        let stops =
            |word| below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1) | below(word, b' ');
        let end = first_of(bytes, start + 1, stops);
        assert!(bytes[end] == b'"', "this record needs a full parse");
        end + 1
    } else {
        assert!(matches!(bytes[start], b'1'..=b'9'), "this record needs a full parse");
        first_of(bytes, start, non_digits)
    }
}

/// Eight digits at a time.
#[inline(always)]
fn number(bytes: &[u8], mut at: usize) -> i64 {
    const SCALES: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let mut value = 0u64;
    loop {
        let text = word(bytes, at);
        let count = (non_digits(text) & (ONES * 0x80)).trailing_zeros() / 8;
        let digits = text.unbounded_shl(64 - 8 * count) & (ONES * 0x0f);
        let pairs = (digits.wrapping_mul(2561) >> 8) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(6_553_601) >> 16) & 0x0000_ffff_0000_ffff;
        value = value * SCALES[count as usize] + (fours.wrapping_mul(42_949_672_960_001) >> 32);
        if count < 8 {
            return value as i64;
        }
        at += 8;
    }
}
