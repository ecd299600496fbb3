//! The checkpoint in which the leader fixes, before any follower starts, what each might otherwise choose for itself.

use std::sync::Arc;

use crate::checkpoint::{CheckpointStore, Provenance};
use crate::coordinator::{Settings, prepare, restore_manifest};
use crate::error::{Error, Result, guarded};
use crate::time::SystemClock;
use crate::worker::Plan;

/// Stores the job's id, its attachment and its new sources' start positions, unless the last checkpoint has them.
pub(super) fn bootstrap(plan: &Arc<Plan>, settings: &mut Settings) -> Result<(), Error> {
    let (latest, mut manifest) = (settings.latest(), restore_manifest(plan, settings.checkpoints.as_ref())?);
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
    if !is_new {
        return Ok(());
    }
    // Open the targets first, so that a job which they refuse leaves the state as it was.
    prepare(plan, settings, Arc::new(SystemClock), &manifest)?;
    if let Some(checkpoints) = &mut settings.checkpoints {
        let mut store = CheckpointStore::claim(checkpoints.folder.clone(), checkpoints.latest.as_ref())?;
        store.complete(&mut manifest)?;
        // The next start may replace an imported savepoint, and must then find only one checkpoint.
        store.remove_old(manifest.provenance == Provenance::Imported)?;
        checkpoints.latest = Some(manifest);
    }
    Ok(())
}
