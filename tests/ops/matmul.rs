//! The matrix product, on every path that the device has.

use vkrun::{
    Context, ErrorKind, Feature, Result, Tensor, bf16, f16,
    ops::{self, Activation, Float, MatmulPath},
};

use crate::{
    accuracy::{gelu, gelu_tanh, relu, sigmoid, silu},
    large::small_bindings,
    reference::{Array, F32_ERROR, Number, Place, Place::*, dot, exact},
    support::{
        assert_error, is_posing,
        seam::{Gpu, Seam},
        skip, with_context, with_context_on,
    },
};

fn product(a: &Array, b: &Array, batch: &[usize]) -> Array {
    let (&[.., m, k], &[.., n]) = (&a.shape[..], &b.shape[..]) else { panic!("not matrices") };
    let (a, b) = (a.broadcast(&[batch, &[m, k]].concat()), b.broadcast(&[batch, &[k, n]].concat()));
    let axes = Vec::from_iter((0..batch.len()).chain([batch.len() + 1, batch.len()]));
    let (rows, columns) = (&a.values[..], &b.permute(&axes).values[..]);
    let sum = |i: usize| dot(&rows[i / n * k..][..k], &columns[(i / n / m * n + i % n) * k..][..k]);
    Array::generate(&[batch, &[m, n]].concat(), sum)
}

/// Each of k additions may cut off a last place of a sum near the square root of k.
pub fn slack(k: usize) -> impl Fn(f64) -> f64 {
    move |expected| F32_ERROR * k as f64 * (8.0 + expected.abs() / 4.0) + 1e-6
}

/// The same product `copies` times: enough of them make large tiles worth choosing.
fn check<T: Number + Float>(
    ctx: &Context,
    path: MatmulPath,
    [copies, m, n, k]: [usize; 4],
    places: [Place; 3],
) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let (a, b) = (Array::random::<T>(&[m, k], 1), Array::random::<T>(&[k, n], 2));
    let x = a.at::<T>(ctx, places[0])?;
    let y = b.at::<T>(ctx, places[1])?.broadcast(&[copies, k, n])?;
    let expected = product(&a, &b, &[]).broadcast(&[copies, m, n]);
    expected
        .check(ctx, places[2], slack(k), |out| ops::matmul(&x, &y).path(path).run_into(ctx, out))
}

fn check_fused<T: Number + Float>(ctx: &Context, path: MatmulPath, n: usize) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let (a, b) = (Array::random::<T>(&[2, 1, 19, 24], 3), Array::random::<T>(&[3, 24, n], 4));
    let bias = Array::random::<f32>(&[n], 5);
    let expected = product(&a, &b, &[2, 3]).zip(&bias, |x, bias| gelu(x + bias));
    let (a, b, bias) = (a.dense::<T>(ctx)?, b.at::<T>(ctx, Transposed)?, bias.dense::<f32>(ctx)?);
    let operation = ops::matmul(&a, &b).bias(&bias).activation(Activation::Gelu).path(path);
    expected.check(ctx, Dense, slack(24), |out| operation.run_into(ctx, out))
}

fn check_special_values<T: Number + Float>(ctx: &Context, path: MatmulPath) -> Result<()> {
    let (mut a, mut b) = (Array::random::<T>(&[9, 24], 6), Array::random::<T>(&[24, 16], 7));
    (a.values[8 * 24 + 23], b.values[23 * 16 + 15]) = (f64::INFINITY, f64::NAN);
    let (x, y) = (a.dense::<T>(ctx)?, b.dense::<T>(ctx)?);
    product(&a, &b, &[])
        .check(ctx, Dense, slack(24), |out| ops::matmul(&x, &y).path(path).run_into(ctx, out))
}

fn check_shapes_and_views<T: Number + Float>(ctx: &Context, path: MatmulPath) -> Result<()> {
    for [m, n, k] in
        [[0, 3, 4], [3, 0, 4], [3, 4, 0], [1, 1, 1], [2, 13, 7], [37, 31, 131], [3, 40, 1096]]
    {
        check::<T>(ctx, path, [1, m, n, k], [Dense; 3])?;
    }
    let layouts = [[Dense, Transposed], [Transposed, Dense], [Transposed, Transposed]];
    for [a, b] in layouts {
        check::<T>(ctx, path, [2, 40, 24, 72], [a, b, Dense])?;
    }
    check::<T>(ctx, path, [1, 40, 24, 13], [Transposed, Dense, Dense])?;
    check::<T>(ctx, path, [1, 13, 24, 72], [Transposed, Padded, Transposed])?;
    for place in [Offset, Padded, Spread] {
        check::<T>(ctx, path, [2, 40, 24, 72], [place; 3])?;
    }
    check_fused::<T>(ctx, path, 40)?;
    check_fused::<T>(ctx, path, 13)?;
    // So few tiles have `k` cut into parts.
    check::<T>(ctx, path, [2, 5, 24, 8200], [Dense; 3])?;
    check::<T>(ctx, path, [1, 8, 3, 70_001], [Transposed, Transposed, Offset])?;
    check_special_values::<T>(ctx, path)
}

