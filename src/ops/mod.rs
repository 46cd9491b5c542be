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
//! Operands can be any view. 16-bit floats are computed and summed in `f32`, and every sum has an
//! order that is the same from run to run. [`Elementwise`] operations nest, and then run as one
//! dispatch. They, the norms, softmax and the scatters work in place if the output is exactly an
//! input. Otherwise the output must share no element with an input.

// The words of this module and of `shaders/ops`:
//
// - A *quad* is four elements that one invocation loads together. If they are neighbours and start
//   at a multiple of four, the quad is *aligned*, and is one memory access.
// - A *team* is the invocations of a workgroup that work on one row, and a *lane* is one of them.
//   A team need not be a subgroup.
// - A *walk* is the strided iteration of one dispatch through several tensors. Each step of it is
//   an *item*: an element, a row or a matrix.
// - A *formula* is an elementwise computation over several tensors, whose kernel is linked for it.
// - A *slab* is as much of a long axis as one binding can hold.
//
// An operation checks its operands, describes itself as an `Op`, and splits its `Walk` into pieces
// that the device can bind. Each piece becomes a `Call`, which is one dispatch.

/// Gives an operation `run` and `run_into`, from its own `name`, `inputs`, `shape` and `record`.
macro_rules! runnable {
    ($operation:ident<$bound:ident>) => {
        runnable!(impl<T: $bound> $operation<'_, T> => T);
    };
    (
        impl $(<$parameter:ident: $bound:ident>)?
        $operation:ident<'_ $(, $argument:ident)?> => $T:ty
    ) => {
        impl$(<$parameter: $bound>)? $operation<'_ $(, $argument)?> {
            /// Queues the operation on `ctx`, and returns its result as a new, contiguous tensor.
            ///
            /// # Errors
            /// If the shapes do not go together, or the device lacks a feature, a limit or memory.
            #[track_caller]
            pub fn run(&self, ctx: &$crate::Context) -> $crate::Result<$crate::Tensor<$T>> {
                let named = |error: $crate::Error| error.context(self.name());
                let shape = self.shape().map_err(named)?;
                // SAFETY: an operation writes its whole output, which is returned only then.
                let out = unsafe { $crate::Tensor::uninit(ctx, &shape) }.map_err(named)?;
                self.queue(ctx, out.untyped()).map_err(named)?;
                Ok(out)
            }

            /// Queues the operation on `ctx`, with its result going to `out`.
            ///
            /// # Errors
            /// As [`run`](Self::run), and if `out` has another shape, repeats an element, or shares
            /// one with an input, unless the operation works in place and it is the same view.
            #[track_caller]
            pub fn run_into(
                &self,
                ctx: &$crate::Context,
                out: &$crate::Tensor<$T>,
            ) -> $crate::Result<()> {
                let named = |error: $crate::Error| error.context(self.name());
                let shape = self.shape().map_err(named)?;
                out.untyped().check_output(&shape).map_err(named)?;
                self.queue(ctx, out.untyped()).map_err(named)
            }

            #[track_caller]
            fn queue(&self, ctx: &$crate::Context, output: &DynTensor) -> $crate::Result<()> {
                self.record(&Op::new(ctx, &self.name(), &self.inputs(), output), output)
            }
        }
    };
}

mod attention;
mod call;
mod copy;
mod dequantize;
mod dyn_tensor;
mod element;
mod elementwise;
mod formula;
mod function;
mod image;
mod indexing;
mod join;
mod kernel;
mod launch;
mod layout;
mod linear;
mod matmul;
mod normalize;
mod op;
mod overlap;
mod reduce;
mod rotary;
mod sample;
mod scan;
mod sort;
mod storage;
mod subgroups;
mod teams;
mod tensor;
mod transpose;
mod walk;
mod weights;

pub use attention::{Attention, attention};
pub use dequantize::{Dequantize, dequantize};
pub use element::{Bool, Element, Float, Integer};
pub use elementwise::{Elementwise, Expression, Operand, number};
pub use function::*;
pub use image::{
    Conv2d, Pool2d, Resize, avg_pool2d, conv2d, max_pool2d, resize_bilinear, resize_nearest,
};
pub use indexing::{Gather, Scatter, gather, gather_along, index_add, scatter, scatter_along};
pub use join::{Border, Concat, Pad, concat, pad};
pub use linear::{Linear, linear};
pub use matmul::{Matmul, MatmulPath, matmul, matmul_mixed};
pub use normalize::{GroupNorm, Norm, Softmax, group_norm, layer_norm, rms_norm, softmax};
pub use reduce::{Reduce, all, any, argmax, argmin, max, mean, min, prod, sum, variance};
pub use rotary::{Rotary, RotaryLayout, Rotate, rotate};
pub use sample::{Sample, sample};
pub use scan::{PrefixSum, prefix_sum};
pub use sort::{Argsort, Sort, argsort, sort, top_k};
pub use tensor::Tensor;
pub use weights::{Quantization, Weights};
