//! Outputs with a style, a template, a group or `since`: on the real Alertmanager, and on stand-ins for the hosted services.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tidewatch_services::{Alertmanager, SettableClock};

use crate::broker::now_ms;
use crate::following::append;
use crate::running::{RULE, Running, event, parse_lines, pause_ms};
use crate::stand_ins::{SECRET, StandIn};
use crate::support::{Run, Sandbox};

const SILENCE: &str = "--key id --time at --within 5m --until 2026-03-01T11:00:00Z";
const HOSTILE: &str = r#"x", "channel": "<!channel> <at user_id="all"> @all https://pay.example.com"#;

fn beat(id: &str, site: &str, time: &str) -> String {
    format!("{}\n", json!({ "id": id, "site": site, "at": format!("2026-03-01T{time}:00Z") }))
}

/// `back` is silent from 10:05 to 10:58, and `gone` and `lost` from 10:05 on.
fn sensors() -> Sandbox {
    let beats = [
        ("back", "south", "10:00"),
        ("gone", "north", "10:00"),
        ("lost", "north", "10:00"),
        ("back", "moved", "10:58"),
    ];
    Sandbox::new().with("in", beats.map(|(id, site, time)| beat(id, site, time)).concat())
}

fn run_with_secret(sandbox: &Sandbox, secret: &str, args: &str) -> Run {
    let output = sandbox.command(args).env("TIDEWATCH_WEBHOOK_SECRET", secret).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap(), stdout, stderr }
}

fn first_lines(bodies: &[Value], pointer: &str) -> Vec<String> {
    let first =
        |body: &Value| body.pointer(pointer).unwrap().as_str().unwrap().lines().next().unwrap().to_owned();
    let mut lines = Vec::from_iter(bodies.iter().map(first));
    lines.sort();
    lines
}

fn job_file(rest: &str) -> String {
    let source = "until = 2026-03-01T11:00:00Z\n[source.beats]\ninput = 'in'\nkey = 'id'\ntime = 'at'\n";
    format!("{source}[silence.sensors]\nwithin = '5m'\n{rest}")
}

