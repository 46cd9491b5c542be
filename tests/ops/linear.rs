use vkrun::{
    Context, ErrorKind, Feature, Result, Tensor, bf16, f16,
    ops::{self, Activation, Float, MatmulPath, Quantization, RotaryLayout, Weights},
};

use crate::{
    reference::{Array, Number, Place, VIEWS, dot},
    rotary::Turns,
    support::{assert_error, has_or_skip, is_posing, with_context},
    weights::{blocks, quantized},
};

fn times(x: &Array, weights: &Array) -> Array {
    let inputs = weights.shape[1];
    let sums = x
        .values
        .chunks(inputs)
        .flat_map(|row| weights.values.chunks(inputs).map(|it| dot(row, it)));
    Array::new(&[&x.shape[..x.shape.len() - 1], &weights.shape[..1]].concat(), sums)
}

/// The error of a sum of `inputs` terms of about 1, whose factors were rounded to `T`.
fn slack<T: Number>(inputs: usize) -> f64 {
    (inputs as f64).sqrt() * (4.0 * T::ERROR).max(2e-5)
}

pub fn check_plain<T: Float + Number>(
    ctx: &Context,
    rows: usize,
    weights: &Weights,
    values: &Array,
) -> Result<()> {
    let x = Array::random::<T>(&[rows, values.shape[1]], rows as u64);
    times(&x, values).check::<T>(
        ctx,
        Place::Padded,
        |_| slack::<T>(values.shape[1]),
        |out| ops::linear(&x.dense::<T>(ctx)?, weights).run_into(ctx, out),
    )
}

#[test]
fn every_format_multiplies_one_row_a_few_and_many() {
    with_context(|ctx| {
        for &quantization in Quantization::ALL {
            let inputs = if quantization.block_len() == 32 { 2336 } else { 2304 };
            let (weights, values) = quantized(ctx, quantization, [37, inputs], 1)?;
            for rows in [1, 7, 20] {
                check_plain::<f32>(ctx, rows, &weights, &values)?;
            }
        }
        Ok(())
    });
}

/// Where the fragments are not laid out as NVIDIA's are, this forces the kernel's slow way.
#[test]
fn every_format_is_multiplied_on_the_matrix_units_without_a_copy_in_floats() {
    with_context(|ctx| {
        if !has_or_skip(ctx.physical_device(), Feature::CooperativeMatrix) {
            return Ok(());
        }
        let check = |quantization, rows: usize, shape @ [_, inputs]: [usize; 2]| {
            let (weights, values) = quantized(ctx, quantization, shape, 1)?;
            let x = Array::random::<f16>(&[rows, inputs], 2);
            let input = x.dense::<f16>(ctx)?;
            let layer = ops::linear(&input, &weights).path(MatmulPath::DirectMatrices);
            let run = |out: &_| layer.run_into(ctx, out);
            times(&x, &values).check::<f32>(ctx, Place::Padded, |_| slack::<f16>(inputs), run)?;
            ctx.capture(|ctx| layer.run(ctx)).map(|(graph, _)| graph.len())
        };
        for &quantization in Quantization::ALL {
            // With an odd number of blocks, every other row starts within a word.
            check(quantization, 19, [37, 9 * quantization.block_len()])?;
        }
        assert_eq!(check(Quantization::Q4_0, 3, [24, 32])?, 1);
        let is_gpu = ctx.physical_device().is_gpu() && !is_posing();
        for rows in [9, 30, 45, 64, 100, 300].into_iter().filter(|_| is_gpu) {
            check(Quantization::Q6_K, rows, [300, 1024])?;
            check(Quantization::Q5_0, rows, [9000, 192])?;
        }
        Ok(())
    });
}

