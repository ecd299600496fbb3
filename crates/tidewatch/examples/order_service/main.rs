//! A web service with durable timers: `cargo run --release -p tidewatch --example order_service -- STATE ADDRESS SECONDS`.
//!
//! `POST /events` takes `{"order":"A1","type":"create"}` or `"pay"`, and `GET /orders/A1` gives 200 while that is unpaid.
//! Each order that is unpaid after SECONDS is printed. After a kill a line may come again, with the same id.

use std::time::Duration;

use axum::extract::{Json, Path};
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};
use tidewatch::checkpoint::Checkpoints;
use tidewatch::*;

const NEXT: TimerName = TimerName::new("next");
/// A closed order is remembered for this long, so that a create which is sent again can't open it.
const REMEMBER: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "order", rename_all = "lowercase")]
enum Event {
    Create(String),
    Pay(String),
}

/// The orders that time out. An order's state says whether it is unpaid.
fn timeouts(events: Stream<Event>, limit: Duration) -> Stream<String> {
    events
        .key_by(|(Event::Create(order) | Event::Pay(order))| order.clone())
        .on_record(move |event, is_unpaid: &mut Option<bool>, cx| {
            let (next, wait) = match (event, *is_unpaid) {
                (Event::Create(_), None) => (true, limit),
                (Event::Create(_), Some(_)) => return Ok(()),
                (Event::Pay(_), _) => (false, REMEMBER),
            };
            *is_unpaid = Some(next);
            cx.set_timer(NEXT, cx.timestamp() + wait);
            Ok(())
        })
        .on_timer(|_, is_unpaid, cx| {
            if is_unpaid.take() == Some(true) {
                cx.collect(cx.key().clone());
                *is_unpaid = Some(false);
                cx.set_timer(NEXT, cx.timestamp() + REMEMBER);
            }
            Ok(())
        })
        .process("unpaid")
}

async fn serve(state: &str, address: &str, limit: Duration) -> Result<()> {
    let job = Job::new().with_checkpoints(Checkpoints::open(state)?);
    let (inbox, events) = job.inbox("events");
    let outbox = timeouts(events, limit).outbox("timeouts");
    let mut running = job.spawn()?;
    let orders = running.state::<String, bool>("unpaid")?;

    let send = async move |Json(event)| inbox.send(event).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE);
    let look_up = async move |Path(order): Path<String>| match orders.get(order).await {
        Ok(answer) if answer.value == Some(true) => StatusCode::OK,
        Ok(_) => StatusCode::NOT_FOUND,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    let routes = axum::Router::new().route("/events", post(send)).route("/orders/{order}", get(look_up));
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on {}", listener.local_addr()?);
    tokio::spawn(async { axum::serve(listener, routes).await });

    while let Some(order) = outbox.recv().await {
        println!("{}", serde_json::json!({ "id": order.id(), "order": *order }));
        order.ack();
    }
    Ok(running.wait().await.map(drop)?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let [state, address, seconds] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("give STATE ADDRESS SECONDS".into());
    };
    serve(state, address, Duration::try_from_secs_f64(seconds.parse()?)?).await
}

#[cfg(test)]
mod tests;
