//! Files that grow, their encodings, and resuming in them.

use tidewatch::connector::ReadStatus;

use crate::rig::{Folder, Rig, gzip, zstd};

#[test]
fn a_folder_is_followed_but_for_hidden_and_left_out_files() {
    let folder = Folder::new();
    for (name, text) in
        [("a", "1\n"), ("deep/er/b", "2\n"), (".c", "3\n"), (".git/d", "4\n"), ("state/e", "5\n")]
    {
        folder.append(name, text);
    }
    std::os::unix::fs::symlink("nowhere", folder.path("dangling")).unwrap();
    std::os::unix::fs::symlink("a", folder.path("link")).unwrap();
    std::os::unix::fs::symlink("..", folder.path("deep/loop")).unwrap();
    let mut rig =
        Rig::new(folder.source(&[""]).leaving_out(folder.path("state")).leaving_out(folder.path("out")));
    assert_eq!(rig.next_sorted(), "1 2");
    for (name, text) in [("out", "6\n"), ("new/f", "7\n"), ("a", "8\n")] {
        folder.append(name, text);
    }
    assert_eq!((rig.next_sorted().as_str(), rig.status()), ("7 8", ReadStatus::CaughtUp));
}

#[test]
fn a_half_written_record_waits_and_holds_time_only_for_a_while() {
    let folder = Folder::new();
    folder.append("log", "at,note\n100,a\n101,\"two\n");
    let mut rig = Rig::new(folder.source(&["log"]));
    assert_eq!(rig.next(), "100,a");
    (0..10).for_each(|_| assert_eq!(rig.next(), ""));
    assert_eq!(rig.clock_seconds(), 100);
    (0..50).for_each(|_| assert_eq!(rig.next(), ""));
    assert!(rig.clock_seconds() > 105);
    folder.append("log", "lines\"\n102,b");
    assert_eq!(rig.next(), "101,\"two\nlines\"");
    assert!(rig.after(60_000).is_empty());
    folder.append("log", "c\n");
    assert_eq!(rig.next(), "102,bc");
}

#[test]
fn time_waits_while_lines_pile_up_behind_a_quote() {
    let folder = Folder::new();
    folder.append("log", "100\n101,\"stray\n");
    let mut rig = Rig::new(folder.source(&["log"]));
    assert_eq!(rig.next(), "100");
    for _ in 0..20 {
        folder.append("log", "102\n");
        assert!(rig.after(1000).is_empty());
    }
    assert_eq!(rig.clock_seconds(), 100);
    (0..40).for_each(|_| drop(rig.after(1000)));
    assert!(rig.clock_seconds() > 150);
}

#[test]
fn lines_may_end_in_a_return_alone() {
    let folder = Folder::new();
    folder.append("log", "1;\r2;\r3;\r4;");
    assert_eq!(Rig::new(folder.source(&["log"])).next(), "1; 2; 3;");
}

#[test]
fn quiet_time_counts_from_the_modification_time() {
    let folder = Folder::new();
    folder.append("log", "100\n");
    folder.backdate("log", 1000);
    let mut rig = Rig::new(folder.source(&["log"]));
    (0..6).for_each(|_| drop(rig.next()));
    assert!((1099..1110).contains(&rig.clock_seconds()), "{}", rig.clock_seconds());
}

#[test]
fn a_resume_is_exact_in_every_encoding() {
    let text = "at,näme\r\n1,é\r\n\r\n2,\"x\r\ny\"\r\n3;4;\r\nreject\r\n5,ü\r\n";
    let utf16 =
        |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect();
    let files: [(Vec<u8>, _); 5] = [
        (text.into(), encoding_rs::UTF_8),
        (format!("\u{feff}{text}").into(), encoding_rs::GBK),
        (utf16(u16::to_le_bytes), encoding_rs::UTF_8),
        (utf16(u16::to_be_bytes), encoding_rs::UTF_8),
        (encoding_rs::WINDOWS_1252.encode(text).0.into(), encoding_rs::WINDOWS_1252),
    ];
    for (bytes, encoding) in files {
        let (folder, mut rows) = (Folder::new(), Vec::new());
        let mut rig = Rig::new(folder.source(&["log"]).with_encoding(encoding));
        for (index, byte) in bytes.iter().enumerate() {
            folder.append("log", [*byte]);
            rows.extend(rig.rows_after(200));
            if index % 3 == 0 {
                rig.stop();
            }
        }
        assert!(rows.iter().all(|row| row.header == "at,näme"));
        let rows: Vec<_> = rows.iter().map(|row| (row.line, row.text.as_str())).collect();
        assert_eq!(rows, [(2, "1,é"), (4, "2,\"x\r\ny\""), (6, "3;"), (6, "4;"), (7, "reject"), (8, "5,ü")]);
    }
}

