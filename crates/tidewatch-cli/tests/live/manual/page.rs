//! The manual's pages, and the blocks of code in them.

use std::path::{Path, PathBuf};

use crate::support::Sandbox;

pub struct Block {
    pub language: String,
    /// The words that follow the language on the opening fence. Readers don't see them.
    pub marks: Vec<String>,
    pub text: String,
    /// The prose since the block before.
    pub lead: String,
}

impl Block {
    pub fn is_marked(&self, mark: &str) -> bool {
        self.marks.iter().any(|it| it == mark)
    }

    /// A block of TOML or SQL whose first line is a comment with a file's name is that file.
    pub fn save_if_file(&self, sandbox: &Sandbox) {
        let comment = match self.language.as_str() {
            "toml" => "# ",
            "sql" => "-- ",
            _ => return,
        };
        let name = self.text.lines().next().and_then(|line| line.strip_prefix(comment));
        if let Some(name) = name.filter(|name| name.ends_with(&format!(".{}", self.language))) {
            std::fs::write(sandbox.path(name), &self.text).unwrap();
        }
    }
}

pub fn blocks(page: &str) -> Vec<Block> {
    let block = |parts: &[&str]| {
        let (fence, text) = parts[1].split_once('\n').unwrap();
        let mut words = fence.split(' ').map(str::to_owned);
        let language = words.next().unwrap();
        Block { language, marks: words.collect(), text: text.into(), lead: parts[0].into() }
    };
    Vec::from_iter(page.split("\n```")).chunks_exact(2).map(block).collect()
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Those at the root, and all under `docs`.
pub fn pages() -> Vec<PathBuf> {
    let (mut folders, mut pages) = (vec![root()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()) {
            if path.is_dir() && path.starts_with(root().join("docs")) {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "md") {
                pages.push(path);
            }
        }
    }
    pages
}

/// A folder that has the example files, as a clone does.
pub fn with_examples() -> Sandbox {
    let entries = std::fs::read_dir(root().join("examples")).unwrap().map(Result::unwrap);
    // Linters leave folders of their own there.
    entries.filter(|entry| entry.path().is_file()).fold(Sandbox::new(), |sandbox, file| {
        sandbox.with(&format!("examples/{}", file.file_name().display()), std::fs::read(file.path()).unwrap())
    })
}
