//! The built-in kernels, against references in `f64`.

#[path = "../support/mod.rs"]
mod support;

mod accuracy;
mod binding;
mod elementwise;
mod errors;
mod extremes;
mod graphs;
mod large;
mod matmul;
mod normalize;
mod observing;
mod radv;
mod reduce;
mod reference;
mod scan;
