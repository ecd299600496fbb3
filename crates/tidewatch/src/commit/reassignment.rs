//! Matches output files with the checkpoint when a job's processes or machines have changed.
//!
//! Each process of a cluster writes its own file. A file is recognised by its content, not by its path or its process's
//! index. Output that waits for a file which no process has is an *orphan*, and process 0 adopts it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::queue::CommitQueue;
use super::restore::{RestoreMode, holds_tail, mismatch_of, rotation};
use super::retrying_publisher::{PublisherFactory, RetryingPublisher};
use super::unstaged_restore::check_nothing_awaited;
use crate::api::connector::FileSink;
use crate::checkpoint::{Manifest, OutputState, StateFolder};
use crate::error::{Error, Result, Transient};
use crate::state::storage::Files;

/// The target that a process has opened for one sink.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutputReassignment {
    /// The process that wrote this target at the checkpoint, if any did.
    pub(crate) owner: Option<usize>,
    pub(crate) output: OutputState,
}

/// By sink id, for the targets that one process writes.
pub(crate) type OutputReassignments = BTreeMap<String, OutputReassignment>;

/// Opens the queue of this process's output file. Also returns which process wrote that file at the checkpoint.
pub(crate) fn reassign_file(
    mut client: RetryingPublisher,
    is_cluster: bool,
    manifest: &Manifest,
    files: &Files,
    mode: RestoreMode,
) -> Result<(CommitQueue, Option<usize>), Error> {
    let (sink, process) = (&client.sink.clone(), client.context.process);
    check_nothing_awaited(manifest.outputs.get(sink), mode)?;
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
    // A file that was changed, or has gone further, may already have some waiting output. `open` then refuses it.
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

/// The first of these outputs that a file of this length matches, with its process. If the output `may_restart`, the
/// file may also be one that begins with the waiting files.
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

/// `None` if nothing had been `written` to the lost file, and no waiting output goes `in_new_file`.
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

/// The processes of a finished job don't connect, so none knows what another does with a file. Each commits only its
/// own output: to the file that has the start of it, or to an empty one if that file is lost.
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
    /// The notice that waiting output goes to another file than its own. `outcome` follows the old file's name.
    pub(super) fn redirection_notice(&self, outcome: &str) -> String {
        format!(
            "{} bytes of output waited for {}, {outcome}. If that file turns up, it may end with some of them.",
            self.waiting_bytes(),
            self.file.as_deref().unwrap_or("a file"),
        )
    }

    /// This output in a file that begins with the waiting files. No checkpoint records that a finished job began one.
    fn in_new_file(&self) -> Self {
        self.clone().restarted_at(0)
    }

    /// The output file's path, if this machine has a file there that is not empty.
    fn local_file(&self) -> Option<&String> {
        let has_content = |path| std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
        self.file.as_ref().filter(|&path| has_content(path))
    }
}

impl CommitQueue {
    /// Commits an orphaned output to its own file, if this machine has that. Returns whether it had.
    pub(super) fn commit_orphan(&self, orphan: &OutputState, folder: &StateFolder) -> Result<bool> {
        let Some(path) = orphan.local_file() else { return Ok(false) };
        let factory = PublisherFactory::of(Arc::new(FileSink::new(path, |(), _| Ok(()))));
        let (sink, context) = self.target().map(|it| (it.client.sink.clone(), it.client.context.clone()))?;
        // The file's process may be frozen and still hold its lock, so a failure here is transient.
        let client = RetryingPublisher::open(&sink, &Arc::new(factory), context, None, || true);
        let mut client = client.map_err(Transient::new)?;
        let length = client.publisher.mark()?.unwrap_or(0);
        let found = first_matching(&mut client, length, &[(0, orphan)], true, &folder.files)?;
        let Some((_, orphan)) = found else { return Ok(false) };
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
