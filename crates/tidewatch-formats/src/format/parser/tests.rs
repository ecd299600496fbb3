//! The readers of usual records must give what the general ones give.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::format::{Columns, Header};
use crate::projection::{Field, FieldUse, Projection, Revision};

fn schema(names: &[&str], keep: Option<Vec<FieldId>>) -> Arc<Schema> {
    let field = |name: &&str| Field::new(name, "--key", FieldUse::Required);
    let projection = Projection { fields: names.iter().map(field).collect(), keep, ..Projection::default() };
    Arc::new(Schema::new(projection, None, Revision::Second).unwrap())
}

/// A record's bytes and verdict and, if it is valid, its fields and its JSON.
fn describe(row: Row) -> String {
    let mut text = format!("{:?} {:?}", row.text(), row.parsed());
    if row.parsed() == Parsed::Record {
        let mut json = Vec::new();
        row.write_json(&mut json);
        let fields = Vec::from_iter((0..row.batch.slots.fields).map(|field| row.get(field)));
        text += &format!(" {fields:?} {}", String::from_utf8(json).unwrap());
    }
    text
}

fn parse(parser: &mut Parser, layout: &Layout, block: &str) -> Vec<String> {
    let mut rows = Vec::new();
    parser.parse(layout, block.as_bytes(), &[], &mut |batch| rows.extend(batch.rows().map(describe)));
    rows
}

/// Frames each record first, and then has the general reader of its format read it.
fn parse_generally(schema: &Arc<Schema>, layout: &Layout, block: &str) -> Vec<String> {
    let mut parser = Parser::new(Arc::clone(schema));
    let describe_frame = |Frame { record, unclosed_quote, .. }| {
        parser.slots.clear();
        let text = &block[..record.end];
        if matches!(layout.syntax, Syntax::Json) && !trim(&text[record.start..]).is_empty() {
            let status = parser.json.read_in_full(text, record.start, schema, &mut parser.slots);
            parser.slots.finish(record, status);
        } else {
            parser.add_framed(layout, Some(block), record, unclosed_quote);
        }
        parser.batch(layout, block.as_bytes(), 0, block).rows().map(describe).collect::<String>()
    };
    layout.framing.records(block.as_bytes()).map(describe_frame).collect()
}

