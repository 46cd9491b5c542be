use vkrun::{
    Context, ErrorKind, Result, Tensor,
    ash::vk,
    bf16, f16,
    ops::{self, Float},
};

use crate::{
    reference::{Array, Number, Place, VIEWS, dot},
    support::{
        assert_error, is_posing,
        seam::{Gpu, Seam},
        with_context, with_context_on,
    },
};

#[derive(Clone, Copy, Debug)]
struct Case {
    heads: [usize; 2],
    queries: usize,
    keys: usize,
    size: usize,
    /// One for each sequence. The keys and values beyond it are NaN.
    lengths: Option<[u32; 2]>,
    causal: bool,
    window: Option<usize>,
    is_masked: bool,
    scale: Option<f32>,
    place: Place,
}

const PLAIN: Case = Case {
    heads: [4, 2],
    queries: 1,
    keys: 70,
    size: 32,
    lengths: None,
    causal: false,
    window: None,
    is_masked: false,
    scale: None,
    place: Place::Dense,
};

impl Case {
    fn length(&self, sequence: usize) -> usize {
        self.lengths.map_or(self.keys, |it| self.keys.min(it[sequence] as usize))
    }

    /// It hides a third of the keys, and all of them from the second query.
    fn mask(&self) -> Array {
        Array::from_fn(&[2, 1, self.queries, self.keys], |at| {
            match (at[0] + 2 * at[2] + at[3]) % 3 {
                _ if at[2] == 1 => f64::NEG_INFINITY,
                0 => f64::NEG_INFINITY,
                step => step as f64 - 1.5,
            }
        })
    }

    fn expected(&self, [queries, keys, values]: &[Array; 3]) -> Array {
        let (mask, size) = (self.mask(), self.size);
        let scale = self.scale.map_or((size as f64).sqrt().recip(), f64::from);
        let columns = values.permute(&[0, 1, 3, 2]);
        let row = |(index, query): (usize, &[f64])| {
            let (head, own) = (index / self.queries, index % self.queries);
            let (sequence, key_head) =
                (head / self.heads[0], head / (self.heads[0] / self.heads[1]));
            let length = self.length(sequence);
            let at = |key: usize| (key_head * self.keys + key) * size;
            let score = |key: usize| {
                let back = (length + own) as i64 - (self.queries + key) as i64;
                let is_hidden = self.causal && back < 0
                    || self.window.is_some_and(|it| back.unsigned_abs() >= it as u64);
                let product = dot(query, &keys.values[at(key)..][..size]);
                let bias = if self.is_masked { mask.get(&[sequence, 0, own, key]) } else { 0.0 };
                if is_hidden { f64::NEG_INFINITY } else { product * scale + bias }
            };
            let scores = Vec::from_iter((0..length).map(score));
            let peak = scores.iter().copied().fold(f64::MIN, f64::max);
            let weights = Vec::from_iter(scores.iter().map(|it| (it - peak).exp()));
            let total = weights.iter().sum::<f64>().max(1.0);
            let mean =
                |i| dot(&weights, &columns.values[at(0) + i * self.keys..][..length]) / total;
            Vec::from_iter((0..size).map(mean))
        };
        Array::new(&queries.shape, queries.values.chunks(size).enumerate().flat_map(row))
    }

    fn check<T: Float + Number, C: Float + Number>(&self, ctx: &Context) -> Result<()> {
        if !T::is_on(ctx) || !C::is_on(ctx) {
            return Ok(());
        }
        let cache = |seed| {
            let all = Array::random::<C>(&[2, self.heads[1], self.keys, self.size], seed);
            Array::from_fn(&all.shape, |at| {
                if at[2] < self.length(at[0]) { all.get(at) } else { f64::NAN }
            })
        };
        let arrays = [
            Array::random::<T>(&[2, self.heads[0], self.queries, self.size], 1),
            cache(2),
            cache(3),
        ];
        let queries = arrays[0].at::<T>(ctx, self.place)?;
        let (keys, values) = (arrays[1].at::<C>(ctx, self.place)?, arrays[2].at(ctx, self.place)?);
        let mask = self.mask().at::<f32>(ctx, self.place)?;
        let lengths = Tensor::upload(ctx, &self.lengths.unwrap_or_default(), &[2])?;
        let mut attention = ops::attention(&queries, &keys, &values).causal(self.causal);
        attention = self.window.into_iter().fold(attention, |it, window| it.window(window));
        attention = self.scale.into_iter().fold(attention, |it, scale| it.scale(scale));
        attention = self.lengths.into_iter().fold(attention, |it, _| it.length(&lengths));
        attention = if self.is_masked { attention.mask(&mask) } else { attention };
        // The matrix units round the weights, and the values are within ±2.
        let slack = T::ERROR + 1e-5 * f64::from(self.scale.map_or(1.0, |it| it.abs().max(1.0)));
        println!("{self:?}");
        self.expected(&arrays).check(ctx, self.place, |_| slack, |out| attention.run_into(ctx, out))
    }

    /// For one token and for many, without the matrix units and with them.
    fn check_all_kernels(&self, ctx: &Context) -> Result<()> {
        for queries in [1, 37] {
            Self { queries, ..*self }.check::<f32, f32>(ctx)?;
            Self { queries, ..*self }.check::<f16, f16>(ctx)?;
        }
        Ok(())
    }
}

#[test]
fn causal_windowed_and_masked_attention_match() {
    with_context(|ctx| {
        for case in [
            PLAIN,
            Case { causal: true, ..PLAIN },
            Case { causal: true, keys: 20, ..PLAIN },
            Case { causal: true, window: Some(9), ..PLAIN },
            Case { window: Some(1), ..PLAIN },
            Case { window: Some(usize::MAX), scale: Some(-0.3), ..PLAIN },
            Case { is_masked: true, ..PLAIN },
            Case { is_masked: true, causal: true, lengths: Some([50, 0]), ..PLAIN },
        ] {
            case.check_all_kernels(ctx)?;
        }
        Ok(())
    });
}

