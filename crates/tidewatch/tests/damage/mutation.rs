//! Random damage that knows the stored format, so that most of it gets past the decoder too.

use std::collections::BTreeMap;
use std::ops::Range;

use rmpv::Value;
use rmpv::decode::read_value;

use crate::rng::SeededRng;
use crate::sample::{Sample, Splice, encode, raw, sealed};

const UNSIGNED_EDGES: [u64; 14] =
    [0, 0, 1, 2, 4, 127, 255, 1023, 1025, u32::MAX as u64, 1 << 34, 1 << 50, i64::MAX as u64, u64::MAX];
const SIGNED_EDGES: [i64; 3] = [-1, i64::MIN, i64::MIN + 1];
const TRAILER_BYTES: usize = 17;
/// An array no longer than this may be a tuple, whose places each have their own meaning.
const LONGEST_TUPLE: usize = 7;

pub fn damage(sample: &Sample, rng: &mut SeededRng) -> Vec<Splice> {
    let mut damage = Vec::new();
    while damage.is_empty() || rng.one_in(4) {
        damage.push(splice(&sample.with(&damage), rng));
    }
    damage
}

fn splice(sample: &Sample, rng: &mut SeededRng) -> Splice {
    let kind = rng.pick(&[
        "checkpoint",
        "checkpoint",
        "checkpoint",
        "keys",
        "keys",
        "keys",
        "keys",
        "keys",
        "held",
        "input",
        ".",
    ]);
    let name = rng.pick(&Vec::from_iter(sample.names().filter(|name| name.contains(kind))));
    let file = &sample.files[name];
    if rng.one_in(10) {
        let (range, bytes) = difference(&file.bytes(), |bytes| change_bytes(bytes, rng));
        return raw(name, range, &bytes);
    }
    let frame = match file.entries {
        Some(entries) if rng.one_in(4) => entries + rng.below(file.payloads.len() - entries),
        entries => rng.below(entries.unwrap_or(file.payloads.len())),
    };
    let (range, bytes) = difference(&file.payloads[frame], |payload| match file.entries {
        _ if rng.one_in(8) || name.ends_with(".output") => change_bytes(payload, rng),
        Some(entries) if frame == entries => change_table(payload, &[8, 4], rng),
        Some(entries) if frame > entries => change_table(payload, &[8, 8, 4], rng),
        _ if name.ends_with(".held") => change_values(payload, TRAILER_BYTES, rng),
        _ => change_values(payload, 0, rng),
    });
    sealed(name, frame, range, &bytes)
}

/// The range that `change` replaces, and what with.
fn difference(old: &[u8], change: impl FnOnce(&mut Vec<u8>)) -> (Range<usize>, Vec<u8>) {
    let mut new = old.to_vec();
    change(&mut new);
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    (head..old.len() - tail, new[head..new.len() - tail].to_vec())
}

fn change_bytes(bytes: &mut Vec<u8>, rng: &mut SeededRng) {
    let at = rng.below(bytes.len() + 1);
    let end = bytes.len().min(at + 1 + rng.below(16));
    match rng.below(6) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => bytes.extend_from_within(at..end),
        3 => bytes[at..end].fill(rng.pick(&[0, 0x7f, 0x80, 0xff])),
        // The markers of MessagePack's longest binary, string, array and map.
        4 => drop(bytes.splice(at..end, [rng.pick(&[0xc6, 0xdb, 0xdd, 0xdf]), 0xff, 0xff, 0xff, 0xff])),
        _ => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.below(8)),
    }
}

/// For an index or wakes: rows of little-endian numbers of these widths.
fn change_table(bytes: &mut Vec<u8>, widths: &[usize], rng: &mut SeededRng) {
    let mut rows = Vec::from_iter(bytes.chunks(widths.iter().sum()).map(<[u8]>::to_vec));
    if rows.is_empty() || rng.one_in(3) {
        change_items(&mut rows, rng);
    } else {
        let (row, column) = (rng.below(rows.len()), rng.below(widths.len()));
        let start = widths[..column].iter().sum();
        if let Some(field) = rows[row].get_mut(start..start + widths[column]) {
            change_field(field, rng);
        }
    }
    *bytes = rows.concat();
}

fn change_field(field: &mut [u8], rng: &mut SeededRng) {
    let old = field.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    field.copy_from_slice(&(other_number(old.into(), rng) as u64).to_le_bytes()[..field.len()]);
}

fn other_number(old: i128, rng: &mut SeededRng) -> i128 {
    match rng.below(6) {
        0 | 1 => old + rng.below(13) as i128 - 6,
        2 => rng.pick(&SIGNED_EDGES).into(),
        _ => rng.pick(&UNSIGNED_EDGES).into(),
    }
}

fn change_items<T: Clone>(items: &mut Vec<T>, rng: &mut SeededRng) {
    if items.is_empty() {
        return;
    }
    let (a, b) = (rng.below(items.len()), rng.below(items.len()));
    match rng.below(6) {
        0 => items.clear(),
        1 => drop(items.remove(a)),
        2 => items.insert(a, items[b].clone()),
        3 => items[a] = items[b].clone(),
        4 => items.reverse(),
        _ => items.swap(a, b),
    }
}