#[test]
fn names_match_loosely_and_through_dots_but_an_exact_one_wins() {
    let mut parser = Parser::new(schema(&["id", "a.b", "items.1.sku", "none"], None));
    let layout = Layout::new(Framing::Whole, Syntax::Json);
    for (record, expected) in [
        (
            r#"{"ID":1,"id":1.50,"a.b":null,"items":[{"sku":0},{"sku":" \u00e9 "}]}"#,
            r#"[Text("1.50"), Text(""), Text("é"), Missing]"#,
        ),
        (
            r#"{" I\u0044":true,"A":{"b":[]},"items":{"1":{"sku":-0}}}"#,
            r#"[Text("true"), Nested, Text("-0"), Missing]"#,
        ),
        (r#"{"id":1,"id":2}"#, "Unreadable"),
    ] {
        let rows = parse(&mut parser, &layout, record);
        assert!(rows.len() == 1 && rows[0].contains(expected), "{rows:?}");
    }
}

#[test]
fn members_in_any_order_and_values_of_any_kind_need_no_full_parse() {
    let (schema, mut slots) = (schema(&["id", "a.b"], None), Slots::new(2));
    let text = concat!(
        r#"{"id":"\ud83d\ude00\n","x":[1.5e-3,{"y":null}],"a":{"b":true}}"#,
        "\r\n",
        r#"{"a": {}, "n\u00e9": "\"", "id": -0 }"#,
    );
    assert_eq!(
        JsonReader::default().read_usual(text, 0, Framing::Lines(b'\n'), &schema, &mut slots),
        text.len()
    );
    assert_eq!(slots.entries.len(), 2);
}

fn json_object() -> impl Strategy<Value = String> {
    let scalar = prop_oneof![
        8 => r#"-?[1-9][0-9]{0,18}(\.[0-9])?(e-?2)?|0|"[a-zé ]{0,40}"|"(a|\\[n"\\]|\\u00e9|\\ud83d\\ude00){1,3}"|null|true|\{"\$oid":"7"\}"#,
        1 => r#"-?[0-9]{0,2}\.?[eE]?\+?|"(\\x|\t|\\ud83d|\\ude00|\\u12)?"?|tru|NaN|-Infinity"#,
    ];
    let object = |value: BoxedStrategy<String>| {
        let name = r#"( ?|\n)"(id|ID|a|a|b|b|a\.b|0|x|\\u0061|a_rather_long_name_of_a_member)" ?: ?"#;
        prop::collection::vec((name, value), 0..4).prop_map(|members| {
            format!(
                "{{{}}}",
                Vec::from_iter(members.into_iter().map(|(name, value)| name + &value)).join(",")
            )
        })
    };
    let value = scalar.prop_recursive(2, 8, 3, move |inner| {
        let array =
            prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{} ]", items.join(",")));
        prop_oneof![array, object(inner)]
    });
    (object(value.boxed()), "||| |\r|,|\\}", 0..400_usize).prop_map(|(mut object, tail, damaged)| {
        if damaged < object.len() && object.is_char_boundary(damaged) {
            object.remove(damaged);
        }
        object + &tail
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn json_is_read_as_the_full_parser_reads_it(objects in prop::collection::vec(json_object(), 8), keeps_all: bool) {
        let names = ["id", "a.b", "a.0.id", "b", "a_rather_long_name_of_a_member"];
        let schema = schema(&names, (!keeps_all).then(|| vec![3, 0, 1]));
        let mut parser = Parser::new(Arc::clone(&schema));
        let all = objects.join("\n");
        let blocks = [(Framing::JsonValues, &all), (Framing::Lines(b'\n'), &all), (Framing::Lines(b'\n'), &all)];
        for (framing, block) in blocks.into_iter().chain(objects.iter().map(|object| (Framing::Whole, object))) {
            let layout = Layout::new(framing, Syntax::Json);
            prop_assert_eq!(parse(&mut parser, &layout, block), parse_generally(&schema, &layout, block));
        }
    }

    #[test]
    fn rows_are_read_as_framing_and_the_general_splitter_read_them(
        block in r#"((([a-cé ]{0,3}|x{20,40}|"([a ,\t]|""){0,4}"|"a\nb"|\u{feff}?["\r\\]a?)[,,,\t]){0,4}(a|"b"|)\r{0,2}\n|a,b,c\n){0,6}("?a"?)?"#,
        delimiter in prop::sample::select(&b",,\t"[..]),
        keeps_all: bool,
        has_header: bool,
    ) {
        let schema = schema(&["2", "1"], (!keeps_all).then(|| vec![0]));
        let header = has_header.then(|| Header::new("a,b,c", ["a", "b", "c"].map(str::to_owned).into()));
        let columns = Columns::new(delimiter, header, 3, &schema.projection).unwrap();
        let layout = Layout::new(Framing::Rows { newline: b'\n', delimiter }, Syntax::Delimited(columns));
        let rows = parse(&mut Parser::new(Arc::clone(&schema)), &layout, &block);
        prop_assert_eq!(rows, parse_generally(&schema, &layout, &block));
    }
}

#[test]
fn more_fields_than_a_batch_has_slots_are_read_from_an_unusual_record() {
    let names = Vec::from_iter((0..1_100).map(|field| format!("f{field}")));
    let mut parser = Parser::new(schema(&Vec::from_iter(names.iter().map(String::as_str)), None));
    let rows =
        parse(&mut parser, &Layout::new(Framing::Lines(b'\n'), Syntax::Json), "nonsense\n{\"f0\":1}\n");
    assert!(rows.len() == 2 && rows[0].contains("Unreadable") && rows[1].contains(r#"[Text("1"), Missing"#));
}
