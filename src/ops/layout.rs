//! Shapes, strides and offsets, as plain data.

use std::ops::{Bound, RangeBounds};

use smallvec::{SmallVec, smallvec};

use crate::error::{Result, ensure, error};

/// One number for each axis.
pub(super) type Dims = SmallVec<[usize; 4]>;

/// Where the elements of a tensor lie in its buffer. Neither their count nor the place of the
/// last one overflows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub shape: Dims,
    pub strides: Dims,
    pub offset: usize,
}

/// The number of elements in `shape`. Even if an axis is empty, the product of the other axes must
/// not overflow.
pub(super) fn count(shape: &[usize]) -> Result<usize> {
    let product = shape.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)));
    let product = product.filter(|&product| isize::try_from(product).is_ok()).ok_or_else(|| {
        error!(LimitExceeded, "shape {shape:?} has more than {} elements", isize::MAX)
    })?;
    Ok(if shape.contains(&0) { 0 } else { product })
}

/// The shape to which both `a` and `b` broadcast, by NumPy's rules.
pub(super) fn common_shape(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(
            *size == other || *size == 1 || other == 1,
            InvalidArgument,
            "shapes {a:?} and {b:?} do not broadcast: {size} and {other} differ, and neither is 1"
        );
        if *size == 1 {
            *size = other;
        }
    }
    Ok(shape)
}

/// `shape` with `sizes` in place of `axis`.
pub(super) fn replaced(shape: &[usize], axis: usize, sizes: &[usize]) -> Dims {
    [&shape[..axis], sizes, &shape[axis + 1..]].into_iter().flatten().copied().collect()
}

