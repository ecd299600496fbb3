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

fn screen(input: &str, args: &str) -> String {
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
fn the_summary_shows_the_share_in_time_and_what_each_limit_would_pass() {
    let screen = screen(ORDERS, &format!("deadline - {RULE}"));
    assert!(screen.contains("Completed in time: 3 of 5 cases (60.0%)"), "{screen}");
    let rows = screen.lines().skip_while(|row| !row.contains("TOOK UP TO")).skip(1);
    let rows =
        Vec::from_iter(rows.map(|row| Vec::from_iter(row.replace('█', "").split_whitespace()).join(" ")));
    let passed = [
        "15s 1 20.0%",
        "30s 0 20.0%",
        "1m 0 20.0%",
        "2m 0 20.0%",
        "5m 1 40.0%",
        "10m 0 40.0%",
        "15m 1 60.0%",
    ];
    assert_eq!(rows, [&passed[..], &["20m 0 60.0%", "30m 0 60.0%", "45m 1 80.0%"]].concat());
}

#[test]
fn control_characters_in_a_key_are_spelled_out_in_every_form() {
    let input = "id,at\n\x1b[2J\u{9b}2J\x7f\u{202e},1772359200\n";
    for options in
        ["", "--key id --time at --within 1m --format csv", "--key id --time at --within 1m --format json"]
    {
        let screen = screen(input, &format!("silence - {options}"));
        assert!(
            screen.contains(r"\u001b[2J\u009b2J\u007f\u202e")
                && !screen.contains(['\u{9b}', '\x7f', '\u{202e}']),
            "{screen}"
        );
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
