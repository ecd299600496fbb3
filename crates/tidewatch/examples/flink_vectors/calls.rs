//! Asynchronous calls, to a server that answers when the scenario says so.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tidewatch::testing::JobHarness;
use tidewatch::*;
use tokio::sync::watch;

use crate::play::Streams;
use crate::scenario::{Element, Observation, ms};

#[derive(Deserialize)]
pub struct Settings {
    pub ordered: bool,
    timeout: u64,
    retry: Option<Retry>,
}

#[derive(Deserialize)]
struct Retry {
    max_retries: u32,
    delay: u64,
}

#[derive(Default)]
struct Call {
    attempts: u64,
    /// The attempts up to this one have failed.
    failed: u64,
    results: Option<Vec<i64>>,
}

#[derive(Clone, Default)]
pub struct Server(Arc<watch::Sender<HashMap<i64, Call>>>);

impl Server {
    /// Lets a call's running attempt give these results, or fail.
    pub fn answer(&self, id: i64, results: Option<Vec<i64>>, harness: &mut JobHarness) -> Result<(), Error> {
        self.0.send_modify(|calls| {
            let call = calls.entry(id).or_default();
            match results {
                Some(results) => call.results = Some(results),
                None => call.failed = call.attempts,
            }
        });
        harness.settle()
    }

    fn output(&self, id: i64, result: Value) -> Value {
        json!({ "id": id, "result": result, "attempts": self.0.borrow()[&id].attempts })
    }
}

impl AsyncFunction for Server {
    type In = Element;
    type Out = Value;

    async fn invoke(&self, &Element { value: id, .. }: &Element) -> Result<Vec<Value>> {
        self.0.send_modify(|calls| calls.entry(id).or_default().attempts += 1);
        let (attempt, mut calls) = (self.0.borrow()[&id].attempts, self.0.subscribe());
        let is_answered =
            |calls: &HashMap<i64, Call>| calls[&id].failed >= attempt || calls[&id].results.is_some();
        let results = calls.wait_for(is_answered).await?[&id].results.clone().ok_or("the attempt failed")?;
        Ok(results.into_iter().map(|result| self.output(id, json!(result))).collect())
    }

    fn timeout(&self, element: &Element) -> Result<Vec<Value>> {
        Ok(vec![self.output(element.value, json!("timeout"))])
    }
}

struct WithWatermark;

impl ProcessFunction for WithWatermark {
    type In = Value;
    type Out = Observation;

    fn process_element(&self, mut fields: Value, cx: &mut ProcessContext<Observation>) -> Result<()> {
        fields["watermark"] = json!(cx.watermark());
        cx.collect(Observation::new("all", fields));
        Ok(())
    }
}

pub fn build<'job>(input: Stream<'job, Element>, settings: &Settings, server: &Server) -> Streams<'job> {
    let calls = if settings.ordered { Calls::ordered } else { Calls::unordered }(ms(settings.timeout));
    let calls = settings
        .retry
        .iter()
        .fold(calls, |calls, retry| calls.with_retries(retry.max_retries, ms(retry.delay)));
    let results = input.process_async("calls", server.clone(), calls.with_capacity(usize::MAX));
    vec![("main", results.process("watermarks", WithWatermark))]
}
