//! Input past a stated limit is refused by name, and input just within it is read.

use std::io::Write;

use crate::inputs::gzip;
use crate::support::{Run, Sandbox};

const RULE: &str = "--key id --time at --within 1m";

fn read(content: impl AsRef<[u8]>) -> Run {
    Sandbox::new().with("in", content).run(&format!("silence in {RULE}"))
}

/// The reason of each line, or nothing if it is no reject.
fn reasons(run: &Run) -> Vec<String> {
    let reason = |line: &str| {
        line.split_once(r#""reason":""#).map_or("", |it| it.1.split('"').next().unwrap()).to_owned()
    };
    let mut reasons = Vec::from_iter(run.stdout.lines().map(reason));
    reasons.sort();
    reasons
}

#[test]
fn a_key_may_have_64_kib() {
    let [longest, over] = [65_536, 65_537].map(|length| "k".repeat(length));
    let run = read(format!("id,at\n{longest},1772359200\n{over},1772359200\n"));
    assert_eq!(reasons(&run), ["", "its key in `id` is longer than the limit of 64 KiB"]);
}

#[test]
fn json_may_be_nested_200_deep() {
    let record =
        |depth| format!(r#"{{"id":1,"at":1772359200,"x":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let too_deep = "it is nested deeper than the limit of 200 levels";
    assert_eq!(reasons(&read(format!("{}\n{}\n", record(200), record(1_000_000)))), ["", too_deep]);
    read(format!("[{}]", record(1_000_000))).assert_stopped(1, too_deep);
    read("[".repeat(1_000_000)).assert_stopped(2, too_deep);
}

#[test]
fn a_row_may_have_65536_columns() {
    let too_wide = "it has more than the limit of 65536 columns";
    for key in ["a", "\"a\""] {
        let row = |columns: usize| format!("{key},1772359200{}\n", ",".repeat(columns - 2));
        assert_eq!(reasons(&read(format!("id,at\n{}{}", row(65_536), row(65_537)))), ["", too_wide]);
    }
    read(format!("id,at{}\n", ",".repeat(100_000))).assert_stopped(2, too_wide);
}

#[test]
fn a_line_that_never_ends_is_given_up_on() {
    for (start, says) in
        [("", "its first line is longer than"), ("id,at\na,", "the record on line 2 is longer than")]
    {
        let sandbox = Sandbox::new();
        let mut child = sandbox.command(&format!("silence - {RULE}")).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(start.as_bytes()).unwrap();
        let megabytes = (0..5_000).take_while(|_| stdin.write_all(&vec![b'x'; 1 << 20]).is_ok()).count();
        drop(stdin);
        let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert!(
            megabytes < 50 && stderr.contains(&format!("{says} the limit of 16 MiB")),
            "{megabytes}: {stderr}"
        );
    }
}

#[test]
fn a_small_file_that_unpacks_to_gigabytes_is_refused() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all((" ".repeat(1 << 20) + "\n").as_bytes()).unwrap();
    let bomb = [gzip("id,at\n"), encoder.finish().unwrap().repeat(4_000)].concat();
    read(bomb).assert_stopped(1, "it unpacks to more than the limit of 250 times its size");
}

#[test]
fn a_key_that_a_spreadsheet_has_rounded_is_not_used() {
    let keys = [
        "1.77236E+12",
        "\"1,77236E+12\"",
        "1E+15",
        "1.7e+018",
        "-1.23457E+11",
        "1.77236E12",
        "#N/A",
        "#1",
        "1e15",
        "1772360000000",
        "12E5",
        "1.2E+AB",
        "A1.5E+12",
    ];
    let run = read(format!("id,at\n{}", keys.map(|key| format!("{key},1772359200\n")).concat()));
    let rounded = reasons(&run).iter().filter(|reason| reason.contains("scientific notation")).count();
    assert_eq!((run.status, rounded, run.outcomes().len()), (3, 6, 6));
}
