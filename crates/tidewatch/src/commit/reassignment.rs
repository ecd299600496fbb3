//! Output files in a job whose processes and machines come and go.
//!
//! A file is known by its content, not by its path or its process's index. What waits for a file that no process has any
//! more is left to process 0.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::publisher::{PublisherFactory, RetryingPublisher};
use super::queue::CommitQueue;
use super::restore::{RestoreMode, holds_tail, misfit, rotation};
use crate::api::connector::FileSink;
use crate::checkpoint::{Manifest, Output, StateFolder};
use crate::error::{Error, Result, Transient};
use crate::state::storage::Files;

/// A process's target for one sink, as it was opened.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutputReassignment {
    /// The process that had it at the checkpoint, if any did.
    pub(crate) of: Option<usize>,
    pub(crate) output: Output,
}

/// Opens the outlet of `process`, and returns it with the process whose output of the checkpoint it goes on with.
pub(crate) fn open_own_file(
    mut link: RetryingPublisher,
    (sink, process): (&str, usize),
    is_cluster: bool,
    manifest: &Manifest,
    files: &Files,
    mode: RestoreMode,
) -> Result<(CommitQueue, Option<usize>), Error> {
    let (own, length) = (manifest.output_of(sink, process), link.publisher.mark()?.unwrap_or(0));
    if let Some(own) = own.filter(|_| !mode.from_savepoint)
        && let Some(rotation) = rotation(&mut link, own, files)?.filter(|it| it.is_traced)
    {
        let mut output = own.clone();
        rotation.begin_file(&mut link)?;
        rotation.apply_to(&mut output);
        return Ok((CommitQueue::open(link, Some(&output), files, mode)?, Some(process)));
    }
    let file = link.factory.file.clone().unwrap_or_default();
    let mut known = Vec::from_iter(manifest.outputs_of(sink).filter(|_| length > 0));
    known.sort_by_key(|(of, _)| *of != process);
    let mut found = first_fitting(&mut link, length, &known, manifest.finished, files)?;
    if is_cluster && manifest.finished {
        found = settle_alone(process, own, found, length)?;
    }
    if let Some(own) = own.filter(|_| length == 0) {
        let written = if mode.from_savepoint { 0 } else { own.published };
        lost_file_notice(&file, process, written, found.is_some().then_some(own))
            .inspect(|it| link.context.notify(it));
    }
    if let Some((of, output)) = found {
        return Ok((CommitQueue::open(link, Some(&output), files, mode)?, Some(of)));
    }
    // A file that has been changed, or has gone further, may have some of what is still to be written. It is refused as usual.
    let mut doubtful =
        own.filter(|own| mode.from_savepoint || own.file == link.factory.file).map(|own| (process, own));
    for (of, output) in manifest.outputs_of(sink).filter(|(_, it)| length > 0 && !it.tail.is_empty()) {
        if holds_tail(&mut *link.publisher, output)? {
            doubtful = Some((of, output));
        }
    }
    let (of, stored) = doubtful.filter(|_| length > 0).unzip();
    if length > 0 && of.is_none() {
        link.context.notify(format!(
            "{file} has {length} bytes that the checkpoint doesn't know of. Lines are added after them."
        ));
    }
    Ok((CommitQueue::open(link, stored, files, mode)?, of))
}

/// The first of these outputs, each with its process, that a file of this length goes on from: as they are stored or else,
/// if that is allowed, begun anew.
fn first_fitting(
    link: &mut RetryingPublisher,
    length: u64,
    outputs: &[(usize, &Output)],
    may_be_anew: bool,
    files: &Files,
) -> Result<Option<(usize, Output)>> {
    let stored = outputs.iter().map(|&(of, output)| (of, output.clone()));
    let anew = outputs.iter().filter(|_| may_be_anew).map(|&(of, output)| (of, output.begun_anew()));
    for (of, output) in stored.chain(anew) {
        if misfit(&mut *link.publisher, length, &output, files)?.is_none() {
            return Ok(Some((of, output)));
        }
    }
    Ok(None)
}

