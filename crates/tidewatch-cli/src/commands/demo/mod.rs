//! `tidewatch demo`: a simulated shop with its page, and a partition that can be stalled.

mod shop;
mod unpaid;

use std::io::{self, IsTerminal};
use std::time::Duration;

use tidewatch::checkpoint::Checkpoints;
use tidewatch::observe::Observer;
use tidewatch::{Job, Stop, Watermarks};
use tidewatch_monitor::Error;
use tidewatch_ui::Expected;

use self::shop::{STALLING_PARTITION, Shop};
use self::unpaid::{ShopGlossary, Unpaid};
use crate::exit::{Exit, io_error};
use crate::terminal::human;
use crate::terminal::logs::write_line;
use crate::ui;

const LIMIT: Duration = Duration::from_secs(15);
const MAX_DELAY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Where the page is served [default: a free port on this machine]
    #[arg(long, value_name = "ADDRESS", default_value = "0", hide_default_value = true)]
    ui: String,
    /// Don't open a browser
    #[arg(long)]
    no_browser: bool,
}

pub fn run(args: Args) -> Result<Exit, Error> {
    let (observer, shop) = (Observer::with_glossary(ShopGlossary), Shop::open());
    let server = ui::serve(&args.ui, &observer, Expected::default())?;
    let address = ui::local_address(&server);
    let limit = human::duration(LIMIT);
    write_line(&format!("A simulated shop takes orders, which must be paid within {limit}."));
    write_line(&format!("Its page is at http://{address}/"));
    write_line(&format!("Press Enter to stall the partition {STALLING_PARTITION}, and Ctrl-C to end."));
    if !args.no_browser && io::stdout().is_terminal() {
        // The address has been printed, so a machine with no browser loses nothing.
        _ = open::that_detached(format!("http://{address}/"));
    }
    let (state, stop) = (tempfile::tempdir().map_err(io_error)?, Stop::on_signals().map_err(io_error)?);
    let stalled_shop = shop.clone();
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|_| toggle(&stalled_shop, &address))
    });

    let job =
        Job::new().with_observer(&observer).with_stop(stop).with_checkpoints(Checkpoints::open(&state)?);
    let timeouts = job.side_output("timed out");
    let paid = job
        .source("shop", shop, Watermarks::bounded_disorder(MAX_DELAY))
        .process("check", unpaid::CheckAmount)
        .key_by(|event| event.order.clone())
        .process_in_time_order("unpaid", Unpaid { limit: LIMIT, timeouts });
    paid.side_output(&timeouts).sink("reminders", unpaid::NullSink);
    paid.sink("receipts", unpaid::NullSink);
    job.run()?;
    Ok(Exit::default())
}

fn toggle(shop: &Shop, address: &str) {
    if shop.toggle_stall() {
        let order = shop.unpaid_order_due_next(LIMIT);
        write_line(&format!(
            "{STALLING_PARTITION} is stalled, so nothing times out: a payment could be waiting there."
        ));
        write_line(&format!("The unpaid {order} is about to be due. Ask the page about it, or run:"));
        write_line(&format!("  tidewatch explain {order} --ui {address}"));
        write_line("Press Enter to let the partition catch up.");
    } else {
        write_line(&format!("{STALLING_PARTITION} goes on. Press Enter to stall it again."));
    }
}
