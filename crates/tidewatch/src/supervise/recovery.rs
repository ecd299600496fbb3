//! Matches a job with its checkpoint and its targets, before anything is read or written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::pacemaker::Pacemaker;
use super::settings::{random_id, state_share};
use super::{Settings, Supervisor};
use crate::checkpoint::{Leeway, Link, Manifest, Outlet, Provenance};
use crate::clock::Clock;
use crate::connector::SinkContext;
use crate::error::{Error, Result, guarded};
use crate::report::Counts;
use crate::snapshot::{Part, PartitionPart};
use crate::storage::{Files, Space};
use crate::task::{Launch, Plan, Role, Station};
use crate::tuning::Tuning;

impl Supervisor {
    pub(crate) fn new(
        plan: &Arc<Plan>,
        settings: &Arc<Settings>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Error> {
        let checkpoints = settings.checkpoints.as_ref();
        let mut manifest = checkpoints.and_then(|it| it.latest.clone()).unwrap_or_default();
        // From a savepoint on, the same positions hold other records than in the job that it was taken from.
        if manifest.job.is_empty() || manifest.provenance == Provenance::Imported {
            manifest.job = random_id();
        }
        if manifest.lineage.is_empty() {
            manifest.lineage.clone_from(&manifest.job);
        }
        manifest.attachment = checkpoints.map(|it| it.attachment.clone()).unwrap_or_default().into();
        let may_drop = checkpoints.is_some_and(|it| it.may_drop);
        check_claims(plan, &manifest, may_drop)?;

        let files =
            checkpoints.map_or_else(|| Arc::new(Files::temporary()), |it| Arc::clone(&it.folder.files));
        let leeway = Leeway {
            from_savepoint: manifest.provenance == Provenance::Imported,
            may_repeat: checkpoints.is_some_and(|it| it.may_repeat),
        };
        let (mut outlets, halted) = (BTreeMap::new(), Arc::new(AtomicBool::new(false)));
        // With no checkpoints it is a worker that waits for the target, and a stop has to get past it.
        let (given_up, stop) = (Arc::clone(&halted), checkpoints.is_none().then(|| settings.stop.clone()));
        let is_stopping =
            Arc::new(move || given_up.load(Relaxed) || stop.as_ref().is_some_and(|it| it.is_requested()));
        for (id, opener) in
            plan.nodes.iter().filter_map(|node| Some((&node.id, node.open_publisher.as_ref()?)))
        {
            let known = manifest.outputs.get(id).filter(|_| !leeway.from_savepoint);
            let context = SinkContext {
                output_id: known.map_or_else(random_id, |it| it.id.clone().unwrap_or(manifest.job.clone())),
                mark_name: format!("{}-{id}", manifest.lineage),
                run: settings.run.clone(),
                notify: Arc::clone(&settings.notify),
                writing: Arc::default(),
                is_stopping: is_stopping.clone(),
            };
            let link = || {
                Link::open(id, opener, context, checkpoints.map(|it| it.folder.clone()), || {
                    settings.stop.is_requested()
                })
            };
            let outlet = guarded(|| Outlet::open(link()?, manifest.outputs.get(id), &files, leeway));
            outlets.insert(id.clone(), Arc::new(outlet.map_err(|error| error.in_operator(id))?));
        }

        let shares = plan.workers * plan.nodes.iter().map(|node| node.role.shares()).sum::<usize>().max(1);
        let memory_bytes = state_share(settings.memory_bytes()) / shares;
        let space =
            Space { files, tuning: settings.tuning.unwrap_or(Tuning::for_share(memory_bytes)), memory_bytes };
        let (checkpointing, first_epoch, parts) =
            (checkpoints.is_some(), manifest.next_epoch, manifest.parts.clone());
        let earlier = manifest.counts.iter().filter(|(id, _)| plan.nodes.iter().any(|node| node.id == **id));
        Ok(Self {
            settings: Arc::clone(settings),
            pacemaker: Pacemaker::new(plan.workers, first_epoch, settings.epoch_length, checkpointing),
            launch: Arc::new(Launch {
                plan: Arc::clone(plan),
                clock,
                space,
                checkpointing,
                first_epoch,
                parts,
                may_drop,
                outlets,
                notify: Arc::clone(&settings.notify),
                stations: (0..plan.workers)
                    .filter(|_| settings.is_observed)
                    .map(|_| Station::new(plan.nodes.len()))
                    .collect(),
            }),
            committer: None,
            earlier_counts: earlier
                .map(|(id, counts)| (id.clone(), Counts { keys: 0, ..counts.clone() }))
                .collect(),
            manifest,
            opened: 0,
            cuts: Vec::new(),
            warned: false,
            overfull: None,
            ending: None,
            halted,
        })
    }
}

/// Refuses a job that would lose part of its checkpoint.
fn check_claims(plan: &Plan, manifest: &Manifest, may_drop: bool) -> Result<(), Error> {
    let node = |id: &str| plan.nodes.iter().find(|node| node.id == id);
    let state =
        manifest.parts.iter().filter(|(id, parts)| match (parts.first(), node(id).map(|node| node.role)) {
            (Some(Part::Source(_)), role) => !matches!(role, Some(Role::Source { .. })),
            (Some(Part::Keyed(_)), role) => role != Some(Role::Keyed),
            (Some(Part::Broadcast(part)), role) => {
                role != Some(Role::Broadcast { keyed: matches!(part.data, Part::Keyed(_)) })
            }
            (Some(Part::Calls { .. }), role) => {
                role != Some(Role::Calls) && parts.iter().any(|it| !it.files().is_empty())
            }
            _ => false,
        });
    let outputs =
        manifest.outputs.keys().filter(|id| node(id).is_none_or(|node| node.open_publisher.is_none()));
    let unclaimed: Vec<_> = state.map(|(id, _)| id).chain(outputs).map(|id| format!("`{id}`")).collect();
    let stateful = plan.nodes.iter().filter(|it| {
        !matches!(it.role, Role::Local | Role::Router(_) | Role::Sink) || it.open_publisher.is_some()
    });
    let new: Vec<_> = stateful
        .filter(|node| !manifest.parts.contains_key(&node.id) && !manifest.outputs.contains_key(&node.id))
        .collect();
    if !unclaimed.is_empty() && !may_drop {
        let new: Vec<_> = new.iter().map(|node| format!("`{}`", node.id)).collect();
        let renamed =
            if new.is_empty() { String::new() } else { format!(", and none for {}", new.join(", ")) };
        return Err(Error::mismatch(format!(
            "the checkpoint has state for {}, which the job doesn't claim{renamed}. Use the old id again, or drop the \
             state with `Checkpoints::dropping_unclaimed_state`",
            unclaimed.join(", ")
        )));
    }
    for (id, source) in plan.sources() {
        let parts = manifest.parts.get(id).map_or(&[][..], Vec::as_slice);
        let stored: BTreeSet<_> = PartitionPart::all_in(parts).map(PartitionPart::label).collect();
        let today = BTreeSet::from_iter(guarded(|| source.labels()).map_err(|error| error.in_operator(id))?);
        let misfit = match stored.difference(&today).next() {
            Some(gone) if PartitionPart::all_in(parts).any(|part| part.name.is_some()) => {
                format!("its partition {gone} is in the checkpoint, and is gone")
            }
            Some(_) => {
                format!("it has {} partitions, and had {} at the checkpoint", today.len(), stored.len())
            }
            None if today.len() > stored.len() && manifest.finished => {
                "it has new partitions, but the job has finished".to_owned()
            }
            None => continue,
        };
        return Err(Error::mismatch(misfit).in_operator(id));
    }
    Ok(())
}
