//! Each kind of rotation, with a folder or only the file named, and with the job running or down.

use std::fs::File;
use std::io::Write;

use tidewatch::connector::ReadStatus;

use crate::rig::{Folder, Rig, gzip, zstd};

/// `app.log` has been read up to 2 when `rotate` is called.
fn check(rotate: impl Fn(&Folder), expected: &str) {
    for (name, is_down) in ["", "app.log"].into_iter().flat_map(|name| [(name, false), (name, true)]) {
        let folder = Folder::new();
        folder.append("app.log", "at\n1\n2\n");
        let mut rig = Rig::new(folder.source(&[name]));
        assert_eq!(rig.next(), "1 2");
        if is_down {
            rig.stop();
        }
        rotate(&folder);
        assert_eq!(rig.next(), expected, "following {name:?}, down: {is_down}");
        assert_eq!(rig.status(), ReadStatus::CaughtUp, "following {name:?}, down: {is_down}");
        for millis in [10_000, 100_000, 10_000_000, 200] {
            assert_eq!((rig.after(millis), rig.status()), (vec![], ReadStatus::CaughtUp));
        }
        rig.stop();
        assert_eq!(rig.next(), "");
    }
}

#[test]
fn by_rename() {
    for old in ["app.log.1", "app-2026.log", "before"] {
        let rotate = |folder: &Folder| {
            folder.append("app.log", "3\n");
            folder.rename("app.log", old);
            folder.append("app.log", "at\n4\n");
        };
        check(rotate, "3 4");
    }
}

#[test]
fn by_rename_with_no_new_file_yet() {
    check(|folder| folder.rename("app.log", "app.log.1"), "");
}

#[test]
fn twice_over_with_compression() {
    let rotate = |folder: &Folder| {
        folder.append("app.log", "3\n");
        folder.write("app.log.2.gz", gzip(folder.read("app.log")));
        folder.remove("app.log");
        folder.write("app.log.1.zst", zstd("at\n4\n"));
        folder.append("app.log", "at\n5\n");
    };
    check(rotate, "3 4 5");
}

#[test]
fn by_copy_and_truncation() {
    for (copy, regrown, expected) in [
        ("app.log.1", "", "3"),
        ("app.log.1", "at\n4\n5\n6\n7\n", "3 4 5 6 7"),
        ("app-old.log", "at\n4\n", "3 4"),
    ] {
        let rotate = |folder: &Folder| {
            folder.append("app.log", "3\n");
            folder.copy("app.log", copy);
            folder.write("app.log", regrown);
        };
        check(rotate, expected);
    }
}

#[test]
fn by_a_longer_copy_of_itself() {
    check(|folder| folder.write("app.log", "at\n1\n2\n3\n"), "3");
    let replace = |folder: &Folder| {
        folder.write(".new", "at\n1\n2\n3\n");
        folder.rename(".new", "app.log");
    };
    check(replace, "3");
}

#[test]
fn a_replaced_file_does_not_give_half_of_the_first_record() {
    let folder = Folder::new();
    folder.append("app.log", "1,ha");
    let mut rig = Rig::new(folder.source(&["app.log"]));
    assert_eq!(rig.next(), "");
    folder.write(".new", "1,half\n");
    folder.rename(".new", "app.log");
    assert_eq!(rig.next(), "1,half");
    assert!(rig.after(10_000).is_empty());
}

#[test]
fn twice_to_other_names_or_into_a_folder_below() {
    for [first, second] in
        [["app-1.log", "app-2.log"], ["app-9.log.gz", "app-10.log"], ["old/app.log.2.gz", "old/app.log.1"]]
    {
        let rotate = |folder: &Folder| {
            folder.append("app.log", "3\n");
            folder.append(second, "at\n4\n");
            if first.ends_with(".gz") {
                folder.write(first, gzip(folder.read("app.log")));
                folder.remove("app.log");
            } else {
                folder.rename("app.log", first);
            }
            folder.append("app.log", "at\n5\n");
        };
        check(rotate, "3 4 5");
    }
}

#[test]
fn twice_behind_a_link_as_kubernetes_does() {
    for (name, is_upgraded) in [("containers", false), ("containers/web.log", false), ("containers", true)] {
        let folder = Folder::new();
        folder.append("pods/0.log.20260301-090000", "0\n");
        folder.backdate("pods/0.log.20260301-090000", 60);
        folder.append("pods/0.log", "1\n");
        std::fs::create_dir(folder.path("containers")).unwrap();
        std::os::unix::fs::symlink("../pods/0.log", folder.path("containers/web.log")).unwrap();
        let mut rig = Rig::new(folder.source(&[name]));
        assert_eq!(rig.next(), "1");
        if is_upgraded {
            rig = rig.upgraded(folder.source(&[name]));
        }
        rig.stop();
        folder.write("pods/0.log.20260301-100000.gz", gzip("1\n2\n"));
        folder.write("pods/0.log.20260301-110000", "3\n");
        folder.remove("pods/0.log");
        folder.write("pods/0.log", "4\n");
        assert_eq!(rig.next(), "2 3 4");
        assert_eq!(rig.partitions(&folder), ["containers/web.log"]);
    }
}

