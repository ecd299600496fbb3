use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::node_store::NodeStore;
use super::tree::{Tree, TreePath};
use crate::key::KEY_GROUPS;
use crate::state::storage::snapshot::CollectionsSnapshot;
use crate::state::storage::{Files, StoreContext};
use crate::state::store::{Directory, Item, UNSTAMPED};
use crate::util::tuning::Tuning;

#[derive(Clone, Debug)]
enum Step {
    Put(u16, usize, i64),
    Remove(u16),
    Seek(u16),
    Expire(i64, usize),
    Clear,
    Restore,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (key, stamp) = (0..300_u16, prop_oneof![6 => 0..100_i64, 1 => Just(UNSTAMPED)]);
    let size = prop_oneof![20 => 0..6_usize, 1 => 100..300_usize];
    let step = prop_oneof![
        300 => (key.clone(), size, stamp).prop_map(|it| Step::Put(it.0, it.1, it.2)),
        100 => key.clone().prop_map(Step::Remove),
        50 => key.prop_map(Step::Seek),
        8 => (0..100_i64, 1..30_usize).prop_map(|it| Step::Expire(it.0, it.1)),
        1 => Just(Step::Clear),
        5 => Just(Step::Restore),
    ];
    prop::collection::vec(step, 0..500)
}

/// A few keys are longer than a node.
fn key(number: u16) -> Vec<u8> {
    [&number.to_be_bytes()[..], &vec![7; if number.is_multiple_of(29) { 150 } else { 0 }]].concat()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 128, ..ProptestConfig::default() })]

    #[test]
    fn a_tree_behaves_like_a_sorted_map_and_leaves_no_node_behind(
        steps in steps(), leaf_bytes in 10..120_usize, memory_bytes in prop_oneof![Just(usize::MAX), 0..20_000_usize],
    ) {
        let tuning = Tuning { measure_every: 1, file_bytes: 2_000, leaf_bytes, ..Tuning::for_share(0) };
        let context = StoreContext { files: Arc::new(Files::temporary()), tuning, memory_bytes };
        let mut nodes = NodeStore::restore(context.clone(), 0..KEY_GROUPS, &[]).unwrap();
        let (mut directory, mut path) = (Directory::default(), TreePath::default());
        let mut model = BTreeMap::<Vec<u8>, (Vec<u8>, i64)>::new();
        directory.find_or_add((None, 0));
        for (serial, step) in steps.into_iter().chain((0..300).map(Step::Seek)).chain((0..300).map(Step::Remove)).enumerate() {
            let mut tree = Tree { root: &mut directory.roots[0], nodes: &mut nodes, path: &mut path };
            let owned = |item: Item| (item.key.to_vec(), (item.value.to_vec(), item.stamp_ms));
            match step {
                Step::Put(number, size, stamp_ms) => {
                    let (key, value) = (key(number), vec![serial as u8; size]);
                    tree.put(Item { key: &key, value: &value, stamp_ms }).unwrap();
                    let old_ms = model.get(&key).map(|old| old.1).filter(|&old_ms| old_ms != UNSTAMPED);
                    model.insert(key, (value, stamp_ms.max(old_ms.unwrap_or(0))));
                }
                Step::Remove(number) => {
                    prop_assert_eq!(tree.get(&key(number), owned).unwrap(), model.remove_entry(&key(number)));
                    tree.remove(&key(number)).unwrap();
                }
                Step::Seek(number) => {
                    let found = tree.seek(&key(number)).unwrap();
                    let found = found.map(|(leaf, index)| tree.read(leaf, |node| owned(node.item(index))).unwrap());
                    prop_assert_eq!(found, model.range(key(number)..).next().map(|it| (it.0.clone(), it.1.clone())));
                }
                Step::Expire(cutoff_ms, budget) => {
                    model.retain(|_, item| item.1 > cutoff_ms);
                    prop_assert_eq!(tree.count_stamped_after(cutoff_ms).unwrap(), model.len() as u64);
                    while tree.root.oldest_ms <= cutoff_ms {
                        tree.expire(cutoff_ms, &mut budget.clone()).unwrap();
                    }
                }
                Step::Clear => {
                    tree.clear().unwrap();
                    model.clear();
                }
                Step::Restore => {
                    let snapshot = CollectionsSnapshot { handles: Vec::new(), nodes: nodes.snapshot().unwrap(), last_number: nodes.last_number };
                    nodes = NodeStore::restore(context.clone(), 0..KEY_GROUPS, &[(&(0..KEY_GROUPS), &snapshot)]).unwrap();
                    directory = crate::codec::decode(&crate::codec::encode(&directory).unwrap()).unwrap();
                }
            }
            prop_assert_eq!(directory.roots[0].len, model.len() as u64);
        }
        prop_assert_eq!((nodes.store.key_count(), directory.roots[0].height), (0, 0));
    }
}
