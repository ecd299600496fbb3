//! Metrics, health, and who is let in.

use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use tidewatch::connector::{IterSource, Secret};
use tidewatch::observe::Observer;
use tidewatch::{EventTime, Job, Watermarks};
use tidewatch_services::free_address;
use tidewatch_ui::{Access, Ui, WithUi};

use crate::shop::{Shop, TOKEN, agent, eventually};

fn get(shop: &Shop, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = headers
        .iter()
        .fold(agent().get(format!("{}{path}", shop.url)), |it, (name, value)| it.header(*name, *value));
    let mut response = request.call().unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

#[test]
fn the_metrics_have_the_job_s_figures_and_no_key() {
    let shop = Shop::open(Access::default());
    let expected = [
        r#"tidewatch_records_in_total{operator="unpaid"} 3"#,
        r#"tidewatch_records_out_total{operator="orders"} 3"#,
        r#"tidewatch_records_late_total{operator="unpaid"} 0"#,
        r#"tidewatch_records_rejected_total{operator="unpaid"} 1"#,
        r#"tidewatch_side_output_records_total{operator="unpaid",output="timeouts"} 1"#,
        r#"tidewatch_timers_pending{clock="event",operator="unpaid"} 1"#,
        r#"tidewatch_timers_fired_total{clock="event",operator="unpaid"} 1"#,
        r#"tidewatch_timers_fired_total{clock="processing",operator="unpaid"} 0"#,
        r#"tidewatch_keys{operator="unpaid"} 1"#,
        r#"tidewatch_level{name="open orders",operator="unpaid"} 1"#,
        "tidewatch_restarts_total 0",
        "tidewatch_running 1",
    ];
    let text = get(&shop, "/metrics", &[]).1;
    expected.iter().for_each(|line| assert!(text.lines().any(|it| it == *line), "{line} is not in {text}"));
    for name in [
        "watermark_lag_seconds",
        "partition_lag_seconds",
        "state_stored_bytes",
        "checkpoint_bytes",
        "counted_total",
        "reading",
    ] {
        assert!(text.contains(&format!("\ntidewatch_{name}")), "{name}");
    }
    assert!(
        text.lines().all(|line| line.starts_with('#') || line.starts_with("tidewatch_"))
            && !text.contains(" late\"")
    );
}

#[test]
#[ignore = "needs promtool: run services/run test"]
fn promtool_accepts_the_metrics() {
    let text = get(&Shop::open(Access::default()), "/metrics", &[]).1;
    let mut promtool =
        Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().expect("promtool");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success() && text.lines().count() > 60);
}

#[test]
fn a_job_is_ready_only_while_it_runs() {
    let mut shop = Shop::open(Access::default());
    assert_eq!(["/healthz", "/readyz"].map(|path| get(&shop, path, &[]).0), [200, 200]);
    shop.close();
    eventually(|| ["/healthz", "/readyz"].map(|path| get(&shop, path, &[]).0) == [200, 503]);
}

#[test]
fn a_job_s_own_page_is_served_until_the_job_ends_or_is_dropped() {
    let address = free_address();
    let job = Job::new().with_workers(1).with_ui(&address).unwrap();
    let numbers = IterSource::new(1..=1, |&millis| EventTime::from_unix_millis(millis));
    let (url, (statuses, received)) = (format!("http://{address}/healthz"), std::sync::mpsc::channel());
    job.source("numbers", numbers, Watermarks::in_order())
        .map(move |_| statuses.send(agent().get(&url).call().unwrap().status()).unwrap())
        .discard();
    job.run().unwrap();
    assert_eq!(received.try_recv().unwrap(), 200);
    assert!(TcpStream::connect(&address).is_err());

    let job = Job::new().with_ui(&address).unwrap();
    assert!(TcpStream::connect(&address).is_ok());
    drop(job);
    assert!(TcpStream::connect(&address).is_err());
}

#[test]
fn a_foreign_host_and_a_write_are_refused() {
    let shop = Shop::open(Access::default().allowing_host("monitor.example"));
    for (host, status) in [
        ("localhost:1", 200),
        ("[::1]:80", 200),
        ("Monitor.example", 200),
        ("other.example", 403),
        ("127.0.0.1.other.example", 403),
    ] {
        for path in ["/", "/metrics", "/api/status", "/api/explain?key=a"] {
            assert_eq!(get(&shop, path, &[("Host", host)]).0, status, "{host}{path}");
        }
    }
    assert_eq!(agent().post(format!("{}/api/status", shop.url)).send_empty().unwrap().status(), 405);
    assert_eq!(
        ["/api/explain", "/../Cargo.toml", "/api/explain?key=%ff%00"].map(|path| get(&shop, path, &[]).0),
        [400, 404, 200]
    );
}

#[test]
fn with_a_token_nothing_of_the_job_is_shown_without_it() {
    let shop = Shop::open(Access::default().with_token(Secret::new(TOKEN)));
    let (right, wrong) = (format!("Bearer {TOKEN}"), format!("Bearer {TOKEN}x"));
    for path in ["/metrics", "/api/status", "/api/upcoming", "/api/explain?key=a"] {
        let statuses = ["", &wrong, &right].map(|given| get(&shop, path, &[("Authorization", given)]).0);
        assert_eq!(statuses, [401, 401, 200], "{path}");
    }
    assert_eq!(["/", "/healthz", "/readyz"].map(|path| get(&shop, path, &[]).0), [200; 3]);
}

#[test]
fn only_loopback_is_served_without_a_token() {
    let serve = |address, access| {
        Ui::serve(address, &Observer::new(), access).map(|ui| ui.address()).map_err(|it| it.to_string())
    };
    assert!(
        ["0", ":0", "localhost:0"]
            .into_iter()
            .all(|address| serve(address, Access::default()).unwrap().ip().is_loopback())
    );
    assert!(
        ["0.0.0.0:0", "[::]:0"]
            .into_iter()
            .all(|address| serve(address, Access::default()).unwrap_err().contains("needs a token"))
    );
    assert!(
        serve("0", Access::default().with_token(Secret::new("short"))).unwrap_err().contains("16 or more")
    );
    assert!(serve("nowhere", Access::default()).unwrap_err().contains("must be a port"));
}
