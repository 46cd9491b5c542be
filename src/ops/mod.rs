//! Built-in kernels on [`Tensor`]s.
//!
//! A function here describes an operation, and does nothing yet. Set its options, then call `run`
//! for a new, contiguous result, or `run_into` to write into a tensor that you have. Both queue
//! work on the context that they are given, so both work in a capture.
//!
//! ```
//! use vkrun::{Context, Tensor, ops};
//!
//! let ctx = Context::new()?;
//! let x = Tensor::upload(&ctx, &[1.0f32, -2.0, 3.0, -4.0], &[2, 2])?;
//! let y = ops::matmul(&x, &x.transpose(0, 1)?).run(&ctx)?;
//! ops::mul(&y, 0.5).run_into(&ctx, &y)?;
//! assert_eq!(y.to_vec()?, [2.5, 5.5, 5.5, 12.5]);
//! # Ok::<(), vkrun::Error>(())
//! ```
//!
//! Operands can be any view. Floats of every width are computed and summed in `f32`, in an order
//! that is the same from run to run. An output may be exactly an input of an elementwise
//! operation; any other overlap is an error.

/// Gives an operation `run` and `run_into`, from its own `name`, `shape` and `record`.
macro_rules! runnable {
    ($operation:ident<$bound:ident>) => {
        impl<T: $bound> $operation<'_, T> {
            /// Queues the operation on `ctx`, and returns its result as a new, contiguous tensor.
            ///
            /// # Errors
            /// If the shapes do not go together, or the device lacks a feature, a limit or memory.
            pub fn run(&self, ctx: &$crate::Context) -> $crate::Result<$crate::Tensor<T>> {
                let run = || {
                    let out = $crate::Tensor::unwritten(ctx, &self.shape()?)?;
                    self.record(ctx, out.view())?;
                    Ok(out)
                };
                run().map_err(|error: $crate::Error| error.context(self.name()))
            }

            /// Queues the operation on `ctx`, with its result going to `out`.
            ///
            /// # Errors
            /// As [`run`](Self::run), and if `out` has another shape, repeats an element, or
            /// overlaps an input other than by being an elementwise one.
            pub fn run_into(
                &self,
                ctx: &$crate::Context,
                out: &$crate::Tensor<T>,
            ) -> $crate::Result<()> {
                let run = || {
                    out.view().check_output(&self.shape()?)?;
                    self.record(ctx, out.view())
                };
                run().map_err(|error| error.context(self.name()))
            }
        }
    };
}

mod element;
mod elementwise;
mod function;
mod gather;
mod launch;
mod layout;
mod matmul;
mod normalize;
mod reduce;
mod scan;
mod tensor;
mod transpose;
mod view;
mod walk;

pub use element::{Element, Float};
pub use elementwise::{Elementwise, Operand, cast, copy, fill};
pub use function::*;
pub use gather::{Gather, gather};
pub use matmul::{Matmul, MatmulPath, matmul};
pub use normalize::{Norm, Softmax, layer_norm, rms_norm, softmax};
pub use reduce::{Reduce, argmax, max, mean, min, sum};
pub use scan::{PrefixSum, prefix_sum};
pub use tensor::Tensor;
