//! A Kafka broker.

use std::path::PathBuf;

use crate::server::Server;

/// One Apache Kafka node on the loopback interface. It creates no topic by itself.
pub struct Kafka(Server);

impl Kafka {
    /// The broker that all tests share. Panics, with advice, if the services are not up.
    #[track_caller]
    pub fn shared() -> Self {
        Self(Server::shared("kafka"))
    }

    /// Starts a broker that the test may kill, with no TLS or SASL. Dropping it removes it.
    pub fn private() -> Self {
        Self(Server::private("kafka"))
    }

    /// The `host:port` of the `PLAINTEXT` listener.
    pub fn address(&self) -> String {
        self.0.property("address")
    }

    /// The `host:port` of the shared broker's `SSL` listener.
    pub fn tls_address(&self) -> String {
        self.0.property("tls_address")
    }

    /// The `host:port` of the shared broker's `SASL_SSL` listener: `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub fn sasl_address(&self) -> String {
        self.0.property("sasl_address")
    }

    /// The `host:port` of the shared broker's listener that asks for a client's certificate.
    pub fn mutual_tls_address(&self) -> String {
        self.0.property("mutual_tls_address")
    }

    /// The PEM file of a key and a certificate that the shared broker trusts.
    pub fn certificate_file(&self) -> PathBuf {
        self.0.property("certificate_file").into()
    }

    /// The PEM file of the authority that certified the shared broker as `localhost` and `127.0.0.1`.
    pub fn ca_file(&self) -> PathBuf {
        self.0.property("ca_file").into()
    }

    /// The shared broker's SASL user.
    pub fn user(&self) -> String {
        self.0.property("user")
    }

    /// The password of [`user`](Self::user).
    pub fn password(&self) -> String {
        self.0.property("password")
    }

    /// The broker's log of warnings and errors.
    pub fn log_file(&self) -> PathBuf {
        self.0.log_file()
    }

    /// Ends a private broker with `SIGKILL`, and returns when it has gone.
    pub fn kill(&self) {
        self.0.send_command("kill");
    }

    /// Starts a killed broker with the same data and ports, and returns when it serves requests.
    pub fn start(&self) {
        self.0.send_command("start");
    }
}
