//! The shapes of real models, and others at random. A case's JSON has all that its peer needs.

use serde_json::json;
use vkrun::{Context, Result, Tensor, f16, ops, ops::Float};

use crate::measure::{Method, random};

/// The largest side of a product, and the elements of the other cases.
const SIDE: usize = 16_384;
const ELEMENTS: usize = 1 << 26;
/// What `--small` divides a side by.
const SHRINKING: usize = 64;

/// Random values, on the host and on the device, of which the cases take views.
struct Pool<T: Float>(Vec<T>, Tensor<T>);

impl<T: Float + Into<f64>> Pool<T> {
    fn new(ctx: &Context, len: usize) -> Result<Self> {
        random(ctx, &[len]).map(|(host, device)| Self(host, device))
    }

    fn view(&self, start: usize, shape: &[usize]) -> Result<Tensor<T>> {
        self.1.slice(0, start..start + shape.iter().product::<usize>())?.reshape(shape)
    }

    fn get(&self, view: &Tensor<T>, at: &[usize]) -> f64 {
        let steps = at.iter().zip(view.strides()).map(|(place, stride)| place * stride);
        self.0[view.offset() + steps.sum::<usize>()].into()
    }
}

pub struct Shapes<'a> {
    ctx: &'a Context,
    shrinking: usize,
    halves: Pool<f16>,
    floats: Pool<f32>,
}

impl<'a> Shapes<'a> {
    pub fn new(ctx: &'a Context, small: bool) -> Result<Self> {
        let shrinking = if small { SHRINKING } else { 1 };
        let halves = Pool::new(ctx, 2 * (SIDE / shrinking).pow(2))?;
        let floats = Pool::new(ctx, 3 * ELEMENTS / shrinking.pow(2))?;
        Ok(Self { ctx, shrinking, halves, floats })
    }

    fn elements(&self) -> usize {
        ELEMENTS / self.shrinking.pow(2)
    }

    fn product(
        &self,
        name: &str,
        shape: [usize; 3],
        transposed: bool,
        method: Method,
    ) -> Result<()> {
        let ([m, n, k], pool) = (shape.map(|side| side.div_ceil(self.shrinking)), &self.halves);
        let (a, second) = (pool.view(0, &[m, k])?, pool.0.len() / 2);
        let b = match transposed {
            true => pool.view(second, &[n, k])?.transpose(0, 1)?,
            false => pool.view(second, &[k, n])?,
        };
        let expected = |i: usize| {
            let sum: f64 =
                (0..k).map(|j| pool.get(&a, &[i / n, j]) * pool.get(&b, &[j, i % n])).sum();
            (sum, f16::EPSILON.to_f64() * sum.abs() + 2e-7 * k as f64)
        };
        let case = json!({ "name": name, "shape": [m, n, k], "transposed": transposed });
        let run = |ctx: &_, out: &_| ops::matmul(&a, &b).run_into(ctx, out);
        method.with_terms(k).measure(self.ctx, case, &[m, n], run, expected)
    }

    pub fn model_products(&self) -> Result<()> {
        let shapes = [
            [1, 4096, 14_336],
            [8, 14_336, 4096],
            [32, 4096, 14_336],
            [128, 4096, 4096],
            [512, 2048, 8192],
            [8192, 384, 384],
            [64, 64, 262_144],
        ];
        shapes
            .into_iter()
            .try_for_each(|shape| self.product("product", shape, true, Method::THOROUGH))
    }

