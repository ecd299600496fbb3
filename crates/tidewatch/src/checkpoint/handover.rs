//! Output files in a job whose processes and machines come and go.
//!
//! A file is known by its content, not by its path or its process's index. What waits for a file that no process has any
//! more is left to process 0.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::outlet::misfit;
use super::{Leeway, Link, Manifest, Opener, Outlet, Output, StateFolder};
use crate::connector::FileSink;
use crate::error::{Error, Result, Transient};
use crate::storage::Files;

/// A process's target for one sink, as it was opened.
#[derive(Serialize, Deserialize)]
pub(crate) struct Heir {
    /// The process that had it at the checkpoint, if any did.
    pub(crate) of: Option<usize>,
    pub(crate) output: Output,
}

/// Opens the outlet of `process`, and returns it with the process whose output of the checkpoint it goes on with.
pub(crate) fn open_own_file(
    mut link: Link,
    (sink, process): (&str, usize),
    manifest: &Manifest,
    files: &Files,
    leeway: Leeway,
) -> Result<(Outlet, Option<usize>), Error> {
    let (own, length) = (manifest.output_of(sink, process), link.publisher.mark()?.unwrap_or(0));
    let file = link.opener.file.clone().unwrap_or_default();
    let mut known =
        Vec::from_iter(manifest.outputs_of(sink).filter(|_| length > 0).map(|(of, it)| (of, it.clone())));
    known.sort_by_key(|(of, _)| *of != process);
    // Once the job has finished, nobody else will send what waits, so it starts a new file.
    let rest = own.filter(|_| manifest.finished).map(|own| Output {
        published: 0,
        tail: Default::default(),
        ..own.clone()
    });
    known.extend(rest.map(|rest| (process, rest)));
    if let Some(written @ 1..) =
        own.map(|own| own.published).filter(|_| length == 0 && !leeway.from_savepoint)
    {
        link.context.notify(&format!(
            "{file} is missing or empty. The {written} bytes that process {process} wrote before are not written again."
        ));
    }
    for (of, output) in known {
        if misfit(&mut *link.publisher, length, &output, files)?.is_none() {
            return Ok((Outlet::open(link, Some(&output), files, leeway)?, Some(of)));
        }
    }
    // A file that has been changed, or has gone further, may have some of what is still to be written. It is refused as usual.
    let mut doubtful =
        own.filter(|own| leeway.from_savepoint || own.file == link.opener.file).map(|own| (process, own));
    for (of, output) in manifest.outputs_of(sink).filter(|(_, it)| length > 0 && !it.tail.is_empty()) {
        if link.publisher.holds(
            output.published.saturating_sub(output.tail.len() as u64),
            &output.tail,
            true,
        )? {
            doubtful = Some((of, output));
        }
    }
    let (of, stored) = doubtful.filter(|_| length > 0).unzip();
    if length > 0 && of.is_none() {
        link.context.notify(&format!(
            "{file} has {length} bytes that the checkpoint doesn't know of. Lines are added after them."
        ));
    }
    Ok((Outlet::open(link, stored, files, leeway)?, of))
}

impl Outlet {
    /// Completes the file of an output that nobody has gone on with, if this machine has it. Returns whether it had.
    pub(crate) fn complete_elsewhere(&self, sink: &str, left: &Output, folder: &StateFolder) -> Result<bool> {
        let is_here =
            |path: &&String| std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0);
        let Some(path) = left.file.as_ref().filter(is_here) else { return Ok(false) };
        let opener = Opener::of(Arc::new(FileSink::new(path, |(), _| Ok(()))));
        // Its process may be frozen, and then has its lock.
        let link = Link::open(sink, &Arc::new(opener), self.context()?, None, || true);
        let mut link = link.map_err(Transient::new)?;
        let length = link.publisher.mark()?.unwrap_or(0);
        if misfit(&mut *link.publisher, length, left, &folder.files)?.is_some() {
            return Ok(false);
        }
        let outlet =
            Self::open(link, Some(left), &folder.files, Leeway { from_savepoint: false, may_repeat: false })?;
        while outlet.publish_some(folder, || true)? {}
        Ok(true)
    }
}
