//! Runs a shell script on a pseudo-terminal, since the product shows a person other things than it writes to a pipe.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use pty_process::blocking::Pty;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{BINARY, Sandbox};

/// A shell that has `tidewatch` on its path, and stops at the first command that fails.
pub fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let folder = Path::new(BINARY).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-e", "-o", "pipefail", "-c", script]).current_dir(sandbox.path(""));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell.env("HOME", sandbox.path(".home")).env_remove("XDG_STATE_HOME");
    shell.env("NO_COLOR", "1").env("PAGER", "cat");
    shell
}

/// Whether `holds` comes true in time.
pub fn comes_true(holds: impl FnMut() -> bool) -> bool {
    tidewatch_services::within_patience(Duration::from_millis(50), holds)
}

/// Where standard error goes.
pub enum Errors {
    Shown,
    To(File),
}

/// Its processes are killed when it is dropped.
pub struct Terminal {
    child: Child,
    pty: Arc<Pty>,
    screen: Arc<Mutex<Vec<u8>>>,
    copier: Option<JoinHandle<()>>,
}

impl Terminal {
    pub fn open(shell: &Command, errors: Errors) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(pty_process::Size::new(24, 120)).unwrap();
        let command = pty_process::blocking::Command::new(shell.get_program())
            .args(shell.get_args())
            .current_dir(shell.get_current_dir().unwrap());
        let command = shell.get_envs().fold(command, |command, (name, value)| match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        });
        let command = match errors {
            Errors::Shown => command,
            Errors::To(file) => command.stderr(file),
        };
        let (child, pty, screen) =
            (command.spawn(pts).unwrap(), Arc::new(pty), Arc::<Mutex<Vec<u8>>>::default());
        let (from, to) = (Arc::clone(&pty), Arc::clone(&screen));
        let copier = std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            // Linux reports the terminal's closing as an error.
            while let Ok(bytes @ 1..) = (&*from).read(&mut chunk) {
                to.lock().unwrap().extend(&chunk[..bytes]);
            }
        });
        Self { child, pty, screen, copier: Some(copier) }
    }

    /// All that it has shown so far.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).replace("^C", "")
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn press_ctrl_c(&self) {
        (&*self.pty).write_all(b"\x03").unwrap();
    }

    /// Waits for the script's end. Returns its exit status and all that it has shown.
    pub fn finish(mut self) -> (Option<i32>, String) {
        assert!(comes_true(|| self.has_ended()), "it never ended:\n{}", self.screen());
        self.copier.take().unwrap().join().unwrap();
        (self.child.wait().unwrap().code(), self.screen())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if !self.has_ended() {
            _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            _ = self.child.wait();
        }
    }
}
