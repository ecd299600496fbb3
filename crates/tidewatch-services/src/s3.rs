//! An S3-compatible object store.

use std::process::Command;

use crate::server::Server;

/// MinIO on the loopback interface, with one bucket.
pub type S3 = Server<S3Kind>;

pub enum S3Kind {}

impl S3 {
    /// Starts a server that the test may kill. Dropping it removes it.
    pub fn private() -> Self {
        Self::spawn("s3")
    }

    /// `s3://BUCKET/FOLDER`.
    pub fn url(&self, folder: &str) -> String {
        format!("s3://{}/{folder}", self.property("bucket"))
    }

    /// Gives a program this server's endpoint and keys, in place of any that it would inherit.
    pub fn configure(&self, command: &mut Command) {
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.address()));
        command.env("AWS_ACCESS_KEY_ID", self.user()).env("AWS_SECRET_ACCESS_KEY", self.password());
    }
}
