//! The built-in kernels, against references in `f64`.

#[path = "../support/mod.rs"]
mod support;

mod accuracy;
mod binding;
mod double;
mod elementwise;
mod errors;
mod extremes;
mod fusion;
mod graphs;
mod image;
mod indexing;
mod join;
mod large;
mod matmul;
mod normalize;
mod observing;
mod pipelines;
mod radv;
mod random;
mod reduce;
mod reference;
mod scan;
mod sort;
mod types;
