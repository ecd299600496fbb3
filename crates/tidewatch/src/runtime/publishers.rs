//! A thread for each exactly-once sink, so that a target that is slow or down holds up no other.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::news::{Event, News};
use crate::error::{Error, Result};
use crate::supervise::{Press, Stop};

const BLOCKED_AFTER: Duration = Duration::from_secs(2);
/// Output that was published since the last sync comes again after a crash, where the target has no mark.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// With nothing to publish, a thread still looks whether its file has been rotated or its target has lost output.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// After a stop, output is published for this long. The next run publishes what is left.
const GRACE: Duration = Duration::from_secs(3);

/// Publishing threads that were blocked when their attempt ended.
#[derive(Default)]
pub(super) struct Stragglers(Vec<JoinHandle<()>>);

impl Stragglers {
    pub(super) fn are_left(&self) -> bool {
        !self.0.iter().all(JoinHandle::is_finished)
    }
}

pub(super) struct Publishers {
    press: Press,
    tell: Sender<News>,
    threads: Vec<JoinHandle<()>>,
}

impl Publishers {
    pub(super) fn new(press: Press, tell: Sender<News>) -> Self {
        Self { press, tell, threads: Vec::new() }
    }

    /// Has them look for output, and starts them the first time.
    pub(super) fn nudge(&mut self) -> Result<()> {
        for sink in self.press.sinks().skip(self.threads.len()) {
            let (press, tell, sink) = (self.press.clone(), self.tell.clone(), sink.to_owned());
            let thread = thread::Builder::new().name("tidewatch-publish".to_owned());
            self.threads.push(thread.spawn(move || publish(&press, &sink, &tell))?);
        }
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        Ok(())
    }

    /// Waits until all is published or, once the job `is_stopping`, for a little while.
    pub(super) fn wait(
        &self,
        news: &Receiver<News>,
        is_stopping: impl Fn() -> bool,
        mut hear: impl FnMut(Event),
    ) -> Result<(), Error> {
        let mut stopping_since = None;
        while self.press.has_unpublished_output()
            && !(is_stopping() && stopping_since.get_or_insert_with(Instant::now).elapsed() > GRACE)
        {
            news.recv_timeout(Duration::from_millis(1)).ok().transpose()?.into_iter().for_each(&mut hear);
        }
        Ok(())
    }

    /// For a process that runs no workers.
    pub(super) fn publish_rest(press: Press, stop: &Stop, stragglers: &mut Stragglers) -> Result<(), Error> {
        let (tell, news) = channel();
        let mut publishers = Self::new(press, tell);
        let published = publishers
            .nudge()
            .map_err(Error::from)
            .and_then(|()| publishers.wait(&news, || stop.is_requested(), drop));
        publishers.stop(stragglers);
        published
    }

    /// A target that is blocked is left behind. That is as safe as a crash: its mark says what it got.
    pub(super) fn stop(self, stragglers: &mut Stragglers) {
        self.press.halt();
        let since = Instant::now();
        for thread in &self.threads {
            while !thread.is_finished() && since.elapsed() < BLOCKED_AFTER {
                thread.thread().unpark();
                thread::sleep(Duration::from_micros(200));
            }
        }
        stragglers.0.extend(self.threads.into_iter().filter(|thread| !thread.is_finished()));
    }
}

fn publish(press: &Press, sink: &str, tell: &Sender<News>) {
    while !press.is_halted() {
        let began = Instant::now();
        match press.publish_for(sink, || !press.is_halted() && began.elapsed() < SYNC_EVERY) {
            Ok(true) => {}
            Ok(false) => thread::park_timeout(LOOK_EVERY),
            Err(_) if press.is_halted() => {}
            Err(error) => return drop(tell.send(Err(error))),
        }
    }
}
