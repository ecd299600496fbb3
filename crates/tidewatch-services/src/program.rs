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

/// Returns what `command` prints when given `input`.
pub(crate) fn output(command: &mut Command, input: &str) -> String {
    // Not the whole command, whose environment may hold a password.
    let name = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("can't run {name}: {error}"));
    let mut stdin = child.stdin.take().expect("it is piped");
    let output = thread::scope(|scope| {
        // If it stops reading, its status says why.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().expect("it is our child")
    });
    assert!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("the output is UTF-8")
}
