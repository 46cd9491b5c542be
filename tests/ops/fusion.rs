//! Elementwise operations that nest.

use std::{rc::Rc, sync::Arc};

use vkrun::{
    Context, Result, SpanKind, Tensor, bf16, f16,
    ops::{self, Elementwise, Float, Operand},
};

use crate::{
    accuracy::silu,
    reference::{Array, Number, Place, VIEWS},
    support::{
        seam::{Gpu, Seam},
        with_context, with_context_on,
    },
};

/// The labels of the dispatches that `work` makes.
fn dispatches(ctx: &Context, work: impl FnOnce() -> Result<()>) -> Result<Vec<String>> {
    ctx.start_profile()?;
    work()?;
    let profile = ctx.finish_profile()?;
    let spans = profile.spans().iter().filter(|span| span.kind == SpanKind::Dispatch);
    Ok(spans.map(|span| span.name.to_string()).collect())
}

/// An operation borrows its operands, and these tests make theirs in loops.
fn leak<'a, T: ops::Element>(operation: Elementwise<'a, T>) -> &'a Elementwise<'a, T> {
    Box::leak(Box::new(operation))
}

#[test]
fn a_gated_sum_is_one_dispatch_under_one_label() {
    with_context(|ctx| {
        let [a, b, c] = [(1, &[5, 36][..]), (2, &[5, 1]), (3, &[36])]
            .map(|(seed, it)| Array::random::<f32>(it, seed));
        let expected = a.map(silu).zip(&b, |x, y| x * y).zip(&c, |x, y| x + y);
        let (a, b, c) = (a.dense::<f32>(ctx)?, b.dense(ctx)?, c.dense(ctx)?);
        expected.check(
            ctx,
            Place::Padded,
            |_| 3e-6,
            |out| {
                let run = || ops::add(&ops::mul(&ops::silu(&a), &b), &c).run_into(ctx, out);
                assert_eq!(dispatches(ctx, run)?, ["silu+mul+add f32 [5, 36], [5, 1], [36]"]);
                Ok(())
            },
        )
    });
}

#[test]
fn sixteen_operations_with_numbers_over_six_broadcast_tensors_are_one_dispatch() {
    with_context_on(&Seam::new().gpu(Gpu::real()), |ctx| {
        let shapes: [&[usize]; 6] =
            [&[2, 3, 5, 8], &[3, 1, 8], &[2, 1, 5, 1], &[8], &[5, 8], &[2, 3, 1, 1]];
        let arrays = shapes.map(|shape| Array::random::<i32>(shape, shape.len() as u64));
        let tensors = arrays.iter().map(|it| it.dense::<i32>(ctx)).collect::<Result<Vec<_>>>()?;
        let (mut expected, first) = (arrays[0].clone(), &tensors[0]);
        let mut sum = Operand::from(first);
        for (array, tensor) in arrays.iter().zip(&tensors).skip(1) {
            expected = expected.zip(array, |x, y| x + y);
            sum = leak(ops::add(sum, tensor)).into();
        }
        for number in 100..110 {
            expected = expected.map(|x| f64::from(number) - x);
            sum = leak(ops::sub(number, sum)).into();
        }
        let labels = dispatches(ctx, || ops::mul(sum, 3).run_into(ctx, first))?;
        assert!(labels.len() == 1 && labels[0].contains("sub+(8 more)+mul"), "{labels:?}");
        assert!(first.to_vec()?.into_iter().map(f64::from).eq(expected.map(|x| 3.0 * x).values));
        Ok(())
    });
}

/// Makes `steps` random operations on `tensors` views and on earlier results, both nested and one
/// by one, and compares the bits of their sum.
fn check_random<T: Number + Float>(
    ctx: &Context,
    seed: u64,
    tensors: usize,
    steps: usize,
) -> Result<()> {
    type Make<T> = for<'a> fn([Operand<'a, T>; 2]) -> Elementwise<'a, T>;
    if !T::is_on(ctx) {
        return Ok(());
    }
    let makers: [Make<T>; 7] = [
        |[a, b]| ops::add(a, b),
        |[a, b]| ops::sub(a, b),
        |[a, b]| ops::mul(a, b),
        |[a, _]| ops::mul(a, ops::number(0.3)),
        |[a, b]| ops::clamp(a, ops::number(-1.7), b),
        |[a, b]| ops::where_(leak(ops::lt(a, b)), a, ops::number(0.1)),
        |[a, b]| ops::tanh(leak(ops::maximum(a, b))),
    ];
    let mut rng = fastrand::Rng::with_seed(seed);
    let shapes: [&[usize]; 4] = [&[3, 5, 12], &[5, 12], &[3, 1, 12], &[5, 1]];
    let mut view = |index: usize| {
        Array::random::<T>(shapes[index % 4], rng.u64(..)).at::<T>(ctx, VIEWS[rng.usize(..4)])
    };
    let inputs = (0..tensors).map(&mut view).collect::<Result<Vec<_>>>()?;
    let (mut operands, mut results) =
        (Vec::from_iter(inputs.iter().map(Operand::from)), inputs.clone());
    for step in 0..steps {
        let (make, picks) = (makers[rng.usize(..7)], [step, rng.usize(..results.len())]);
        results.push(make(picks.map(|it| Operand::from(&results[it]))).run(ctx)?);
        operands.push(leak(make(picks.map(|it| operands[it]))).into());
    }
    let (mut nested, mut alone) = (ops::copy(&inputs[0]), inputs[0].clone());
    for (&operand, tensor) in operands.iter().zip(&results).skip(steps) {
        nested = ops::add(leak(nested), operand);
        alone = ops::add(&alone, tensor).run(ctx)?;
    }
    let bits = |it: Tensor<T>| it.buffer().cast::<u8>()?.to_vec();
    assert!(bits(nested.run(ctx)?)? == bits(alone)?, "seed {seed}");
    Ok(())
}

