//! Output files in a job whose processes and machines come and go.
//!
//! A file is known by its content, not by its path or its process's index. What waits for a file that no process has any
//! more is left to process 0.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::publisher::{PublisherFactory, RetryingPublisher};
use super::queue::CommitQueue;
use super::restore::{RestoreMode, holds_tail, mismatch_of, rotation};
use crate::api::connector::FileSink;
use crate::checkpoint::{Manifest, OutputState, StateFolder};
use crate::error::{Error, Result, Transient};
use crate::state::storage::Files;

/// A process's target for one sink, as it was opened.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutputReassignment {
    /// The process that had it at the checkpoint, if any did.
    pub(crate) owner: Option<usize>,
    pub(crate) output: OutputState,
}

/// By sink id, for the targets that one process writes.
pub(crate) type OutputReassignments = BTreeMap<String, OutputReassignment>;

/// Opens the outlet of `process`, and returns it with the process whose output of the checkpoint it goes on with.
pub(crate) fn reassign_file(
    mut client: RetryingPublisher,
    is_cluster: bool,
    manifest: &Manifest,
    files: &Files,
    mode: RestoreMode,
) -> Result<(CommitQueue, Option<usize>), Error> {
    let (sink, process) = (&client.sink.clone(), client.context.process);
    let (own, length) = (manifest.output_of(sink, process), client.publisher.mark()?.unwrap_or(0));
    if let Some(own) = own.filter(|_| !mode.from_savepoint)
        && let Some(rotation) = rotation(&mut client, own, files)?.filter(|it| it.has_evidence)
    {
        let mut output = own.clone();
        rotation.begin_file(&mut client)?;
        rotation.apply_to(&mut output);
        return Ok((CommitQueue::open(client, Some(&output), files, mode)?, Some(process)));
    }
    let file = client.factory.file.clone().unwrap_or_default();
    let mut known = Vec::from_iter(manifest.outputs_of(sink).filter(|_| length > 0));
    known.sort_by_key(|(owner, _)| *owner != process);
    let mut found = first_matching(&mut client, length, &known, manifest.finished, files)?;
    if is_cluster && manifest.finished {
        found = choose_when_finished(process, own, found, length)?;
    }
    if let Some(own) = own.filter(|_| length == 0) {
        let written = if mode.from_savepoint { 0 } else { own.committed };
        lost_file_notice(&file, process, written, found.is_some().then_some(own))
            .inspect(|it| client.context.notify(it));
    }
    if let Some((owner, output)) = found {
        return Ok((CommitQueue::open(client, Some(&output), files, mode)?, Some(owner)));
    }
    // A file that has been changed, or has gone further, may have some of what is still to be written. It is refused as usual.
    let mut candidate =
        own.filter(|own| mode.from_savepoint || own.file == client.factory.file).map(|own| (process, own));
    for (owner, output) in manifest.outputs_of(sink).filter(|(_, it)| length > 0 && !it.tail.is_empty()) {
        if holds_tail(&mut *client.publisher, output)? {
            candidate = Some((owner, output));
        }
    }
    let (owner, stored) = candidate.filter(|_| length > 0).unzip();
    if length > 0 && owner.is_none() {
        client.context.notify(format!(
            "{file} has {length} bytes that the checkpoint doesn't know of. Lines are added after them."
        ));
    }
    Ok((CommitQueue::open(client, stored, files, mode)?, owner))
}

/// The first of these outputs, each with its process, that a file of this length goes on from: as they are stored or else,
/// if that is allowed, begun anew.
fn first_matching(
    client: &mut RetryingPublisher,
    length: u64,
    outputs: &[(usize, &OutputState)],
    may_restart: bool,
    files: &Files,
) -> Result<Option<(usize, OutputState)>> {
    let stored = outputs.iter().map(|&(owner, output)| (owner, output.clone()));
    let restarted =
        outputs.iter().filter(|_| may_restart).map(|&(owner, output)| (owner, output.in_new_file()));
    for (owner, output) in stored.chain(restarted) {
        if mismatch_of(&mut *client.publisher, length, &output, files)?.is_none() {
            return Ok(Some((owner, output)));
        }
    }
    Ok(None)
}

