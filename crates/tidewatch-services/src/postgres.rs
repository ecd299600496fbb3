//! A PostgreSQL server.

use std::process::Command;

use crate::program::output;
use crate::server::Server;

/// A PostgreSQL server on the loopback interface. It asks for a SCRAM password, and offers TLS.
pub type Postgres = Server<PostgresKind>;

pub enum PostgresKind {}

impl Postgres {
    /// The server that all tests share. Panics, with advice, if the services are not up.
    #[track_caller]
    pub fn shared() -> Self {
        Self::find("postgres")
    }

    /// Starts a server that the test may kill. Dropping it removes it.
    pub fn private() -> Self {
        Self::spawn("postgres")
    }

    /// `postgres://user@127.0.0.1:port/database`, with no password. The user is a superuser.
    pub fn url(&self) -> String {
        self.property("url")
    }

    /// Runs `sql` in `psql`, over verified TLS. Returns a line for each row, with `|` between the columns.
    pub fn psql(&self, sql: &str) -> String {
        let mut psql = Command::new(self.property("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        psql.arg(self.url()).env("PGPASSWORD", self.password()).env("PGCLIENTENCODING", "UTF8");
        output(psql.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", self.ca_file()), sql)
    }

    /// Makes a replica of a private server, which has all that is committed so far and lags from then on.
    pub fn replicate(&self) {
        self.send_command("replicate");
    }

    /// Ends the server, and promotes its replica at the same address.
    pub fn fail_over(&self) {
        self.send_command("fail-over");
        assert_eq!(self.psql("SELECT pg_promote()").trim(), "t");
    }
}
