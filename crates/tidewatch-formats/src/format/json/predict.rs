//! Reads machine-written JSON, whose records repeat a few names, mostly in the same order.
//!
//! The text between two values, such as `,"amount":`, is learnt once, with the field that it names. Each such prefix
//! remembers which came after it last time, so a usual member costs one comparison. If another comes, it is looked up
//! by its hash. So members may be missing or change their order, and no name is matched against the fields twice.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use jiter::Jiter;

use super::paths::{Member, PathTree};
use super::skip::Scanner;
use crate::format::slots::{Kind, Slot};
use crate::projection::FieldId;
use crate::simd::Literal;

/// These bound the memory for objects whose names are data.
const MAX_PREFIXES: usize = 4096;
const MAX_PREFIX_BYTES: usize = 1024;

/// The index of an entry that matches nothing. It also stands for what comes before a record.
const NONE: usize = 0;

/// The text from an object's start or one value's end up to the next colon.
struct Prefix {
    text: Literal,
    /// The address of the tree for the object that it was found in. The same name means other fields elsewhere.
    tree: usize,
    target: Target,
    /// The prefixes that last came at the start of its value, and after that value.
    successors: [u16; 2],
    /// The next prefix whose hash falls in the same bucket.
    next_in_bucket: u16,
}

const INSIDE: usize = 0;
const AFTER: usize = 1;

/// What is wanted of a value.
#[derive(Clone, Copy, Default)]
struct Target {
    field: Option<FieldId>,
    /// The index of its member in the tree, if fields lie inside it.
    parent: Option<usize>,
}

impl Target {
    fn of((index, member): (usize, &Member)) -> Self {
        Self { field: member.field, parent: (!member.children.0.is_empty()).then_some(index) }
    }
}

/// It must always be given the same tree of paths.
#[derive(Default)]
pub(super) struct Predictor {
    prefixes: Vec<Prefix>,
    /// By a hash of the text, the first of those prefixes.
    buckets: Vec<u16>,
    hasher: RandomState,
    /// Whether the prefixes were learnt from records that may span lines.
    spans_lines: bool,
}

