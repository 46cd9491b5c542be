//! The built-in kernels give the same bytes under the sanitizer, and no message.
//!
//! `scripts/pass sanitized-ops` runs the whole `ops` suite so. Here each kernel runs once.

use vkrun::{
    Context, Feature, Result, Tensor, f16,
    ops::{self, Activation, MatmulPath},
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
