//! `/api/cases`: a list that the program supplies, with the answers shared among viewers so that they can't slow the job.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use hyper::StatusCode;

/// An answer is given again for this many times as long as it took. One question then takes at most a tenth of a core.
const REUSE_FACTOR: u32 = 9;
const MOST_ANSWERS: usize = 8;

/// Why a list of cases can't be given. Each has a sentence for the viewer.
#[derive(Clone, Debug)]
pub enum NoCases {
    /// A parameter of the request is wrong.
    WrongQuery(String),
    /// The job has no list, or none yet.
    Unavailable(String),
    /// The list can't be read.
    Failed(String),
}

type Answer = Result<String, NoCases>;
type List = dyn Fn(&[(String, String)]) -> Answer + Send + Sync;

pub(crate) struct Cases {
    list: Box<List>,
    /// Each query string with its answer, and until when that is reused. The lock also lets only one list be read at a time.
    answers: Mutex<VecDeque<(String, Answer, Instant)>>,
}

impl Cases {
    pub(crate) fn new(list: Box<List>) -> Self {
        Self { list, answers: Mutex::default() }
    }

    /// The JSON, or a status with its sentence.
    pub(crate) fn answer(&self, query: &str) -> Result<String, (StatusCode, String)> {
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        let began = Instant::now();
        answers.retain(|(.., until)| began < *until);
        let known = answers.iter().find(|known| known.0 == query).map(|known| known.1.clone());
        let answer = known.unwrap_or_else(|| {
            let answer = (self.list)(&Vec::from_iter(form_urlencoded::parse(query.as_bytes()).into_owned()));
            answers.truncate(MOST_ANSWERS - 1);
            answers.push_front((
                query.to_owned(),
                answer.clone(),
                Instant::now() + began.elapsed() * REUSE_FACTOR,
            ));
            answer
        });
        answer.map_err(|refusal| match refusal {
            NoCases::WrongQuery(why) => (StatusCode::BAD_REQUEST, why),
            NoCases::Unavailable(why) => (StatusCode::CONFLICT, why),
            NoCases::Failed(why) => (StatusCode::INTERNAL_SERVER_ERROR, why),
        })
    }
}
