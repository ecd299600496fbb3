//! One run of a job, from its last checkpoint to its end or its first error.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use timely::CommunicationConfig;
use timely::communication::initialize_from;

use super::{POLL, worker};
use crate::clock::SystemClock;
use crate::error::{Error, Result, guarded};
use crate::report::Report;
use crate::supervise::{Press, Settings, Supervisor};
use crate::task::{Command, Plan, Signal};

/// After a stop, output is published for this long. The next run publishes what is left.
const PUBLISHING_GRACE: Duration = Duration::from_secs(3);
const BLOCKED_AFTER: Duration = Duration::from_secs(2);

/// What reaches the supervisor's thread.
pub(super) type News = Result<Signal, Error>;

pub(super) fn run(plan: &Arc<Plan>, settings: &Arc<Settings>) -> Result<Report, Error> {
    let mut supervisor = Supervisor::new(plan, settings, Arc::new(SystemClock))?;
    let communication = match plan.encode_exchanges {
        true => CommunicationConfig::ProcessBinary(plan.workers),
        false => CommunicationConfig::Process(plan.workers),
    };
    let (allocators, network) = communication.try_build().map_err(Error::new)?;
    let (tell, news) = channel();
    // A worker ends when its channel closes.
    let (commanders, commands): (Vec<_>, Vec<_>) =
        (0..plan.workers).map(|_| channel()).map(|(to, from)| (to, Mutex::new(from))).unzip();
    let (launch, workers_tell) = (Arc::clone(&supervisor.launch), tell.clone());
    let work = move |allocator| {
        guarded(|| worker::work(&launch, allocator, &commands, &workers_tell))
            .unwrap_or_else(|error| _ = workers_tell.send(Err(error)));
    };
    let workers = initialize_from(allocators, network, work)
        .map_err(|error| Error::new(format!("the workers could not be started: {error}")))?;
    let threads: Vec<_> = workers.guards().iter().map(|guard| guard.thread().clone()).collect();

    let mut publisher =
        PublisherThread { press: supervisor.press(), tell, stop: Arc::default(), thread: None };
    let supervised =
        guarded(|| supervise(&mut supervisor, &news, &commanders, &threads, settings, &mut publisher));
    drop(commanders);
    threads.iter().for_each(Thread::unpark);
    let supervised = supervised.and_then(|()| wait_for_publishing(&supervisor, &news, settings));
    publisher.stop();
    let joined = workers.join().into_iter().try_for_each(|ended| ended.map_err(Error::new));
    supervised.and(joined)?;
    news.try_iter().try_for_each(|news| news.map(drop))?;
    supervisor.close()
}

fn supervise(
    supervisor: &mut Supervisor,
    news: &Receiver<News>,
    commanders: &[Sender<Command>],
    threads: &[Thread],
    settings: &Settings,
    publisher: &mut PublisherThread,
) -> Result<(), Error> {
    let began = Instant::now();
    while !supervisor.is_over() {
        let mut reply = None;
        if let Ok(news) = news.recv_timeout(POLL.min(settings.epoch_length)) {
            reply = supervisor.on_signal(news?, began.elapsed())?;
            if supervisor.has_started() {
                publisher.nudge()?;
            }
        }
        for command in reply.into_iter().chain(std::iter::from_fn(|| supervisor.tick(began.elapsed()))) {
            for (commander, thread) in commanders.iter().zip(threads) {
                // A worker that has gone has said why.
                _ = commander.send(command);
                thread.unpark();
            }
        }
    }
    Ok(())
}

struct PublisherThread {
    press: Press,
    tell: Sender<News>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl PublisherThread {
    /// Has it look for output, and starts it the first time.
    fn nudge(&mut self) -> Result<()> {
        if self.thread.is_none() {
            let (press, tell, stop) = (self.press.clone(), self.tell.clone(), Arc::clone(&self.stop));
            let publish = move || {
                while !stop.load(Relaxed) {
                    match press.publish_some(|| !stop.load(Relaxed)) {
                        Ok(true) => {}
                        Ok(false) => thread::park(),
                        Err(error) => return drop(tell.send(Err(error))),
                    }
                }
            };
            self.thread = Some(thread::Builder::new().name("tidewatch-publish".to_owned()).spawn(publish)?);
        }
        self.thread.iter().for_each(|thread| thread.thread().unpark());
        Ok(())
    }

    /// A target that is blocked is left behind. That is as safe as a crash: its mark says what it got.
    fn stop(self) {
        self.stop.store(true, Relaxed);
        let since = Instant::now();
        while let Some(thread) =
            self.thread.as_ref().filter(|it| !it.is_finished() && since.elapsed() < BLOCKED_AFTER)
        {
            thread.thread().unpark();
            thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Waits until all is published or, once a stop is asked for, for a little while.
fn wait_for_publishing(
    supervisor: &Supervisor,
    news: &Receiver<News>,
    settings: &Settings,
) -> Result<(), Error> {
    let mut stopping_since = None;
    while supervisor.has_unpublished_output() {
        if settings.stop.is_requested()
            && stopping_since.get_or_insert_with(Instant::now).elapsed() > PUBLISHING_GRACE
        {
            break;
        }
        news.recv_timeout(Duration::from_millis(1)).map_or(Ok(()), |news| news.map(drop))?;
    }
    Ok(())
}
