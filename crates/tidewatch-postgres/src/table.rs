//! The table that a sink writes to, as the user describes it.

use tidewatch::Result;

/// Where the sink keeps its marks, in the same schema.
pub(crate) const MARKS_TABLE: &str = "tidewatch_marks";
/// PostgreSQL would silently truncate a longer name.
const MAX_NAME_BYTES: usize = 63;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    // The numbers are stored in checkpoints.
    /// `text`. An existing column may be `varchar`; a value is then cut to its length, with a notice.
    Text = 1,
    /// `timestamptz`. An existing column may be `timestamp`, which gets the time in UTC.
    Timestamp = 2,
    /// `jsonb`. An existing column may be `json` or `text`.
    Json = 3,
    /// `boolean`.
    Boolean = 4,
    /// `bigint`. An existing column may be `numeric` with no precision.
    BigInt = 5,
    /// `double precision`.
    Double = 6,
    /// `numeric`, with no precision.
    Numeric = 7,
}

impl Type {
    /// The SQL types that can hold every such value. A new column gets the first.
    pub(crate) fn sql_names(self) -> &'static [&'static str] {
        match self {
            Self::Text => &["text", "character varying"],
            Self::Timestamp => &["timestamp with time zone", "timestamp without time zone"],
            Self::Json => &["jsonb", "json", "text"],
            Self::Boolean => &["boolean"],
            Self::BigInt => &["bigint", "numeric"],
            Self::Double => &["double precision"],
            Self::Numeric => &["numeric"],
        }
    }
}

/// A table's name, and the columns that the sink fills.
///
/// A missing table is created, with no index or constraint. An existing one may have its columns in any order, and
/// further ones that have a default or may be null. Names are taken exactly as they are, with their case.
///
/// ```
/// use tidewatch_postgres::{Table, Type};
///
/// let table = Table::new("alerts.unpaid").column("key", Type::Text).column("record", Type::Json);
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
    pub(crate) columns: Vec<(String, Type)>,
    /// How many columns come before the added ones. Every table and every staged row has those.
    pub(crate) required: usize,
}

impl Table {
    /// `name`, which is looked up on the search path, or `schema.name`. The schema must exist.
    pub fn new(name: &str) -> Self {
        let (schema, name) = name.split_once('.').map_or((None, name), |(schema, name)| (Some(schema), name));
        Self { schema: schema.map(str::to_owned), name: name.to_owned(), columns: Vec::new(), required: 0 }
    }

    /// Adds a column. A [`Row`](crate::Row) takes its values in the order of these calls.
    pub fn column(self, name: &str, kind: Type) -> Self {
        Self { required: self.columns.len() + 1, ..self.added_column(name, kind) }
    }

    /// Adds a column that earlier versions of your program didn't fill. Call it after every [`column`](Self::column).
    ///
    /// A table that lacks the column gets it, if the user owns the table. Otherwise the sink says so, and leaves the
    /// values out. Rows that were staged without it have null.
    pub fn added_column(mut self, name: &str, kind: Type) -> Self {
        self.columns.push((name.to_owned(), kind));
        self
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let columns: Vec<_> = self.columns.iter().map(|(name, _)| name).collect();
        for name in self.schema.iter().chain([&self.name]).chain(columns.iter().copied()) {
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) || name.contains('\0') {
                let rule = format!("it must have 1 to {MAX_NAME_BYTES} bytes, and no NUL");
                return Err(format!("{name:?} can't be a name in PostgreSQL: {rule}").into());
            }
        }
        if let Some(index) = (0..columns.len()).find(|&index| columns[..index].contains(&columns[index])) {
            Err(format!("the column {} is named twice", quoted(columns[index])).into())
        } else if columns.is_empty() {
            Err(format!("the table {} was given no columns", quoted(&self.name)).into())
        } else if self.name == MARKS_TABLE {
            Err(format!("{MARKS_TABLE} is where the sink keeps its marks: choose another table").into())
        } else {
            Ok(())
        }
    }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn impossible_tables_are_refused() {
        let table = |name: &str| Table::new(name).column("a", Type::Text);
        assert!(table(&"n".repeat(63)).validate().is_ok());
        for name in ["", ".t", "s.", "t\0", &"n".repeat(64), "s.tidewatch_marks"] {
            assert!(table(name).validate().is_err(), "{name}");
        }
        assert!(table("t").column("a", Type::Json).validate().is_err());
        assert!(Table::new("t").validate().is_err());
    }
}
