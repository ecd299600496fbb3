//! Sends a batch of records, several at a time and each key's in order.

use std::collections::HashMap;
use std::sync::mpsc::channel;
use std::thread;
use std::time::{Duration, Instant};

use tidewatch::connector::{Refusal, SinkContext};
use tidewatch::{Cause, Result};

use crate::answer::{Failure, Verdict};
use crate::client::Client;
use crate::outage::{self, Outage};
use crate::queue::Queue;
use crate::staged::Record;
use crate::window::Window;

/// How often a delivery that is waiting looks whether the job is stopping, or a delay is over.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A job with no state loses what it has not sent, so after a stop it goes on for this long while the receiver is well.
const PATIENCE_WITHOUT_STATE: Duration = Duration::from_secs(10);

pub(crate) struct Delivery {
    client: Client,
    context: SinkContext,
    id_in_body: bool,
    window: Window,
    outage: Outage,
}

impl Delivery {
    pub(crate) fn new(client: Client, context: SinkContext, id_in_body: bool) -> Self {
        let outage = Outage::new(client.webhook.to_string(), context.clone());
        Self { window: Window::new(client.webhook.timeout), client, context, id_in_body, outage }
    }

    /// Returns when each record has been taken or set aside. It retries here, since the engine would send them all again.
    pub(crate) fn deliver(&mut self, records: &[Record]) -> Result<()> {
        // A record with no key may be of any, so it waits for all before it, and all after it wait for it.
        records.chunk_by(|a, b| a.key.is_some() == b.key.is_some()).try_for_each(|run| self.deliver_run(run))
    }

    fn deliver_run(&mut self, records: &[Record]) -> Result<()> {
        let Self { client, context, id_in_body, window, outage } = self;
        let (client, context, id_in_body) = (&*client, &*context, *id_in_body);
        let (mut queue, mut failures) = (Queue::new(records.iter().map(|it| it.key)), HashMap::new());
        let (mut in_flight, mut error, (tell, answers)) = (0, None::<Cause>, channel());
        let mut stopping_since = None;
        thread::scope(|scope| {
            while let Some(first) = queue.first_unfinished() {
                context.note_delivered(records[first].position);
                if let Err(stopping) = context.pause(Duration::ZERO)
                    && (context.has_checkpoints()
                        || !failures.is_empty()
                        || stopping_since.get_or_insert_with(Instant::now).elapsed()
                            >= PATIENCE_WITHOUT_STATE)
                {
                    error.get_or_insert(stopping);
                }
                // Requests in flight are waited for, so that the next run need not repeat them.
                if let Some(error) = error.take_if(|_| in_flight == 0) {
                    return Err(error);
                }
                let now = Instant::now();
                while error.is_none()
                    && window.has_room(in_flight, now)
                    && !outage.is_pausing(now)
                    && let Some(index) = queue.take(now)
                {
                    let (tell, id) =
                        (tell.clone(), format!("{}-{}", context.output_id(), records[index].position));
                    let send =
                        move || tell.send((index, now, send(client, &id, records[index].body, id_in_body)));
                    thread::Builder::new().name("tidewatch-webhook".to_owned()).spawn_scoped(scope, send)?;
                    window.note_start(now);
                    in_flight += 1;
                }
                outage.remind();
                let wait = window.until_next_start(now).unwrap_or(LOOK_EVERY);
                let Ok((index, sent_at, verdict)) = answers.recv_timeout(wait) else { continue };
                in_flight -= 1;
                let record = &records[index];
                let key = record.key.map(|key| String::from_utf8_lossy(key).into_owned());
                match verdict? {
                    Verdict::Taken => {}
                    Verdict::Failed(Failure::Refusal(fault), answer) => context.set_aside(Refusal {
                        position: record.position,
                        staged: record.staged.to_vec(),
                        text: String::from_utf8_lossy(record.body).into_owned(),
                        key,
                        answer,
                        fault,
                    }),
                    Verdict::Failed(Failure::Credentials, answer) => {
                        error = Some(
                            format!("the webhook {} refuses the credentials: {answer}", client.webhook)
                                .into(),
                        );
                        continue;
                    }
                    Verdict::Failed(Failure::Outage { retry_after }, reason) => {
                        let earlier: &mut u32 = failures.entry(index).or_default();
                        queue.retry(index, Instant::now() + outage::delay(*earlier, retry_after));
                        *earlier = earlier.saturating_add(1);
                        // While others are in flight, it may be this record alone that fails.
                        outage.note_failure(
                            &reason,
                            key.as_deref(),
                            retry_after,
                            window.is_smallest() && in_flight == 0,
                        );
                        window.note_failure();
                        continue;
                    }
                }
                queue.finish(index);
                failures.remove(&index);
                outage.note_answer(failures.is_empty());
                window.note_answer(sent_at.elapsed());
            }
            Ok(())
        })
    }
}

fn send(client: &Client, id: &str, body: &[u8], id_in_body: bool) -> Result<Verdict> {
    // A body staged before the option was set may be no object. It goes as it is.
    let extended = id_in_body.then(|| crate::body::with_id(body, id)).flatten();
    Ok(client.send(client.request(id, extended.as_deref().unwrap_or(body))?))
}
