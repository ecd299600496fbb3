//! The table `tidewatch_marks`, and the compare-and-set that advances a mark together with its rows.

use tidewatch::{Result, Transient};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::catalog::{self, Parameter, text};
use crate::session::IDLE_TIMEOUT;
use crate::table::{MARKS_TABLE, quoted};

const COLUMNS: [&str; 5] = ["name", "table_name", "mark", "run", "moved_at"];
/// [`MarksTable::advance`] numbers its own parameters below this.
pub(crate) const FIRST_FREE_PARAMETER: usize = 7;

/// How many staged bytes a sink has published, and the run that wrote last.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct MarkRow {
    pub(crate) position: u64,
    pub(crate) run: Option<String>,
}

/// The rows of `tidewatch_marks` for the sinks that write to one table.
pub(crate) struct MarksTable {
    /// The name of `tidewatch_marks`, quoted and with its schema.
    pub(crate) name: String,
    pub(crate) exists: bool,
    table_name: String,
}

impl MarksTable {
    pub(crate) async fn inspect(client: &Client, schema: &str, table_name: &str) -> Result<Self> {
        let name = format!("{}.{MARKS_TABLE}", quoted(schema));
        let found = catalog::relation(client, schema, MARKS_TABLE).await?;
        if let Some(found) = &found {
            let columns = Vec::from_iter(found.columns.iter().filter(|it| COLUMNS.contains(&&*it.name)));
            if !found.is_durable_table || columns.len() != COLUMNS.len() {
                return Err(format!("{name} is not a table of marks as Tidewatch makes them").into());
            } else if !columns.iter().all(|column| column.may_insert && column.may_select_and_update) {
                let needs = "the SELECT, INSERT and UPDATE privileges";
                return Err(format!("the user needs {needs} on {name}").into());
            }
        }
        Ok(Self { name, exists: found.is_some(), table_name: table_name.to_owned() })
    }

    pub(crate) fn create_sql(&self) -> String {
        format!(
            "CREATE TABLE {} (name text, table_name text, mark bigint NOT NULL DEFAULT 0, run text, \
             moved_at timestamptz, PRIMARY KEY (table_name, name))",
            self.name
        )
    }

    /// Adds a sink's row. Commit it before the mark first advances: [`read`](Self::read) can't lock an uncommitted row.
    pub(crate) async fn add(&self, client: &Client, name: &str) -> Result<()> {
        let sql =
            format!("INSERT INTO {} (name, table_name) VALUES ($1, $2) ON CONFLICT DO NOTHING", self.name);
        client.execute_typed(&sql, &[text(&name), text(&self.table_name)]).await?;
        Ok(())
    }

    /// Zeroes the marks of a table that has just been created, and so has none of the rows that they stood for.
    pub(crate) async fn reset_all(&self, client: &Client) -> Result<()> {
        let sql =
            format!("UPDATE {} SET mark = 0, run = NULL, moved_at = now() WHERE table_name = $1", self.name);
        client.execute_typed(&sql, &[text(&self.table_name)]).await?;
        Ok(())
    }

    /// Reads a mark `FOR UPDATE`, which waits until any transaction that has advanced it commits or rolls back.
    pub(crate) async fn read(&self, client: &Client, name: &str) -> Result<Option<MarkRow>> {
        let sql =
            format!("SELECT mark, run FROM {} WHERE name = $1 AND table_name = $2 FOR UPDATE", self.name);
        let found = client.query_typed_opt(&sql, &[text(&name), text(&self.table_name)]).await?;
        let Some(row) = found else { return Ok(None) };
        let mark: i64 = row.try_get(0)?;
        let position = mark.try_into().map_err(|_| format!("{} has a negative mark", self.name))?;
        Ok(Some(MarkRow { position, run: row.try_get(1)? }))
    }

    /// Advances the mark if it is still `from`, and only then runs `insert`, an `INSERT … SELECT` with no `WHERE`.
    pub(crate) async fn advance(
        &self,
        client: &Client,
        name: &str,
        [from, to]: [&MarkRow; 2],
        insert: Option<(&str, &[Parameter<'_>])>,
    ) -> Result<()> {
        let (added, arrays) = insert.map_or((String::new(), &[][..]), |(insert, arrays)| {
            (format!(", added AS ({insert} WHERE EXISTS (SELECT FROM moved))"), arrays)
        });
        // The server counts a client as idle while it uploads, which may be slow. No row is locked until the upload is
        // complete, so the idle timeout is lifted until then.
        let limit = "set_config('idle_in_transaction_session_timeout'";
        client.batch_execute(&format!("SELECT {limit}, current_setting('statement_timeout'), true)")).await?;
        let sql = format!(
            "WITH moved AS (
                 UPDATE {} SET mark = $5, run = $6, moved_at = now()
                 WHERE name = $1 AND table_name = $2 AND mark = $3 AND run IS NOT DISTINCT FROM $4 RETURNING 1
             ){added}
             SELECT EXISTS (SELECT FROM moved), {limit}, '{IDLE_TIMEOUT}', true)",
            self.name
        );
        let (old, new) = (i64::try_from(from.position)?, i64::try_from(to.position)?);
        let (old, new): (Parameter, Parameter) = ((&old, Type::INT8), (&new, Type::INT8));
        let own: [Parameter; FIRST_FREE_PARAMETER - 1] =
            [text(&name), text(&self.table_name), old, text(&from.run), new, text(&to.run)];
        if client.query_typed_one(&sql, &[&own, arrays].concat()).await?.try_get(0)? {
            return Ok(());
        }
        let message = format!("the sink's mark in {} has been changed by something else", self.name);
        Err(Transient::new(message).into())
    }
}