    /// Each size is uniform in its logarithm.
    pub fn random_products(&self) -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(2);
        (0..200 / self.shrinking.isqrt()).try_for_each(|index| {
            let mut between =
                |least: f64, most: f64| (least * (most / least).powf(rng.f64())).round() as usize;
            let shape = [between(1.0, 4096.0), 64 * between(4.0, 256.0), 64 * between(4.0, 256.0)];
            self.product("random product", shape, index % 2 == 0, Method::BRIEF)
        })
    }

    /// Sums, scans and softmax along the middle axis of `[outer, length, inner]`.
    pub fn axes(&self) -> Result<()> {
        // The smaller the tensor, the more its dispatches cost. This is 64 MiB.
        let elements = self.elements() / 4;
        let lengths = [2, 8, 33, 300, 513, 8192, 100_003, 1 << 20];
        let cases = lengths
            .into_iter()
            .flat_map(|length| [1, 3, 40, usize::MAX].map(|inner| (length, inner)));
        // Then others, with each size uniform in its logarithm.
        let mut rng = fastrand::Rng::with_seed(3);
        let mut up_to = |most: f64| most.powf(rng.f64()).round() as usize;
        let others = (0..32).map(|_| (2 * up_to(500_000.0), up_to(4096.0)));
        for (length, inner) in cases.chain(others).filter(|&(length, _)| length < elements / 4) {
            let inner = inner.min(elements / length);
            let shape = [elements / length / inner, length, inner];
            let x = self.floats.view(0, &shape)?;
            let row = |outer: usize, column: usize| {
                let x = &x;
                (0..length).map(move |i| self.floats.get(x, &[outer, i, column]))
            };
            let split = |i: usize| (i / inner / length, i / inner % length, i % inner);
            let case = |name: &str| json!({ "name": name, "shape": shape });
            let method = Method::BRIEF.with_terms(length);
            let tolerance = 1e-5 * (length as f64).sqrt();

            let sum = |i: usize| (row(i / inner, i % inner).sum(), tolerance);
            let run = |ctx: &_, out: &_| ops::sum(&x).axis(1).run_into(ctx, out);
            method.measure(self.ctx, case("axis sum"), &[shape[0], inner], run, sum)?;
            let scan = |i: usize| {
                let (outer, place, column) = split(i);
                (row(outer, column).take(place + 1).sum(), tolerance)
            };
            let run = |ctx: &_, out: &_| ops::prefix_sum(&x).axis(1).run_into(ctx, out);
            method.measure(self.ctx, case("axis scan"), &shape, run, scan)?;
            let softmax = |i: usize| {
                let (outer, _, column) = split(i);
                let share = f64::from(self.floats.0[i]).exp()
                    / row(outer, column).map(f64::exp).sum::<f64>();
                (share, 1e-5 * share)
            };
            let run = |ctx: &_, out: &_| ops::softmax(&x).axis(1).run_into(ctx, out);
            method.measure(self.ctx, case("axis softmax"), &shape, run, softmax)?;
        }
        Ok(())
    }

    pub fn fused(&self) -> Result<()> {
        let len = self.elements();
        let [a, b, c] = [0, 1, 2].map(|index| self.floats.view(index * len, &[len]));
        let (a, b, c) = (a?, b?, c?);
        let expected = |i: usize| {
            let [a, b, c] = [&a, &b, &c].map(|view| self.floats.get(view, &[i]));
            (a / (1.0 + (-a).exp()) * b + c, 1e-6)
        };
        let run = |ctx: &_, out: &_| ops::add(&ops::mul(&ops::silu(&a), &b), &c).run_into(ctx, out);
        Method::THOROUGH.measure(
            self.ctx,
            json!({ "name": "fused", "shape": [len] }),
            &[len],
            run,
            expected,
        )
    }

    /// A window of 3 × 3 with as many outputs as channels, which are last.
    pub fn convolution(&self) -> Result<()> {
        let shape @ [_, side, _, channels] = match self.shrinking {
            1 => [64, 56, 56, 256],
            _ => [2, 7, 7, 16],
        };
        let pool = &self.halves;
        let (x, weight) =
            (pool.view(0, &shape)?, pool.view(pool.0.len() / 2, &[channels, 3, 3, channels])?);
        let expected = |i: usize| {
            let (pixel, output) = (i / channels, i % channels);
            let term = |term: usize| {
                let (down, across, input) =
                    (term / channels / 3, term / channels % 3, term % channels);
                let inside = |place: usize| place.checked_sub(1).filter(|&place| place < side);
                let at = [
                    pixel / side / side,
                    inside(pixel / side % side + down)?,
                    inside(pixel % side + across)?,
                    input,
                ];
                Some(pool.get(&x, &at) * pool.get(&weight, &[output, down, across, input]))
            };
            let sum: f64 = (0..9 * channels).filter_map(term).sum();
            (sum, f16::EPSILON.to_f64() * sum.abs() + 1e-3)
        };
        let logical = |tensor: &Tensor<f16>| tensor.permute(&[0, 3, 1, 2]);
        let run = |ctx: &_, out: &_| {
            ops::conv2d(&logical(&x)?, &logical(&weight)?)
                .padding([1, 1])
                .run_into(ctx, &logical(out)?)
        };
        Method::THOROUGH.measure(
            self.ctx,
            json!({ "name": "conv", "shape": shape }),
            &shape,
            run,
            expected,
        )
    }

    /// Causal, for a prompt and for one token.
    pub fn attention(&self) -> Result<()> {
        for [batch, key_heads, queries, keys] in [[4, 32, 4096, 4096], [8, 8, 1, 16_384]] {
            let [queries, keys] = [queries, keys].map(|it: usize| it.div_ceil(self.shrinking));
            let [batch, size] = if self.shrinking == 1 { [batch, 128] } else { [1, 8] };
            let (shape, pool) = ([batch, 32, queries, size], &self.halves);
            let cache =
                |quarter| pool.view(quarter * pool.0.len() / 4, &[batch, key_heads, keys, size]);
            let (q, k, v) = (pool.view(0, &shape)?, cache(1)?, cache(2)?);
            let expected = |i: usize| {
                let (sequence, head, query) =
                    (i / size / queries / 32, i / size / queries % 32, i / size % queries);
                let at = |key, j| [sequence, head / (32 / key_heads), key, j];
                let (mut sum, mut total) = (0.0, 0.0);
                for key in 0..=keys - queries + query {
                    let term =
                        |j| pool.get(&q, &[sequence, head, query, j]) * pool.get(&k, &at(key, j));
                    let weight = ((0..size).map(term).sum::<f64>() / (size as f64).sqrt()).exp();
                    sum += weight * pool.get(&v, &at(key, i % size));
                    total += weight;
                }
                (sum / total, f16::EPSILON.to_f64() * ((sum / total).abs() + total.sqrt().recip()))
            };
            let case = json!({ "name": "attention", "shape": shape, "cache": k.shape() });
            let run = |ctx: &_, out: &_| ops::attention(&q, &k, &v).causal(true).run_into(ctx, out);
            Method::THOROUGH
                .with_terms(keys * size / 8)
                .measure(self.ctx, case, &shape, run, expected)?;
        }
        Ok(())
    }

    pub fn sorts(&self) -> Result<()> {
        let vocabulary = 128_256 / self.shrinking;
        for (name, len, kept) in
            [("sort", self.elements(), self.elements()), ("top k", vocabulary, 40)]
        {
            let x = self.floats.view(0, &[len])?;
            let mut order =
                Vec::from_iter((0u32..).zip(&self.floats.0[..len]).map(|(index, &x)| (index, x)));
            order.sort_by(|a, b| b.1.total_cmp(&a.1));
            let values = Tensor::zeros(self.ctx, &[kept])?;
            let run = |ctx: &_, indices: &_| {
                ops::top_k(&x, kept).run_into_with_indices(ctx, &values, indices)
            };
            let case = json!({ "name": name, "shape": [len], "kept": kept });
            Method::THOROUGH.measure(self.ctx, case, &[kept], run, |i| (order[i].0.into(), 0.0))?;
            assert!(values.to_vec()?.into_iter().eq(order[..kept].iter().map(|it| it.1)));
        }
        Ok(())
    }
}
