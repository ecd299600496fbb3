//! The sink, and its publisher.

use std::time::{Duration, Instant};

use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::{EventTime, Result};

use crate::client::Client;
use crate::outage::Outage;
use crate::{Webhook, staged};

/// A batch that is cut short is repeated from its start, so a job that is stopping goes on with it for this long.
const PATIENCE_WHEN_STOPPING: Duration = Duration::from_secs(10);

/// Posts each record to a [`Webhook`], in order and at least once. The [crate's page](crate) has an example.
pub struct WebhookSink<F> {
    webhook: Webhook,
    format: F,
    id_in_body: bool,
}

impl<F> WebhookSink<F> {
    /// `format` writes a record's JSON to the empty buffer that it is given.
    pub fn new<T>(webhook: Webhook, format: F) -> Self
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Self { webhook, format, id_in_body: false }
    }

    /// Adds the value of `webhook-id` to each body as its last member, `"id"`, for receivers that don't see headers.
    ///
    /// Each body must then be a JSON object, or the job fails. It should have no `"id"` of its own.
    pub fn with_id_in_body(self) -> Self {
        Self { id_in_body: true, ..self }
    }
}

impl<T, F: Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static> TwoStepSink<T> for WebhookSink<F> {
    fn stage(&self, _: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        let mut body = Vec::new();
        (self.format)(&record, &mut body)?;
        if self.id_in_body && members(&body).is_none() {
            return Err("an id can be added only to a body that is a JSON object".into());
        }
        staged::append(&body, staged)
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        let client = Client::new(self.webhook.clone());
        Ok(Box::new(WebhookPublisher { client, context: context.clone(), id_in_body: self.id_in_body }))
    }
}

struct WebhookPublisher {
    client: Client,
    context: SinkContext,
    id_in_body: bool,
}

impl WebhookPublisher {
    /// Retries here, not through the engine, which would send the earlier records of the batch again.
    fn deliver(&self, id: &str, body: &[u8]) -> Result<()> {
        let mut outage = Outage::new(&self.client.webhook, &self.context);
        while let Err(failure) = self.client.send(self.client.request(id, body)?) {
            outage.wait_after(&failure)?;
        }
        outage.end();
        Ok(())
    }
}

impl Publisher for WebhookPublisher {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let (mut rest, mut last_running) = (staged, Instant::now());
        while !rest.is_empty() {
            match self.context.pause(Duration::ZERO) {
                Ok(()) => last_running = Instant::now(),
                Err(stopping) if last_running.elapsed() >= PATIENCE_WHEN_STOPPING => return Err(stopping),
                Err(_) => {}
            }
            let id = format!("{}-{}", self.context.output_id(), from + (staged.len() - rest.len()) as u64);
            let body;
            (body, rest) = staged::split_first(rest)?;
            // A body staged before the option was set may be no object. It goes as it is.
            let extended = self.id_in_body.then(|| with_id(body, &id)).flatten();
            self.deliver(&id, extended.as_deref().unwrap_or(body))?;
        }
        Ok(())
    }
}

/// What is between the braces of a JSON object.
fn members(body: &[u8]) -> Option<&[u8]> {
    Some(body.trim_ascii().strip_prefix(b"{")?.strip_suffix(b"}")?.trim_ascii())
}

fn with_id(body: &[u8], id: &str) -> Option<Vec<u8>> {
    let members = members(body)?;
    let comma = if members.is_empty() { "" } else { "," };
    Some([b"{", members, format!(r#"{comma}"id":"{id}"}}"#).as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_last_member_of_an_object() {
        assert_eq!(with_id(b" {\"a\":{}}\n", "j-0").unwrap(), br#"{"a":{},"id":"j-0"}"#);
        assert_eq!(with_id(b"{ }", "j-0").unwrap(), br#"{"id":"j-0"}"#);
        assert!(["", "{", "[{}]", "1"].iter().all(|body| with_id(body.as_bytes(), "j-0").is_none()));
    }
}
