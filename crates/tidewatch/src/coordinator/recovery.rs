//! Checks that a job can restore its checkpoint, before anything is read or written.

use std::collections::BTreeSet;

use super::settings::random_id;
use crate::checkpoint::{Checkpoints, Manifest, Provenance};
use crate::error::{Error, Remedy, Result, guarded};
use crate::state::storage::snapshot::{OperatorSnapshot, PartitionSnapshot};
use crate::worker::{Node, Plan, Role};

/// The manifest to restore, with this run's ids and attachment. It is empty if there is no checkpoint.
pub(crate) fn restore_manifest(plan: &Plan, checkpoints: Option<&Checkpoints>) -> Result<Manifest, Error> {
    let mut manifest = checkpoints.and_then(|it| it.latest.clone()).unwrap_or_default();
    // After a savepoint, the same marks hold other records than in the job that it was taken from.
    if manifest.job.is_empty() || manifest.provenance == Provenance::Imported {
        manifest.job = random_id();
    }
    if manifest.lineage.is_empty() {
        manifest.lineage.clone_from(&manifest.job);
    }
    manifest.attachment = checkpoints.map(|it| it.attachment.clone()).unwrap_or_default().into();
    check_compatible(plan, &manifest, checkpoints.is_some_and(|it| it.may_drop)).map(|()| manifest)
}

/// Refuses a job that has no operator for some stored state, or whose sources have lost partitions.
fn check_compatible(plan: &Plan, manifest: &Manifest, may_drop: bool) -> Result<(), Error> {
    let node = |id: &str| plan.nodes.iter().find(|node| node.id == id);
    let state =
        manifest.parts.iter().filter(|(id, parts)| match (parts.first(), node(id).map(|node| node.role)) {
            (Some(OperatorSnapshot::Source(_)), role) => !matches!(role, Some(Role::Source { .. })),
            (Some(OperatorSnapshot::Keyed(_)), role) => role != Some(Role::Keyed),
            (Some(OperatorSnapshot::Broadcast(part)), role) => {
                role != Some(Role::Broadcast { keyed: matches!(part.data, OperatorSnapshot::Keyed(_)) })
            }
            (Some(OperatorSnapshot::Calls { .. }), role) => {
                role != Some(Role::Calls) && parts.iter().any(|it| !it.files().is_empty())
            }
            _ => false,
        });
    let outputs =
        manifest.outputs.keys().filter(|id| node(id).is_none_or(|node| node.open_publisher.is_none()));
    let unclaimed: Vec<_> = state.map(|(id, _)| id).chain(outputs).map(|id| format!("`{id}`")).collect();
    if !unclaimed.is_empty() && !may_drop {
        let is_stateful = |it: &&Node| {
            !matches!(it.role, Role::Local | Role::Router(_) | Role::Sink) || it.open_publisher.is_some()
        };
        let is_new = |id: &&String| !manifest.parts.contains_key(*id) && !manifest.outputs.contains_key(*id);
        let new = plan.nodes.iter().filter(is_stateful).map(|node| &node.id).filter(is_new);
        let new: Vec<_> = new.map(|id| format!("`{id}`")).collect();
        let renamed =
            if new.is_empty() { String::new() } else { format!(", and none for {}", new.join(", ")) };
        return Err(Error::mismatch(Remedy::DropUnclaimedState.error(format!(
            "the checkpoint has state for {}, which the job doesn't claim{renamed}. Use the old id again, or drop the \
             state with `Checkpoints::dropping_unclaimed_state`",
            unclaimed.join(", ")
        ))));
    }
    for (id, source) in plan.sources() {
        let parts = manifest.snapshots_of(id);
        let stored: BTreeSet<_> = PartitionSnapshot::all_in(parts).map(PartitionSnapshot::label).collect();
        let current =
            BTreeSet::from_iter(guarded(|| source.labels()).map_err(|error| error.in_operator(id))?);
        let mut gone = None;
        for part in PartitionSnapshot::all_in(parts).filter(|part| !current.contains(&part.label())) {
            if !guarded(|| source.has_successor(part)).map_err(|error| error.in_operator(id))? {
                gone.get_or_insert(part.label());
            }
        }
        let mismatch = match gone {
            Some(gone) if PartitionSnapshot::all_in(parts).any(|part| part.name.is_some()) => {
                format!("its partition {gone} is in the checkpoint, and is gone, or now has another name")
            }
            Some(_) => {
                format!("it has {} partitions, and had {} at the checkpoint", current.len(), stored.len())
            }
            None if current.len() > stored.len() && manifest.finished => {
                "it has new partitions, but the job has finished".to_owned()
            }
            None => continue,
        };
        return Err(Error::mismatch(mismatch).in_operator(id));
    }
    Ok(())
}
