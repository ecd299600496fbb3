use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tidewatch::ProcessingTime;
use tidewatch::testing::{Input, JobHarness, Output};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::server::serve;
use super::*;

/// A job, and a real server that gives its requests these statuses in turn, and the last from then on.
struct Rig {
    harness: JobHarness<'static>,
    orders: Input<Order>,
    results: Output<(u32, Product)>,
    requests: Arc<AtomicUsize>,
    answering: watch::Sender<bool>,
    _server: Runtime,
}

impl Rig {
    fn new(statuses: &'static [u16]) -> Self {
        let (requests, answering) = (Arc::new(AtomicUsize::new(0)), watch::Sender::new(true));
        let (counter, gate) = (Arc::clone(&requests), answering.subscribe());
        let (_server, address) = serve(move |path| {
            let status = statuses[counter.fetch_add(1, Ordering::SeqCst).min(statuses.len() - 1)];
            let mut gate = gate.clone();
            async move {
                _ = gate.wait_for(|&open| open).await;
                (StatusCode::from_u16(status).unwrap(), if path == "/products/1" { "tea" } else { "jam" })
            }
        })
        .unwrap();

        let (orders, results) = (Input::new(), Output::new());
        let (input, output) = (orders.clone(), results.clone());
        // The harness's clock stands still, so a retry with a delay would never be made.
        let calls = Calls::ordered(TIMEOUT).with_retries(RETRIES, Duration::ZERO);
        let build = move |job: &Job| {
            let results = input.stream(job, "orders").process_async("lookup", Lookup::new(address), calls);
            results.sink("results", output.clone());
        };
        Self { harness: JobHarness::new(build).unwrap(), orders, results, requests, answering, _server }
    }

    fn send(&mut self, id: u32, product: u32) {
        let time = EventTime::from_unix_millis(id.into());
        self.harness.send(&self.orders, time, Order { id, product }).unwrap();
    }

    fn wait_for_requests(&mut self, count: usize) {
        while self.requests.load(Ordering::SeqCst) < count {
            self.harness.settle().unwrap();
            std::thread::yield_now();
        }
    }

    /// The new results, and the number of requests so far.
    fn finish(&mut self) -> (Vec<(u32, Product)>, usize) {
        self.harness.wait_for_calls().unwrap();
        (self.results.take_records(), self.requests.load(Ordering::SeqCst))
    }
}

fn named(id: u32, name: &str) -> (u32, Product) {
    (id, Product::Named(name.to_owned()))
}

#[test]
fn the_cache_spares_requests_during_and_after_the_first() {
    let mut rig = Rig::new(&[200]);
    rig.answering.send_replace(false);
    [(1, 1), (2, 2), (3, 1)].into_iter().for_each(|(id, product)| rig.send(id, product));
    rig.answering.send_replace(true);
    assert_eq!(rig.finish(), (vec![named(1, "tea"), named(2, "jam"), named(3, "tea")], 2));
    rig.send(4, 2);
    assert_eq!(rig.finish(), (vec![named(4, "jam")], 2));
}

#[test]
fn a_failed_request_is_retried_but_an_unknown_product_is_not() {
    let mut rig = Rig::new(&[503, 500, 200, 404]);
    rig.send(1, 1);
    assert_eq!(rig.finish(), (vec![named(1, "tea")], 3));
    rig.send(2, 9);
    assert_eq!(rig.finish(), (vec![(2, Product::Unknown)], 4));
    assert_eq!(rig.harness.counts("lookup").unwrap().counters["retries"], 2);
}

#[test]
fn a_lookup_that_keeps_failing_is_reported_and_not_cached() {
    let mut rig = Rig::new(&[503, 503, 503, 503, 200]);
    rig.send(1, 1);
    assert_eq!(rig.finish(), (vec![(1, Product::Failed("503 Service Unavailable".to_owned()))], 4));
    rig.send(2, 1);
    assert_eq!(rig.finish(), (vec![named(2, "tea")], 5));
}

#[test]
fn a_server_that_does_not_answer_times_out_and_is_asked_again_later() {
    let mut rig = Rig::new(&[200]);
    rig.answering.send_replace(false);
    rig.send(1, 1);
    rig.wait_for_requests(1);
    rig.harness.set_processing_time(ProcessingTime::from_unix_millis(0) + TIMEOUT).unwrap();
    assert_eq!(rig.finish(), (vec![(1, Product::TimedOut)], 1));
    rig.answering.send_replace(true);
    rig.send(2, 1);
    assert_eq!(rig.finish(), (vec![named(2, "tea")], 2));
}

#[test]
fn calls_in_flight_at_a_restart_are_made_again_and_give_their_results_once() {
    let mut rig = Rig::new(&[200]);
    rig.send(1, 1);
    assert_eq!(rig.finish(), (vec![named(1, "tea")], 1));
    rig.answering.send_replace(false);
    rig.send(2, 2);
    rig.send(3, 3);
    rig.wait_for_requests(3);
    rig.harness.restart(3).unwrap();
    rig.answering.send_replace(true);
    assert_eq!(rig.finish(), (vec![named(2, "jam"), named(3, "jam")], 5));
    rig.harness.restart(2).unwrap();
    assert_eq!(rig.finish(), (vec![], 5));
}