/// `None` if nothing was `written` to the file, and no output is `in_new_file` in it.
fn lost_file_notice(
    file: &str,
    process: usize,
    written: u64,
    in_new_file: Option<&OutputState>,
) -> Option<String> {
    let lost = (written > 0)
        .then(|| format!("The {written} bytes that process {process} wrote before are not written again."));
    let redirected = in_new_file.map(|output| output.redirection_notice("and are written now"));
    let sentences = Vec::from_iter(lost.into_iter().chain(redirected));
    (!sentences.is_empty()).then(|| format!("{file} is missing or empty. {}", sentences.join(" ")))
}

/// The processes of a finished job don't meet, so none can know what another does with a file. Each goes on only with its
/// own output: in the file that has its start, or in an empty one if that file is lost.
fn choose_when_finished(
    process: usize,
    own: Option<&OutputState>,
    found: Option<(usize, OutputState)>,
    length: u64,
) -> Result<Option<(usize, OutputState)>, Error> {
    let refusal = |owner: usize, output: &OutputState| {
        Error::mismatch(format!(
            "the job has finished, and {} bytes wait for {}, which process {owner} wrote. Give each process the file that \
             it had, or run it once with no peers",
            output.waiting_bytes(),
            output.file.as_deref().unwrap_or("a file"),
        ))
    };
    match (&found, own.filter(|own| !own.waiting.is_empty())) {
        (Some((owner, _)), _) if *owner == process => Ok(found),
        (Some((owner, other)), _) if !other.waiting.is_empty() => Err(refusal(*owner, other)),
        (_, None) => Ok(found),
        (_, Some(own)) if length > 0 || own.local_file().is_some() => Err(refusal(process, own)),
        (_, Some(own)) => Ok(Some((process, own.in_new_file()))),
    }
}

impl OutputState {
    /// Says that what waits goes to another file than its own. `outcome` goes on from that file's name.
    pub(super) fn redirection_notice(&self, outcome: &str) -> String {
        format!(
            "{} bytes of output waited for {}, {outcome}. If that file turns up, it may end with some of them.",
            self.waiting_bytes(),
            self.file.as_deref().unwrap_or("a file"),
        )
    }

    /// As it stands in a file that starts with what waits. No checkpoint records that a finished job has begun one.
    fn in_new_file(&self) -> Self {
        self.clone().restarted_at(0)
    }

    /// Its path, if this machine has something there.
    fn local_file(&self) -> Option<&String> {
        let has_content = |path| std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
        self.file.as_ref().filter(|&path| has_content(path))
    }
}

impl CommitQueue {
    /// Completes the file of an output that nobody has gone on with, if this machine has it. Returns whether it had.
    pub(super) fn commit_orphan(
        &self,
        sink: &str,
        orphan: &OutputState,
        folder: &StateFolder,
    ) -> Result<bool> {
        let Some(path) = orphan.local_file() else { return Ok(false) };
        let factory = PublisherFactory::of(Arc::new(FileSink::new(path, |(), _| Ok(()))));
        let context = self.target()?.client.context.clone();
        // Its process may be frozen, and then has its lock.
        let client = RetryingPublisher::open(sink, &Arc::new(factory), context, None, || true);
        let mut client = client.map_err(Transient::new)?;
        let length = client.publisher.mark()?.unwrap_or(0);
        let Some((_, orphan)) = first_matching(&mut client, length, &[(0, orphan)], true, &folder.files)?
        else {
            return Ok(false);
        };
        let mode = RestoreMode { from_savepoint: false, may_repeat: false, is_live: true };
        let queue = Self::open(client, Some(&orphan), &folder.files, mode)?;
        while queue.commit_some(folder, || true)? {}
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_notice_tells_what_a_lost_file_had_and_what_waited_for_it() {
        let notice = lost_file_notice("new", 1, 70, Some(&OutputState::default())).unwrap();
        assert!(
            notice.contains("The 70 bytes that process 1 wrote") && notice.contains("are written now"),
            "{notice}"
        );
        assert_eq!(notice.matches("missing or empty").count(), 1);
        assert_eq!(lost_file_notice("new", 1, 0, None), None);
    }
}
