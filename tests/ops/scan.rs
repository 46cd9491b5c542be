//! Prefix sums.

use vkrun::{Context, Result, Shader, Tensor, bf16, f16, ops};

use crate::{
    reference::{Array, Number, Place, VIEWS, exact, step_error},
    support::with_context,
};

fn running_sums(row: &[f64]) -> Vec<f64> {
    let step = |sum: &mut f64, x: &f64| {
        *sum += x;
        Some(*sum)
    };
    row.iter().scan(0.0, step).collect()
}

fn check<T: Number>(ctx: &Context, shape: &[usize], place: Place) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let x = Array::random::<T>(shape, 1);
    let tensor = x.at::<T>(ctx, place)?;
    let length = shape[shape.len() - 1] as f64;
    let slack = 32.0 * step_error::<T>() * length.sqrt();
    let run = |out: &Tensor<T>| ops::prefix_sum(&tensor).run_into(ctx, out);
    x.map_rows(running_sums).check(ctx, place, |_| slack, run)
}

#[test]
fn every_size_and_type_scans() {
    with_context(|ctx| {
        for length in [0, 1, 7, 129, 511, 513, 1025, 8192, 8193, 100_003] {
            check::<f32>(ctx, &[length], Place::Dense)?;
        }
        check::<u32>(ctx, &[100_003], Place::Dense)?;
        check::<i32>(ctx, &[3, 20_000], Place::Dense)?;
        check::<f16>(ctx, &[3, 20_000], Place::Dense)?;
        check::<i64>(ctx, &[3, 20_000], Place::Dense)?;
        check::<f64>(ctx, &[3, 20_000], Place::Transposed)?;
        let bytes = Tensor::upload(ctx, &[200u8, 100, 7], &[3])?;
        assert_eq!(ops::prefix_sum(&bytes).run(ctx)?.to_vec()?, [200, 44, 51]);
        check::<bf16>(ctx, &[5, 101], Place::Dense)
    });
}

#[test]
fn any_axis_of_any_view_scans_inclusively_or_exclusively() {
    with_context(|ctx| {
        VIEWS.into_iter().try_for_each(|place| check::<i32>(ctx, &[2, 3, 100], place))?;
        let x = Array::random::<i32>(&[20_000, 3], 2);
        let tensor = x.dense::<i32>(ctx)?;
        let inclusive = x.permute(&[1, 0]).map_rows(running_sums).permute(&[1, 0]);
        let run =
            |out: &Tensor<i32>| ops::prefix_sum(&tensor).axis(0).exclusive(true).run_into(ctx, out);
        inclusive.zip(&x, |sum, own| sum - own).check(ctx, Place::Dense, exact, run)
    });
}

#[test]
fn short_rows_and_columns_of_every_length_scan() {
    let shapes = [
        ([3001, 8, 1], 1),
        ([700, 3, 1], 1),
        ([9, 300, 1], 1),
        ([2, 2, 5003], 1),
        ([1, 17, 333], 1),
        ([3, 129, 70], 1),
        ([17_000, 1, 33], 0),
        // A workgroup takes several tiles in turn: a few, and then many since there are many rows.
        ([2, 2_000, 3], 1),
        ([2, 700, 70], 1),
        ([1, 1_100, 8_200], 1),
        ([260, 5_600, 3], 1),
    ];
    with_context(|ctx| {
        for ((shape, axis), exclusive) in shapes.into_iter().zip([false, true].into_iter().cycle())
        {
            let x = Array::random::<i32>(&shape, 5);
            let sums = x
                .map_along(axis, running_sums)
                .zip(&x, |sum, own| sum - own * f64::from(exclusive));
            let tensor = x.dense::<i32>(ctx)?;
            let scan = ops::prefix_sum(&tensor).axis(axis).exclusive(exclusive);
            sums.check(ctx, Place::Dense, exact, |out| scan.run_into(ctx, out))?;
        }
        Ok(())
    });
}

/// Widths from many runs in a column to many columns for an invocation, and past that.
#[test]
fn long_columns_scan_at_any_width_and_start() {
    let shapes = [[3, 9001, 2], [2, 7001, 11], [1, 1500, 101], [2, 1201, 167], [1, 1100, 1031]];
    with_context(|ctx| {
        for (shape, exclusive) in shapes.into_iter().zip([true, false].into_iter().cycle()) {
            let x = Array::random::<i32>(&shape, 7);
            let sums = x.map_along(1, running_sums);
            let sums = sums.zip(&x, |sum, own| sum - own * f64::from(exclusive));
            for (from, to) in [(Place::Dense, Place::Offset), (Place::Padded, Place::Dense)] {
                let tensor = x.at::<i32>(ctx, from)?;
                let scan = ops::prefix_sum(&tensor).axis(1).exclusive(exclusive);
                sums.check(ctx, to, exact, |out| scan.run_into(ctx, out))?;
            }
        }
        check::<f32>(ctx, &[2, 37, 3000], Place::Transposed)?;
        check::<f16>(ctx, &[5, 20_000], Place::Transposed)
    });
}

