//! Runs cases in another process, where a panic that is caught, an abort, a hang and a huge allocation all show.

use std::ops::Range;
use std::process::{Command, exit};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

/// Set for the child, to the case that it starts at.
const FIRST_CASE: &str = "TIDEWATCH_FIRST_CASE";
const BEGUN: &str = "\nbegun ";
const ACCEPTED: &str = "\naccepted\n";
/// With the threads' stacks. Linux enforces it.
const MEMORY_BYTES: u64 = 128 << 20;
const HUNG_AFTER: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Tally {
    /// The cases for which `is_accepted` returned true.
    pub accepted: usize,
    pub faults: Vec<String>,
}

/// `test` is the name of the caller, which the child runs again up to this call.
pub fn run(
    test: &str,
    mut cases: Range<u64>,
    describe: impl Fn(u64) -> String,
    is_accepted: impl Fn(u64) -> bool,
) -> Tally {
    if let Ok(first) = std::env::var(FIRST_CASE) {
        run_as_child(first.parse().unwrap()..cases.end, is_accepted);
    }
    let mut tally = Tally::default();
    while !cases.is_empty() {
        // A child that dies leaves its files.
        let folder = tempfile::tempdir().unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", test, "--nocapture"])
            .env(FIRST_CASE, cases.start.to_string())
            .env("TMPDIR", folder.path())
            .envs([("TOKIO_WORKER_THREADS", "1"), ("RUST_BACKTRACE", "0")])
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&child.stderr);
        let last = log.rsplit_once(BEGUN).and_then(|(_, last)| last.split_once('\n'));
        let (case, last_words) = last.unwrap_or_else(|| panic!("the child began no case: {log}"));
        let case: u64 = case.parse().unwrap();
        tally.accepted += log.matches(ACCEPTED).count();
        if !child.status.success() {
            tally.faults.push(format!("{}\n{}: {}", describe(case), child.status, last_words.trim()));
        }
        cases.start = case + 1;
    }
    tally
}

fn run_as_child(cases: Range<u64>, is_accepted: impl Fn(u64) -> bool) -> ! {
    for (resource, limit) in [(Resource::Data, MEMORY_BYTES), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }).unwrap();
    }
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        exit(1);
    }));
    let (beat, beats) = channel();
    std::thread::spawn(move || {
        loop {
            assert_ne!(beats.recv_timeout(HUNG_AFTER), Err(RecvTimeoutError::Timeout), "it hangs");
        }
    });
    for case in cases {
        eprintln!("{BEGUN}{case}");
        beat.send(()).unwrap();
        if is_accepted(case) {
            eprint!("{ACCEPTED}");
        }
    }
    exit(0)
}
