//! A cluster in network namespaces, from Kafka to Kafka and to files, with its state in S3, under every kind of fault.
//!
//! `CHAOS_FAULTS=54` gives the long form.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tidewatch_services::{Kafka, Network, S3};

use crate::broker::Topic;
use crate::cluster::SECRET;
use crate::running::{RULE, Running, parse_lines, pause_ms};
use crate::shop::{Dice, OPTIONS, PARTITIONS, StopOnDrop, essence, write_shop};
use crate::support::Sandbox;

const SIZES: [usize; 3] = [3, 2, 4];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    Partition,
    WipedDisk,
    S3Outage,
    /// Process 0 is frozen and its machine replaced. Then it wakes up, and can still reach Kafka and S3.
    StaleFirst,
}

const FAULTS: [Fault; 6] =
    [Fault::Kill, Fault::Freeze, Fault::Partition, Fault::WipedDisk, Fault::S3Outage, Fault::StaleFirst];

struct Site<'a> {
    sandbox: &'a Sandbox,
    s3: &'a S3,
    network: Network,
    job_file: String,
    /// By index.
    hosts: Vec<usize>,
    processes: Vec<Running<'a>>,
    size: usize,
    lost_disks: usize,
    dice: Dice,
    slowest_to_notice: Duration,
}

impl<'a> Site<'a> {
    fn start(&mut self, index: usize) -> Running<'a> {
        let disk = self.sandbox.path(&format!("disk{index}"));
        fs::create_dir_all(&disk).unwrap();
        fs::write(disk.join("job.toml"), &self.job_file).unwrap();
        let peers = Vec::from_iter((0..self.size).map(|it| format!("{}:7000", Network::ip(it)))).join(",");
        let workers = 1 + self.dice.below(3);
        let mut command = self
            .sandbox
            .command(&format!("run job.toml --peers {peers} --index {index} --workers {workers} --verbose"));
        self.s3.configure(command.current_dir(&disk).env("TMPDIR", &disk).env(SECRET.0, SECRET.1));
        Running::spawn(self.sandbox, self.network.on(self.hosts[index], &command))
    }

    /// Some are stopped and some killed, so that some leave output behind.
    fn resize(&mut self, size: usize) {
        for mut process in std::mem::take(&mut self.processes) {
            if self.dice.below(2) == 0 {
                process.stop();
            }
        }
        self.size = size;
        self.processes = (0..size).rev().map(|index| self.start(index)).collect();
        self.processes.reverse();
    }

    fn work_a_while(&mut self) {
        let checkpoints = |first: &Running| first.notices().matches("took a checkpoint").count();
        let enough = checkpoints(&self.processes[0]) + 3;
        let began = Instant::now();
        while checkpoints(&self.processes[0]) < enough {
            let has_one_ended = self.processes.iter_mut().any(|it| it.child.try_wait().unwrap().is_some());
            let notices = Vec::from_iter(self.processes.iter().map(Running::notices)).join("\n----\n");
            assert!(!has_one_ended && began.elapsed().as_secs() < 120, "{notices}");
            pause_ms(50);
        }
        pause_ms(self.dice.below(300));
    }

    /// Returns when all the others have said that they wait.
    fn noticing(&mut self, victim: usize, act: impl FnOnce(&mut Self)) {
        let waits = |process: &Running| process.notices().matches("waiting to go on").count();
        let (before, began) = (Vec::from_iter(self.processes.iter().map(waits)), Instant::now());
        act(self);
        for (index, process) in self.processes.iter_mut().enumerate().filter(|it| it.0 != victim) {
            process.until(|process| waits(process) > before[index]);
        }
        self.slowest_to_notice = self.slowest_to_notice.max(began.elapsed());
    }

    fn kill(&mut self, victim: usize) {
        self.noticing(victim, |site| site.processes[victim].signal(Signal::KILL));
        self.processes[victim].child.wait().unwrap();
    }

    fn lose_disk(&mut self, index: usize) {
        self.lost_disks += 1;
        let [disk, lost] =
            [format!("disk{index}"), format!("lost{}", self.lost_disks)].map(|it| self.sandbox.path(&it));
        fs::rename(disk, lost).unwrap();
    }

    fn inject(&mut self, fault: Fault) {
        let victim = self.dice.below(self.size as u64) as usize;
        println!("{fault:?}, with {victim} of {}", self.size);
        match fault {
            Fault::Kill | Fault::WipedDisk => {
                self.kill(victim);
                if matches!(fault, Fault::WipedDisk) {
                    self.lose_disk(victim);
                }
                self.processes[victim] = self.start(victim);
            }
            Fault::Freeze => {
                self.noticing(victim, |site| site.processes[victim].signal(Signal::STOP));
                self.processes[victim].signal(Signal::CONT);
            }
            Fault::Partition => {
                self.noticing(victim, |site| site.network.cut(site.hosts[victim]));
                self.network.mend(self.hosts[victim]);
            }
            Fault::S3Outage => {
                let outages = |first: &Running| first.notices().matches("waiting to go on").count();
                let before = outages(&self.processes[0]);
                self.s3.kill();
                // Otherwise it is over before the client has given up.
                if victim == 0 || self.lost_disks < 2 {
                    self.processes[0].until(|first| outages(first) > before);
                }
                self.s3.start();
            }
            Fault::StaleFirst => {
                self.processes[0].signal(Signal::STOP);
                self.network.cut(self.hosts[0]);
                self.lose_disk(0);
                self.hosts[0] = self.network.add_host(0);
                let new = self.start(0);
                let mut old = std::mem::replace(&mut self.processes[0], new);
                self.work_a_while();
                old.signal(Signal::CONT);
                assert_eq!(old.await_status(), 1, "{}", old.notices());
            }
        }
    }

    /// How often each line is in the files of the folders whose names start like this.
    fn lines_on(&self, disks: &str) -> BTreeMap<String, usize> {
        let folders = fs::read_dir(self.sandbox.path("")).unwrap().map(Result::unwrap);
        let folders = folders.filter(|it| it.file_name().to_string_lossy().starts_with(disks));
        let texts = folders.filter_map(|it| fs::read_to_string(it.path().join("out.jsonl")).ok());
        tally(texts.flat_map(|text| essence(parse_lines(&text))))
    }
}

