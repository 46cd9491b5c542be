//! Gathers, scatters and index-add.

use vkrun::{Context, Result, Tensor, bf16, f16, ops};

use crate::{
    large::small_bindings,
    reference::{Array, Number, Place, VIEWS, exact, step_error},
    support::{with_context, with_context_on},
};

/// Indices below `end`, with repeats, and a few that are past it.
fn indices(shape: &[usize], end: usize) -> Array {
    let mut rng = fastrand::Rng::with_seed(end as u64);
    let past = [end as u32, 1 << 30, u32::MAX];
    let draw = |i| if i % 5 == 3 { past[i % 3] } else { rng.u32(..end.max(1) as u32) };
    Array::new(shape, (0..shape.iter().product()).map(draw).map(f64::from))
}

/// For each selected element: its index in `x`, or −1 if it has none.
fn selected(x: &Array, picks: &Array, axis: usize, by_element: bool) -> Array {
    let rank = if by_element { 1 } else { picks.shape.len() };
    let own = if by_element { &picks.shape[axis..=axis] } else { &picks.shape[..] };
    let shape = [&x.shape[..axis], own, &x.shape[axis + 1..]].concat();
    let all = by_element.then(|| picks.broadcast(&shape));
    Array::from_fn(&shape, |at| {
        let pick = all.as_ref().map_or_else(|| picks.get(&at[axis..axis + rank]), |all| all.get(at))
            as usize;
        let place = [&at[..axis], &[pick], &at[axis + rank..]].concat();
        if pick < x.shape[axis] { x.index(&place) as f64 } else { -1.0 }
    })
}

struct Case<'a> {
    shape: &'a [usize],
    picks: &'a [usize],
    axis: usize,
    by_element: bool,
    place: Place,
}

impl<'a> Case<'a> {
    fn rows(shape: &'a [usize], picks: &'a [usize], axis: usize, place: Place) -> Self {
        Self { shape, picks, axis, by_element: false, place }
    }

    fn elements(shape: &'a [usize], picks: &'a [usize], axis: usize, place: Place) -> Self {
        Self { by_element: true, ..Self::rows(shape, picks, axis, place) }
    }

    fn check<T: Number>(&self, ctx: &Context) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let Self { shape, axis, by_element, place, .. } = *self;
        let (x, picks) = (Array::random::<T>(shape, 8), indices(self.picks, shape[axis]));
        let selected = selected(&x, &picks, axis, by_element);
        let values = Array::random::<T>(&selected.shape, 9);
        let (mut replaced, mut added) = (x.clone(), x.clone());
        for (&index, value) in selected.values.iter().zip(&values.values).filter(|it| *it.0 >= 0.0)
        {
            replaced.values[index as usize] = *value;
            added.values[index as usize] += value;
        }
        let gathered =
            selected.map(|index| if index < 0.0 { 0.0 } else { x.values[index as usize] });

        let (x, picks, values) =
            (x.at::<T>(ctx, place)?, picks.at(ctx, place)?, values.at::<T>(ctx, place)?);
        let (gather, scatter) = match by_element {
            true => {
                (ops::gather_along(&x, &picks, axis), ops::scatter_along(&x, &picks, &values, axis))
            }
            false => {
                (ops::gather(&x, &picks).axis(axis), ops::scatter(&x, &picks, &values).axis(axis))
            }
        };
        gathered.check(ctx, place, exact, |out| gather.run_into(ctx, out))?;
        replaced.check(ctx, place, exact, |out| scatter.run_into(ctx, out))?;
        // The sums of bytes wrap.
        if by_element || size_of::<T>() == 1 {
            return Ok(());
        }
        let slack = 32.0 * step_error::<T>() * (picks.len() as f64).sqrt();
        added.check(
            ctx,
            place,
            |_| slack,
            |out| {
                ops::copy(&x).run_into(ctx, out)?;
                ops::index_add(out, &picks, &values).axis(axis).run_into(ctx, out)
            },
        )
    }
}

