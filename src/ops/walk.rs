//! How one dispatch steps through several tensors at once, and how work that is too large for
//! one dispatch is split. Plain data.

use smallvec::{SmallVec, smallvec};

use super::layout::Layout;

/// The axes that a kernel's walk can have, as in `walk.glsl`.
pub(super) const MAX_AXES: usize = 4;

/// The tensors of a walk through two inputs and a result, which are also a kernel's first bindings.
pub(super) const FIRST: usize = 0;
pub(super) const SECOND: usize = 1;
pub(super) const RESULT: usize = 2;

/// One axis of each tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis<const N: usize = 3> {
    pub size: usize,
    pub strides: [usize; N],
}

impl<const N: usize> Axis<N> {
    pub const UNIT: Self = Self { size: 1, strides: [0; N] };

    #[inline]
    fn of(axis: usize, shape: &[usize], layouts: &[Option<&Layout>; N]) -> Self {
        let stride = |layout: &Layout| layout.broadcast_stride(axis, shape.len());
        Self { size: shape[axis], strides: layouts.map(|layout| layout.map_or(0, stride)) }
    }

    /// The elements from the first to the last along this axis.
    pub fn spans(&self) -> [usize; N] {
        self.strides.map(|stride| (self.size - 1) * stride + 1)
    }
}

/// A grid of items (elements, rows or matrices), which is never empty. Their order is unspecified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Walk<const N: usize = 3> {
    /// Where the first item starts in each tensor's buffer.
    pub origin: [usize; N],
    /// The innermost is first.
    pub axes: SmallVec<[Axis<N>; MAX_AXES]>,
}

impl<const N: usize> Walk<N> {
    /// A walk over `shape`, to which the layouts broadcast. It has as few axes as can be, in the
    /// memory order of the last layout, which is that of an output.
    pub fn new(shape: &[usize], layouts: [Option<&Layout>; N]) -> Self {
        Self::along(0..shape.len(), shape, layouts, true)
    }

    /// The same in row-major order, for an output whose layout does not say where elements go.
    pub fn row_major(shape: &[usize], layouts: [Option<&Layout>; N]) -> Self {
        Self::along((0..shape.len()).rev(), shape, layouts, false)
    }

    /// A walk over the rows along `axis`, and that axis.
    pub fn rows(shape: &[usize], layouts: [Option<&Layout>; N], axis: usize) -> (Self, Axis<N>) {
        let others = (0..shape.len()).filter(|&other| other != axis);
        (Self::along(others, shape, layouts, true), Axis::of(axis, shape, &layouts))
    }

    #[inline]
    fn along(
        chosen: impl Iterator<Item = usize>,
        shape: &[usize],
        layouts: [Option<&Layout>; N],
        sorted: bool,
    ) -> Self {
        let mut axes = SmallVec::<[Axis<N>; MAX_AXES]>::new();
        for axis in chosen.filter(|&axis| shape[axis] > 1) {
            axes.push(Axis::of(axis, shape, &layouts));
        }
        if axes.len() > 1 {
            if sorted {
                let last = layouts.iter().rposition(Option::is_some).unwrap_or(0);
                axes.sort_by_key(|axis| axis.strides[last]);
            }
            axes.dedup_by(|outer, inner| {
                let continues = outer.strides == inner.strides.map(|stride| stride * inner.size);
                if continues {
                    inner.size *= outer.size;
                }
                continues
            });
        }
        Self { origin: layouts.map(|layout| layout.map_or(0, |layout| layout.offset)), axes }
    }

