//! A connection pooler for PostgreSQL.

use crate::server::Server;

/// PgBouncer in transaction mode, with one connection to the shared [`Postgres`](crate::Postgres). It takes that server's
/// password, and has no TLS.
pub type PgBouncer = Server<PgBouncerKind>;

pub enum PgBouncerKind {}

impl PgBouncer {
    /// Starts a pooler that the test may kill. Dropping it removes it.
    pub fn private() -> Self {
        Self::spawn("pgbouncer")
    }

    /// A URL with no password. The database `tidewatch` works. `by_statement` is the same in statement mode, `dropped` is
    /// missing on the server, and the server of `down` can't be reached.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://{}@{}/{database}", self.user(), self.address())
    }
}
