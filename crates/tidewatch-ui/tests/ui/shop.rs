//! A running job with its page.

use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::IterSource;
use tidewatch::observe::Observer;
use tidewatch::*;
pub use tidewatch_services::eventually;
use tidewatch_ui::{Access, Ui};

pub const TOKEN: &str = "a-token-of-some-length";
/// As a key, in a record, and in a counter's name.
pub const MARKUP: &str = r#"<img src=x onerror="window.pwned=1"><script>window.pwned=1</script>\"#;

/// An order, and the milliseconds that it has.
type Order = (String, u64);

struct Unpaid(SideOutput<String>);

impl KeyedProcessFunction for Unpaid {
    type Key = String;
    type In = Order;
    type Out = ();
    type State = (String, u64);

    fn process_element(
        &self,
        (key, limit_ms): Order,
        state: &mut Option<Self::State>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        if limit_ms == 0 {
            cx.reject(|| format!("{key} has no limit"));
            return Ok(());
        }
        *state = Some((key, u64::MAX));
        cx.register_timer(cx.timestamp() + Duration::from_millis(limit_ms));
        cx.count(MARKUP);
        cx.move_gauge("open orders", 1);
        cx.set_gauge("last limit", limit_ms as f64);
        Ok(())
    }

    fn on_timer(&self, _: Timer, state: &mut Option<Self::State>, cx: &mut Context<Self>) -> Result<()> {
        cx.move_gauge("open orders", -1);
        state.take().into_iter().for_each(|order| cx.output(&self.0, order.0));
        Ok(())
    }
}

pub struct Shop {
    pub url: String,
    orders: Sender<Order>,
    stop: Stop,
    job: Option<JoinHandle<()>>,
    _ui: Ui,
}

impl Shop {
    /// `MARKUP` is pending, `MARKUP late` has timed out, and `MARKUP bad` was rejected.
    pub fn open(access: Access) -> Self {
        let (observer, stop, (orders, received)) = (Observer::new(), Stop::new(), channel());
        let (ui, watching, stopping) =
            (Ui::serve("0", &observer, access).unwrap(), observer.clone(), stop.clone());
        let job = std::thread::spawn(move || {
            let state = tempfile::tempdir().unwrap();
            let job = Job::new().with_workers(2).with_observer(&watching).with_stop(stopping);
            let job = job.with_checkpoints(Checkpoints::open(&state).unwrap());
            let (timeouts, now) = (job.side_output("timeouts"), |_: &Order| {
                EventTime::from_unix_millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap()
            });
            let events = job.source(
                "orders",
                IterSource::live(received, now),
                Watermarks::bounded_disorder(Duration::from_millis(100)),
            );
            let unpaid = events.key_by(|order| order.0.clone()).process("unpaid", Unpaid(timeouts));
            unpaid.side_output(&timeouts).discard();
            unpaid.discard();
            job.run().unwrap();
        });
        let shop = Self { url: format!("http://{}", ui.address()), orders, stop, job: Some(job), _ui: ui };
        [("", 600_000), (" late", 1), (" bad", 0)]
            .into_iter()
            .for_each(|(end, limit)| shop.orders.send((format!("{MARKUP}{end}"), limit)).unwrap());
        eventually(|| {
            observer.status().checkpoints > 1
                && observer.status().operators.iter().any(|it| !it.timeouts.is_empty())
        });
        shop
    }

    pub fn close(&mut self) {
        self.stop.request();
        _ = self.job.take().map(JoinHandle::join);
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.close();
    }
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}
