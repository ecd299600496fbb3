//! Jobs that post to a receiver on the loopback interface.

mod delivery;
mod network;
mod receiver;
mod refusals;

use std::io::Write;
use std::sync::{Arc, Mutex};

use tidewatch::connector::{IterSource, Secret, TwoStepSink};
use tidewatch::{Error, EventTime, Job, Report, Result, Watermarks};
use tidewatch_webhook::{Webhook, WebhookSink};

/// Every secret in these tests has the word "hush" in it. The signing key is that word too.
fn webhook(origin: &str) -> Webhook {
    let webhook = Webhook::new(&format!("{origin}/hush?token=hush")).unwrap();
    let webhook = webhook.with_header("Authorization", Secret::new("Bearer hush")).unwrap();
    webhook.with_signature(Secret::new("whsec_aHVzaA==")).unwrap()
}

fn local(port: u16) -> Webhook {
    webhook(&format!("http://127.0.0.1:{port}"))
}

type Format = fn(&u32, &mut Vec<u8>) -> Result<()>;

fn sink(webhook: Webhook) -> WebhookSink<Format> {
    WebhookSink::new(webhook, |number, body| Ok(write!(body, r#"{{"n":{number}}}"#)?))
}

/// Posts the numbers below `count`. Returns the notices too, having checked that no secret is shown.
fn run(
    job: Job,
    count: u32,
    sink: impl TwoStepSink<u32>,
    on_notice: impl Fn() + Send + Sync + 'static,
) -> (Result<Report, Error>, Vec<String>) {
    let notices = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&notices);
    let job = job.with_workers(1).with_notices(move |notice| {
        noted.lock().unwrap().push(notice.to_owned());
        on_notice();
    });
    let numbers = IterSource::replayable(move || 0..count, |_| EventTime::from_unix_millis(0));
    job.source("numbers", numbers, Watermarks::in_order()).sink_exactly_once("hook", sink);
    let (outcome, notices) = (job.run(), notices.lock().unwrap().clone());
    let shown = format!("{notices:?} {:?}", outcome.as_ref().err());
    assert!(!shown.contains("hush"), "{shown}");
    (outcome, notices)
}

/// The notices of a job that must succeed.
fn post(count: u32, sink: impl TwoStepSink<u32>) -> Vec<String> {
    let (outcome, notices) = run(Job::new(), count, sink, || ());
    outcome.unwrap();
    notices
}
