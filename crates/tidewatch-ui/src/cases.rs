//! `/api/cases`: a list that the program supplies. Viewers share its answers, and one thread at most reads it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use hyper::StatusCode;

/// An answer is given again for this many times as long as it took. One question then takes at most a tenth of a core.
const REUSE_FACTOR: u32 = 9;
const MOST_ANSWERS: usize = 8;
/// Each request that waits holds one of the server's few threads, which the health checks need too.
const MOST_REQUESTS: usize = 4;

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
    /// Each request holds a clone while it waits or is answered.
    requests: Arc<()>,
}

impl Cases {
    pub(crate) fn new(list: Box<List>) -> Self {
        Self { list, answers: Mutex::default(), requests: Arc::default() }
    }

    /// The JSON, or a status with its sentence.
    pub(crate) fn answer(&self, query: &str) -> Result<String, (StatusCode, String)> {
        let admitted = Arc::clone(&self.requests);
        if Arc::strong_count(&admitted) > MOST_REQUESTS + 1 {
            let why = "The job is busy with other lists of cases. Ask again in a moment.";
            return Err((StatusCode::SERVICE_UNAVAILABLE, why.to_owned()));
        }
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn requests_beyond_a_few_are_refused_and_do_not_wait() {
        let (gate, (send, answers)) = (Arc::new(Mutex::new(())), channel());
        let (closed, awaited) = (gate.lock().unwrap(), Arc::clone(&gate));
        let cases = Cases::new(Box::new(move |_| Ok(format!("{:?}", *awaited.lock().unwrap()))));
        std::thread::scope(|scope| {
            for query in 0..MOST_REQUESTS + 3 {
                let (cases, send) = (&cases, send.clone());
                scope.spawn(move || send.send(cases.answer(&query.to_string()).map_err(|it| it.0)));
            }
            assert!(answers.iter().take(3).all(|answer| answer == Err(StatusCode::SERVICE_UNAVAILABLE)));
            drop(closed);
        });
        assert!(cases.answer("").is_ok());
    }
}
