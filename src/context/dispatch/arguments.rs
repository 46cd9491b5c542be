//! What a dispatch accepts as resources, values and sizes.

use std::ops::Range;

use bytemuck::Pod;
use half::{bf16, f16};

use crate::{
    context::{Buffer, Image, Sampler, TexelBuffer, command::Arg},
    device::Extent,
    error::{Result, error},
    plan::signature::Slot,
    scalar::{Scalar, ScalarType},
    shader::BindingKind,
};

/// The descriptor that a resource is checked against, and then placed in.
#[expect(missing_debug_implementations, reason = "it cannot be named outside the crate")]
pub struct Target<'t, 'a> {
    pub(super) slot: &'t Slot,
    /// Its operands come first. Empty if the entry point does not use the binding.
    pub(super) operands: &'t mut [Option<Arg<'a>>],
}

impl<'a> Target<'_, 'a> {
    /// Checks and places a range of a buffer's elements, which must lie within it.
    #[inline(always)]
    pub(crate) fn place_elements<T: Pod>(
        &mut self,
        buffer: &'a Buffer<T>,
        range: Range<usize>,
    ) -> Result<()> {
        let slot = self.slot;
        let bytes = |elements: usize| (elements * size_of::<T>()) as u64;
        let arg = buffer.arg(slot.write).part(bytes(range.start), bytes(range.len()));
        let scalar = ScalarType::of::<T>();
        slot.check_buffer(arg.offset, arg.size, scalar)?;
        if scalar.is_none_or(|scalar| scalar.size_bytes() < size_of::<T>()) {
            slot.check_stride(size_of::<T>())?;
        }
        // A block of mixed types takes a buffer of any type, which then says nothing of it.
        let element = scalar.filter(|ty| ty.is_float() && slot.binding.scalar_types().len() == 1);
        self.place(0, Arg { element, ..arg });
        Ok(())
    }

    #[inline(always)]
    pub(super) fn place(&mut self, index: usize, arg: Arg<'a>) {
        if let Some(operand) = self.operands.get_mut(index) {
            *operand = Some(arg);
        }
    }
}

/// Keeps the traits closed, and their methods out of the public API.
pub(crate) mod sealed {
    use super::{Result, Scalar, Target};

    #[diagnostic::on_unimplemented(
        note = "bind `&buffer`, `&tensor`, `&image`, `&sampler`, `(&image, &sampler)` or `&texels`"
    )]
    pub trait Bind<'a> {
        fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()>;
    }

    #[diagnostic::on_unimplemented(note = "give a number, a `bool`, or a flat array of them")]
    pub trait Value {
        fn scalars(self) -> impl ExactSizeIterator<Item = Scalar>;
    }

    #[diagnostic::on_unimplemented(note = "give `x`, `[x, y]`, `[x, y, z]` or an `Extent`")]
    pub trait Grid {
        fn axes(self) -> Result<[usize; 3]>;
    }
}

/// What [`Dispatch::bind`](crate::Dispatch::bind) takes: `&Buffer<T>`, `&Image`, `&Sampler`,
/// `(&Image, &Sampler)`, `&TexelBuffer`, or a contiguous [`&Tensor<T>`](crate::Tensor).
pub trait Bind<'a>: sealed::Bind<'a> {}
impl<'a, T: sealed::Bind<'a>> Bind<'a> for T {}

/// What [`Dispatch::push`](crate::Dispatch::push) takes: a number, a `bool` or a [`Scalar`], or an
/// array or slice of them for a vector, an array or a matrix (column by column for GLSL, and
/// row by row for HLSL).
pub trait Value: sealed::Value {}
impl<T: sealed::Value> Value for T {}

/// What [`Dispatch::threads`](crate::Dispatch::threads) takes: `x`, `[x, y]` or `[x, y, z]` of
/// `usize`, `u32`, `u64` or `i32`, or an image's [`Extent`], with its layers as the last axis.
pub trait Grid: sealed::Grid {}
impl<T: sealed::Grid> Grid for T {}

