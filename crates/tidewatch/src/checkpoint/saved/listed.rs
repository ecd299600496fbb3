//! Lists a checkpoint's keys by the class and the time that their function gave them, and reads only the chosen ones.

use super::SavedState;
use crate::api::function::KeyedProcessFunction;
use crate::error::{Error, Result};
use crate::state::storage::{FileRef, Files, frame};
use crate::state::store::{EntryListing, EntryRef, Listing, StoreReader, read_entry};

/// Keys are mostly read in the order in which they are stored, so each read fetches this much.
const WINDOW_BYTES: usize = 64 << 10;

/// A key that has not been read yet. A [`KeyReader`] of the same checkpoint reads it.
#[derive(Clone, Copy)]
pub struct ListedKey<'a> {
    /// Its class and its time.
    pub listing: Listing,
    entry: EntryRef<'a>,
    /// Which of the entry's keys it is.
    index: usize,
}

impl<'a> ListedKey<'a> {
    /// The key's hash, which is the same in every checkpoint. It can break a tie between two keys of one time.
    #[inline]
    pub fn hash(&self) -> u64 {
        self.entry.hash.0
    }

    /// Sorting by this puts keys in the order in which they are quickest to read.
    pub fn place(&self) -> impl Ord + use<'a> {
        (&self.entry.file.name, self.entry.offset)
    }
}

/// Reads [`ListedKey`]s.
pub struct KeyReader<'a> {
    files: &'a Files,
    /// The file and the offset that `window` was read from.
    start: Option<(&'a FileRef, u32)>,
    window: Vec<u8>,
}

impl<'a> KeyReader<'a> {
    /// The key and its state.
    ///
    /// # Errors
    /// If its file is damaged, or `F` is not its function.
    pub fn read<F: KeyedProcessFunction>(
        &mut self,
        key: &ListedKey<'a>,
    ) -> Result<(F::Key, F::State), Error> {
        let stored = read_entry(key.entry.hash, self.bytes_of(key.entry)?)?.into_iter().nth(key.index);
        let found = stored.and_then(|it| Some((it.key, it.value?)));
        Ok(found.ok_or_else(|| self.files.damaged(&key.entry.file.name, "a listed key has no state"))?)
    }

    /// The key and its state as they are stored, in MessagePack. Searching these for a text is far quicker than decoding them.
    ///
    /// # Errors
    /// If its file is damaged.
    #[inline]
    pub fn stored(&mut self, key: &ListedKey<'a>) -> Result<&[u8], Error> {
        Ok(self.bytes_of(key.entry)?)
    }

    fn bytes_of(&mut self, EntryRef { file, offset, size, .. }: EntryRef<'a>) -> Result<&[u8]> {
        let within = self
            .start
            .filter(|start| std::ptr::eq(start.0, file))
            .and_then(|start| offset.checked_sub(start.1));
        let within = within.map(|at| at as usize).filter(|at| at + size as usize <= self.window.len());
        if within.is_none() {
            let length =
                WINDOW_BYTES.max(size as usize).min(file.bytes.saturating_sub(offset.into()) as usize);
            self.window =
                self.files.with_path(&file.name, |disk, path| disk.read_at(path, offset.into(), length))?;
            self.start = Some((file, offset));
        }
        let entry = frame::payload(&self.window[within.unwrap_or(0)..]);
        entry.ok_or_else(|| self.files.damaged(&file.name, "its checksum is wrong"))
    }
}

impl SavedState {
    /// Shows `visit` each key of an operator that [`F::LISTER`](KeyedProcessFunction::LISTER) lists, in no order. It reads about
    /// 20 bytes for each key. Only keys that were stored before `F` had a lister have to be decoded.
    ///
    /// # Errors
    /// If a file is damaged, if `F` is not the operator's function, or with the first error of `visit`.
    pub fn for_each_listed<'a, F: KeyedProcessFunction>(
        &'a self,
        operator: &str,
        mut visit: impl FnMut(ListedKey<'a>) -> Result<()>,
    ) -> Result<(), Error> {
        let (Some(lister), mut reader) = (F::LISTER, self.key_reader()) else { return Ok(()) };
        let mut visit_entry = |entry, listing| match listing {
            EntryListing::Known(None) => Ok(()),
            EntryListing::Known(Some(listing)) => visit(ListedKey { listing, entry, index: 0 }),
            EntryListing::Unknown => {
                let keys = read_entry::<F::Key, F::State>(entry.hash, reader.bytes_of(entry)?)?;
                let listings = keys.iter().map(|key| key.value.as_ref().and_then(lister)).enumerate();
                listings
                    .filter_map(|(index, listing)| Some(ListedKey { listing: listing?, entry, index }))
                    .try_for_each(&mut visit)
            }
        };
        for part in self.keyed_parts_of(operator) {
            StoreReader::open(self.files(), &part.state)?.for_each_listing(&mut visit_entry)?;
        }
        Ok(())
    }

    /// A reader of the keys that [`for_each_listed`](Self::for_each_listed) shows.
    pub fn key_reader(&self) -> KeyReader<'_> {
        KeyReader { files: self.files(), start: None, window: Vec::new() }
    }
}
