//! The built-in kernels, against references in `f64`.

#[path = "../support/mod.rs"]
mod support;

mod accuracy;
mod attention;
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
mod linear;
mod matmul;
mod normalize;
mod observing;
mod pipelines;
mod radv;
mod random;
mod reduce;
mod reference;
mod rotary;
mod sample;
mod scan;
mod sort;
mod types;
mod weights;
