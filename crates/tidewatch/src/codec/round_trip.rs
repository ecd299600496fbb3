//! Checks that a value decodes to what was encoded. Serde lets a type be written in one way and read in another, and
//! such a value would change silently whenever it was spilled or restored.

use rmpv::Value;

use super::{Coverage, Data, Shape, append, decode};
use crate::error::Result;

/// Every value is inspected until this many fields and items have been, which takes some milliseconds.
const EAGER_NODES: usize = 1 << 18;

/// Encodes and decodes the first value of each [`Shape`] of one type.
#[derive(Default)]
pub(crate) struct RoundTrips {
    tried: Coverage,
    inspected_nodes: usize,
}

impl RoundTrips {
    /// Whether to `check` every value, even one that may never be encoded, so that a faulty type fails at the start.
    #[inline]
    pub(crate) fn is_eager(&self) -> bool {
        self.inspected_nodes < EAGER_NODES
    }

    /// Fails if the value would not come back as it is. `what` names it in the error.
    #[inline(never)]
    pub(crate) fn check<T: Data>(&mut self, what: &str, value: &T) -> Result<()> {
        let Shape { is_new, nodes, .. } = Shape::of(value, Some(&mut self.tried))?;
        self.inspected_nodes = self.inspected_nodes.saturating_add(nodes);
        let advice = "Serde must read its type as it writes it";
        let refusal = |why| format!("{what} doesn't survive being stored: {why}. {advice}").into();
        if is_new { round_trip(value).map_err(refusal) } else { Ok(()) }
    }

    pub(crate) fn check_records<'a, T: Data>(
        &mut self,
        records: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        records.into_iter().try_for_each(|record| self.check("a record", record))
    }
}

#[cold]
fn round_trip<T: Data>(value: &T) -> Result<()> {
    let (mut written, mut again) = (Vec::new(), Vec::new());
    append(&mut written, value)?;
    append(&mut again, &decode::<T>(&written)?)?;
    if written == again {
        return Ok(());
    }
    let [written, again] = [&written, &again].map(|bytes| rmpv::decode::read_value(&mut &bytes[..]));
    match difference(&written?, &again?) {
        None => Ok(()),
        Some(path) if path.is_empty() => Err("it comes back changed".into()),
        Some(path) => Err(format!("the field `{}` comes back changed", path.trim_start_matches('.')).into()),
    }
}

/// The path to the first field or item that differs, such as `.items[2].price`.
fn difference(written: &Value, again: &Value) -> Option<String> {
    if unordered(written) == unordered(again) {
        return None;
    }
    let inner = match (written, again) {
        (Value::Array(written), Value::Array(again)) if written.len() == again.len() => {
            let mut items = written.iter().zip(again).enumerate();
            items.find_map(|(index, (old, new))| Some(format!("[{index}]{}", difference(old, new)?)))
        }
        (Value::Map(written), Value::Map(again)) => written.iter().find_map(|(name, written)| {
            let rest = field(again, name).map_or(Some(String::new()), |again| difference(written, again))?;
            Some(format!(".{}{rest}", name.as_str().unwrap_or("?")))
        }),
        _ => None,
    };
    Some(inner.unwrap_or_default())
}

pub(super) fn field<'a>(fields: &'a [(Value, Value)], name: &Value) -> Option<&'a Value> {
    fields.iter().find(|field| field.0 == *name).map(|field| &field.1)
}

/// A canonical form that ignores the order of items, since a hash map or set decodes in another order.
fn unordered(value: &Value) -> Vec<u8> {
    let entry = |(name, value): &(Value, Value)| [name, value].map(unordered).concat();
    let mut parts: Vec<_> = match value {
        Value::Array(items) => items.iter().map(unordered).collect(),
        Value::Map(fields) => fields.iter().map(entry).collect(),
        plain => return format!("{plain:?}").into_bytes(),
    };
    parts.sort_unstable();
    [&b"["[..], &parts.join(&b','), b"]"].concat()
}