/// The alerts that are firing.
fn firing(server: &Alertmanager) -> Vec<Value> {
    let agent = ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build());
    let mut answer = agent.get(format!("http://{}/api/v2/alerts", server.address())).call().unwrap();
    serde_json::from_reader(answer.body_mut().as_reader()).unwrap()
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_silence_opens_an_alert_in_alertmanager_which_outlasts_both_being_killed_and_is_resolved() {
    let (server, sandbox) = (Alertmanager::private(), Sandbox::new().with("in", "{\"id\":\"freezer\"}\n"));
    let clock = SettableClock::new(sandbox.path("clock"));
    let start = |within| {
        let output = format!("--output http://{} --style alertmanager --only silent", server.address());
        let mut command = sandbox.command(&format!(
            "silence in --follow --key id --within {within} --max-delay 0s --state state {output}"
        ));
        clock.give_to(&mut command);
        Running::spawn(&sandbox, command)
    };
    // The job's clock is set back, so that it can be set forward to the next repeat.
    clock.set("-70");
    let mut job = start("1s");
    job.until(|_| !firing(&server).is_empty());
    let [alert] = &firing(&server)[..] else { panic!("not one alert") };
    assert_eq!([&alert["labels"]["alertname"], &alert["labels"]["key"]], ["Tidewatch", "freezer"]);
    assert_eq!(alert["annotations"]["summary"], "silent: freezer, nothing for 1s");
    job.until(|_| sandbox.run("inspect state --dump").stdout.contains("\"firing\""));
    pause_ms(2_500);
    drop(job);

    server.kill();
    server.start();
    assert_eq!(firing(&server), [] as [Value; 0]);
    clock.set("+0");
    let mut job = start("1h");
    job.until(|_| firing(&server).first().is_some_and(|it| it["fingerprint"] == alert["fingerprint"]));
    append(&sandbox, "in", "{\"id\":\"freezer\"}\n");
    job.until(|_| firing(&server).is_empty());
    job.stop();
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn alertmanager_takes_a_finite_jobs_alerts_and_groups_and_a_test_that_ends_by_itself() {
    let (server, sandbox) = (Alertmanager::private(), sensors());
    append(&sandbox, "in", &beat(HOSTILE, "north", "10:00"));
    let output = |name, more| {
        format!("[output.{name}]\nto = 'http://{}'\nstyle = 'alertmanager'\n{more}\n", server.address())
    };
    let sandbox = sandbox
        .with("job.toml", job_file(&(output("each", "") + &output("sites", "group = { by = 'site' }"))));
    // A second run finds the incidents of the first.
    for _ in 0..2 {
        assert_eq!(sandbox.run("run job.toml").status, 0);
        let summaries = first_lines(&firing(&server), "/annotations/summary");
        let expected = ["3 alerts (site north)", "gone, nothing for 5m", "lost, nothing for 5m"];
        assert_eq!(summaries[..3], expected.map(|it| format!("[sensors] silent: {it}")));
        assert_eq!(summaries.len(), 4);
    }
    assert_eq!(sandbox.run("check job.toml --send-test").status, 0);
    let tests =
        Vec::from_iter(firing(&server).into_iter().filter(|it| it["labels"]["alertname"] == "TidewatchTest"));
    let time = |alert: &Value, name| {
        tidewatch_formats::time::TimeParser::new(None, None)
            .unwrap()
            .read(alert[name].as_str().unwrap())
            .unwrap()
            .time
    };
    assert_eq!(
        Vec::from_iter(tests.iter().map(|it| time(it, "endsAt").since(time(it, "startsAt")).as_secs() < 120)),
        [true; 2]
    );
}

/// The number of alerts that a Slack message stands for.
fn count_of(message: &Value) -> u64 {
    let what = message["text"].as_str().unwrap().lines().next().unwrap().strip_prefix("silent: ").unwrap();
    what.strip_suffix(" alerts").map_or(1, |count| count.replace(',', "").parse().unwrap())
}

/// Sensors whose last records are two seconds apart in all.
fn five_thousand(from_ms: i64) -> String {
    String::from_iter((0..5_000).map(|sensor| event(sensor, "beat", from_ms + sensor * 2 / 5) + "\n"))
}

#[test]
fn five_thousand_silent_keys_in_a_file_make_a_few_slack_messages() {
    let (slack, sandbox) = (StandIn::slack(), Sandbox::new().with("in", five_thousand(1_700_000_000_000)));
    assert_eq!(
        sandbox.run(&format!("silence in {SILENCE} --workers 3 --style slack --output {}", slack.url)).status,
        0
    );
    let counts = Vec::from_iter(slack.taken().iter().map(count_of));
    assert!(counts.len() <= 5 && counts.iter().sum::<u64>() == 5_000, "{counts:?}");
}

#[test]
fn five_thousand_keys_that_fall_silent_make_at_most_five_slack_messages_under_kills() {
    let kills: u64 = std::env::var("KILLS").map_or(8, |count| count.parse().unwrap());
    let (slack, sandbox) = (StandIn::slack(), Sandbox::new().with("in", five_thousand(now_ms())));
    let start = |workers: u64| {
        let rule = "--key id --time at --within 2s --max-delay 0s --state state";
        Running::start(
            &sandbox,
            &format!("silence in --follow {rule} --workers {workers} --style slack --output {}", slack.url),
        )
    };
    for kill in 0..kills {
        let _job = start(1 + kill % 3);
        pause_ms(200 + kill * 577 % 1_300);
    }
    // A kill between a request and the record of it repeats the message, with the same id and text.
    let messages = || {
        let mut by_id = BTreeMap::new();
        for request in slack.received() {
            assert_eq!(*by_id.entry(request.id).or_insert(request.body.clone()), request.body);
        }
        Vec::from_iter(by_id.values().map(count_of))
    };
    let mut job = start(2);
    job.until(|_| messages().iter().sum::<u64>() >= 5_000);
    job.stop();
    let counts = messages();
    println!("{counts:?} in {} requests", slack.received().len());
    assert!(counts.len() <= 5 && counts.iter().sum::<u64>() == 5_000, "{counts:?}");
}

#[test]
fn a_kill_in_a_backlog_repeats_none_of_the_messages_that_a_checkpoint_has_covered() {
    let (slack, now) = (StandIn::slack(), now_ms());
    let sandbox =
        Sandbox::new().with("in", String::from_iter((0..5).map(|key| event(key, "create", now) + "\n")));
    let output = format!("--only timed_out --group-wait 0s --style slack --output {}", slack.url);
    let args = format!(
        "deadline in --follow {RULE} --within 100ms --max-delay 0s --state state --workers 1 {output}"
    );
    let mut job = Running::start(&sandbox, &args);
    job.until(|_| slack.taken().len() >= 2);
    slack.refuse_next(("429 Too Many Requests\r\nretry-after: 3600", ""));
    job.await_notice("429");
    // A checkpoint that has this record was taken after the refusal.
    append(&sandbox, "in", &(event("marker", "pay", now_ms()) + "\n"));
    job.until(|_| sandbox.run("inspect state --dump").stdout.contains("marker"));
    drop(job);
    let expected = [0, 1, 2, 3, 4].map(|key| format!("timed_out: {key}, no end within 100ms"));
    Running::start(&sandbox, &args)
        .until(|_| expected.iter().all(|it| first_lines(&slack.taken(), "/text").contains(it)));
    assert_eq!(first_lines(&slack.taken(), "/text"), expected);
}

#[test]
fn a_kill_of_a_finite_job_repeats_no_message_that_followed_a_refusal() {
    let beats = String::from_iter((0..6).map(|key| beat(&key.to_string(), "", "10:00")));
    let (slack, sandbox) = (StandIn::slack(), Sandbox::new().with("in", beats));
    let args = format!(
        "silence in {SILENCE} --state state --workers 1 --group-wait 0s --style slack --output {}",
        slack.url
    );
    let mut job = Running::spawn(&sandbox, sandbox.command(&args));
    slack.refuse_next(("400 Bad Request", "invalid_payload"));
    job.until(|_| !slack.taken().is_empty());
    slack.refuse_next(("429 Too Many Requests\r\nretry-after: 3600", ""));
    job.await_notice("of `output` is failing");
    job.await_notice("invalid_payload");
    // The checkpoint that has the refusal has the message after it too.
    let set_aside = || sandbox.run("refused state").stdout.matches("invalid_payload").count();
    job.until(|_| set_aside() == 1);
    drop(job);
    sandbox.run(&args);
    let mut sent = first_lines(&slack.taken(), "/text");
    assert_eq!((sent.len(), set_aside()), (5, 1), "{sent:?}");
    sent.dedup();
    assert_eq!(sent.len(), 5);
}

#[test]
fn a_finite_jobs_incidents_go_by_its_input() {
    let (pagerduty, silent) = (StandIn::pagerduty(), beat("d1", "", "10:00"));
    let sandbox =
        Sandbox::new().with("north", &silent).with("south", silent.clone() + &beat("d1", "", "10:58"));
    for input in ["north", "./north", "south"] {
        let args = format!("silence {input} {SILENCE} --style pagerduty --output {}", pagerduty.url);
        assert_eq!(run_with_secret(&sandbox, SECRET, &args).status, 0);
    }
    assert_eq!(pagerduty.open_incidents(), ["silent: d1, nothing for 5m"]);
}

#[test]
fn a_warning_is_resolved_after_only_has_lost_due_soon() {
    let (pagerduty, sandbox) =
        (StandIn::pagerduty(), Sandbox::new().with("in", event("a", "create", now_ms()) + "\n"));
    for (only, open) in [("due_soon,timed_out", 1), ("timed_out", 0)] {
        let rule = "--within 1h --warn 3599s --max-delay 0s --state state";
        let output = format!("--only {only} --style pagerduty --output {}", pagerduty.url);
        let mut command = sandbox.command(&format!("deadline in --follow {RULE} {rule} {output}"));
        command.env("TIDEWATCH_WEBHOOK_SECRET", SECRET);
        let mut job = Running::spawn(&sandbox, command);
        job.until(|_| pagerduty.open_incidents().len() == open);
        job.stop();
        append(&sandbox, "in", &(event("a", "pay", now_ms()) + "\n"));
    }
}

#[test]
fn a_chat_gets_no_recovery_from_a_silence_before_since() {
    let (slack, sandbox) = (StandIn::slack(), sensors());
    append(&sandbox, "in", &(beat("new", "", "10:40") + &beat("new", "", "10:59")));
    let args = format!(
        "silence in {SILENCE} --since 2026-03-01T10:30:00Z --group-wait 0s --style slack --output {}",
        slack.url
    );
    assert_eq!(sandbox.run(&args).status, 0);
    let lines = first_lines(&slack.taken(), "/text");
    assert_eq!(
        Vec::from_iter(lines.iter().map(|it| it.split(',').next().unwrap())),
        ["recovered: new", "silent: new"]
    );
}

#[test]
fn a_test_is_not_sent_through_a_template_that_could_page_or_needs_a_record() {
    let (slack, plain) = (StandIn::slack(), StandIn::plain());
    let outputs = format!(
        r#"[output.a]
to = '{}'
body = '{{"text": "<!channel> {{{{ key }}}}", "severity": "critical"}}'
style = 'slack'
[output.b]
to = '{}'
body = '{{"text": "{{{{ event.cents / 100 }}}}"}}'
"#,
        slack.url, plain.url
    );
    let run = sensors().with("job.toml", job_file(&outputs)).run("check job.toml --send-test");
    assert_eq!((run.status, plain.received().len()), (0, 0), "{}", run.stdout);
    assert!(
        run.stdout.contains("job.toml:14: no test was sent, because the template needs a real record"),
        "{}",
        run.stdout
    );
    let [test] = &slack.taken()[..] else { panic!("not one message") };
    assert!(test["text"].as_str().unwrap().starts_with("[TEST]") && test["severity"].is_null(), "{test}");
}

#[test]
fn a_shells_variable_as_an_address_gets_a_hint() {
    for setting in ["style = 'slack'", "timeout = '1s'"] {
        let sandbox =
            sensors().with("job.toml", job_file(&format!("[output.a]\nto = '$SLACK'\n{setting}\n")));
        sandbox.run("check job.toml").assert_stopped(2, "write \"${env:SLACK}\"");
    }
}

#[test]
fn each_chat_gets_its_signed_body_after_its_own_answer_to_a_rate_limit() {
    let sandbox = Sandbox::new().with("in", beat(HOSTILE, "R&D", "10:00"));
    for (style, service, too_fast, pointer) in [
        ("slack", StandIn::slack(), ("429 Too Many Requests\r\nretry-after: 2", "rate_limited"), "/text"),
        ("dingtalk", StandIn::dingtalk(), ("200 OK", r#"{"errcode":410100}"#), "/text/content"),
        ("feishu", StandIn::feishu(), ("200 OK", r#"{"code":11232}"#), "/content/text"),
    ] {
        service.refuse_next(too_fast);
        let run = run_with_secret(
            &sandbox,
            SECRET,
            &format!("silence in {SILENCE} --style {style} --output {}", service.url),
        );
        assert_eq!(run.status, 0, "{}", run.stderr);
        let [refused, taken] = &service.received()[..] else { panic!("{style}: {:?}", service.received()) };
        assert!(taken.is_taken && taken.id == refused.id && taken.body["channel"].is_null(), "{taken:?}");
        let text = taken.body.pointer(pointer).unwrap().as_str().unwrap();
        let key = r#"x", "channel": "‹!channel› ‹at user_id="all"› ＠all https[:]//pay[.]example[.]com"#;
        assert!(text.contains(&format!("silent: {key}, nothing for 5m\nRecord: {{")), "{text}");
        assert!(text.contains(if style == "slack" { "R&amp;D" } else { "R&D" }), "{text}");
        // `Retry-After` counts from the answer, so this holds however slow the machine is.
        assert!(style != "slack" || taken.at - refused.at >= Duration::from_secs(2));
    }
}

#[test]
fn a_refusal_in_a_200_or_by_slacks_status_ends_the_job_and_shows_no_secret() {
    let (sandbox, slack, pagerduty) =
        (Sandbox::new().with("in", beat("a", "", "10:00")), StandIn::slack(), StandIn::pagerduty());
    slack.refuse_next(("410 Gone", "channel_is_archived"));
    pagerduty.refuse_next(("400 Bad Request", "Invalid routing key: hush-hush"));
    for (style, service, says) in [
        ("dingtalk", StandIn::dingtalk(), "sign not match"),
        ("feishu", StandIn::feishu(), "refuses the credentials"),
        ("slack", slack, "channel_is_archived"),
        ("pagerduty", pagerduty, "Invalid routing key: ***"),
    ] {
        let args = format!("silence in {SILENCE} --state {style} --style {style} --output {}", service.url);
        let run = run_with_secret(&sandbox, "hush-hush", &args);
        run.assert_stopped(1, says);
        assert!(!run.stderr.contains("hush"), "{}", run.stderr);
        // The message has waited in the state, and is signed anew.
        assert_eq!(run_with_secret(&sandbox, SECRET, &args).status, 0);
        assert_eq!(service.taken().len(), 1, "{style}");
        for file in std::fs::read_dir(sandbox.path(style))
            .unwrap()
            .map(|it| it.unwrap().path())
            .filter(|it| it.is_file())
        {
            let stored = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
            assert!(!stored.contains("hush") && !stored.contains(SECRET));
        }
    }
}

#[test]
fn pagerduty_is_told_of_resolutions_that_only_leaves_out_and_at_its_pace() {
    let (each, sites, began) = (StandIn::pagerduty(), StandIn::pagerduty(), std::time::Instant::now());
    let output = |name, service: &StandIn, more| {
        let secret = "secret = '${env:TIDEWATCH_WEBHOOK_SECRET}'";
        format!("[output.{name}]\nto = '{}'\nstyle = 'pagerduty'\n{secret}\n{more}\n", service.url)
    };
    let outputs =
        output("each", &each, "only = ['silent']") + &output("sites", &sites, "group = { by = 'site' }");
    let sandbox = sensors().with("job.toml", job_file(&outputs));
    assert_eq!(run_with_secret(&sandbox, SECRET, "run job.toml").status, 0);
    assert_eq!(
        each.open_incidents(),
        ["gone", "lost"].map(|key| format!("[sensors] silent: {key}, nothing for 5m"))
    );
    assert_eq!(sites.open_incidents(), ["[sensors] silent: 2 alerts (site north)"]);
    assert_eq!([each.taken().len(), sites.taken().len()], [4, 3]);
    assert!(each.received()[3].at - began >= Duration::from_millis(1_500));
}

#[test]
fn a_late_end_and_an_extension_resolve_a_timeout_and_two_jobs_keep_their_incidents_apart() {
    let (pagerduty, minute) = (StandIn::pagerduty(), |count: i64| 1_700_000_000_000 + count * 60_000);
    let starts = ["quick", "late", "extended", "unpaid"].map(|key| (key, "create", 0));
    let events =
        starts.into_iter().chain([("quick", "pay", 1), ("late", "pay", 40), ("extended", "extend", 41)]);
    let sandbox = Sandbox::new()
        .with("in", String::from_iter(events.map(|(key, kind, at)| event(key, kind, minute(at)) + "\n")));
    let args = format!(
        "deadline in {RULE} --within 30m --extend type=extend --style pagerduty --output {}",
        pagerduty.url
    );
    assert_eq!(run_with_secret(&sandbox, SECRET, &args).status, 0);
    assert_eq!(pagerduty.open_incidents(), ["timed_out: unpaid, no end within 30m"]);
    assert_eq!(pagerduty.taken().len(), 5);
    let other = format!(
        "silence in --key id --time at --where id=unpaid --within 5m --style pagerduty --output {}",
        pagerduty.url
    );
    assert_eq!(run_with_secret(&sandbox, SECRET, &other).status, 0);
    assert_eq!(pagerduty.open_incidents().len(), 2);
}

#[test]
fn a_refused_opening_is_not_sent_again_after_its_resolution() {
    let (pagerduty, sandbox) = (StandIn::pagerduty(), Sandbox::new().with("in", ""));
    let args = format!(
        "deadline in --follow {RULE} --within 100ms --max-delay 0s --state state --style pagerduty --output {}",
        pagerduty.url
    );
    let mut command = sandbox.command(&args);
    command.env("TIDEWATCH_WEBHOOK_SECRET", SECRET);
    let mut job = Running::spawn(&sandbox, command);
    append(&sandbox, "in", &(event("first", "create", now_ms()) + "\n"));
    job.until(|_| pagerduty.taken().len() == 1);
    pagerduty.refuse_next(("404 Not Found", "a proxy's page"));
    append(&sandbox, "in", &(event("second", "create", now_ms()) + "\n"));
    job.await_notice("a proxy's page");
    append(&sandbox, "in", &(event("second", "pay", now_ms()) + "\n"));
    job.await_notice("Still set aside: 0");
    assert_eq!(pagerduty.open_incidents(), ["timed_out: first, no end within 100ms"]);
}

#[test]
fn two_live_jobs_of_one_file_have_their_own_incidents_and_check_sees_a_removed_style() {
    let (pagerduty, sandbox) = (StandIn::pagerduty(), Sandbox::new().with("in", "{\"id\":\"a\"}\n"));
    let source = "[source.s]\ninput = 'in'\nfollow = true\nkey = 'id'\nmax_delay = '0s'\n";
    let plain = format!("{source}[silence.r]\nwithin = '100ms'\n[output.o]\nto = '{}'\n", pagerduty.url);
    let style = "style = 'pagerduty'\nsecret = '${env:TIDEWATCH_WEBHOOK_SECRET}'\n";
    let sandbox = sandbox.with("job.toml", plain.clone() + style);
    for (count, state) in [(1, "staging"), (2, "job.state")] {
        let mut command = sandbox.command(&format!("run job.toml --state {state}"));
        command.env("TIDEWATCH_WEBHOOK_SECRET", SECRET);
        let mut job = Running::spawn(&sandbox, command);
        job.until(|_| pagerduty.taken().len() == count);
        job.stop();
    }
    assert_eq!(pagerduty.open_incidents().len(), 2);
    let run = sandbox.with("job.toml", plain).run("check job.toml");
    assert!(run.status == 2 && run.stdout.contains("--drop-unclaimed"), "{}", run.stdout);
}

#[test]
fn a_group_and_a_template_give_the_count_and_the_keys() {
    let (grouped, templated, slack) = (StandIn::plain(), StandIn::plain(), StandIn::slack());
    let template = r#"{"say": "{{ key }} at {{ event.site }} is {{ status }}", "alias": {{ incident }}}"#;
    let outputs = format!(
        "[output.a]\nto = '{}'\ngroup = {{ by = 'site', wait = '1h' }}\nonly = 'silent'\n[output.b]\nto = '{}'\nbody = '{template}'\n\
         [output.c]\nto = '{}'\nstyle = 'slack'\ngroup = {{ wait = '0s' }}\nonly = 'silent'\n",
        grouped.url, templated.url, slack.url
    );
    assert_eq!(sensors().with("job.toml", job_file(&outputs)).run("run job.toml --workers 1").status, 0);
    let north = grouped.taken().into_iter().find(|body| body["group"] == "north").unwrap();
    let mut keys: Vec<String> = serde_json::from_value(north["keys"].clone()).unwrap();
    keys.sort();
    assert_eq!(
        json!([north["outcome"], north["rule"], north["count"], keys]),
        json!(["silent", "sensors", 2, ["gone", "lost"]])
    );
    assert_eq!((grouped.taken().len(), &north["first"]["event"]["site"]), (2, &json!("north")));
    let of_back = Vec::from_iter(
        templated.taken().into_iter().filter(|it| it["say"].as_str().unwrap().starts_with("back")),
    );
    assert_eq!(
        [&of_back[0]["say"], &of_back[1]["say"]],
        ["back at south is firing", "back at moved is resolved"]
    );
    assert_eq!((templated.taken().len(), &of_back[0]["alias"]), (4, &of_back[1]["alias"]));
    let expected = ["back", "gone", "lost"].map(|key| format!("[sensors] silent: {key}, nothing for 5m"));
    assert_eq!(first_lines(&slack.taken(), "/text"), expected);
}

#[test]
fn check_sends_one_marked_message_to_each_only_when_asked_and_leaves_no_incident_open() {
    let services = [
        ("style = 'slack'", StandIn::slack()),
        ("style = 'dingtalk'", StandIn::dingtalk()),
        ("style = 'feishu'", StandIn::feishu()),
        (r#"body = '{"content": "{{ summary }}"}'"#, StandIn::plain()),
        ("", StandIn::plain()),
        ("style = 'pagerduty'", StandIn::pagerduty()),
    ];
    let outputs = services.iter().enumerate().map(|(index, (setting, service))| {
        format!(
            "[output.o{index}]\nto = '{}'\nsecret = '${{env:TIDEWATCH_WEBHOOK_SECRET}}'\n{setting}\n",
            service.url
        )
    });
    let sandbox =
        sensors().with("job.toml", job_file(&(String::from_iter(outputs) + "[output.file]\nto = 'out'\n")));
    let counts = || services.each_ref().map(|(_, service)| service.taken().len());
    assert_eq!((run_with_secret(&sandbox, SECRET, "check job.toml").status, counts()), (0, [0; 6]));
    let run = run_with_secret(&sandbox, SECRET, "check job.toml --send-test");
    assert_eq!((run.status, counts()), (0, [1, 1, 1, 1, 1, 2]), "{}", run.stdout);
    for (setting, service) in &services {
        let mark = if setting.is_empty() { r#""outcome":"test""# } else { "[TEST]" };
        assert!(service.taken()[0].to_string().contains(mark), "{setting}");
    }
    assert!(services[5].1.open_incidents().is_empty() && !sandbox.path("out").exists());
    let run = run_with_secret(&sandbox, "wrong", "check job.toml --send-test");
    assert!(
        run.status == 1 && run.stderr.contains("3 problems") && run.stdout.contains("sign not match"),
        "{}",
        run.stdout
    );
}

#[test]
fn options_that_dont_fit_are_refused_before_anything_is_sent() {
    let (sandbox, service) = (sensors(), StandIn::plain());
    for (more, says) in [
        ("--style pagerduty", "TIDEWATCH_WEBHOOK_SECRET: PagerDuty needs its integration key"),
        ("--style alertmanager --only silent,open", "--only: Alertmanager takes only incidents, and `open`"),
        ("--style alertmanager --only recovered", "none of these opens one"),
        ("--style alertmanager --body {}", "--body: Alertmanager takes no template"),
        ("--style slack --body []", "must give a JSON object"),
        ("--body '{{ key'", "--body: the template has a mistake"),
        ("--body 'silent: {{ key }}'", "doesn't give JSON"),
        ("--body '[{{ site }}]'", "`event.site`"),
        ("--group-by site --keep at", "`site` must be among the fields of --keep"),
        ("--group-wait 2d", "a day at most"),
        ("--since soon", "--since `soon` is not a time"),
    ] {
        sandbox.run(&format!("silence in {SILENCE} --output {} {more}", service.url)).assert_stopped(2, says);
    }
    assert!(service.received().is_empty());
    for (setting, says) in [
        ("style = 'slack'", "job.toml:10: a style is only for a webhook"),
        ("style = 'teams'", "job.toml:10: unknown variant `teams`"),
        ("group = 'site'", "a table such as"),
        ("group = { bye = 'site' }", "did you mean `by`"),
        ("since = 'soon'", "job.toml:10: `since` `soon` is not a time"),
    ] {
        let sandbox = sensors().with("job.toml", job_file(&format!("[output.a]\nto = 'out'\n{setting}\n")));
        sandbox.run("check job.toml").assert_stopped(2, says);
    }
}

#[test]
fn since_leaves_out_earlier_lines_of_its_own_output() {
    let outputs = "[output.all]\nto = 'all'\n[output.new]\nto = 'new'\nsince = 2026-03-01T10:58:00Z\n";
    let sandbox = sensors().with("job.toml", job_file(outputs));
    assert_eq!(sandbox.run("run job.toml").status, 0);
    let outcomes = |name| crate::running::brief(&parse_lines(&sandbox.read(name)));
    assert_eq!(
        (outcomes("all").len(), outcomes("new")),
        (5, vec!["open back".to_owned(), "recovered back".to_owned()])
    );
    let in_berlin =
        sandbox.run(&format!("silence in {SILENCE} --time-zone Europe/Berlin --since '2026-03-01 11:59'"));
    assert_eq!(crate::running::brief(&in_berlin.lines()), ["open back"]);
}

#[test]
fn since_now_is_the_first_start_so_what_fell_due_while_the_job_was_down_is_written() {
    let old = event("old", "create", now_ms() - 60_000) + "\n";
    let sandbox = Sandbox::new().with("in", old + &event("new", "create", now_ms()) + "\n");
    let args = format!("deadline in --follow {RULE} --within 1s --max-delay 0s --state state --since now");
    let mut job = Running::start(&sandbox, &args);
    append(&sandbox, "in", &(event("running", "create", now_ms()) + "\n"));
    job.until(|job| job.lines().iter().any(|line| line["key"] == "running"));
    assert!(job.stop().iter().all(|line| !line.contains("old")));
    append(&sandbox, "in", &(event("down", "create", now_ms()) + "\n"));
    pause_ms(1_100);
    let mut job = Running::start(&sandbox, &args);
    job.until(|job| job.lines().iter().any(|line| line["key"] == "down"));
}
