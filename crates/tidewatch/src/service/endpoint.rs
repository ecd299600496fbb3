//! Ties inboxes, outboxes and queries to their job's life, so that nobody waits for a job that has ended.

use std::sync::{Arc, OnceLock};

use super::InboxQueue;
use crate::checkpoint::Checkpoints;
use crate::coordinator::{Settings, Stop};
use crate::error::{Error, Remedy, Result};
use crate::report::Report;
use crate::worker::KeyQueries;

/// The job's side of an inbox or an outbox.
pub(super) trait Endpoint: Send + Sync {
    fn id(&self) -> &str;

    /// Called before the job starts. An error refuses the job.
    fn attach(&self, checkpoints: &Checkpoints, stop: &Stop) -> Result<()>;

    /// Called when the job has ended, with a sentence that says how.
    fn close(&self, how: &str);
}

/// A job's endpoints. They are closed when this is dropped, also if the job never ran.
#[derive(Default)]
pub(crate) struct Endpoints {
    pub(super) all: Vec<Arc<dyn Endpoint>>,
    pub(super) inboxes: Vec<Arc<InboxQueue>>,
    pub(super) ending: Arc<OnceLock<String>>,
    queries: Option<Arc<KeyQueries>>,
}

impl Endpoints {
    pub(crate) fn attach(&mut self, settings: &Settings) -> Result<(), Error> {
        self.queries = Some(Arc::clone(&settings.key_queries));
        for endpoint in &self.all {
            let why =
                "an inbox or an outbox keeps its records in the job's state: call `Job::with_checkpoints`";
            let checkpoints = settings.checkpoints.as_ref().ok_or_else(|| Remedy::UseCheckpoints.error(why));
            let attached = checkpoints.and_then(|checkpoints| endpoint.attach(checkpoints, &settings.stop));
            attached.map_err(|cause| Error::new(cause).in_operator(endpoint.id()))?;
        }
        Ok(())
    }

    pub(crate) fn note_end(&self, ended: &Result<Report, Error>) {
        _ = self.ending.set(match ended {
            Ok(report) if report.was_stopped() => "the job has been stopped".to_owned(),
            Ok(_) => "the job has finished".to_owned(),
            Err(error) => format!("the job has failed: {error}"),
        });
    }
}

impl Drop for Endpoints {
    fn drop(&mut self) {
        let how = self.ending.get_or_init(|| "the job has been dropped".to_owned());
        self.all.iter().for_each(|endpoint| endpoint.close(how));
        self.queries.iter().for_each(|queries| queries.close());
    }
}
