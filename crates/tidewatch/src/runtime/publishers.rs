//! A thread for each exactly-once sink, so that a target that is slow or down holds up no other.

use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::News;
use crate::error::Result;
use crate::supervise::Press;

const BLOCKED_AFTER: Duration = Duration::from_secs(2);
/// Output that was published since the last sync comes again after a crash, where the target has no mark.
const SYNC_EVERY: Duration = Duration::from_secs(1);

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

    /// A target that is blocked is left behind. That is as safe as a crash: its mark says what it got.
    pub(super) fn stop(self) {
        self.press.halt();
        let since = Instant::now();
        for thread in &self.threads {
            while !thread.is_finished() && since.elapsed() < BLOCKED_AFTER {
                thread.thread().unpark();
                thread::sleep(Duration::from_micros(200));
            }
        }
    }
}

fn publish(press: &Press, sink: &str, tell: &Sender<News>) {
    while !press.is_halted() {
        let began = Instant::now();
        match press.publish_for(sink, || !press.is_halted() && began.elapsed() < SYNC_EVERY) {
            Ok(true) => {}
            Ok(false) => thread::park(),
            Err(_) if press.is_halted() => {}
            Err(error) => return drop(tell.send(Err(error))),
        }
    }
}
