//! Opens one process's targets, and gathers what its workers are opened with.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::budget::state_share;
use super::settings::random_id;
use super::{Press, Settings};
use crate::checkpoint::{Heir, Leeway, Link, Manifest, Opener, Outlet, Provenance, open_own_file};
use crate::clock::Clock;
use crate::connector::SinkContext;
use crate::error::{Error, Regroup, Result, Transient, guarded};
use crate::plumbing::tuning::Tuning;
use crate::storage::{Files, Space};
use crate::task::{Launch, Plan, Station};

/// By sink, for the targets that a process writes.
pub(crate) type Heirs = BTreeMap<String, Heir>;

/// The press has the launch.
pub(super) fn prepare(
    plan: &Arc<Plan>,
    settings: &Settings,
    clock: Arc<dyn Clock>,
    manifest: &Manifest,
) -> Result<(Press, Heirs), Error> {
    let (checkpoints, halted) = (settings.checkpoints.as_ref(), Arc::new(AtomicBool::new(false)));
    let files = checkpoints.map_or_else(|| Arc::new(Files::temporary()), |it| Arc::clone(&it.folder.files));
    let (mut outlets, mut heirs, process) = (BTreeMap::new(), Heirs::new(), plan.layout.process);
    for (id, opener) in plan.nodes.iter().filter_map(|node| Some((&node.id, node.open_publisher.as_ref()?))) {
        let outlet = if process > 0 && opener.file.is_none() {
            // A target that is down is waited for, as in process 0.
            let prepare = || match if manifest.finished { Ok(()) } else { (opener.prepare_to_stage)() } {
                Err(cause) if cause.is::<Transient>() => {
                    Err(Regroup(format!("`{id}` can't be reached: {cause}")).into())
                }
                prepared => prepared,
            };
            guarded(prepare).map_err(|error| error.in_operator(id))?;
            Outlet::mirroring(manifest.outputs.get(id).cloned().unwrap_or_default())
        } else {
            let open = || open_outlet((id, plan), opener, settings, manifest, &files, (&halted, &clock));
            let (outlet, of) = guarded(open).map_err(|error| error.in_operator(id))?;
            heirs.insert(id.clone(), Heir { of, output: outlet.output() });
            outlet
        };
        outlets.insert(id.clone(), Arc::new(outlet));
    }
    let shares =
        plan.local_workers().count() * plan.nodes.iter().map(|node| node.role.shares()).sum::<usize>().max(1);
    let memory_bytes = state_share(settings.memory_bytes()) / shares.max(1);
    let mut tuning = settings.tuning.unwrap_or(Tuning::for_share(memory_bytes));
    if checkpoints.is_some() {
        tuning.snapshot_every = settings.epoch_length;
    }
    let launch = Launch {
        plan: Arc::clone(plan),
        clock,
        space: Space { files, tuning, memory_bytes },
        checkpointing: checkpoints.is_some(),
        first_epoch: manifest.next_epoch,
        parts: manifest.parts.clone(),
        may_drop: checkpoints.is_some_and(|it| it.may_drop),
        outlets,
        notify: Arc::clone(&settings.notify),
        stations: (0..plan.workers)
            .filter(|_| settings.is_observed)
            .map(|_| Station::new(plan.nodes.len()))
            .collect(),
    };
    Ok((Press { launch: Arc::new(launch), folder: checkpoints.map(|it| it.folder.clone()), halted }, heirs))
}

/// Also returns the process whose output of the checkpoint it goes on with.
fn open_outlet(
    (id, plan): (&str, &Plan),
    opener: &Arc<Opener>,
    settings: &Settings,
    manifest: &Manifest,
    files: &Files,
    (halted, clock): (&Arc<AtomicBool>, &Arc<dyn Clock>),
) -> Result<(Outlet, Option<usize>), Error> {
    let (checkpoints, stored) = (settings.checkpoints.as_ref(), manifest.outputs.get(id));
    let layout = &plan.layout;
    let leeway = Leeway {
        is_live: plan.sources().any(|(_, source)| source.is_live()),
        from_savepoint: manifest.provenance == Provenance::Imported,
        may_repeat: checkpoints.is_some_and(|it| it.may_repeat),
    };
    // With no checkpoints it is a worker that waits for the target, and a stop has to get past it.
    let (given_up, stop) = (Arc::clone(halted), checkpoints.is_none().then(|| settings.stop.clone()));
    let known = stored.filter(|_| !leeway.from_savepoint);
    let context = SinkContext {
        output_id: known.map_or_else(random_id, |it| it.id.clone().unwrap_or(manifest.job.clone())),
        mark_name: format!("{}-{id}", manifest.lineage),
        run: settings.run.clone(),
        notify: Arc::clone(&settings.notify),
        writing: Arc::default(),
        feedback: Arc::default(),
        clock: Arc::clone(clock),
        has_checkpoints: checkpoints.is_some(),
        process: layout.process,
        threads: layout.threads,
        is_stopping: Arc::new(move || {
            given_up.load(Relaxed) || stop.as_ref().is_some_and(|it| it.is_requested())
        }),
    };
    let folder = checkpoints.map(|it| it.folder.clone());
    let may_have_moved =
        folder.as_ref().is_some_and(|it| it.is_shared) || manifest.peer_outputs.contains_key(id);
    let link = Link::open(id, opener, context, folder, || settings.stop.is_requested())?;
    match opener.file.is_some() && may_have_moved {
        true => open_own_file(link, (id, layout.process), layout.processes > 1, manifest, files, leeway),
        false => Ok((Outlet::open(link, stored, files, leeway)?, Some(0))),
    }
}
