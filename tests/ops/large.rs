//! Work beyond the device's limits, which are made small here so that the tests stay quick.

use vkrun::{
    Context, ErrorKind, Feature, Result, Tensor, f16, ops,
    ops::MatmulPath::{FewRows, Registers},
};

use crate::{
    reference::{Array, Number, Place, exact},
    support::{
        assert_error,
        seam::{Gpu, Seam},
        with_context, with_context_on,
    },
};

/// Runs each kernel on `[97, 40, 40]`, which takes 606 KiB and hundreds of workgroups.
fn check_every_kernel(ctx: &Context) -> Result<()> {
    let x = Array::random::<i32>(&[97, 40, 40], 1);
    let (tensor, out) = (x.at::<f32>(ctx, Place::Offset)?, Place::Offset);
    x.map(|x| x + x).check(ctx, out, exact, |y| ops::add(&tensor, &tensor).run_into(ctx, y))?;
    let turned = tensor.permute(&[2, 1, 0])?;
    x.permute(&[2, 1, 0]).check(ctx, out, exact, |y| ops::copy(&turned).run_into(ctx, y))?;
    let sums = x.reduce(2, |row| row.iter().sum());
    sums.check(ctx, out, exact, |y| ops::sum(&tensor).axis(2).run_into(ctx, y))?;

    let running = x.map_rows(|row| (1..=40).map(|end| row[..end].iter().sum()).collect());
    running.check(ctx, out, exact, |y| ops::prefix_sum(&tensor).run_into(ctx, y))?;
    let upper = Array::new(&[40, 40], (0..1600).map(|i| f64::from(i / 40 <= i % 40))).dense(ctx)?;
    let upper = upper.broadcast(&[97, 40, 40])?;
    running.check(ctx, out, exact, |y| ops::matmul(&tensor, &upper).run_into(ctx, y))?;

    let normed = x.map_rows(|row| {
        let size = (row.iter().map(|x| x * x).sum::<f64>() / 40.0).sqrt();
        row.iter().map(|x| x / size).collect()
    });
    normed.check(ctx, out, |_| 1e-6, |y| ops::rms_norm(&tensor, 0.0).run_into(ctx, y))?;

    let sorted = x.map_rows(|row| {
        let mut row = row.to_vec();
        row.sort_by(f64::total_cmp);
        row
    });
    sorted.check(ctx, out, exact, |y| ops::sort(&tensor).run_into(ctx, y))?;
    let pooled = Array::from_fn(&[97, 20, 40], |at| {
        x.get(&[at[0], 2 * at[1], at[2]]).max(x.get(&[at[0], 2 * at[1] + 1, at[2]]))
    });
    pooled.check(ctx, out, exact, |y| ops::max_pool2d(&tensor, [2, 1]).run_into(ctx, y))?;

    let table = Array::new(&[2000], (0..2000).map(|i| f64::from(i * 3))).dense::<f32>(ctx)?;
    let indices = x.map(f64::abs).dense(ctx)?;
    x.map(|x| x.abs() * 3.0)
        .check(ctx, out, exact, |y| ops::gather(&table, &indices).run_into(ctx, y))
}

#[test]
fn more_groups_than_an_axis_allows_fold_into_two() {
    let gpu = Gpu::profile().limits(|limits| limits.max_compute_work_group_count[0] = 7);
    with_context_on(&Seam::new().gpu(gpu), check_every_kernel);
}

#[test]
fn more_than_65535_groups_run() {
    with_context(|ctx| {
        // An invocation takes one of these short rows.
        let (shape, one) = ([65_537 * 256, 2], Tensor::upload(ctx, &[1u32], &[])?);
        let bytes = Tensor::<u8>::zeros(ctx, &[shape[0], 3])?;
        ops::cast(&ops::add(&ops::arange(&shape), &one)).run_into(ctx, &bytes.slice(1, ..2)?)?;
        let period =
            Vec::from_iter((0..128u8).flat_map(|row| [2 * row + 1, (row + 1).wrapping_mul(2), 0]));
        assert!(bytes.to_vec()?.chunks(period.len()).all(|rows| rows == period));
        Ok(())
    });
}

/// A device that binds 64 KiB.
pub fn small_bindings() -> Seam {
    Seam::new().gpu(Gpu::profile().limits(|limits| limits.max_storage_buffer_range = 64 << 10))
}

#[test]
fn tensors_above_the_binding_limit_are_split_or_the_limit_is_named() {
    with_context_on(&small_bindings(), |ctx| {
        check_every_kernel(ctx)?;
        let x = Tensor::<f32>::zeros(ctx, &[200, 200])?;
        let row = x.reshape(&[40_000])?;
        let refused = [
            (ops::prefix_sum(&row).run(ctx), "row of `prefix_sum f32 [40000]`"),
            (ops::softmax(&row).run(ctx), "row of `softmax f32 [40000]`"),
            (ops::sort(&row).run(ctx), "row of `sort f32 [40000]`"),
            (ops::max_pool2d(&x, [2, 2]).run(ctx), "plane of `max_pool2d f32 [200, 200]`"),
        ];
        for (result, item) in refused {
            let words = [item, "64 KiB", "maxStorageBufferRange"];
            assert_error(result, ErrorKind::LimitExceeded, &words);
        }
        Ok(())
    });
}

