//! Real Kafka, PostgreSQL, S3 and Alertmanager servers for tests, network namespaces to reach them from, and a browser.
//!
//! The script `services/run` installs and starts the servers, and this crate is a test's handle to them. A *shared* server serves
//! the whole test run, so tests keep apart by [`unique_name`]s. A *private* one belongs to one test, which may kill and restart it.
//!
//! Mark each test that uses one `#[ignore = "needs the services: run services/run test"]`, so that plain
//! `cargo test` passes without them and says what it left out. Everything here panics if it fails.
//!
//! ```no_run
//! use tidewatch_services::{Kafka, unique_name};
//!
//! let (kafka, topic) = (Kafka::shared(), unique_name("orders"));
//! kafka.create_topic(&topic, 3, &[]);
//! kafka.java_produce(&topic, "zstd", &[(Some("A101"), "paid")]);
//! assert_eq!(kafka.java_consume(&topic)[0].value, "paid");
//! ```
//!
//! May import: no other crate of the workspace.

// Each module imports only those in the groups above its own.
mod clock;
mod program;
mod state;
mod unique;
mod wait;

mod browser;
mod network;
mod supervisor;

mod server;

mod alertmanager;
mod kafka;
mod pgbouncer;
mod postgres;
mod s3;

mod java;
mod registry;

pub use alertmanager::Alertmanager;
pub use browser::Browser;
pub use clock::SettableClock;
pub use java::JavaMessage;
pub use kafka::Kafka;
pub use network::Network;
pub use pgbouncer::PgBouncer;
pub use postgres::{Postgres, PsqlSession};
pub use registry::Registry;
pub use s3::S3;
pub use server::Server;
pub use state::newest_checkpoint;
pub use unique::{free_address, unique_name};
pub use wait::{eventually, within_patience};
