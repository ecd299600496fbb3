//! An S3-compatible object store.

use std::process::Command;

use crate::server::Server;

/// MinIO on the loopback interface, with one bucket.
pub struct S3(Server);

impl S3 {
    /// Starts a server that the test may kill. Dropping it removes it.
    pub fn private() -> Self {
        Self(Server::private("s3"))
    }

    /// The server's `host:port`.
    pub fn address(&self) -> String {
        self.0.property("address")
    }

    /// `s3://BUCKET/FOLDER`.
    pub fn url(&self, folder: &str) -> String {
        format!("s3://{}/{folder}", self.0.property("bucket"))
    }

    /// Gives a program this server's endpoint and keys, in place of any that it would inherit.
    pub fn configure(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.address()));
        command
            .env("AWS_ACCESS_KEY_ID", self.0.property("user"))
            .env("AWS_SECRET_ACCESS_KEY", self.0.property("password"));
    }

    /// Ends the server with `SIGKILL`.
    pub fn kill(&self) {
        self.0.send_command("kill");
    }

    /// Starts a killed server with the same data and port.
    pub fn start(&self) {
        self.0.send_command("start");
    }
}
