//! Keeps staged files in memory until they are committed, so that they need not be read back.

use std::collections::BTreeMap;

/// The buffers of staged files, and those that can be used again. Files beyond the limit are read from the disk.
#[derive(Default)]
pub(super) struct RecentFiles {
    by_name: BTreeMap<String, Vec<u8>>,
    spare: Vec<Vec<u8>>,
    /// The capacity of them all.
    bytes: usize,
}

impl RecentFiles {
    /// Takes the buffer of a file that has been written, if there is room, and leaves another in its place.
    pub(super) fn keep(&mut self, name: &str, buffer: &mut Vec<u8>, most_bytes: usize) {
        let next_bytes = self.spare.last().map_or(0, Vec::capacity);
        if self.bytes - next_bytes + buffer.capacity() <= most_bytes {
            self.bytes = self.bytes - next_bytes + buffer.capacity();
            let next = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(buffer.len()));
            self.by_name.insert(name.to_owned(), std::mem::replace(buffer, next));
        }
    }

    /// The whole file. It counts against the limit until it is given to [`reuse`](Self::reuse), and after that too.
    pub(super) fn take(&mut self, name: &str) -> Option<Vec<u8>> {
        self.by_name.remove(name)
    }

    pub(super) fn reuse(&mut self, buffer: Vec<u8>) {
        self.spare.push(buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_kept_up_to_the_limit_and_their_buffers_are_used_again() {
        let mut recent = RecentFiles::default();
        ["a", "b", "c"].iter().for_each(|name| recent.keep(name, &mut vec![7; 10], 25));
        let (first, third) = (recent.take("a").unwrap(), recent.take("c"));
        assert_eq!((&first[..], third), (&[7; 10][..], None));

        let (address, mut buffer) = (first.as_ptr(), vec![8; 10]);
        recent.reuse(first);
        recent.keep("d", &mut buffer, 25);
        assert_eq!((buffer.as_ptr(), recent.take("d")), (address, Some(vec![8; 10])));
    }
}