impl Predictor {
    /// Fills `slots` for the object at `start`, and returns where it ends. `None` if it is invalid or unusual, such as
    /// when two members match one field.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        json: Scanner,
        start: usize,
        root: &PathTree,
        slots: &mut [Slot],
    ) -> Option<usize> {
        if !(1..MAX_PREFIXES).contains(&self.prefixes.len()) || self.spans_lines != json.spans_lines {
            self.reset(json.spans_lines);
        }
        self.object(json, start, root, NONE, slots)
    }

    #[cold]
    fn reset(&mut self, spans_lines: bool) {
        let none = Prefix {
            text: Literal::new(b""),
            tree: 0,
            target: Target::default(),
            successors: [0; 2],
            next_in_bucket: 0,
        };
        (self.prefixes, self.buckets, self.spans_lines) =
            (vec![none], vec![0; MAX_PREFIXES / 4], spans_lines);
    }

    /// `outer` is the prefix before the object.
    #[inline(always)]
    fn object(
        &mut self,
        json: Scanner,
        mut at: usize,
        tree: &PathTree,
        outer: usize,
        slots: &mut [Slot],
    ) -> Option<usize> {
        let (mut last, mut place) = (outer, INSIDE);
        let mut index = usize::from(self.prefixes[outer].successors[INSIDE]);
        loop {
            let mut prefix = &self.prefixes[index];
            if prefix.tree != address(tree) || !prefix.text.is_at(json.bytes, at) {
                match self.look_up(json, at, tree, place)? {
                    Ok(found) => index = found,
                    Err(end) => return Some(end),
                }
                self.prefixes[last].successors[place] = index as u16;
                prefix = &self.prefixes[index];
            }
            let (target, next) = (prefix.target, prefix.successors[AFTER]);
            at = self.value(json, json.spaces(at + prefix.text.len()), tree, target, index, slots)?;
            if json.byte(at) == b'}' {
                return Some(at + 1);
            }
            (last, place, index) = (index, AFTER, usize::from(next));
        }
    }

    #[inline(always)]
    fn value(
        &mut self,
        json: Scanner,
        at: usize,
        tree: &PathTree,
        target: Target,
        prefix: usize,
        slots: &mut [Slot],
    ) -> Option<usize> {
        let (end, slot) = match target.parent {
            Some(member) if matches!(json.byte(at), b'{' | b'[') => {
                let end = self.descend(json, at, &tree.0[member].children, prefix, slots)?;
                (end, Slot::new(Kind::Nested, at..end))
            }
            _ => json.value(at, 0)?,
        };
        let is_first =
            target.field.is_none_or(|field| std::mem::replace(&mut slots[field], slot) == Slot::MISSING);
        is_first.then_some(end)
    }

    /// Looks for fields inside an object or an array.
    #[inline(never)]
    fn descend(
        &mut self,
        json: Scanner,
        at: usize,
        tree: &PathTree,
        prefix: usize,
        slots: &mut [Slot],
    ) -> Option<usize> {
        if json.byte(at) == b'{' {
            return self.object(json, at, tree, prefix, slots);
        }
        let mut indexes = 0..;
        json.items(at, b']', |at| {
            let index = indexes.next();
            let member = tree.0.iter().enumerate().find(|(_, member)| member.index == index);
            self.value(json, at, tree, member.map(Target::of).unwrap_or_default(), prefix, slots)
        })
    }

    /// The prefix at `at`, which is learnt if it is new. `Err` has the object's end, if that comes instead.
    #[inline(never)]
    fn look_up(
        &mut self,
        json: Scanner,
        at: usize,
        tree: &PathTree,
        place: usize,
    ) -> Option<Result<usize, usize>> {
        let mark = if place == INSIDE { at } else { json.spaces(at) };
        let name_start = json.spaces(mark + 1);
        match (place, json.byte(mark)) {
            (INSIDE, b'{') if json.byte(name_start) == b'}' => return Some(Err(name_start + 1)),
            (AFTER, b'}') => return Some(Err(mark + 1)),
            (INSIDE, b'{') | (AFTER, b',') => {}
            _ => return None,
        }
        let (name_end, end) = json.name(name_start)?;
        let text = &json.bytes[at..end];
        let bucket = self.hasher.hash_one(text) as usize % (MAX_PREFIXES / 4);
        let mut index = usize::from(self.buckets[bucket]);
        while index != NONE {
            let prefix = &self.prefixes[index];
            if prefix.tree == address(tree) && prefix.text.is_at(json.bytes, at) {
                return Some(Ok(index));
            }
            index = prefix.next_in_bucket.into();
        }
        self.learn(text, &json.bytes[name_start..name_end], tree, bucket).map(Ok)
    }

    #[cold]
    fn learn(&mut self, text: &[u8], quoted_name: &[u8], tree: &PathTree, bucket: usize) -> Option<usize> {
        let mut json = Jiter::new(quoted_name);
        let (name, index) = (json.next_str().ok()?, self.prefixes.len());
        let mut matching = tree.0.iter().enumerate().filter(|(_, member)| member.match_name(name).is_some());
        let target = matching.next().map(Target::of).unwrap_or_default();
        if matching.next().is_some() || index >= MAX_PREFIXES || text.len() > MAX_PREFIX_BYTES {
            return None;
        }
        let next_in_bucket = std::mem::replace(&mut self.buckets[bucket], index as u16);
        self.prefixes.push(Prefix {
            text: Literal::new(text),
            tree: address(tree),
            target,
            successors: [0; 2],
            next_in_bucket,
        });
        Some(index)
    }
}

#[inline(always)]
fn address(tree: &PathTree) -> usize {
    std::ptr::from_ref(tree).addr()
}
