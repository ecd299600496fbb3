//! Opening the folder that a cluster's processes share.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::net::{PEER_TIMEOUT, Purpose};
use crate::checkpoint::{Checkpoints, Manifest, StateFolder};
use crate::error::{Error, Result, Transient};
use crate::notice::Notifier;
use crate::peers::Peers;
use crate::util::retry::{Backoff, Reminder};

const PROBE_EVERY: Duration = Duration::from_millis(200);
const FIRST_NOTICE_AFTER: Duration = Duration::from_secs(5);

impl Checkpoints {
    /// Opens a folder that all the `peers` share, or an address in S3. The job that is given the result runs as one of them.
    ///
    /// Process 0 locks the folder, and stores its [attachment](Self::attach) there before it lets any other join. The others
    /// wait here until then, unless the job has finished. So they always find a checkpoint, and can go by what process 0 chose.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if process 0 has another secret, version or folder.
    pub fn open_in_cluster(folder: impl AsRef<Path>, peers: Peers) -> Result<Self, Error> {
        let folder = StateFolder { is_shared: true, ..StateFolder::at(folder.as_ref())? };
        folder.files.set_process(peers.index());
        let checkpoints = match peers.index() {
            0 => Self::open_exclusive(folder, false)?,
            _ => Self::new(Some(await_leader(&folder, &peers)?), folder, Box::new(())),
        };
        Ok(Self { peers: Some(peers), ..checkpoints })
    }
}

fn await_leader(folder: &StateFolder, peers: &Peers) -> Result<Manifest, Error> {
    let (leader, mut reminder) = (peers.name(0), Reminder::after(FIRST_NOTICE_AFTER));
    // An outage at the first read is an error, since a store that has never answered may be the wrong one.
    folder.peek_latest()?;
    let probe = || {
        let probed = peers.dial(0, Purpose::Probe, PEER_TIMEOUT);
        let (latest, probed) = match folder.peek_latest() {
            Err(cause) if folder.files.disk.take_outage() => (None, Err(io::Error::other(cause))),
            latest => (latest?, probed),
        };
        let refusal = match (latest, probed) {
            (Some(latest), probed) if latest.finished || probed.is_ok() => return Ok(latest),
            (_, Ok(_)) => {
                let path = folder.path.display();
                format!(
                    "{leader} keeps its state elsewhere, for {path} has none. All processes must share one folder"
                )
            }
            (_, Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                format!("{leader} can't be joined: {error}")
            }
            (_, Err(error)) => return Err(Transient::new(error).into()),
        };
        Err(Error::mismatch(refusal).into())
    };
    Ok(Backoff::fixed(PROBE_EVERY).retry(probe, |cause, delay| {
        if reminder.is_due() {
            Notifier::default().send(format!("still waiting for {leader}: {cause}"));
        }
        std::thread::sleep(delay);
        Ok(())
    })?)
}
