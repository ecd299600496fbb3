//! An inbox beside a plain file that is appended to and synced: `cargo bench -p tidewatch --bench inbox -- [FOLDER]`.
//!
//! Behind the inbox, a keyed function keeps each order and sets its timer. The two sides take turns on one disk.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use tidewatch::checkpoint::Checkpoints;
use tidewatch::{Inbox, Job, Result, StateReader, TimerName};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

const ROUNDS: u64 = 20;
const CALLS_PER_ROUND: u64 = 200;
const SENDERS: u64 = 256;
const RUN_FOR: Duration = Duration::from_secs(10);

type Event = (u64, String);

fn event(order: u64) -> Event {
    (order, "a create of about this many bytes".to_owned())
}

/// Adds the time of each of one round's calls.
fn time_round(times: &mut Vec<Duration>, mut call: impl FnMut(u64) -> Result<()>) -> Result<()> {
    for _ in 0..CALLS_PER_ROUND {
        let began = Instant::now();
        call(times.len() as u64)?;
        times.push(began.elapsed());
    }
    Ok(())
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}

fn one_sender(
    inbox: &Inbox<Event>,
    orders: &StateReader<u64, String>,
    file: &mut File,
    runtime: &Runtime,
) -> Result<()> {
    let [mut plain, mut blocking, mut awaited, mut queried] = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        time_round(&mut plain, |_| Ok(file.write_all(&[b'x'; 64]).and_then(|()| file.sync_data())?))?;
        time_round(&mut blocking, |order| Ok(inbox.send_blocking(event(order))?))?;
        time_round(&mut awaited, |order| Ok(runtime.block_on(inbox.send(event(order)))?))?;
        time_round(&mut queried, |order| {
            Ok(orders.get_blocking(order)?.value.map(drop).ok_or("an order is lost")?)
        })?;
    }
    let [plain, blocking, awaited, queried] = [plain, blocking, awaited, queried].map(median_micros);
    println!("append and sync: {plain:.0} µs");
    println!("send_blocking: {blocking:.0} µs, {:.2} times as long", blocking / plain);
    println!("send: {awaited:.0} µs, {:.2} times as long", awaited / plain);
    println!("a query: {queried:.0} µs");
    Ok(())
}

/// Returns how many events were acknowledged.
async fn many_senders(inbox: &Inbox<Event>) -> Result<u64> {
    let (began, mut senders) = (Instant::now(), JoinSet::new());
    for sender in 1..=SENDERS {
        let inbox = inbox.clone();
        senders.spawn(async move {
            let mut sent = 0;
            while began.elapsed() < RUN_FOR {
                inbox.send(event(sender << 32 | sent)).await?;
                sent += 1;
            }
            Ok(sent)
        });
    }
    let sent = senders.join_all().await.into_iter().sum::<Result<u64>>()?;
    println!("{SENDERS} senders: {:.0} events a second", sent as f64 / began.elapsed().as_secs_f64());
    Ok(sent)
}

fn main() -> Result<()> {
    let parent =
        std::env::args().skip(1).find(|it| it != "--bench").map_or_else(std::env::temp_dir, Into::into);
    let (folder, runtime) = (tempfile::tempdir_in(parent)?, Runtime::new()?);
    let job = Job::new().with_checkpoints(Checkpoints::open(folder.path().join("state"))?);
    let (inbox, events) = job.inbox::<Event>("events");
    let keeping = events.key_by_first().on_record::<_, (), _>(|text, order, cx| {
        *order = Some(text);
        cx.set_timer(TimerName::new("due"), cx.timestamp() + Duration::from_mins(30));
        Ok(())
    });
    keeping.process("orders").discard();
    let running = job.spawn()?;
    let orders = running.state("orders")?;
    one_sender(&inbox, &orders, &mut File::create(folder.path().join("plain"))?, &runtime)?;
    let sent = runtime.block_on(many_senders(&inbox))?;
    orders.get_blocking(0_u64)?;
    let keys = running.stop_blocking()?.operator("orders").map(|counts| counts.keys);
    if keys == Some(sent + ROUNDS * CALLS_PER_ROUND) {
        Ok(())
    } else {
        Err(format!("the job has {keys:?} orders").into())
    }
}
