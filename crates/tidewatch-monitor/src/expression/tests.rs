use std::sync::Arc;

use tidewatch_formats::{
    Field, FieldUse, Framing, Layout, Parser, Projection, Revision, Schema, Syntax, Value,
};

use super::*;

const RECORD: &str = r#"{"type":" Create ","amount":"100.50","paid":99,"test":false,"vip":"Y","note":"","bad":"n/a",
    "user":{"id":7,"unit price":2,"end":"z"},"items":[{"sku":"é1"}],"date":"2026-03-01","@key":"k"}"#;

/// The expression's value for the record, or why it has none.
fn value(text: &str) -> Result<String, String> {
    let mut fields = vec![Field { inputs: Some(Vec::new()), ..Field::new("(it)", "", FieldUse::Optional) }];
    let expression = Expression::compile(text, &mut |input| {
        fields.iter().position(|field| field.name == input.name).unwrap_or_else(|| {
            fields.push(Field::new(input.name, "", FieldUse::Optional));
            fields.len() - 1
        })
    })?;
    let mut schema =
        Schema::new(Projection { fields, ..Projection::default() }, None, Revision::Second).unwrap();
    schema.compute(0, Arc::new(expression));
    let mut result = Err(String::new());
    Parser::new(Arc::new(schema)).parse(
        &Layout::new(Framing::Whole, Syntax::Json),
        RECORD.as_bytes(),
        &[],
        &mut |batch| {
            result = match batch.rows().next().unwrap().get(0) {
                Value::Text(text) => Ok(text.to_owned()),
                other => Err(format!("{other:?}")),
            };
        },
    );
    result
}

#[track_caller]
fn assert_all(expected: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert_eq!(value(text).as_deref(), Ok(expected), "{text}"));
}

#[test]
fn numbers_are_exact_and_text_ignores_case_and_spaces() {
    assert_all(
        "true",
        &[
            "amount > 100",
            "amount = 100.5",
            "amount > paid",
            "0.1 + 0.2 = 0.3",
            "-paid < 1e1",
            "paid between 99 and 100",
            "paid in (1, 99.0)",
            "type = 'CREATE'",
            "type in ('pay', 'create')",
            "type like 'c_EA%'",
            "type ~ '^Cr'",
            "date < '2026-03-02'",
            "amount < '99'",
            "vip = true",
            "test = false",
            "not test and vip",
        ],
    );
    assert_all("false", &["type ~ '^cr'", "type like 'c.%'", "type != 'create'", "user = 'x'"]);
}

#[test]
fn a_test_of_null_is_false_and_its_negation_is_true() {
    for null in ["note", "absent", "absent + 1", "note || 'x'", "null"] {
        for test in [
            "= 1",
            "= ''",
            "< 1",
            "= false",
            "in ('a', null)",
            "between 1 and 2",
            "like '%'",
            "~ ''",
            "is not null",
        ] {
            assert_all("false", &[&format!("({null}) {test}")]);
            assert_all("true", &[&format!("not ({null}) {test}")]);
        }
        for test in ["!= 1", "not in (1)", "not like '%'", "not between 1 and 2", "is null"] {
            assert_all("true", &[&format!("({null}) {test}")]);
        }
    }
    assert_all("true", &["paid not in (1, null)", "user is not null"]);
}

#[test]
fn names_may_be_paths_quoted_or_keywords_of_sql() {
    assert_all(
        "7",
        &["user.id", r#""user".id"#, r#"user."unit price" + 5"#, "coalesce(before.id, note, USER.ID)"],
    );
    assert_all("É1zk", &["upper(items.0.sku) || user.end || @key"]);
    assert_all("03", &["substr(date, 6, 2)", "substr(date, -5, 2)", "substr(date, 8, -2)"]);
    assert_all(
        "8h",
        &["case type when 'pay' then '30m' else '8h' end", "case when vip then 2 * 4 || 'h' end"],
    );
}

#[test]
fn a_value_that_is_no_number_is_a_fault_only_if_it_is_reached() {
    assert_eq!(value("bad > 1").unwrap_err(), "Invalid(\"`n/a` is not a number\")");
    assert!(value("paid / (amount - 100.5)").unwrap_err().contains("divides by zero"));
    assert!(value("9e27 * paid").unwrap_err().contains("28 digits"));
    assert_all("false", &["type = 'pay' and bad > 1"]);
}

#[test]
fn a_mistake_is_refused_with_its_place() {
    for (text, says) in [
        ("(paid % 2 = 0)", "`%` at column 7"),
        ("(now() > 1)", "`now` at column 2 is not a function"),
        ("(a::int)", "`::` at column 3"),
        ("(a and)", "Column: 7"),
        ("(a = 'b)", "Column: 6"),
        ("(a) b", "`b` at column 5"),
        ("(lower(a, b))", "`lower` at column 2 takes one value"),
        ("(a ~ '(')", "`(` at column 6 can't be used"),
        ("(a like b)", "near column 9"),
        ("(a is true)", "near column 2"),
        ("(a + 'b')", "`b` at column 6"),
        ("(a = 'x' or 'voucher')", "`voucher` at column 13 is text"),
        ("(5 < a < 9)", "can't be chained"),
        ("(a and b > 1,000)", "near column 12"),
        ("(a && b)", "Write `and`"),
        ("(Order total > 5)", "`total` at column 8"),
        ("(select 1)", "Column: 9"),
    ] {
        assert!(value(text).is_err_and(|error| error.contains(says)), "{text}: {:?}", value(text));
    }
}

#[test]
fn size_and_nesting_have_limits() {
    // The command parses on its main thread, whose stack is this large. A test's own is smaller.
    std::thread::Builder::new().stack_size(8 << 20).spawn(try_the_limits).unwrap().join().unwrap();
}

fn try_the_limits() {
    let nested =
        |open: &str, close: &str, depth| format!("({}paid{})", open.repeat(depth), close.repeat(depth));
    for (open, close) in [
        ("(", ")"),
        ("not ", ""),
        ("- ", ""),
        ("lower(", ")"),
        ("case when true then ", " end"),
        ("", " + 1"),
    ] {
        assert!(value(&nested(open, close, MAX_DEPTH)).is_ok(), "{open}{close}");
        for depth in [MAX_DEPTH + 1, 300] {
            assert!(value(&nested(open, close, depth)).unwrap_err().contains("32 levels"), "{open}{close}");
        }
        // A parser that backtracks could take years over such a mistake.
        assert!(value(&nested(open, close, MAX_DEPTH - 1).replace("paid", "paid 1")).is_err());
    }
    assert_all("true", &[&nested("", " or vip", 998)]);
    assert!(value(&nested("", " or vip", 999)).unwrap_err().contains("2000"));
    assert!(value(&nested("", "+1", 998)).unwrap_err().contains("32 levels"));
    assert!(value(&format!("('{}')", "x".repeat(MAX_BYTES))).unwrap_err().contains("16 KiB"));
}
