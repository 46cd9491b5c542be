//! Arrays on the host: where they come from, where they go, and how they compare.

mod archive;
mod array;
mod compare;
mod element;
mod generate;
mod layout;
pub mod npy;
mod npz;
mod png;
mod print;
mod pyliteral;
mod raw;
mod record;
mod safetensors;
mod save;
mod selection;
mod source;
mod texels;
mod text;

pub use self::{
    archive::Archives,
    array::{Array, Interpretation, as_f64, zeroed},
    compare::{Mismatch, Pairing, Tolerance, compare},
    element::Element,
    layout::{Fit, Packing, fit_to_layouts},
    print::Printed,
    record::Record,
    save::{Saves, stage},
    selection::{Selection, split_list},
    source::{ArraySource, DataFile, SYNTAX, parse_count, parse_shape},
    texels::{fit_to_format, natural_format, split_shape},
};
