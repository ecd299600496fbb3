//! The shop's job, written on the library as a user's would be.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidewatch::connector::{Sink, SinkWriter};
use tidewatch::observe::{Glossary, Json, Meaning};
use tidewatch::*;

use super::shop::Event;

const PAY_BY: TimerName = TimerName::new("pay by");
const OPEN_ORDERS: &str = "open orders";

/// Rejects the events whose amount is not a number.
pub struct CheckAmount;

impl ProcessFunction for CheckAmount {
    type In = Event;
    type Out = Event;

    fn process_element(&self, event: Event, cx: &mut ProcessContext<Event>) -> Result<()> {
        match event.amount.parse::<f64>() {
            Ok(_) => cx.collect(event),
            Err(_) => cx.reject(|| {
                format!("The amount of {} is `{}`, which is no number.", event.order, event.amount)
            }),
        }
        Ok(())
    }
}

/// Times out the orders that are not paid within `limit`.
pub struct Unpaid {
    pub limit: Duration,
    pub timeouts: SideOutput<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    amount: String,
    placed: EventTime,
}

impl KeyedProcessFunction for Unpaid {
    type Key = String;
    type In = Event;
    type Out = String;
    type State = Order;

    fn process_element(&self, event: Event, order: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        if !event.is_payment {
            *order = Some(Order { amount: event.amount, placed: cx.timestamp() });
            cx.set_timer(PAY_BY, cx.timestamp() + self.limit);
            cx.move_gauge(OPEN_ORDERS, 1);
        } else if order.take().is_some() {
            cx.cancel_timer(PAY_BY);
            cx.move_gauge(OPEN_ORDERS, -1);
            cx.count("paid");
            cx.collect(event.order);
        } else {
            cx.count("paid too late");
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, order: &mut Option<Order>, cx: &mut Context<Self>) -> Result<()> {
        if let Some(Order { amount, .. }) = order.take() {
            cx.move_gauge(OPEN_ORDERS, -1);
            cx.count("timed out");
            cx.note_timeout(|| format!("{amount} was not paid in time."));
            cx.output(&self.timeouts, cx.key().clone());
        }
        Ok(())
    }
}

/// Describes the job's state and records in words, for the page and for `explain`.
pub struct ShopGlossary;

impl Glossary for ShopGlossary {
    fn state(&self, _: &str, state: &Json) -> Option<Meaning> {
        state.parse().map(|Order { amount, placed }| {
            Meaning::open(format!("An order of {amount}, placed at {placed}, is unpaid."))
        })
    }

    fn record(&self, _: &str, record: &Json) -> Option<String> {
        record.parse().map(|it: Event| {
            format!("{} of {}", if it.is_payment { "a payment" } else { "an order" }, it.amount)
        })
    }
}

/// Stands in for the shop's mail. Unlike a discarded stream, a sink has a name on the page.
pub struct NullSink;

impl Sink<String> for NullSink {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(Self)
    }
}

impl SinkWriter<String> for NullSink {
    fn write(&mut self, _: EventTime, _: String) -> Result<()> {
        Ok(())
    }
}
