//! A job that goes on while a test writes to its input.

use std::fs::File;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::Sandbox;

pub const RULE: &str = "--key id --time at --start type=create --end type=pay";

pub fn event(id: impl std::fmt::Display, kind: &str, at_ms: i64) -> String {
    format!(r#"{{"id":"{id}","type":"{kind}","at":{at_ms}}}"#)
}

pub fn pause_ms(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

/// `outcome key` and the flags that are set, for each line, sorted.
pub fn brief(lines: &[Value]) -> Vec<String> {
    let brief = |line: &Value| {
        let flags = ["quiet", "late", "in_time"].into_iter().filter(|flag| line[flag] == true);
        Vec::from_iter(
            [line["outcome"].as_str().unwrap(), line["key"].as_str().unwrap_or("-")].into_iter().chain(flags),
        )
        .join(" ")
    };
    let mut briefs: Vec<_> = lines.iter().map(brief).collect();
    briefs.sort();
    briefs
}

pub fn parse_lines(text: &str) -> Vec<Value> {
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Killed when it is dropped.
pub struct Running<'a> {
    pub child: Child,
    sandbox: &'a Sandbox,
    name: String,
}

impl<'a> Running<'a> {
    pub fn spawn(sandbox: &'a Sandbox, mut command: Command) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!(".run{}", STARTED.fetch_add(1, Relaxed));
        let [stdout, stderr] =
            ["out", "err"].map(|end| File::create(sandbox.path(&format!("{name}.{end}"))).unwrap());
        Self { child: command.stdout(stdout).stderr(stderr).spawn().unwrap(), sandbox, name }
    }

    /// Returns once it knows where its input starts.
    pub fn start(sandbox: &'a Sandbox, args: &str) -> Self {
        let mut job = Self::spawn(sandbox, sandbox.command(args));
        job.await_notice("Watching");
        job
    }

    pub fn notices(&self) -> String {
        self.sandbox.read(&format!("{}.err", self.name))
    }

    pub fn lines(&self) -> Vec<Value> {
        parse_lines(&self.sandbox.read(&format!("{}.out", self.name)))
    }

    /// The limit only turns a hang into a failure.
    #[track_caller]
    pub fn until(&mut self, mut holds: impl FnMut(&Self) -> bool) {
        let began = Instant::now();
        loop {
            let has_ended = self.child.try_wait().unwrap().is_some();
            if holds(self) {
                return;
            }
            assert!(
                !has_ended && began.elapsed().as_secs() < 120,
                "it never happened: {}{:?}",
                self.notices(),
                brief(&self.lines())
            );
            pause_ms(50);
        }
    }

    #[track_caller]
    pub fn await_notice(&mut self, words: &str) {
        self.until(|job| job.notices().contains(words));
    }

    #[track_caller]
    pub fn await_lines(&mut self, count: usize) -> Vec<String> {
        self.until(|job| job.lines().len() >= count);
        brief(&self.lines())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn await_status(&mut self) -> i32 {
        crate::support::eventually(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code().unwrap()
    }

    /// Returns all its lines.
    #[track_caller]
    pub fn stop(&mut self) -> Vec<String> {
        // The handler is installed just after the notice, and before the first checkpoint.
        pause_ms(300);
        self.signal(Signal::TERM);
        assert_eq!(self.await_status(), 0, "{}", self.notices());
        brief(&self.lines())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
