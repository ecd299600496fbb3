//! Resolves the user's [`Table`] against the catalog, and writes the SQL that creates, alters and fills it.

use tidewatch::Result;
use tokio_postgres::Client;

use crate::catalog::{self, Column, Relation};
use crate::marks::MarksTable;
use crate::table::{MARKS_TABLE, quoted};
use crate::{Table, Type};

/// A `varchar`'s `atttypmod` is its length plus this.
const VARCHAR_HEADER: i32 = 4;

/// The output table as the database has it, or as it will be created.
pub(crate) struct ResolvedTable {
    /// The name, quoted and with its schema.
    pub(crate) name: String,
    pub(crate) exists: bool,
    pub(crate) may_alter: bool,
    /// Whether a `varchar`'s length counts bytes, as it does in `SQL_ASCII`.
    pub(crate) counts_bytes: bool,
    pub(crate) marks: MarksTable,
    /// The columns that the sink fills, in the order of a row's values.
    pub(crate) columns: Vec<ResolvedColumn>,
}

pub(crate) struct ResolvedColumn {
    /// The name, quoted.
    pub(crate) name: String,
    pub(crate) kind: Type,
    sql_type: &'static str,
    pub(crate) max_chars: Option<usize>,
    /// Whether this is an [added column](Table::added_column) that the existing table lacks.
    is_missing: bool,
}

impl ResolvedTable {
    /// Resolves the table without writing. Fails if it doesn't suit the sink, or is missing and can't be created.
    pub(crate) async fn inspect(client: &Client, table: &Table) -> Result<Self> {
        let encoding = catalog::encoding(client).await?;
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            let advice = "use a UTF8 database";
            return Err(format!("its encoding is {encoding}, which can't hold all text: {advice}").into());
        }
        let schema = catalog::schema_of(client, table).await?;
        let name = format!("{}.{}", quoted(&schema.name), quoted(&table.name));
        let found = catalog::relation(client, &schema.name, &table.name).await?;
        let marks = MarksTable::inspect(client, &schema.name, &table.name).await?;
        let columns = match &found {
            Some(found) => {
                match_columns(table, found).map_err(|problem| format!("the table {name} {problem}"))?
            }
            None => table.columns.iter().map(|(name, kind)| ResolvedColumn::new(name, *kind)).collect(),
        };
        if !schema.may_create && (found.is_none() || !marks.exists) {
            let (missing, schema) = (if found.is_none() { &name } else { &marks.name }, quoted(&schema.name));
            let mut problem = format!("the user lacks the CREATE privilege on the schema {schema}");
            if found.is_some() {
                problem += &format!(". Grant it, or run: {}", marks.create_sql());
            }
            return Err(format!("the table {missing} doesn't exist, and {problem}").into());
        }
        let (exists, may_alter) = (found.is_some(), found.is_none_or(|found| found.may_alter));
        Ok(Self { name, exists, may_alter, counts_bytes: encoding == "SQL_ASCII", marks, columns })
    }

    /// Creates whichever of the two tables is missing, and the added columns if the user may.
    pub(crate) async fn create(client: &Client, table: &Table) -> Result<Self> {
        // Take a lock, since `IF NOT EXISTS` fails when two jobs start at once. The key spells "tidewatc".
        client.batch_execute("SELECT pg_advisory_xact_lock(x'7469646577617463'::bigint)").await?;
        let mut resolved = Self::inspect(client, table).await?;
        if !resolved.marks.exists {
            client.batch_execute(&resolved.marks.create_sql()).await?;
        }
        if !resolved.exists {
            let columns = resolved.list(|_, column| format!("{} {}", column.name, column.sql_type));
            client.batch_execute(&format!("CREATE TABLE {} ({columns})", resolved.name)).await?;
            resolved.marks.reset_all(client).await?;
        }
        if let Some(statement) = resolved.alter_sql().filter(|_| resolved.may_alter) {
            client.batch_execute(&statement).await?;
            resolved.columns.iter_mut().for_each(|column| column.is_missing = false);
        }
        (resolved.exists, resolved.marks.exists) = (true, true);
        Ok(resolved)
    }

    /// The statement that adds the missing columns, if there are any. It rewrites no row.
    pub(crate) fn alter_sql(&self) -> Option<String> {
        let missing = self.columns.iter().filter(|column| column.is_missing);
        let additions = Vec::from_iter(missing.map(|it| format!("ADD COLUMN {} {}", it.name, it.sql_type)));
        (!additions.is_empty()).then(|| format!("ALTER TABLE {} {}", self.name, additions.join(", ")))
    }

    /// The statement that inserts a batch. It takes an array for each column, from the parameter `$first` on.
    pub(crate) fn insert_sql(&self, first: usize) -> String {
        let values = self.list(|index, column| match column.sql_type {
            "timestamp without time zone" => format!("v{index} AT TIME ZONE 'UTC'"),
            sql_type => format!("v{index}::{sql_type}"),
        });
        format!(
            "INSERT INTO {} ({}) SELECT {values} FROM (SELECT {}) staged",
            self.name,
            self.list(|_, column| column.name.clone()),
            self.list(|index, _| format!("unnest(${}) AS v{index}", first + index)),
        )
    }

    fn list(&self, item: impl Fn(usize, &ResolvedColumn) -> String) -> String {
        let present = self.columns.iter().enumerate().filter(|(_, column)| !column.is_missing);
        Vec::from_iter(present.map(|(index, column)| item(index, column))).join(", ")
    }

    /// The result of a check, in words.
    pub(crate) fn describe(&self) -> String {
        let state = if self.exists { "exists, and can be written" } else { "will be created" };
        let mut text = format!("the table {} {state}", self.name);
        if !self.marks.exists {
            text += &format!("; {MARKS_TABLE} will be created beside it");
        }
        for column in &self.columns {
            if column.is_missing {
                let action =
                    if self.may_alter { "will be added" } else { "is missing, and will be left out" };
                text += &format!("; the column {} {action}", column.name);
            }
            if let Some(chars) = column.max_chars {
                text += &format!("; values of {} will be cut to {chars} characters", column.name);
            }
        }
        text
    }
}

