//! Operations in a capture.

use vkrun::{Context, Result, Tensor, f16, ops};

use crate::{
    reference::{Array, Number},
    support::with_context,
};

/// Every kernel that has working memory of its own, and some that have none.
fn chain(ctx: &Context, x: &Tensor<f16>) -> Result<Tensor<f32>> {
    let product = ops::matmul(x, &x.transpose(0, 1)?).run(ctx)?;
    let rows = ops::softmax(&product).scale(0.05).run(ctx)?;
    let flat = ops::cast::<f32>(&rows).run(ctx)?.reshape(&[rows.len()])?;
    let sums = ops::prefix_sum(&flat).run(ctx)?;
    ops::sub(&sums, &ops::mean(&sums).run(ctx)?).run(ctx)
}

#[test]
fn a_graph_gives_the_eager_result_for_each_new_input() {
    with_context(|ctx| {
        if !f16::is_on(ctx) {
            return Ok(());
        }
        let x = Tensor::<f16>::zeros(ctx, &[150, 13])?;
        let (graph, result) = ctx.capture(|ctx| chain(ctx, &x))?;
        let mut previous = Vec::new();
        for seed in 0..3 {
            let input = Array::random::<f16>(x.shape(), seed).dense(ctx)?;
            ops::copy(&input).run_into(ctx, &x)?;
            graph.replay()?;
            let replayed = result.to_vec()?;
            assert!(replayed == chain(ctx, &x)?.to_vec()? && replayed != previous);
            previous = replayed;
        }
        Ok(())
    });
}
