//! Reads a key's lists and maps from their stored trees.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::CollectionReader;
use crate::codec::{self, Json};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::storage::snapshot::HandleSnapshot;
use crate::state::store::{Item, TreeRoot, UNSTAMPED, damaged_tree};

/// What a state handle holds for one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CollectionView {
    /// The handle's name.
    pub name: String,
    /// `value`, `list` or `map`.
    pub kind: String,
    /// The id of the window that the state belongs to, if any.
    pub window: Option<i64>,
    /// The number of items, with any that have expired and are not yet removed.
    pub len: u64,
    /// Whether the items have a time to live.
    pub expires: bool,
    /// The first items, or all of them. A map's items are pairs of a key and a value.
    pub items: Vec<Json>,
}

impl CollectionView {
    /// Reads the collection at `root`, depth first, and adds the size of the chunks that it reads to `bytes`.
    pub(super) fn read(
        owner: KeyHash,
        root: &TreeRoot,
        collections: &mut CollectionReader,
        bytes: &mut u64,
    ) -> Result<Self> {
        let handle = collections.handles.iter().find(|handle| handle.number == root.address.1);
        let (mut items, mut unread, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let mut next = Some((root.node.clone(), root.height));
        while let Some((node, height)) = next.take() {
            if let Some(below) = height.checked_sub(1) {
                for child in Vec::from_iter(node.items()).iter().rev() {
                    unread.push((u64::from_le_bytes(child.value.try_into()?), below));
                }
            } else {
                let shown = node.items().take(collections.max_items - items.len());
                items.extend(shown.map(|item| show(item, handle)));
            }
            let wants_more = collections.reads_all || items.len() < collections.max_items;
            if wants_more && let Some((number, height)) = unread.pop() {
                if !seen.insert(number) {
                    return Err(damaged_tree());
                }
                let node = (collections.chunk)(owner, number)?;
                *bytes += node.size() as u64;
                next = Some((node, height));
            }
        }
        Ok(Self {
            name: handle.map_or("(dropped)", |handle| &handle.name).to_owned(),
            kind: handle.map_or("list", |handle| &handle.kind).to_owned(),
            window: root.address.0,
            len: root.len,
            expires: root.oldest_ms != UNSTAMPED,
            items,
        })
    }
}

fn show(item: Item, handle: Option<&HandleSnapshot>) -> Json {
    let [opaque_keys, opaque_values] = handle.map_or([true; 2], |handle| handle.opaque);
    let json = |bytes, is_opaque: bool| match codec::decode(bytes) {
        Ok(value) if !is_opaque => Json::of(&value),
        _ => Json::of_opaque(bytes),
    };
    match handle.is_some_and(|handle| handle.kind == "map") {
        true => Json::pair(&json(item.key, opaque_keys), &json(item.value, opaque_values)),
        false => json(item.value, opaque_values),
    }
}
