//! One attempt of a process other than a cluster's first, whose workers do what that one says.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::cluster::Member;
use super::news::{Event, News, Opening, Order, Word};
use super::publishers::Publishers;
use super::team::Team;
use super::{POLL, Run};
use crate::clock::SystemClock;
use crate::error::{Error, Regroup, Result, guarded};
use crate::net::{Line, Peers};
use crate::observe::Phase;
use crate::report::Report;
use crate::supervise::Deputy;
use crate::task::{Command, Plan, Signal};

struct Follow<'a> {
    deputy: Deputy,
    team: Team,
    publishers: Publishers,
    news: &'a Receiver<News>,
    /// A failure to send shows as its loss.
    first: &'a Line,
    peers: &'a Peers,
}

pub(super) fn attempt(run: &mut Run, member: &mut Member) -> Result<Report, Error> {
    let (tell, news) = channel();
    let Some((first, opening)) = member.join(run, &tell, &news)? else { return Ok(run.stopped_report()) };
    take_part(run, member, &first, opening, tell, &news).map_err(|error| {
        // What a process meets once the others have gone on without it, such as a file that was removed, is no fault.
        let is_stale = run.settings.checkpoints.as_ref().is_some_and(|it| it.folder.check_claim().is_err());
        _ = first.send(&Word::Failed(error.to_string()));
        if is_stale { Error::new(Regroup(error.cause().to_string())) } else { error }
    })
}

pub(super) fn finish_alone(run: &mut Run, plan: &Arc<Plan>) -> Result<Report, Error> {
    let manifest = run.settings.latest().cloned().unwrap_or_default();
    let (deputy, _) = Deputy::new(plan, &run.settings, Arc::new(SystemClock), manifest)?;
    Publishers::publish_rest(deputy.press.clone(), &run.settings.stop, &mut run.stragglers)?;
    deputy.close()
}

fn take_part(
    run: &mut Run,
    member: &Member,
    first: &Line,
    opening: Opening,
    tell: Sender<News>,
    news: &Receiver<News>,
) -> Result<Report, Error> {
    let session = member.session(&opening);
    let (pipes, plan) = (member.connect(&session, &tell)?, member.lay_out(&run.plan, &opening)?);
    let (deputy, heirs) = Deputy::new(&plan, &run.settings, Arc::new(SystemClock), opening.manifest)?;
    _ = first.send(&Word::Ready(heirs));
    run.observer.note_attempt(&deputy.press.launch, Some(session), &deputy.manifest.counts);
    let team = Team::start(&deputy.press.launch, pipes, tell.clone())?;
    let publishers = Publishers::new(deputy.press.clone(), tell);
    let mut follow = Follow { deputy, team, publishers, news, first, peers: &member.peers };
    let obeyed = guarded(|| follow.obey(run));
    follow.team.dismiss();
    let obeyed = obeyed.and_then(|()| follow.wind_down(run));
    follow.publishers.stop(&mut run.stragglers);
    obeyed.and(follow.team.join())?;
    follow.deputy.close()
}

impl Follow<'_> {
    /// Until the last checkpoint.
    fn obey(&mut self, run: &Run) -> Result<(), Error> {
        let (mut has_asked_to_stop, mut has_pressed) = (false, false);
        loop {
            match self.news.recv_timeout(POLL).ok().transpose()? {
                Some(Event::Signal(signal)) => {
                    if let Signal::EpochEnded(cuts) = &signal {
                        self.deputy.secure(cuts)?;
                        self.say(Word::Published(self.deputy.published()));
                    }
                    self.say(Word::Signal(signal));
                }
                Some(Event::Order(Order::Command(command))) => {
                    if command == Command::Start {
                        run.observer.note_phase(Phase::Running);
                    }
                    self.team.command(command);
                }
                Some(Event::Order(Order::Committed { manifest, is_last })) => {
                    self.deputy.on_commit(*manifest)?;
                    self.publishers.nudge()?;
                    if is_last {
                        return Ok(());
                    }
                    has_pressed = false;
                }
                Some(Event::Order(Order::Dissolved(why))) => {
                    return Err(Error::new(Regroup(format!("process 0 reports: {why}"))));
                }
                Some(Event::Lost(process, why) | Event::Severed(process, why)) => {
                    return Err(self.peers.lost(process, &why));
                }
                _ => {}
            }
            if run.settings.stop.is_requested() && !std::mem::replace(&mut has_asked_to_stop, true) {
                self.say(Word::Stop);
            }
            if self.deputy.press.launch.has_staged_much() && !std::mem::replace(&mut has_pressed, true) {
                self.say(Word::Pressed);
            }
        }
    }

    fn wind_down(&self, run: &Run) -> Result<(), Error> {
        self.publishers.wait(
            self.news,
            || !self.deputy.manifest.finished || run.settings.stop.is_requested(),
            drop,
        )?;
        self.say(Word::Published(self.deputy.published()));
        self.say(Word::Done);
        Ok(())
    }

    fn say(&self, word: Word) {
        _ = self.first.send(&word);
    }
}