/// The table takes 147 MiB, and lavapipe binds 128.
#[test]
fn a_vocabulary_of_150000_rows_is_looked_up_and_multiplied_in_either_layout() {
    const ROWS: usize = 150_000;
    const WIDTH: usize = 256;
    let element = |index: usize| (index % 1021) as f32;
    with_context(|ctx| {
        let (shape, picks) = ([ROWS, WIDTH], [0, 131_071, 149_999, 65_536]);
        let table =
            ops::cast::<f32>(&ops::remainder(&ops::arange::<u32>(&shape), 1021)).run(ctx)?;
        let rows = ops::gather(&table, &Tensor::upload(ctx, &picks, &[4])?).run(ctx)?;
        let expected = picks.map(|row| (0..WIDTH).map(move |i| element(row as usize * WIDTH + i)));
        assert!(rows.to_vec()?.into_iter().eq(expected.into_iter().flatten()));

        let x =
            Array::from_fn(&[1, WIDTH], |at| f64::from(at[1] == 3 || at[1] == 250)).dense(ctx)?;
        for b in [table.transpose(0, 1)?, table.reshape(&[WIDTH, ROWS])?] {
            let at = |term: usize, column: usize| {
                element(term * b.strides()[0] + column * b.strides()[1])
            };
            let logits = ops::matmul(&x, &b).run(ctx)?.to_vec()?;
            assert!(logits.into_iter().eq((0..ROWS).map(|column| at(3, column) + at(250, column))));
        }
        Ok(())
    });
}

#[test]
fn a_very_deep_product_is_right() {
    with_context(|ctx| {
        for (path, k) in [(Registers, 70_000), (Registers, 1_000_000), (FewRows, 3_000_000)] {
            let ones = ops::fill(1f32, &[1, k]).run(ctx)?;
            let product = ops::matmul(&ones, &ones.transpose(0, 1)?).path(path).run(ctx)?;
            assert_eq!(product.to_vec()?, [k as f32], "{path:?}");
        }
        if f64::is_on(ctx) {
            let ones = ops::fill(1f64, &[1, 250_000]).run(ctx)?;
            assert_eq!(ops::matmul(&ones, &ones.transpose(0, 1)?).run(ctx)?.to_vec()?, [2.5e5]);
        }
        Ok(())
    });
}

#[test]
fn an_axis_past_32_bits_names_the_limit() {
    with_context(|ctx| {
        let huge = Tensor::<f32>::zeros(ctx, &[1, 1])?.broadcast(&[1, (1 << 32) + 16])?;
        let words = ["4294967312", "2^31"];
        assert_error(ops::sum(&huge).run(ctx), ErrorKind::LimitExceeded, &words);
        let rows = Tensor::<f32>::zeros(ctx, &[3, 1])?.broadcast(&[3, 1 << 32])?;
        assert_error(ops::sum(&rows).run(ctx), ErrorKind::LimitExceeded, &["2^31"]);
        let (table, one) = (Tensor::<f32>::zeros(ctx, &[1, 1 << 16])?, Tensor::zeros(ctx, &[])?);
        let indices = Tensor::zeros(ctx, &[1 << 18])?;
        let scatter = ops::scatter(&table, &indices, &one).unique(true).run(ctx);
        assert_error(scatter, ErrorKind::LimitExceeded, &["17179869184 elements"]);
        let product = ops::matmul(&huge, &huge.transpose(0, 1)?).run(ctx);
        assert_error(product, ErrorKind::LimitExceeded, &words);
        assert_error(
            Tensor::<f32>::zeros(ctx, &[usize::MAX, 2]),
            ErrorKind::LimitExceeded,
            &["elements"],
        );
        Ok(())
    });
}

#[test]
fn every_kernel_runs_within_the_least_limits_that_vulkan_allows() {
    with_context_on(&Seam::new().gpu(Gpu::real().minimum_limits()), check_every_kernel);
}

#[test]
fn without_16_bit_storage_only_16_bit_types_are_refused() {
    let gpu =
        Gpu::profile().edit(|features: &mut vkrun::ash::vk::PhysicalDeviceVulkan11Features| {
            features.storage_buffer16_bit_access = 0;
            features.uniform_and_storage_buffer16_bit_access = 0;
        });
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        check_every_kernel(ctx)?;
        let feature = Feature::StorageBuffer16BitAccess.name();
        assert_error(ops::fill(f16::ONE, &[4]).run(ctx), ErrorKind::Unsupported, &[feature]);
        Ok(())
    });
}
