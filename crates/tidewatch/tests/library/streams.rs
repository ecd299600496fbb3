use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;

use tidewatch::connector::*;
use tidewatch::*;

use crate::support::{Call, Script, at, ms, reads};

fn numbers<'job>(job: &'job Job, id: &str, range: std::ops::Range<i64>) -> Stream<'job, i64> {
    job.source(id, IterSource::new(range, |&number| at(number)), Watermarks::in_order())
}

#[test]
fn map_filter_flat_map_union_and_fork() {
    let (job, merged) = (Job::new().with_workers(3), Collector::new());
    let (left, right) = numbers(&job, "small", 0..4).fork();
    left.filter(|number| number % 2 == 1)
        .map(|number| number * 10)
        .union(right.flat_map(|number| vec![number; number as usize]))
        .union(numbers(&job, "large", 100..101))
        .sink("merged", merged.clone());
    job.run().unwrap();
    let mut merged = merged.take();
    merged.sort();
    assert_eq!(merged, [1, 2, 2, 3, 3, 3, 10, 30, 100]);
}

#[test]
fn a_side_output_carries_watermarks_to_a_further_keyed_function() {
    let (job, sorted) = (Job::new().with_workers(3), Collector::new());
    let echoes = job.side_output("echoes");
    let echo = Script::<i64, ()>::new(move |call, _, cx| {
        match call {
            Call::Record(_) => cx.register_timer(cx.timestamp() + ms(100)),
            _ => cx.output(&echoes, cx.timestamp().unix_millis()),
        }
        Ok(())
    });
    let in_order = Script::new(|_: Call<i64>, _, cx| {
        cx.collect(cx.timestamp().unix_millis());
        Ok(())
    });
    let main = numbers(&job, "numbers", 0..5_000).key_by(|&number| number as u32).process("echo", echo);
    main.side_output(&echoes)
        .key_by(|_| 0)
        .process_in_time_order("sort", in_order)
        .sink("sorted", sorted.clone());
    main.discard();
    assert_eq!(job.run().unwrap().operator("sort").unwrap().late_records, 0);
    assert_eq!(sorted.take(), (100..5_100).collect::<Vec<_>>());
}

#[test]
fn each_worker_opens_keeps_and_closes_its_own() {
    struct Counting(std::sync::mpsc::Sender<(usize, usize, u32)>);
    impl KeyedProcessFunction for Counting {
        type Key = i64;
        type In = i64;
        type Out = ();
        type State = ();

        fn open(&self, worker: &mut WorkerContext) -> Result<()> {
            assert!(worker.kept::<u8>().unwrap_err().to_string().contains("no `u8` was kept"));
            worker.keep(Rc::new(Cell::new(0_u32)));
            Ok(())
        }

        fn process_element(&self, _: i64, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
            cx.worker().kept::<Rc<Cell<u32>>>()?.update(|count| count + 1);
            Ok(())
        }

        fn close(&self, worker: &mut WorkerContext) -> Result<()> {
            Ok(self.0.send((worker.index(), worker.count(), worker.kept::<Rc<Cell<u32>>>()?.get()))?)
        }
    }
    let (job, (sender, receiver)) = (Job::new().with_workers(3), std::sync::mpsc::channel());
    numbers(&job, "numbers", 0..300).key_by(|&number| number).process("count", Counting(sender)).discard();
    job.run().unwrap();
    let mut closed: Vec<_> = receiver.try_iter().collect();
    closed.sort();
    assert_eq!(closed.iter().map(|it| (it.0, it.1)).collect::<Vec<_>>(), [(0, 3), (1, 3), (2, 3)]);
    assert_eq!(closed.iter().map(|it| it.2).sum::<u32>(), 300);
    assert!(closed.iter().all(|it| it.2 > 0));
}

#[test]
fn a_source_with_no_partitions_ends_at_once() {
    let job = Job::new();
    job.source("none", reads(0, |_, _, _| unreachable!()), Watermarks::<()>::in_order()).discard();
    assert_eq!(job.run().unwrap().operator("none").unwrap().records, 0);
}

