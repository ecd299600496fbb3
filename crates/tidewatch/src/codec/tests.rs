use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rmpv::Value;
use serde_bytes::ByteBuf;

use super::*;

/// Every form in serde's data model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Any {
    Unit,
    Empty(Empty, ()),
    Signed(i64, i32, i16, i8),
    Unsigned(u64, u32, u16, u8),
    Wide(i128, u128),
    Scalars(bool, char, f32, f64),
    Text(String, ByteBuf),
    Optional(Option<Box<Any>>),
    List(Vec<Any>),
    ListOfUnknownLength(#[serde(serialize_with = "without_length")] Vec<Any>),
    Map(BTreeMap<i64, Any>),
    Struct(Box<Struct>),
    AVariantWhoseNameIsLongerThanThirtyOneBytes {
        a_field_of_16_by: Pair,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        skipped: Option<Newtype>,
    },
    Flattened(Flattened),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Empty;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Newtype(u8);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair(u8, (u8, u8));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Struct {
    left: Any,
    right: Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flattened {
    #[serde(flatten)]
    rest: BTreeMap<String, Untagged>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Number(i64),
    Text(String),
}

fn without_length<S: serde::Serializer>(items: &[Any], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items.iter().filter(|_| true))
}

/// Numbers at and around each power of two, where the encoding changes.
fn integer() -> impl Strategy<Value = i64> {
    (0..64_u32, -1..=1_i64, any::<bool>()).prop_map(|(bits, step, is_negative)| {
        let power: i64 = 1_i64 << bits;
        if is_negative { power.wrapping_neg() } else { power }.wrapping_add(step)
    })
}

fn any_value() -> impl Strategy<Value = Any> {
    let length = prop::sample::select(vec![0, 1, 15, 16, 31, 32, 255, 256, 65_535, 65_536]);
    let untagged = prop_oneof![integer().prop_map(Untagged::Number), ".{0,3}".prop_map(Untagged::Text)];
    let leaf = prop_oneof![
        Just(Any::Unit),
        Just(Any::Empty(Empty, ())),
        integer().prop_map(|it| Any::Signed(it, it as i32, it as i16, it as i8)),
        integer().prop_map(|it| Any::Unsigned(it as u64, it as u32, it as u16, it as u8)),
        any::<(i128, u128)>().prop_map(|it| Any::Wide(it.0, it.1)),
        any::<(bool, char, f32, f64)>().prop_map(|it| Any::Scalars(it.0, it.1, it.2, it.3)),
        length.prop_map(|length| Any::Text("x".repeat(length), vec![0xff; length].into())),
        any::<(u8, Option<u8>)>().prop_map(|it| Any::AVariantWhoseNameIsLongerThanThirtyOneBytes {
            a_field_of_16_by: Pair(it.0, (1, 2)),
            skipped: it.1.map(Newtype),
        }),
        prop::collection::btree_map(".{0,3}", untagged, 0..20)
            .prop_map(|rest| Any::Flattened(Flattened { rest })),
    ];
    leaf.prop_recursive(3, 40, 8, |inner| {
        prop_oneof![
            prop::option::of(inner.clone().prop_map(Box::new)).prop_map(Any::Optional),
            prop::collection::vec(inner.clone(), 0..20).prop_map(Any::List),
            prop::collection::vec(inner.clone(), 0..20).prop_map(Any::ListOfUnknownLength),
            prop::collection::btree_map(integer(), inner.clone(), 0..20).prop_map(Any::Map),
            (inner.clone(), inner).prop_map(|(left, right)| Any::Struct(Box::new(Struct { left, right }))),
        ]
    })
}

fn reference(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

    #[test]
    fn values_are_written_and_read_as_rmp_serde_does(value in any_value()) {
        let (expected, mut appended) = (reference(&value), vec![7]);
        append(&mut appended, &value).unwrap();
        prop_assert!(appended[1..] == expected && encode(&value).unwrap() == expected);
        prop_assert!(reference(&decode::<Any>(&expected).unwrap()) == expected);
    }
}

#[test]
fn extensions_and_deep_or_long_values_are_written_as_rmp_serde_does() {
    let deep = (0..100).fold(Value::Nil, |inner, _| Value::Array(vec![inner]));
    let long = Value::Array(vec![Value::Nil; 65_536]);
    for value in [Value::Array(vec![Value::Ext(-3, vec![1, 2, 3]), 1.into()]), deep, long] {
        let bytes = [encode(&value).unwrap(), vec![9]].concat();
        assert_eq!(bytes[..bytes.len() - 1], reference(&value));
        let mut rest = &bytes[..];
        assert_eq!((decode_next::<Value>(&mut rest).unwrap(), rest), (value, &[9][..]));
    }
}

#[test]
fn a_shape_is_the_same_whether_or_not_the_value_is_written() {
    let (mut inspected, mut written) = (Coverage::default(), Coverage::default());
    let values = [(None, vec![]), (None, vec![]), (Some("a"), vec![1_u32]), (Some("bc"), vec![2, 3])];
    let shapes = values.map(|value| {
        let summary = |shape: Shape| (shape.is_new, shape.heap_bytes);
        let shape = summary(Shape::of(&value, Some(&mut inspected)).unwrap());
        assert_eq!(summary(Shape::of_appended(&mut Vec::new(), &value, Some(&mut written)).unwrap()), shape);
        shape
    });
    assert_eq!(shapes, [(true, 16), (false, 16), (true, 37), (false, 42)]);
    assert!(encode(&Some(None::<u8>)).is_err() && encode(&Some([None::<u8>])).is_ok());
}
