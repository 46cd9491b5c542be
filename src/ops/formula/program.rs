//! How a formula's kernel finds its sizes, strides and numbers in the push constants. Plain data.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

use super::{Action, Formula, Source, Store};
use crate::ops::{launch::MAX_PUSH_WORDS, walk::Walk};

/// The steps of one kernel, at most. A driver takes long to compile more.
pub(super) const MAX_STEPS: usize = 64;

/// The first arguments are the number of quads, and then a byte for where each binding starts.
pub(super) const FIXED_WORDS: usize = 3;

/// Where a kernel gets a word: from the argument with this index, unless it is one of two
/// constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Word(pub u8);

impl Word {
    pub const ZERO: Self = Self(u8::MAX);
    pub const ONE: Self = Self(u8::MAX - 1);
}

/// The push constants.
pub(super) struct Arguments {
    pub words: [u32; MAX_PUSH_WORDS],
    /// It goes on counting when they are full.
    len: usize,
    /// If equal strides and numbers share a word, a bit for each word that holds one. Chance then
    /// decides which kernel is needed, so that is only for when they would not fit otherwise.
    shared: Option<u32>,
}

impl Default for Arguments {
    fn default() -> Self {
        Self { words: [0; MAX_PUSH_WORDS], len: FIXED_WORDS, shared: None }
    }
}

impl Arguments {
    #[inline]
    fn push(&mut self, value: usize) -> Word {
        if let Some(word) = self.words.get_mut(self.len) {
            *word = value as u32;
        }
        self.len += 1;
        Word((self.len - 1) as u8)
    }

    /// For a value that is the same in every piece of a walk, as sizes and origins are not.
    #[inline]
    fn share(&mut self, value: usize) -> Word {
        if let Some(shared) = &mut self.shared {
            let holds = |&i: &usize| *shared >> i & 1 != 0 && self.words[i] == value as u32;
            if let Some(index) = (0..MAX_PUSH_WORDS).find(holds) {
                return Word(index as u8);
            }
            *shared |= 1u32.unbounded_shl(self.len as u32);
        }
        self.push(value)
    }

    #[inline]
    fn stride(&mut self, stride: usize) -> Word {
        match stride {
            0 => Word::ZERO,
            1 => Word::ONE,
            _ => self.share(stride),
        }
    }
}

/// With its formula and its store, all that tells one kernel from another. Its `N` slots are the
/// formula's sources, and last the result.
pub(super) struct Program<const N: usize> {
    /// Where each index starts.
    pub origins: [Word; N],
    /// A size and its strides. The first is along a row, and the outermost has no need of its size.
    pub axes: SmallVec<[(Word, [Word; N]); 4]>,
    /// One word for each number of the formula in turn, or two if it has 64 bits.
    pub numbers: SmallVec<[Word; 8]>,
    /// Whether a slot is accessed in aligned quads.
    pub aligned: [bool; N],
    /// The quads that one invocation takes.
    pub quads: usize,
}

impl<const N: usize> Default for Program<N> {
    fn default() -> Self {
        let (axes, numbers) = Default::default();
        Self { origins: [Word::ZERO; N], axes, numbers, aligned: [false; N], quads: 1 }
    }
}

impl<const N: usize> Program<N> {
    /// Whether the arguments of a formula fit.
    pub fn fits(formula: &Formula, walk: &Walk<N>) -> bool {
        Self::default().lay_out(formula, walk, &mut Arguments::default())
    }

    /// Places the arguments, other than those of the fixed words, and returns whether they fit.
    #[inline]
    pub fn lay_out(
        &mut self,
        formula: &Formula,
        walk: &Walk<N>,
        arguments: &mut Arguments,
    ) -> bool {
        if self.try_layout(formula, walk, arguments) {
            return true;
        }
        (*self, *arguments) =
            (Self::default(), Arguments { shared: Some(0), ..Arguments::default() });
        self.try_layout(formula, walk, arguments)
    }

    fn try_layout(&mut self, formula: &Formula, walk: &Walk<N>, arguments: &mut Arguments) -> bool {
        for (slot, source) in formula.sources.iter().enumerate() {
            if let Source::Index(_) = source {
                self.origins[slot] = arguments.push(walk.origin[slot]);
            }
        }
        if walk.axes.is_empty() {
            // A single element is a row, so that it needs no kernel of its own.
            self.axes.push((arguments.push(1), [Word::ONE; N]));
            self.axes[0].1[formula.sources.len()..N - 1].fill(Word::ZERO);
        }
        for (index, axis) in walk.axes.iter().enumerate() {
            let is_outermost = index > 0 && index + 1 == walk.axes.len();
            let size = if is_outermost { Word::ZERO } else { arguments.push(axis.size) };
            self.axes.push((size, axis.strides.map(|stride| arguments.stride(stride))));
        }
        for step in &formula.steps {
            if let Action::Number(register) = step.action {
                self.numbers.push(arguments.share(register as usize));
                if step.storage.size() == 8 {
                    self.numbers.push(arguments.share((register >> 32) as usize));
                }
            }
        }
        arguments.len <= MAX_PUSH_WORDS
    }

    /// The formula has at most [`MAX_STEPS`] steps, so each one's number takes a byte.
    #[inline]
    pub fn digest(&self, formula: &Formula, store: Store) -> u128 {
        let id = |step: Option<u32>| step.map_or(u8::MAX, |step| step as u8);
        let pack = |bytes: &[u8]| bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
        let mut key = SmallVec::<[u64; 16]>::new();
        let [steps, axes, quads] =
            [formula.steps.len(), self.axes.len(), self.quads].map(|it| it as u8);
        let [value, condition, offset] = [Some(store.value), store.condition, store.offset].map(id);
        key.push(pack(&[N as u8, steps, axes, quads, value, condition, offset]));
        for step in &formula.steps {
            let (kind, detail) = match step.action {
                Action::Read { source, offset } => (0, pack(&[source as u8, id(offset)])),
                Action::Number(_) => (1, 0),
                Action::Literal(value) => (2, value.into()),
                Action::Apply(function, [x, y, z]) => {
                    (3, pack(&[function as u8, x as u8, y as u8, z as u8]))
                }
            };
            key.push(detail << 16 | pack(&[kind, step.storage as u8]));
        }
        // Seven words and one more byte make a number of the key.
        let mut push_words = |words: &[Word], byte: u8| {
            for seven in words.chunks(7) {
                key.push(seven.iter().fold(byte.into(), |all, word| all << 8 | u64::from(word.0)));
            }
        };
        push_words(&self.origins, 0);
        push_words(&self.aligned.map(|it| Word(it.into())), 0);
        self.axes.iter().for_each(|(size, strides)| push_words(strides, size.0));
        push_words(&self.numbers, 0);
        xxh3_128(bytemuck::cast_slice(&key))
    }
}
