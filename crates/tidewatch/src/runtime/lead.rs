//! One attempt of a job's only process, or of a cluster's first: from the last checkpoint to the end or the first error.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use super::cluster::{Followers, Member};
use super::news::{Event, News, Order};
use super::publishers::Publishers;
use super::team::Team;
use super::{POLL, Run};
use crate::clock::SystemClock;
use crate::error::{Error, Result, guarded};
use crate::observe::Phase;
use crate::report::Report;
use crate::supervise::Supervisor;
use crate::task::{Command, Plan};

struct Lead {
    supervisor: Supervisor,
    team: Team,
    followers: Followers,
    publishers: Publishers,
    news: Receiver<News>,
}

pub(super) fn attempt(run: &mut Run, member: Option<&mut Member>) -> Result<Report, Error> {
    let ((tell, news), mut followers) = (channel(), Followers::default());
    let mut plan = Arc::clone(&run.plan);
    let mut opening = None;
    if let Some(member) = &member {
        let Some(gathered) = followers.gather(run, member, &tell, &news)? else {
            return Ok(run.stopped_report());
        };
        plan = member.lay_out(&run.plan, &gathered)?;
        opening = Some(gathered);
    }
    let supervisor = Supervisor::new(&plan, &run.settings, Arc::new(SystemClock))?;
    let (mut session, mut pipes) = (None, Vec::new());
    if let Some((member, opening)) = member.zip(opening) {
        let named = session.insert(member.session(&opening));
        followers.tell(&Order::Open(Box::new(opening)));
        pipes = member.connect(named, &tell)?;
    }
    run.observer.note_attempt(supervisor.launch(), session, &supervisor.earlier_counts);
    let team = Team::start(supervisor.launch(), pipes, tell.clone())?;
    let mut lead =
        Lead { publishers: Publishers::new(supervisor.press(), tell), supervisor, team, followers, news };
    let supervised = guarded(|| lead.supervise(run));
    lead.team.dismiss();
    let supervised = supervised.and_then(|()| lead.wind_down(run));
    let Lead { supervisor, team, followers, publishers, news } = lead;
    supervised.as_ref().err().inspect(|error| followers.tell(&Order::Dissolved(error.to_string())));
    drop(followers);
    publishers.stop(&mut run.stragglers);
    supervised.and(team.join())?;
    news.try_iter().try_for_each(|news| news.map(drop))?;
    supervisor.close()
}

pub(super) fn finish_alone(run: &mut Run, plan: &Arc<Plan>) -> Result<Report, Error> {
    let mut supervisor = Supervisor::new(plan, &run.settings, Arc::new(SystemClock))?;
    supervisor.skip_to_end()?;
    Publishers::publish_rest(supervisor.press(), &run.settings.stop, &mut run.stragglers)?;
    supervisor.close()
}

impl Lead {
    fn supervise(&mut self, run: &Run) -> Result<(), Error> {
        let Self { supervisor, team, followers, publishers, news } = self;
        let (began, mut epoch_ending_since) = (Instant::now(), None::<Instant>);
        while !supervisor.is_over() {
            let signal = match news.recv_timeout(POLL.min(run.settings.epoch_length)).ok().transpose()? {
                Some(Event::Signal(signal)) => Some(signal),
                Some(event) => followers.hear(event, supervisor)?,
                None => None,
            };
            let number = supervisor.checkpoint_number();
            let reply =
                signal.map(|signal| supervisor.on_signal(signal, began.elapsed())).transpose()?.flatten();
            let checkpoint = supervisor.checkpoint_number();
            if checkpoint > number {
                followers.tell_of_checkpoint(supervisor);
                if let Some(took) = epoch_ending_since.take().map(|since| since.elapsed()) {
                    tracing::debug!(target: "tidewatch", checkpoint, seconds = took.as_secs_f64(), "took a checkpoint");
                    run.observer.note_checkpoint(&supervisor.manifest, took);
                }
            } else if epoch_ending_since.take_if(|_| !supervisor.is_ending_epoch()).is_some() {
                run.observer.note_checkpoint_is_current();
            }
            if checkpoint > number || reply.is_some() {
                publishers.nudge()?;
            }
            let workers = supervisor.launch().plan.workers;
            for command in reply.into_iter().chain(std::iter::from_fn(|| supervisor.tick(began.elapsed()))) {
                match command {
                    Command::Start => {
                        tracing::debug!(target: "tidewatch", workers, checkpoint, "the workers have started");
                        run.observer.note_phase(Phase::Running);
                        followers.announce(&run.settings.notify, workers);
                    }
                    Command::Begin { .. } => epoch_ending_since = Some(Instant::now()),
                    Command::Hurry => {
                        tracing::debug!(target: "tidewatch", "an epoch is slow to end, and is hurried")
                    }
                }
                team.command(command);
                followers.tell(&Order::Command(command));
            }
        }
        Ok(())
    }

    /// Waits for this process's output, and then for the others to say how far they have got with theirs.
    fn wind_down(&mut self, run: &Run) -> Result<(), Error> {
        let Self { supervisor, followers, publishers, news, .. } = self;
        let is_stopped_by_peer = supervisor.is_asked_to_stop && !supervisor.manifest.finished;
        let is_stopping = || is_stopped_by_peer || run.settings.stop.is_requested();
        publishers.wait(news, is_stopping, |event| followers.hear_last_words(event, supervisor))?;
        followers.wait(news, is_stopping, supervisor)
    }
}
