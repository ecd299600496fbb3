//! The checkpoint by which process 0 settles, before any other starts, what each might otherwise choose for itself.

use super::recovery;
use crate::checkpoint::{Checkpoints, Committer};
use crate::error::{Error, Result, guarded};
use crate::task::Plan;

/// Commits the job's name, its attachment and where its new sources start, unless the last checkpoint has them.
pub(crate) fn found(plan: &Plan, checkpoints: &mut Checkpoints) -> Result<(), Error> {
    let (latest, mut manifest) =
        (checkpoints.latest.as_ref(), recovery::to_go_on_from(plan, Some(checkpoints))?);
    let mut is_new =
        latest.is_none_or(|it| it.lineage != manifest.lineage || it.attachment != manifest.attachment);
    for (id, source) in plan.sources() {
        if !manifest.parts.contains_key(id)
            && let Some(part) = guarded(|| source.first_part()).map_err(|error| error.in_operator(id))?
        {
            manifest.parts.insert(id.to_owned(), vec![part]);
            is_new = true;
        }
    }
    if is_new {
        let mut committer = Committer::claim(checkpoints.folder.clone(), latest)?;
        committer.commit(&mut manifest)?;
        committer.remove_old(true)?;
        checkpoints.latest = Some(manifest);
    }
    Ok(())
}
