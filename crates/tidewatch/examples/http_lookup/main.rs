//! Records looked up on an HTTP server: `cargo run -p tidewatch --example http_lookup`.
//!
//! An `AsyncFunction` gives each order its product's name, with a cache, a timeout and retries. Every order comes out
//! once, also when its lookup fails. The example starts its own server, on a free port of 127.0.0.1.

mod server;

use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tidewatch::connector::ListSource;
use tidewatch::*;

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

fn main() -> Result<()> {
    let (_server, address) = server::serve_catalog()?;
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
mod tests;