/// For each size of tile: whole tiles, a vector short of them, and one element short of them.
fn check_tiles<T: Number + Float>(ctx: &Context, path: MatmulPath) -> Result<()> {
    let is_posing = is_posing();
    let is_gpu = ctx.physical_device().is_gpu() && !is_posing;
    let (sizes, depth) = match path {
        _ if is_gpu => (usize::MAX, 1024),
        MatmulPath::Registers if !is_posing => (4, 64),
        _ => (1, 64),
    };
    let mut tiles =
        vec![[32, 32], [16, 128], [64, 64], [128, 128], [32, 128], [64, 128], [128, 256]];
    if path == MatmulPath::DirectMatrices && is_gpu {
        let narrow = [16, 32, 48, 64, 80, 256].map(|m| [m, 128]);
        tiles = [&[[16, 64], [96, 256], [112, 256], [128, 256]], &narrow[..]].concat();
    }
    let copies = ctx.physical_device().compute_units().unwrap_or(64) as usize * 2;
    for [m, n] in tiles.into_iter().take(sizes) {
        check::<T>(ctx, path, [copies, m, n, depth], [Dense; 3])?;
        check::<T>(
            ctx,
            path,
            [copies, m - 8, 2 * n - 8, depth + 8],
            [Transposed, Transposed, Dense],
        )?;
        check::<T>(
            ctx,
            path,
            [copies / 2, 2 * m - 1, n - 1, depth + 1],
            [Dense, Transposed, Dense],
        )?;
    }
    Ok(())
}

#[test]
fn the_few_rows_path_is_right() {
    with_context(|ctx| {
        check_shapes_and_views::<f32>(ctx, MatmulPath::FewRows)?;
        check::<f16>(ctx, MatmulPath::FewRows, [1, 1, 132, 8200], [Dense; 3])?;
        check::<f16>(ctx, MatmulPath::FewRows, [1, 1, 33, 8200], [Dense, Transposed, Dense])?;
        check_fused::<bf16>(ctx, MatmulPath::FewRows, 13)
    });
}

#[test]
fn the_register_path_is_right() {
    with_context(|ctx| {
        check_shapes_and_views::<f32>(ctx, MatmulPath::Registers)?;
        check_fused::<f16>(ctx, MatmulPath::Registers, 40)?;
        check_fused::<bf16>(ctx, MatmulPath::Registers, 13)
    });
}

#[test]
fn the_register_path_is_right_with_every_tile() {
    with_context(|ctx| check_tiles::<f32>(ctx, MatmulPath::Registers));
}

fn check_matrix_units(path: MatmulPath, feature: Feature) {
    with_context(|ctx| {
        let device = ctx.physical_device();
        if !device.has(feature) {
            let x = Tensor::<f16>::zeros(ctx, &[8, 8])?;
            let refused = ops::matmul(&x, &x).path(path).run(ctx);
            assert_error(refused, ErrorKind::Unsupported, &["cooperative_matrix"]);
            skip(format!("the device lacks {feature}"));
            return Ok(());
        }
        check_shapes_and_views::<f16>(ctx, path)?;
        check_tiles::<f16>(ctx, path)?;
        if !device.has(Feature::ShaderBFloat16CooperativeMatrix) {
            skip("the device's matrix units lack bf16");
            return Ok(());
        }
        check_fused::<bf16>(ctx, path, 13)?;
        check::<bf16>(ctx, path, [100, 128, 256, 512], [Dense; 3])
    });
}

#[test]
fn the_subgroup_matrix_path_is_right() {
    check_matrix_units(MatmulPath::SubgroupMatrices, Feature::CooperativeMatrix);
}

/// Where the fragments are not laid out as NVIDIA's are, this forces the kernel's slow way.
#[test]
fn the_direct_matrix_path_is_right() {
    check_matrix_units(MatmulPath::DirectMatrices, Feature::CooperativeMatrix);
}