impl ResolvedColumn {
    fn new(name: &str, kind: Type) -> Self {
        Self { name: quoted(name), kind, sql_type: kind.sql_names()[0], max_chars: None, is_missing: false }
    }

    fn existing(found: &Column, kind: Type) -> Result<Self, String> {
        let (name, suitable) = (quoted(&found.name), kind.sql_names());
        let Some(&sql_type) = suitable.iter().find(|&&it| it == found.type_name) else {
            let (actual, expected) = (&found.type_name, suitable.join(" or "));
            return Err(format!("has the column {name} as {actual}: make it {expected}"));
        };
        if sql_type == "numeric" && found.modifier >= 0 {
            let advice = "make it bigint, or numeric with no limit";
            return Err(format!("limits the digits of the column {name}: {advice}"));
        } else if found.is_generated {
            return Err(format!("generates the column {name} itself"));
        } else if !found.may_insert {
            let why = format!("the user lacks the INSERT privilege on its column {name}");
            return Err(format!("can't be written: {why}"));
        }
        let max_chars = usize::try_from(found.modifier - VARCHAR_HEADER).ok().filter(|_| kind == Type::Text);
        Ok(Self { name, kind, sql_type, max_chars, is_missing: false })
    }
}

fn match_columns(table: &Table, found: &Relation) -> Result<Vec<ResolvedColumn>, String> {
    if !found.is_durable_table {
        return Err("must be an ordinary or partitioned table, and not unlogged".to_owned());
    }
    let mut columns = Vec::new();
    for (index, (name, kind)) in table.columns.iter().enumerate() {
        columns.push(match found.columns.iter().find(|column| column.name == *name) {
            Some(column) => ResolvedColumn::existing(column, *kind)?,
            None if index < table.required => {
                return Err(format!("has no column {}: add it as {}", quoted(name), kind.sql_names()[0]));
            }
            None => ResolvedColumn { is_missing: true, ..ResolvedColumn::new(name, *kind) },
        });
    }
    let is_filled = |column: &Column| table.columns.iter().any(|(name, _)| *name == column.name);
    for other in found.columns.iter().filter(|column| !is_filled(column)) {
        let name = quoted(&other.name);
        if other.needs_value {
            let advice = "give it a default";
            return Err(format!(
                "needs a value for the column {name}, which the sink doesn't fill: {advice}"
            ));
        } else if !other.may_use_default {
            let why = format!("the user lacks the USAGE privilege on the sequence of {name}");
            return Err(format!("can't be written: {why}"));
        }
    }
    Ok(columns)
}
