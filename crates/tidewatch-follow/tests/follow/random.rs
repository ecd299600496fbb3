//! Random appends, rotations and resumes, through which every line must come exactly once.

use fastrand::Rng;

use crate::formats::Row;
use crate::rig::{Folder, Rig, gzip, zstd};

const LIVE: [&str; 2] = ["a.log", "b.log"];

#[derive(Default)]
struct Writer {
    lines_in_file: u64,
    /// The rest of a record that is half-written.
    unwritten: Vec<u8>,
    rotations: usize,
    uncompressed: Vec<String>,
}

struct World {
    rng: Rng,
    folder: Folder,
    rig: Rig,
    writers: [Writer; 2],
    written: Vec<(String, u64)>,
    read: Vec<Row>,
}

impl World {
    /// Sometimes lets the job read, or stops it, so that it meets every stage of a rotation.
    fn interleave(&mut self) {
        match self.rng.u8(..8) {
            0 => self.rig.stop(),
            1 => self.read.extend(self.rig.try_step(200, 1).unwrap()),
            2 | 3 => self.read.extend(self.rig.rows_after(200)),
            _ => {}
        }
    }

    fn write_in_pieces(&mut self, name: &str, bytes: &[u8]) {
        let (start, end) = bytes.split_at(self.rng.usize(..=bytes.len()));
        for piece in [start, end] {
            self.folder.append(name, piece);
            self.interleave();
        }
    }

    fn append(&mut self, which: usize) {
        let writer = &mut self.writers[which];
        if writer.lines_in_file == 0 {
            writer.unwritten.extend(b"at,note\n");
            writer.lines_in_file = 1;
        }
        for _ in 0..self.rng.usize(..4) {
            let note = ["é", "\"two\nlines\"", &"long".repeat(200)].map(str::to_owned);
            let text = format!("{},{}", self.written.len(), note[self.rng.usize(..3)]);
            writer.unwritten.extend(format!("{text}\n").bytes());
            self.written.push((text.clone(), writer.lines_in_file + 1));
            writer.lines_in_file += text.lines().count() as u64;
        }
        let piece: Vec<_> = writer.unwritten.drain(..self.rng.usize(..=writer.unwritten.len())).collect();
        self.folder.append(LIVE[which], piece);
    }

    fn finish_record(&mut self, which: usize, name: &str) {
        self.folder.append(name, std::mem::take(&mut self.writers[which].unwritten));
    }

    fn rotate(&mut self, which: usize) {
        let (live, writer) = (LIVE[which], &mut self.writers[which]);
        writer.rotations += 1;
        let old = format!("{live}.{}", writer.rotations);
        if self.rng.bool() {
            self.folder.rename(live, &old);
            self.folder.append(live, "");
            self.finish_record(which, &old);
        } else {
            self.finish_record(which, live);
            self.write_in_pieces(&old, &self.folder.read(live));
            self.folder.write(live, "");
        }
        self.writers[which].lines_in_file = 0;
        self.writers[which].uncompressed.push(old);
    }

    fn compress(&mut self, which: usize) {
        let Some(old) = self.writers[which].uncompressed.pop() else { return };
        let bytes = self.folder.read(&old);
        let (suffix, packed) = if self.rng.bool() { ("gz", gzip(bytes)) } else { ("zst", zstd(bytes)) };
        self.write_in_pieces(&format!("{old}.{suffix}"), &packed);
        self.folder.remove(&old);
    }

    fn replace(&mut self, which: usize) {
        self.folder.copy(LIVE[which], ".new");
        self.finish_record(which, ".new");
        self.folder.rename(".new", LIVE[which]);
    }
}

fn run(seed: u64) {
    let folder = Folder::new();
    LIVE.iter().for_each(|name| folder.append(name, ""));
    let mut rig = Rig::new(folder.source(if seed.is_multiple_of(2) { &[""] } else { &LIVE }));
    rig.next();
    let (writers, written, read) = Default::default();
    let mut world = World { rng: Rng::with_seed(seed), folder, rig, writers, written, read };
    for _ in 0..40 {
        let which = world.rng.usize(..2);
        match world.rng.u8(..10) {
            0 | 1 => world.rotate(which),
            2 => world.compress(which),
            3 => world.replace(which),
            _ => world.append(which),
        }
        world.interleave();
    }
    (0..2).for_each(|which| world.finish_record(which, LIVE[which]));
    for millis in [200, 100_000, 200] {
        world.read.extend(world.rig.rows_after(millis));
    }
    let brief = |text: &str, line: u64| {
        (text.split(',').next().and_then(|it| it.parse::<u32>().ok()), text.len(), line)
    };
    let mut read: Vec<_> = world.read.iter().map(|row| brief(&row.text, row.line)).collect();
    read.sort_unstable();
    assert_eq!(
        read,
        world.written.iter().map(|(text, line)| brief(text, *line)).collect::<Vec<_>>(),
        "seed {seed}"
    );
}

#[test]
fn every_line_comes_exactly_once() {
    (0..seeds()).for_each(run);
}

/// Here files also change in the middle of a look or a read.
fn race(seed: u64) {
    let (folder, mut read) = (Folder::new(), Vec::new());
    folder.append("log", "at\n");
    let mut rig = Rig::new(folder.source(&[if seed.is_multiple_of(2) { "" } else { "log" }]));
    rig.next();
    let write = || {
        let mut rng = Rng::with_seed(seed);
        for time in 0..600 {
            folder.append("log", format!("{time}\n"));
            let old = format!("log.{time}");
            match rng.u8(..40) {
                0 | 1 => folder.rename("log", &old),
                2 | 3 => folder.copy("log", &old),
                _ => continue,
            }
            folder.write("log", "at\n");
            if rng.bool() {
                folder.write(&format!("{old}.gz"), gzip(folder.read(&old)));
                folder.remove(&old);
            }
        }
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        while !writer.is_finished() {
            read.extend(rig.after(150));
        }
    });
    (0..3).for_each(|_| read.extend(rig.after(10_000)));
    let mut read: Vec<_> = read.iter().map(|text| text.parse::<u32>().ok()).collect();
    read.sort_unstable();
    assert_eq!(read, (0..600).map(Some).collect::<Vec<_>>(), "seed {seed}");
}

#[test]
fn every_line_comes_exactly_once_from_a_racing_writer() {
    (0..seeds() / 10).for_each(race);
}

fn seeds() -> u64 {
    std::env::var("FOLLOW_SEEDS").map_or(200, |seeds| seeds.parse().unwrap())
}
