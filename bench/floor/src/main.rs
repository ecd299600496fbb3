//! How fast the standard workload can go: `floor OUT_FOLDER REMEMBER_MS FILE...`.
//!
//! It writes the command's lines, in exact time order for each key, and saves and syncs its changed state each second.
//! It can't restore, compact or spill, has no rejects or counters, and reads only flat JSON with plain values.
//! `stages.py` finds its stages by the functions that are never inlined.
#![forbid(unsafe_code)]

mod read;
mod rule;
mod store;

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use read::{Batch, Block, Fields, Parser};
use store::Store;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WORKERS: usize = 2;
/// Each worker parses this many blocks, then handles what the watermark has released.
const BLOCKS_A_ROUND: usize = 4;

struct Job {
    files: Vec<File>,
    fields: Fields,
    /// By earliest time, so the next one's is an exact watermark.
    blocks: Vec<Block>,
    folder: String,
    remember_ms: i64,
    output: Mutex<File>,
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let files: Vec<_> = args[3..].iter().map(|path| File::open(path).unwrap()).collect();
    let fields = Fields::standard();
    let blocks = read::first_pass(&files, &fields.time);
    let output = Mutex::new(File::create(format!("{}/out.jsonl", args[1])).unwrap());
    let job =
        Job { files, fields, blocks, folder: args[1].clone(), remember_ms: args[2].parse().unwrap(), output };
    // A channel for each pair of workers.
    let mut inboxes: Vec<Vec<_>> = (0..WORKERS).map(|_| Vec::new()).collect();
    let connect = |inbox: &mut Vec<_>| {
        let (to, from) = channel();
        inbox.push(from);
        to
    };
    let outboxes: Vec<Vec<_>> = (0..WORKERS).map(|_| inboxes.iter_mut().map(connect).collect()).collect();
    std::thread::scope(|scope| {
        for (index, (outbox, inbox)) in outboxes.into_iter().zip(inboxes).enumerate() {
            let job = &job;
            scope.spawn(move || work(job, index, outbox, inbox));
        }
    });
    job.output.lock().unwrap().sync_data().unwrap();
}

fn work(job: &Job, index: usize, outbox: Vec<Sender<Batch>>, inbox: Vec<Receiver<Batch>>) {
    let stop = job.blocks.iter().map(|block| block.latest).max().unwrap();
    let mut store = Store::new(rule::Deadline::new(1_800_000, job.remember_ms, stop));
    let (mut parser, mut bytes) = (Parser::new(&job.fields), Vec::new());
    let (mut saved_at, mut serial) = (Instant::now(), 0);
    let rounds: Vec<_> = job.blocks.chunks(WORKERS * BLOCKS_A_ROUND).collect();
    // Reading is a round ahead of deciding, so that workers seldom wait for each other.
    for round in 0..=rounds.len() {
        if let Some(blocks) = rounds.get(round) {
            let mut batches: Vec<_> = (0..WORKERS).map(|_| store.spare_batch()).collect();
            for block in blocks.iter().skip(index).step_by(WORKERS) {
                bytes.resize(block.length + read::PADDING, 0);
                job.files[block.file].read_exact_at(&mut bytes[..block.length], block.offset).unwrap();
                parser.parse(&bytes, block.length, &mut batches);
            }
            outbox.iter().zip(batches).for_each(|(to, batch)| to.send(batch).unwrap());
        }
        if round > 0 {
            inbox.iter().for_each(|from| store.hold(from.recv().unwrap()));
            let watermark = rounds.get(round).map_or(i64::MAX, |blocks| blocks[0].earliest - 1);
            store.advance(watermark, &mut |lines| write(job, lines, 1 << 20));
        }
        if saved_at.elapsed() >= Duration::from_secs(1) || round == rounds.len() {
            saved_at = Instant::now();
            serial += 1;
            write(job, &mut store.rule.lines, 0);
            job.output.lock().unwrap().sync_data().unwrap();
            let mut file = File::create(format!("{}/state-{index}-{serial}", job.folder)).unwrap();
            store.save(&mut file);
            file.sync_data().unwrap();
        }
    }
}

/// The outcomes of a finite input are a fixed set, so they are written once, with no staging.
#[inline(never)]
fn write(job: &Job, lines: &mut Vec<u8>, from_bytes: usize) {
    if lines.len() >= from_bytes {
        let free = job.output.try_lock().ok();
        let is_urgent = lines.len() >= 4 * from_bytes;
        if let Some(mut file) = free.or_else(|| is_urgent.then(|| job.output.lock().unwrap())) {
            file.write_all(lines).unwrap();
            lines.clear();
        }
    }
}
