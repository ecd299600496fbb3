//! The options for a job's threads, memory, checkpoints and cluster.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tidewatch::Peers;
use tidewatch::connector::Secret;
use tidewatch_monitor::{Error, State, parse_duration};

#[derive(Args, Default)]
pub struct ResourceArgs {
    /// Worker threads [default: the cores]
    #[arg(long, value_name = "N", help_heading = None)]
    pub workers: Option<usize>,
    /// The memory budget, such as 500M or 4G, past which state goes to disk [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = None)]
    pub memory: Option<usize>,
    /// Serve the web page and /metrics at PORT on this machine, or at HOST:PORT with a token in TIDEWATCH_UI_TOKEN
    #[arg(long, value_name = "ADDRESS", help_heading = None)]
    pub ui: Option<String>,
}

#[derive(Args, Clone, Default)]
pub struct StateArgs {
    /// Keep checkpoints in this folder or at s3://BUCKET/FOLDER; the same command then resumes after a stop or a crash [default: none, but a live job always gets one]
    #[arg(long, value_name = "DIR", help_heading = "Checkpoints")]
    pub state: Option<PathBuf>,
    /// How often to take one [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Checkpoints")]
    pub checkpoint_every: Option<Duration>,
    /// Start from this savepoint, if --state has no checkpoint yet
    #[arg(long, value_name = "DIR", help_heading = "Checkpoints")]
    pub from_savepoint: Option<PathBuf>,
    /// Append to an --output that has gone further than the savepoint, so that lines repeat
    #[arg(long, requires = "from_savepoint", help_heading = "Checkpoints")]
    pub allow_repeats: bool,
    /// Resume although unread Kafka messages or a followed file have gone; timeouts may then be false
    #[arg(long, help_heading = "Checkpoints")]
    pub skip_lost: bool,
    /// Run as one of these processes, which share --state and the secret in TIDEWATCH_CLUSTER_SECRET
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', help_heading = "Cluster")]
    pub peers: Option<Vec<String>>,
    /// This process's place among the peers, from 0
    #[arg(long, value_name = "I", help_heading = "Cluster")]
    pub index: Option<usize>,
    /// For `check`, which is no process of the cluster.
    #[arg(skip)]
    pub is_only_checked: bool,
}

impl StateArgs {
    pub fn settle(
        self,
        default_folder: impl FnOnce() -> Result<Option<PathBuf>, Error>,
        output_kind: Option<&'static str>,
    ) -> Result<Option<State>, Error> {
        let (is_default, peers) = (self.state.is_none(), self.cluster()?);
        let Some(folder) = self.state.map_or_else(default_folder, |folder| Ok(Some(folder)))? else {
            return match self.checkpoint_every.is_some() || self.from_savepoint.is_some() {
                true => Err(Error::Usage("--checkpoint-every and --from-savepoint need --state".to_owned())),
                false => Ok(None),
            };
        };
        let (every, savepoint) =
            (self.checkpoint_every.unwrap_or(Duration::from_secs(1)), self.from_savepoint);
        Ok(Some(State {
            folder,
            is_default,
            peers,
            every,
            savepoint,
            may_repeat: self.allow_repeats,
            may_drop: false,
            output_kind,
        }))
    }

    pub fn cluster(&self) -> Result<Option<Peers>, Error> {
        let mistake = match (&self.peers, self.index.or(self.is_only_checked.then_some(0))) {
            (None, _) if self.index.is_none() => return Ok(None),
            (None, _) => "--index needs --peers",
            (Some(_), None) => "--peers needs --index: this process's place among them, from 0",
            _ if self.state.is_none() => {
                "--peers needs --state: a folder that all the processes share, or s3://BUCKET/FOLDER"
            }
            (Some(addresses), Some(index)) => {
                let peers = match self.is_only_checked {
                    true => {
                        Peers::with_secret(addresses, index, &Secret::new("nothing is encrypted with this"))
                    }
                    false => Peers::new(addresses, index),
                };
                return peers.map(Some).map_err(|error| Error::Usage(error.to_string()));
            }
        };
        Err(Error::Usage(mistake.to_owned()))
    }
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.ok_or("write a size with its unit, such as 500M or 4G")
}
