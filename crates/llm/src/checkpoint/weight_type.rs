//! How a tensor's elements are stored.

use std::fmt;

use vkrun::ops::Quantization;

use crate::{Error, Result};

/// The type of a stored tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum WeightType {
    F32,
    F16,
    BF16,
    Quantized(Quantization),
}

impl fmt::Debug for WeightType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F32 => f.write_str("F32"),
            Self::F16 => f.write_str("F16"),
            Self::BF16 => f.write_str("BF16"),
            Self::Quantized(it) => it.fmt(f),
        }
    }
}

/// GGUF's other types, by their numbers.
#[rustfmt::skip]
const UNSUPPORTED: [(u32, &str); 23] = [
    (9, "Q8_1"), (10, "Q2_K"), (11, "Q3_K"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"),
    (18, "IQ3_XXS"), (19, "IQ1_S"), (20, "IQ4_NL"), (21, "IQ3_S"), (22, "IQ2_S"), (23, "IQ4_XS"),
    (24, "I8"), (25, "I16"), (26, "I32"), (27, "I64"), (28, "F64"), (29, "IQ1_M"), (34, "TQ1_0"),
    (35, "TQ2_0"), (39, "MXFP4"), (40, "NVFP4"), (41, "Q1_0"),
];

impl WeightType {
    /// The number of elements in a block, which is 1 for the float types.
    pub fn block_len(self) -> usize {
        match self {
            Self::F32 | Self::F16 | Self::BF16 => 1,
            Self::Quantized(it) => it.block_len(),
        }
    }

    /// The number of bytes in a block.
    pub fn block_bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::Quantized(it) => it.block_bytes(),
        }
    }

    pub(super) fn from_gguf(number: u32, tensor: &str) -> Result<Self> {
        Ok(match number {
            0 => Self::F32,
            1 => Self::F16,
            2 => Self::Quantized(Quantization::Q4_0),
            3 => Self::Quantized(Quantization::Q4_1),
            6 => Self::Quantized(Quantization::Q5_0),
            7 => Self::Quantized(Quantization::Q5_1),
            8 => Self::Quantized(Quantization::Q8_0),
            12 => Self::Quantized(Quantization::Q4_K),
            13 => Self::Quantized(Quantization::Q5_K),
            14 => Self::Quantized(Quantization::Q6_K),
            30 => Self::BF16,
            _ => {
                let known = UNSUPPORTED.iter().find(|(known, _)| *known == number);
                let name = known.map_or(format!("number {number}"), |(_, name)| (*name).to_owned());
                return Err(unsupported(tensor, &name));
            }
        })
    }

    pub(super) fn from_safetensors(dtype: safetensors::Dtype, tensor: &str) -> Result<Self> {
        match dtype {
            safetensors::Dtype::F32 => Ok(Self::F32),
            safetensors::Dtype::F16 => Ok(Self::F16),
            safetensors::Dtype::BF16 => Ok(Self::BF16),
            other => Err(unsupported(tensor, &other.to_string())),
        }
    }
}

fn unsupported(tensor: &str, kind: &str) -> Error {
    format!(
        "the tensor `{tensor}` has the type {kind}, which is not supported; use a file with only \
         F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K and Q6_K"
    )
    .into()
}