#[test]
fn a_resume_in_the_middle_of_a_line_is_exact() {
    let (folder, records) = (Folder::new(), (0..5000).map(|it| format!("{it};")).collect::<Vec<_>>());
    let text = format!("\u{feff}{}\n", records.concat());
    folder.append("log", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let (mut rig, mut seen) = (Rig::new(folder.source(&["log"])), Vec::new());
    while seen.len() < records.len() {
        seen.extend(rig.try_step(200, 1).unwrap().into_iter().map(|row| row.text));
        rig.stop();
    }
    assert_eq!(seen, records);
}

#[test]
fn invalid_bytes_spoil_only_their_record() {
    for encoding in [encoding_rs::UTF_8, encoding_rs::SHIFT_JIS] {
        let folder = Folder::new();
        folder.append("log", b"1,\x83\n2,b\n");
        assert_eq!(Rig::new(folder.source(&["log"]).with_encoding(encoding)).next(), "1,\u{fffd} 2,b");
    }
}

#[test]
fn a_record_over_the_limit_is_an_error() {
    for (start, end, line) in [("", "", 1), ("1\n", "", 2), ("1\n", "\n", 2)] {
        let folder = Folder::new();
        folder.append("log", [start, &"x".repeat(18 << 20), end].concat());
        let error = Rig::new(folder.source(&["log"])).try_step(0, usize::MAX).unwrap_err().to_string();
        assert!(
            error.ends_with(&format!("log, line {line}: the record is longer than the limit of 16 MiB")),
            "{error}"
        );
    }
}

#[test]
fn a_compressed_file_that_expands_past_the_limit_is_an_error() {
    let blank = "\n".repeat(1 << 20);
    for member in [gzip(&blank), zstd(&blank)] {
        let folder = Folder::new();
        folder.append("log", member.repeat(1000));
        let error = Rig::new(folder.source(&["log"])).try_step(0, usize::MAX).unwrap_err().to_string();
        assert!(error.contains("log: it unpacks to more than the limit of 250 times its size"), "{error}");
    }
}

#[test]
fn a_step_of_the_wall_clock_neither_cuts_a_line_short_nor_delays_it() {
    for step_ms in [7_200_000, -7_200_000] {
        let folder = Folder::new();
        folder.append("app.log", "1\n2,ha");
        let mut rig = Rig::new(folder.source(&["app.log"]));
        assert_eq!(rig.next(), "1");
        folder.rename("app.log", "app.log.1");
        assert_eq!(rig.next(), "");
        rig.step_wall_clock(step_ms);
        assert_eq!([rig.next(), rig.next()], ["", ""]);
        folder.append("app.log.1", "lf\n3,end");
        assert_eq!(rig.next(), "2,half");
        assert_eq!(rig.after(4000), ["3,end"]);
    }
}

#[test]
fn a_missing_path_is_an_error_at_first_and_unreachable_later() {
    let folder = Folder::new();
    let mut rig = Rig::new(folder.source(&["logs"]));
    assert!(rig.try_step(0, 1).unwrap_err().to_string().contains("logs: No such file"));
    folder.append("logs/a", "1\n");
    assert_eq!(rig.next(), "1");
    rig.stop();
    folder.rename("logs", "away");
    assert_eq!((rig.after(3_600_000).len(), rig.status()), (0, ReadStatus::Unreachable));
    folder.append("away/a", "2\n");
    folder.rename("away", "logs");
    assert_eq!((rig.next().as_str(), rig.status()), ("2", ReadStatus::CaughtUp));
}

#[test]
fn the_position_forgets_files_that_are_long_gone() {
    let folder = Folder::new();
    let mut rig = Rig::new(folder.source(&[""]));
    for round in 0..12 {
        (0..50).for_each(|file| folder.append(&format!("{round}-{file}"), format!("{round},{file}\n")));
        assert_eq!(rig.after(1_000_000).len(), 50);
        (0..50).for_each(|file| folder.remove(&format!("{round}-{file}")));
    }
    (0..3).for_each(|_| drop(rig.after(1_000_000)));
    assert_eq!(rig.stored_files().len(), 256);
}

/// NFS asks its server about a file only when that is opened.
#[cfg(target_os = "linux")]
#[test]
fn each_look_opens_a_file_that_seems_still() {
    use rustix::fs::inotify;

    for name in ["", "log"] {
        let folder = Folder::new();
        folder.append("log", "1\n");
        let mut rig = Rig::new(folder.source(&[name]));
        assert_eq!(rig.next(), "1");
        let openings = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
        inotify::add_watch(&openings, folder.path("log"), inotify::WatchFlags::OPEN).unwrap();
        for _ in 0..2 {
            assert_eq!((rig.next().as_str(), rig.status()), ("", ReadStatus::CaughtUp));
            assert!(rustix::io::read(&openings, &mut [0; 1024]).is_ok());
        }
    }
}
