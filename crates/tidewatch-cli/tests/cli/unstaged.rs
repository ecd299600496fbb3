//! A finite job's output file, which is written ahead of its checkpoints, after each way in which a crash can leave it.

use std::io::Write;
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;

use crate::support::{SHOP_RULE, Sandbox, eventually, shop, sorted_lines};

fn command(more: &str) -> String {
    format!("deadline in {SHOP_RULE} --state state --output out {more}")
}

/// Starts the job, and kills it once the file has grown. Its only checkpoint is the one at its start.
fn kill_after_output(sandbox: &Sandbox, workers: usize) {
    let length = || sandbox.path("out").metadata().map_or(0, |it| it.len());
    let (before, options) = (length(), format!("--within 30m --checkpoint-every 1h --workers {workers}"));
    let mut child = sandbox.command(&command(&options)).spawn().unwrap();
    eventually(|| length() > before + 600_000);
    child.kill().unwrap();
    child.wait().unwrap();
}

/// A killed job, and the lines of an undisturbed one.
fn killed() -> (Sandbox, String) {
    let sandbox = Sandbox::new().with("in", shop(60_000));
    let expected = sandbox.run(&format!("deadline in {SHOP_RULE} --within 30m")).stdout;
    kill_after_output(&sandbox, 2);
    assert!(sandbox.read("out").len() < expected.len(), "it was not written ahead of the job's end");
    (sandbox, expected)
}

#[track_caller]
fn finish(sandbox: &Sandbox) -> String {
    let run = sandbox.run(&command("--within 30m --checkpoint-every 20ms --workers 3"));
    assert_eq!(run.status, 3, "{}", run.stderr);
    sandbox.read("out")
}

#[test]
fn lines_ahead_of_the_checkpoint_are_left_out_after_two_kills_and_a_torn_one_is_completed() {
    let (sandbox, expected) = killed();
    let first = sandbox.read("out");
    let sandbox = sandbox.with("out", &first[..=first.rfind('\n').unwrap()]);
    kill_after_output(&sandbox, 1);
    let second = sandbox.read("out");
    let torn = &second[..second.rfind(r#""time""#).unwrap()];
    let whole = finish(&sandbox.with("out", torn));
    assert!(whole.starts_with(torn) && sorted_lines(&whole) == sorted_lines(&expected));
}

#[test]
fn what_follows_the_zeros_of_a_power_cut_is_written_again() {
    let (sandbox, expected) = killed();
    let mut text = sandbox.read("out").into_bytes();
    let length = text.len();
    text[length - 9000..length - 4000].fill(0);
    let whole = finish(&sandbox.with("out", &text));
    assert!(whole.as_bytes().starts_with(&text[..length - 9000]));
    assert!(sorted_lines(&whole) == sorted_lines(&expected));
}

#[test]
fn another_limit_or_a_missing_file_is_refused_and_a_rotated_file_is_read() {
    let (sandbox, expected) = killed();
    let written = sandbox.read("out");
    sandbox
        .run(&command("--within 15m"))
        .assert_stopped(2, "That run had --within 1800s and --remember 3600s on in");
    assert!(sandbox.read("out") == written);
    std::fs::remove_file(sandbox.path("out")).unwrap();
    sandbox.run(&command("--within 30m")).assert_stopped(2, "lacks the lines that were written to it");

    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(written.as_bytes()).unwrap();
    let rest = finish(&sandbox.with("out.1.gz", packed.finish().unwrap()));
    let both = written[..=written.rfind('\n').unwrap()].to_owned() + &rest;
    assert!(sorted_lines(&both) == sorted_lines(&expected));
}

#[test]
fn a_file_that_is_renamed_while_the_job_runs_shares_the_lines_with_the_new_one() {
    let sandbox = Sandbox::new().with("in", shop(60_000));
    let child = sandbox.command(&command("--within 30m --workers 2")).spawn().unwrap();
    eventually(|| sandbox.path("out").metadata().is_ok_and(|it| it.len() > 600_000));
    std::fs::rename(sandbox.path("out"), sandbox.path("out.1")).unwrap();
    let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(stderr.contains("has been rotated") && stderr.contains("Done in"), "{stderr}");
    let expected = sandbox.run(&format!("deadline in {SHOP_RULE} --within 30m")).stdout;
    assert!(sorted_lines(&(sandbox.read("out.1") + &sandbox.read("out"))) == sorted_lines(&expected));
}

#[test]
fn a_line_that_the_job_does_not_produce_again_fails_it() {
    let (sandbox, _) = killed();
    let text = sandbox.read("out");
    let sandbox = sandbox.with("out", text[..=text.rfind('\n').unwrap()].to_owned() + "foreign\n");
    sandbox.run(&command("--within 30m")).assert_stopped(1, "1 line from before a crash");
}

#[test]
fn a_rotated_file_is_read_in_its_plain_form_while_its_compressed_one_is_unfinished() {
    let (sandbox, expected) = killed();
    let written = sandbox.read("out");
    std::fs::rename(sandbox.path("out"), sandbox.path("out.1")).unwrap();
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(written.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let rest = finish(&sandbox.with("out.1.gz", &packed[..packed.len() * 3 / 4]));
    let both = written[..=written.rfind('\n').unwrap()].to_owned() + &rest;
    assert!(sorted_lines(&both) == sorted_lines(&expected));
}

#[test]
fn a_csv_file_that_is_rotated_with_only_its_header_is_begun_again() {
    let sandbox = Sandbox::new().with("in", shop(60_000));
    let rule = format!("deadline in {SHOP_RULE} --within 30m --only open --keep type");
    let job = format!("{rule} --state state --output out.csv --workers 1");
    let child = sandbox.command(&job).spawn().unwrap();
    eventually(|| sandbox.path("out.csv").metadata().is_ok_and(|it| it.len() > 0));
    std::fs::rename(sandbox.path("out.csv"), sandbox.path("out.csv.1")).unwrap();
    let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(stderr.contains("Done in"), "{stderr}");
    sandbox.run(&format!("{rule} --output whole.csv"));
    let (old, new) = (sandbox.read("out.csv.1"), sandbox.read("out.csv"));
    let both = old + new.split_once('\n').unwrap().1;
    assert!(sorted_lines(&both) == sorted_lines(&sandbox.read("whole.csv")));
}

#[test]
fn an_older_copy_is_not_taken_for_the_rotated_file_and_a_damaged_one_ends_the_job() {
    let (sandbox, expected) = killed();
    let written = sandbox.read("out");
    std::fs::remove_file(sandbox.path("out")).unwrap();
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(written.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let sandbox = sandbox.with("out.1.gz", &packed[..packed.len() * 3 / 4]);
    sandbox.run(&command("--within 30m")).assert_stopped(1, "its rotated file can't be read");

    let sandbox = sandbox.with("out.bak", &written[..written.len() * 3 / 4]).with("out.1.gz", packed);
    let newest = std::fs::File::open(sandbox.path("out.1.gz")).unwrap();
    newest.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    let both = written[..=written.rfind('\n').unwrap()].to_owned() + &finish(&sandbox);
    assert!(sorted_lines(&both) == sorted_lines(&expected));
}
