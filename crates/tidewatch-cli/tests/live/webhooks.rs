//! A webhook that refuses lines, and the command that lists and resends them.

use std::io::Write;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tidewatch_services::free_address;

use crate::broker::now_ms;
use crate::http::{metrics, read_request};
use crate::running::{RULE, Running, event};
use crate::support::Sandbox;

/// `answer` gives a line's status and body.
fn receiver(answer: impl Fn(Value) -> (u16, &'static str) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let Some((_, body)) = read_request(&socket) else { continue };
            let (status, body) = answer(serde_json::from_slice(&body).unwrap());
            _ = write!(
                socket,
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    url
}

#[test]
fn a_refused_line_holds_up_no_other_outlasts_a_kill_and_is_resent_by_the_running_job() {
    let (taken, is_mended) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
    let (noted, mended) = (Arc::clone(&taken), Arc::clone(&is_mended));
    let url = receiver(move |line| match line["key"] == "huge" && !mended.load(SeqCst) {
        true => (413, "too large"),
        false => {
            noted.lock().unwrap().push(line);
            (200, "{}")
        }
    });
    let orders = ["before", "huge", "after"].map(|key| event(key, "create", now_ms()) + "\n");
    let (sandbox, page) = (Sandbox::new().with("in", orders.concat()), free_address());
    let args = format!(
        "deadline in --follow {RULE} --within 100ms --max-delay 0s --state state --output {url} --ui {page}"
    );
    let mut job = Running::start(&sandbox, &args);
    job.await_notice("the key `huge`: it answered 413 Payload Too Large, `too large`");
    job.until(|_| metrics(&page, "").contains("tidewatch_refusals_total{operator=\"output\"} 1"));
    job.until(|_| taken.lock().unwrap().len() == 2 && !sandbox.run("refused state").stdout.is_empty());
    drop(job);

    let mut job = Running::start(&sandbox, &args);
    job.until(|_| metrics(&page, "").contains("tidewatch_set_aside_records{operator=\"output\"} 1"));
    let [listed] = &sandbox.run("refused state").lines()[..] else { panic!("not one line") };
    assert_eq!([&listed["key"], &listed["line"]["outcome"]], ["huge", "timed_out"]);
    assert!(sandbox.run("refused state --key other --resend").stderr.contains("No such line"));
    is_mended.store(true, SeqCst);
    assert_eq!(sandbox.run("refused state --key huge --resend").status, 0);
    job.until(|_| sandbox.run("refused state").stdout.is_empty());
    let resent = Vec::from_iter(
        taken.lock().unwrap().iter().filter(|it| it["key"] == "huge").map(|it| it["id"].clone()),
    );
    assert_eq!(resent, [listed["id"].clone()]);
}

#[test]
fn a_finite_job_is_never_simply_done_when_a_line_was_refused() {
    let url = receiver(|line| {
        (200, if line["key"] == "a" { r#"{"errcode":40035,"errmsg":"no msgtype"}"# } else { "{}" })
    });
    let order =
        |key| event(key, "create", 1_700_000_000_000) + "\n" + &event(key, "pay", 1_700_000_001_000) + "\n";
    let sandbox = Sandbox::new().with("one", order("a")).with("two", order("a") + &order("b"));
    for (more, status, says) in [
        ("one", 1, "no msgtype"),
        ("two", 1, "refused 1 record"),
        ("one --state first", 1, "refuses everything"),
        ("two --state second", 3, "set aside in the state: 1 line"),
        ("two --state second", 3, "set aside in the state: 1 line"),
    ] {
        sandbox
            .run(&format!("deadline {more} {RULE} --within 1m --output {url}"))
            .assert_stopped(status, says);
    }
}
