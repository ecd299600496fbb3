//! Process 0's lines to the others, for one session. A job of one process has none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use super::{Member, listen};
use crate::error::{Error, Regroup, Result, guarded};
use crate::net::{Line, Peers, SILENCE};
use crate::plumbing::threads::lock;
use crate::report::Notify;
use crate::runtime::news::{Event, News, Opening, Order, Word};
use crate::runtime::{POLL, Run};
use crate::supervise::{Supervisor, random_id};
use crate::task::Plan;
use crate::task::Signal;

const TELL_AFTER: Duration = Duration::from_secs(2);
const REMIND_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(in crate::runtime) struct Followers {
    peers: Option<Peers>,
    /// By process, with its threads.
    lines: BTreeMap<usize, (Line, usize)>,
    /// Those that have nothing more to say after the last checkpoint.
    done: BTreeSet<usize>,
}

impl Followers {
    /// Waits until every process has joined, or for a stop.
    pub(in crate::runtime) fn gather(
        &mut self,
        run: &Run,
        member: &Member,
        tell: &Sender<News>,
        news: &Receiver<News>,
    ) -> Result<Option<Opening>, Error> {
        let (peers, mut tell_at) = (self.peers.insert(member.peers.clone()), Instant::now() + TELL_AFTER);
        *lock(&member.desk) = Some(tell.clone());
        let mut checked = Instant::now();
        while self.lines.len() + 1 < peers.count() {
            // The others may have joined a process that has taken this one's place.
            if checked.elapsed() > TELL_AFTER {
                run.settings.checkpoints.iter().try_for_each(|it| it.folder.check_claim())?;
                checked = Instant::now();
            }
            match news.recv_timeout(POLL).ok().transpose()? {
                _ if run.settings.stop.is_requested() => return Ok(None),
                Some(Event::Applied { process, line, .. })
                    if process == 0 || self.lines.contains_key(&process) =>
                {
                    _ = line.send(&Order::Occupied)
                }
                Some(Event::Applied { process, threads, line, ear }) => {
                    listen(process, (&line, *ear), tell.clone(), move |word| Event::Word(process, word))?;
                    self.lines.insert(process, (line, threads));
                }
                Some(Event::Lost(process, _)) => _ = self.lines.remove(&process),
                _ if Instant::now() >= tell_at => {
                    let missing =
                        (1..peers.count()).filter(|it| !self.lines.contains_key(it)).map(|it| peers.name(it));
                    (run.settings.notify)(&format!("waiting for {}", Vec::from_iter(missing).join(", ")));
                    tell_at += REMIND_EVERY;
                }
                _ => {}
            }
        }
        Ok(Some(Opening {
            session: random_id(),
            // Timely needs as many in each process.
            threads: self.lines.values().map(|(_, threads)| *threads).fold(run.settings.threads, usize::min),
            partitions: partitions_of(&run.plan)?,
            manifest: run.settings.latest().cloned().unwrap_or_default(),
        }))
    }

    /// A failure shows as that process's loss.
    pub(in crate::runtime) fn tell(&self, order: &Order) {
        self.lines.values().for_each(|(line, _)| _ = line.send(order));
    }

    pub(in crate::runtime) fn tell_of_checkpoint(&self, supervisor: &Supervisor) {
        if !self.lines.is_empty() {
            self.tell(&Order::Committed {
                manifest: Box::new(supervisor.manifest.clone()),
                is_last: supervisor.is_over(),
            });
        }
    }

    pub(in crate::runtime) fn announce(&self, notify: &Notify, workers: usize) {
        if !self.lines.is_empty() {
            notify(&format!(
                "all {} processes are running, with {workers} worker(s) in all",
                self.lines.len() + 1
            ));
        }
    }

    /// Returns a worker's signal, if it was one.
    pub(in crate::runtime) fn hear(
        &self,
        event: Event,
        supervisor: &mut Supervisor,
    ) -> Result<Option<Signal>, Error> {
        let Some(peers) = &self.peers else { return Ok(None) };
        match event {
            Event::Word(_, Word::Signal(signal)) => return Ok(Some(signal)),
            Event::Word(process, Word::Ready(heirs)) => supervisor.add_peer(process, heirs)?,
            Event::Word(process, Word::Published(outputs)) => supervisor.note_published(process, outputs),
            Event::Word(_, Word::Pressed) => supervisor.is_pressed = true,
            Event::Word(_, Word::Stop) => supervisor.is_asked_to_stop = true,
            Event::Word(process, Word::Failed(error)) => {
                return Err(Error::new(Regroup(format!("{} reports: {error}", peers.name(process)))));
            }
            Event::Lost(process, why) | Event::Severed(process, why) => return Err(peers.lost(process, &why)),
            Event::Applied { line, .. } => _ = line.send(&Order::Occupied),
            Event::Word(_, Word::Done) | Event::Signal(_) | Event::Order(_) => {}
        }
        Ok(None)
    }

    /// After the last checkpoint, a process that is lost only leaves output for its next run.
    pub(in crate::runtime) fn hear_last_words(&mut self, event: Event, supervisor: &Supervisor) {
        match event {
            Event::Word(process, Word::Published(outputs)) => supervisor.note_published(process, outputs),
            Event::Word(process, Word::Done | Word::Failed(_)) | Event::Lost(process, _) => {
                _ = self.done.insert(process)
            }
            _ => {}
        }
    }

    /// Until all are done or, once the job `is_stopping`, for a little while.
    pub(in crate::runtime) fn wait(
        &mut self,
        news: &Receiver<News>,
        is_stopping: impl Fn() -> bool,
        supervisor: &Supervisor,
    ) -> Result<(), Error> {
        let began = Instant::now();
        while self.done.len() < self.lines.len() && !(is_stopping() && began.elapsed() > SILENCE) {
            news.recv_timeout(POLL)
                .ok()
                .transpose()?
                .into_iter()
                .for_each(|event| self.hear_last_words(event, supervisor));
        }
        Ok(())
    }
}

fn partitions_of(plan: &Plan) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let labels = plan.sources().map(|(id, source)| (id, guarded(|| source.labels())));
    labels.map(|(id, labels)| Ok((id.to_owned(), labels.map_err(|error| error.in_operator(id))?))).collect()
}