impl Layout {
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        count(shape)?;
        let mut strides: Dims = smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1);
        }
        Ok(Self { shape: shape.into(), strides, offset: 0 })
    }

    /// A layout that lies within a buffer of `available` elements.
    pub fn new(
        shape: &[usize],
        strides: &[usize],
        offset: usize,
        available: usize,
    ) -> Result<Self> {
        ensure!(
            shape.len() == strides.len(),
            InvalidArgument,
            "shape {shape:?} and strides {strides:?} differ in rank"
        );
        if count(shape)? == 0 {
            return Self::contiguous(shape);
        }
        let last = shape.iter().zip(strides).try_fold(offset, |last, (size, &stride)| {
            last.checked_add((size - 1).checked_mul(stride)?)
        });
        ensure!(
            last.is_some_and(|last| last < available),
            InvalidArgument,
            "shape {shape:?} with strides {strides:?} at offset {offset} does not fit a buffer \
             of {available} elements"
        );
        Ok(Self { shape: shape.into(), strides: strides.into(), offset })
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size and stride of each axis along which there is more than one element.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        axes.filter(|&(size, _)| size > 1)
    }

    /// The elements of the buffer from the first to the last of this layout.
    pub fn span(&self) -> usize {
        let last: usize = self.steps().map(|(size, stride)| (size - 1) * stride).sum();
        if self.len() == 0 { 0 } else { last + 1 }
    }

    pub fn is_contiguous(&self) -> bool {
        let dense = |inner, (size, stride)| (stride == inner).then_some(inner * size);
        self.len() == 0 || self.steps().rev().try_fold(1, dense).is_some()
    }

    /// Whether each axis's stride is larger than the span of all axes with smaller strides, so that
    /// no two elements have the same offset.
    pub fn is_nested(&self) -> bool {
        if self.is_contiguous() {
            return true;
        }
        let mut steps: SmallVec<[_; 4]> = self.steps().collect();
        steps.sort_by_key(|&(_, stride)| stride);
        let nest = |last, (size, stride)| (stride > last).then(|| last + (size - 1) * stride);
        steps.into_iter().try_fold(0, nest).is_some()
    }

    /// Whether `other`, which broadcasts to this shape, has the same sizes and strides along its
    /// axes of more than one element.
    pub fn steps_like(&self, other: &Self) -> bool {
        self.steps().eq(other.steps())
    }

    /// The stride along `axis` after broadcasting to a shape of `rank` axes.
    #[inline]
    pub fn broadcast_stride(&self, axis: usize, rank: usize) -> usize {
        match (axis + self.rank()).checked_sub(rank) {
            Some(own) if self.shape[own] > 1 => self.strides[own],
            _ => 0,
        }
    }

    /// The size of `axis`.
    pub fn size(&self, axis: usize) -> Result<usize> {
        let size = self.shape.get(axis).copied();
        size.ok_or_else(|| error!(InvalidArgument, "shape {:?} has no axis {axis}", self.shape))
    }

    pub fn last_axis(&self) -> Result<usize> {
        let last = self.rank().checked_sub(1);
        last.ok_or_else(|| error!(InvalidArgument, "shape [] has no axis; reshape it to [1]"))
    }

    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let (old, new) = (self.len(), count(shape)?);
        ensure!(
            old == new,
            InvalidArgument,
            "cannot reshape {:?} ({old} elements) to {shape:?} ({new} elements)",
            self.shape
        );
        let mut layout = Self::contiguous(shape)?;
        if new == 0 {
            return Ok(layout);
        }
        // From the inside out, each new axis takes its share of a run of evenly spaced elements.
        let mut steps = self.steps().rev();
        let (mut run, mut stride) = (1, 1);
        for axis in (0..shape.len()).rev() {
            while run % shape[axis] != 0 {
                let next = steps.next().filter(|&(_, next)| run == 1 || next == run * stride);
                let Some((size, next)) = next else {
                    return Err(error!(
                        InvalidArgument,
                        "shape {:?} with strides {:?} cannot be viewed as {shape:?}; make it \
                         contiguous first, with `ops::copy`",
                        self.shape,
                        self.strides
                    ));
                };
                (run, stride) = (run * size, if run == 1 { next } else { stride });
            }
            layout.strides[axis] = stride;
            (run, stride) = (run / shape[axis], stride * shape[axis]);
        }
        Ok(Self { offset: self.offset, ..layout })
    }

    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        ensure!(
            axes.len() == self.rank() && (0..self.rank()).all(|axis| axes.contains(&axis)),
            InvalidArgument,
            "{axes:?} does not name each axis of shape {:?} once",
            self.shape
        );
        let pick = |dims: &Dims| axes.iter().map(|&axis| dims[axis]).collect();
        Ok(Self { shape: pick(&self.shape), strides: pick(&self.strides), offset: self.offset })
    }

    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.size(a.max(b))?;
        let mut layout = self.clone();
        layout.shape.swap(a, b);
        layout.strides.swap(a, b);
        Ok(layout)
    }

    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        let size = self.size(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => size,
        };
        ensure!(
            start <= end && end <= size,
            InvalidArgument,
            "{start}..{end} is not a range within axis {axis} of shape {:?}",
            self.shape
        );
        let mut layout = self.clone();
        layout.shape[axis] = end - start;
        if layout.len() == 0 {
            return Self::contiguous(&layout.shape);
        }
        layout.offset += start * self.strides[axis];
        Ok(layout)
    }

    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        Ok(self.slice(axis, index..=index)?.without(axis))
    }

    /// The layout at index 0 of `axis`, with that axis removed. The axis must exist.
    pub fn without(&self, axis: usize) -> Self {
        let mut layout = self.clone();
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        layout
    }

    /// The layout with `sizes` as new axes before `axis`, along which it repeats.
    pub fn repeated(&self, axis: usize, sizes: &[usize]) -> Self {
        let mut layout = self.clone();
        layout.shape.insert_from_slice(axis, sizes);
        layout.strides.insert_many(axis, sizes.iter().map(|_| 0));
        layout
    }

    /// The layout with `axis`, which exists, moved behind the others.
    pub fn with_last(&self, axis: usize) -> Self {
        let mut layout = self.clone();
        layout.shape[axis..].rotate_left(1);
        layout.strides[axis..].rotate_left(1);
        layout
    }

    /// The stride along `axis`, which exists, or zero if there is no second element to step to.
    pub fn stride(&self, axis: usize) -> usize {
        self.broadcast_stride(axis, self.rank())
    }

    /// How many rows along `axis` lie side by side, on the axes that are finer than it.
    pub fn width(&self, axis: usize) -> usize {
        let finer = self.steps().filter(|(_, stride)| (1..self.stride(axis)).contains(stride));
        finer.map(|(size, _)| size).product()
    }

    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        count(shape)?;
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        ensure!(
            self.rank() <= shape.len() && pairs.all(|(old, new)| old == new || *old == 1),
            InvalidArgument,
            "shape {:?} does not broadcast to {shape:?}",
            self.shape
        );
        let mut strides: Dims = smallvec![0; shape.len() - self.rank()];
        let kept = self.shape.iter().zip(&self.strides);
        strides.extend(kept.map(|(&size, &stride)| if size == 1 { 0 } else { stride }));
        Ok(Self { shape: shape.into(), strides, offset: self.offset })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The place of every element, in row-major order.
    pub fn places(layout: &Layout) -> Vec<usize> {
        layout.shape.iter().zip(&layout.strides).fold(
            vec![layout.offset],
            |all, (&size, stride)| {
                all.iter().flat_map(|first| (0..size).map(move |i| first + i * stride)).collect()
            },
        )
    }

    pub fn layouts() -> impl Strategy<Value = Layout> {
        let stride = prop::sample::select(&[0usize, 1, 2, 3, 4, 6, 8, 12, 24]);
        (prop::collection::vec((1..5usize, stride), 0..7), 0..9usize).prop_map(|(axes, offset)| {
            let (shape, strides) = axes.into_iter().unzip();
            Layout { shape, strides, offset }
        })
    }

    proptest! {
        #[test]
        fn a_reshape_keeps_every_element_in_order(layout in layouts(), turn in 0..7usize) {
            let mut shape = layout.shape.clone();
            shape.rotate_left(turn % layout.rank().max(1));
            for shape in [&shape[..], &[layout.len()]] {
                match layout.reshape(shape) {
                    Ok(reshaped) => prop_assert_eq!(places(&reshaped), places(&layout)),
                    Err(_) => prop_assert!(!layout.is_contiguous() && shape != &layout.shape[..]),
                }
            }
        }

        #[test]
        fn the_predicates_agree_with_the_places(layout in layouts()) {
            let mut all = places(&layout);
            let dense = all.iter().copied().eq(layout.offset..layout.offset + layout.len());
            prop_assert_eq!(layout.is_contiguous(), dense);
            all.sort();
            all.dedup();
            prop_assert_eq!(all[all.len() - 1] - all[0] + 1, layout.span());
            prop_assert!(!layout.is_nested() || all.len() == layout.len());
        }
    }

    #[test]
    fn a_sliced_axis_splits_without_a_copy() {
        let sliced = Layout::contiguous(&[5, 36]).unwrap().slice(1, 12..24).unwrap();
        let heads = sliced.reshape(&[5, 3, 4]).unwrap();
        assert_eq!((&heads.strides[..], heads.offset), (&[36, 4, 1][..], 12));
        assert!(sliced.reshape(&[60]).is_err());
    }

    #[test]
    fn sizes_never_wrap() {
        assert!(Layout::contiguous(&[usize::MAX, 2]).is_err());
        assert!(Layout::contiguous(&[0, usize::MAX, usize::MAX]).is_err());
        assert!(Layout::new(&[3], &[usize::MAX / 2 + 1], 0, 8).is_err());
        assert!(Layout::new(&[2], &[1], usize::MAX, 8).is_err());
    }
}