/// A small result has tiles that are fitted to it, and subgroups that share out `k`. These shapes
/// reach each size of cell on NVIDIA's GPUs, in grids of several forms.
#[test]
fn small_results_of_any_shape_are_right_on_the_direct_path() {
    with_context(|ctx| {
        let device = ctx.physical_device();
        if !device.has(Feature::CooperativeMatrix) {
            skip("the device lacks cooperativeMatrix");
            return Ok(());
        }
        let (count, most) = if device.is_gpu() && !is_posing() { (60, 500.0) } else { (3, 16.0) };
        let mut rng = fastrand::Rng::with_seed(8);
        let mut up_to = |most: f64| most.powf(rng.f64().sqrt()).round() as usize;
        (0..count).try_for_each(|index| {
            let (m, n, k) = (up_to(most), 8 * up_to(most / 4.0), 8 * up_to(most / 2.0));
            let b = [Dense, Transposed][index % 2];
            let shape = [1 + index % 5 / 4, m, n - index % 3 / 2, k];
            check::<f16>(ctx, MatmulPath::DirectMatrices, shape, [Dense, b, Dense])
        })
    });
}

/// Other vendors get other tiles. On their devices, the tests above have tried those.
#[test]
fn the_tiles_of_other_vendors_are_right() {
    with_context_on(&Seam::new().gpu(Gpu::profile().vendor(0x1002)), |ctx| {
        let has_units = ctx.physical_device().has(Feature::CooperativeMatrix);
        if has_units && ctx.physical_device().is_gpu() {
            return check_tiles::<f16>(ctx, MatmulPath::SubgroupMatrices);
        }
        check::<f32>(ctx, MatmulPath::Registers, [1, 37, 31, 131], [Dense; 3])
    });
}

#[test]
fn the_workgroup_matrix_path_is_right() {
    check_matrix_units(MatmulPath::WorkgroupMatrices, Feature::CooperativeMatrixWorkgroupScope);
}

#[test]
fn every_activation_fuses_into_a_batch_that_shares_its_weights() {
    type Reference = fn(f64) -> f64;
    let activations: [(Activation, Reference); 6] = [
        (Activation::Relu, relu),
        (Activation::Gelu, gelu),
        (Activation::GeluTanh, gelu_tanh),
        (Activation::Silu, silu),
        (Activation::Sigmoid, sigmoid),
        (Activation::Tanh, f64::tanh),
    ];
    with_context(|ctx| {
        if !f16::is_on(ctx) {
            return Ok(());
        }
        let (a, b) = (Array::random::<f16>(&[3, 5, 8], 8), Array::random::<f16>(&[8, 16], 9));
        let (x, y) = (a.dense::<f16>(ctx)?, b.dense::<f16>(ctx)?);
        activations.into_iter().try_for_each(|(activation, reference)| {
            let operation = ops::matmul(&x, &y).activation(activation);
            product(&a, &b, &[3])
                .map(reference)
                .check(ctx, Dense, slack(8), |out| operation.run_into(ctx, out))
        })
    });
}

#[test]
fn a_product_over_no_terms_is_its_bias() {
    with_context(|ctx| {
        let (a, b) = (Tensor::<f32>::zeros(ctx, &[2, 9, 0])?, Tensor::zeros(ctx, &[0, 5])?);
        let bias = Array::random::<f32>(&[5], 10);
        let tensor = bias.at::<f32>(ctx, Spread)?;
        let run = |out: &Tensor<f32>| ops::matmul(&a, &b).bias(&tensor).run_into(ctx, out);
        bias.broadcast(&[2, 9, 5]).check(ctx, Dense, exact, run)
    });
}

#[test]
fn f32_operands_keep_every_bit_unless_rounding_is_asked_for() {
    with_context(|ctx| {
        let fine = 1.0 + 1.0 / 65_536.0;
        let (a, b) =
            (ops::fill(fine, &[64, 64]).run(ctx)?, ops::fill(4096f32, &[64, 64]).run(ctx)?);
        assert_eq!(ops::matmul(&a, &b).run(ctx)?.to_vec()?, [262_148.0; 4096]);
        if !f16::is_on(ctx) {
            return Ok(());
        }
        // The result is above the greatest f16, so it was never one.
        assert_eq!(ops::matmul(&a, &b).round_to_f16(true).run(ctx)?.to_vec()?, [262_144.0; 4096]);
        let forced = ops::matmul(&a, &b).path(MatmulPath::SubgroupMatrices).run(ctx);
        assert_error(forced, ErrorKind::Unsupported, &["f16 or bf16"]);
        Ok(())
    });
}

