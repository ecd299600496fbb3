//! With ten million cases open: how soon `explain` and `cases` answer, and what the page and the metrics cost. Linux only.
//!
//! `cargo bench -p tidewatch-cli --bench observing [-- CASES]`

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant, SystemTime};

const BINARY: &str = env!("CARGO_BIN_EXE_tidewatch");
const RULE: &str = "--key id --time at --start type=create --end type=pay --within 1d --only timed_out";
const QUESTIONS: u64 = 20;
const PAIRS: usize = 9;
const LOAD_A_SECOND: u64 = 100_000;

/// The binary, killed when it is dropped.
struct Monitor {
    child: Child,
    /// Empty if it has no page.
    address: String,
}

impl Monitor {
    fn start(input: &Path, options: &[&str]) -> Self {
        let mut command = Command::new(BINARY);
        command.arg("deadline").arg(input).args(RULE.split(' ')).args(options);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut notices = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let address = match options.contains(&"--ui") {
            true => notices.find_map(|notice| Some(notice.split_once("http://")?.1.to_owned())).unwrap(),
            false => String::new(),
        };
        std::thread::spawn(|| notices.count());
        Self { child, address: address.trim_end_matches(|it: char| !it.is_ascii_digit()).to_owned() }
    }

    fn get(&self, path: &str) -> Option<String> {
        ureq::get(format!("http://{}/{path}", self.address)).call().ok()?.body_mut().read_to_string().ok()
    }

    fn keys(&self) -> u64 {
        let metrics = self.get("metrics").unwrap();
        let line = metrics.lines().find(|line| line.starts_with("tidewatch_keys{"));
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }

    /// Asks what an open page asks, and scrapes the metrics each second, until the job ends. Returns how many had an answer.
    fn watch(&self, has_ended: &AtomicBool) -> usize {
        let mut answers = 0;
        for second in (0..).take_while(|_| !has_ended.load(Ordering::Relaxed)) {
            let paths = &["api/status?after=0", "metrics", "api/cases", "api/upcoming"][..4 - second % 2];
            answers += paths.iter().filter_map(|path| self.get(path)).count();
            sleep(Duration::from_secs(1));
        }
        answers
    }