/// `None` if nothing was `written` to the file, and no output is `begun_anew` in it.
fn lost_file_notice(file: &str, process: usize, written: u64, begun_anew: Option<&Output>) -> Option<String> {
    let lost = (written > 0)
        .then(|| format!("The {written} bytes that process {process} wrote before are not written again."));
    let redirected = begun_anew.map(|output| output.redirection_notice("and are written now"));
    let sentences = Vec::from_iter(lost.into_iter().chain(redirected));
    (!sentences.is_empty()).then(|| format!("{file} is missing or empty. {}", sentences.join(" ")))
}

/// The processes of a finished job don't meet, so none can know what another does with a file. Each goes on only with its
/// own output: in the file that has its start, or in an empty one if that file is lost.
fn settle_alone(
    process: usize,
    own: Option<&Output>,
    found: Option<(usize, Output)>,
    length: u64,
) -> Result<Option<(usize, Output)>, Error> {
    let refusal = |of: usize, output: &Output| {
        Error::mismatch(format!(
            "the job has finished, and {} bytes wait for {}, which process {of} wrote. Give each process the file that \
             it had, or run it once with no peers",
            output.waiting_bytes(),
            output.file.as_deref().unwrap_or("a file"),
        ))
    };
    match (&found, own.filter(|own| !own.waiting.is_empty())) {
        (Some((of, _)), _) if *of == process => Ok(found),
        (Some((of, other)), _) if !other.waiting.is_empty() => Err(refusal(*of, other)),
        (_, None) => Ok(found),
        (_, Some(own)) if length > 0 || own.file_here().is_some() => Err(refusal(process, own)),
        (_, Some(own)) => Ok(Some((process, own.begun_anew()))),
    }
}

/// By sink, for the targets that a process writes.
pub(crate) type OutputReassignments = std::collections::BTreeMap<String, OutputReassignment>;

impl Output {
    /// Says that what waits goes to another file than its own. `fate` goes on from that file's name.
    pub(crate) fn redirection_notice(&self, fate: &str) -> String {
        format!(
            "{} bytes of output waited for {}, {fate}. If that file turns up, it may end with some of them.",
            self.waiting_bytes(),
            self.file.as_deref().unwrap_or("a file"),
        )
    }

    /// As it stands in a file that starts with what waits. No checkpoint records that a finished job has begun one.
    fn begun_anew(&self) -> Self {
        self.clone().restarted_at(0)
    }

    /// Its path, if this machine has something there.
    fn file_here(&self) -> Option<&String> {
        self.file
            .as_ref()
            .filter(|path| std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0))
    }
}

impl CommitQueue {
    /// Completes the file of an output that nobody has gone on with, if this machine has it. Returns whether it had.
    pub(crate) fn complete_elsewhere(&self, sink: &str, left: &Output, folder: &StateFolder) -> Result<bool> {
        let Some(path) = left.file_here() else { return Ok(false) };
        let factory = PublisherFactory::of(Arc::new(FileSink::new(path, |(), _| Ok(()))));
        // Its process may be frozen, and then has its lock.
        let link = RetryingPublisher::open(sink, &Arc::new(factory), self.context()?, None, || true);
        let mut link = link.map_err(Transient::new)?;
        let length = link.publisher.mark()?.unwrap_or(0);
        let Some((_, left)) = first_fitting(&mut link, length, &[(0, left)], true, &folder.files)? else {
            return Ok(false);
        };
        let queue = Self::open(
            link,
            Some(&left),
            &folder.files,
            RestoreMode { from_savepoint: false, may_repeat: false, is_live: true },
        )?;
        while queue.publish_some(folder, || true)? {}
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_notice_tells_what_a_lost_file_had_and_what_waited_for_it() {
        let notice = lost_file_notice("new", 1, 70, Some(&Output::default())).unwrap();
        assert!(
            notice.contains("The 70 bytes that process 1 wrote") && notice.contains("are written now"),
            "{notice}"
        );
        assert_eq!(notice.matches("missing or empty").count(), 1);
        assert_eq!(lost_file_notice("new", 1, 0, None), None);
    }
}
