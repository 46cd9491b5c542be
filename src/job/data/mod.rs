//! Arrays on the host: where they come from, where they go, and how they compare.

mod archive;
mod array;
mod compare;
mod generate;
mod layout;
mod npy;
mod npz;
mod png;
mod pyliteral;
mod raw;
mod record;
mod safetensors;
mod save;
mod source;
mod texels;

pub use self::{
    archive::Archives,
    array::{Array, Interpretation, as_f64, zeroed},
    compare::{Mismatch, Pairing, Tolerance, compare},
    layout::{Fit, Packing, fit_to_layouts},
    save::{Saves, stage},
    source::{ArraySource, DataFile, SYNTAX, parse_count, parse_shape},
    texels::{fit_to_format, natural_format, split_shape},
};
