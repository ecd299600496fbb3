//! Finds and runs other programs.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

pub(crate) fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

pub(crate) fn services_run() -> Command {
    Command::new(repository().join("services/run"))
}

/// Runs `command` with `input` on its standard input, and returns its standard output. Panics if it fails.
pub(crate) fn output(command: &mut Command, input: &str) -> String {
    // Messages leave out the command's environment, which may hold a password.
    let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("can't run {name}: {error}"));
    let mut stdin = child.stdin.take().expect("it is piped");
    let output = thread::scope(|scope| {
        // A failed write is ignored: if the child stops reading, its exit status says why.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().expect("it is our child")
    });
    assert!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("the output is UTF-8")
}
