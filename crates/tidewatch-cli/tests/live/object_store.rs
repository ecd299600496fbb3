//! One process with its state in S3.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use tidewatch_services::S3;

use crate::broker::now_ms;
use crate::http::read_request;
use crate::running::{RULE, Running, event, pause_ms};
use crate::support::{SHOP_RULE, Sandbox, eventually, shop, sorted_lines};

fn start<'a>(sandbox: &'a Sandbox, s3: &S3, args: &str) -> Running<'a> {
    let mut command = sandbox.command(args);
    s3.configure(command.env("TMPDIR", sandbox.path("")));
    Running::spawn(sandbox, command)
}

/// Its status, and all that it wrote.
fn ask(sandbox: &Sandbox, s3: &S3, args: &str) -> (i32, String) {
    let mut command = sandbox.command(args);
    s3.configure(&mut command);
    let ended = command.output().unwrap();
    (ended.status.code().unwrap(), String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap())
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_that_spills_goes_on_from_s3_after_kills_and_from_a_savepoint_there() {
    let (sandbox, s3) = (Sandbox::new().with("in.csv", shop(150_000)), S3::private());
    let rule = format!("deadline in.csv {SHOP_RULE} --within 10h");
    let (expected, state, saved) = (sandbox.run(&rule).stdout, s3.url("a/state"), s3.url("a/saved"));
    let job = format!("{rule} --memory 16M --checkpoint-every 50ms --output out");
    let written = || sandbox.path("out").metadata().map_or(0, |it| it.len() as usize);
    for share in [10, 5] {
        let _killed = start(&sandbox, &s3, &format!("{job} --state {state}"));
        eventually(|| written() > expected.len() / share);
    }
    let (status, said) = ask(&sandbox, &s3, &format!("inspect {state} --verify"));
    assert_eq!(status, 0, "{said}");
    assert_eq!(ask(&sandbox, &s3, &format!("savepoint {state} {saved}")).0, 0);
    let (status, said) =
        ask(&sandbox, &s3, &format!("{job} --state {} --from-savepoint {saved}", s3.url("b")));
    assert_eq!(status, 3, "{said}");
    assert!(sorted_lines(&sandbox.read("out")) == sorted_lines(&expected));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_second_process_is_refused_while_the_first_runs_and_shuts_it_out_once_it_is_frozen() {
    let (sandbox, s3) =
        (Sandbox::new().with("in", event("open", "create", now_ms() - 60_000) + "\n"), S3::private());
    let (state, job) = (
        s3.url("state"),
        format!("deadline in --follow {RULE} --within 1h --checkpoint-every 100ms --verbose"),
    );
    let mut old = start(&sandbox, &s3, &format!("{job} --state {state}"));
    old.until(|_| {
        ask(&sandbox, &s3, &format!("explain open --state {state}")).1.contains("It is not due yet")
    });
    let (status, said) = ask(&sandbox, &s3, &format!("{job} --state {state}"));
    assert!(status == 1 && said.contains("is in use by another process"), "{said}");

    let (status, said) = ask(&sandbox, &s3, &format!("{job} --state s3://missing/state"));
    assert!(
        status == 1 && said.contains("NoSuchBucket: make the bucket first") && !said.contains('<'),
        "{said}"
    );

    old.signal(Signal::STOP);
    // A request may still be on its way.
    pause_ms(500);
    let mut new = start(&sandbox, &s3, &format!("{job} --state {state}"));
    new.await_notice("took a checkpoint");
    old.signal(Signal::CONT);
    // An idle job takes no checkpoint, and so doesn't notice at once.
    let records = sandbox.read("in") + &event("open", "create", now_ms()) + "\n";
    std::fs::write(sandbox.path("in"), records).unwrap();
    assert_eq!(old.await_status(), 1);
    assert!(old.notices().contains("another process has taken over the state"), "{}", old.notices());
    new.stop();
    assert!(ask(&sandbox, &s3, &format!("inspect {state}")).1.contains("1 key of"));
}

/// Passes requests on to the server, and notes their first lines. It refuses to delete any file if it is given a `code`.
fn relay(s3: &S3, code: Option<&'static str>) -> (String, Arc<Mutex<Vec<String>>>) {
    let (listener, server, requests) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), s3.address(), Arc::new(Mutex::new(Vec::new())));
    let (endpoint, noted) = (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&requests));
    let serve = move |mut socket: TcpStream| {
        let (head, body) = read_request(&socket)?;
        noted.lock().unwrap().push(head.lines().next()?.to_owned());
        if let Some(code) = code.filter(|_| head.contains("?delete")) {
            let key = str::from_utf8(&body).ok()?.split_once("<Key>")?.1.split_once('<')?.0;
            let error = format!("<Error><Key>{key}</Key><Code>{code}</Code><Message>No.</Message></Error>");
            return write!(
                socket,
                "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n<DeleteResult>{error}</DeleteResult>"
            )
            .ok();
        }
        let mut upstream = TcpStream::connect(&server).ok()?;
        upstream
            .write_all(&[head.replacen("\r\n", "\r\nConnection: close\r\n", 1).as_bytes(), &body].concat())
            .ok()?;
        std::io::copy(&mut upstream, &mut socket).ok().map(drop)
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|socket| _ = serve(socket)));
    (endpoint, requests)
}

