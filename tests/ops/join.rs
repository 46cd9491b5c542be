//! Concatenation and padding.

use vkrun::{
    Context, Result, f16,
    ops::{self, Border},
};

use crate::{
    reference::{Array, Number, Place, VIEWS, exact},
    support::with_context,
};

#[test]
fn views_are_joined_along_any_axis() {
    fn check<T: Number>(ctx: &Context, axis: usize, place: Place) -> Result<()> {
        let whole = Array::random::<T>(&[7, 7, 7], 1);
        let (dense, other) = (whole.dense::<T>(ctx)?, whole.at::<T>(ctx, place)?);
        let parts = [other.slice(axis, ..4)?, dense.slice(axis, 4..4)?, dense.slice(axis, 4..)?];
        whole.check(ctx, place, exact, |out| ops::concat(&parts, axis).run_into(ctx, out))
    }
    with_context(|ctx| {
        VIEWS
            .into_iter()
            .zip([0, 1, 2, 2])
            .try_for_each(|(place, axis)| check::<f32>(ctx, axis, place))?;
        check::<u8>(ctx, 2, Place::Offset)
    });
}

#[test]
fn a_part_that_is_already_in_its_place_stays() {
    with_context(|ctx| {
        let (cache, new) =
            (ops::arange::<i32>(&[2, 3]).run(ctx)?, ops::fill(-1, &[2, 1]).run(ctx)?);
        ops::concat([&cache.slice(1, ..2)?, &new], 1).run_into(ctx, &cache)?;
        assert_eq!(cache.to_vec()?, [0, 1, -1, 3, 4, -1]);
        Ok(())
    });
}

fn check_pad<T: Number>(
    ctx: &Context,
    widths: &[[usize; 2]],
    border: Border<T>,
    place: Place,
) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let x = Array::random::<T>(&[3, 4, 8], 2);
    let all = [&[[0; 2]; 3][widths.len()..], widths].concat();
    let shape = Vec::from_iter(
        x.shape.iter().zip(&all).map(|(size, [before, after])| before + size + after),
    );
    let expected = Array::from_fn(&shape, |at| {
        let source = |axis: usize| {
            let (place, last) =
                (at[axis] as isize - all[axis][0] as isize, x.shape[axis] as isize - 1);
            match border {
                Border::Edge => Some(place.clamp(0, last)),
                Border::Reflect => Some(last - (last - place.abs()).abs()),
                _ => (0..=last).contains(&place).then_some(place),
            }
        };
        match ((0..3).map(|axis| Some(source(axis)? as usize)).collect::<Option<Vec<_>>>(), border)
        {
            (Some(at), _) => x.get(&at),
            (None, Border::Constant(value)) => value.to_f64(),
            _ => unreachable!(),
        }
    });
    let tensor = x.at::<T>(ctx, place)?;
    expected
        .check(ctx, place, exact, |out| ops::pad(&tensor, widths).border(border).run_into(ctx, out))
}

#[test]
fn a_border_is_a_value_the_edge_or_a_reflection() {
    with_context(|ctx| {
        for border in [Border::Constant(f32::NEG_INFINITY), Border::Edge, Border::Reflect] {
            check_pad(ctx, &[[1, 2], [3, 0], [2, 7]], border, Place::Transposed)?;
            check_pad(ctx, &[[2, 1], [0, 0]], border, Place::Dense)?;
            check_pad(ctx, &[], border, Place::Dense)?;
        }
        check_pad(ctx, &[[1, 1]], Border::Constant(f16::ONE), Place::Padded)?;
        check_pad::<u8>(ctx, &[[9, 9], [20, 1]], Border::Edge, Place::Spread)?;
        let nothing = ops::fill(5, &[0]).run(ctx)?;
        assert_eq!(ops::pad(&nothing, &[[1, 2]]).run(ctx)?.to_vec()?, [0; 3]);
        Ok(())
    });
}
