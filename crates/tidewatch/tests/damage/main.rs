//! Damage to a checkpoint gives an error or a result: never a panic, an abort, a hang or a huge allocation.
//!
//! `FUZZ_CASES` sets how many random cases are tried, and `FUZZ_SEED` the seed of the first; the others count on from it.
//! A failure prints its seed, and its damage in the form that `finds.txt` keeps.

#![cfg(feature = "async")]

#[path = "../library/every_state.rs"]
mod every_state;
#[path = "../../src/testing/rng.rs"]
mod rng;
#[path = "../library/support.rs"]
#[expect(dead_code, unused_imports)]
mod support;

mod isolation;
mod mutation;
mod readers;
mod sample;

use rng::SeededRng;
use sample::{Sample, Splice};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
fn the_sample_has_every_kind_of_file_and_all_readers_take_it() {
    let sample = Sample::load();
    for kind in [".keys", ".kills", ".held", ".input", ".output"] {
        assert!(sample.names().any(|name| name.ends_with(kind)), "{kind}");
    }
    (0..readers::WAYS).for_each(|way| assert_eq!(readers::errors_of_all(&sample, way), [""; 0]));
}

#[test]
fn random_damage_does_no_harm() {
    let (sample, first_seed, cases) = (Sample::load(), setting("FUZZ_SEED", 0), setting("FUZZ_CASES", 60));
    let damage = |seed| mutation::damage(&sample, &mut SeededRng::new(u64::rotate_left(seed, 32)));
    let tally = isolation::run(
        "random_damage_does_no_harm",
        first_seed..first_seed + cases,
        |seed| {
            format!(
                "FUZZ_SEED={seed}: {}",
                Vec::from_iter(damage(seed).iter().map(Splice::to_string)).join("; ")
            )
        },
        |seed| readers::errors_of_all(&sample.with(&damage(seed)), seed % readers::WAYS).is_empty(),
    );
    println!("{cases} cases, {} of them with no error", tally.accepted);
    assert!(tally.faults.is_empty(), "{}", tally.faults.join("\n\n"));
    assert!(cases < 50 || tally.accepted > 0, "no damage got past the checksums");
}

#[test]
fn damage_that_once_did_harm_does_none() {
    let text =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/damage/finds.txt")).unwrap();
    let (sample, finds) =
        (Sample::load(), Vec::from_iter(text.lines().map(|line| line.split_once(": ").unwrap())));
    let find = |case: u64| finds[(case / readers::WAYS) as usize];
    let damage = |case| Vec::from_iter(find(case).1.split("; ").map(Splice::parse));
    let tally = isolation::run(
        "damage_that_once_did_harm_does_none",
        0..finds.len() as u64 * readers::WAYS,
        |case| find(case).0.to_owned(),
        |case| readers::errors_of_all(&sample.with(&damage(case)), case % readers::WAYS).is_empty(),
    );
    assert!(tally.faults.is_empty(), "{}", tally.faults.join("\n\n"));
}

#[test]
fn a_manifest_that_names_a_file_outside_its_folder_is_refused() {
    let name = hex::encode(sample::encode(&"../elsewhere".into()));
    let damaged = Sample::load().with(&[Splice::parse(&format!("checkpoint-5 0 4720..4729 0x{name}"))]);
    let errors = readers::errors_of_all(&damaged, 0);
    assert!(
        !errors.is_empty() && errors.iter().all(|it| it.contains("no part of a checkpoint")),
        "{errors:?}"
    );
}
