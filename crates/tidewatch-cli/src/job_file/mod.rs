//! A job file: TOML that describes a job with any number of sources, rules and outputs.
//!
//! Its settings are the fields of the structs in `tidewatch-monitor`'s `spec/`, so nothing here lists them. This module
//! parses the file, and makes every error point at a line and spell options as the file does. `plan.rs` checks the names by
//! which tables refer to each other, and resolves secrets.
//!
//! May import: `exit`, `output`, `runner`.

mod plan;
mod spelling;

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use plan::{RunFlags, state_folder_of};
pub use spelling::respell;
use tidewatch_monitor::{Error, JobOptions};
use toml::de::DeTable;

use crate::exit::{self, WRONG_USAGE};

const LARGEST_BYTES: u64 = 1 << 20;
/// The kinds of table that have names, as in `[source.orders]`.
const TABLES: [&str; 4] = ["source", "deadline", "silence", "output"];

pub struct JobFile {
    path: PathBuf,
    text: String,
}

impl JobFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        let read =
            std::fs::File::open(path).and_then(|file| file.take(LARGEST_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|cause| exit::file_error(path, &cause))?;
        match encoding_rs::UTF_8.decode(&bytes) {
            _ if bytes.len() as u64 > LARGEST_BYTES => {
                Err(Error::Usage(format!("{name} is over 1 MiB, so it is no job file")))
            }
            (text, ..)
                if path.extension().is_none_or(|it| it != "toml")
                    && !text.contains("source.")
                    && DeTable::parse(&text).is_err() =>
            {
                Err(Error::Usage(format!(
                    "{name} is no job file, which is TOML with a [source.NAME] table. Records go to `tidewatch deadline` or `tidewatch silence`"
                )))
            }
            (_, _, true) => Err(Error::Usage(format!("{name} is not Unicode text: save it as UTF-8"))),
            (text, ..) => Ok(Self { path: path.to_owned(), text: text.into_owned() }),
        }
    }

    /// `FILE:LINE` of the setting at this path of keys or, if the file lacks it, of the table that would hold it.
    pub fn location(&self, keys: &[&str]) -> String {
        self.location_at(self.find(keys).0)
    }

    /// Prefixes an error about a rule or a source with the line of the setting at fault.
    pub fn locate(&self, error: Error) -> Error {
        let Error::About { rule, source_name, option, error } = error else { return error };
        let (message, status) = exit::describe(&error);
        let setting = spelling::setting_of(option.unwrap_or_else(|| spelling::first_flag(&message)));
        let tables = [["deadline", &rule], ["silence", &rule], ["source", &source_name]];
        let found = tables.map(|[kind, name]| self.find(&[kind, name, &setting]));
        // The deepest match wins. On a tie, a key or a time is the source's to give, and anything else the rule's.
        let is_of_source = ["key", "time"].contains(&&*setting);
        let best = (0..found.len()).max_by_key(|&table| (found[table].1, (table == 2) == is_of_source));
        let subject = match (rule.as_str(), source_name.as_str()) {
            (rule, "") => format!("rule {rule}"),
            ("", source) => format!("source {source}"),
            (rule, source) => format!("rule {rule}, source {source}"),
        };
        let name = self.location_at(best.and_then(|table| found[table].0));
        let cause = format!("{subject}: {}", respell(&message));
        if status == WRONG_USAGE {
            Error::Usage(format!("{name}: {cause}"))
        } else {
            Error::File { name, cause }
        }
    }

    fn parse(&self) -> Result<JobOptions, Error> {
        self.check_tables_are_named()?;
        // The parser's own `Display` quotes the line, which may hold a secret.
        let mut job: JobOptions = toml::from_str(&self.text).map_err(|error| {
            let location = self.location_at(error.span().map(|span| span.start));
            Error::Usage(format!("{location}: {}", spelling::reword(error.message())))
        })?;
        job.resolve_paths(self.folder());
        Ok(job)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Serde would take the settings of a bare `[source]` for names, and the items of `[[source.a]]` for its fields.
    fn check_tables_are_named(&self) -> Result<(), Error> {
        let Ok(root) = DeTable::parse(&self.text) else { return Ok(()) };
        for kind in TABLES {
            let Some(tables) = root.get_ref().get(kind) else { continue };
            let tables = tables.get_ref().as_table();
            if !tables.is_some_and(|tables| tables.values().all(|table| table.get_ref().is_table())) {
                let advice = format!("give the table a name, in single brackets, such as [{kind}.orders]");
                return Err(self.error(&[kind], advice));
            }
        }
        Ok(())
    }

    fn error(&self, keys: &[&str], message: impl Display) -> Error {
        Error::Usage(format!("{}: {message}", self.location(keys)))
    }

    /// Follows a path of keys as far as the file has it. Returns the offset of the last key found, and how many were.
    fn find(&self, keys: &[&str]) -> (Option<usize>, usize) {
        let (root, mut found) = (DeTable::parse(&self.text).ok(), (None, 0));
        let mut table = root.as_ref().map(|root| root.get_ref());
        for &name in keys {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(name)) else { break };
            (found, table) = ((Some(key.span().start), found.1 + 1), value.get_ref().as_table());
        }
        found
    }

    fn location_at(&self, offset: Option<usize>) -> String {
        let line =
            offset.and_then(|offset| self.text.get(..offset)).map(|before| before.matches('\n').count() + 1);
        format!("{}{}", self.path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
    }
}
