//! A function's counters or gauges, which a callback finds by name.

const HINT_BITS: u32 = 8;

pub(super) struct NamedValues<V> {
    values: Vec<(String, V)>,
    /// By a hash of a name's address: where in `values` the last name with that hash was. Most names are constants.
    hints: Box<[u16; 1 << HINT_BITS]>,
}

impl<V> Default for NamedValues<V> {
    fn default() -> Self {
        Self { values: Vec::new(), hints: Box::new([0; _]) }
    }
}

impl<V: Copy + Default> NamedValues<V> {
    #[inline(always)]
    pub(super) fn change(&mut self, name: &str, change: impl FnOnce(V) -> V) {
        let hash =
            (name.as_ptr().addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - HINT_BITS);
        let value = match self.values.get_mut(usize::from(self.hints[hash as usize])) {
            Some((known, value)) if are_equal(name.as_bytes(), known.as_bytes()) => value,
            _ => self.search(name, hash as usize),
        };
        *value = change(*value);
    }

    #[inline(never)]
    fn search(&mut self, name: &str, hash: usize) -> &mut V {
        let index = self.values.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.values.push((name.to_owned(), V::default()));
            self.values.len() - 1
        });
        self.hints[hash] = index as u16;
        &mut self.values[index].1
    }

    pub(super) fn owned<C: FromIterator<(String, V)>>(&self) -> C {
        self.values.iter().cloned().collect()
    }
}

/// `a == b`, with no call for a name of usual length: its start and its end, which may overlap, are all of it.
#[inline(always)]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn by_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            8..=16 => by_ends::<8>(a, b),
            17..=32 => by_ends::<16>(a, b),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::NamedValues;

    #[test]
    fn names_that_are_made_in_one_buffer_are_counted_apart() {
        let (mut counters, mut buffer) = (NamedValues::<u64>::default(), String::with_capacity(1));
        for name in ["a", "b", "a"] {
            buffer.replace_range(.., name);
            counters.change(&buffer, |count| count + 1);
        }
        counters.change("a", |count| count + 1);
        assert_eq!(counters.owned::<Vec<_>>(), [("a".to_owned(), 3), ("b".to_owned(), 1)]);
    }

    #[test]
    fn names_that_differ_in_any_byte_are_not_equal() {
        for length in 0..40 {
            let name = vec![b'a'; length];
            assert!(super::are_equal(&name, &name.clone()));
            for at in 0..length {
                let mut other = name.clone();
                other[at] = b'b';
                assert!(!super::are_equal(&name, &other));
            }
        }
    }
}
