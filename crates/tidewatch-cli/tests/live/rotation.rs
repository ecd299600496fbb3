//! An output file under the real logrotate.

use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use crate::broker::now_ms;
use crate::cluster::Cluster;
use crate::following::append;
use crate::running::{RULE, Running, event, pause_ms};
use crate::support::{Sandbox, eventually};

/// Forces a rotation of these files in `logs/`. The directives are separated by commas.
pub fn logrotate(sandbox: &Sandbox, files: &[&str], directives: &str) {
    let paths =
        Vec::from_iter(files.iter().map(|file| sandbox.path("logs").join(file).display().to_string()));
    let settings = format!("{} {{\n{}\n}}\n", paths.join(" "), directives.replace(", ", "\n"));
    std::fs::write(sandbox.path("rotate.conf"), settings).unwrap();
    let mut logrotate = Command::new("logrotate");
    logrotate.args(["--force", "--state", "rotate.state", "rotate.conf"]).current_dir(sandbox.path(""));
    assert!(logrotate.status().unwrap().success());
}

/// A followed input, and output files in `logs/`.
struct Site {
    sandbox: Sandbox,
    /// logrotate's directives.
    how: &'static str,
}

impl Site {
    fn new(how: &'static str) -> Self {
        let sandbox = Sandbox::new().with("in", "");
        ["logs/old", "far"].iter().for_each(|folder| std::fs::create_dir_all(sandbox.path(folder)).unwrap());
        Self { sandbox, how }
    }

    fn job(every: &str) -> String {
        format!(
            "deadline in --follow {RULE} --within 1h --max-delay 0s --state state --checkpoint-every {every}"
        )
    }

    fn start(&self, every: &str, file: &str) -> Running<'_> {
        let command = self.sandbox.command(&format!("{} --workers 2 --output logs/{file}", Self::job(every)));
        Running::spawn(&self.sandbox, command)
    }

    /// Each order gets one line.
    fn complete(&self, orders: Range<usize>) {
        let order =
            |id| ["create", "pay"].map(|kind| event(format!("o{id}"), kind, now_ms()) + "\n").concat();
        self.append(&String::from_iter(orders.map(order)));
    }

    fn append(&self, records: &str) {
        append(&self.sandbox, "in", records);
    }

    /// An input that stopped would count as stalled, and its last records would wait.
    fn keep_sending(&self) {
        self.append(&(event(format!("unpaid{}", now_ms()), "create", now_ms()) + "\n"));
    }

    fn rotate(&self, files: &[&str]) {
        logrotate(&self.sandbox, files, &format!("rotate 100, missingok, {}", self.how));
    }

    /// The text of each output file, old or current.
    fn texts(&self) -> Vec<String> {
        let entries =
            ["logs", "logs/old", "far"].map(|folder| std::fs::read_dir(self.sandbox.path(folder)).unwrap());
        let files =
            entries.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
        let text = |path: PathBuf| match path.extension() {
            Some(kind) if kind == "gz" => Command::new("gzip").arg("-dc").arg(path).output().unwrap().stdout,
            _ => std::fs::read(path).unwrap(),
        };
        files.map(|path| String::from_utf8(text(path)).unwrap()).collect()
    }

    fn orders(&self) -> Vec<usize> {
        let number =
            |line: &str| line.split([',', '"']).find_map(|word| word.strip_prefix('o')?.parse().ok());
        let mut orders = Vec::from_iter(self.texts().iter().flat_map(|text| text.lines()).filter_map(number));
        orders.sort_unstable();
        orders
    }

    #[track_caller]
    fn await_each_once(&self, job: &mut Running, count: usize) {
        job.until(|_| {
            self.keep_sending();
            let orders = self.orders();
            orders.len() >= count && orders.last() == Some(&(count - 1))
        });
        assert_eq!(self.orders(), Vec::from_iter(0..count), "{}: {}", self.how, job.notices());
    }
}

