//! A web page, Prometheus metrics and health checks for a [`tidewatch`] job. The page is built in, and can change nothing.
//!
//! ```
//! use tidewatch::{EventTime, Job, Watermarks, connector::IterSource};
//! use tidewatch_ui::WithUi;
//!
//! # let address = "127.0.0.1:0";
//! let job = Job::new().with_ui(address)?; // such as "8080"
//! job.source("numbers", IterSource::new(1..=3, |&n| EventTime::from_unix_millis(n)), Watermarks::in_order()).discard();
//! job.run()?;
//! # Ok::<(), tidewatch::Cause>(())
//! ```
//!
//! | Path | Gives |
//! |---|---|
//! | `/` | The page |
//! | `/metrics` | Prometheus's text form |
//! | `/healthz` | 200, unless the job has failed |
//! | `/readyz` | 200 while its workers are running |
//! | `/api/explain?key=KEY` | An [`Explanation`](tidewatch::observe::Explanation) as JSON |
//!
//! The server has its own thread, and reads the job only through an [`Observer`]. So a slow client can't delay records, and a
//! stuck job can still be inspected. The page is plain JavaScript that polls the JSON endpoints under `/api`.
//!
//! May import: `tidewatch`, `tidewatch-http`.

#![warn(unreachable_pub)]

// Each module imports only those in the groups above its own.
mod access;
mod cases;
mod history;
mod metrics;

mod routes;

mod server;

pub use access::{Access, TOKEN_VARIABLE};
pub use cases::NoCases;
pub use metrics::Expected;
pub use server::Ui;
use tidewatch::observe::Observer;
use tidewatch::{Job, Result};

/// Adds the page, the metrics and the health checks to a [`Job`] in one call.
pub trait WithUi: Sized {
    /// Serves the page at `address` until the job ends, with the token of [`Access::from_environment`].
    /// [`Ui::serve`] takes the access rules and the observer from your code.
    ///
    /// # Errors
    /// As for [`Ui::serve`].
    fn with_ui(self, address: &str) -> Result<Self>;
}

impl WithUi for Job {
    fn with_ui(self, address: &str) -> Result<Self> {
        let observer = Observer::new();
        let ui = Ui::serve(address, &observer, Access::from_environment())?;
        Ok(self.with_observer(&observer).with_guard(ui))
    }
}

/// Compiles the program in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/library/observing.md")]
struct Manual;