#[test]
fn scores_that_are_far_apart_lose_nothing() {
    with_context(|ctx| Case { scale: Some(8.0), keys: 200, ..PLAIN }.check_all_kernels(ctx));
}

#[test]
fn heads_may_have_any_size_and_grouping() {
    with_context(|ctx| {
        let cases = [(5, [1, 1]), (40, [3, 1]), (64, [2, 2]), (128, [7, 1]), (256, [2, 1])];
        for &(size, heads) in &cases[..if is_posing() { 2 } else { cases.len() }] {
            Case { size, heads, causal: true, ..PLAIN }.check_all_kernels(ctx)?;
        }
        Ok(())
    });
}

#[test]
fn operands_may_be_any_view_and_the_cache_another_type() {
    with_context(|ctx| {
        for place in VIEWS {
            Case { place, is_masked: true, queries: 6, ..PLAIN }.check::<f32, f32>(ctx)?;
            Case { place, queries: 6, ..PLAIN }.check::<f16, f16>(ctx)?;
        }
        Case { queries: 9, ..PLAIN }.check::<f32, f16>(ctx)?;
        Case { queries: 9, ..PLAIN }.check::<bf16, bf16>(ctx)
    });
}

#[test]
fn a_long_cache_is_cut_into_parts_at_any_length() {
    with_context(|ctx| {
        for lengths in [[3000, 1], [u32::MAX, 777]] {
            let case = Case { keys: 3001, lengths: Some(lengths), causal: true, ..PLAIN };
            case.check_all_kernels(ctx)?;
            Case { window: Some(1000), keys: 1100, ..case }.check::<f32, f32>(ctx)?;
        }
        Ok(())
    });
}

#[test]
fn many_rows_on_many_keys_match() {
    let case = Case { heads: [8, 4], queries: 600, keys: 650, size: 128, causal: true, ..PLAIN };
    with_context(|ctx| match ctx.physical_device().is_gpu() && !is_posing() {
        true => case.check::<f16, f16>(ctx),
        false => {
            Case { heads: [2, 1], queries: 150, keys: 170, size: 32, ..case }.check::<f16, f16>(ctx)
        }
    });
}

#[test]
fn sequences_and_heads_above_the_binding_limit_are_taken_in_turn() {
    with_context_on(&crate::large::small_bindings(), |ctx| {
        Case { keys: 400, queries: 2, lengths: Some([390, 3]), ..PLAIN }.check::<f32, f32>(ctx)
    });
}

#[test]
fn a_device_whose_subgroups_cannot_shuffle_gets_teams_of_one() {
    let gpu = Gpu::profile().edit(|properties: &mut vk::PhysicalDeviceVulkan11Properties| {
        properties.subgroup_supported_operations = vk::SubgroupFeatureFlags::BASIC;
    });
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        assert!(!ctx.physical_device().has(vkrun::Feature::SubgroupShuffle));
        Case { causal: true, ..PLAIN }.check_all_kernels(ctx)
    });
}

#[test]
fn leading_axes_broadcast_and_one_graph_serves_a_growing_cache() {
    with_context(|ctx| {
        let queries = Tensor::<f32>::zeros(ctx, &[2, 3, 1, 1, 1])?;
        let (cache, length) =
            (ops::arange::<f32>(&[1, 300, 1]).run(ctx)?, Tensor::zeros(ctx, &[])?);
        let (graph, means) = ctx.capture(|ctx| {
            ops::add(&length, 100).run_into(ctx, &length)?;
            ops::attention(&queries, &cache, &cache).length(&length).run(ctx)
        })?;
        for expected in [49.5, 99.5, 149.5, 149.5] {
            graph.replay()?;
            assert!(means.to_vec()?.iter().all(|it| (it - expected).abs() < 1e-4));
        }
        let none = cache.slice(1, ..0)?;
        assert_eq!(ops::attention(&cache, &none, &none).run(ctx)?.to_vec()?, [0.0; 300]);
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_go_together_are_named() {
    with_context(|ctx| {
        let zeros = |shape: &[usize]| Tensor::<f32>::zeros(ctx, shape);
        let (queries, keys) = (zeros(&[4, 3, 8])?, zeros(&[2, 5, 8])?);
        for shape in [&[3, 5, 8][..], &[2, 5, 9], &[5, 8], &[0, 5, 8]] {
            let result = ops::attention(&queries, &zeros(shape)?, &zeros(shape)?).run(ctx);
            assert_error(result, ErrorKind::InvalidArgument, &["[4, 3, 8]", &format!("{shape:?}")]);
        }
        let by_position = zeros(&[9, 4, 8])?;
        assert_error(
            ops::attention(&queries, &by_position, &by_position).run(ctx),
            ErrorKind::InvalidArgument,
            &["[heads, positions, size]", "4 query heads are no multiple of 9 key heads"],
        );
        let attention = || ops::attention(&queries, &keys, &keys);
        assert_error(
            attention().mask(&keys).run(ctx),
            ErrorKind::InvalidArgument,
            &["mask", "[4, 3, 5]"],
        );
        assert_error(attention().window(0).run(ctx), ErrorKind::InvalidArgument, &["window"]);
        let wide = zeros(&[1, 1, 257])?;
        assert_error(
            ops::attention(&wide, &wide, &wide).run(ctx),
            ErrorKind::LimitExceeded,
            &["256"],
        );
        Ok(())
    });
}
