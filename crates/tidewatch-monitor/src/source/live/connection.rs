//! What a live source has opened before its job is built.

use tidewatch::Notifier;
use tidewatch_kafka::Topics;

use super::http::Listener;
use super::kafka::{self, KafkaInput};
use super::postgres::FollowedTable;
use crate::error::Result;
use crate::source::history;
use crate::spec::{JobSpec, SourceOptions};
use crate::watch::Watch;

#[derive(Default)]
pub(super) enum Connection {
    /// Followed files and standard input are opened by the job itself.
    #[default]
    None,
    Http(Listener),
    Kafka(Box<KafkaInput>),
    Postgres(Box<FollowedTable>),
}

impl Connection {
    /// With `notify`, it waits for a server that can't be reached, and says so. `default_name` is what the server is to
    /// call this job, if no option says.
    pub(super) fn open(
        watches: &[Watch],
        options: &JobSpec,
        default_name: &str,
        is_resuming: bool,
        notify: Option<&Notifier>,
    ) -> Result<Self> {
        if let Some(table) = FollowedTable::open(watches, options, is_resuming, notify)? {
            return Ok(Self::Postgres(table.into()));
        }
        if !watches[0].source.is_kafka() {
            return Ok(Listener::bind(&watches[0], notify)?.map_or(Self::None, Self::Http));
        }
        let has_history = watches.iter().any(|it| history::precedes(it, options));
        let start = kafka::start(&watches[0], has_history)?;
        Ok(Self::Kafka(KafkaInput::open(&watches[0], start, default_name, notify)?.into()))
    }

    /// What messages call the source. It has no password.
    pub(super) fn label(&self, source: &SourceOptions) -> String {
        match (self, source.followed_table()) {
            (Self::Http(listener), _) => listener.label(),
            (_, Some(table)) => table.to_string(),
            _ => {
                let inputs = source.inputs.iter().map(|input| input.display().to_string());
                Vec::from_iter(inputs.map(|it| if it == "-" { "standard input".to_owned() } else { it }))
                    .join(", ")
            }
        }
    }

    pub(super) fn topics(&self) -> Option<&Topics> {
        if let Self::Kafka(input) = self { Some(&input.topics) } else { None }
    }
}