    /// Waits for its end. Returns the seconds since `began`, and its seconds of CPU.
    fn finish(&self, began: Instant) -> [f64; 2] {
        loop {
            // A process that has not been waited for keeps its figures.
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
            let fields: Vec<&str> = stat.split(' ').collect();
            if fields[2] == "Z" {
                let ticks: f64 = fields[13..15].iter().map(|ticks| ticks.parse::<f64>().unwrap()).sum();
                return [
                    began.elapsed().as_secs_f64(),
                    ticks / rustix::param::clock_ticks_per_second() as f64,
                ];
            }
            sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

/// Events of one kind, a hundred to the millisecond.
fn write_events(file: &File, kind: &str, ids: std::ops::Range<u64>, from_ms: u64) {
    let mut lines = BufWriter::new(file);
    for id in ids.clone() {
        let at = from_ms + (id - ids.start) / 100;
        writeln!(lines, r#"{{"id":"order-{id}","type":"{kind}","at":{at},"amount":{}}}"#, id % 500).unwrap();
    }
    lines.flush().unwrap();
}

fn time_questions(name: &str, cases: u64, how: [&str; 2]) {
    let ask = |question| {
        let (began, key) = (Instant::now(), format!("order-{}", question * (cases / QUESTIONS)));
        let answer = Command::new(BINARY).args(["explain", &key, "--json"]).args(how).output().unwrap();
        let millis = began.elapsed().as_millis();
        let answer: serde_json::Value = serde_json::from_slice(&answer.stdout).unwrap();
        assert_eq!(answer["answer"]["why"], "not_due", "{answer}");
        sleep(Duration::from_millis(230));
        millis
    };
    report(&format!("explain {}, {name}", how[0]), (0..QUESTIONS).map(ask).collect());
}

/// Each question differs from the others, so that the job can't reuse an answer.
fn time_lists(name: &str, cases: u64, how: [&str; 2]) {
    let ask = |options: [&str; 2], rows: usize| {
        let began = Instant::now();
        let answer = Command::new(BINARY).arg("cases").args(how).args(options).output().unwrap();
        let millis = began.elapsed().as_millis();
        assert_eq!(answer.stdout.lines().count(), rows, "{}", String::from_utf8_lossy(&answer.stderr));
        millis
    };
    let pages = (50..60).map(|limit| ask(["--limit", &limit.to_string()], limit));
    report(&format!("cases {}, {name}", how[0]), pages.collect());
    let searches = (1..4).map(|back| ask(["--search", &format!("order-{}\"", cases - back)], 1));
    report(&format!("cases --search {}, {name}", how[0]), searches.collect());
}

fn report(name: &str, mut millis: Vec<u128>) {
    millis.sort_unstable();
    println!("{name}: ms: median {}, most {}", millis[millis.len() / 2], millis[millis.len() - 1]);
}

fn explain_under_load(folder: &Path, cases: u64, memory: &str) {
    let (input, state) =
        (folder.join(format!("live-{memory}.jsonl")), folder.join(format!("state-{memory}")));
    let (file, state) = (File::create(&input).unwrap(), state.to_str().unwrap());
    write_events(&file, "create", 0..cases, now_ms() - cases / 100);
    let monitor = Monitor::start(&input, &["--follow", "--ui", "0", "--state", state, "--memory", memory]);
    while monitor.keys() < cases {
        sleep(Duration::from_secs(1));
    }
    let has_asked = AtomicBool::new(false);
    scope(|scope| {
        scope.spawn(|| {
            let firsts = (cases..).step_by(LOAD_A_SECOND as usize / 100);
            for first in firsts.take_while(|_| !has_asked.load(Ordering::Relaxed)) {
                write_events(&file, "create", first..first + LOAD_A_SECOND / 100, now_ms());
                sleep(Duration::from_millis(10));
            }
        });
        sleep(Duration::from_secs(5));
        for how in [["--ui", &monitor.address], ["--state", state]] {
            time_questions(&format!("--memory {memory}"), cases, how);
        }
        for how in [["--ui", &monitor.address], ["--state", state]] {
            time_lists(&format!("--memory {memory}"), cases, how);
        }
        has_asked.store(true, Ordering::Relaxed);
    });
}

/// The two run side by side, a worker each, because the machine's speed varies by more than what is measured.
fn cost_of_watching(folder: &Path, cases: u64) {
    let input = folder.join("finite.jsonl");
    let (file, from_ms) = (File::create(&input).unwrap(), now_ms() - 3_600_000);
    write_events(&file, "create", 0..cases, from_ms);
    write_events(&file, "pay", 0..cases, from_ms + cases / 100);
    let run = |page: &[&str]| {
        let (began, has_ended) = (Instant::now(), AtomicBool::new(false));
        let state = tempfile::tempdir_in(folder).unwrap();
        let options = ["--workers", "1", "--state", state.path().to_str().unwrap()];
        let mut monitor = Monitor::start(&input, &[&options, page].concat());
        let seconds = scope(|scope| {
            let watching = (!page.is_empty()).then(|| scope.spawn(|| monitor.watch(&has_ended)));
            let seconds = monitor.finish(began);
            has_ended.store(true, Ordering::Relaxed);
            assert!(
                watching.is_none_or(|it| it.join().unwrap() as f64 >= seconds[0]),
                "the page did not answer"
            );
            seconds
        });
        assert!(monitor.child.wait().unwrap().success());
        seconds
    };
    let pair = |_| {
        let (watched, plain) = scope(|scope| {
            let watched = scope.spawn(|| run(&["--ui", "0"]));
            let plain = run(&[]);
            (watched.join().unwrap(), plain)
        });
        println!("seconds and CPU seconds: watched {watched:.2?}, plain {plain:.2?}");
        [0, 1].map(|it| 100.0 * (watched[it] / plain[it] - 1.0))
    };
    let pairs = Vec::from_iter((0..PAIRS).map(pair));
    for (index, name) in ["time", "CPU"].into_iter().enumerate() {
        let mut more = Vec::from_iter(pairs.iter().map(|pair| pair[index]));
        more.sort_by(f64::total_cmp);
        println!(
            "watched takes more {name}: median {:.1}%, from {:.1}% to {:.1}%",
            more[PAIRS / 2],
            more[0],
            more[PAIRS - 1]
        );
    }
}

fn main() {
    let cases = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(10_000_000);
    for memory in ["8G", "1G"] {
        explain_under_load(tempfile::tempdir().unwrap().path(), cases, memory);
    }
    cost_of_watching(tempfile::tempdir().unwrap().path(), cases);
}
