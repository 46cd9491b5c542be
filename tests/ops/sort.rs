//! Sorts, and the greatest few.

use std::cmp::Ordering;

use vkrun::{Context, Result, Tensor, bf16, f16, ops, ops::Bool};

use crate::{
    reference::{Array, Number, Place, VIEWS, exact},
    support::with_context,
};

/// Many ties, and for floats both zeros, both infinities and NaN of either sign.
fn values<T: Number>(shape: &[usize]) -> Array {
    let special =
        [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN, 1.5, 3e9, -5e12];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut x = Array::random::<T>(shape, 2);
    for value in &mut x.values {
        let other = T::from_f64(special[rng.usize(..special.len())]).to_f64();
        // The greatest value of an integer type is what fills an output beforehand.
        *value = if rng.u8(..4) == 0 && (T::ERROR > 0.0 || other < 4e9) { other } else { *value };
    }
    x
}

fn order(row: &[f64], descending: bool) -> Vec<usize> {
    let compare = |a: f64, b: f64| a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()));
    let direction = if descending { Ordering::reverse } else { |it| it };
    let mut order = Vec::from_iter(0..row.len());
    order.sort_by(|&a, &b| direction(compare(row[a], row[b])));
    order
}

fn check<T: Number>(
    ctx: &Context,
    (shape, axis): (&[usize], usize),
    kept: Option<usize>,
    descending: bool,
    place: Place,
) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let x = values::<T>(shape);
    let mut result = shape.to_vec();
    result[axis] = kept.unwrap_or(shape[axis]);
    let first = |all: Array| Array::from_fn(&result, |at| all.get(at));
    let indices =
        x.map_along(axis, |row| order(row, descending).iter().map(|&i| i as f64).collect());
    let sorted = x.map_along(axis, |row| order(row, descending).iter().map(|&i| row[i]).collect());
    let (indices, sorted, tensor) = (first(indices), first(sorted), x.at::<T>(ctx, place)?);

    let sort = kept
        .map_or(ops::sort(&tensor), |k| ops::top_k(&tensor, k))
        .axis(axis)
        .descending(descending);
    sorted.check(ctx, place, exact, |values| {
        indices.check(ctx, Place::Dense, exact, |indices| {
            sort.run_into_with_indices(ctx, values, indices)
        })
    })?;
    sorted.check(ctx, place, exact, |values| sort.run_into(ctx, values))?;
    if kept.is_some() {
        return Ok(());
    }
    let argsort = ops::argsort(&tensor).axis(axis).descending(descending);
    indices.check(ctx, place, exact, |out| argsort.run_into(ctx, out))
}

#[test]
fn rows_of_every_length_sort_stably_in_either_direction() {
    let shapes =
        [[0, 5], [3, 0], [2, 1], [1, 33], [3, 1024], [1, 1025], [1, 4096], [2, 4097], [1, 70_001]];
    with_context(|ctx| {
        let mut cases = shapes.iter().zip([false, true].into_iter().cycle());
        cases.try_for_each(|(shape, descending)| {
            check::<f32>(ctx, (shape, 1), None, descending, Place::Dense)
        })
    });
}

#[test]
fn many_short_rows_share_workgroups() {
    with_context(|ctx| {
        check::<i32>(ctx, (&[3001, 7], 1), None, false, Place::Dense)?;
        check::<f32>(ctx, (&[160_001, 2], 1), Some(1), true, Place::Dense)?;
        check::<f32>(ctx, (&[2000, 64], 1), Some(6), true, Place::Dense)
    });
}

#[test]
fn every_type_sorts_in_short_and_long_rows() {
    with_context(|ctx| {
        for (row, descending) in [((&[3, 101][..], 1), true), ((&[5003], 0), false)] {
            check::<f16>(ctx, row, None, descending, Place::Dense)?;
            check::<bf16>(ctx, row, None, descending, Place::Dense)?;
            check::<u32>(ctx, row, None, descending, Place::Dense)?;
            check::<i8>(ctx, row, None, descending, Place::Dense)?;
            check::<Bool>(ctx, row, None, descending, Place::Dense)?;
            check::<i64>(ctx, row, None, descending, Place::Dense)?;
            check::<f64>(ctx, row, Some(50), descending, Place::Dense)?;
        }
        Ok(())
    });
}

#[test]
fn any_axis_of_any_view_sorts() {
    with_context(|ctx| {
        for (place, axis) in VIEWS.into_iter().zip([0, 1, 2, 0]) {
            check::<f32>(ctx, (&[5, 37, 12], axis), None, false, place)?;
        }
        check::<i32>(ctx, (&[5000, 3], 0), None, true, Place::Dense)
    });
}

#[test]
fn the_top_k_are_the_start_of_the_sorted_row_for_any_k() {
    with_context(|ctx| {
        for (length, k) in
            [(128_256, 40), (8200, 256), (9000, 3000), (9000, 9000), (50, 0), (50, 1)]
        {
            check::<f32>(ctx, (&[2, length], 1), Some(k), length != 8200, Place::Dense)?;
        }
        Ok(())
    });
}

/// The kernel bounds the wanted elements by the first that each invocation has.
#[test]
fn the_top_few_are_found_among_equals_in_order_and_where_a_few_invocations_have_them_all() {
    let patterns: [fn(u32) -> u32; 4] = [|_| u32::MAX, |i| i, |i| !i, |i| i % 256];
    with_context(|ctx| {
        for (pattern, length) in patterns.into_iter().zip([4099, 12_301, 700, 20_000]) {
            let row = Vec::from_iter((0..length).map(pattern));
            let x = Tensor::upload(ctx, &row, &[row.len()])?;
            for (k, descending) in [(1, true), (40, false), (64, true), (128, false)] {
                let top = ops::top_k(&x, k).descending(descending);
                let found = top.run_with_indices(ctx)?.1.to_vec()?;
                let all = order(&Vec::from_iter(row.iter().map(|&it| it.into())), descending);
                assert!(found.iter().map(|&it| it as usize).eq(all[..k].iter().copied()), "{k}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_sort_moves_the_very_bits() {
    with_context(|ctx| {
        let bits = [0xffc0_0001u32, 0x8000_0000, 1, 0x7fc0_0002, 0, 0x8000_0001];
        let x = Tensor::upload(ctx, &bits.map(f32::from_bits), &[6])?;
        let (values, indices) = ops::sort(&x).run_with_indices(ctx)?;
        assert_eq!(indices.to_vec()?, [5, 1, 4, 2, 0, 3]);
        assert_eq!(values.buffer().cast::<u32>()?.to_vec()?, [5, 1, 4, 2, 0, 3].map(|i| bits[i]));
        Ok(())
    });
}
