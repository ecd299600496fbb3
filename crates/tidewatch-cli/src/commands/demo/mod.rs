//! `tidewatch demo`: a simulated shop that writes files, an ordinary job that follows them, and a writer that can be stalled.

mod shop;

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Args as _;
use tidewatch_monitor::Error;

use self::shop::{LIMIT, STALLING_FILE, Shop};
use crate::exit::{Exit, io_error};
use crate::job_file::{JobFile, RunFlags};
use crate::runner::{self, JobPlan, Page};
use crate::terminal::human;
use crate::terminal::logs::write_line;

const JOB_FILE: &str = "shop.toml";

#[derive(clap::Args)]
pub struct Args {
    /// Where the page is served [default: a free port on this machine]
    #[arg(long, value_name = "ADDRESS", default_value = "0", hide_default_value = true)]
    ui: String,
    /// Don't open a browser
    #[arg(long)]
    no_browser: bool,
}

pub fn run(Args { ui, no_browser }: Args) -> Result<Exit, Error> {
    let folder = tempfile::tempdir().map_err(io_error)?;
    // With relative paths, the page names the shop's files without their temporary folder.
    std::env::set_current_dir(&folder).map_err(io_error)?;
    std::fs::write(JOB_FILE, include_str!("shop.toml")).map_err(io_error)?;
    let shop = Shop::open().map_err(io_error)?;
    let no_flags = RunFlags::augment_args(clap::Command::new("demo")).get_matches_from(["demo"]);
    let plan = JobFile::read(Path::new(JOB_FILE))?.plan(&RunFlags::default(), &no_flags)?;

    let limit = human::duration(LIMIT);
    write_line(&format!("A simulated shop takes orders, which must be paid within {limit}."));
    write_line(&format!("Its job file, its input and its alerts are in {}.", folder.path().display()));
    let on_served = Box::new(move |address: String| {
        write_line(&format!("Press Enter to stall the writer of {STALLING_FILE}, and Ctrl-C to end."));
        if !no_browser && io::stdout().is_terminal() {
            // The address has been printed, so a machine with no browser loses nothing.
            _ = open::that_detached(format!("http://{address}/"));
        }
        std::thread::spawn(move || {
            io::stdin().lines().map_while(Result::ok).for_each(|_| toggle(&shop, &address))
        });
    });
    runner::run(JobPlan { page: Some(Page { address: ui, on_served }), ..plan })?;
    Ok(Exit::default())
}

fn toggle(shop: &Shop, address: &str) {
    if shop.toggle_stall() {
        let order = shop.unpaid_order_due_next();
        write_line(&format!(
            "{STALLING_FILE} is stalled, so no order times out: a payment could be waiting there."
        ));
        write_line(&format!("The unpaid {order} is about to be due. Ask the page about it, or run:"));
        write_line(&format!("  tidewatch explain {order} --ui {address}"));
        write_line("Press Enter to let the writer catch up.");
    } else {
        write_line(&format!("{STALLING_FILE} goes on. Press Enter to stall it again."));
    }
}
