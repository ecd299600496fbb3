//! The process that keeps a private server. It removes the server when its input closes, which
//! happens even if the test is killed.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use crate::program::services_run;

pub(crate) struct Holder {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Holder {
    /// Returns once the server is ready, with the folder that holds it.
    pub(crate) fn spawn(kind: &str) -> (Self, PathBuf) {
        let mut child = services_run()
            .args(["hold", kind])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // So that it is there to clean up if the test's whole group is killed.
            .process_group(0)
            .spawn()
            .expect("can't run services/run");
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut holder = Self { child, answers };
        let folder = holder.answer("start").into();
        (holder, folder)
    }

    pub(crate) fn order(&mut self, verb: &str) {
        // If it has ended, the missing answer reports that.
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{verb}");
        self.answer(verb);
    }

    fn answer(&mut self, verb: &str) -> String {
        let line = (&mut self.answers).lines().next().and_then(Result::ok);
        line.unwrap_or_else(|| panic!("could not {verb} the private server: standard error has the reason"))
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.child.wait();
    }
}
