//! Each crate of the workspace lists its modules in the order of their layers, and imports point only up that list.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The files of the module at this path, which has no extension.
fn files_of(module: &Path) -> Vec<PathBuf> {
    let inside = module.is_dir().then(|| entries(module)).into_iter().flatten();
    let inside = inside.flat_map(|path| if path.is_dir() { files_of(&path) } else { vec![path] });
    inside.chain([module.with_extension("rs")]).filter(|path| path.is_file()).collect()
}

/// Without comments, whose links may point anywhere.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// What follows each `crate::`: one name, or the first of each path in braces.
fn imports(code: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        names.extend(words(path).next());
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, ',') if !path[at + 1..].trim_start().starts_with('}') => {
                    names.extend(words(&path[at..]).next())
                }
                _ => {}
            }
        }
    }
    names
}

/// The modules in order, and the place among them of each module and of each name that the root takes from one.
fn layers(root: &str) -> (Vec<&str>, BTreeMap<&str, usize>) {
    let declared = root.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    let modules = Vec::from_iter(declared);
    let mut places = BTreeMap::from_iter(modules.iter().copied().zip(0..));
    for import in root.split("use ").skip(1) {
        let mut names = words(import.split(';').next().unwrap()).skip_while(|&name| name == "crate");
        if let Some(&place) = names.next().and_then(|module| places.get(module)) {
            names.for_each(|name| _ = places.entry(name).or_insert(place));
        }
    }
    (modules, places)
}

#[test]
fn no_module_imports_one_that_is_declared_after_it() {
    let (mut checked, mut backwards) = (0, Vec::new());
    let sources = entries(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()).map(|it| it.join("src"));
    for root in sources.flat_map(|it| [it.join("lib.rs"), it.join("main.rs")]).filter(|it| it.is_file()) {
        let code = code_of(&root);
        let (modules, places) = layers(&code);
        for (place, module) in modules.iter().enumerate() {
            for file in files_of(&root.with_file_name(module)) {
                for name in imports(&code_of(&file)) {
                    checked += 1;
                    if places.get(name).is_some_and(|&theirs| theirs > place) {
                        backwards.push(format!("{} imports crate::{name}", file.display()));
                    }
                }
            }
        }
    }
    assert!(checked > 100, "only {checked} imports were found");
    assert!(backwards.is_empty(), "{backwards:#?}");
}

#[test]
fn each_folder_of_the_engine_says_what_it_may_import() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = code_of(&source.join("lib.rs"));
    let (modules, places) = layers(&root);
    let folders = Vec::from_iter(entries(&source).filter(|path| path.is_dir()));
    assert!((10..=16).contains(&folders.len()), "{folders:#?}");
    for folder in &folders {
        let own = folder.file_name().unwrap().to_str().unwrap();
        assert!(modules.contains(&own), "{own} is in no layer");
        let header = fs::read_to_string(folder.join("mod.rs")).unwrap();
        let (_, allowed) = header.split_once("May import:").unwrap_or_else(|| panic!("{own} has no list"));
        let allowed = Vec::from_iter(words(allowed.split('.').next().unwrap()));
        for file in files_of(folder) {
            let code = code_of(&file);
            let imported = imports(&code).into_iter().filter_map(|name| Some(modules[*places.get(name)?]));
            for other in imported.filter(|&other| other != own && source.join(other).is_dir()) {
                assert!(allowed.contains(&other), "{} imports {other}", file.display());
            }
            assert!(
                !code.contains("timely::") || file.starts_with(source.join("worker/dataflow")),
                "{file:?}"
            );
        }
    }
}

#[test]
fn imports_are_found_in_braces_and_through_the_root() {
    assert_eq!(imports("use crate::{a::{b, c}, D,};\nfn f() { crate::e::g(1, 2) }"), ["a", "D", "e"]);
    let (modules, places) = layers("mod a;\npub mod b;\npub use b::{C, D};");
    assert_eq!((modules, places["a"], places["D"]), (vec!["a", "b"], 0, 1));
}
