//! A matrix of weights, which may be quantised.

use std::{fmt, ops::Range, str::FromStr};

use super::{
    Float,
    call::{Call, room},
    dyn_tensor::DynTensor,
    layout::Layout,
    op::Op,
    storage::Storage,
};
use crate::{
    Context, Error, Tensor,
    error::{Result, ensure, error},
};

/// The kernels of `weights.glsl` take rows that are multiples of the first, a unit at a time.
const ROW_MULTIPLE: usize = 32;
pub(super) const UNIT: usize = 16;
/// The bytes of their widest load.
const VECTOR_BYTES: usize = 16;

macro_rules! quantizations {
    ($($(#[$doc:meta])* $name:ident: $len:literal in $bytes:literal,)*) => {
        /// A block format of [GGUF](https://github.com/ggml-org/ggml/blob/master/docs/gguf.md). It
        /// parses from, and prints as, its name there.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "these are the names that people know")]
        pub enum Quantization {
            $($(#[$doc])* $name,)*
        }

        impl Quantization {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The weights in a block.
            pub fn block_len(self) -> usize {
                match self {
                    $(Self::$name => $len,)*
                }
            }

            /// The bytes of a block.
            pub fn block_bytes(self) -> usize {
                match self {
                    $(Self::$name => $bytes,)*
                }
            }
        }
    };
}

// In the order of `weights.glsl`.
quantizations! {
    /// Four bits a weight, and a scale.
    Q4_0: 32 in 18,
    /// Four bits a weight, a scale and a minimum.
    Q4_1: 32 in 20,
    /// Five bits a weight, and a scale.
    Q5_0: 32 in 22,
    /// Five bits a weight, a scale and a minimum.
    Q5_1: 32 in 24,
    /// Eight bits a weight, and a scale.
    Q8_0: 32 in 34,
    /// Four bits a weight, and a six-bit scale and minimum for each 32.
    Q4_K: 256 in 144,
    /// Five bits a weight, and a six-bit scale and minimum for each 32.
    Q5_K: 256 in 176,
    /// Six bits a weight, and an eight-bit scale for each 16.
    Q6_K: 256 in 210,
}

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl FromStr for Quantization {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|it| it.to_string().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            error!(Unsupported, "`{name}` is not among vkrun's quantisations, {:?}", Self::ALL)
        })
    }
}

/// The matrix of a [`linear`](super::linear) layer or an embedding, of shape `[outputs, inputs]`.
/// Its elements are floats of any type, or are quantised. A clone shares its memory.
#[derive(Clone, Debug)]
pub struct Weights {
    /// The floats, or else all the blocks as a vector of words.
    pub(super) data: DynTensor,
    quantization: Option<Quantization>,
    shape: [usize; 2],
}

impl Weights {
    /// A view of `matrix`. It is fastest with contiguous rows of a multiple of 32 elements.
    ///
    /// # Errors
    /// If it has not two axes.
    pub fn new(matrix: &Tensor<impl Float>) -> Result<Self> {
        let shape = matrix.shape().try_into().map_err(|_| {
            error!(InvalidArgument, "weights of shape {:?} are not a matrix", matrix.shape())
        })?;
        Ok(Self { data: matrix.untyped().clone(), quantization: None, shape })
    }

    /// Uploads `blocks`, which are the rows of a matrix as a GGUF file has them.
    ///
    /// # Errors
    /// If a row is not whole blocks, `blocks` has another size, or the device lacks memory.
    #[track_caller]
    pub fn upload_quantized(
        ctx: &Context,
        quantization: Quantization,
        blocks: &[u8],
        shape: [usize; 2],
    ) -> Result<Self> {
        let ([rows, columns], block_len) = (shape, quantization.block_len());
        ensure!(
            columns.is_multiple_of(block_len),
            InvalidArgument,
            "the rows of shape {shape:?} are not whole blocks of {quantization}, which hold \
             {block_len}"
        );
        let needed = [rows, columns / block_len, quantization.block_bytes()];
        let needed = needed.into_iter().fold(1, usize::saturating_mul);
        ensure!(
            blocks.len() == needed,
            InvalidArgument,
            "shape {shape:?} takes {needed} bytes in {quantization}, but there are {}",
            blocks.len()
        );
        let data = DynTensor::uninit(ctx, Storage::U32, &[needed.div_ceil(4)])?;
        data.bytes.slice(..needed)?.write(blocks)?;
        data.bytes.slice(needed..)?.write(&[0; 4][..data.bytes.len() - needed])?;
        Ok(Self { data, quantization: Some(quantization), shape })
    }

    /// `[outputs, inputs]`.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Its block format, unless it is floats.
    pub fn quantization(&self) -> Option<Quantization> {
        self.quantization
    }

    /// How `weights.glsl` reads it, if it can.
    pub(super) fn format(&self) -> Option<Format> {
        let [rows, columns] = self.shape;
        if let Some(it) = self.quantization {
            let row_bytes = columns / it.block_len() * it.block_bytes();
            let format = Format { number: FLOATS.len() + it as usize, pitch: row_bytes, row_bytes };
            return Some(format).filter(|_| columns > 0);
        }
        let (Layout { strides, offset, .. }, size) = (&self.data.layout, self.data.storage.size());
        let number = FLOATS.iter().position(|&storage| storage == self.data.storage)?;
        let row_bytes = columns * size;
        let pitch = if rows > 1 { strides[0] * size } else { row_bytes };
        let has_vectors = strides[1] == 1
            && pitch.is_multiple_of(VECTOR_BYTES)
            && self.data.is_aligned(*offset, VECTOR_BYTES / size);
        (has_vectors && columns > 0 && columns.is_multiple_of(ROW_MULTIPLE)).then_some(Format {
            number,
            pitch,
            row_bytes,
        })
    }

    /// The rows that one binding holds.
    pub(super) fn bindable_rows(&self, op: &Op, format: Format) -> usize {
        let room = room(op, Storage::U8).saturating_sub(2 * VECTOR_BYTES);
        room.checked_sub(format.row_bytes).map_or(0, |rest| rest / format.pitch.max(1) + 1)
    }

    /// Binds some rows, and returns the byte at which they start in the binding.
    pub(super) fn bind<'a>(
        &'a self,
        call: &mut Call<'a>,
        slot: usize,
        format: Format,
        rows: Range<usize>,
    ) -> Result<usize> {
        let size = self.data.storage.size();
        let start = self.data.layout.offset * size + rows.start * format.pitch;
        let end = start + (rows.len() - 1) * format.pitch + format.row_bytes;
        let before = if self.quantization.is_some() { start % VECTOR_BYTES } else { 0 };
        let first = (start - before) / size;
        Ok(call.bind(slot, &self.data, first, end.div_ceil(size) - first)? * size + before)
    }
}

/// The first formats of `weights.glsl`.
const FLOATS: [Storage; 3] = [Storage::F32, Storage::F16, Storage::Bf16];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Format {
    /// The shader's `FORMAT`.
    number: usize,
    /// The bytes from one row to the next, and of one.
    pub pitch: usize,
    pub row_bytes: usize,
}

impl Format {
    pub fn specialize<'c, 'a>(&self, call: &'c mut Call<'a>) -> &'c mut Call<'a> {
        call.constant("FORMAT", self.number).constant("WORD_ROWS", self.pitch.is_multiple_of(4))
    }
}

/// An operation's name, with the format and the shape of its weights if they are quantised. Its
/// label cannot take those from a tensor.
pub(super) struct NameWith<'a>(pub &'static str, pub &'a Weights);

impl<'a> NameWith<'a> {
    /// The weights as one of the operation's inputs, if they are not in its name.
    pub fn input(&self) -> Option<&'a DynTensor> {
        Some(&self.1.data).filter(|_| self.1.quantization.is_none())
    }
}

impl fmt::Display for NameWith<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, Weights { quantization, shape, .. }) = self;
        f.write_str(name)?;
        quantization.map_or(Ok(()), |it| write!(f, " {it} {shape:?}"))
    }
}
