//! `listen://`: records over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tidewatch_services::{free_address, newest_checkpoint};

use crate::broker::now_ms;
use crate::running::{RULE, Running, brief, event, parse_lines, pause_ms};
use crate::shop::{Dice, OPTIONS, StopOnDrop, closing_time, essence, run_shop};
use crate::support::Sandbox;

/// The status and the whole answer. `None` if none came. `head` is the method, the path and any headers.
pub fn try_request(address: &str, head: &str, body: &[u8]) -> Option<(u16, String)> {
    let (line, headers) = head.split_once('\n').unwrap_or((head, ""));
    let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
    let headers = String::from_iter(headers.lines().map(|header| format!("{header}\r\n")));
    let head = format!(
        "{line} HTTP/1.1\r\n{host}Connection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    let (mut socket, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    socket.write_all(&[head.as_bytes(), body].concat()).ok()?;
    socket.read_to_string(&mut answer).ok()?;
    Some((answer.get(9..12)?.parse().unwrap(), answer))
}

#[track_caller]
pub fn assert_answer(address: &str, head: &str, body: impl AsRef<[u8]>, status: u16, says: &str) {
    let answer = try_request(address, head, body.as_ref()).expect("no answer came");
    assert!(answer.0 == status && answer.1.contains(says), "{head}: {}", answer.1);
}

fn listening<'a>(sandbox: &'a Sandbox, rule: &str) -> (Running<'a>, String) {
    let job = Running::start(sandbox, &rule.replacen(' ', " listen://127.0.0.1:0 --state state ", 1));
    let notices = job.notices();
    let address = notices.split("listen://").nth(1).unwrap().lines().next().unwrap().trim_end_matches('.');
    (job, address.to_owned())
}

#[test]
fn an_object_an_array_and_lines_all_count_and_a_repeated_key_counts_once_even_after_a_kill() {
    let (sandbox, at) = (Sandbox::new().with("out", ""), now_ms());
    let rule = format!("deadline {RULE} --within 2s --max-delay 1s --grace 1s --output out");
    let (job, address) = listening(&sandbox, &rule);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|id| event(id, "create", at));
    let paid = [event("a", "pay", at + 1), event("b", "pay", at + 1)];
    let all = format!("\u{feff}[\r\n  {a},\r\n  {b},\r\n  {},\r\n {}]", paid[0], paid[1]);
    assert_answer(&address, "POST /\nIdempotency-Key: 1", &all, 200, "");
    assert_answer(&address, "POST /", format!("{c}\r\n\r\n{d}"), 200, "");
    assert_answer(&address, "POST /?from=till", "[]", 200, "");
    assert_answer(&address, "POST /\nIdempotency-Key: 1", &all, 200, "idempotent-replayed: true");
    drop(job);

    let (mut job, address) = listening(&sandbox, &rule);
    assert_answer(&address, "POST /\nIdempotency-Key: 1", &all, 200, "idempotent-replayed: true");
    assert_answer(&address, "POST /\nIdempotency-Key: 1", event("c", "pay", at + 1), 422, "another body");
    job.until(|_| sandbox.read("out").lines().count() >= 4);
    job.stop();
    let outcomes = brief(&parse_lines(&sandbox.read("out")));
    assert_eq!(outcomes, ["completed a", "completed b", "timed_out c quiet", "timed_out d quiet"]);
}