#[test]
fn nested_operations_give_the_bits_that_they_give_one_by_one() {
    with_context(|ctx| {
        check_random::<f32>(ctx, 1, 3, 12)?;
        check_random::<f16>(ctx, 2, 2, 10)?;
        check_random::<bf16>(ctx, 3, 2, 6)?;
        check_random::<f64>(ctx, 4, 2, 6)
    });
}

#[test]
fn an_expression_that_is_too_large_is_divided_and_gives_the_same_bits() {
    with_context(|ctx| check_random::<f32>(ctx, 5, 10, 40));
    let least = Seam::new().gpu(Gpu::real().minimum_limits());
    with_context_on(&least, |ctx| check_random::<f32>(ctx, 6, 6, 8));
}

#[test]
fn a_part_is_divided_again_when_what_it_shares_has_become_a_tensor() {
    fn sum<'a>(start: Operand<'a, i32>, tensors: &'a [Tensor<i32>]) -> Operand<'a, i32> {
        tensors.iter().fold(start, |sum, tensor| leak(ops::add(sum, tensor)).into())
    }
    with_context(|ctx| {
        let x = (0..8).map(|i| Tensor::upload(ctx, &[1 << i], &[1])).collect::<Result<Vec<_>>>()?;
        let shared = sum((&x[0]).into(), &x[1..4]);
        let second = ops::add(sum((&x[4]).into(), &x[5..]), shared);
        assert_eq!(ops::add(sum(shared, &x[..7]), &second).run(ctx)?.to_vec()?, [15 + 127 + 255]);
        Ok(())
    });
}

#[test]
fn a_deep_expression_whose_parts_are_shared_takes_linear_time_and_no_stack() {
    with_context(|ctx| {
        let x = &Tensor::upload(ctx, &[1u32, 2, 3], &[3])?;
        let (mut doubled, mut expected) = (ops::copy(x), [1u32, 2, 3]);
        for _ in 0..3000 {
            let earlier = leak(doubled);
            doubled = ops::add(leak(ops::add(earlier, earlier)), earlier);
            expected = expected.map(|x| x.wrapping_mul(3));
        }
        doubled.run_into(ctx, x)?;
        assert_eq!(x.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn sources_casts_and_comparisons_nest_too() {
    with_context(|ctx| {
        let (rows, columns) = (ops::arange::<u32>(&[3, 1]), ops::arange::<u32>(&[3]));
        let mask =
            ops::where_(&ops::le(&columns, &rows), &ops::cast::<f32>(&rows), f32::NEG_INFINITY)
                .run(ctx)?;
        let hidden = f32::NEG_INFINITY;
        assert_eq!(mask.to_vec()?, [0.0, hidden, hidden, 1.0, 1.0, hidden, 2.0, 2.0, 2.0]);
        let wrapped = ops::div(&ops::add(&ops::arange::<u8>(&[3]), 254), 2).run(ctx)?;
        assert_eq!(wrapped.to_vec()?, [127, 127, 0]);
        Ok(())
    });
}

#[test]
fn a_function_of_one_operand_takes_a_tensor_behind_any_pointer() {
    with_context(|ctx| {
        let x = Tensor::upload(ctx, &[-2], &[1])?;
        let (boxed, counted, shared) =
            (Box::new(x.clone()), Rc::new(x.clone()), Arc::new(x.clone()));
        let borrowed = [&x];
        let all = [
            ops::neg(&boxed),
            ops::neg::<i32>(&counted),
            ops::neg(&shared),
            ops::neg(&borrowed[0]),
        ];
        all.iter().try_for_each(|it| it.run(ctx)?.to_vec().map(|found| assert_eq!(found, [2])))
    });
}
