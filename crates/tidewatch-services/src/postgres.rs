//! A PostgreSQL server.

use std::path::PathBuf;
use std::process::Command;

use crate::program::output;
use crate::server::Server;

/// A PostgreSQL server on the loopback interface. It asks for a SCRAM password, and offers TLS.
pub struct Postgres(Server);

impl Postgres {
    /// The server that all tests share. Panics, with advice, if the services are not up.
    #[track_caller]
    pub fn shared() -> Self {
        Self(Server::shared("postgres"))
    }

    /// Starts a server that the test may kill. Dropping it removes it.
    pub fn private() -> Self {
        Self(Server::private("postgres"))
    }

    /// `postgres://user@127.0.0.1:port/database`, with no password.
    pub fn url(&self) -> String {
        self.0.property("url")
    }

    /// The server's `host:port`.
    pub fn address(&self) -> String {
        self.0.property("address")
    }

    /// The user in [`url`](Self::url), who is a superuser.
    pub fn user(&self) -> String {
        self.0.property("user")
    }

    /// The password of [`user`](Self::user).
    pub fn password(&self) -> String {
        self.0.property("password")
    }

    /// The PEM file of the authority that certified the server as `localhost` and `127.0.0.1`.
    pub fn ca_file(&self) -> PathBuf {
        self.0.property("ca_file").into()
    }

    /// The PEM file of a key and a certificate, with which alone a role named `localhost` can log in.
    pub fn certificate_file(&self) -> PathBuf {
        self.0.property("certificate_file").into()
    }

    /// The server's log.
    pub fn log_file(&self) -> PathBuf {
        self.0.log_file()
    }

    /// Runs `sql` in `psql`, over verified TLS. Returns a line for each row, with `|` between the columns.
    pub fn psql(&self, sql: &str) -> String {
        let mut psql = Command::new(self.0.property("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]);
        psql.arg(self.url()).env("PGPASSWORD", self.password()).env("PGCLIENTENCODING", "UTF8");
        output(psql.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", self.ca_file()), sql)
    }

    /// Ends every process of a private server with `SIGKILL`, and returns when they have gone.
    pub fn kill(&self) {
        self.0.send_command("kill");
    }

    /// Makes a replica of a private server, which has all that is committed so far and lags from then on.
    pub fn replicate(&self) {
        self.0.send_command("replicate");
    }

    /// Ends the server, and promotes its [replica](Self::replicate) at the same address.
    pub fn fail_over(&self) {
        self.0.send_command("fail-over");
        assert_eq!(self.psql("SELECT pg_promote()").trim(), "t");
    }

    /// Starts a killed server with the same data and port, and returns when it has recovered.
    pub fn start(&self) {
        self.0.send_command("start");
    }
}
