//! Reconciles a target with the checkpoint at a start, by its mark and its last bytes.

use super::retrying_publisher::RetryingPublisher;
use super::rotation::Rotation;
use crate::api::connector::Publisher;
use crate::checkpoint::{FileStart, OutputState};
use crate::error::{Error, Remedy, Result};
use crate::state::storage::Files;

/// What a job may do about a target that is not where the checkpoint left it.
#[derive(Clone, Copy)]
pub(crate) struct RestoreMode {
    pub(crate) from_savepoint: bool,
    pub(crate) may_repeat: bool,
    /// A finite job's output is one whole, so only a live job takes a file that has gone for a rotated one.
    pub(crate) is_live: bool,
}

/// The output's state, adjusted for a target that has lost output or been rotated. A mismatch writes nothing.
pub(super) fn reconcile(
    client: &mut RetryingPublisher,
    stored: Option<&OutputState>,
    files: &Files,
    mode: RestoreMode,
) -> Result<OutputState, Error> {
    let Some(mut output) = stored.cloned() else { return Ok(adopt(client, OutputState::default())?) };
    let Some(found) = client.publisher.mark()? else {
        if mode.from_savepoint {
            client.context.notify(format!(
                "`{}` can't tell what it has been sent. If the job that the savepoint is of went on, those records come again, \
                 with new ids.",
                client.sink
            ));
        }
        return Ok(output);
    };
    if !(mode.from_savepoint && found == 0) && can_rewind(client, &output, found) && found < output.committed
    {
        client.context.notify(rewind_notice(client, output.committed, found));
        output.seek(found, client.context.clock.now());
    }
    if !mode.from_savepoint
        && let Some(rotation) = rotation(client, &output, files)?
        && (mode.is_live || rotation.is_found)
    {
        rotation.begin_file(client)?;
        rotation.apply_to(&mut output);
    }
    let found = client.publisher.mark()?.unwrap_or(0);
    match mismatch_of(&mut *client.publisher, found, &output, files)? {
        None => Ok(output),
        Some(_) if mode.from_savepoint && (found == 0 || mode.may_repeat) => Ok(adopt(client, output)?),
        Some(mismatch) => {
            let (remedy, advice) = match mode.from_savepoint {
                true => (Remedy::AllowRepeats, "Give it a new target, or say that output may repeat"),
                false => (
                    Remedy::NewTarget,
                    "Put it back as it was, or make a savepoint and start from that with a new target",
                ),
            };
            Err(Error::mismatch(remedy.error(format!("its target {mismatch}. {advice}"))))
        }
    }
}

/// Accepts whatever the target holds, and has the waiting output follow it.
fn adopt(client: &mut RetryingPublisher, output: OutputState) -> Result<OutputState> {
    client.publisher.adopt()?;
    let start = FileStart { at: Some(client.context.clock.now()), ..FileStart::default() };
    // The file may have been rotated since it got its header. With this mark, the next write notices that.
    let header_bytes = client.publisher.as_file().map_or(0, |file| file.header_bytes());
    Ok(OutputState { start, ..output.restarted_at(client.publisher.mark()?.unwrap_or(0).max(header_bytes)) })
}

/// Whether the target is of a kind that may lose its last writes, and all the output after `mark` is still retained.
pub(super) fn can_rewind(client: &mut RetryingPublisher, output: &OutputState, mark: u64) -> bool {
    client.factory.file.is_none() && !client.publisher.retention().is_zero() && mark >= output.oldest_mark()
}

pub(super) fn rewind_notice(client: &RetryingPublisher, written: u64, found: u64) -> String {
    format!(
        "`{}` has lost the last {} bytes of output, as in a failover to a replica that lagged. They are written again.",
        client.sink,
        written - found
    )
}

/// How the output file has been rotated since the checkpoint, if it has.
pub(super) fn rotation(
    client: &mut RetryingPublisher,
    output: &OutputState,
    files: &Files,
) -> Result<Option<Rotation>> {
    let Some(file) = client.publisher.as_file() else { return Ok(None) };
    // A file that had no line at the checkpoint looks the same after a rotation.
    let (is_blank, length) = (file.is_blank()?, file.length()?);
    match is_blank || mismatch_of(&mut *client.publisher, length, output, files)?.is_some() {
        true => Rotation::at_start(client, output, files),
        false => Ok(None),
    }
}

/// How the target differs from what the checkpoint says was written to it, if it does. `found` is the target's mark.
pub(super) fn mismatch_of(
    publisher: &mut dyn Publisher,
    found: u64,
    output: &OutputState,
    files: &Files,
) -> Result<Option<String>> {
    let (least, most) = (output.start.offset_of(output.committed), output.start.offset_of(output.end()));
    if found == 0 && least > 0 {
        return Ok(Some(format!("is missing or empty, though {least} bytes were written to it")));
    } else if found < least {
        return Ok(Some(format!("is shorter than what was written to it: {found} bytes, not {least}")));
    } else if found > most {
        return Ok(Some(format!("has more than the checkpoint knows of: {found} bytes, not {most}")));
    }
    let (mut from, mark) = (output.committed, output.start.mark_at(found).unwrap_or(0));
    let mut holds = holds_tail(publisher, output)?;
    for file in &output.waiting {
        if holds && from < mark {
            let staged = files.read_whole(file)?;
            let (offset, held) = output.start.clip(from, &staged[..staged.len().min((mark - from) as usize)]);
            holds = publisher.holds(offset, held, false)?;
            from += staged.len() as u64;
        }
    }
    Ok((!holds).then(|| "has other content than what was written to it".to_owned()))
}

pub(super) fn holds_tail(publisher: &mut dyn Publisher, output: &OutputState) -> Result<bool> {
    let (offset, tail) =
        output.start.clip(output.committed.saturating_sub(output.tail.len() as u64), &output.tail);
    Ok(tail.is_empty() || publisher.holds(offset, tail, true)?)
}
