//! Makes the call for one record, with its retries and its timeout.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;

use super::executor::sleep;
use crate::api::function::{AsyncFunction, Calls};
use crate::error::Result;
use crate::time::WallClock;

pub(super) struct CallOutcome<T> {
    pub(super) results: Result<Vec<T>>,
    pub(super) retries: u32,
    pub(super) timed_out: bool,
}

pub(super) async fn call<F: AsyncFunction>(
    function: &F,
    record: &F::In,
    calls: Calls,
    clock: &Arc<dyn WallClock>,
) -> CallOutcome<F::Out> {
    let (mut retries, overdue) = (0, AtomicBool::new(false));
    let answer = {
        let mut attempts = pin!(async {
            loop {
                let attempt = function.invoke(record).await;
                if retries == calls.retries || !function.should_retry(&attempt) {
                    return Some(attempt.or_else(|error| function.give_up(record, error)));
                }
                drop(attempt);
                sleep(clock, calls.delay_after(retries)).await;
                if overdue.load(Relaxed) {
                    return None;
                }
                retries += 1;
            }
        });
        let mut deadline = pin!(sleep(clock, calls.timeout));
        // An answer that is there by the time the deadline is noticed still counts.
        poll_fn(|cx| {
            overdue.store(deadline.as_mut().poll(cx).is_ready(), Relaxed);
            match attempts.as_mut().poll(cx) {
                Poll::Pending if overdue.load(Relaxed) => Poll::Ready(None),
                progress => progress,
            }
        })
        .await
    };
    let timed_out = answer.is_none();
    CallOutcome { results: answer.unwrap_or_else(|| function.timeout(record)), retries, timed_out }
}
