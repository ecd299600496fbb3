//! The order in which a partition's backlog is read.

use crate::rig::{Folder, Rig, gzip};

fn lines(times: impl Iterator<Item = usize>) -> String {
    times.map(|time| format!("{time}\n")).collect()
}

fn is_count_to(rows: &[String], end: usize) -> bool {
    rows.iter().map(|row| row.parse::<usize>().unwrap()).eq(0..end)
}

#[test]
fn a_backlog_comes_in_time_order() {
    let folder = Folder::new();
    folder.append("orders.log.2.gz", gzip(lines((0..20_000).step_by(2))));
    folder.append("orders.log.1", lines((20_000..40_000).step_by(2)));
    folder.append("orders.log", lines((40_000..60_000).step_by(2)));
    folder.append("orders-7.log", lines((1..60_000).step_by(2)));
    let mut rig = Rig::new(folder.source(&[""]));
    let mut rows = Vec::new();
    for _ in 0..5 {
        let read = rig.try_step(200, 1).unwrap();
        assert!(read.len() < 5000);
        rows.extend(read.into_iter().map(|row| row.text));
        rig.stop();
    }
    rows.extend(rig.after(200));
    assert!(is_count_to(&rows, 60_000));
}

#[test]
fn a_stray_future_stamp_or_a_reject_does_not_hold_its_file_back() {
    let folder = Folder::new();
    folder.append("log-1", "1\n9999\n3\nreject\n5\n");
    folder.append("log-2", "2\n4\n6\n");
    assert_eq!(Rig::new(folder.source(&[""])).next(), "1 2 9999 3 4 reject 5 6");
}

#[test]
fn thousands_of_files_are_merged_with_few_open() {
    let (folder, files) = (Folder::new(), 2000);
    for file in 0..files {
        folder.append(&format!("{file}.csv"), format!("at\n{}", lines((file..3 * files).step_by(files))));
    }
    let mut rig = Rig::new(folder.source(&[""]));
    assert!(is_count_to(&rig.after(0), 3 * files));
    assert!(folder.open_files() <= 64);
    folder.append("new.csv", "at\n7000\n");
    assert_eq!(rig.after(1000), ["7000"]);
}

#[test]
fn files_that_start_alike_are_different_files() {
    let folder = Folder::new();
    folder.append("a", "at,what\nbanner\n1,same\n2,a\n");
    folder.append("b", "at,what\n");
    let mut rig = Rig::new(folder.source(&[""]));
    assert_eq!(rig.next(), "banner 1,same 2,a");
    folder.append("b", "3,b\n");
    folder.append("c", "at,what\nbanner\n1,same\n");
    assert_eq!(rig.next(), "3,b");
    folder.append("c", "4,c\n");
    assert_eq!(rig.next(), "banner 1,same 4,c");
    ["a", "b", "c"].into_iter().for_each(|name| folder.remove(name));
    (0..3).for_each(|_| drop(rig.after(100_000)));
    rig.stop();
    folder.append("d", "at,what\nbanner\n5\n");
    assert_eq!(rig.next(), "banner 5");
}
