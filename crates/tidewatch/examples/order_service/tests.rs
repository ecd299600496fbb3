//! The service under `kill -9`. The test's own binary is started again as the service. `KILLS` sets how often.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, sleep};
use std::time::Instant;

use tidewatch_services::{SettableClock, eventually, newest_checkpoint};

use super::*;

const LIMIT: Duration = Duration::from_secs(3);
const STATE: &str = "ORDER_SERVICE_STATE";
const SECONDS: &str = "ORDER_SERVICE_SECONDS";

/// Is killed when it is dropped.
struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[derive(Default)]
struct Rig {
    limit: Duration,
    clock: Option<SettableClock>,
    /// The service's address while it runs.
    address: Mutex<Option<String>>,
    /// Each order that has timed out, with the ids that it came under.
    timeouts: Mutex<BTreeMap<String, BTreeSet<String>>>,
}

impl Rig {
    fn start<'a>(&'a self, state: &std::path::Path, scope: &'a thread::Scope<'a, '_>) -> Service {
        let mut command = Command::new(std::env::current_exe().unwrap());
        // With no filter, the mark of an ignored test would be printed in front of the first timeout.
        command
            .args(["under_kills", "--nocapture", "--quiet"])
            .env(STATE, state)
            .env(SECONDS, self.limit.as_secs().to_string())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.clock.iter().for_each(|clock| clock.give_to(&mut command));
        let mut service = Service(command.spawn().unwrap());
        let printed = BufReader::new(service.0.stdout.take().unwrap()).lines();
        scope.spawn(move || {
            for line in
                printed.filter_map(|line| serde_json::from_str::<BTreeMap<String, String>>(&line.ok()?).ok())
            {
                self.timeouts
                    .lock()
                    .unwrap()
                    .entry(line["order"].clone())
                    .or_default()
                    .insert(line["id"].clone());
            }
        });
        let said = BufReader::new(service.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        *self.address.lock().unwrap() = Some(said.strip_prefix("listening on ").expect(&said).to_owned());
        service
    }

    /// Tries until the service answers, and returns its status.
    fn call(&self, path: &str, body: Option<String>) -> u16 {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.build().new_agent();
        loop {
            let url = self.address.lock().unwrap().as_ref().map(|address| format!("http://{address}{path}"));
            let response = url.and_then(|url| match &body {
                Some(body) => agent.post(url).content_type("application/json").send(body).ok(),
                None => agent.get(url).call().ok(),
            });
            match response {
                Some(response) => return response.status().as_u16(),
                None => sleep(Duration::from_millis(5)),
            }
        }
    }

    /// Creates orders and pays every second one. Returns each order with whether it must time out, if that is certain.
    fn shop(&self, client: usize, is_over: &AtomicBool) -> Vec<(String, Option<bool>)> {
        let place = |number: usize| {
            let (order, began, pays) = (format!("{client}-{number}"), Instant::now(), number % 2 == 1);
            let send = |kind| self.call("/events", Some(format!(r#"{{"order":"{order}","type":"{kind}"}}"#)));
            let look_up = || self.call(&format!("/orders/{order}"), None);
            assert_eq!(send("create"), 200);
            assert!(look_up() == 200 || began.elapsed() >= LIMIT, "{order} is not seen");
            if pays {
                assert_eq!((send("pay"), look_up()), (200, 404));
            }
            (order, (!pays || began.elapsed() < LIMIT).then_some(!pays))
        };
        (0..).take_while(|_| !is_over.load(SeqCst)).map(place).collect()
    }
}

#[test]
fn under_kills_every_unpaid_order_times_out_under_one_id_and_no_paid_one_does() {
    if let Ok(state) = std::env::var(STATE) {
        let limit = Duration::from_secs(std::env::var(SECONDS).unwrap().parse().unwrap());
        return tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(serve(&state, "127.0.0.1:0", limit))
            .unwrap();
    }
    let kills = std::env::var("KILLS").map_or(25, |kills| kills.parse().unwrap());
    let rig = &Rig { limit: LIMIT, ..Rig::default() };
    let (state, is_over) = (tempfile::tempdir().unwrap(), &AtomicBool::new(false));
    let mut random = fastrand::Rng::with_seed(7);
    let orders = thread::scope(|scope| {
        let clients = [0, 1, 2, 3].map(|client| scope.spawn(move || rig.shop(client, is_over)));
        for _ in 0..kills {
            let _service = rig.start(state.path(), scope);
            sleep(Duration::from_millis(random.u64(0..600)));
            *rig.address.lock().unwrap() = None;
        }
        let _service = rig.start(state.path(), scope);
        is_over.store(true, SeqCst);
        let orders = Vec::from_iter(clients.into_iter().flat_map(|client| client.join().unwrap()));
        let due =
            Vec::from_iter(orders.iter().filter(|(_, must)| *must == Some(true)).map(|(order, _)| order));
        sleep(LIMIT);
        eventually(|| {
            let timeouts = rig.timeouts.lock().unwrap();
            due.iter().all(|order| timeouts.contains_key(*order))
        });
        orders
    });
    let timeouts = rig.timeouts.lock().unwrap();
    let wrong =
        orders.iter().filter(|(order, must)| must.is_some_and(|must| must != timeouts.contains_key(order)));
    assert_eq!(Vec::from_iter(wrong), [] as [&(String, Option<bool>); 0]);
    assert!(timeouts.values().all(|ids| ids.len() == 1));
    assert_eq!(BTreeSet::from_iter(timeouts.values().flatten()).len(), timeouts.len());
    assert!(orders.len() > kills, "only {} orders were placed", orders.len());
    println!("{kills} kills, {} orders, {} timeouts", orders.len(), timeouts.len());
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_step_of_the_wall_clock_times_nothing_out_even_after_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let (state, clock) = (folder.path().join("state"), SettableClock::new(folder.path().join("clock")));
    let rig = &Rig { limit: Duration::from_mins(30), clock: Some(clock), ..Rig::default() };
    thread::scope(|scope| {
        let service = rig.start(&state, scope);
        assert_eq!(rig.call("/events", Some(r#"{"order":"A1","type":"create"}"#.to_owned())), 200);
        sleep(Duration::from_secs(4));
        let idle = newest_checkpoint(&state);
        rig.clock.as_ref().unwrap().set("+1h");
        eventually(|| newest_checkpoint(&state) > idle);
        assert_eq!(rig.call("/orders/A1", None), 200);
        drop(service);
        let _service = rig.start(&state, scope);
        assert_eq!(rig.call("/orders/A1", None), 200);
    });
}
