//! The public sink, which stages request bodies and opens the publisher.

use tidewatch::connector::{Publisher, SinkContext, TwoStepSink};
use tidewatch::{EventTime, Result};

use crate::publisher::WebhookPublisher;
use crate::{Webhook, body, staged};

/// Room for a body at first, so that it seldom has to grow.
const USUAL_BODY_BYTES: usize = 512;

/// Posts each record to a [`Webhook`], at least once and in order. The [crate's page](crate) has an example.
pub struct WebhookSink<F, K = WithoutKey> {
    webhook: Webhook,
    format: F,
    key: K,
    id_in_body: bool,
}

/// How a [`WebhookSink`] finds a record's key: by a function from the record to a `String`, or not at all.
pub trait RecordKey<T>: Send + Sync + 'static {
    /// The record's key, if it has one.
    fn of(&self, record: &T) -> Option<String>;
}

/// The default [`RecordKey`]: no record has a key, so requests are sent one at a time.
pub struct WithoutKey;

impl<T> RecordKey<T> for WithoutKey {
    fn of(&self, _: &T) -> Option<String> {
        None
    }
}

impl<T, K: Fn(&T) -> String + Send + Sync + 'static> RecordKey<T> for K {
    fn of(&self, record: &T) -> Option<String> {
        Some(self(record))
    }
}

impl<F> WebhookSink<F> {
    /// `format` writes a record's JSON to the empty buffer that it is given.
    pub fn new<T>(webhook: Webhook, format: F) -> Self
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        Self { webhook, format, key: WithoutKey, id_in_body: false }
    }

    /// Keeps the order only among the records of each key, so that up to 64 requests can be in flight. A notice of a refused
    /// record names its key.
    pub fn with_key<T, K: Fn(&T) -> String>(self, key: K) -> WebhookSink<F, K>
    where
        F: Fn(&T, &mut Vec<u8>) -> Result<()>,
    {
        WebhookSink { webhook: self.webhook, format: self.format, key, id_in_body: self.id_in_body }
    }
}

impl<F, K> WebhookSink<F, K> {
    /// Adds the value of `webhook-id` to each body as its last member, `"id"`, for receivers that don't see headers.
    ///
    /// Each body must then be a JSON object, or the job fails. It should have no `"id"` of its own.
    pub fn with_id_in_body(self) -> Self {
        Self { id_in_body: true, ..self }
    }
}

impl<T, F, K> TwoStepSink<T> for WebhookSink<F, K>
where
    F: Fn(&T, &mut Vec<u8>) -> Result<()> + Send + Sync + 'static,
    K: RecordKey<T>,
{
    fn stage(&self, _: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()> {
        let mut body = Vec::with_capacity(USUAL_BODY_BYTES);
        (self.format)(&record, &mut body)?;
        if self.id_in_body && body::members(&body).is_none() {
            return Err("an id can be added only to a body that is a JSON object".into());
        }
        staged::append(self.key.of(&record).as_deref(), &body, staged)
    }

    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>> {
        if self.webhook.signer.as_ref().is_some_and(|signer| !signer.is_standard) {
            context.notify(format!(
                "the signing secret of the webhook {} doesn't start with whsec_, so its text is the key. A Standard Webhooks \
                 library reads a secret as base64, and will reject the signatures. Make a secret with: \
                 echo \"whsec_$(openssl rand -base64 32)\"",
                self.webhook
            ));
        }
        Ok(Box::new(WebhookPublisher::new(&self.webhook, context, self.id_in_body)?))
    }
}