/// Those get the largest workgroups, two pairs for a team, and `x` in several chunks. The rows of
/// weights repeat, which keeps the reference quick.
#[test]
fn layers_of_the_sizes_in_real_models_are_right() {
    const PERIOD: usize = 23;
    with_context(|ctx| {
        let is_gpu = ctx.physical_device().is_gpu() && !is_posing();
        let formats = if is_gpu { Quantization::ALL } else { &[Quantization::Q4_K] };
        let cases = [(1, 4800, 4096), (1, 2048, 28_672), (1, 4096, 11_008), (2, 9000, 4096)];
        let cases = cases.into_iter().chain([(4, 2048, 8192), (7, 9000, 4096), (70, 9000, 512)]);
        for (rows, outputs, inputs) in cases.take(if is_gpu { usize::MAX } else { 1 }) {
            let x = Array::random::<f16>(&[rows, inputs], 2);
            let root =
                |row: &[f64]| (row.iter().map(|it| it * it).sum::<f64>() / inputs as f64).sqrt();
            let roots = Vec::from_iter(x.values.chunks(inputs).map(root));
            let (input, gain) = (x.dense::<f32>(ctx)?, ops::fill(1.0f32, &[inputs]).run(ctx)?);
            let check = |weights: &Weights, values: &Array| {
                let sums = times(&x, values);
                let normed = |at: &[usize]| sums.get(&[at[0], at[1] % PERIOD]) / roots[at[0]];
                let layer = ops::linear(&input, weights).rms_norm(&gain, 0.0).round_to_f16(true);
                Array::from_fn(&[rows, outputs], normed).check::<f32>(
                    ctx,
                    Place::Dense,
                    |_| slack::<f16>(inputs),
                    |out| layer.run_into(ctx, out),
                )
            };
            for &format in formats {
                let (period, values) = blocks(format, [PERIOD, inputs], 1);
                let all =
                    &period.repeat(outputs.div_ceil(PERIOD))[..period.len() / PERIOD * outputs];
                check(&Weights::upload_quantized(ctx, format, all, [outputs, inputs])?, &values)?;
            }
            if is_gpu {
                let values = Array::random::<f16>(&[PERIOD, inputs], 3);
                let picks =
                    ops::remainder(&ops::arange::<u32>(&[outputs]), PERIOD as u32).run(ctx)?;
                let matrix = ops::gather(&values.dense::<f16>(ctx)?, &picks).run(ctx)?;
                check(&Weights::new(&matrix)?, &values)?;
            }
        }
        Ok(())
    });
}

#[test]
fn an_input_that_may_be_rounded_keeps_15_bits_at_any_scale() {
    with_context(|ctx| {
        for (index, &quantization) in Quantization::ALL.iter().enumerate() {
            let (weights, values) = quantized(ctx, quantization, [21, 768], 1)?;
            let scale = 2f64.powi(20 * index as i32 - 70);
            let mut x = Array::random::<f32>(&[3, 768], 2).map(|it| it * scale);
            x.values[..16].fill(0.0);
            x.values[768 + 9] = f64::NAN;
            // Each element is off by at most 2^-15 of 2.
            let error = scale * 768f64.sqrt() * 2.0 / 16_384.0;
            times(&x, &values).check::<f32>(
                ctx,
                Place::Dense,
                |_| error,
                |out| {
                    ops::linear(&x.dense::<f32>(ctx)?, &weights)
                        .round_to_f16(true)
                        .run_into(ctx, out)
                },
            )?;
        }
        Ok(())
    });
}

#[test]
fn inputs_and_weights_may_be_any_floats_in_any_view() {
    with_context(|ctx| {
        let (blocks, block_values) = quantized(ctx, Quantization::Q4_0, [9, 64], 1)?;
        let values = Array::random::<bf16>(&[9, 64], 2).map(|it| (it * 64.0).round() / 64.0);
        let single = Weights::new(&values.dense::<f32>(ctx)?)?;
        for rows in [2, 9] {
            for place in VIEWS {
                check_plain::<f32>(
                    ctx,
                    rows,
                    &Weights::new(&values.at::<f32>(ctx, place)?)?,
                    &values,
                )?;
                let x = Array::random::<f32>(&[rows, 1, 64], 3);
                times(&x, &block_values).check::<f32>(
                    ctx,
                    place,
                    |_| slack::<f32>(64),
                    |out| ops::linear(&x.at::<f32>(ctx, place)?, &blocks).run_into(ctx, out),
                )?;
            }
            if f16::is_on(ctx) {
                check_plain::<f16>(ctx, rows, &blocks, &block_values)?;
                check_plain::<bf16>(ctx, rows, &single, &values)?;
                check_plain::<f16>(
                    ctx,
                    rows,
                    &Weights::new(&values.dense::<bf16>(ctx)?)?,
                    &values,
                )?;
                check_plain::<f32>(ctx, rows, &Weights::new(&values.dense::<f16>(ctx)?)?, &values)?;
            }
            if f64::is_on(ctx) {
                check_plain::<f64>(ctx, rows, &blocks, &block_values)?;
            }
        }
        let (ragged, x) = (Array::random::<f32>(&[5, 33], 4), Array::random::<f32>(&[33], 5));
        times(&x, &ragged).check::<f32>(
            ctx,
            Place::Dense,
            |_| slack::<f32>(33),
            |out| {
                ops::linear(&x.dense::<f32>(ctx)?, &Weights::new(&ragged.dense::<f32>(ctx)?)?)
                    .run_into(ctx, out)
            },
        )
    });
}

