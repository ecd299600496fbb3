//! One run of a job, from its last checkpoint to its end or its first error.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::Thread;
use std::time::{Duration, Instant};

use timely::CommunicationConfig;
use timely::communication::initialize_from;

use super::publishers::Publishers;
use super::{News, POLL, worker};
use crate::clock::SystemClock;
use crate::error::{Error, Result, guarded};
use crate::observe::{Observer, Phase};
use crate::report::Report;
use crate::supervise::{Settings, Supervisor};
use crate::task::{Command, Plan};

/// After a stop, output is published for this long. The next run publishes what is left.
const PUBLISHING_GRACE: Duration = Duration::from_secs(3);

pub(super) fn run(plan: &Arc<Plan>, settings: &Arc<Settings>, observer: &Observer) -> Result<Report, Error> {
    let mut supervisor = Supervisor::new(plan, settings, Arc::new(SystemClock))?;
    observer.note_attempt(&supervisor.launch, &supervisor.earlier_counts);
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

    let mut publishers = Publishers::new(supervisor.press(), tell);
    let supervised = guarded(|| {
        supervise(&mut supervisor, &news, &commanders, &threads, settings, &mut publishers, observer)
    });
    drop(commanders);
    threads.iter().for_each(Thread::unpark);
    let supervised = supervised.and_then(|()| wait_for_publishing(&supervisor, &news, settings));
    publishers.stop();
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
    publishers: &mut Publishers,
    observer: &Observer,
) -> Result<(), Error> {
    let (began, mut epoch_ending_since) = (Instant::now(), None::<Instant>);
    while !supervisor.is_over() {
        let mut reply = None;
        if let Ok(news) = news.recv_timeout(POLL.min(settings.epoch_length)) {
            let number = supervisor.checkpoint_number();
            reply = supervisor.on_signal(news?, began.elapsed())?;
            if let Some(since) = epoch_ending_since.take_if(|_| supervisor.checkpoint_number() > number) {
                let (checkpoint, took) = (supervisor.checkpoint_number(), since.elapsed());
                tracing::debug!(target: "tidewatch", checkpoint, seconds = took.as_secs_f64(), "took a checkpoint");
                observer.note_checkpoint(&supervisor.manifest, took);
            }
            if supervisor.has_started() {
                publishers.nudge()?;
            }
        }
        let checkpoint = supervisor.checkpoint_number();
        for command in reply.into_iter().chain(std::iter::from_fn(|| supervisor.tick(began.elapsed()))) {
            match command {
                Command::Start => {
                    tracing::debug!(target: "tidewatch", workers = threads.len(), checkpoint, "the workers have started");
                    observer.note_phase(Phase::Running);
                }
                Command::Begin { .. } => epoch_ending_since = Some(Instant::now()),
                Command::Hurry => {
                    tracing::debug!(target: "tidewatch", "an epoch is slow to end, and is hurried")
                }
            }
            for (commander, thread) in commanders.iter().zip(threads) {
                // A worker that has gone has said why.
                _ = commander.send(command);
                thread.unpark();
            }
        }
    }
    Ok(())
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
