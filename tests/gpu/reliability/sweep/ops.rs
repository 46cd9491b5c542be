//! Faults in a chain of built-in operations, which compiles its kernels and makes its temporaries
//! on the way.

use vkrun::{Context, Result, Runtime, Tensor, ops};

use super::survives;
use crate::{
    reliability::jobs::iota,
    support::{
        self,
        sweep::{Trial, sweep},
    },
};

fn chain(ctx: &Context, x: &Tensor<u32>) -> Result<Tensor<u32>> {
    let sums = ops::prefix_sum(x).run(ctx)?;
    ops::add(&ops::mul(&sums, x), x).run(ctx)
}

fn check(result: &Tensor<u32>) -> Result<()> {
    let expected = Vec::from_iter((0..64).map(|i| i * (i + 1) / 2 * i + i));
    assert_eq!(result.to_vec()?, expected);
    Ok(())
}

fn workload(trial: &mut Trial) {
    trial.begin("start-up");
    let runtime = Runtime::new(trial.config()).unwrap();
    let ctx = support::context(&runtime).unwrap();
    let x = Tensor::upload(&ctx, &iota(64), &[64]).unwrap();
    let replayed = || {
        let (graph, result) = ctx.capture(|ctx| chain(ctx, &x))?;
        graph.replay().map(|()| result)
    };

    trial.begin("operations");
    let outcome = replayed();
    trial.begin("read-back");
    if let Err(error) = outcome.and_then(|result| check(&result)) {
        // No kernel, temporary or capture that was left half made may spoil the next attempt.
        survives(trial.explain(&error), chain(&ctx, &x).and_then(|result| check(&result)));
    }
    trial.begin("shutdown");
}

#[test]
fn every_fault_in_a_captured_chain_of_operations_is_survived() {
    sweep("operations", workload);
}
