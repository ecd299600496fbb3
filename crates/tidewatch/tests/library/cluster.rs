//! Clusters whose processes are threads, joined by real connections.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::{FileSink, IterSource, Secret};
use tidewatch::observe::{Observer, Why};
use tidewatch::*;
use tidewatch_services::free_address;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Order {
    id: u32,
    amount: Amount,
    #[serde(flatten)]
    more: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Cents(u64),
    Spelled { text: String },
}

fn order(id: u32) -> Order {
    let amount = if id.is_multiple_of(2) {
        Amount::Cents(id.into())
    } else {
        Amount::Spelled { text: format!("€{id}") }
    };
    Order {
        id,
        amount,
        more: [(format!("note{}", id % 3), serde_json::json!([id, { "deep": null }]))].into(),
    }
}

/// Gives each order back an hour later.
struct Delay;

impl KeyedProcessFunction for Delay {
    type Key = u32;
    type In = Order;
    type Out = Order;
    type State = Order;

    fn process_element(&self, order: Order, kept: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        *kept = Some(order);
        cx.register_timer(cx.timestamp() + Duration::from_secs(3600));
        Ok(())
    }

    fn on_timer(&self, _: Timer, kept: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        kept.take().into_iter().for_each(|order| cx.collect(order));
        Ok(())
    }
}

fn job_of(folder: &Path, addresses: &[String], index: usize) -> Job {
    let peers =
        Peers::with_secret(addresses, index, &Secret::new("a secret that is only for tests")).unwrap();
    let checkpoints = Checkpoints::open_in_cluster(folder.join("state"), peers).unwrap();
    Job::new().with_checkpoints(checkpoints.every(Duration::from_millis(20))).with_notices(|_| {})
}

#[test]
fn flattened_and_untagged_records_cross_processes_of_unequal_sizes() {
    let (folder, addresses) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_address()));
    let (folder, addresses) = (folder.path(), &addresses);
    let run = |index: usize| {
        let job = job_of(folder, addresses, index).with_workers(2 + index);
        let orders =
            IterSource::replayable(|| (0..20_000).map(order), |it| EventTime::from_unix_millis(it.id.into()));
        let file = FileSink::new(folder.join(index.to_string()), |order: &Order, line| {
            Ok(write!(line, "{order:?}")?)
        });
        job.source("orders", orders, Watermarks::in_order())
            .key_by(|it| it.id)
            .process("delay", Delay)
            .sink_exactly_once("file", file);
        job.run().unwrap().operator("delay").unwrap().records
    };
    let counts = thread::scope(|scope| {
        [2, 1, 0].map(|index| scope.spawn(move || run(index))).map(|it| it.join().unwrap())
    });
    assert_eq!(counts, [20_000; 3]);

    let files = ["0", "1", "2"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
    assert!(files.iter().all(|text| text.lines().count() > 6_000));
    let mut found = Vec::from_iter(files.iter().flat_map(|text| text.lines()));
    let mut expected = Vec::from_iter((0..20_000).map(|id| format!("{:?}", order(id))));
    found.sort_unstable();
    expected.sort_unstable();
    assert!(found == expected);
}

#[test]
fn any_process_explains_any_key_and_shows_every_worker() {
    let (folder, addresses) = (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_address()));
    let (observers, stop) = ([(); 3].map(|()| Observer::new()), Stop::new());
    let run = |index: usize| {
        let job = job_of(folder.path(), &addresses, index)
            .with_workers(1)
            .with_observer(&observers[index])
            .with_stop(stop.clone());
        let (orders, received) = std::sync::mpsc::channel();
        (0..30).for_each(|id| orders.send(order(id)).unwrap());
        let source = IterSource::live(received, |_| EventTime::from_unix_millis(0));
        job.source("orders", source, Watermarks::in_order())
            .key_by(|it| it.id)
            .process("delay", Delay)
            .discard();
        job.run().unwrap().was_stopped()
    };
    thread::scope(|scope| {
        let processes = [0, 1, 2].map(|index| scope.spawn(move || run(index)));
        let looked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for observer in &observers {
                crate::support::eventually(|| {
                    let workers = observer.status().workers;
                    workers.iter().map(|it| it.keys).sum::<u64>() == 30
                        && workers.iter().map(|it| it.process).eq(0..3)
                });
                for key in (0..30).map(|id| id.to_string()) {
                    // A worker that is slow to answer is passed over for the checkpoint.
                    crate::support::eventually(|| {
                        let explained = observer.explain(&key).unwrap();
                        explained.answer.why == Why::NotDue && explained.checkpoint.is_none()
                    });
                }
                crate::support::eventually(|| {
                    observer
                        .upcoming()
                        .unwrap()
                        .iter()
                        .map(|it| it.steps.iter().sum::<u64>() + it.later)
                        .eq([30])
                });
            }
        }));
        stop.request();
        assert_eq!((looked.is_ok(), processes.map(|it| it.join().unwrap())), (true, [true; 3]));
    });
}
