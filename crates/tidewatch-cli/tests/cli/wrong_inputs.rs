//! A file or an option that is meant for something else gets a message that says so.

use crate::inputs::gzip;
use crate::support::{ORDERS, RULE, Sandbox};
use crate::workbooks::saved;

const JOB: &str = "[source.s]\ninput = 'in'\nkey = 'order_id'\ntime = 'at'\n[output.lines]\nto = '-'\n";

#[test]
fn an_option_of_the_other_subcommand_is_named_as_such() {
    let sandbox = Sandbox::new().with("in", ORDERS);
    for (command, says) in [
        (
            "deadline in --where type=pay",
            "--where is an option of `tidewatch silence`, and not of `deadline`",
        ),
        ("deadline in --where=type=pay", "put the test in --start"),
        ("estimate deadline in --remind 1h", "give --warn"),
        ("silence in --start type=pay", "give --where"),
        ("silence in --repeat", "--repeat is an option of `tidewatch deadline`"),
        ("deadline in --only silent", "`silent` is an outcome of `tidewatch silence`"),
        ("run job.toml --within 1h", "a setting in that file"),
        ("in", "`in` is a file, and a subcommand must come before it"),
        ("deadline in --witin 1h", "'--within'"),
    ] {
        sandbox.run(command).assert_stopped(2, says);
    }
}

#[test]
fn so_is_a_setting_of_the_other_rule() {
    for (rule, says) in [
        ("[deadline.d]\nwhere = 'a=b'", "`where` is a setting of a [silence.NAME] table"),
        ("[silence.s]\nend = 'a=b'", "`end` is a setting of a [deadline.NAME] table"),
    ] {
        Sandbox::new().with("job.toml", format!("{JOB}{rule}")).run("run job.toml").assert_stopped(2, says);
    }
}

#[test]
fn a_binary_file_that_is_followed_is_not_taken_for_text() {
    for (content, says) in [
        (saved("null.avro"), "it is an Avro file"),
        (saved("snappy.avro"), "it is an Avro file"),
        (gzip(saved("null.avro")), "it is an Avro file"),
        (saved("pandas.parquet"), "it is a Parquet file"),
        (saved("orders.xlsx"), "it is a workbook"),
        (saved("orders.xls"), "it is a workbook"),
    ] {
        for input in ["in", "-"] {
            let run = Sandbox::new()
                .with("in", &content)
                .pipe(&content, &format!("deadline {input} --follow {RULE}"));
            assert!(
                run.status != 0 && run.stdout.is_empty() && run.stderr.contains(says),
                "{says}: {}",
                run.stderr
            );
        }
    }
}

#[test]
fn text_that_holds_no_records_is_named() {
    for (content, says) in [
        (JOB, "it is a job file"),
        (
            "--\n-- Dump of shop\n--\n\nSET client_encoding = 'UTF8';\nCOPY orders FROM stdin;\n",
            "it is an SQL dump",
        ),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "it is a Git LFS pointer"),
    ] {
        for rule in ["", RULE] {
            Sandbox::new().with("in", content).run(&format!("deadline in {rule}")).assert_stopped(2, says);
        }
    }
    for content in [ORDERS.into(), saved("null.avro")] {
        Sandbox::new().with("in", content).run("run in").assert_stopped(2, "in is no job file");
    }
}

#[test]
fn a_table_whose_header_begins_like_sql_is_read() {
    let table = "SET ID;created;closed\na;2026-03-01 10:00;2026-03-01 11:10\nb;2026-03-01 10:00;\n";
    let rule = "--key 'SET ID' --start-time created --end-time closed --within 1h --only timed_out";
    assert_eq!(Sandbox::new().with("in", table).run(&format!("deadline in {rule}")).outcomes().len(), 2);
}
