//! The built-in kernels give the same bytes under the sanitizer, and no message.
//!
//! `scripts/pass sanitized-ops` runs the whole `ops` suite so. Here each kernel runs once.

use vkrun::{
    Context, Feature, Result, Tensor, f16,
    ops::{self, Activation, MatmulPath, Quantization, Weights},
};

use crate::{
    messages,
    support::{self, assert_no_messages, has_or_skip},
};

#[track_caller]
fn assert_unchanged(work: impl Fn(&Context, &Tensor<f32>) -> Result<Vec<Tensor<f32>>>) {
    let run = |ctx: &Context| {
        // Small integers make every sum exact, in whatever order a driver adds it up.
        let values = Vec::from_iter((0..64 * 72).map(|it| (it * 7 % 5) as f32));
        let results = work(ctx, &Tensor::upload(ctx, &values, &[64, 72])?)?;
        results.iter().map(Tensor::to_vec).collect::<Result<Vec<_>>>()
    };
    let (mut plain, mut checked) = (Vec::new(), Vec::new());
    support::with_context(|ctx| run(ctx).map(|results| plain = results));
    assert_no_messages(&messages(|ctx| run(ctx).map(|results| checked = results)));
    assert!(plain == checked);
}

#[test]
fn the_elementwise_kernels_are_clean() {
    assert_unchanged(|ctx, x| {
        Ok(vec![ops::add(x, x).run(ctx)?, ops::copy(&x.transpose(0, 1)?).run(ctx)?])
    });
}

#[test]
fn the_reductions_and_the_scan_are_clean() {
    assert_unchanged(|ctx, x| {
        Ok(vec![ops::sum(x).run(ctx)?, ops::prefix_sum(&x.reshape(&[64 * 72])?).run(ctx)?])
    });
}

#[test]
fn the_scan_of_columns_the_sort_and_the_window_are_clean() {
    assert_unchanged(|ctx, x| {
        let (columns, sorted) = (ops::prefix_sum(x).axis(0), ops::sort(x));
        Ok(vec![columns.run(ctx)?, sorted.run(ctx)?, ops::max_pool2d(x, [3, 2]).run(ctx)?])
    });
}

#[test]
fn the_norms_are_clean() {
    assert_unchanged(|ctx, x| Ok(vec![ops::softmax(x).run(ctx)?]));
}

#[test]
fn the_products_are_clean() {
    assert_unchanged(|ctx, x| {
        let (rows, columns) = (x.slice(0, ..2)?, x.transpose(0, 1)?);
        let few = ops::matmul(&rows, &columns).path(MatmulPath::FewRows).run(ctx)?;
        let tiled = ops::matmul(x, &columns)
            .path(MatmulPath::Registers)
            .activation(Activation::Relu)
            .run(ctx)?;
        Ok(vec![few, tiled])
    });
}

#[test]
fn the_product_on_matrix_units_is_clean() {
    assert_unchanged(|ctx, x| {
        if !has_or_skip(ctx.physical_device(), Feature::CooperativeMatrix) {
            return Ok(Vec::new());
        }
        let x = ops::cast::<f16>(x).run(ctx)?;
        let product =
            ops::matmul(&x, &x.transpose(0, 1)?).path(MatmulPath::SubgroupMatrices).run(ctx)?;
        Ok(vec![ops::cast::<f32>(&product).run(ctx)?])
    });
}

#[test]
fn the_linear_layer_is_clean() {
    assert_unchanged(|ctx, x| {
        // Each block's scale is 1.
        let block = [&[0, 0x3c], &[0x97, 0x88].repeat(8)[..]].concat();
        let weights =
            Weights::upload_quantized(ctx, Quantization::Q4_0, &block.repeat(10), [5, 64])?;
        let rows = x.slice(0, ..3)?.slice(1, ..64)?;
        Ok(vec![ops::linear(&rows, &weights).run(ctx)?, ops::dequantize(&weights).run(ctx)?])
    });
}

#[test]
fn attention_is_clean() {
    assert_unchanged(|ctx, x| {
        // With no scale, each weight is 1, and there are a power of two of them.
        let cache = x.reshape(&[1, 288, 16])?.slice(1, ..256)?;
        let mut means =
            vec![ops::attention(&cache.slice(1, ..2)?, &cache, &cache).scale(0.0).run(ctx)?];
        if ctx.physical_device().has(Feature::CooperativeMatrix) {
            let cache = ops::cast::<f16>(&cache.slice(1, ..32)?).run(ctx)?;
            means.push(
                ops::cast(&ops::attention(&cache, &cache, &cache).scale(0.0).run(ctx)?).run(ctx)?,
            );
        }
        Ok(means)
    });
}
