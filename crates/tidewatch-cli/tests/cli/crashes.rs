//! The real binary under `kill -9` and a full disk.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{BINARY, SHOP_RULE, Sandbox, shop, sorted_lines};

const KILLS: usize = 200;

#[test]
fn under_two_hundred_kills_with_changing_workers_the_file_has_exactly_the_undisturbed_lines() {
    let sandbox = Sandbox::new().with("in", shop(150_000));
    let rule = format!("deadline in {SHOP_RULE} --within 30m");
    let began = Instant::now();
    let undisturbed = sandbox.run(&rule);
    let (mut longest_life, expected) = (began.elapsed(), sorted_lines(&undisturbed.stdout));
    let summary =
        |stderr: &str| stderr.rsplit_once(" s: ").unwrap().1.replace(", counting its earlier runs", "");

    let mut seed = 1_u64;
    let mut below = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % bound
    };
    let (mut kills, mut kills_with_output, mut round) = (0, 0, 0);
    while kills < KILLS {
        round += 1;
        let (output, mut seen) = (format!("out{round}"), Vec::new());
        let finished = loop {
            let (workers, memory) = (1 + below(4), ["16M", "1G"][below(2) as usize]);
            let options = format!(
                "--state state{round} --checkpoint-every 10ms --output {output} --workers {workers} --memory {memory}"
            );
            let mut child = sandbox.command(&format!("{rule} {options}")).spawn().unwrap();
            if kills < KILLS {
                std::thread::sleep(Duration::from_micros(below(longest_life.as_micros() as u64)));
                child.kill().unwrap();
            }
            let ended = child.wait_with_output().unwrap();
            let now = std::fs::read(sandbox.path(&output)).unwrap_or_default();
            assert!(now.starts_with(&seen), "something that a reader had seen was taken back");
            // Lives are kept about as long as it takes to get anywhere, which depends on the disk.
            longest_life = longest_life.mul_f64(if now.len() > seen.len() { 0.95 } else { 1.05 });
            seen = now;
            if ended.status.code().is_some() {
                break ended;
            }
            (kills, kills_with_output) = (kills + 1, kills_with_output + usize::from(!seen.is_empty()));
        };
        let stderr = String::from_utf8(finished.stderr).unwrap();
        assert_eq!(
            (finished.status.code(), summary(&stderr)),
            (Some(3), summary(&undisturbed.stderr)),
            "{stderr}"
        );
        assert!(sorted_lines(&sandbox.read(&output)) == expected, "round {round} differs");
        std::fs::remove_file(sandbox.path(&output)).unwrap();
    }
    println!("{kills} kills in {round} runs to the end, {kills_with_output} of them after output had begun");
    assert!(kills_with_output > KILLS / 4);
}

#[test]
fn a_write_that_fails_for_lack_of_room_stops_the_job_and_it_resumes_when_there_is_room() {
    let sandbox = Sandbox::new().with("in", shop(60_000));
    let rule = format!("deadline in {SHOP_RULE} --within 30m");
    let args = format!("{rule} --state state --checkpoint-every 10ms --output out");
    // A limit on file size fails writes part of the way through, as a full disk does, and needs no privileges.
    for blocks in [1, 100, 10_000] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {args}");
        let run = Command::new("sh")
            .args(["-c", &script, BINARY])
            .current_dir(sandbox.path(""))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert_eq!(run.status.code(), Some(1));
        assert!(String::from_utf8(run.stderr).unwrap().contains("File too large"));
    }
    assert_eq!(sandbox.run(&args).status, 3);
    assert!(sorted_lines(&sandbox.read("out")) == sorted_lines(&sandbox.run(&rule).stdout));
}

#[test]
fn spilled_state_is_cleaned_up_and_so_is_what_a_killed_run_left() {
    let sandbox = Sandbox::new().with("in", shop(150_000)).with("tmp/.keep", "");
    let spill_folders = || {
        std::fs::read_dir(sandbox.path("tmp"))
            .unwrap()
            .filter(|it| it.as_ref().unwrap().path().join("in-use").exists())
            .count()
    };
    let rule = format!("deadline in {SHOP_RULE} --within 30d");
    let mut command = sandbox.command(&format!("{rule} --memory 16M --only timed_out,open"));
    let mut killed = command.env("TMPDIR", sandbox.path("tmp")).spawn().unwrap();
    crate::support::eventually(|| spill_folders() == 1);
    killed.kill().unwrap();
    killed.wait().unwrap();
    let spilled = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 1);
    assert!(
        sorted_lines(&spilled) == sorted_lines(&sandbox.run(&format!("{rule} --only timed_out,open")).stdout)
    );
}
