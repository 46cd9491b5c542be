//! Arrays on the host: where they come from, where they go, and how they compare.

mod array;
mod compare;
mod generate;
mod npy;
mod npz;
mod png;
mod pyliteral;
mod safetensors;
mod save;
mod source;
mod texels;

pub use self::{
    array::{Array, Meaning, as_f64, zeroed},
    compare::{Mismatch, Tolerance, compare},
    save::stage,
    source::{DataFile, SYNTAX, Source, parse_count, parse_shape},
    texels::{fit_to_format, natural_format, split_shape},
};
