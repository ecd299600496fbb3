//! A job file: its text, and messages that point at its lines.

mod schema;
mod work;

use std::io::Read;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use tidewatch_monitor::Error;
use toml::de::DeTable;

use crate::ending::{self, WRONG_USAGE};

const LARGEST_BYTES: u64 = 1 << 20;
/// Options of `tidewatch run` itself, which keep their dashes in a message.
const FLAGS: [&str; 5] = ["overwrite", "skip-lost", "drop-unclaimed", "from-savepoint", "allow-repeats"];

pub struct JobFile {
    path: PathBuf,
    text: String,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        let read =
            std::fs::File::open(path).and_then(|file| file.take(LARGEST_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|cause| Error::File { name: name.clone(), cause: cause.to_string() })?;
        match encoding_rs::UTF_8.decode(&bytes) {
            _ if bytes.len() as u64 > LARGEST_BYTES => {
                Err(Error::Usage(format!("{name} is over 1 MiB, so it is no job file")))
            }
            (_, _, true) => Err(Error::Usage(format!("{name} is not Unicode text: save it as UTF-8"))),
            (text, ..) => Ok(Self { path: path.to_owned(), text: text.into_owned() }),
        }
    }

    /// The file, and the line of as much of this path of keys as it has.
    pub fn place(&self, keys: &[&str]) -> String {
        self.at(self.offset_of(keys).0)
    }

    /// Says where an error about one rule or one source is to be mended.
    pub fn locate(&self, error: Error) -> Error {
        let Error::About { rule, source_name, error } = error else { return error };
        let (message, status) = ending::describe(&error);
        let option = message.split_whitespace().find_map(|word| word.strip_prefix("--")).unwrap_or_default();
        let setting = option.trim_end_matches([':', ',', '.', ')']).replace('-', "_");
        let setting = setting.strip_suffix("_time").unwrap_or(&setting);
        let tables = [["deadline", &rule], ["silence", &rule], ["source", &source_name]];
        let found = tables.map(|[kind, name]| self.offset_of(&[kind, name, setting]));
        // Failing the setting itself, the table that it would be in.
        let is_of_source = ["key", "time"].contains(&setting);
        let best = found.iter().enumerate().max_by_key(|&(table, it)| (it.1, (table == 2) == is_of_source));
        let what = match (rule.as_str(), source_name.as_str()) {
            (rule, "") => format!("rule {rule}"),
            ("", source) => format!("source {source}"),
            (rule, source) => format!("rule {rule}, source {source}"),
        };
        let (name, cause) =
            (self.at(best.and_then(|it| it.1.0)), format!("{what}: {}", self.in_its_words(&message)));
        if status == WRONG_USAGE {
            Error::Usage(format!("{name}: {cause}"))
        } else {
            Error::File { name, cause }
        }
    }

    /// Spells the command's options as the file does. The user's own text, in backquotes, is left alone.
    pub fn in_its_words(&self, message: &str) -> String {
        let Ok(option) = Regex::new(r"`[^`]*`|--([a-z]+(?:-[a-z]+)*)") else { return message.to_owned() };
        let spell = |found: &Captures| match found.get(1).map(|name| name.as_str()) {
            Some(name) if !FLAGS.contains(&name) => {
                format!("`{}`", name.replace("-time", ".time").replace('-', "_"))
            }
            _ => found[0].to_owned(),
        };
        option.replace_all(message, spell).into_owned()
    }

    fn parse(&self) -> Result<schema::Job, Error> {
        self.check_tables_are_named()?;
        // The parser's own display quotes the line, which may hold a secret.
        toml::from_str(&self.text).map_err(|error| {
            let mut names = error.message().split('`').skip(1).step_by(2);
            let unknown = names.next().filter(|_| error.message().starts_with("unknown field"));
            let message = match unknown.map(|name| (name, nearest(name, names.clone()))) {
                Some((name @ ("state" | "checkpoint_every" | "workers" | "memory" | "until" | "ui"), _)) => {
                    format!("`{name}` belongs at the top of the file, above the first table")
                }
                Some((name, Some(near))) => format!("`{name}` is not a setting here: did you mean `{near}`?"),
                Some((name, None)) => {
                    format!("`{name}` is not a setting here. These are: {}", Vec::from_iter(names).join(", "))
                }
                None => error.message().replace("missing field", "this table needs"),
            };
            Error::Usage(format!("{}: {message}", self.at(error.span().map(|span| span.start))))
        })
    }

    /// Otherwise a table's settings are taken for names, and a list for the values of its settings in turn.
    fn check_tables_are_named(&self) -> Result<(), Error> {
        let Ok(root) = DeTable::parse(&self.text) else { return Ok(()) };
        for kind in ["source", "deadline", "silence", "output"] {
            let Some(tables) = root.get_ref().get(kind) else { continue };
            let tables = tables.get_ref().as_table();
            if !tables.is_some_and(|tables| tables.values().all(|it| it.get_ref().is_table())) {
                let advice = format!("give the table a name, in single brackets, such as [{kind}.orders]");
                return Err(self.mistake(&[kind], advice));
            }
        }
        Ok(())
    }

    fn mistake(&self, keys: &[&str], message: impl std::fmt::Display) -> Error {
        Error::Usage(format!("{}: {message}", self.place(keys)))
    }

    /// Refuses a name that is not among the `known` ones of its kind.
    fn check_name(&self, keys: &[&str], kind: &str, name: &str, known: &[&str]) -> Result<(), Error> {
        let advice = match nearest(name, known.iter().copied()) {
            _ if known.contains(&name) => return Ok(()),
            Some(near) => format!(": did you mean `{near}`?"),
            None => format!(". There are: {}", known.join(", ")),
        };
        Err(self.mistake(keys, format!("there is no {kind} `{name}`{advice}")))
    }

    /// Of the last of the keys that it has, and how many of them that is.
    fn offset_of(&self, keys: &[&str]) -> (Option<usize>, usize) {
        let (root, mut found) = (DeTable::parse(&self.text).ok(), (None, 0));
        let mut table = root.as_ref().map(|root| root.get_ref());
        for name in keys {
            let Some((key, value)) =
                table.and_then(|table| table.iter().find(|(key, _)| key.get_ref() == name))
            else {
                break;
            };
            (found, table) = ((Some(key.span().start), found.1 + 1), value.get_ref().as_table());
        }
        found
    }

    fn at(&self, offset: Option<usize>) -> String {
        let line =
            offset.and_then(|offset| self.text.get(..offset)).map(|before| before.matches('\n').count() + 1);
        format!("{}{}", self.path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
    }
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.map(|known| (strsim::jaro_winkler(&name.to_lowercase(), known), known));
    scored.filter(|it| it.0 > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
}