#[test]
fn a_bad_request_counts_for_nothing_but_the_ends_in_it_prevent_a_false_timeout() {
    let (sandbox, at) = (Sandbox::new(), now_ms());
    let (mut job, address) = listening(&sandbox, &format!("deadline {RULE} --within 3s --max-delay 1s"));
    let starts = ["unpaid", "given up", "sent again"].map(|id| event(id, "create", at));
    assert_answer(&address, "POST /", starts.join("\n"), 200, "");
    let good =
        [event("new", "create", at), event("given up", "pay", at + 1), event("sent again", "pay", at + 1)];
    let with_bad =
        format!(r#"[{}, {{"id":"x","type":"pay","at":"soon"}}, {{"type":"pay"}}]"#, good.join(","));
    assert_answer(&address, "POST /\nIdempotency-Key: 1", with_bad, 400, "record 4: ");
    assert_answer(&address, "POST /\nIdempotency-Key: 1", &good[2], 200, "");
    assert_answer(&address, "POST /", format!("[{},", good[0]), 400, "not JSON: EOF while parsing");
    assert_answer(&address, "POST /", "", 400, "the body is empty");
    let outcomes = [
        "completed sent again",
        "rejected -",
        "rejected x",
        "timed_out unpaid quiet",
        "undecided given up quiet",
    ];
    job.await_lines(outcomes.len());
    assert_eq!(job.stop(), outcomes);
}

#[test]
fn the_ends_in_broken_json_are_found_and_a_wrapped_batch_is_not_taken_for_one_skipped_record() {
    let sandbox = Sandbox::new();
    let rule = "deadline --key id --start type=create --end type=pay --within 3s --max-delay 0s";
    let (mut job, address) = listening(&sandbox, rule);
    let starts = ["a", "b", "c", "d"].map(|id| format!(r#"{{"id":"{id}","type":"create"}}"#));
    assert_answer(&address, "POST /", starts.concat(), 200, "");
    assert_answer(&address, "POST /", r#"[{"id":"a","type":"pay"},]"#, 400, "trailing comma");
    assert_answer(
        &address,
        "POST /",
        r#"[{"id": oops}, {"id":"b","type":"pay"}, {"id":"c","type":"pay","no"#,
        400,
        "not JSON",
    );
    assert_answer(
        &address,
        "POST /",
        r#"{"orders":[{"id":"d","type":"pay"}]}"#,
        400,
        "in the array `orders`",
    );
    assert_answer(
        &address,
        "POST /",
        r#"{"id":"d","type":"view","past":[{"id":"d","type":"pay"}]}"#,
        200,
        "",
    );
    let outcomes = job.await_lines(6);
    assert_eq!(
        outcomes[2..],
        ["timed_out d quiet", "undecided a quiet", "undecided b quiet", "undecided c quiet"]
    );
    assert!(job.lines()[0]["reason"].as_str().unwrap().contains("trailing comma"));
}

#[test]
fn an_end_that_was_refused_and_then_taken_hides_no_later_timeout() {
    let (sandbox, at) = (Sandbox::new(), now_ms());
    let (mut job, address) =
        listening(&sandbox, &format!("deadline {RULE} --repeat --within 1s --max-delay 3s"));
    let case = event("a", "create", at) + &event("a", "pay", at + 1);
    (0..3)
        .for_each(|_| assert_answer(&address, "POST /", case.clone() + r#"{"type":"pay"}"#, 400, "record 3"));
    assert_answer(&address, "POST /", case + &event("a", "create", at + 2), 200, "");
    assert_eq!(
        job.await_lines(5),
        ["completed a", "rejected -", "rejected -", "rejected -", "timed_out a quiet"]
    );
}

#[test]
fn an_end_that_is_sent_again_after_an_overload_is_in_time() {
    let sandbox = Sandbox::new();
    let rule =
        "deadline --key id --start type=create --end type=pay --within 2s --max-delay 0s --max-rate 20";
    let (mut job, address) = listening(&sandbox, rule);
    assert_answer(&address, "POST /", r#"{"id":"paid","type":"create"}"#, 200, "");
    job.until(|_| (0..30).any(|_| try_request(&address, "GET /", b"").unwrap().0 == 429));
    for _ in 0..3 {
        pause_ms(1_100);
        assert_answer(&address, "POST /", r#"{"id":"other","type":"view"}"#, 200, "");
    }
    assert_answer(&address, "POST /", r#"{"id":"paid","type":"pay"}"#, 200, "");
    job.stop();
    let (mut job, _) = listening(&sandbox, &format!("{rule} --grace 0s"));
    assert_eq!(job.await_lines(1), ["completed paid"]);
}

#[test]
fn a_cron_job_pings_and_is_silent_when_it_does_not() {
    let sandbox = Sandbox::new();
    let (mut job, address) = listening(&sandbox, "silence --key key --within 1s --max-delay 0s");
    assert_answer(&address, "GET /ping/db%20%22backup%22/", "", 200, "no-store");
    assert_eq!(job.await_lines(1), ["silent db \"backup\" quiet"]);
    assert_eq!(job.lines()[0]["event"], serde_json::json!({ "key": "db \"backup\"" }));
    assert_answer(&address, "POST /ping/db%20%22backup%22?took=3", "its log", 200, "");
    assert_eq!(job.await_lines(2)[0], "recovered db \"backup\"");
}

#[test]
fn an_end_that_is_sent_again_after_the_job_was_down_is_in_time() {
    let sandbox = Sandbox::new().with("out", "");
    let rule = "deadline --key id --start type=create --end type=pay --within 4s --max-delay 0s --grace 3s --output out";
    let (mut job, address) = listening(&sandbox, rule);
    assert_answer(
        &address,
        "POST /",
        r#"{"id":"paid","type":"create"} {"id":"unpaid","type":"create"}"#,
        200,
        "",
    );
    job.stop();
    pause_ms(5_000);
    let (mut job, address) = listening(&sandbox, rule);
    // Another sender's fresh record must not take time past the deadline.
    assert_answer(&address, "POST /", r#"{"id":"other","type":"view"}"#, 200, "");
    pause_ms(500);
    assert_answer(&address, "POST /", r#"{"id":"paid","type":"pay"}"#, 200, "");
    job.until(|_| sandbox.read("out").lines().count() >= 2);
    assert_eq!(brief(&parse_lines(&sandbox.read("out"))), ["completed paid", "timed_out unpaid quiet"]);
}

#[test]
fn each_limit_and_each_wrong_request_gets_its_own_refusal() {
    let sandbox = Sandbox::new();
    let (mut job, address) =
        listening(&sandbox, "silence --key key --within 1h --max-connections 8 --max-rate 30");
    for (head, status, says) in [
        ("GET /", 405, "allow: POST"),
        ("HEAD /ping/a", 405, "allow: GET, POST"),
        ("POST /orders", 404, "post records to /"),
        ("GET /ping/", 400, "needs a key"),
        ("GET /ping/%FF", 400, "needs a key"),
        ("POST /\nContent-Encoding: gzip", 415, "no Content-Encoding"),
        ("POST /\nOrigin: https://example.com", 403, "needs a token"),
        ("GET /ping/a\nSec-Fetch-Site: cross-site", 403, "needs a token"),
        ("GET /ping/a\nHost: example.com", 403, "needs a token"),
    ] {
        assert_answer(&address, head, "", status, says);
    }
    assert_answer(&address, "POST /", vec![b' '; 9 << 20], 413, "limit of 8 MiB");
    assert_answer(&address, "POST /", "[".repeat(100_000), 400, "not JSON");
    assert_answer(&address, "POST /", b"{\"key\":\"\xff\"}", 400, "not JSON");
    assert_answer(&address, "POST /", "{}".repeat(100_001), 413, "over 100000 records");
    assert_answer(&address, "POST /", "7", 400, "record 1: ");
    job.until(|_| (0..40).any(|_| try_request(&address, "GET /", b"").unwrap().0 == 429));
    job.await_notice("over 30 requests a second. Time waits");
    let _idle = Vec::from_iter((0..8).map(|_| TcpStream::connect(&address).unwrap()));
    job.until(|_| try_request(&address, "GET /", b"").unwrap().1.contains("too many connections"));
}

#[test]
fn a_token_is_asked_for_beyond_loopback_and_then_of_every_sender() {
    let address = free_address();
    let file = |more: &str| {
        format!(
            "[source.jobs]\ninput = 'listen://{address}'\nkey = 'key'\n{more}\n[silence.late]\nwithin = '1h'"
        )
    };
    let sandbox =
        Sandbox::new().with("token", "0123456789abcdef\n").with("job.toml", file("token = '${file:token}'"));
    let sandbox = sandbox.with("open.toml", file("token = '0123456789abcdef'"));
    sandbox
        .run("silence listen://0.0.0.0:0 --within 1h")
        .assert_stopped(2, "a token in TIDEWATCH_LISTEN_TOKEN");
    sandbox.run("run open.toml").assert_stopped(2, "open.toml:4: source jobs: don't write a secret here");
    sandbox.run("silence listen://0 --within 1h --until now").assert_stopped(2, "can't go with listen://");
    let with_login = sandbox.run("silence listen://me:hunter2@127.0.0.1:0 --within 1h");
    assert!(with_login.status == 2 && !with_login.stderr.contains("hunter2"), "{}", with_login.stderr);
    assert!(sandbox.run("check job.toml").stdout.contains("is free; senders need the token"));
    let _job = Running::start(&sandbox, "run job.toml");
    assert_answer(&address, "GET /ping/a", "", 401, "www-authenticate: Bearer");
    assert_answer(&address, "GET /ping/a\nAuthorization: Bearer 0123456789abcdeX", "", 401, "token");
    assert_answer(
        &address,
        "GET /ping/a\nAuthorization: Bearer 0123456789abcdef\nHost: example.com",
        "",
        200,
        "",
    );
    let checked = sandbox.run("check job.toml");
    assert!(checked.status == 0 && checked.stdout.contains("is in use"), "{}", checked.stdout);
    sandbox.run(&format!("silence listen://{address} --within 1h")).assert_stopped(1, "in use");
}

/// The job is its own server, so each kill is one of both. `KILLS=55` runs it at full size.
#[test]
fn under_kills_the_outcomes_are_those_of_the_same_events_in_a_file() {
    let kills = std::env::var("KILLS").map_or(10, |kills| kills.parse().unwrap());
    let (sandbox, address, stop, mut dice) =
        (Sandbox::new().with("out", ""), free_address(), AtomicBool::new(false), Dice::seeded());
    let start = |workers: u64| {
        let live =
            format!("--max-stall 0s --max-delay 1m --grace 0s --checkpoint-every 200ms --workers {workers}");
        let args = format!("deadline listen://{address} {RULE} {OPTIONS} {live} --state state --output out");
        Running::spawn(&sandbox, sandbox.command(&args))
    };
    let (mut requests, mut repeats, seed) = (0, 0, dice.0);
    let send = |event: &str| {
        requests += 1;
        // Every tenth answer is taken to be lost on its way.
        for _ in 0..1 + u32::from(requests % 10 == 0) {
            tidewatch_services::eventually(|| {
                let answer =
                    try_request(&address, &format!("POST /\nIdempotency-Key: {requests}"), event.as_bytes());
                repeats += answer.iter().filter(|it| it.1.contains("idempotent-replayed")).count();
                answer.is_some_and(|it| it.0 == 200)
            });
        }
    };
    let (sent, mut job) = std::thread::scope(|scope| {
        let sender = scope.spawn(|| run_shop(Dice(!seed), &stop, send));
        let _stop = StopOnDrop(&stop);
        for _ in 0..kills {
            let mut job = start(1 + dice.below(3));
            let enough = newest_checkpoint(&sandbox.path("state")) + [0, 2, 3, 5][dice.below(4) as usize];
            job.until(|_| newest_checkpoint(&sandbox.path("state")) >= enough);
            pause_ms(dice.below(300));
            assert_eq!(job.child.try_wait().unwrap(), None, "{}", job.notices());
        }
        assert!(!sandbox.read("out").is_empty(), "no line was written under the kills");
        let mut job = start(2);
        // The last request is sent only once, so the job must be listening by then.
        job.await_notice("Watching");
        stop.store(true, Relaxed);
        (sender.join().unwrap(), job)
    });
    assert_answer(&address, "POST /", closing_time(), 200, "");
    std::fs::write(sandbox.path("events"), sent.join("\n")).unwrap();
    let expected = essence(sandbox.run(&format!("deadline events {RULE} {OPTIONS} --until now")).lines());
    job.until(|_| sandbox.read("out").lines().count() >= expected.len());
    job.stop();
    assert_eq!(essence(parse_lines(&sandbox.read("out"))), expected);
    println!("{} events, {} outcomes, {repeats} repeated requests", sent.len(), expected.len());
    assert!(expected.len() > 100 && repeats >= sent.len() / 10);
}
