//! A monitor's page, in Chromium. The screenshots are left under `target/tmp`.

use std::io::Write;
use std::ops::Range;

use rustix::process::Signal;
use serde_json::json;
use tidewatch_services::{Browser, Kafka, free_address};

use crate::broker::{Topic, now_ms};
use crate::cluster::Cluster;
use crate::following::append;
use crate::looking::{page_of, says};
use crate::running::{RULE, Running, event};
use crate::support::Sandbox;

const HOUR: i64 = 3_600_000;
const DESKTOP: u32 = 1280;
const PHONE: u32 = 360;
const UNPAID: &str = "[data-id='deadline unpaid']";
const UNSHIPPED: &str = "[data-id='deadline unshipped']";
const MARKUP: &str = "<img src=x onerror=window.pwned=1>";

const TWO_RULES: &str = r#"
[source.orders]
input = "orders.jsonl"
follow = true
key = "id"
time = "at"
max_delay = "0s"
max_stall = "0s"

[deadline.unpaid]
start = "type=create"
end = "type=pay"
within = "1h"

[deadline.unshipped]
start = "type=pay"
end = "type=ship"
within = "1d"
"#;

fn events(prefix: &str, numbers: Range<u32>, kind: &str, at_ms: i64) -> String {
    numbers.map(|number| event(format!("{prefix}{number:02}"), kind, at_ms) + "\n").collect()
}

/// 58 records. 17 orders were paid in time, 12 have timed out and 3 are open. Of the paid ones, 8 are still to be shipped.
fn orders() -> String {
    let (now, earlier) = (now_ms(), now_ms() - 2 * HOUR);
    events("paid-", 0..17, "create", earlier)
        + &events("late-", 0..12, "create", earlier)
        + &events("paid-", 0..17, "pay", earlier + 1_000)
        + &events("paid-", 0..9, "ship", earlier + 2_000)
        + &events("open-", 0..3, "create", now)
}

fn shop() -> Sandbox {
    Sandbox::new().with("job.toml", TWO_RULES).with("orders.jsonl", orders())
}

fn browse(job: &mut Running, width: u32) -> Browser {
    Browser::open(&format!("http://{}/", page_of(job)), width)
}

fn open<'a>(sandbox: &'a Sandbox, command: &str, width: u32) -> (Running<'a>, Browser) {
    let mut job = Running::start(sandbox, &format!("{command} --ui 0"));
    let browser = browse(&mut job, width);
    (job, browser)
}

fn ask_about(browser: &Browser, key: &str) {
    browser.value("document.activeElement.blur()");
    browser.press(&format!("/{key}{}", Browser::ENTER));
}

