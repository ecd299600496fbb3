//! The `services/run hold` process, which runs a private server and takes commands for it, a line each. It removes the
//! server when its standard input closes, which happens even if the test is killed.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Stdio};

use crate::program::services_run;

pub(crate) struct Supervisor {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Supervisor {
    /// Starts a server of this kind, such as `kafka`. Returns once it is ready, with the folder of its files.
    pub(crate) fn spawn(kind: &str) -> (Self, PathBuf) {
        let mut child = services_run()
            .args(["hold", kind])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // In its own process group, it survives to clean up if the test's whole group is killed.
            .process_group(0)
            .spawn()
            .expect("can't run services/run");
        let replies = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut supervisor = Self { child, replies };
        let folder = supervisor.read_reply("start").into();
        (supervisor, folder)
    }

    /// Sends a command such as `kill` or `start`, and waits until it has been carried out.
    pub(crate) fn send_command(&mut self, command: &str) {
        // If the process has ended, the write fails, and the missing reply reports that.
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{command}");
        self.read_reply(command);
    }

    fn read_reply(&mut self, command: &str) -> String {
        let line = (&mut self.replies).lines().next().and_then(Result::ok);
        line.unwrap_or_else(|| {
            panic!("could not {command} the private server: standard error has the reason")
        })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // `wait` first closes the process's standard input, which makes it remove the server and exit.
        let _ = self.child.wait();
    }
}
