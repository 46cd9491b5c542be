use vkrun::{ErrorKind, Tensor, ops};

use crate::support::{assert_error, with_context};

#[test]
fn draws_follow_the_probabilities_that_the_cuts_leave() {
    const DRAWS: usize = 20_000;
    with_context(|ctx| {
        let logits = Tensor::upload(ctx, &[0.1f32, 0.4, 0.0, 0.2, 0.3].map(f32::ln), &[5])?;
        let rows = logits.broadcast(&[DRAWS, 5])?;
        for (temperature, top_k, top_p, weights) in [
            (0.0, 0, 1.0, [0.0, 1.0, 0.0, 0.0, 0.0]),
            (1e-40, 0, 0.9, [0.0, 1.0, 0.0, 0.0, 0.0]),
            (1.0, 0, 1.0, [1.0, 4.0, 0.0, 2.0, 3.0]),
            (f32::MAX, 0, 1.0, [1.0, 1.0, 0.0, 1.0, 1.0]),
            (0.5, 9, 1.0, [1.0, 16.0, 0.0, 4.0, 9.0]),
            (1.0, 3, 1.0, [0.0, 4.0, 0.0, 2.0, 3.0]),
            (1.0, 0, 0.6, [0.0, 4.0, 0.0, 0.0, 3.0]),
            // Of the three that are left, the first two have 7/9.
            (1.0, 3, 0.75, [0.0, 4.0, 0.0, 0.0, 3.0]),
            (1.0, 0, 0.75, [0.0, 4.0, 0.0, 2.0, 3.0]),
        ] {
            let sample = ops::sample(&rows).temperature(temperature).top_k(top_k).top_p(top_p);
            let mut counts = [0.0; 5];
            sample
                .seed(7)
                .run(ctx)?
                .to_vec()?
                .into_iter()
                .for_each(|it| counts[it as usize] += 1.0);
            for (count, weight) in counts.into_iter().zip(weights) {
                let expected = DRAWS as f64 * weight / weights.iter().sum::<f64>();
                let deviation = (expected * (1.0 - expected / DRAWS as f64)).sqrt();
                let case = format!("{temperature}, {top_k}, {top_p}: {counts:?}");
                assert!((count - expected).abs() <= 4.0 * deviation, "{case}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_graph_draws_anew_for_each_counter_and_alike_for_one_seed() {
    with_context(|ctx| {
        let logits = ops::uniform::<f32>(&[50_000], 1).run(ctx)?;
        let best = ops::top_k(&logits, 40).run_with_indices(ctx)?.1.to_vec()?;
        let draws = |seed| {
            let counter = Tensor::zeros(ctx, &[])?;
            let (graph, token) = ctx.capture(|ctx| {
                ops::add(&counter, 1).run_into(ctx, &counter)?;
                ops::sample(&logits).top_k(40).top_p(0.99).seed(seed).counter(&counter).run(ctx)
            })?;
            (0..12).map(|_| graph.replay().and_then(|()| Ok(token.to_vec()?[0]))).collect()
        };
        let [first, again, other]: [vkrun::Result<Vec<u32>>; 3] = [1, 1, 2].map(draws);
        let (first, other) = (first?, other?);
        assert_eq!(first, again?);
        assert!(first != other && first[1..] != other[..11]);
        assert!(first.iter().all(|it| best.contains(it)));
        assert!(std::collections::HashSet::<&u32>::from_iter(&first).len() > 6, "{first:?}");
        Ok(())
    });
}

#[test]
fn settings_that_are_out_of_range_are_refused() {
    with_context(|ctx| {
        let (logits, none) =
            (Tensor::<f32>::zeros(ctx, &[2, 4])?, Tensor::<f32>::zeros(ctx, &[2, 0])?);
        let counter = Tensor::zeros(ctx, &[3])?;
        for (sample, word) in [
            (ops::sample(&logits).temperature(-1.0), "temperature"),
            (ops::sample(&logits).temperature(f32::NAN), "temperature"),
            (ops::sample(&logits).top_p(0.0), "top-p"),
            (ops::sample(&logits).counter(&counter), "counter"),
            (ops::sample(&none), "[2, 0]"),
        ] {
            assert_error(sample.run(ctx), ErrorKind::InvalidArgument, &[word]);
        }
        Ok(())
    });
}
