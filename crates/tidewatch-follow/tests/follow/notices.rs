//! What the user is told, by jobs on the real clock with real checkpoints.

use tidewatch::EventTime;
use tidewatch_follow::{FollowSource, lines};

use crate::rig::Folder;
use crate::running::Running;

fn follow(folder: &Folder, name: &str) -> Running<i64> {
    let format = lines(|line| Ok(Some((EventTime::from_unix_millis(line.parse()?), line.parse()?))));
    let source = FollowSource::new([folder.path(name)], format).unwrap().leaving_out(folder.path("state"));
    Running::start(source, Some(folder.path("state")))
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
fn a_file_that_is_gone_with_an_unread_end_is_named() {
    let folder = Folder::new();
    folder.append("app.log", "1\n234");
    let job = follow(&folder, "");
    job.wait_for(1);
    job.stop();
    folder.remove("app.log");
    let job = follow(&folder, "");
    assert!(job.next_notice().contains("app.log was removed or truncated with 3 bytes unread"));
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
