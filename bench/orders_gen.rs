//! Writes the standard order workload: `orders_gen DIR ORDERS ORDERS_PER_SECOND PARTITIONS SEED [unpaid|hot]`.
//! 80% of orders are paid in time, 2% after the 30-minute deadline, 18% never.
//! Each event arrives up to 4 s after its own time, in a random partition.
//! With `unpaid`, no order is paid and a random note brings each record to about 200 bytes.
//! With `hot`, each event is followed by a create of one and the same order, which the counts leave out.
//! Prints the number of events and of each outcome that a correct monitor reports.
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{BufWriter, Write};

const START_MS: u64 = 1_700_000_000_000;
const DEADLINE_MS: u64 = 1_800_000;
const MAX_DELAY_MS: u64 = 4_000;

fn mix(mut x: u64) -> u64 {
    x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

fn main() -> std::io::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let number = |i: usize| args[i].parse::<u64>().expect("a whole number");
    let (orders, rate, partitions, seed) = (number(2), number(3), number(4), number(5));
    let unpaid = args.get(6).is_some_and(|word| word == "unpaid");
    let hot = args.get(6).is_some_and(|word| word == "hot");
    let draw = |order: u64, slot: u64| mix(mix(seed) ^ (order * 16 + slot));
    let note = |order: u64| match unpaid {
        true => format!(
            r#","note":"{}""#,
            (8..13).map(|slot| format!("{:016x}", draw(order, slot))).collect::<String>()
        ),
        false => String::new(),
    };
    let mut files = (0..partitions)
        .map(|p| File::create(format!("{}/orders-{p}.jsonl", args[1])).map(BufWriter::new))
        .collect::<Result<Vec<_>, _>>()?;

    // The last two orders share an instant, so that a monitor's clock stops exactly there.
    let created_at = |order: u64| START_MS + order.min(orders - 2) * 1000 / rate;
    let last = created_at(orders - 1);
    let mut in_flight = BinaryHeap::new();
    let (mut events, mut paid, mut timed_out, mut late, mut open) = (0u64, 0u64, 0u64, 0u64, 0u64);
    for order in 0..=orders {
        let now = if order < orders { created_at(order) } else { u64::MAX };
        while let Some(&Reverse((arrival, id, time, pay))) = in_flight.peek() {
            if arrival > now {
                break;
            }
            in_flight.pop();
            events += 1;
            writeln!(
                files[(draw(id, 6 + u64::from(pay)) % partitions) as usize],
                r#"{{"orderId":"{:016x}","userId":"u{}","eventType":"{}","amount":{},"eventTime":{time}{}}}"#,
                draw(id, 0),
                draw(id, 1) % 1_000_000,
                if pay { "PAY" } else { "CREATE" },
                draw(id, 1) % 99_900 + 100,
                note(id),
            )?;
            if hot {
                writeln!(
                    files[(events % partitions) as usize],
                    r#"{{"orderId":"the-one-hot-order","userId":"u1","eventType":"CREATE","amount":100,"eventTime":{time}}}"#
                )?;
            }
        }
        if order == orders {
            break;
        }
        in_flight.push(Reverse((now + draw(order, 2) % MAX_DELAY_MS, order, now, false)));
        let pay_at = match draw(order, 3) % 100 {
            0..=79 => Some(now + 5_000 + draw(order, 4) % 600_000),
            80..=81 => Some(now + DEADLINE_MS + 1 + draw(order, 4) % 600_000),
            _ => None,
        }
        .filter(|&time| time <= last && !unpaid);
        if let Some(time) = pay_at {
            in_flight.push(Reverse((time + draw(order, 5) % MAX_DELAY_MS, order, time, true)));
        }
        match pay_at {
            Some(time) if time <= now + DEADLINE_MS => paid += 1,
            Some(_) => (timed_out, late) = (timed_out + 1, late + 1),
            None if now + DEADLINE_MS < last => timed_out += 1,
            None => open += 1,
        }
    }
    files.iter_mut().try_for_each(Write::flush)?;
    println!(
        r#"{{"events":{events},"completed":{paid},"timed_out":{timed_out},"completed_late":{late},"open":{open}}}"#
    );
    Ok(())
}
