//! Builds a timely operator for each node of a plan.

use std::cell::RefCell;
use std::rc::Rc;

use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::{Scope, Stream};
use timely::scheduling::Activator;

use super::wire::{Envelope, Pact};
use crate::error::{Error, Result};
use crate::time::Epoch;
use crate::worker::batch::Outgoing;
use crate::worker::plan::{InputChannel, Plan};
use crate::worker::runner::Wake;
use crate::worker::scheduler::WorkerScheduler;

/// The state that a worker's loop shares with its timely operators.
pub(super) struct WorkerState {
    pub(super) scheduler: WorkerScheduler,
    pub(super) wakes: Vec<Wake>,
    pub(super) failure: Option<Error>,
}

type Edge<'scope> = Stream<'scope, u64, Envelope>;

/// Builds the dataflow, and returns each node's activator.
pub(super) fn build(scope: Scope<'_, u64>, plan: &Plan, shared: &Rc<RefCell<WorkerState>>) -> Vec<Activator> {
    let worker = plan.layout.worker_on(scope.index());
    let (mut edges, mut activators) = (Vec::<Vec<Option<Edge>>>::new(), Vec::new());
    for (index, node) in plan.nodes.iter().enumerate() {
        let inputs = node.inputs.iter().filter_map(|port| edges[port.node][port.index].take()).collect();
        let builder = OperatorBuilder::new(node.id.clone(), scope);
        activators.push(scope.activator_for(builder.operator_info().address));
        let outputs = build_operator(builder, worker, index, plan, inputs, Rc::clone(shared));
        edges.push(outputs.into_iter().map(Some).collect());
    }
    activators
}

fn build_operator<'scope>(
    mut builder: OperatorBuilder<'scope, u64>,
    worker: usize,
    node: usize,
    plan: &Plan,
    inputs: Vec<Edge<'scope>>,
    shared: Rc<RefCell<WorkerState>>,
) -> Vec<Edge<'scope>> {
    let layout = plan.layout;
    let links = plan.nodes[node].inputs.iter().map(|&port| Pact { exchanged: plan.is_exchanged(port) });
    let mut inputs: Vec<_> =
        inputs.into_iter().zip(links).map(|(edge, link)| builder.new_input(edge, link)).collect();
    let (mut outputs, edges): (Vec<_>, _) =
        (0..plan.nodes[node].ports()).map(|_| builder.new_output()).unzip();

    builder.build_reschedule(move |mut capabilities| {
        let mut turn = move |scheduler: &mut WorkerScheduler, frontier| -> Result<Wake, Error> {
            let mut delivered = Ok(());
            for (index, input) in inputs.iter_mut().enumerate() {
                // `for_each` is the one way to read an input that keeps each sender's order.
                input.for_each(|capability, envelope| {
                    let (Some(&epoch), Some(batch)) = (capability.least(), envelope.batch.take()) else {
                        return;
                    };
                    if delivered.is_ok() {
                        let channel = InputChannel { input: index, worker: envelope.from };
                        delivered = scheduler.deliver(node, channel, Epoch(epoch), batch);
                    }
                });
            }
            delivered?;
            let (epoch, wake) = scheduler.run(node, frontier, |epoch, Outgoing { port, to, batch }| {
                capabilities[port].downgrade(&epoch.0);
                let mut envelope = Envelope { from: worker, to: layout.thread_of(to), batch: Some(batch) };
                outputs[port].activate().give(&capabilities[port], &mut envelope);
            })?;
            capabilities.iter_mut().for_each(|capability| capability.downgrade(&epoch.0));
            Ok(wake)
        };
        move |frontiers| {
            let shared = &mut *shared.borrow_mut();
            if shared.failure.is_none() {
                let frontier = frontiers.iter().filter_map(|it| it.frontier().first().copied()).min();
                match turn(&mut shared.scheduler, frontier.map(Epoch)) {
                    Ok(wake) => shared.wakes[node] = wake,
                    Err(error) => shared.failure = Some(error),
                }
            }
            // Even a finished task takes part in checkpoints, so timely must keep it.
            true
        }
    });
    edges
}