#[test]
fn long_rows_scan_wherever_they_start_and_end_within_a_quad() {
    with_context(|ctx| {
        // Each row starts at another place in a quad, and the last tile of some is empty.
        for length in [24_573, 24_575] {
            let x = Array::random::<i32>(&[4, length], 6);
            let tensor = x.dense::<i32>(ctx)?;
            let sums = x.map_rows(running_sums).zip(&x, |sum, own| sum - own);
            let scan = ops::prefix_sum(&tensor).exclusive(true);
            for place in VIEWS.into_iter().chain([Place::Dense]) {
                sums.check(ctx, place, exact, |out| scan.run_into(ctx, out))?;
            }
        }
        check::<f32>(ctx, &[300, 2_001], Place::Dense)
    });
}

#[test]
fn infinity_and_nan_reach_only_later_sums() {
    with_context(|ctx| {
        let mut x = Array::new(&[30_000], [1.0; 30_000]);
        (x.values[9_001], x.values[20_002]) = (f64::INFINITY, f64::NAN);
        let tensor = x.dense::<f32>(ctx)?;
        let run = |out: &Tensor<f32>| ops::prefix_sum(&tensor).run_into(ctx, out);
        x.map_rows(running_sums).check(ctx, Place::Dense, exact, run)
    });
}

#[test]
fn float_sums_have_the_same_bits_on_every_run() {
    with_context(|ctx| {
        let mut rng = fastrand::Rng::with_seed(3);
        let values: Vec<f32> = (0..3_000_000).map(|_| rng.f32() - 0.5).collect();
        let x = Tensor::upload(ctx, &values, &[values.len()])?;
        let run = || -> Result<_> {
            Ok((ops::prefix_sum(&x).run(ctx)?.to_vec()?, ops::sum(&x).run(ctx)?.to_vec()?))
        };
        let first = run()?;
        (0..4).try_for_each(|_| run().map(|again| assert!(again == first)))
    });
}

/// Runs the kernel on the tiles from `first` on. Those before it never publish a status, as if
/// their workgroups were never scheduled again.
fn scan_from_tile(ctx: &Context, x: &[f32], first: usize) -> Result<Vec<f32>> {
    let tiles = x.len().div_ceil(TILE);
    let mut statuses = vec![0u32; 1 + 2 * tiles];
    statuses[0] = first as u32;
    let shader = Shader::builtin("ops/scan_wide")?;
    let builder = ctx.adapter().kernel(&shader).spec("CHAINED", true).spec("WINDOW", 16);
    // SAFETY: the buffers cover the row, and there is a status for each of its tiles.
    let kernel = unsafe { builder.build()? };
    let (input, statuses) = (ctx.upload(x)?.cast::<u8>()?, ctx.upload(&statuses)?);
    let result = ctx.zeros::<u8>(input.len())?;
    ctx.dispatch(&kernel)
        .bind(0, &input)
        .bind(1, &statuses)
        .bind(2, &result)
        .push("walk.origin", [0; 3])
        .push("walk.count", 1)
        .push("walk.axes", [0; 16])
        .push("row_length", x.len())
        .push("x_stride", 1)
        .push("result_stride", 1)
        .groups(tiles - first)
        .run()?;
    result.cast()?.to_vec()
}

/// The elements of a tile at the kernel's default constants.
const TILE: usize = 512;

#[test]
fn a_workgroup_whose_predecessors_never_run_gets_the_same_bits_alone() {
    with_context(|ctx| {
        let mut rng = fastrand::Rng::with_seed(4);
        let x: Vec<f32> = (0..60 * TILE + 5).map(|_| rng.f32()).collect();
        let together = scan_from_tile(ctx, &x, 0)?;
        let total: f64 = x.iter().copied().map(f64::from).sum();
        assert!((f64::from(together[x.len() - 1]) / total - 1.0).abs() < 1e-6);
        for first in [1, 37] {
            let alone = scan_from_tile(ctx, &x, first)?;
            assert!(alone[..first * TILE].iter().all(|&untouched| untouched == 0.0));
            assert!(alone[first * TILE..] == together[first * TILE..]);
        }
        Ok(())
    });
}
