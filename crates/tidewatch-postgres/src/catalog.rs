//! Queries the system catalog for schemas, tables, columns and the user's privileges on them.

use tidewatch::Result;
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

use crate::table::{Table, quoted};

/// A statement's parameter. It comes with its type, so that the statement needn't be prepared first.
pub(crate) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(crate) fn text(value: &(dyn ToSql + Sync)) -> Parameter<'_> {
    (value, Type::TEXT)
}

pub(crate) struct Schema {
    pub(crate) name: String,
    pub(crate) may_create: bool,
}

pub(crate) struct Relation {
    /// An ordinary or partitioned table that survives a crash.
    pub(crate) is_durable_table: bool,
    pub(crate) may_alter: bool,
    pub(crate) columns: Vec<Column>,
}

pub(crate) struct Column {
    pub(crate) name: String,
    /// The type's name, with no length or precision.
    pub(crate) type_name: String,
    /// `atttypmod`: the length or precision in the server's own encoding, or -1.
    pub(crate) modifier: i32,
    /// Whether the column is `NOT NULL` and has no default.
    pub(crate) needs_value: bool,
    pub(crate) is_generated: bool,
    pub(crate) may_insert: bool,
    pub(crate) may_select_and_update: bool,
    /// False for a `serial` whose sequence the user may not use.
    pub(crate) may_use_default: bool,
}

pub(crate) async fn encoding(client: &Client) -> Result<String> {
    Ok(client.query_typed_one("SELECT current_setting('server_encoding')", &[]).await?.try_get(0)?)
}

/// The schema that was named, or else the first on the search path that has the table, or else the current one.
pub(crate) async fn schema_of(client: &Client, table: &Table) -> Result<Schema> {
    const QUERY: &str = "
        SELECT nspname::text, has_schema_privilege(oid, 'USAGE'), has_schema_privilege(oid, 'CREATE')
        FROM pg_namespace
        WHERE nspname = coalesce($1, (
            SELECT path.name FROM unnest(current_schemas(false)) WITH ORDINALITY path(name, place)
            JOIN pg_namespace n ON n.nspname = path.name
            JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2
            ORDER BY place LIMIT 1
        ), current_schema())";
    let found = client.query_typed_opt(QUERY, &[text(&table.schema), text(&table.name)]).await?;
    let row = found.ok_or_else(|| match &table.schema {
        Some(schema) => format!("the schema {} doesn't exist", quoted(schema)),
        None => "the search path has no schema that the user may use: name the table as schema.name".into(),
    })?;
    let name: String = row.try_get(0)?;
    if !row.try_get::<_, bool>(1)? {
        return Err(format!("the user lacks the USAGE privilege on the schema {}", quoted(&name)).into());
    }
    Ok(Schema { name, may_create: row.try_get(2)? })
}

pub(crate) async fn relation(client: &Client, schema: &str, name: &str) -> Result<Option<Relation>> {
    const RELATION: &str = "
        SELECT c.oid, relkind IN ('r', 'p') AND relpersistence = 'p', pg_has_role(relowner, 'USAGE')
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
    const COLUMNS: &str = "
        SELECT attname::text, format_type(atttypid, NULL), atttypmod,
            attnotnull AND NOT atthasdef AND attidentity = '',
            attidentity = 'a' OR attgenerated <> '',
            has_column_privilege($1, attnum, 'INSERT'),
            has_column_privilege($1, attnum, 'SELECT') AND has_column_privilege($1, attnum, 'UPDATE'),
            attidentity <> '' OR coalesce(
                has_sequence_privilege(pg_get_serial_sequence($1::regclass::text, attname), 'USAGE, UPDATE'), true)
        FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
    let found = client.query_typed_opt(RELATION, &[text(&schema), text(&name)]).await?;
    let Some(found) = found else { return Ok(None) };
    let mut columns = Vec::new();
    for row in client.query_typed(COLUMNS, &[(&found.try_get::<_, u32>(0)?, Type::OID)]).await? {
        columns.push(Column {
            name: row.try_get(0)?,
            type_name: row.try_get(1)?,
            modifier: row.try_get(2)?,
            needs_value: row.try_get(3)?,
            is_generated: row.try_get(4)?,
            may_insert: row.try_get(5)?,
            may_select_and_update: row.try_get(6)?,
            may_use_default: row.try_get(7)?,
        });
    }
    Ok(Some(Relation { is_durable_table: found.try_get(1)?, may_alter: found.try_get(2)?, columns }))
}

/// Whether the table, by its quoted name, takes no space. Unlike a count, that needs no privilege on it.
pub(crate) async fn has_never_had_rows(client: &Client, table: &str) -> Result<bool> {
    let sql = "SELECT relkind = 'r' AND pg_relation_size(oid) = 0 FROM pg_class WHERE oid = $1::regclass";
    Ok(client.query_typed_one(sql, &[text(&table)]).await?.try_get(0)?)
}
