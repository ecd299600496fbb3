//! What is sent, and what is sent again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::{hash::MessageDigest, pkey::PKey, sign::Signer};
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::Secret;
use tidewatch::{Job, Stop};
use tidewatch_webhook::WebhookSink;

use crate::receiver::{CLOSE, HANG, OK, Receiver};
use crate::{local, post, run, sink};

#[test]
fn records_are_posted_in_order_and_signed_on_one_connection() {
    let receiver = Receiver::start(|number| if number == 1 { "202 Accepted" } else { OK });
    assert_eq!(post(50, sink(local(receiver.port)).with_id_in_body()), [""; 0]);
    assert_eq!(BTreeSet::from_iter(receiver.ids()).len(), 50);
    for (number, request) in receiver.requests().iter().enumerate() {
        let (headers, body) = (&request.headers, &request.body);
        let (id, stamp) = (&headers["webhook-id"], &headers["webhook-timestamp"]);
        assert_eq!((&*request.line, request.connection), ("POST /hush?token=hush HTTP/1.1", 0));
        assert_eq!(*body, format!(r#"{{"n":{number},"id":"{id}"}}"#));
        assert_eq!(
            [&headers["authorization"], &headers["content-type"]],
            ["Bearer hush", "application/json"]
        );
        assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - stamp.parse::<u64>().unwrap() < 60);
        let key = PKey::hmac(b"hush").unwrap();
        let mut hmac = Signer::new(MessageDigest::sha256(), &key).unwrap();
        let signature = hmac.sign_oneshot_to_vec(format!("{id}.{stamp}.{body}").as_bytes()).unwrap();
        assert_eq!(headers["webhook-signature"], format!("v1,{}", BASE64_STANDARD.encode(signature)));
    }
}

#[test]
fn only_the_failed_record_is_sent_again() {
    let receiver = Receiver::start(|number| if (1..4).contains(&number) { "500 hush" } else { OK });
    let notices = post(3, sink(local(receiver.port)));
    assert_eq!(receiver.numbers(), [0, 1, 1, 1, 1, 2]);
    assert_eq!(BTreeSet::from_iter(&receiver.ids()[1..5]).len(), 1);
    let [failing, back] = &notices[..] else { panic!("{notices:?}") };
    assert!(failing.contains("500 Internal Server Error") && back.contains("is back"), "{notices:?}");
    let requests = receiver.requests();
    assert!(requests[4].at - requests[3].at >= Duration::from_secs(1));
    assert_ne!(requests[1].headers["webhook-timestamp"], requests[4].headers["webhook-timestamp"]);
}

#[test]
fn an_outage_is_waited_out() {
    for (answer, reason) in [
        ("200 OK\r\n\r\n{\"errcode\":130101,\"errmsg\":\"send too fast\"}", "send too fast"),
        ("hush", "not valid HTTP"),
        (HANG, "no answer within 1s"),
        (CLOSE, "is failing"),
    ] {
        let receiver = Receiver::start(move |number| if number == 1 { answer } else { OK });
        let notices = post(3, sink(local(receiver.port).with_timeout(Duration::from_secs(1))));
        assert_eq!(receiver.numbers(), [0, 1, 1, 2]);
        assert!(notices[0].contains(reason), "{notices:?}");
    }
}

#[test]
fn retry_after_is_honoured() {
    let receiver = Receiver::start(|number| if number == 0 { "429 Slow\r\nRetry-After: 2" } else { OK });
    post(1, sink(local(receiver.port).with_timeout(Duration::MAX)));
    let requests = receiver.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
}

#[test]
fn a_stop_ends_the_wait_and_the_next_run_uses_the_same_ids() {
    let (state, is_mended) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let mended = Arc::clone(&is_mended);
    let receiver =
        Receiver::start(
            move |number| {
                if number < 2 || mended.load(SeqCst) { OK } else { "503 Away\r\nRetry-After: 3000" }
            },
        );
    let job = || Job::new().with_checkpoints(Checkpoints::open(state.path()).unwrap());
    let (stop, began) = (Stop::new(), Instant::now());
    let (outcome, _) =
        run(job().with_stop(stop.clone()), 5, sink(local(receiver.port)), move || stop.request());
    assert!(outcome.unwrap().was_stopped() && began.elapsed() < Duration::from_secs(20));
    assert_eq!(receiver.numbers(), [0, 1, 2]);

    is_mended.store(true, SeqCst);
    run(job(), 5, sink(local(receiver.port)), || ()).0.unwrap();
    assert_eq!(receiver.numbers(), [0, 1, 2, 2, 3, 4]);
    assert_eq!(BTreeSet::from_iter(receiver.ids()).len(), 5);
    assert_eq!(BTreeSet::from_iter(receiver.ids().into_iter().zip(receiver.numbers())).len(), 5);
}

#[test]
fn an_id_needs_an_object_to_go_in() {
    let receiver = Receiver::start(|_| OK);
    let list = WebhookSink::new(local(receiver.port), |_: &u32, body: &mut Vec<u8>| {
        body.extend(b"[]");
        Ok(())
    });
    let error = run(Job::new(), 1, list.with_id_in_body(), || ()).0.unwrap_err();
    assert!(error.to_string().contains("JSON object") && receiver.requests().is_empty());
}

#[test]
fn keys_are_in_flight_together_and_each_is_in_order_through_failures() {
    const KEYS: u32 = 40;
    let (busy, most) =
        (Arc::new(Vec::from_iter((0..KEYS).map(|_| AtomicBool::new(false)))), Arc::new(AtomicUsize::new(0)));
    let (seen_most, has_failed) = (Arc::clone(&most), AtomicBool::new(false));
    let receiver = Receiver::by_record(move |number| {
        let of_key = &busy[(number % KEYS) as usize];
        if of_key.swap(true, SeqCst) {
            return "400 Two of one key";
        }
        seen_most.fetch_max(busy.iter().filter(|it| it.load(SeqCst)).count(), SeqCst);
        std::thread::sleep(Duration::from_millis(50));
        of_key.store(false, SeqCst);
        if number == 100 && !has_failed.swap(true, SeqCst) { "503 Away" } else { OK }
    });
    post(400, sink(local(receiver.port)).with_key(|number| (number % KEYS).to_string()));
    assert!(most.load(SeqCst) > 4, "{most:?}");
    let mut numbers = receiver.numbers();
    numbers.sort_by_key(|number| number % KEYS);
    let mut expected = Vec::from_iter((0..400).chain([100]));
    expected.sort_by_key(|&number| (number % KEYS, number));
    assert_eq!(numbers, expected);
}

#[test]
fn a_secret_that_standard_webhooks_would_misread_gets_a_notice() {
    let receiver = Receiver::start(|_| OK);
    let notices = post(1, sink(local(receiver.port).with_signature(Secret::new("hush")).unwrap()));
    assert!(notices.len() == 1 && notices[0].contains("whsec_"), "{notices:?}");
}
