//! The `async` scenarios: an `AsyncFunction` whose calls complete, fail or time out when the steps say so.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tidewatch::testing::JobHarness;
use tidewatch::*;
use tokio::sync::watch;

use crate::runner::NamedStreams;
use crate::scenario::{Element, OutputRecord, ms};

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
    /// The number of the last attempt that has failed, counting from 1.
    failed_through: u64,
    results: Option<Vec<i64>>,
}

/// Holds each call, by its element's id, until the scenario responds to it.
#[derive(Clone, Default)]
pub struct MockServer(Arc<watch::Sender<HashMap<i64, Call>>>);

impl MockServer {
    /// Completes a call's current attempt with `results`, or fails it if they are `None`.
    pub fn respond(&self, id: i64, results: Option<Vec<i64>>, harness: &mut JobHarness) -> Result<(), Error> {
        self.0.send_modify(|calls| {
            let call = calls.entry(id).or_default();
            match results {
                Some(results) => call.results = Some(results),
                None => call.failed_through = call.attempts,
            }
        });
        harness.settle()
    }

    fn output(&self, id: i64, result: Value) -> Value {
        json!({ "id": id, "result": result, "attempts": self.0.borrow()[&id].attempts })
    }
}

impl AsyncFunction for MockServer {
    type In = Element;
    type Out = Value;

    async fn invoke(&self, &Element { value: id, .. }: &Element) -> Result<Vec<Value>> {
        self.0.send_modify(|calls| calls.entry(id).or_default().attempts += 1);
        let (attempt, mut calls) = (self.0.borrow()[&id].attempts, self.0.subscribe());
        let has_response =
            |calls: &HashMap<i64, Call>| calls[&id].failed_through >= attempt || calls[&id].results.is_some();
        let results = calls.wait_for(has_response).await?[&id].results.clone().ok_or("the attempt failed")?;
        Ok(results.into_iter().map(|result| self.output(id, json!(result))).collect())
    }

    fn timeout(&self, element: &Element) -> Result<Vec<Value>> {
        Ok(vec![self.output(element.value, json!("timeout"))])
    }
}

/// Adds the current watermark to each result, to show between which watermarks it was emitted.
struct AddWatermark;

impl ProcessFunction for AddWatermark {
    type In = Value;
    type Out = OutputRecord;

    fn process_element(&self, mut fields: Value, cx: &mut ProcessContext<OutputRecord>) -> Result<()> {
        fields["watermark"] = json!(cx.watermark());
        cx.collect(OutputRecord::new("all", fields));
        Ok(())
    }
}

pub fn build<'job>(
    input: Stream<'job, Element>,
    settings: &Settings,
    server: &MockServer,
) -> NamedStreams<'job> {
    let calls = if settings.ordered { Calls::ordered } else { Calls::unordered }(ms(settings.timeout));
    let calls = settings
        .retry
        .iter()
        .fold(calls, |calls, retry| calls.with_retries(retry.max_retries, ms(retry.delay)));
    let results = input.process_async("calls", server.clone(), calls.with_capacity(usize::MAX));
    vec![("main", results.process("watermarks", AddWatermark))]
}