const WAYS: [&str; 5] = [
    "create",
    "nocreate, compress",
    "copytruncate",
    "copytruncate, compress",
    "copytruncate, compress, olddir old",
];

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_busy_file_is_rotated_while_the_job_runs_and_after_kills() {
    for (how, file) in WAYS.into_iter().zip(["out.csv", "out.jsonl"].into_iter().cycle()) {
        let (site, mut written) = (Site::new(how), 0);
        let mut write = |pauses| {
            for _ in 0..pauses {
                site.complete(written..written + 5);
                written += 5;
                pause_ms(10);
            }
            written
        };
        for _ in 0..3 {
            let mut job = site.start("20ms", file);
            let count = write(1);
            site.await_each_once(&mut job, count);
            write(15);
            site.rotate(&[file]);
            write(15);
            assert!(job.child.try_wait().unwrap().is_none(), "{}", job.notices());
            drop(job);
            site.rotate(&[file]);
        }
        let (mut job, count) = (site.start("20ms", file), write(1));
        site.await_each_once(&mut job, count);
        for text in site.texts().iter().filter(|text| file == "out.csv" && !text.is_empty()) {
            assert!(text.starts_with("outcome,key,") && text.matches("outcome,key,").count() == 1, "{text}");
        }
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn lines_that_no_checkpoint_knows_to_be_written_are_not_repeated_after_their_file_has_gone() {
    for how in ["create, olddir ../far", "copytruncate, compress"] {
        let site = Site::new(how);
        for count in [10, 20, 30] {
            let mut job = site.start("1s", "out.csv");
            site.complete(count - 10..count);
            site.await_each_once(&mut job, count);
            pause_ms(200);
            drop(job);
            (0..2).for_each(|_| site.rotate(&["out.csv"]));
        }
    }
}

#[test]
fn a_rotated_file_with_only_a_header_is_not_taken_for_the_one_with_the_lines() {
    let site = Site::new("by hand");
    let mut job = site.start("20ms", "out.csv");
    site.complete(0..5);
    site.await_each_once(&mut job, 5);
    job.stop();
    let header = site.sandbox.read("logs/out.csv").lines().next().unwrap().to_owned() + "\n";
    std::fs::rename(site.sandbox.path("logs/out.csv"), site.sandbox.path("logs/out.csv.2")).unwrap();
    std::fs::write(site.sandbox.path("logs/out.csv.1"), header).unwrap();
    site.complete(5..10);
    site.await_each_once(&mut site.start("20ms", "out.csv"), 10);
}

/// logrotate leaves only a moment between the two steps, so the test takes them itself.
#[test]
fn lines_written_between_the_copying_and_the_truncating_are_written_again() {
    let site = Site::new("by hand");
    let (path, mut job) = (site.sandbox.path("logs/out"), site.start("20ms", "out"));
    eventually(|| job.notices().contains("Watching"));
    std::fs::File::options().create(true).append(true).open(&path).unwrap();
    for (round, is_stopped) in [false, false, true].into_iter().enumerate() {
        std::fs::copy(&path, path.with_extension(round.to_string())).unwrap();
        let count = 10 * (round + 1);
        site.complete(count - 10..count);
        job.until(|_| site.sandbox.read("logs/out").contains(&format!("\"o{}\"", count - 1)));
        pause_ms(200);
        if is_stopped {
            job.stop();
        }
        std::fs::write(&path, "").unwrap();
        if is_stopped {
            job = site.start("20ms", "out");
        }
        site.await_each_once(&mut job, count);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn the_files_of_a_cluster_are_rotated_while_it_runs_and_after_kills() {
    for how in ["create", "copytruncate, compress"] {
        let (site, files) = (Site::new(how), ["out-0.csv", "out-1.csv"]);
        let cluster = Cluster::new(&site.sandbox, 2, &format!("{} --workers 1", Site::job("200ms")));
        for first in [0, 40, 80] {
            let mut processes = cluster.start_all(&["logs/out-0.csv", "logs/out-1.csv"]);
            for count in [first + 20, first + 40] {
                site.complete(count - 20..count);
                site.await_each_once(&mut processes[1], count);
                if count == first + 40 {
                    processes.clear();
                }
                site.rotate(&files);
            }
        }
        assert!(site.texts().iter().all(|text| text.is_empty() || text.starts_with("outcome,key,")));
    }
}