#[test]
fn nothing_is_narrowed_on_the_way_unless_that_is_allowed() {
    with_context(|ctx| {
        let matrix = |value: f32| ops::fill(value / 32.0, &[4, 32]).run(ctx);
        let (gate, up) = (Weights::new(&matrix(131_072.0)?)?, matrix(1.0 / 1024.0)?);
        for rows in [1, 9] {
            let x = ops::fill(1.0f32, &[rows, 32]).run(ctx)?;
            let rounded = ops::linear::<f32>(&x, &gate).round_to_f16(true).run(ctx)?;
            assert_eq!(rounded.to_vec()?, vec![131_072.0; 4 * rows]);
            let mut ups = vec![Weights::new(&up)?];
            if f64::is_on(ctx) {
                ups.push(Weights::new(&ops::cast::<f64>(&up).run(ctx)?)?);
            }
            for up in ups.iter().filter(|_| f16::is_on(ctx)) {
                let x = ops::cast::<f16>(&x).run(ctx)?;
                let gated = ops::linear::<f16>(&x, &gate).times(up).run(ctx)?;
                assert_eq!(gated.to_vec()?, vec![f16::from_f32(128.0); 4 * rows]);
            }
        }
        Ok(())
    });
}

/// Options of a layer, as bits.
const NORM: u32 = 1;
const BIAS: u32 = 2;
const GATE: u32 = 4;
const HALVES: u32 = 8;
const INTERLEAVED: u32 = 16;
const RESIDUAL: u32 = 32;
const SCATTER: u32 = 64;

fn check_options<T: Float + Number>(ctx: &Context, rows: usize, options: u32) -> Result<()> {
    const SHAPE: [usize; 2] = [72, 288];
    let (has, [outputs, inputs]) = (|option| options & option != 0, SHAPE);
    let (weights, values) = quantized(ctx, Quantization::Q8_0, SHAPE, 1)?;
    let (up, up_values) = quantized(ctx, Quantization::Q8_0, SHAPE, 2)?;
    let (x, gain) = (Array::random::<f32>(&[rows, inputs], 3), Array::random::<f32>(&[inputs], 4));
    let (bias, residual) =
        (Array::random::<f32>(&[outputs], 5), Array::random::<T>(&[rows, outputs], 6));
    let layout = if has(HALVES) { RotaryLayout::Halves } else { RotaryLayout::Interleaved };
    let turns = Turns::new(ctx, rows, 12, layout)?;
    let on_device = [x.dense::<f32>(ctx)?, gain.at(ctx, Place::Offset)?, bias.dense(ctx)?];
    let addend = residual.at::<T>(ctx, Place::Padded)?;

    let mut layer = ops::linear::<T>(&on_device[0], &weights).round_to_f16(size_of::<T>() == 2);
    let (mut input, mut error) = (x, slack::<T>(inputs));
    if has(NORM) {
        layer = layer.rms_norm(&on_device[1], 0.25);
        let root =
            |row: &[f64]| (row.iter().map(|it| it * it).sum::<f64>() / inputs as f64 + 0.25).sqrt();
        let normed = input.map_rows(|row| row.iter().map(|it| it / root(row)).collect());
        input = normed.zip(&gain, |a, b| a * b);
    }
    let mut y = times(&input, &values);
    if has(BIAS) {
        (layer, y) = (layer.bias(&on_device[2]), y.zip(&bias, |a, b| a + b));
    }
    if has(GATE) {
        layer = layer.activation(Activation::Silu).times(&up);
        y = y.zip(&times(&input, &up_values), |gate, up| gate / (1.0 + (-gate).exp()) * up);
        error *= 2.0 * (inputs as f64).sqrt();
    }
    if has(HALVES | INTERLEAVED) {
        (layer, y) = (layer.rotate(&turns.rotary), turns.apply(&y, outputs / 24, 24));
    }
    if has(RESIDUAL) {
        (layer, y) = (layer.residual(&addend), y.zip(&residual, |a, b| a + b));
    }
    if !has(SCATTER) {
        return y.check(ctx, Place::Dense, |_| error, |out| layer.run_into(ctx, out));
    }
    // The rows go to every other row of the table, backward. The first of several is past its end.
    let places = Vec::from_iter((0..rows).map(|row| 2 * (rows - row) as u32));
    let len = 2 * rows + usize::from(rows == 1);
    let table = Array::from_fn(&[len, outputs], |at| {
        places.iter().position(|&it| it as usize == at[0]).map_or(1.0, |row| y.get(&[row, at[1]]))
    });
    table.check(
        ctx,
        Place::Padded,
        |_| error,
        |out| {
            ops::fill(T::from_f64(1.0), &table.shape).run_into(ctx, out)?;
            layer.run_into_rows(ctx, out, &Tensor::upload(ctx, &places, &[rows])?)
        },
    )
}

