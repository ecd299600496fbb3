//! Files that go with no successor.

use crate::rig::{Folder, Rig, gzip};

/// The first lines of an xz file.
const XZ: &[u8] = b"\xfd7zXZ\0\0\x04\n";

#[track_caller]
fn assert_lost(rig: &mut Rig, name: &str) {
    let error = rig.try_step(200, usize::MAX).unwrap_err().to_string();
    assert!(error.contains(&format!("{name} was removed, truncated or rotated away")), "{error}");
}

#[test]
fn a_file_that_goes_while_the_job_is_stopped_ends_it() {
    let changes: [fn(&Folder); 4] = [
        |folder| folder.remove("logs/app.log"),
        |folder| folder.rename("logs/app.log", "elsewhere"),
        |folder| folder.write("logs/app.log", ""),
        |folder| {
            folder.write("logs/app.log.1.xz", XZ);
            folder.remove("logs/app.log");
        },
    ];
    for (change, name) in changes.into_iter().flat_map(|change| [(change, "logs"), (change, "logs/app.log")])
    {
        let folder = Folder::new();
        folder.append("logs/app.log", "1\n2\n");
        let mut rig = Rig::new(folder.source(&[name]));
        assert_eq!(rig.next(), "1 2");
        rig.stop();
        change(&folder);
        folder.append("logs/app.log", "5\n6\n7\n");
        assert_lost(&mut rig, "app.log");
    }
}

#[test]
fn a_folder_s_file_that_had_long_been_still_may_be_cleared_away_while_the_job_is_stopped() {
    let folder = Folder::new();
    folder.append("logs/alice", "1\n");
    folder.backdate("logs/alice", 2 * 24 * 60 * 60);
    folder.append("logs/bob", "2\n");
    let mut rig = Rig::new(folder.source(&["logs"]));
    assert_eq!(rig.next_sorted(), "1 2");
    rig.stop();
    folder.remove("logs/alice");
    folder.append("logs/bob", "3\n");
    assert_eq!(rig.next(), "3");
}

#[test]
fn a_file_that_was_empty_is_lost_only_if_it_was_rotated() {
    for is_rotated in [false, true] {
        let folder = Folder::new();
        folder.append("app.log", "");
        folder.backdate("app.log", 60);
        let mut rig = Rig::new(folder.source(&["app.log"]));
        rig.next();
        rig.stop();
        folder.write(".new", "2\n");
        folder.rename(".new", "app.log");
        if is_rotated {
            folder.write("app.log.1.xz", XZ);
            assert_lost(&mut rig, "app.log");
        } else {
            assert_eq!(rig.next(), "2");
        }
    }
}

#[test]
fn a_file_that_is_truncated_while_the_job_is_behind_ends_it() {
    let folder = Folder::new();
    folder.append("app.log", String::from_iter((0..50_000).map(|time| format!("{time}\n"))));
    let mut rig = Rig::new(folder.source(&["app.log"]));
    assert!(!rig.try_step(200, 2).unwrap().is_empty());
    folder.write("app.log", "");
    assert_lost(&mut rig, "app.log");
}

#[test]
fn files_that_were_finished_may_be_removed_while_the_job_is_stopped() {
    let folder = Folder::new();
    let old =
        [("app.log.1", b"1\n".to_vec()), ("app-20260301.log", b"2\n".to_vec()), ("export.gz", gzip("3\n"))];
    for (name, bytes) in &old {
        folder.write(name, bytes);
        folder.backdate(name, 60);
    }
    folder.write("app.log", "4\n");
    let mut rig = Rig::new(folder.source(&[""]));
    assert_eq!(rig.next_sorted(), "1 2 3 4");
    rig.stop();
    old.iter().for_each(|(name, _)| folder.remove(name));
    folder.write("app.log.1.xz", XZ);
    folder.append("app.log", "5\n");
    assert_eq!(rig.next(), "5");
}

#[test]
fn a_new_file_that_may_reuse_the_inode_is_read_from_its_start() {
    for is_down in [false, true] {
        let folder = Folder::new();
        folder.append("app.log", "at\n1\n2\n");
        let source = folder.source(&["app.log"]);
        let mut rig = Rig::new(if is_down { source.skipping_lost_records() } else { source });
        assert_eq!(rig.next(), "1 2");
        if is_down {
            rig.stop();
        }
        folder.remove("app.log");
        folder.write("app.log", "at\n3\n4\n5\n");
        assert_eq!(rig.next(), "3 4 5");
    }
}

#[test]
fn a_copy_or_an_empty_file_may_be_removed_while_the_job_is_stopped() {
    let folder = Folder::new();
    [("app.log", "1\n"), ("backup", "1\n"), ("lock", "")]
        .into_iter()
        .for_each(|(name, text)| folder.append(name, text));
    let mut rig = Rig::new(folder.source(&[""]));
    assert_eq!(rig.next(), "1");
    rig.stop();
    ["backup", "lock"].into_iter().for_each(|name| folder.remove(name));
    folder.append("app.log", "2\n");
    assert_eq!(rig.next(), "2");
}

#[test]
fn a_file_that_grew_beside_a_newer_one_is_not_taken_for_finished() {
    let folder = Folder::new();
    for (name, minutes) in [("host1.log", 1), ("host2.log", 2)] {
        folder.append(name, format!("{minutes}\n"));
        let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60 * minutes);
        std::fs::File::open(folder.path(name)).unwrap().set_modified(later).unwrap();
    }
    let mut rig = Rig::new(folder.source(&[""]));
    assert_eq!(rig.next(), "1 2");
    rig.stop();
    folder.remove("host1.log");
    assert_lost(&mut rig, "host1.log");
}
