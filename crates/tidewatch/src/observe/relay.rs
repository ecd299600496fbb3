//! Observing a cluster. Process 0 asks the others for their workers' figures and answers, and they ask it for the whole.
//!
//! Each question has a connection of its own, so that none waits behind a checkpoint. They speak JSON, which stored values
//! have been turned into.

use std::io;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::round::{Round, Stage};
use super::{Note, Observer, Status, Turn};
use crate::error::Result;
use crate::net::{Ear, Line, Peers, Purpose};
use crate::reading::Reading;
use crate::task::{Answer, Question};

/// Process 0 is given twice this, since it waits for the others.
const PATIENCE: Duration = Duration::from_millis(1500);

/// One run of a cluster's dataflow.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) peers: Peers,
    /// Random.
    pub(crate) name: String,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    answers: Result<Vec<Answer>, String>,
    /// From process 0.
    whole: Option<Status>,
    /// From the others.
    workers: Vec<WorkerNews>,
    notices: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
struct WorkerNews {
    worker: usize,
    readings: Vec<Reading>,
    times: Vec<(Duration, Duration)>,
    stuck: Option<Turn>,
}

impl Session {
    /// `None` if it doesn't answer. The job itself will notice that.
    fn ask(&self, process: usize, question: &Question) -> Option<Reply> {
        let patience = if process == 0 { 2 * PATIENCE } else { PATIENCE };
        let (line, mut ear) =
            self.peers.dial(process, Purpose::Ask { session: self.name.clone() }, patience).ok()?;
        line.send(question).ok()?;
        serde_json::from_slice(&ear.receive_bytes().ok()?).ok()
    }
}

impl Observer {
    pub(super) fn ask_first_process(&self, session: &Session, question: &Question) -> Result<Vec<Answer>> {
        let (answers, whole) =
            session.ask(0, question).map_or((Ok(Vec::new()), None), |it| (it.answers, it.whole));
        self.board().adopt(whole);
        Ok(answers?)
    }

    pub(super) fn ask_all_processes(&self, stage: &Stage, session: &Session, question: &Question) -> Round {
        thread::scope(|scope| {
            let ask =
                |process| thread::Builder::new().spawn_scoped(scope, move || session.ask(process, question));
            let (asked, mut round) =
                (Vec::from_iter((1..stage.layout.processes).map(ask)), stage.ask(question));
            for (process, reply) in (1..).zip(asked) {
                let Some(reply) = reply.ok().and_then(|asked| asked.join().ok()?) else { continue };
                for WorkerNews { worker, readings, times, stuck } in reply.workers {
                    stage.stations[worker].mirror(readings, times);
                    round.stuck[worker] = stuck;
                }
                self.board().note_notices_of(process, reply.notices);
                match reply.answers {
                    Ok(answers) => round.answers.extend(answers.into_iter().map(Ok)),
                    Err(error) => round.answers.push(Err(error.into())),
                }
            }
            round
        })
    }

    /// Answers another process's question, if that is in this session.
    pub(crate) fn answer_peer(&self, session: &str, line: &Line, mut ear: Ear) -> io::Result<()> {
        let question: Question = ear.receive()?;
        let is_current = |stage: &Stage| stage.session.as_ref().is_some_and(|it| it.name == session);
        let Some(stage) = self.stage().filter(is_current) else { return Ok(()) };
        let reply = if stage.layout.process == 0 {
            // Otherwise each process's figures would take a round of all the others, each second.
            let answers =
                if matches!(question, Question::Readings) { Ok(Vec::new()) } else { self.ask(&question) };
            let answers = answers.map_err(|cause| cause.to_string());
            Reply { answers, whole: Some(self.status()), workers: Vec::new(), notices: Vec::new() }
        } else {
            let Round { answers, stuck } = stage.ask(&question);
            let news = stage.local_stations().map(|(worker, station)| WorkerNews {
                worker,
                readings: station.readings(),
                times: station.timesheet().of_each_node(),
                stuck: stuck[worker].clone(),
            });
            let answers = answers.into_iter().collect::<Result<_>>().map_err(|cause| cause.to_string());
            Reply {
                answers,
                whole: None,
                workers: news.collect(),
                notices: std::mem::take(&mut self.board().untold),
            }
        };
        line.send_bytes(&serde_json::to_vec(&reply)?)
    }
}