/// For MessagePack values that are followed by so many other bytes.
fn change_values(bytes: &mut Vec<u8>, other_bytes: usize, rng: &mut SeededRng) {
    let (mut rest, mut values) = (&bytes[..], Vec::new());
    while rest.len() > other_bytes
        && let Ok(value) = read_value(&mut rest)
    {
        values.push(value);
    }
    if values.is_empty() {
        return change_bytes(bytes, rng);
    }
    let chosen = rng.below(values.len());
    change_within(&mut values[chosen], rng);
    *bytes = values.iter().flat_map(encode).chain(rest.iter().copied()).collect();
}

/// The paths to a value's parts, by what they mean, so that a rare field is chosen as often as a common one.
type Parts = BTreeMap<String, Vec<Vec<usize>>>;

fn list_parts(value: &Value, meaning: String, path: Vec<usize>, parts: &mut Parts) {
    let inner = match value {
        Value::Array(items) => {
            let place = |index| if items.len() > LONGEST_TUPLE { 0 } else { index };
            Vec::from_iter(
                items.iter().enumerate().map(|(index, it)| (format!("{meaning}/{}", place(index)), it)),
            )
        }
        Value::Map(fields) => fields.iter().map(|(name, field)| (name.to_string(), field)).collect(),
        _ => Vec::new(),
    };
    for (index, (meaning, part)) in inner.into_iter().enumerate() {
        list_parts(part, meaning, [&path[..], &[index]].concat(), parts);
    }
    parts.entry(meaning).or_default().push(path);
}

fn part_at<'a>(value: &'a mut Value, path: &[usize]) -> &'a mut Value {
    path.iter().fold(value, |value, &index| match value {
        Value::Array(items) => &mut items[index],
        Value::Map(fields) => &mut fields[index].1,
        _ => unreachable!("only arrays and maps have parts"),
    })
}

fn change_within(whole: &mut Value, rng: &mut SeededRng) {
    let mut parts = Parts::new();
    list_parts(whole, String::new(), Vec::new(), &mut parts);
    let alike = rng.pick(&Vec::from_iter(parts.values()));
    let peer = part_at(whole, &alike[rng.below(alike.len())]).clone();
    match part_at(whole, &alike[rng.below(alike.len())]) {
        part if *part != peer && rng.one_in(3) => *part = peer,
        part if rng.one_in(16) => *part = nested(rng),
        part if rng.one_in(16) => *part = Value::Nil,
        Value::Array(items) => change_items(items, rng),
        Value::Map(fields) => change_items(fields, rng),
        Value::Boolean(flag) => *flag = !*flag,
        Value::Binary(bytes) => change_binary(bytes, rng),
        part @ Value::String(_) => {
            *part = rng.pick(&["", "../elsewhere", "1-0.keys", "Imported", "list"]).into()
        }
        part => {
            let new = other_number(part.as_i64().unwrap_or(0).into(), rng);
            *part = u64::try_from(new).map_or(Value::from(new as i64), Value::from);
        }
    }
}

fn nested(rng: &mut SeededRng) -> Value {
    let (depth, as_keys) = (rng.pick(&[40, 300, 1100]), rng.one_in(2));
    let wrap =
        |inner, _| if as_keys { Value::Map(vec![(inner, Value::Nil)]) } else { Value::Array(vec![inner]) };
    (0..depth).fold(Value::Nil, wrap)
}

/// It may be a node of a list or map, or else a value that was encoded by itself.
fn change_binary(bytes: &mut Vec<u8>, rng: &mut SeededRng) {
    let Some(mut items) = items_of_node(bytes).filter(|items| !items.is_empty() && !rng.one_in(8)) else {
        return change_values(bytes, 0, rng);
    };
    let chosen = rng.below(items.len());
    // A branch's item ends with its child's number, and a stamp follows the two lengths.
    let fields = [items[chosen].len().saturating_sub(8), 2];
    match items[chosen].get_mut(rng.pick(&fields)..).and_then(|rest| rest.get_mut(..8)) {
        Some(field) if rng.one_in(2) => change_field(field, rng),
        _ => change_items(&mut items, rng),
    }
    *bytes = items.concat();
}

fn items_of_node(mut node: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut items = Vec::new();
    while !node.is_empty() {
        let mut rest = node;
        let (key_and_flag, value_bytes) = (read_length(&mut rest)?, read_length(&mut rest)?);
        let item_bytes = node.len() - rest.len() + key_and_flag % 2 * 8 + key_and_flag / 2 + value_bytes;
        items.push(node.split_off(..item_bytes)?.to_vec());
    }
    Some(items)
}

fn read_length(bytes: &mut &[u8]) -> Option<usize> {
    let last = bytes.iter().take(4).position(|&byte| byte < 0x80)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |length, &byte| length << 7 | usize::from(byte & 0x7f)))
}