#[test]
fn rows_of_any_shape_are_picked_replaced_and_added_to() {
    with_context(|ctx| {
        for shape in
            [&[11][..], &[11, 1], &[11, 13], &[11, 384], &[11, 3, 4], &[1, 8], &[0, 4], &[11, 0]]
        {
            Case::rows(shape, &[2, 9], 0, Place::Dense).check::<f32>(ctx)?;
        }
        for picks in [&[][..], &[0], &[1]] {
            Case::rows(&[11, 13], picks, 0, Place::Dense).check::<f32>(ctx)?;
        }
        Ok(())
    });
}

#[test]
fn any_axis_of_any_view_and_type_takes_indices() {
    with_context(|ctx| {
        for (place, axis) in VIEWS.into_iter().zip([0, 1, 2, 1]) {
            Case::rows(&[3, 5, 12], &[2, 9], axis, place).check::<i32>(ctx)?;
        }
        Case::rows(&[11, 12], &[30], 0, Place::Padded).check::<f16>(ctx)?;
        Case::rows(&[5, 7], &[30], 1, Place::Dense).check::<bf16>(ctx)?;
        Case::rows(&[11, 13], &[30], 0, Place::Offset).check::<i8>(ctx)?;
        Case::rows(&[11, 12], &[30], 0, Place::Dense).check::<f64>(ctx)
    });
}

#[test]
fn single_elements_are_picked_and_replaced_along_any_axis() {
    with_context(|ctx| {
        Case::elements(&[6, 12], &[20, 12], 0, Place::Dense).check::<f32>(ctx)?;
        Case::elements(&[6, 12], &[6, 20], 1, Place::Transposed).check::<f32>(ctx)?;
        Case::elements(&[6, 12], &[6, 1], 1, Place::Dense).check::<u8>(ctx)?;
        Case::elements(&[3, 5, 8], &[3, 9, 1], 1, Place::Padded).check::<f16>(ctx)
    });
}

#[test]
fn many_values_for_few_rows_are_all_added() {
    with_context(|ctx| {
        Case::rows(&[3], &[70_001], 0, Place::Dense).check::<i32>(ctx)?;
        Case::rows(&[40, 36], &[3001], 0, Place::Dense).check::<f32>(ctx)?;
        let (bins, picks) = (Tensor::<u8>::zeros(ctx, &[2])?, ops::fill(1, &[300]).run(ctx)?);
        let counts = ops::index_add(&bins, &picks, &ops::fill(1, &[]).run(ctx)?).run(ctx)?;
        assert_eq!(counts.to_vec()?, [0, 44]);
        Ok(())
    });
}

#[test]
fn a_table_above_the_binding_limit_is_taken_in_slabs() {
    with_context_on(&small_bindings(), |ctx| {
        Case::rows(&[700, 40], &[200], 0, Place::Dense).check::<f32>(ctx)?;
        Case::rows(&[700, 40], &[30], 0, Place::Transposed).check::<f32>(ctx)?;
        Case::elements(&[2, 20_000], &[2, 50], 1, Place::Offset).check::<f32>(ctx)
    });
}

#[test]
fn unique_indices_need_no_sort_and_give_the_same() {
    with_context(|ctx| {
        let x = ops::arange::<i32>(&[4, 2]).run(ctx)?;
        let (picks, values) =
            (Tensor::upload(ctx, &[3, 9, 0], &[3])?, Tensor::upload(ctx, &[10, 20, 30], &[3, 1])?);
        ops::scatter(&x, &picks, &values).unique(true).run_into(ctx, &x)?;
        ops::index_add(&x, &picks, &values).unique(true).run_into(ctx, &x)?;
        assert_eq!(x.to_vec()?, [60, 60, 2, 3, 4, 5, 20, 20]);
        Ok(())
    });
}