/// With a bias, an activation and a residual of type `R`. `places` are those of `b` and the
/// residual.
fn check_mixed<A: Number + Float, B: Number + Float, R: Number + Float, T: Number + Float>(
    ctx: &Context,
    [m, n, k]: [usize; 3],
    places: [Place; 2],
) -> Result<()> {
    if !(A::is_on(ctx) && B::is_on(ctx) && R::is_on(ctx) && T::is_on(ctx)) {
        return Ok(());
    }
    let (a, b) = (Array::random::<A>(&[2, m, k], 1), Array::random::<B>(&[k, n], 2));
    let (bias, residual) = (Array::random::<R>(&[n], 3), Array::random::<R>(&[2, m, n], 4));
    let expected =
        product(&a, &b, &[2]).zip(&bias, |x, bias| relu(x + bias)).zip(&residual, |x, y| x + y);
    let (a, b) = (a.dense::<A>(ctx)?, b.at::<B>(ctx, places[0])?);
    let (bias, residual) = (bias.dense::<R>(ctx)?, residual.at::<R>(ctx, places[1])?);
    let operation =
        ops::matmul_mixed(&a, &b).bias(&bias).activation(Activation::Relu).residual(&residual);
    let finer = if size_of::<T>() == 8 { f64::EPSILON / f64::from(f32::EPSILON) } else { 1.0 };
    expected.check::<T>(ctx, Dense, |it| finer * slack(k)(it), |out| operation.run_into(ctx, out))
}

#[test]
fn operands_result_and_residual_may_all_differ_in_type() {
    with_context(|ctx| {
        check_mixed::<f32, f16, f32, f32>(ctx, [1, 40, 72], [Transposed, Dense])?;
        check_mixed::<f32, bf16, f16, f32>(ctx, [19, 40, 72], [Dense, Offset])?;
        check_mixed::<f16, f16, f32, f32>(ctx, [19, 40, 72], [Transposed, Dense])?;
        check_mixed::<f16, f16, f32, bf16>(ctx, [4, 13, 9000], [Transposed, Dense])?;
        check_mixed::<f32, f32, f32, f32>(ctx, [19, 13, 7], [Dense, Transposed])?;
        check_mixed::<f32, f32, f64, f32>(ctx, [19, 13, 7], [Dense, Dense])?;
        check_mixed::<f64, f32, f32, f64>(ctx, [37, 70, 131], [Transposed, Dense])
    });
}

#[test]
fn the_double_kernel_is_right_in_every_layout() {
    with_context(|ctx| {
        for places in [[Dense, Dense], [Transposed, Padded], [Offset, Transposed]] {
            check::<f64>(
                ctx,
                MatmulPath::Registers,
                [2, 37, 31, 13],
                [places[0], places[1], Padded],
            )?;
        }
        check::<f64>(ctx, MatmulPath::Registers, [256, 64, 63, 9], [Dense; 3])
    });
}

#[test]
fn a_residual_may_be_the_output_or_broadcast() {
    with_context(|ctx| {
        for k in [24, 9000] {
            let (a, b) = (Array::random::<f32>(&[9, k], 5), Array::random::<f32>(&[k, 12], 6));
            let (x, y, row) = (a.dense::<f32>(ctx)?, b.dense(ctx)?, Array::random::<f32>(&[12], 7));
            let (residual, sums) = (row.dense::<f32>(ctx)?, product(&a, &b, &[]));
            sums.zip(&row, |sum, row| 2.0 * sum + row).check(ctx, Padded, slack(2 * k), |out| {
                ops::matmul(&x, &y).residual(&residual).run_into(ctx, out)?;
                ops::matmul(&x, &y).residual(out).run_into(ctx, out)
            })?;
        }
        Ok(())
    });
}

#[test]
fn matrices_above_the_binding_limit_are_split_along_any_side() {
    with_context_on(&small_bindings(), |ctx| {
        for (shape, place) in
            [([100, 200, 8], Dense), ([2, 700, 40], Dense), ([3, 700, 40], Transposed)]
        {
            check_mixed::<f32, f32, f32, f32>(ctx, shape, [place, Dense])?;
        }
        check_mixed::<f32, f32, f32, f32>(ctx, [1, 2, 20_000], [Transposed, Dense])?;
        check_mixed::<f16, f16, f32, f16>(ctx, [5, 301, 131], [Dense, Dense])?;
        check_mixed::<f64, f64, f64, f64>(ctx, [3, 300, 40], [Dense, Dense])
    });
}
