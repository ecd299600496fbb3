//! One worker thread's loop.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use timely::WorkerConfig;
use timely::communication::Allocator;
use timely::worker::Worker;

use super::Run;
use super::dataflow::{self, Shared};
use super::wire::ControlMessage;
use crate::error::{Error, Result};
use crate::report::Counts;
use crate::task::{Crew, Role, Wake};
use crate::time::Epoch;

/// Bounds how long a worker takes to notice another's failure, or a step of the wall clock.
const LONGEST_PARK: Duration = Duration::from_millis(100);

pub(super) fn work(run: &Run, allocator: Allocator) -> Result<Vec<(String, Counts)>, Error> {
    let mut worker = Worker::new(WorkerConfig::default(), allocator, Some(run.began));
    let shared = Rc::new(RefCell::new(Shared {
        crew: Crew::open(Arc::clone(&run.plan), worker.index(), &run.clock)?,
        source_epoch: Epoch::default(),
        wakes: vec![Wake::Now; run.plan.nodes.len()],
        failure: None,
    }));
    let (activators, (mut to_workers, mut from_workers)) = worker.dataflow(|scope| {
        let controls =
            scope.worker().allocate::<ControlMessage>(scope.worker().new_identifier(), scope.addr());
        (dataflow::build(scope, &run.plan, &shared), controls)
    });

    while worker.has_dataflows() && !run.failed.load(Ordering::Relaxed) {
        let park = {
            let shared = &mut *shared.borrow_mut();
            for (to, control) in shared.crew.controls.drain(..) {
                to_workers[to].send(ControlMessage(Some(control)));
                to_workers[to].done();
            }
            while let Some(ControlMessage(control)) = from_workers.recv() {
                let control = control.ok_or_else(|| Error::new("a control message could not be decoded"))?;
                shared.crew.on_control(control, |node| activators[node].activate());
            }
            wake_due_nodes(run, shared, |node| activators[node].activate())
        };
        worker.step_or_park(Some(park));
        shared.borrow_mut().failure.take().map_or(Ok(()), Err)?;
    }
    Ok(shared.borrow().crew.counts())
}

/// Wakes the nodes whose time has come, and the sources if a new epoch has begun. Returns how long to park.
fn wake_due_nodes(run: &Run, shared: &mut Shared, activate: impl Fn(usize)) -> Duration {
    let epoch = Epoch((run.began.elapsed().as_millis() / run.epoch_length.as_millis()) as u64);
    let new_epoch = std::mem::replace(&mut shared.source_epoch, epoch) != epoch;
    let (now, mut park) = (run.clock.now(), LONGEST_PARK.min(run.epoch_length));
    for (node, wake) in shared.wakes.iter().enumerate() {
        match *wake {
            _ if new_epoch && matches!(run.plan.nodes[node].role, Role::Source { .. }) => activate(node),
            Wake::At(at) if at > now => park = park.min(at.since(now)),
            Wake::Now | Wake::At(_) => activate(node),
            Wake::OnMessage | Wake::Never => {}
        }
    }
    park
}
