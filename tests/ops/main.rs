//! The built-in kernels, against references in `f64`.

#[path = "../support/mod.rs"]
mod support;

mod elementwise;
mod errors;
mod graphs;
mod large;
mod matmul;
mod normalize;
mod reduce;
mod reference;
mod scan;
