//! What the user is told, by jobs on the real clock with real checkpoints.

use std::collections::BTreeMap;

use tidewatch::EventTime;
use tidewatch_follow::{FollowSource, Format, lines};

use crate::rig::Folder;
use crate::running::Running;

fn numbers(folder: &Folder, name: &str) -> FollowSource<impl Format<Record = i64> + use<>> {
    let format = lines(|line| Ok(Some((EventTime::from_unix_millis(line.parse()?), line.parse()?))));
    FollowSource::new([folder.path(name)], format).unwrap().leaving_out(folder.path("state"))
}

fn follow(folder: &Folder, name: &str) -> Running<i64> {
    Running::start(numbers(folder, name), Some(folder.path("state")))
}

#[test]
fn rotations_and_resumes_give_no_notice() {
    let folder = Folder::new();
    folder.append("app.log", "1\r\n\n");
    let job = follow(&folder, "");
    assert_eq!(job.wait_for(1), [1]);
    folder.rename("app.log", "app.log.1");
    folder.append("app.log", "2\n");
    assert_eq!(job.wait_for(1), [2]);
    assert_eq!(job.stop(), [""; 0]);
    folder.remove("app.log.1");
    folder.append("app.log", "3\n");
    let job = follow(&folder, "");
    assert_eq!(job.wait_for(1), [3]);
    assert_eq!(job.stop(), [""; 0]);
}

#[test]
fn a_file_that_is_gone_with_an_unread_end_stops_the_job_until_it_is_skipped() {
    let folder = Folder::new();
    folder.append("app.log", "1\n234");
    let job = follow(&folder, "");
    job.wait_for(1);
    job.stop();
    folder.write("app.log", "5\n");
    let loss = "app.log was removed, truncated or rotated away with 3 bytes unread";
    for _ in 0..2 {
        let error = follow(&folder, "").join().unwrap_err().to_string();
        assert!(error.contains(loss), "{error}");
    }
    let job = Running::start(numbers(&folder, "").skipping_lost_records(), Some(folder.path("state")));
    assert!(job.next_notice().contains(loss));
    assert_eq!(job.wait_for(1), [5]);
    job.stop();
    folder.append("app.log", "6\n");
    let job = follow(&folder, "");
    assert_eq!(job.wait_for(1), [6]);
    assert_eq!(job.stop(), [""; 0]);
}

#[test]
fn a_truncation_with_no_copy_is_named() {
    let folder = Folder::new();
    folder.append("app.log", "1\n2\n");
    let job = follow(&folder, "app.log");
    job.wait_for(2);
    folder.write("app.log", "3\n");
    assert!(job.next_notice().contains("app.log was truncated or replaced, and no copy of it is found"));
    assert_eq!(job.wait_for(1), [3]);
    job.stop();
}

#[test]
fn a_checkpoint_writes_only_the_files_that_have_changed() {
    let (folder, files) = (Folder::new(), 1000);
    (0..files).for_each(|file| folder.append(&format!("logs/{file}"), format!("{file}\n")));
    let stored = |kind: &str| {
        let files = std::fs::read_dir(folder.path("state")).unwrap().flatten();
        let files = files.filter(|file| file.file_name().to_string_lossy().contains(kind));
        BTreeMap::from_iter(files.filter_map(|file| Some((file.file_name(), file.metadata().ok()?.len()))))
    };
    let job = follow(&folder, "logs");
    job.wait_for(files);
    job.stop();
    let earlier = stored(".position");
    let job = follow(&folder, "logs");
    let await_checkpoints = |count: usize| {
        let (before, mut new) = (stored("checkpoint-"), BTreeMap::new());
        while new.len() < count {
            new.extend(stored("checkpoint-").into_iter().filter(|it| !before.contains_key(&it.0)));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        new
    };
    await_checkpoints(1);
    let whole = stored(".position");
    assert!(whole != earlier && whole.values().sum::<u64>() > 100_000);
    folder.append("logs/7", "1000\n");
    assert_eq!(job.wait_for(1), [1000]);
    assert!(await_checkpoints(1).values().all(|&bytes| bytes < 5_000));
    job.stop();
    assert!(stored(".position").keys().all(|name| whole.contains_key(name)));
    folder.append("logs/8", "1001\n");
    let job = follow(&folder, "logs");
    assert_eq!(job.wait_for(1), [1001]);
    job.stop();
}

#[test]
fn a_vanished_file_is_named_and_waited_for() {
    let folder = Folder::new();
    folder.append("app.log", "1\n");
    let job = follow(&folder, "app.log");
    job.wait_for(1);
    folder.remove("app.log");
    assert!(job.next_notice().contains("app.log can't be read, so time waits for it"));
    folder.append("app.log", "2\n");
    assert_eq!(job.wait_for(1), [2]);
    assert!(job.next_notice().starts_with("time no longer waits for"));
    assert_eq!(job.stop(), [""; 0]);
}

#[test]
fn an_error_names_its_file_and_line() {
    let folder = Folder::new();
    folder.append("app.log", "1\nx\n");
    let error = follow(&folder, "app.log").join().unwrap_err().to_string();
    assert!(error.contains("app.log, line 2: invalid digit"), "{error}");
}