fn count_of(browser: &Browser, selector: &str) -> u64 {
    browser.value(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn each_outcome_has_its_total_and_the_share_in_time_is_shown() {
    let sandbox = Sandbox::new().with("in", orders());
    let (_job, browser) =
        open(&sandbox, &format!("deadline in --follow {RULE} --within 1h --max-delay 0s"), DESKTOP);
    browser.sees("#rules", "In time 58.6% 17 completed 12 timed out");
    browser.sees("#rules", "Overdue 12 Open 3 Next due in ");
    assert!(browser.sees("#rows", "late-11 timed out").contains("late-00"));
    browser.click("#kinds [data-list=open]");
    assert!(!browser.sees("#rows", "open-02 open").contains("late-"));
    browser.click("#to-job");
    browser.sees("#outcomes", "completed 17 in all timed_out 12 in all");
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn after_a_restart_the_timeouts_and_rejects_are_still_counted() {
    let sandbox = Sandbox::new().with("in", orders() + "no record\n");
    let address = free_address();
    let command =
        format!("deadline in --follow {RULE} --within 1h --max-delay 0s --state state --ui {address}");
    let mut job = Running::start(&sandbox, &command);
    let browser = browse(&mut job, DESKTOP);
    browser.sees("#rules", "12 timed out 1 rejected");
    job.stop();
    browser.sees("#phase", "No answer");

    let _job = Running::start(&sandbox, &command);
    browser.sees("#phase", "Running");
    browser.sees("#timeouts-total", "12 timeouts. None is listed");
    browser.sees("#rejects-total", "1 rejected record. None is listed");
    browser.sees("#rows", "late-11 timed out");
    let page = browser.sees("body", "17 completed 12 timed out 1 rejected");
    assert!(!page.contains("Nothing has timed out") && !page.contains("No record has been"), "{page}");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn a_job_that_waits_for_its_broker_says_so_and_claims_no_totals() {
    let sandbox = Sandbox::new();
    let command = format!("deadline kafka://{}/orders {RULE} --within 1h --ui 0", free_address());
    let mut job = Running::spawn(&sandbox, sandbox.command(&command));
    let browser = browse(&mut job, PHONE);
    browser.sees("#phase", "Starting");
    browser.sees("#rules", "appear once the job has started");
    browser.sees("#trouble", "127.0.0.1");
    let page = browser.text("body");
    assert!(!page.contains("Nothing") && !page.contains("No record has been"), "{page}");
    browser.screenshot("page-phone-starting");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn every_silent_sensor_can_be_found_until_it_recovers() {
    let readings = events("sensor-", 0..31, "reading", now_ms() - 2 * HOUR)
        + &events("well-", 0..4, "reading", now_ms());
    let sandbox = Sandbox::new().with("in", readings);
    let (_job, browser) =
        open(&sandbox, "silence in --follow --key id --time at --within 1h --max-delay 0s", PHONE);
    browser.sees("#rules", "Silent now 31 Alive 4");
    browser.sees("#pager", "Page 1: 25 of 31");
    let first = browser.text("#rows");
    browser.click("#next");
    browser.sees("#pager", "Page 2: 6 of 31");
    let both = first + &browser.text("#rows");
    assert!((0..31).all(|number| both.matches(&format!("sensor-{number:02} silent")).count() == 1), "{both}");
    browser.click("#previous");
    browser.sees("#pager", "Page 1: 25 of 31");

    browser.value("document.getElementById('search').focus()");
    browser.press("SENSOR-2");
    browser.sees("#pager", "10 found");
    append(&sandbox, "in", &events("sensor-", 20..29, "reading", now_ms()));
    browser.sees("#pager", "1 found");
    browser.sees("#rules", "31 silent 9 recovered");
    browser.click("#rules [data-list=overdue]");
    browser.sees("#pager", "22 of 22");
    let page = browser.text("body");
    assert!(page.contains("sensor-29") && !page.contains("sensor-28"), "{page}");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn two_rules_are_shown_apart_and_their_input_is_counted_once() {
    let sandbox = shop();
    let (_job, browser) = open(&sandbox, "run job.toml", DESKTOP);
    browser.sees(UNPAID, "Overdue 12 Open 3");
    browser.sees(UNSHIPPED, "Overdue 0 Open 8");
    browser.sees(UNSHIPPED, "In time 100% 9 completed 0 timed out");
    browser.sees("#rows", "late-00 unpaid timed out");
    browser.sees("#timeouts", "unpaid timed_out as of");
    browser.screenshot("page-two-rules");
    browser.click(&format!("{UNSHIPPED} [data-list=open]"));
    assert!(!browser.sees("#rows", "paid-16 unshipped open").contains("open-"));
    browser.click("#to-job");
    browser.sees("#pending", "unpaid: open cases 3 unshipped: open cases 8");
    assert_eq!(browser.text("#partitions td:last-child"), "58");
    browser.screenshot("page-job");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn bad_lines_are_listed_once_each_and_those_left_out_are_counted() {
    let sandbox = shop();
    let (_job, browser) = open(&sandbox, "run job.toml", DESKTOP);
    let bad_lines = |numbers: Range<u32>| String::from_iter(numbers.map(|it| format!("bad line {it}!\n")));
    browser.sees("#rejects", "No record has been rejected.");
    append(&sandbox, "orders.jsonl", &bad_lines(0..8));
    let totals =
        browser.sees("#rejects-total", "8 rejected records in unpaid, 8 rejected records in unshipped");
    assert!(totals.contains("is listed once"), "{totals}");
    let listed = browser.text("#rejects");
    assert!((0..8).all(|number| listed.matches(&format!("bad line {number}!")).count() == 1), "{listed}");
    append(&sandbox, "orders.jsonl", &bad_lines(8..100));
    let totals = browser.sees("#rejects-total", "100 rejected records in unshipped");
    assert!(totals.contains("This list has ") && count_of(&browser, "#rejects li") <= 20, "{totals}");
    browser.prefer("dark");
    browser.resize(DESKTOP, 1300);
    browser.screenshot("page-dark");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn the_answer_for_an_order_paid_late_says_so_and_names_its_rule() {
    let sandbox = shop();
    let (_job, browser) = open(&sandbox, "run job.toml", DESKTOP);
    browser.sees(UNPAID, "12 timed out");
    append(
        &sandbox,
        "orders.jsonl",
        &(events("late-", 0..1, "pay", now_ms()) + &events("late-", 0..1, "ship", now_ms())),
    );
    browser.sees(UNPAID, "1 completed late");
    browser.sees(UNSHIPPED, "10 completed");
    ask_about(&browser, "late-00");
    let answer = browser.sees("#answer", "timed out");
    assert!(answer.starts_with("Rule unpaid: ") && answer.contains("Its end came 1h late"), "{answer}");
    ask_about(&browser, "paid-16");
    assert!(browser.sees("#answer", "not due yet").starts_with("Rule unshipped: "));
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn the_open_answer_about_the_demo_s_order_follows_it_from_stalled_to_timed_out() {
    let sandbox = Sandbox::new();
    let mut demo = Running::spawn(&sandbox, sandbox.command("demo"));
    let (browser, mut keyboard) = (browse(&mut demo, DESKTOP), demo.child.stdin.take().unwrap());
    browser.sees("#rows", "unpaid timed out");
    browser.screenshot("page-demo");
    writeln!(keyboard).unwrap();
    demo.await_notice("catch up");
    let command =
        demo.notices().lines().find_map(|line| line.strip_prefix("  tidewatch ")).unwrap().to_owned();
    ask_about(&browser, command.split(' ').nth(1).unwrap());
    let first = browser.sees("#answered", "As of ");
    assert!(browser.sees("#answer", "which has stalled").contains("orders-west.jsonl"));
    browser.sees("#phase", "Input stalled");
    browser.screenshot("page-demo-stalled");
    writeln!(keyboard).unwrap();
    browser.sees("#answer", "timed out at");
    assert_ne!(browser.text("#answered"), first);
    says(&sandbox, &command, &["timed out at"]);
    demo.stop();
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn no_panel_freezes_and_a_job_in_trouble_is_not_called_running() {
    let sandbox = shop();
    let (job, browser) = open(&sandbox, "run job.toml", DESKTOP);
    browser.sees("#phase", "Running");

    // A key that was clicked has the focus again once its answer is closed.
    browser.click("#rows [data-key=late-05]");
    browser.click("#close");
    append(&sandbox, "orders.jsonl", &events("late-", 0..1, "pay", now_ms()));
    browser.until("#rows", |rows| rows.contains("late-01") && !rows.contains("late-00"));
    assert_eq!(browser.value("document.activeElement.dataset.key"), "late-05");

    let number =
        format!("document.querySelector({:?}).firstChild", format!("{UNPAID} [data-id=completed] b"));
    browser.value(&format!("getSelection().setBaseAndExtent({number}, 0, {number}, 2)"));
    append(&sandbox, "orders.jsonl", &events("open-", 0..1, "pay", now_ms()));
    browser.sees(UNPAID, "18 completed");
    assert_eq!(browser.value("String(getSelection())"), "18");

    job.signal(Signal::STOP);
    browser.sees("#phase", "No answer");
    browser.sees("#trouble", "These are its figures of ");
    browser.click("#kinds [data-list=open]");
    browser.sees("#rows", "Reading the cases");
    job.signal(Signal::CONT);
    browser.sees("#rows", "open-01");
    browser.sees("#phase", "Running");

    std::fs::remove_file(sandbox.path("orders.jsonl")).unwrap();
    browser.sees("#phase", "Input unreachable");
    browser.sees("#trouble", "\"orders.jsonl\" can’t be read");
    assert_eq!(browser.value("document.getElementById('phase').className"), "pill bad");
}

/// The lowest contrast between a pill's text and its background, over all tones, by WCAG's formula.
const LOWEST_CONTRAST: &str = r#"Math.min(...["", "good", "warn", "bad"].map((tone) => {
    const pill = document.body.appendChild(Object.assign(document.createElement("span"), { className: `pill ${tone}` }));
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const [text, back] = ["color", "backgroundColor"].map((property) => {
        for (canvas.fillStyle of [getComputedStyle(document.body).backgroundColor, getComputedStyle(pill)[property]]) canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => ((it / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    });
    pill.remove();
    return Math.max(text / back, back / text);
}))"#;

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn on_a_phone_everything_is_legible_and_rightly_named() {
    let earlier = now_ms() - 2 * HOUR - 1_000;
    let odd = format!(
        "{}\n{{\"id\":\"{MARKUP}\",\"type\":\"create\",\"at\":{earlier},\"{MARKUP}\":\"`{MARKUP}`\",\"sum\":32.00}}\n{{\"type\":\"create\",\"at\":{earlier}}}\n",
        event("stray", "pay", earlier - HOUR)
    );
    let sandbox = Sandbox::new().with("orders.jsonl", odd + &orders());
    let mut command = sandbox.command(&format!(
        "deadline orders.jsonl --follow {RULE} --within 1h --remember 2h --max-delay 0s --ui 0"
    ));
    command.env("TIDEWATCH_UI_TOKEN", "a-token-of-some-length");
    let mut job = Running::spawn(&sandbox, command);
    let browser = browse(&mut job, PHONE);
    browser.sees("#unlock", "needs its token");
    browser.press(&format!("wrong{}", Browser::ENTER));
    browser.sees("#unlock", "That token is wrong");
    browser.press(&format!("a-token-of-some-length{}", Browser::ENTER));
    browser.sees("#rules", "1 unmatched");
    assert!(!browser.text("body").contains("That token is wrong"));

    assert!(!browser.sees("#timeouts", "timed_out").contains("stray"));
    assert!(
        !browser.sees("#rejects", "orders.jsonl:3").contains('`')
            && count_of(&browser, "#rejects code:not(.record)") > 0
    );
    assert!(browser.sees("#rows", &format!("{MARKUP} `{MARKUP}` sum 32.00")).starts_with(MARKUP));
    assert_eq!(count_of(&browser, "main img"), 0);
    for scheme in ["dark", "light"] {
        browser.prefer(scheme);
        browser.screenshot(&format!("page-phone-{scheme}"));
        assert!(browser.value(LOWEST_CONTRAST).as_f64().unwrap() >= 4.5, "{scheme}");
    }
    browser.click("#rows button");
    browser.sees("#answered", "As of");
    browser.screenshot("page-phone-answer");
    let too_low = "[...document.querySelectorAll('button, input, select, summary, a')]
        .filter((it) => it.checkVisibility() && it.offsetHeight < 44).map((it) => it.outerHTML)";
    let fits = "document.documentElement.scrollWidth <= innerWidth";
    assert_eq!((browser.value(too_low), browser.value(fits)), (json!([]), json!(true)));

    browser.click("#to-job");
    assert!(!browser.sees("#pending", "open cases 3").contains("keys"));
    assert_eq!(browser.text("#partitions tbody th"), "orders.jsonl input");
    let cut_off = "[...document.querySelectorAll('.node, .node > span')].filter((it) => {
        if (!it.children.length) it.textContent = it.textContent.replace(/\\d+%/, '100%');
        return it.scrollWidth > it.clientWidth || it.scrollHeight > it.clientHeight;
    }).map((it) => it.textContent)";
    browser.sees("#graph", "backpressure");
    assert_eq!((browser.value(cut_off), browser.value(fits)), (json!([]), json!(true)));
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn standard_input_is_not_called_partition_0() {
    let sandbox = Sandbox::new();
    let mut job =
        Running::spawn(&sandbox, sandbox.command(&format!("deadline - --follow {RULE} --within 1h --ui 0")));
    let address = page_of(&mut job);
    writeln!(job.child.stdin.as_ref().unwrap(), "{}", event("a", "create", now_ms())).unwrap();
    job.until(|_| {
        crate::http::metrics(&address, "").contains(r#"{operator="input",partition="standard input"}"#)
    });
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn kafka_partitions_are_listed_and_the_one_that_holds_time_back_is_named() {
    let (kafka, sandbox) = (Kafka::shared(), Sandbox::new());
    let topic = Topic::new(&kafka, 3);
    topic.send(0, orders().lines());
    let command = format!("deadline {} {RULE} --within 1h --max-delay 0s --from earliest", topic.url());
    let (_job, browser) = open(&sandbox, &command, DESKTOP);
    browser.sees("#rules", "Overdue 12 Open 3");
    browser.sees("#phase", "Running");
    browser.click("#to-job");
    assert_eq!(
        browser.sees("#partitions tbody tr:first-child", &format!("{}/0", topic.name)).rsplit(' ').next(),
        Some("58")
    );
    assert_eq!(count_of(&browser, "#partitions tbody tr"), 3);

    let transaction = topic.transaction();
    transaction.send(topic.record(1).payload("{}")).unwrap();
    rdkafka::producer::Producer::flush(&transaction, crate::broker::PATIENCE).unwrap();
    browser.sees("#trouble", &format!("\"{}/1\" has more to read", topic.name));
    browser.sees("#partitions tr.warn", &format!("{}/1 input behind", topic.name));
    browser.screenshot("page-kafka");
}

#[test]
#[ignore = "needs Chromium: run services/run test"]
fn a_cluster_s_follower_shows_the_whole_job_and_says_when_its_peer_is_lost() {
    let sandbox = shop();
    let cluster = Cluster::new(&sandbox, 2, "run job.toml --state state --workers 1");
    let leader = Running::spawn(&sandbox, cluster.command(0, ""));
    let mut follower = Running::spawn(&sandbox, cluster.command(1, "--ui 0"));
    let browser = browse(&mut follower, DESKTOP);
    browser.sees(UNPAID, "17 completed 12 timed out");
    browser.sees(UNSHIPPED, "Open 8");
    browser.sees("#pager", "12 of 12");
    browser.click("#to-job");
    assert!(browser.sees("#workers", "Worker 1, process 1").contains("Worker 0, process 0"));
    browser.screenshot("page-cluster");
    drop(leader);
    browser.sees("#phase", "Restarting");
    browser.click("#to-cases");
    browser.sees(UNPAID, "17 completed 12 timed out");
}