fn tally(lines: impl IntoIterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    lines.into_iter().for_each(|line| *counts.entry(line).or_default() += 1);
    counts
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_cluster_under_every_kind_of_fault_gives_the_outcomes_of_one_undisturbed_process() {
    let faults = std::env::var("CHAOS_FAULTS").map_or(FAULTS.len(), |count| count.parse().unwrap());
    let (sandbox, kafka, s3, stop) = (Sandbox::new(), Kafka::shared(), S3::private(), AtomicBool::new(false));
    let (orders, alerts) = (Topic::new(&kafka, PARTITIONS as i32), Topic::new(&kafka, 2));
    let job_file = format!(
        r#"state = "{}"
        checkpoint_every = "200ms"
        source.orders = {{ input = "{}", key = "id", time = "at", from = "earliest", max_delay = "5m", max_stall = "0s", grace = "1s" }}
        deadline.unpaid = {{ start = "type=create", end = "type=pay", cancel = "type=cancel", within = "10m", remember = "30m" }}
        output.alerts.to = "{}"
        output.file.to = "out.jsonl""#,
        s3.url("state"),
        orders.url(),
        alerts.url()
    );
    let mut network = Network::new(&[kafka.address(), s3.address()]);
    let mut site = Site {
        hosts: (0..4).map(|number| network.add_host(number)).collect(),
        sandbox: &sandbox,
        s3: &s3,
        network,
        job_file,
        processes: Vec::new(),
        size: 0,
        lost_disks: 0,
        dice: Dice::seeded(),
        slowest_to_notice: Duration::ZERO,
    };
    let sent = std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_shop(&orders, Dice(!Dice::seeded().0), &stop));
        let _stop = StopOnDrop(&stop);
        for (number, fault) in FAULTS.into_iter().cycle().take(faults).enumerate() {
            let size = SIZES[number * SIZES.len() / faults];
            if size != site.size {
                site.resize(size);
                site.work_a_while();
            }
            site.inject(fault);
            site.work_a_while();
        }
        stop.store(true, Relaxed);
        writer.join().unwrap()
    });
    let published_under_faults = alerts.committed_lines().len();
    fs::write(sandbox.path("events"), sent.join("\n")).unwrap();
    let expected = essence(sandbox.run(&format!("deadline events {RULE} {OPTIONS} --until now")).lines());
    site.processes[0].until(|_| alerts.committed_lines().len() >= expected.len());
    site.processes.iter_mut().for_each(|process| _ = process.stop());

    let found = essence(alerts.committed_lines());
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert_eq!((found.len(), difference), (expected.len(), None));
    // The files that are left have no line twice, and lack only what the lost ones had.
    let (expected, kept, lost) = (tally(expected), site.lines_on("disk"), site.lines_on("lost"));
    let times = |counts: &BTreeMap<_, usize>, line| counts.get(line).copied().unwrap_or(0);
    assert_eq!(kept.iter().find(|&(line, &count)| count > times(&expected, line)), None);
    assert_eq!(expected.iter().find(|&(line, &count)| count > times(&kept, line) + times(&lost, line)), None);
    println!(
        "{faults} faults, {} events, {} outcomes, {published_under_faults} of them published under the faults; every peer had \
         noticed a loss within {:.1?}",
        sent.len(),
        found.len(),
        site.slowest_to_notice
    );
    assert!(published_under_faults > found.len() / 2);
}
