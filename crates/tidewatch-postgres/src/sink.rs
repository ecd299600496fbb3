//! The public sink, which stages rows and opens the publisher.

use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::{EventTime, Result};

use crate::publisher::PostgresPublisher;
use crate::resolved::ResolvedTable;
use crate::session::Session;
use crate::{Database, Row, Table, row};

/// Adds a row to a [`Table`] for each record, exactly once. The [crate's page](crate) has an example.
///
/// The user needs `INSERT` on the table, `SELECT`, `INSERT` and `UPDATE` on `tidewatch_marks`, and `CREATE` on the
/// schema while either is missing. The server must be PostgreSQL 12 or later, and the database's encoding `UTF8` or
/// `SQL_ASCII`.
///
/// It blocks, with a Tokio runtime of its own. In asynchronous code, call [`check`](Self::check) and run the job through
/// `spawn_blocking`.
pub struct PostgresSink<F> {
    database: Database,
    table: Table,
    fill: F,
}

impl<F> PostgresSink<F> {
    /// `fill` gives the row a record's values, one for each column in order.
    pub fn new<T>(database: Database, table: Table, fill: F) -> Self
    where
        F: Fn(&T, &mut Row) -> Result<()>,
    {
        Self { database, table, fill }
    }

    /// Connects, and verifies the table's columns and the user's privileges, or that the table could be created. It writes
    /// nothing, and returns a line that says what it found.
    pub fn check(&self) -> Result<String> {
        self.table.validate()?;
        let mut session = Session::connect(&self.database, None)?;
        let resolved =
            session.transaction(async |client| ResolvedTable::inspect(client, &self.table).await)?;
        Ok(format!("{}: {}", self.database, resolved.describe()))
    }
}

impl<T, F: Fn(&T, &mut Row) -> Result<()> + Send + Sync + 'static> TwoStepSink<T> for PostgresSink<F> {
    fn stage(&self, _: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        row::stage(&self.table.columns, staged, |row| (self.fill)(&record, row))
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        self.table.validate()?;
        Ok(Box::new(PostgresPublisher::open(&self.database, &self.table, context)?))
    }
}
