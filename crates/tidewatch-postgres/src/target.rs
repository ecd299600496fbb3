//! The user's table as it is in the database, and whether the sink can write to it.

use tidewatch::Result;
use tokio_postgres::Client;

use crate::catalog::{self, Column, Relation};
use crate::marks::Marks;
use crate::table::{MARKS_TABLE, quoted};
use crate::{Table, Type};

/// What a `varchar`'s modifier has added to its length.
const VARCHAR_HEADER: i32 = 4;

pub(crate) struct Target {
    /// Quoted, with its schema.
    pub(crate) name: String,
    pub(crate) exists: bool,
    pub(crate) may_alter: bool,
    /// In `SQL_ASCII`, each byte is a character.
    pub(crate) counts_bytes: bool,
    pub(crate) marks: Marks,
    /// In the order of a row's values.
    pub(crate) columns: Vec<TargetColumn>,
}

pub(crate) struct TargetColumn {
    /// Quoted.
    pub(crate) name: String,
    pub(crate) holds: Type,
    sql_type: &'static str,
    pub(crate) most_chars: Option<usize>,
    /// An added column that the existing table doesn't have.
    is_missing: bool,
}

impl Target {
    /// Writes nothing. Fails if the table doesn't suit the sink, or is missing and can't be created.
    pub(crate) async fn inspect(client: &Client, table: &Table) -> Result<Self> {
        let encoding = catalog::encoding(client).await?;
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            return Err(format!(
                "its encoding is {encoding}, which can't hold all text: use a UTF8 database"
            )
            .into());
        }
        let schema = catalog::schema_of(client, table).await?;
        let name = format!("{}.{}", quoted(&schema.name), quoted(&table.name));
        let found = catalog::relation(client, &schema.name, &table.name).await?;
        let marks = Marks::inspect(client, &schema.name, &table.name).await?;
        let columns = match &found {
            Some(found) => fit(table, found).map_err(|misfit| format!("the table {name} {misfit}"))?,
            None => table.columns.iter().map(|(name, holds)| TargetColumn::new(name, *holds)).collect(),
        };
        if !schema.may_create && (found.is_none() || !marks.exists) {
            let (missing, schema) = (if found.is_none() { &name } else { &marks.name }, quoted(&schema.name));
            let advice = match found {
                Some(_) => format!(". Grant it, or run: {}", marks.definition()),
                None => String::new(),
            };
            return Err(format!(
                "the table {missing} doesn't exist, and the user lacks the CREATE privilege on the schema \
                 {schema}{advice}"
            )
            .into());
        }
        let may_alter = found.as_ref().is_none_or(|found| found.may_alter);
        Ok(Self {
            name,
            exists: found.is_some(),
            may_alter,
            counts_bytes: encoding == "SQL_ASCII",
            marks,
            columns,
        })
    }

    /// Creates whichever of the two tables is missing, and the added columns if the user may.
    pub(crate) async fn create(client: &Client, table: &Table) -> Result<Self> {
        // `IF NOT EXISTS` fails when two jobs start at once. The key spells "tidewatc".
        client.batch_execute("SELECT pg_advisory_xact_lock(x'7469646577617463'::bigint)").await?;
        let mut target = Self::inspect(client, table).await?;
        if !target.marks.exists {
            client.batch_execute(&target.marks.definition()).await?;
        }
        if !target.exists {
            let columns = target.list(|_, column| format!("{} {}", column.name, column.sql_type));
            client.batch_execute(&format!("CREATE TABLE {} ({columns})", target.name)).await?;
            target.marks.reset_all(client).await?;
        }
        if let Some(statement) = target.alteration().filter(|_| target.may_alter) {
            client.batch_execute(&statement).await?;
            target.columns.iter_mut().for_each(|column| column.is_missing = false);
        }
        (target.exists, target.marks.exists) = (true, true);
        Ok(target)
    }

    /// The statement that gives the table the added columns that it lacks. It rewrites no row.
    pub(crate) fn alteration(&self) -> Option<String> {
        let missing = self.columns.iter().filter(|column| column.is_missing);
        let additions = Vec::from_iter(missing.map(|it| format!("ADD COLUMN {} {}", it.name, it.sql_type)));
        (!additions.is_empty()).then(|| format!("ALTER TABLE {} {}", self.name, additions.join(", ")))
    }

    /// Takes an array for each column, from the parameter `$first` on.
    pub(crate) fn insert(&self, first: usize) -> String {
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

    fn list(&self, item: impl Fn(usize, &TargetColumn) -> String) -> String {
        self.columns
            .iter()
            .enumerate()
            .filter(|(_, column)| !column.is_missing)
            .map(|(index, column)| item(index, column))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// For the user who asked for a check.
    pub(crate) fn describe(&self) -> String {
        let state = if self.exists { "exists, and can be written" } else { "will be created" };
        let mut text = format!("the table {} {state}", self.name);
        if !self.marks.exists {
            text += &format!("; {MARKS_TABLE} will be created beside it");
        }
        for column in &self.columns {
            if column.is_missing {
                let fate = if self.may_alter { "will be added" } else { "is missing, and will be left out" };
                text += &format!("; the column {} {fate}", column.name);
            }
            if let Some(chars) = column.most_chars {
                text += &format!("; values of {} will be cut to {chars} characters", column.name);
            }
        }
        text
    }
}

impl TargetColumn {
    fn new(name: &str, holds: Type) -> Self {
        Self {
            name: quoted(name),
            holds,
            sql_type: holds.sql_names()[0],
            most_chars: None,
            is_missing: false,
        }
    }

    fn existing(found: &Column, holds: Type) -> Result<Self, String> {
        let (name, suitable) = (quoted(&found.name), holds.sql_names());
        let Some(&sql_type) = suitable.iter().find(|&&it| it == found.type_name) else {
            return Err(format!(
                "has the column {name} as {}: make it {}",
                found.type_name,
                suitable.join(" or ")
            ));
        };
        if sql_type == "numeric" && found.modifier >= 0 {
            return Err(format!(
                "limits the digits of the column {name}: make it bigint, or numeric with no limit"
            ));
        } else if found.is_generated {
            return Err(format!("generates the column {name} itself"));
        } else if !found.may_insert {
            return Err(format!(
                "can't be written: the user lacks the INSERT privilege on its column {name}"
            ));
        }
        let most_chars =
            usize::try_from(found.modifier - VARCHAR_HEADER).ok().filter(|_| holds == Type::Text);
        Ok(Self { name, holds, sql_type, most_chars, is_missing: false })
    }
}

fn fit(table: &Table, found: &Relation) -> Result<Vec<TargetColumn>, String> {
    if !found.is_durable_table {
        return Err("must be an ordinary or partitioned table, and not unlogged".to_owned());
    }
    let mut columns = Vec::new();
    for (index, (name, holds)) in table.columns.iter().enumerate() {
        columns.push(match found.columns.iter().find(|column| column.name == *name) {
            Some(column) => TargetColumn::existing(column, *holds)?,
            None if index < table.required => {
                return Err(format!("has no column {}: add it as {}", quoted(name), holds.sql_names()[0]));
            }
            None => TargetColumn { is_missing: true, ..TargetColumn::new(name, *holds) },
        });
    }
    for other in
        found.columns.iter().filter(|found| table.columns.iter().all(|(name, _)| *name != found.name))
    {
        let name = quoted(&other.name);
        if other.needs_value {
            return Err(format!(
                "needs a value for the column {name}, which the sink doesn't fill: give it a default"
            ));
        } else if !other.may_use_default {
            return Err(format!(
                "can't be written: the user lacks the USAGE privilege on the sequence of {name}"
            ));
        }
    }
    Ok(columns)
}
