//! Makes the request for a staged message, and sends the message of `check --send-test`.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tidewatch::connector::{Fault, Secret};
use tidewatch::{EventTime, Result, Transient};
use tidewatch_webhook::{Acknowledgement, Request, Service, Unsendable, Webhook};

use crate::message::Message;
use crate::outcomes::Status;
use crate::services::{Attempt, Protocol};
use crate::template::Template;

/// A test incident's resolution is tried again after each of these, so that a rate limit doesn't leave it open.
const RESOLUTION_DELAYS: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(10), Duration::from_secs(30)];

/// The receiver of an output's messages.
pub(crate) struct Endpoint {
    pub(crate) protocol: Option<&'static Protocol>,
    pub(crate) template: Option<Template>,
    pub(crate) secret: Option<Secret>,
}

/// The body for an output that groups, and has neither a style nor a template.
#[derive(Serialize)]
struct PlainBody<'a> {
    outcome: &'a str,
    status: Status,
    rule: Option<&'a str>,
    group: Option<&'a str>,
    count: u64,
    keys: &'a [String],
    superseded: &'a BTreeMap<String, String>,
    first: &'a RawValue,
    id: &'a str,
}

impl Service for Endpoint {
    fn request(&self, id: &str, record: &[u8], now: SystemTime) -> Result<Option<Request>, Unsendable> {
        let unsendable = |fault, reason: String| Unsendable { reason, fault };
        let message =
            serde_json::from_slice(record).ok().filter(|it: &Message| it.version == Message::VERSION);
        let Some(message) = message else {
            let reason = "it was written before the output had its present settings, or by a later version";
            return Err(unsendable(Fault::Record, reason.to_owned()));
        };
        let attempt = Attempt { message: &message, id, secret: self.secret.as_ref(), now: now.into() };
        // Repeats pile up during an outage. A newer one, or the resolution, is already behind an old one.
        let repeat = message.repeated_at.zip(self.protocol.and_then(|it| it.repeat_every));
        if repeat.is_some_and(|(made, every)| attempt.now.since(made) > 2 * every) {
            return Ok(None);
        }
        let request = self.make(&attempt).map_err(|cause| unsendable(Fault::Unknown, cause.to_string()))?;
        match (self.protocol, request.body.len()) {
            (Some(Protocol { name, largest_body_bytes: most, .. }), bytes) if bytes > *most => {
                Err(unsendable(Fault::Record, format!("its body has {bytes} bytes, and {name} takes {most}")))
            }
            _ => Ok(Some(request)),
        }
    }

    fn interval(&self) -> Duration {
        self.protocol.map_or(Duration::ZERO, |it| it.interval)
    }

    fn acknowledgement(&self) -> Acknowledgement {
        self.protocol.map_or(Acknowledgement::Status, |it| it.acknowledgement)
    }

    fn keeps_only_the_latest(&self) -> bool {
        self.protocol.is_some_and(|it| it.keeps_incidents)
    }

    fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }
}

impl Endpoint {
    fn make(&self, attempt @ &Attempt { message, id, now, .. }: &Attempt) -> Result<Request> {
        let Some(protocol) = self.protocol else {
            let body = match &self.template {
                Some(template) if message.is_test() => template.render_test(message, id)?.into_bytes(),
                Some(template) => template.render(message, id)?.into_bytes(),
                None => plain_body(message, id)?,
            };
            return Ok(Request { body, ..Request::default() });
        };
        // A resolution has no words, and its line may lack the fields that the template needs.
        let has_words = !protocol.keeps_incidents || message.status != Status::Resolved;
        let rendered = match self.template.as_ref().filter(|_| has_words) {
            Some(template) if message.is_test() => template.render_test(message, id).ok(),
            template => template.map(|it| it.render(message, id)).transpose()?,
        };
        let mut body = match rendered {
            Some(json) => Value::Object(serde_json::from_str(&json)?),
            None => (protocol.body)(message, now),
        };
        let query = body.as_object_mut().map(|members| (protocol.complete)(members, attempt)).transpose()?;
        Ok(Request { body: serde_json::to_vec(&body)?, query: query.unwrap_or_default() })
    }
}

fn plain_body(message: &Message, id: &str) -> serde_json::Result<Vec<u8>> {
    let Message { outcome, status, rule, count, keys, superseded, line, .. } = message;
    let (rule, first) = (Some(rule.as_str()).filter(|rule| !rule.is_empty()), serde_json::from_str(line)?);
    let (status, count, group) = (*status, *count, message.group());
    serde_json::to_vec(&PlainBody { outcome, status, rule, group, count, keys, superseded, first, id })
}

/// Posts a line whose outcome is `test` to a webhook that gets lines as they are.
///
/// # Errors
/// Unless the receiver takes it.
pub fn send_test_line(webhook: &Webhook) -> Result<()> {
    let message = Message::test(Status::Info, EventTime::now());
    let mut line = message.members();
    line.insert("id".to_owned(), message.incident.as_str().into());
    webhook.send(&message.incident, &serde_json::to_vec(&line)?)
}

/// Sends a test message through a webhook whose service is an [`Endpoint`]. Returns what became of it, in words.
pub(crate) fn send_test(webhook: &Webhook, protocol: Option<&Protocol>) -> Result<&'static str> {
    let test = Message::test(Status::Info, EventTime::now());
    let send = |status, suffix| {
        let message = Message { status, ..test.clone() };
        webhook.send(&format!("{}{suffix}", message.incident), &serde_json::to_vec(&message)?)
    };
    let Some(protocol) = protocol.filter(|it| it.keeps_incidents) else {
        return send(Status::Info, "").map(|()| "it took a test message");
    };
    let opened = send(Status::Firing, "");
    if protocol.repeat_every.is_some() {
        return opened.map(|()| "it took a test alert, which resolves itself in a minute");
    } else if let Err(cause) = opened {
        // A request that got no answer may still have opened the incident.
        if cause.is::<Transient>() {
            _ = send(Status::Resolved, "-resolved");
        }
        return Err(cause);
    }
    let mut delays = RESOLUTION_DELAYS.into_iter();
    while let Err(cause) = send(Status::Resolved, "-resolved") {
        match delays.next().filter(|_| cause.is::<Transient>()) {
            Some(delay) => std::thread::sleep(delay),
            None => return Err(format!("a test incident is open, so resolve it by hand: {cause}").into()),
        }
    }
    Ok("it took a test incident, and its resolution")
}

#[cfg(test)]
mod tests;
