//! Records that a receiver refuses: one, all, or for their credentials.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tidewatch::checkpoint::{Checkpoints, RefusedRecords};
use tidewatch::{Error, Job, Report};

use crate::receiver::{OK, Receiver};
use crate::{local, run, sink};

/// Each record is its own key.
fn post_with_state(state: &Path, count: u32, receiver: &Receiver) -> (Result<Report, Error>, Vec<String>) {
    let job = Job::new().with_checkpoints(Checkpoints::open(state).unwrap());
    run(job, count, sink(local(receiver.port)).with_key(u32::to_string), || ())
}

fn keys_set_aside(state: &Path) -> Vec<String> {
    RefusedRecords::open(state).unwrap().records.into_iter().filter_map(|it| it.key).collect()
}

/// Gives `answer` to the records that `is_refused`, until the flag is set.
fn refusing(answer: &'static str, is_refused: fn(u32) -> bool) -> (Receiver, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let answer = move |number| if is_refused(number) && !mended.load(SeqCst) { answer } else { OK };
    (Receiver::by_record(answer), is_mended)
}

#[test]
fn a_refused_record_is_named_set_aside_and_sent_again_on_request() {
    for (answer, quoted) in [
        ("413 Too Large\r\n\r\nat most 1 kB for hush", "at most 1 kB for ***"),
        ("400 Bad Request", "400"),
        ("404 Not Found", "404"),
        ("302 Found\r\nLocation: /hush/elsewhere", "redirects are not followed"),
        ("200 OK\r\n\r\n{\"errcode\":40035,\"errmsg\":\"no msgtype\"}", "no msgtype"),
    ] {
        let (state, (receiver, is_mended)) =
            (tempfile::tempdir().unwrap(), refusing(answer, |it| it % 3 == 1));
        let (outcome, notices) = post_with_state(state.path(), 6, &receiver);
        outcome.unwrap();
        assert!(notices[0].contains("the key `1`") && notices[0].contains(quoted), "{notices:?}");
        assert_eq!(
            (receiver.numbers().len(), keys_set_aside(state.path())),
            (6, vec!["1".into(), "4".into()])
        );

        RefusedRecords::open(state.path()).unwrap().resend().unwrap();
        post_with_state(state.path(), 6, &receiver).0.unwrap();
        assert_eq!((receiver.numbers().len(), keys_set_aside(state.path()).len()), (8, 2));

        is_mended.store(true, SeqCst);
        let mut refused = RefusedRecords::open(state.path()).unwrap();
        refused.discard().unwrap();
        let first = refused.records.drain(..).next().unwrap();
        refused.records.push(first.clone());
        refused.resend().unwrap();
        for _ in 0..2 {
            post_with_state(state.path(), 6, &receiver).0.unwrap();
        }
        assert_eq!((&receiver.ids()[8..], &*first.text), (&[first.id.clone()][..], r#"{"n":1}"#));
        assert_eq!(keys_set_aside(state.path()), [""; 0]);
    }
}

#[test]
fn a_refusal_of_everything_or_of_the_credentials_ends_the_job_and_loses_nothing() {
    for (answer, count, says) in [
        ("400 Bad Request", 30, "refuses everything"),
        ("400 Bad Request", 1, "refuses everything"),
        ("403 Forbidden", 3, "403"),
        ("401 Unauthorized", 30, "refuses the credentials"),
        ("200 OK\r\n\r\n{\"errcode\":300005}", 3, "refuses the credentials"),
    ] {
        let (state, (receiver, is_mended)) = (tempfile::tempdir().unwrap(), refusing(answer, |_| true));
        for _ in 0..2 {
            let error = post_with_state(state.path(), count, &receiver).0.unwrap_err().to_string();
            assert!(error.contains(says), "{error}");
        }
        let before = receiver.numbers().len();
        is_mended.store(true, SeqCst);
        post_with_state(state.path(), count, &receiver).0.unwrap();
        let mut taken = receiver.numbers().split_off(before);
        taken.sort_unstable();
        assert_eq!((taken, keys_set_aside(state.path())), (Vec::from_iter(0..count), vec![]));
    }
}

#[test]
fn a_job_with_no_state_sends_the_other_records_and_then_fails() {
    let (receiver, _) = refusing("413 Too Large", |it| it == 1);
    let error = run(Job::new(), 3, sink(local(receiver.port)), || ()).0.unwrap_err().to_string();
    assert!(error.contains("refused 1 record") && error.contains("413"), "{error}");
    assert_eq!(receiver.numbers(), [0, 1, 2]);
}
