//! What a person sees, on a real pseudo-terminal.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use pty_process::Size;
use pty_process::blocking::{Command, Pty, open};

use crate::support::{BINARY, ORDERS, RULE};

fn spawn(args: &str) -> (Pty, Child) {
    let (pty, pts) = open().unwrap();
    pty.resize(Size::new(24, 100)).unwrap();
    let command =
        Command::new(BINARY).args(shlex::split(args).unwrap()).env("TERM", "xterm").env("NO_COLOR", "1");
    (pty, command.stdin(Stdio::piped()).spawn(pts).unwrap())
}

/// Reads until `wanted` shows or the terminal closes, which Linux reports as an error.
fn read_until(pty: &mut Pty, wanted: &str) -> String {
    let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
    while !String::from_utf8_lossy(&seen).contains(wanted)
        && let Ok(read @ 1..) = pty.read(&mut buffer)
    {
        seen.extend(&buffer[..read]);
    }
    String::from_utf8_lossy(&seen).replace('\r', "")
}

pub fn screen(input: &str, args: &str) -> String {
    let (mut pty, mut child) = spawn(args);
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let screen = read_until(&mut pty, "\0");
    child.wait().unwrap();
    screen
}

#[test]
fn outcomes_come_as_a_table_that_fits_the_screen() {
    let screen = screen(ORDERS, &format!("deadline - {RULE}"));
    assert!(
        screen.contains("OUTCOME         KEY   TIME (UTC)           DETAIL             RECORD\n"),
        "{screen}"
    );
    let row = screen.lines().find(|row| row.starts_with("completed_late")).unwrap();
    assert!(
        row.starts_with("completed_late  A103  2026-03-01 10:41:30  6m 30s late        {\"order_id\""),
        "{row}"
    );
    assert_eq!(row.chars().count(), 100);
}

#[test]
fn control_characters_never_reach_the_terminal_raw() {
    let input = "id,at\n\x1b]0;x\x07,1772359200\n";
    for time in ["at", "missing"] {
        let screen = screen(
            &input.replace(",at", ",at,\x1b]0;x\x07"),
            &format!("silence - --key id --time {time} --within 1m"),
        );
        assert!(screen.contains(r"\u001b]0;x\u0007") && !screen.contains('\x07'), "{screen}");
    }
}

#[test]
fn a_long_run_shows_its_progress() {
    let (mut pty, mut child) = spawn(&format!("deadline - {RULE}"));
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(ORDERS.as_bytes()).unwrap();
    let read_so_far = format!("Scanning {} B", ORDERS.len());
    assert!(read_until(&mut pty, &read_so_far).contains(&read_so_far));
    drop(stdin);
    assert!(read_until(&mut pty, "\0").contains("3 completed"));
    assert!(child.wait().unwrap().success());
}
