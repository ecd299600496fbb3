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
        let refusal = |why| {
            format!("{what} doesn't survive being stored: {why}. Serde must read its type as it writes it")
                .into()
        };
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
            items.find_map(|(index, (written, again))| {
                Some(format!("[{index}]{}", difference(written, again)?))
            })
        }
        (Value::Map(written), Value::Map(again)) => written.iter().find_map(|(name, written)| {
            let again = again.iter().find(|field| field.0 == *name);
            let rest = again.map_or(Some(String::new()), |again| difference(written, &again.1))?;
            Some(format!(".{}{rest}", name.as_str().unwrap_or("?")))
        }),
        _ => None,
    };
    Some(inner.unwrap_or_default())
}

/// A canonical form that ignores the order of items, since a hash map or set decodes in another order.
fn unordered(value: &Value) -> Vec<u8> {
    let mut parts = match value {
        Value::Array(items) => Vec::from_iter(items.iter().map(unordered)),
        Value::Map(fields) => {
            Vec::from_iter(fields.iter().map(|(name, value)| [name, value].map(unordered).concat()))
        }
        plain => return format!("{plain:?}").into_bytes(),
    };
    parts.sort_unstable();
    [&b"["[..], &parts.join(&b','), b"]"].concat()
}