fn start_through<'a>(sandbox: &'a Sandbox, s3: &S3, endpoint: &str, state: &str) -> Running<'a> {
    let job = format!(
        "deadline in --follow {RULE} --within 1h --max-delay 0s --checkpoint-every 100ms --output out"
    );
    let mut command = sandbox.command(&format!("{job} --state {}", s3.url(state)));
    s3.configure(command.env("TMPDIR", sandbox.path("")));
    command.env("AWS_ENDPOINT_URL", endpoint);
    Running::spawn(sandbox, command)
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_file_that_may_not_be_deleted_ends_the_job_and_a_busy_server_does_not() {
    let (sandbox, s3) = (Sandbox::new().with("in", event("a", "create", now_ms()) + "\n"), S3::private());
    let mut job = start_through(&sandbox, &s3, &relay(&s3, Some("AccessDenied")).0, "denied");
    // An idle job takes no checkpoint, and so deletes none.
    let send_until = |job: &mut Running, notice| {
        job.until(|job| {
            crate::following::append(&sandbox, "in", &(event("a", "create", now_ms()) + "\n"));
            job.notices().contains(notice)
        });
    };
    send_until(&mut job, "answers AccessDenied when asked to delete");
    assert_eq!(job.await_status(), 1);
    std::fs::write(sandbox.path("out"), "").unwrap();
    send_until(
        &mut start_through(&sandbox, &s3, &relay(&s3, Some("SlowDown")).0, "busy"),
        "waiting to go on",
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_idle_job_leaves_the_server_alone_and_is_still_explained_and_listed_and_wakes_for_a_record() {
    let (sandbox, s3) = (Sandbox::new().with("in", event("a", "create", now_ms()) + "\n"), S3::private());
    let (endpoint, requests) = relay(&s3, None);
    let mut job = start_through(&sandbox, &s3, &endpoint, "state");
    job.await_notice("Watching");
    // For longer than a status is usually good for.
    let mut last_change = (0, std::time::Instant::now());
    job.until(|_| {
        let count = requests.lock().unwrap().len();
        last_change = if count == last_change.0 { last_change } else { (count, std::time::Instant::now()) };
        count > 0 && last_change.1.elapsed().as_secs() >= 6
    });
    let (_, said) = ask(&sandbox, &s3, &format!("explain a --state {}", s3.url("state")));
    assert!(said.contains("It is not due yet") && !said.contains("not running"), "{said}");
    let (status, said) = ask(&sandbox, &s3, &format!("cases --state {} --format csv", s3.url("state")));
    assert!(status == 0 && said.contains("\n,a,open,") && !said.contains("not running"), "{said}");
    let records = sandbox.read("in") + &event("a", "pay", now_ms()) + "\n";
    std::fs::write(sandbox.path("in"), records).unwrap();
    job.until(|_| std::fs::read_to_string(sandbox.path("out")).is_ok_and(|out| out.contains("completed")));
}

/// Answers a listing with an empty one, and any other request with success.
fn server_that_ignores_conditions() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            let mut request = BufReader::new(&socket).lines().map_while(Result::ok);
            let head = Vec::from_iter(request.by_ref().take_while(|line| !line.is_empty()));
            let body = if head[0].starts_with("GET") {
                "<ListBucketResult></ListBucketResult>"
            } else {
                request.next().map_or("", |_| "")
            };
            write!(
                socket,
                "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    format!("http://{address}")
}

#[test]
fn a_store_without_conditional_writes_or_credentials_is_refused() {
    let sandbox = Sandbox::new().with("in.csv", shop(5));
    let said = |state: &str, keys: &[&str]| {
        let mut command =
            sandbox.command(&format!("deadline in.csv {SHOP_RULE} --within 1m --state {state}"));
        // Were it to look for the machine's own credentials, it would ask this server too.
        let server = server_that_ignores_conditions();
        command.env_clear().env("AWS_ENDPOINT_URL", &server).env("AWS_METADATA_ENDPOINT", &server);
        let ended = command.envs(keys.iter().map(|name| (name, "dummy"))).output().unwrap();
        assert_eq!(ended.status.code(), Some(1));
        String::from_utf8(ended.stderr).unwrap()
    };
    let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
    assert!(said("s3://bucket/state", &[]).contains("needs credentials"));
    assert!(said("s3://bucket/state", &keys).contains("the server ignores If-None-Match"));
    assert!(said("s3:/bucket/state", &keys).contains("has two slashes"));
    assert!(said("gs://bucket/state", &keys).contains("not at gs://"));
    assert!(!said("s3://key:hunter2@bucket/state", &keys).contains("hunter2"));
}
