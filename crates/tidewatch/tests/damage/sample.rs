//! The checkpoint that is damaged, as frames that can be sealed again.
//!
//! `sample/` is a checkpoint of the job in `readers`, on two workers after a run on one, with its target down and one
//! function too slow to wait for. It is kept, and not made anew, so that a seed always means the same damage.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::{fmt, fs};

use rmpv::Value;
use xxhash_rust::xxh3::xxh3_64;

const HEADER: &[u8] = b"TDWT\x01\0\0\0";
const FRAME_HEAD_BYTES: usize = 8;
const INDEX_ITEM_BYTES: usize = 12;

/// Bytes in the place of others, in one frame's payload or else in the file as it is written.
#[derive(Clone)]
pub struct Splice {
    file: String,
    frame: Option<usize>,
    range: Range<usize>,
    bytes: Vec<u8>,
}

/// Damage that no checksum or size gives away.
pub fn sealed(file: &str, frame: usize, range: Range<usize>, bytes: &[u8]) -> Splice {
    Splice { frame: Some(frame), ..raw(file, range, bytes) }
}

pub fn raw(file: &str, range: Range<usize>, bytes: &[u8]) -> Splice {
    Splice { file: file.to_owned(), frame: None, range, bytes: bytes.to_vec() }
}

impl Splice {
    pub fn parse(text: &str) -> Self {
        let [file, frame, range, bytes] = Vec::from_iter(text.split(' ')).try_into().expect(text);
        let (start, end) = range.split_once("..").expect(text);
        let bytes = hex::decode(bytes.trim_start_matches("0x")).expect(text);
        Self { frame: frame.parse().ok(), ..raw(file, start.parse().unwrap()..end.parse().unwrap(), &bytes) }
    }
}

/// Such as `1-2.keys 0 38..39 0xff`, with `raw` for no frame.
impl fmt::Display for Splice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frame = self.frame.map_or("raw".to_owned(), |frame| frame.to_string());
        write!(f, "{} {frame} {:?} 0x{}", self.file, self.range, hex::encode(&self.bytes))
    }
}

#[derive(Clone)]
pub struct File {
    pub payloads: Vec<Vec<u8>>,
    /// In a segment: the number of its entries, which is that of its index's frame.
    pub entries: Option<usize>,
}

impl File {
    fn parse(bytes: &[u8]) -> Self {
        let (mut rest, mut payloads) = (bytes.strip_prefix(HEADER).unwrap(), Vec::new());
        while let Some(head) = rest.split_off(..FRAME_HEAD_BYTES) {
            let length = u32::from_le_bytes(*head.first_chunk().unwrap());
            payloads.push(rest.split_off(..length as usize).unwrap().to_vec());
        }
        let is_index = |&frame: &usize| {
            payloads[frame].len() == frame * INDEX_ITEM_BYTES
                && payloads[frame].ends_with(&frame_size(&payloads[frame - 1]))
        };
        Self { entries: (1..payloads.len()).find(is_index), payloads }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = HEADER.to_vec();
        for payload in &self.payloads {
            bytes
                .extend([payload.len() as u32, xxh3_64(payload) as u32].map(u32::to_le_bytes).as_flattened());
            bytes.extend(payload);
        }
        bytes
    }
}

fn frame_size(payload: &[u8]) -> [u8; 4] {
    ((FRAME_HEAD_BYTES + payload.len()) as u32).to_le_bytes()
}

#[derive(Clone)]
pub struct Sample {
    pub files: BTreeMap<String, File>,
    raw_damage: Vec<Splice>,
}

impl Sample {
    pub fn load() -> Self {
        let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/damage/sample")).unwrap();
        let parse = |file: fs::DirEntry| {
            (file.file_name().into_string().unwrap(), File::parse(&fs::read(file.path()).unwrap()))
        };
        Self { files: files.map(Result::unwrap).map(parse).collect(), raw_damage: Vec::new() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn manifest_name(&self) -> &str {
        self.names().find(|name| name.starts_with("checkpoint-")).unwrap()
    }

    pub fn with(&self, damage: &[Splice]) -> Self {
        let mut damaged = self.clone();
        damage.iter().for_each(|splice| damaged.apply(splice));
        damaged
    }

    pub fn write(&self, folder: &Path) {
        fs::create_dir(folder).unwrap();
        for (name, file) in &self.files {
            let mut bytes = file.bytes();
            for splice in self.raw_damage.iter().filter(|splice| splice.file == *name) {
                let within = |at: usize| at.min(bytes.len());
                bytes.splice(within(splice.range.start)..within(splice.range.end), splice.bytes.clone());
            }
            fs::write(folder.join(name), bytes).unwrap();
        }
    }

    /// If a frame's size changes, its index and the manifest are brought into line.
    fn apply(&mut self, splice: &Splice) {
        let Some(frame) = splice.frame else { return self.raw_damage.push(splice.clone()) };
        let File { payloads, entries } = self.files.get_mut(&splice.file).unwrap();
        payloads[frame].splice(splice.range.clone(), splice.bytes.clone());
        let (size, size_at) = (frame_size(&payloads[frame]), (frame + 1) * INDEX_ITEM_BYTES - 4);
        if let Some(index) = entries.filter(|&entries| frame < entries)
            && let Some(stated) = payloads[index].get_mut(size_at..size_at + 4)
        {
            stated.copy_from_slice(&size);
        }
        let start =
            HEADER.len() + payloads[..frame].iter().map(|it| FRAME_HEAD_BYTES + it.len()).sum::<usize>();
        let growth = splice.bytes.len() as i64 - splice.range.len() as i64;
        let manifest = self.manifest_name().to_owned();
        let payload = &mut self.files.get_mut(&manifest).unwrap().payloads[0];
        if let Some(mut value) =
            rmpv::decode::read_value(&mut &payload[..]).ok().filter(|_| splice.file != manifest)
        {
            shift(&mut value, (&splice.file, start as u64, growth), false);
            *payload = encode(&value);
        }
    }
}

/// Moves the sizes and offsets in a manifest that lie beyond the start of a frame that has grown.
fn shift(value: &mut Value, grown @ (file, start, growth): (&str, u64, i64), is_of_file: bool) {
    let is_of_file =
        is_of_file || [&value["name"], &value["file"]["name"]].iter().any(|name| name.as_str() == Some(file));
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shift(item, grown, is_of_file)),
        Value::Map(fields) => {
            for (name, field) in fields {
                match (name.as_str(), field.as_u64()) {
                    (Some("bytes" | "offset" | "index_offset"), Some(at)) if is_of_file && at > start => {
                        *field = at.wrapping_add_signed(growth).into();
                    }
                    _ => shift(field, grown, is_of_file),
                }
            }
        }
        _ => {}
    }
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}