impl<'a, T: Pod> sealed::Bind<'a> for &'a Buffer<T> {
    #[inline(always)]
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        target.place_elements(self, 0..self.len())
    }
}

impl<'a> sealed::Bind<'a> for &'a Image {
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        let slot = target.slot;
        slot.check_image(self.format, self.extent, self.handle.resource()?.image().abilities())?;
        target.place(0, self.arg(slot.write));
        Ok(())
    }
}

impl<'a> sealed::Bind<'a> for &'a Sampler {
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        let index = match target.slot.binding.kind() {
            BindingKind::Sampler => 0,
            BindingKind::CombinedImageSampler => 1,
            _ => return Err(target.slot.wrong_kind("a sampler")),
        };
        target.place(index, Arg::whole(&self.handle, false));
        Ok(())
    }
}

impl<'a> sealed::Bind<'a> for (&'a Image, &'a Sampler) {
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        if target.slot.binding.kind() != BindingKind::CombinedImageSampler {
            return Err(target.slot.wrong_kind("an image with a sampler"));
        }
        self.0.bind_to(target).and_then(|()| self.1.bind_to(target))
    }
}

impl<'a> sealed::Bind<'a> for &'a (Image, Sampler) {
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        (&self.0, &self.1).bind_to(target)
    }
}

impl<'a> sealed::Bind<'a> for &'a TexelBuffer {
    fn bind_to(self, target: &mut Target<'_, 'a>) -> Result<()> {
        use BindingKind::{StorageTexelBuffer, UniformTexelBuffer};
        let slot = target.slot;
        if !matches!(slot.binding.kind(), StorageTexelBuffer | UniformTexelBuffer) {
            return Err(slot.wrong_kind("a texel buffer"));
        }
        slot.check_format(self.format, self.view.resource()?.texels().without_format)?;
        target.place(0, Arg::whole(&self.view, false));
        target.place(1, self.bytes.arg(slot.write));
        Ok(())
    }
}

macro_rules! scalar_values {
    ($($ty:ty)*) => {$(
        impl sealed::Value for $ty {
            #[inline]
            fn scalars(self) -> impl ExactSizeIterator<Item = Scalar> {
                std::iter::once(self.into())
            }
        }
    )*};
}

scalar_values!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 f16 bf16 f32 f64 Scalar);

impl<T: Into<Scalar>, const N: usize> sealed::Value for [T; N] {
    #[inline]
    fn scalars(self) -> impl ExactSizeIterator<Item = Scalar> {
        self.into_iter().map(Into::into)
    }
}

impl<T: Into<Scalar> + Copy> sealed::Value for &[T] {
    #[inline]
    fn scalars(self) -> impl ExactSizeIterator<Item = Scalar> {
        self.iter().map(|&value| value.into())
    }
}

macro_rules! integer_grids {
    ($($ty:ty)*) => {$(
        impl sealed::Grid for $ty {
            #[inline]
            fn axes(self) -> Result<[usize; 3]> {
                [self, 1, 1].axes()
            }
        }

        impl sealed::Grid for [$ty; 2] {
            #[inline]
            fn axes(self) -> Result<[usize; 3]> {
                [self[0], self[1], 1].axes()
            }
        }

        impl sealed::Grid for [$ty; 3] {
            #[inline]
            fn axes(self) -> Result<[usize; 3]> {
                match self.map(usize::try_from) {
                    [Ok(x), Ok(y), Ok(z)] => Ok([x, y, z]),
                    _ => Err(error!(InvalidArgument, "a grid cannot have the size {self:?}")),
                }
            }
        }
    )*};
}

// A bare literal is an `i32`.
integer_grids!(usize u32 u64 i32);

impl sealed::Grid for Extent {
    fn axes(self) -> Result<[usize; 3]> {
        let mut axes = [self.width(), self.height(), self.depth()];
        if let Some(next) = axes.get_mut(self.dimensions() as usize) {
            *next = self.layer_count();
        }
        axes.axes()
    }
}