#[test]
fn an_iterator_source_skips_what_was_read_only_if_it_is_known_to_start_over() {
    struct Resumed(IterSource<i64>);
    impl Source for Resumed {
        type Record = i64;
        type Position = connector::ItemsRead;
        type Reader = IterReader<i64>;

        fn partitions(&self) -> Result<usize> {
            self.0.partitions()
        }

        fn open(&self, partition: usize, _: Option<Self::Position>) -> Result<Self::Reader> {
            let reader = self.0.open(partition, Some(serde_json::from_str("3")?))?;
            assert_eq!(serde_json::to_value(reader.position())?["items"], 3);
            Ok(reader)
        }
    }
    let resumed = |source| {
        let (job, read) = (Job::new(), Collector::new());
        job.source("rest", Resumed(source), Watermarks::in_order()).sink("read", read.clone());
        job.run().map(|_| read.take())
    };
    assert_eq!(resumed(IterSource::replayable(|| 0..5, |_| at(0))).unwrap(), [3, 4]);
    assert_eq!(resumed(IterSource::live(7..9, |_| at(0))).unwrap(), [7, 8]);
    assert!(resumed(IterSource::new(0..5, |_| at(0))).unwrap_err().is_mismatch());
}

#[test]
fn a_file_sink_appends_whole_lines_from_every_worker() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "-1\n").unwrap();
    let source = reads(4, |partition, _, out| {
        (0..10_000).for_each(|number| out.emit(at(0), number * 4 + partition as i64));
        Ok(ReadStatus::Ended)
    });
    let job = Job::new().with_workers(4);
    let sink = FileSink::new(file.path(), |number: &i64, line| Ok(write!(line, "{number}")?));
    job.source("numbers", source, Watermarks::in_order()).sink_exactly_once("file", sink);
    job.run().unwrap();
    let mut lines: Vec<i64> =
        std::fs::read_to_string(&file).unwrap().lines().map(|it| it.parse().unwrap()).collect();
    lines.sort();
    assert_eq!(lines, (-1..40_000).collect::<Vec<_>>());
}

/// Tags each record with the epoch in which it was written.
#[derive(Clone)]
struct ByEpoch(Epoch, Collector<((usize, u64), Epoch)>);

impl Sink<(usize, u64)> for ByEpoch {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<(usize, u64)> for ByEpoch {
    fn write(&mut self, time: EventTime, record: (usize, u64)) -> Result<()> {
        self.1.write(time, (record, self.0))
    }

    fn end_epoch(&mut self, epoch: Epoch) -> Result<()> {
        assert_eq!(epoch, self.0);
        self.0.0 += 1;
        Ok(())
    }
}

#[test]
fn an_epoch_s_end_is_one_cut_through_each_partition_on_every_worker() {
    let source = reads(3, |partition, read, out| {
        std::thread::sleep(std::time::Duration::from_micros(100 * partition as u64 + 50));
        out.emit(at(0), (partition, read));
        Ok(if read < 299 { ReadStatus::More } else { ReadStatus::Ended })
    });
    let pass_on = Script::new(|call, _, cx| {
        if let Call::Record(record) = call {
            cx.collect(record);
        }
        Ok(())
    });
    let (job, tagged) = (Job::new().with_workers(3).with_epoch_length(ms(2)), Collector::new());
    job.source("source", source, Watermarks::in_order())
        .key_by(|record| record.1 as u32)
        .process("shuffle", pass_on)
        .sink("epochs", ByEpoch(Epoch(0), tagged.clone()));
    job.run().unwrap();
    let mut tagged = tagged.take();
    tagged.sort();
    assert_eq!(tagged.len(), 900);
    for partition in tagged.chunks(300) {
        assert!(partition.is_sorted_by_key(|it| it.1) && partition[0].1 < partition[299].1);
    }
}
