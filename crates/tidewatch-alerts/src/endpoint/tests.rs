use serde_json::json;
use tidewatch_monitor::Style;

use super::*;
use crate::alert::Scope;
use crate::outcomes::Kind;

const NOW: EventTime = EventTime::from_unix_millis(1_599_360_473_000);

fn silent(key: &str) -> Message {
    Message {
        outcome: "silent".to_owned(),
        kind: Some(Kind::Overdue),
        scope: Scope::Key(key.to_owned()),
        incident: "the key's incident".to_owned(),
        keys: vec![key.to_owned()],
        line: json!({ "key": key, "event": { "note": key } }).to_string(),
        ..Message::test(Status::Firing, NOW)
    }
}

fn request(style: Style, template: Option<&str>, message: &Message) -> Result<Option<Request>, Unsendable> {
    let template = template.map(|source| Template::new(source, &silent("")).unwrap());
    let endpoint =
        Endpoint { protocol: Some(Protocol::of(style)), template, secret: Some(Secret::new("demo")) };
    let now = SystemTime::UNIX_EPOCH + Duration::from_millis(NOW.unix_millis() as u64);
    endpoint.request("j-0", &serde_json::to_vec(message).unwrap(), now)
}

fn body(style: Style, message: &Message) -> Value {
    serde_json::from_slice(&request(style, None, message).unwrap().unwrap().body).unwrap()
}

#[test]
fn two_tests_in_one_millisecond_are_two_incidents() {
    let [first, second] = [(); 2].map(|()| body(Style::Alertmanager, &Message::test(Status::Firing, NOW)));
    assert_ne!(first[0]["labels"], second[0]["labels"]);
}

/// The expected values are from Python's `hmac`, used as each service's guide does.
#[test]
fn the_bots_signatures_are_those_of_their_guides() {
    let query = request(Style::Dingtalk, None, &silent("a")).unwrap().unwrap().query;
    assert_eq!(
        query,
        [
            ("timestamp", "1599360473000".to_owned()),
            ("sign", "eblRZvilBzXa6Ce18IeBM4pMy1rYNWKicaCg6VMwQe0=".to_owned())
        ]
    );
    let signed = body(Style::Feishu, &silent("a"));
    assert_eq!(
        [&signed["timestamp"], &signed["sign"]],
        ["1599360473", "l1N0gAcBjdwBvGm1xMjOF0XSyaLRpR7tuO5dHfhAYc8="]
    );
}

#[test]
fn no_record_makes_a_body_too_large_or_gets_markup_into_one() {
    for piece in ["&", "𠮷", "\"", "a.bc", "<!channel> @all https://x.example [a](b)"] {
        let long = piece.repeat(20_000);
        let scope = Scope::Value { field: "site".to_owned(), value: Some(long.clone()) };
        let many = Message { count: 99, keys: vec![long.clone(); 10], scope: scope.clone(), ..silent(&long) };
        for message in [silent(piece), Message { scope, ..silent(&long) }, many] {
            assert!(message.summary().chars().count() <= 1024 && message.text().chars().count() <= 3000);
            for style in [Style::Slack, Style::Pagerduty, Style::Alertmanager, Style::Dingtalk, Style::Feishu]
            {
                let json = body(style, &message).to_string();
                assert!(
                    ["<", "@", "://", "x.example", "]("].iter().all(|it| !json.contains(it)),
                    "{style:?}: {json}"
                );
            }
        }
    }
}

#[test]
fn a_template_keeps_its_styles_signature_and_size_limit() {
    let template = Some(r#"{"msg_type": "text", "content": {"text": "告警 {{ key }}"}}"#);
    let made: Value =
        serde_json::from_slice(&request(Style::Feishu, template, &silent("a")).unwrap().unwrap().body)
            .unwrap();
    assert_eq!([&made["content"]["text"], &made["timestamp"]], ["告警 a", "1599360473"]);
    let refused = request(Style::Feishu, template, &silent(&"a".repeat(20_000))).err().unwrap();
    assert_eq!(refused.fault, Fault::Record);
}

#[test]
fn alertmanager_gets_the_same_labels_to_resolve_and_an_end_that_has_passed() {
    let ahead = Some(NOW + Duration::from_secs(600));
    let opened = body(Style::Alertmanager, &Message { time: ahead, ..silent("db1.example.com") });
    let recovered = Message {
        status: Status::Resolved,
        outcome: "recovered".to_owned(),
        time: ahead,
        ..silent("db1.example.com")
    };
    let resolved = body(Style::Alertmanager, &recovered);
    assert_eq!(opened[0]["labels"]["key"], "db1.example.com");
    assert_eq!(opened[0]["labels"], resolved[0]["labels"]);
    let times = [&opened[0]["startsAt"], &opened[0]["endsAt"], &resolved[0]["endsAt"]];
    assert_eq!(times, ["2020-09-06T02:47:53.000Z", "2020-09-07T02:47:53.000Z", "2020-09-06T02:46:53.000Z"]);
}

#[test]
fn only_a_stale_repeat_is_left_unsent() {
    let is_sent = |age: Option<u64>| {
        let repeated_at = age.map(|seconds| NOW - Duration::from_secs(seconds));
        let old = Message { repeated_at, time: Some(EventTime::from_unix_millis(0)), ..silent("a") };
        request(Style::Alertmanager, None, &old).unwrap().is_some()
    };
    assert_eq!([None, Some(100), Some(200)].map(is_sent), [true, true, false]);
}