#[test]
fn the_options_give_the_same_fused_and_one_by_one() {
    with_context(|ctx| {
        for options in [
            NORM | BIAS | HALVES | SCATTER,
            NORM | INTERLEAVED | RESIDUAL,
            NORM | GATE,
            GATE | RESIDUAL | SCATTER,
            NORM | BIAS | GATE | HALVES | RESIDUAL,
            BIAS | RESIDUAL,
        ] {
            for rows in [1, 5, 19] {
                check_options::<f32>(ctx, rows, options)?;
            }
        }
        for rows in [1, 19].into_iter().filter(|_| f16::is_on(ctx)) {
            check_options::<f16>(ctx, rows, NORM | BIAS | INTERLEAVED | SCATTER)?;
            check_options::<f16>(ctx, rows, NORM | GATE)?;
        }
        Ok(())
    });
}

#[test]
fn a_few_rows_are_one_dispatch_and_may_add_to_their_residual_in_place() {
    with_context(|ctx| {
        let (weights, values) = quantized(ctx, Quantization::Q4_K, [33, 256], 1)?;
        let (x, start) = (Array::random::<f32>(&[3, 256], 2), Array::random::<f32>(&[3, 33], 3));
        let (input, expected) =
            (x.dense::<f32>(ctx)?, times(&x, &values).zip(&start, |a, b| a + b));
        expected.check::<f32>(
            ctx,
            Place::Padded,
            |_| slack::<f32>(256),
            |out| {
                ops::copy(&start.dense(ctx)?).run_into(ctx, out)?;
                let (graph, ()) = ctx.capture(|ctx| {
                    ops::linear(&input, &weights).residual(out).run_into(ctx, out)
                })?;
                let bindings =
                    ctx.physical_device().limits().max_per_stage_descriptor_storage_buffers;
                assert_eq!(graph.len(), if bindings >= 8 { 1 } else { 2 });
                graph.replay()
            },
        )
    });
}

#[test]
fn a_graph_dequantises_each_layer_only_when_its_input_is_there() {
    with_context(|ctx| {
        let weights = quantized(ctx, Quantization::Q4_0, [32, 32], 1)?.0;
        let x = Tensor::<f32>::zeros(ctx, &[16, 32])?;
        let layer = |x: Tensor<f32>, ctx: &Context| ops::linear(&x, &weights).run(ctx);
        let (graph, _) = ctx.capture(|ctx| (0..3).try_fold(x.clone(), |x, _| layer(x, ctx)))?;
        assert_eq!((graph.len(), graph.barrier_count()), (6, 5));
        Ok(())
    });
}

#[test]
fn shapes_that_do_not_go_together_are_named() {
    with_context(|ctx| {
        let zeros = |shape: &[usize]| Tensor::<f32>::zeros(ctx, shape);
        let (x, weights) = (zeros(&[2, 32])?, quantized(ctx, Quantization::Q4_0, [48, 32], 1)?.0);
        let (five, other) = (zeros(&[5])?, Weights::new(&zeros(&[47, 32])?)?);
        let rotary = Turns::new(ctx, 3, 12, RotaryLayout::Halves)?.rotary;
        let layer = || ops::linear::<f32>(&x, &weights);
        for (layer, words) in [
            (ops::linear(&five, &weights), ["[5]", "[48, 32]"]),
            (layer().bias(&five), ["bias", "[48]"]),
            (layer().rms_norm(&five, 0.0), ["norm", "[32]"]),
            (layer().times(&other), ["[47, 32]", "[48, 32]"]),
            (layer().rotate(&rotary), ["[2, 48]", "[3]"]),
            (layer().residual(&five), ["residual", "[2, 48]"]),
        ] {
            assert_error(layer.run(ctx), ErrorKind::InvalidArgument, &words);
        }
        let scattered = layer().run_into_rows(ctx, &zeros(&[9, 48])?, &Tensor::zeros(ctx, &[3])?);
        assert_error(scattered, ErrorKind::InvalidArgument, &["Q4_0", "[2, 48]", "[9, 48]", "[3]"]);
        Ok(())
    });
}
