//! A source's PostgreSQL tables, and the checks of their options.

use std::path::Path;

use tidewatch_postgres::source::InputTable;

use super::{SourceOptions, value};
use crate::error::{Error, Result};

/// The input as text, if it is a PostgreSQL URL.
pub(crate) fn table_url(input: &Path) -> Option<&str> {
    input.to_str().filter(|text| matches!(text.split_once("://"), Some(("postgres" | "postgresql", _))))
}

impl SourceOptions {
    pub(crate) fn has_tables(&self) -> bool {
        self.inputs.iter().any(|input| table_url(input).is_some())
    }

    /// The table that one of the inputs names, if it is PostgreSQL's. No error quotes the URL, which may hold a password.
    pub(crate) fn table_at(&self, input: &Path) -> Result<Option<InputTable>> {
        let Some(url) = table_url(input) else { return Ok(None) };
        let table = InputTable::from_url(url)
            .map_err(|cause| Error::usage(cause).about("", &self.name).at("--input"))?;
        let Some(password) = &self.password else { return Ok(Some(table)) };
        let password = value::read_secret(password)
            .map_err(|cause| Error::usage(cause).about("", &self.name).at("--password"))?;
        Ok(Some(table.with_password(password)))
    }

    /// The table that the source follows, if it is such a source and its options are valid.
    pub(crate) fn followed_table(&self) -> Option<InputTable> {
        self.table_at(self.inputs.first().filter(|_| self.follow)?).ok().flatten()
    }

    pub(super) fn check_tables(&self) -> Result<()> {
        self.inputs.iter().try_for_each(|input| self.table_at(input).map(drop))?;
        let (has_tables, is_followed) = (self.has_tables(), self.has_tables() && self.follow);
        let (option, message) = match () {
            () if self.password.is_some() && !has_tables => {
                ("--password", "--password is only for a PostgreSQL input")
            }
            () if self.slot.is_some() && !is_followed => {
                ("--slot", "--slot is only for a PostgreSQL input with --follow")
            }
            () if has_tables && self.pattern.is_some() => {
                ("--pattern", "--pattern is for text, and a table has columns")
            }
            () if has_tables && self.encoding.is_some() => {
                ("--encoding", "--encoding is for files: the server converts a table's text")
            }
            () if is_followed && self.each.is_some() => {
                ("--each", "--each can't go with --follow on a table")
            }
            () if is_followed && self.inputs.len() > 1 => (
                "--follow",
                "with --follow, a table can't go with other inputs: make it a source of its own in a job file",
            ),
            () => return Ok(()),
        };
        Err(Error::usage(message).about("", &self.name).at(option))
    }
}