#[test]
fn a_renamed_file_is_read_on_and_its_last_line_comes_when_it_stays_still() {
    for old in ["logs/app.log.1", "logs/.old", "elsewhere"] {
        let folder = Folder::new();
        folder.append("logs/app.log", "1\n");
        let mut rig = Rig::new(folder.source(&["logs/app.log"]));
        assert_eq!(rig.next(), "1");
        folder.rename("logs/app.log", old);
        folder.append("logs/app.log", "2\n5,ha");
        assert_eq!(rig.after(20_000), ["2"]);
        folder.append(old, "3\n4,end");
        assert_eq!(rig.after(20_000), ["3"]);
        assert_eq!(rig.after(20_000), ["4,end"]);
    }
}

#[test]
fn a_copy_is_not_read_while_it_is_made_nor_when_it_ends_short() {
    let folder = Folder::new();
    folder.append("app.log", "1\n2\n3\n");
    let mut rig = Rig::new(folder.source(&[""]));
    assert_eq!(rig.next(), "1 2 3");
    for piece in ["1\n", "2", "\n3\n"] {
        folder.append("app.log.1", piece);
        assert_eq!(rig.next(), "");
    }
    folder.append("app.log", "4\n");
    assert_eq!(rig.next(), "4");
    folder.write("app.log", "5\n");
    assert_eq!(rig.next(), "5");
    rig.stop();
    folder.write("app.log.2.gz", gzip(folder.read("app.log.1")));
    folder.remove("app.log.1");
    assert_eq!(rig.next(), "");
}

#[test]
fn a_file_that_is_written_anew_in_place_is_waited_for() {
    let folder = Folder::new();
    folder.append("app.log", "1\n2\n3\n");
    let mut rig = Rig::new(folder.source(&["app.log"]));
    assert_eq!(rig.next(), "1 2 3");
    folder.write("app.log", "1\n2\n");
    assert_eq!(rig.next(), "");
    folder.append("app.log", "3\n4\n");
    assert_eq!(rig.next(), "4");
    folder.write("app.log", "1\n");
    assert_eq!(rig.next(), "");
    assert_eq!(rig.after(10_000), ["1"]);
}

#[test]
fn a_writer_that_keeps_its_offset_after_truncation_leaves_zeros() {
    let folder = Folder::new();
    let mut writer = File::create(folder.path("app.log")).unwrap();
    writer.write_all(b"1\n2\n3\n").unwrap();
    let mut rig = Rig::new(folder.source(&["app.log"]));
    assert_eq!(rig.next(), "1 2 3");
    folder.write("app.log", "");
    writer.write_all(b"4\n").unwrap();
    assert_eq!(rig.next(), "4");
}

#[test]
fn a_half_written_compressed_file_waits_and_is_read_once() {
    let text: String = (0..6000).map(|time| format!("{time},{}\n", "x".repeat(1000))).collect();
    for packed in [gzip(&text), zstd(&text)] {
        let folder = Folder::new();
        let (start, end) = packed.split_at(packed.len() - 3);
        folder.append("old", start);
        let mut rig = Rig::new(folder.source(&[""]));
        assert_eq!(rig.next(), "");
        folder.append("old", end);
        let mut rows = rig.try_step(200, 3).unwrap();
        rig.stop();
        folder.copy("old", "again");
        rows.extend(rig.rows_after(200));
        assert!(rows.iter().map(|row| row.line).eq(1..=6000));
    }
}

#[test]
fn rotations_from_before_the_first_start_stay_unread_beside_a_named_file() {
    let folder = Folder::new();
    for (name, text) in
        [("app.log.1", "1\n"), ("app.log", "2\n"), ("app.log.out", "8\n"), ("app-1.log", "9\n")]
    {
        folder.append(name, text);
    }
    let mut rig = Rig::new(folder.source(&["app.log"]));
    assert_eq!(rig.next(), "2");
    rig.stop();
    folder.write("app.log.2.gz", gzip("1\n"));
    folder.rename("app.log", "app.log.1");
    folder.append("app.log", "3\n");
    assert_eq!(rig.next(), "3");
}

#[test]
fn a_large_file_is_found_again_in_its_compressed_copies() {
    let folder = Folder::new();
    folder.write("app.log.9", "0\n");
    folder
        .write("app.log", (1..6000).map(|time| format!("{time},{}\n", "x".repeat(1000))).collect::<String>());
    let mut rig = Rig::new(folder.source(&["app.log"]));
    assert_eq!(rig.after(200).len(), 5999);
    rig.stop();
    folder.write("app.log.2.zst", zstd(folder.read("app.log")));
    folder.append("app.log", "6000\n");
    folder.write("app.log.1.gz", gzip(folder.read("app.log")));
    folder.write("app.log", "6001\n");
    assert_eq!(rig.try_step(200, 500).unwrap().iter().map(|row| row.line).collect::<Vec<_>>(), [6000, 1]);
}
