//! The progress bar, on standard error if that is a terminal.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tidewatch_monitor::{Pass, Progress};

/// A run shorter than this shows no bar.
const SHOW_AFTER: Duration = Duration::from_millis(500);
const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// Shows `progress` while `work` runs. Whatever `work` prints to the terminal must go through the bar's `suspend`.
pub fn show_during<T>(progress: &Progress, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let (bar, (finished, finish)) = (&ProgressBar::hidden(), channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut shown = None;
            while finish.recv_timeout(if shown.is_some() { REDRAW_EVERY } else { SHOW_AFTER })
                == Err(RecvTimeoutError::Timeout)
            {
                let (pass, done, total) = progress.now();
                if shown.replace((pass, total)) != Some((pass, total)) {
                    begin(bar, pass, total);
                }
                bar.set_position(done);
            }
            bar.finish_and_clear();
        });
        let _finished = finished;
        work(bar)
    })
}

fn begin(bar: &ProgressBar, pass: Pass, total: Option<u64>) {
    let template = match total {
        Some(_) => "{msg:8} {wide_bar} {bytes} of {total_bytes}, {eta} left",
        None => "{msg:8} {bytes}",
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.set_length(total.unwrap_or(0));
    bar.set_message(if pass == Pass::Scanning { "Scanning" } else { "Deciding" });
    bar.reset();
    if bar.is_hidden() {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
}