    /// The items' places in `tensor`.
    pub fn layout(&self, tensor: usize) -> Layout {
        let axes = self.axes.iter().rev().map(|axis| (axis.size, axis.strides[tensor]));
        let (shape, strides) = axes.unzip();
        Layout { shape, strides, offset: self.origin[tensor] }
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.size).product()
    }

    pub fn take_innermost(&mut self) -> Axis<N> {
        if self.axes.is_empty() { Axis::UNIT } else { self.axes.remove(0) }
    }

    /// How far the last item starts from the first, in `tensor`.
    pub fn reach(&self, tensor: usize) -> usize {
        self.axes.iter().map(|axis| (axis.size - 1) * axis.strides[tensor]).sum()
    }

    /// Whether every item starts a multiple of `n` elements from the first, in `tensor`.
    pub fn steps_by(&self, tensor: usize, n: usize) -> bool {
        self.axes.iter().all(|axis| axis.strides[tensor].is_multiple_of(n))
    }

    /// Walks that cover this one between them, each with at most `max_axes` axes and at most
    /// `max_reach` in each tensor.
    pub fn split(self, max_axes: usize, max_reach: [usize; N]) -> SmallVec<[Self; 1]> {
        let (mut pending, mut pieces): (SmallVec<[_; 1]>, _) = (smallvec![self], SmallVec::new());
        while let Some(walk) = pending.pop() {
            let axes = 0..walk.axes.len();
            let cut = match (0..N).find(|&tensor| walk.reach(tensor) > max_reach[tensor]) {
                Some(tensor) => axes.max_by_key(|&i| walk.axes[i].spans()[tensor]),
                None if axes.len() > max_axes => axes.min_by_key(|&i| walk.axes[i].size),
                None => None,
            };
            match cut {
                Some(axis) => pending.extend(walk.halve(axis).into_iter().rev()),
                None => pieces.push(walk),
            }
        }
        pieces
    }

    /// Cuts at a power of two, which keeps the second half as well aligned as the first.
    fn halve(&self, axis: usize) -> [Self; 2] {
        let Axis { size, strides } = self.axes[axis];
        let cut = size.next_power_of_two() / 2;
        [0..cut, cut..size].map(|range| {
            let mut half = self.clone();
            half.origin = std::array::from_fn(|i| self.origin[i] + range.start * strides[i]);
            half.axes[axis].size = range.len();
            half.axes.retain(|axis| axis.size > 1);
            half
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::ops::layout::tests::{layouts, places};

    proptest! {
        #[test]
        fn pieces_fit_and_pair_every_element_once(
            input in layouts(),
            max_axes in 0..5usize,
            max_reach in prop::array::uniform3(0..200usize),
        ) {
            let result = Layout::contiguous(&input.shape).unwrap();
            let mut pairs = Vec::new();
            let walk = Walk::new(&input.shape, [Some(&input), None, Some(&result)]);
            for piece in walk.split(max_axes, max_reach) {
                prop_assert!(piece.axes.len() <= max_axes);
                prop_assert!((0..3).all(|tensor| piece.reach(tensor) <= max_reach[tensor]));
                let [to, from] = [RESULT, FIRST].map(|tensor| places(&piece.layout(tensor)));
                pairs.extend(to.into_iter().zip(from));
            }
            pairs.sort();
            prop_assert!(pairs.into_iter().eq(places(&input).into_iter().enumerate()));
        }
    }

    #[test]
    fn any_number_of_tensors_broadcast_in_one_walk() {
        let shapes: [&[usize]; 5] = [&[3], &[2, 1], &[], &[2, 3], &[2, 3]];
        let layouts = shapes.map(|shape| Layout::contiguous(shape).unwrap());
        let walk = Walk::new(&[2, 3], layouts.each_ref().map(Some));
        let inner = Axis { size: 3, strides: [1, 0, 0, 1, 1] };
        assert_eq!(walk.axes[..], [inner, Axis { size: 2, strides: [0, 1, 0, 3, 3] }]);
    }

    #[test]
    fn tensors_permuted_alike_are_one_axis() {
        let layout = Layout::contiguous(&[2, 3, 4]).unwrap().permute(&[2, 0, 1]).unwrap();
        let walk = Walk::new(&layout.shape, [Some(&layout), None, Some(&layout)]);
        assert_eq!(walk.axes[..], [Axis { size: 24, strides: [1, 0, 1] }]);
    }
}
