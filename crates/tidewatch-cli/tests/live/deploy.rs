//! The commands of the systemd unit, run as systemd would run them.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tidewatch_services::free_address;

use crate::http::metrics;
use crate::running::Running;
use crate::support::{BINARY, Sandbox};

const UNIT: &str = include_str!("../../../../deploy/tidewatch.service");

#[test]
fn the_unit_serves_its_page_only_with_a_token_that_other_users_can_not_read() {
    let job_file = r#"
        state = "state"
        source.beats = { input = "in", key = "id", time = "at", follow = true }
        silence.fleet = { within = "1h" }
        output.file = { to = "out" }
    "#;
    let (sandbox, page) = (Sandbox::new().with("job.toml", job_file).with("in", ""), free_address());
    let command = |setting: &str| {
        let line = UNIT.lines().find_map(|line| line.strip_prefix(setting)).unwrap().replace("$$", "$");
        let line =
            line.replace(" --index \"$INDEX\"", "").replace("8080", &page).replace("/etc/tidewatch/", "");
        let words = shlex::split(&line.replace("/usr/local/bin/tidewatch", BINARY)).unwrap();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(sandbox.path(""));
        command.env("STATE_DIRECTORY", sandbox.path("")).env_remove("TIDEWATCH_UI_TOKEN");
        command
    };
    assert!(!command("ExecStart=").output().unwrap().status.success());
    assert!(command("ExecStartPre=").status().unwrap().success());
    assert_eq!(sandbox.path("ui-token").metadata().unwrap().permissions().mode() & 0o077, 0);
    let mut job = Running::spawn(&sandbox, command("ExecStart="));
    job.await_notice("The page is at");
    assert!(metrics(&page, "").contains(" 401 "));
    assert!(metrics(&page, sandbox.read("ui-token").trim()).contains("tidewatch_running"));
}
