//! Records looked up on an HTTP server: `cargo run -p tidewatch --example http_lookup`.
//!
//! An `AsyncFunction` gives each order its product's name, with a cache, a timeout and retries. Every order comes out
//! once, also when its lookup fails. The example starts its own server, on a free port of 127.0.0.1.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::{AsyncFunction, Calls, Cause, EventTime, Job, Result, Watermarks};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

/// For all of a record's attempts together.
const TIMEOUT: Duration = Duration::from_secs(2);
const RETRIES: u32 = 3;

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: u32,
    product: u32,
}

#[derive(Clone, Debug, PartialEq)]
enum Product {
    Named(String),
    Unknown,
    Failed(String),
    TimedOut,
}

struct Lookup {
    server: SocketAddr,
    client: Client<HttpConnector, String>,
    /// Bounded, and not checkpointed. Entries don't expire, which suits only answers that don't change.
    cache: Cache<u32, Product>,
}

impl Lookup {
    fn new(server: SocketAddr) -> Self {
        Self { server, client: Client::builder(TokioExecutor::new()).build_http(), cache: Cache::new(10_000) }
    }

    async fn fetch(&self, product: u32) -> Result<Product> {
        let response = self.client.get(format!("http://{}/products/{product}", self.server).parse()?).await?;
        match response.status() {
            StatusCode::OK => {
                let body = response.into_body().collect().await?.to_bytes();
                Ok(Product::Named(String::from_utf8(body.into())?))
            }
            StatusCode::NOT_FOUND => Ok(Product::Unknown),
            status => Err(status.to_string().into()),
        }
    }
}

impl AsyncFunction for Lookup {
    type In = Order;
    type Out = (u32, Product);

    async fn invoke(&self, order: &Order) -> Result<Vec<Self::Out>> {
        // Calls for one product wait for one request, and a failure is not cached.
        let product = self.cache.get_or_insert_async(&order.product, self.fetch(order.product)).await;
        Ok(vec![(order.id, product?)])
    }

    fn give_up(&self, order: &Order, error: Cause) -> Result<Vec<Self::Out>> {
        Ok(vec![(order.id, Product::Failed(error.to_string()))])
    }

    fn timeout(&self, order: &Order) -> Result<Vec<Self::Out>> {
        Ok(vec![(order.id, Product::TimedOut)])
    }
}

/// Answers each request by its path, until the runtime is dropped.
fn serve<F>(answer: impl Fn(String) -> F + Clone + Send + 'static) -> Result<(Runtime, SocketAddr)>
where
    F: Future<Output = (StatusCode, &'static str)> + Send + 'static,
{
    let runtime = Runtime::new()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let service = service_fn(move |request: Request<_>| {
        let answer = answer(request.uri().path().to_owned());
        async {
            let (status, body) = answer.await;
            let mut response = Response::new(body.to_owned());
            *response.status_mut() = status;
            Ok::<_, Infallible>(response)
        }
    });
    runtime.spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
        }
    });
    Ok((runtime, address))
}

fn main() -> Result<()> {
    static FAILED_ONCE: AtomicBool = AtomicBool::new(false);
    let (_server, address) = serve(|path| async move {
        println!("server> GET {path}");
        match path.as_str() {
            "/products/1" => (StatusCode::OK, "tea"),
            "/products/2" if FAILED_ONCE.swap(true, Ordering::Relaxed) => (StatusCode::OK, "coffee"),
            "/products/2" => (StatusCode::SERVICE_UNAVAILABLE, ""),
            "/products/3" => std::future::pending().await,
            _ => (StatusCode::NOT_FOUND, ""),
        }
    })?;

    let orders = (1..).zip([1, 2, 1, 4, 1, 3]);
    let orders = orders.map(|(id, product)| (EventTime::from_unix_millis(id.into()), Order { id, product }));
    let calls =
        Calls::ordered(TIMEOUT).with_retries(RETRIES, Duration::from_millis(50)).with_back_off(TIMEOUT / 4);

    let job = Job::new();
    job.source("orders", ListSource::new([orders.collect()]), Watermarks::in_order())
        .process_async("lookup", Lookup::new(address), calls)
        .print("order");
    job.run()?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;

    use tidewatch::ProcessingTime;
    use tidewatch::testing::{Input, JobHarness, Output};
    use tokio::sync::watch;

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
                let results =
                    input.stream(job, "orders").process_async("lookup", Lookup::new(address), calls);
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
}
