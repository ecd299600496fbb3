//! A growable bit set that counts its members and can be prefetched.

#[derive(Default)]
pub(super) struct BitSet {
    words: Vec<u64>,
    len: usize,
}

impl BitSet {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn contains(&self, number: usize) -> bool {
        self.words.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    #[inline]
    pub(super) fn prefetch(&self, number: usize) {
        prefetch_index::prefetch_index(&self.words, number / 64);
    }

    #[inline]
    pub(super) fn insert(&mut self, number: usize) {
        if number / 64 >= self.words.len() {
            self.words.resize(number / 64 + 1, 0);
        }
        self.len += usize::from(!self.contains(number));
        self.words[number / 64] |= 1 << (number % 64);
    }

    #[inline]
    pub(super) fn remove(&mut self, number: usize) {
        if self.contains(number) {
            self.len -= 1;
            self.words[number / 64] &= !(1 << (number % 64));
        }
    }

    /// Moves up to `most` members to `taken`. The search starts at the word `sweep`, wraps round, and updates `sweep`.
    pub(super) fn take_some(&mut self, sweep: &mut usize, most: usize, taken: &mut Vec<usize>) {
        for _ in 0..most.min(self.len) {
            while self.words.get(*sweep).is_none_or(|&word| word == 0) {
                *sweep = if *sweep < self.words.len() { *sweep + 1 } else { 0 };
            }
            let number = *sweep * 64 + self.words[*sweep].trailing_zeros() as usize;
            self.remove(number);
            taken.push(number);
        }
    }

    /// The members, in ascending order.
    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.words.iter().enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|&rest| rest != 0).map(move |rest| index * 64 + rest.trailing_zeros() as usize)
        })
    }
}
