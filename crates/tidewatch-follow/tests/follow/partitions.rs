//! Which files share a clock.

use std::os::unix::fs::symlink;

use crate::rig::{Folder, Rig};

/// Each second, writes its number to the files that `names` gives for it.
fn send(rig: &mut Rig, folder: &Folder, seconds: std::ops::Range<i64>, names: impl Fn(i64) -> Vec<String>) {
    for second in seconds {
        let names = names(second);
        names.iter().for_each(|name| folder.append(name, format!("{second},{name}\n")));
        assert_eq!(rig.after(1000).len(), names.len());
    }
}

#[test]
fn a_file_that_stalls_keeps_its_own_time_also_across_a_restart() {
    let cases: [(&[&str], _); 3] = [
        (&["orders", "payments"], ["orders", "payments"]),
        (&[""], ["orders.log", "payments.log"]),
        (&[""], ["host1.log", "host2.log"]),
    ];
    for (paths, files) in cases {
        let folder = Folder::new();
        files.iter().for_each(|name| folder.append(name, ""));
        let mut rig = Rig::new(folder.source(paths));
        send(&mut rig, &folder, 0..40, |_| files.map(str::to_owned).into());
        send(&mut rig, &folder, 40..100, |_| vec![files[0].to_owned()]);
        rig.stop();
        send(&mut rig, &folder, 100..120, |_| vec![files[0].to_owned()]);
        let clocks = rig.clocks(&folder);
        let [sending, stalled] = files.map(|name| clocks.get(name).copied().flatten());
        assert!(
            clocks.len() == 2 && sending >= Some(118) && (Some(39)..Some(65)).contains(&stalled),
            "{clocks:?}"
        );
    }
}

#[test]
fn dated_and_numbered_files_that_succeed_each_other_share_a_clock() {
    for name in ["orders-2026-03-0N.log", "2026/03/0N/orders.log", "ordersN.log"] {
        let folder = Folder::new();
        let mut rig = Rig::new(folder.source(&[""]));
        send(&mut rig, &folder, 0..120, |second| vec![name.replace('N', &(second / 40).to_string())]);
        assert!(
            rig.partitions(&folder).len() == 1 && rig.clock_seconds() >= 118,
            "{:?}",
            rig.clocks(&folder)
        );
    }
}

#[test]
fn a_file_is_read_once_however_the_paths_overlap() {
    let folder = Folder::new();
    for (name, text) in
        [("app.log.1", "1\n"), ("app.log", "2\n"), ("in/a", "3\n"), ("in/b", "4\n"), ("out/c", "5\n")]
    {
        folder.append(name, text);
    }
    symlink("app.log", folder.path("link")).unwrap();
    let mut rig = Rig::new(folder.source(&["app.log.1", "app.log", "link", "in", "in/a", "out"]));
    assert_eq!(rig.next_sorted(), "1 2 3 4 5");
    assert_eq!(rig.partitions(&folder), ["app.log", "in/a", "in/b", "out/c"]);
    rig.stop();
    folder.rename("app.log.1", "app.log.2");
    folder.rename("app.log", "app.log.1");
    folder.append("app.log", "6\n");
    folder.append("in/b", "7\n");
    folder.rename("in/b", "out/moved");
    folder.copy("in/a", "out/copied");
    assert_eq!(rig.next_sorted(), "6 7");
}

#[test]
fn thousands_of_named_files_are_read_with_few_open_and_few_partitions() {
    let folder = Folder::new();
    let letters = |number: u32| {
        String::from_iter(number.to_string().bytes().map(|digit| (digit - b'0' + b'q') as char))
    };
    let names = Vec::from_iter((0..2000).map(letters));
    names.iter().zip(0..).for_each(|(name, time)| folder.append(name, format!("{time}\n")));
    let mut rig = Rig::new(folder.source(&Vec::from_iter(names.iter().map(String::as_str))));
    assert_eq!(rig.after(0).len(), 2000);
    assert!(folder.open_files() <= 64 && rig.partitions(&folder).len() == 101);
    rig.stop();
    folder.append(&names[1999], "2000\n");
    assert_eq!(rig.next(), "2000");
}

#[test]
fn one_position_for_all_files_is_divided_with_no_line_lost_or_repeated() {
    for paths in [&[""][..], &["orders", "payments"]] {
        let folder = Folder::new();
        for (name, first) in [("orders", 0), ("payments", 1)] {
            folder
                .append(name, String::from_iter((first..20_000).step_by(2).map(|time| format!("{time}\n"))));
        }
        let mut rig = Rig::new(folder.source(paths));
        let mut rows = rig.try_step(200, 3).unwrap();
        assert!((1..20_000).contains(&rows.len()));
        rows.extend(rig.upgraded(folder.source(paths)).rows_after(200));
        let mut times = Vec::from_iter(rows.iter().map(|row| row.text.parse::<u32>().unwrap()));
        times.sort_unstable();
        assert!(times.into_iter().eq(0..20_000));
    }
}
