//! How many pending orders one machine holds, and how fast: `cargo bench --bench capacity -- FOLDER MILLIONS...`.
//!
//! For each size it takes the orders in, kills the job, drops its files from the page cache, and starts it again for
//! ten minutes of steady state. It runs on Linux, and needs 400 bytes of disk an order.

mod shop;

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use shop::{PARTITIONS, STEADY_MS, Shop};
use tidewatch::Result;

const MEMORY_BUDGET_BYTES: usize = 3_300_000_000;

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [phase @ ("--intake" | "--steady"), state, pending] => {
            Shop { pending: pending.parse()?, steady: *phase == "--steady" }
                .run(Path::new(state), MEMORY_BUDGET_BYTES)
        }
        [folder, sizes @ ..] if !sizes.is_empty() => sizes.iter().try_for_each(|millions| {
            let state = tempfile::tempdir_in(folder)?;
            measure(state.path(), (millions.parse::<f64>()? * 1e6 / 1500.0).round() as u64 * 1500)
        }),
        _ => Err("give a folder on a real disk, and sizes in millions of orders, such as: /var/tmp 0.9 9 90"
            .into()),
    }
}

fn measure(state: &Path, pending: u64) -> Result<()> {
    let intake = watch("--intake", state, pending, |job, lines, began| {
        lines.take(PARTITIONS).try_for_each(|line| line.map(drop))?;
        let seconds = began.elapsed().as_secs_f64();
        job.try_wait()?.map_or(Ok(seconds), |status| Err(format!("the intake ended with {status}").into()))
    })?;
    let (seconds, most_disk) = (intake.result, intake.disk_gb.iter().copied().fold(0.0, f64::max));
    println!("{pending} pending orders");
    let estimate = Shop { pending, steady: false }.estimate()?;
    let [memory, disk] =
        [estimate.memory_bytes(Some(MEMORY_BUDGET_BYTES)), estimate.disk_bytes()].map(|it| it as f64 / 1e9);
    println!("  estimated: {memory:.2} GB of memory, {disk:.2} GB of disk");
    println!(
        "  intake: {:.0} a second, {:.2} GB of memory, {most_disk:.2} GB of disk",
        pending as f64 / seconds,
        intake.peak_gb
    );

    drop_from_page_cache(state)?;
    let steady = watch("--steady", state, pending, |job, lines, began| {
        lines.next().transpose()?;
        let restart = began.elapsed().as_secs_f64();
        let left = lines.next().transpose()?.unwrap_or_default();
        let seconds = began.elapsed().as_secs_f64() - restart;
        if job.wait()?.success() {
            Ok((restart, seconds, left))
        } else {
            Err("the steady state failed".into())
        }
    })?;
    let (restart, seconds, left) = steady.result;
    let disk = [0, 1, 2, 3, 4].map(|quarter| steady.disk_gb[(steady.disk_gb.len() - 1) * quarter / 4]);
    println!("  processing again {restart:.1} s after the kill");
    println!(
        "  steady state: {:.1} times real time, {:.2} GB of memory, {left} pending after it",
        STEADY_MS as f64 / 1000.0 / seconds,
        steady.peak_gb
    );
    println!(
        "  disk at each quarter of it: {disk:.2?} GB, at most {:.2}",
        steady.disk_gb.iter().copied().fold(0.0, f64::max)
    );
    Ok(())
}

struct Watched<T> {
    result: T,
    peak_gb: f64,
    disk_gb: Vec<f64>,
}

/// Runs a phase in a process of its own, samples its memory and disk while `follow` runs, and then kills it.
fn watch<T>(
    phase: &str,
    state: &Path,
    pending: u64,
    follow: impl FnOnce(&mut Child, &mut Lines<BufReader<ChildStdout>>, Instant) -> Result<T>,
) -> Result<Watched<T>> {
    let began = Instant::now();
    let mut job = Command::new(std::env::current_exe()?)
        .arg(phase)
        .arg(state)
        .arg(pending.to_string())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut lines, pid, over) =
        (BufReader::new(job.stdout.take().ok_or("no pipe")?).lines(), job.id(), AtomicBool::new(false));
    let (mut peak_gb, mut disk_gb) = (0.0, Vec::new());
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            while disk_gb.is_empty() || !over.load(Relaxed) {
                peak_gb = peak_memory_gb(pid).unwrap_or(peak_gb);
                let files = std::fs::read_dir(state).into_iter().flatten().flatten();
                disk_gb.push(
                    files.filter_map(|file| file.metadata().ok()).map(|it| it.len() as f64 / 1e9).sum(),
                );
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        let result = follow(&mut job, &mut lines, began);
        over.store(true, Relaxed);
        result
    });
    job.kill()?;
    job.wait()?;
    Ok(Watched { result: result?, peak_gb, disk_gb })
}

fn peak_memory_gb(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .trim_end_matches("kB")
        .trim()
        .parse()
        .ok()?;
    Some(kibibytes * 1024.0 / 1e9)
}

fn drop_from_page_cache(state: &Path) -> Result<()> {
    for entry in std::fs::read_dir(state)? {
        let file = std::fs::File::open(entry?.path())?;
        file.sync_all()?;
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    }
    Ok(())
}
