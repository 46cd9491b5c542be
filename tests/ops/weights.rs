//! Quantised weights, against the `gguf` package's dequantisers.

use vkrun::{
    Context, ErrorKind, Result, Tensor, bf16, f16,
    ops::{self, Float, Quantization, Weights},
};

use crate::{
    reference::{Array, Number, Place, VIEWS, exact},
    support::{assert_error, with_context, with_context_on},
};

/// What `scripts/quantized_reference.py` wrote: some blocks, and then their values.
fn sample_file(quantization: Quantization) -> Vec<u8> {
    std::fs::read(format!("tests/ops/quantized/{quantization}.bin")).unwrap()
}

/// A matrix of blocks that are drawn from the sample, and its values.
pub fn quantized(
    ctx: &Context,
    quantization: Quantization,
    shape: [usize; 2],
    seed: u64,
) -> Result<(Weights, Array)> {
    let (blocks, values) = blocks(quantization, shape, seed);
    Ok((Weights::upload_quantized(ctx, quantization, &blocks, shape)?, values))
}

pub fn blocks(quantization: Quantization, shape: [usize; 2], seed: u64) -> (Vec<u8>, Array) {
    let (len, size) = (quantization.block_len(), quantization.block_bytes());
    let file = sample_file(quantization);
    let count = file.len() / (size + 4 * len);
    let (all_blocks, all_values) = file.split_at(count * size);
    let (mut rng, mut blocks, mut values) = (fastrand::Rng::with_seed(seed), vec![], vec![]);
    for _ in 0..shape[0] * shape[1] / len {
        let index = rng.usize(..count);
        blocks.extend(&all_blocks[index * size..][..size]);
        let words = all_values[index * 4 * len..][..4 * len].as_chunks().0;
        values.extend(words.iter().map(|&word| f64::from(f32::from_le_bytes(word))));
    }
    (blocks, Array::new(&shape, values))
}

fn picked(table: &Array, rows: &[u32], shape: &[usize]) -> Array {
    let row = |&row: &u32| {
        let own = table.values.chunks(table.shape[1]).nth(row as usize);
        own.map_or(vec![0.0; table.shape[1]], <[f64]>::to_vec)
    };
    Array::new(&[shape, &table.shape[1..]].concat(), rows.iter().flat_map(row))
}

#[test]
fn every_format_gives_the_very_values_of_the_gguf_package() {
    with_context(|ctx| {
        for &quantization in Quantization::ALL {
            // With an odd number of blocks, every other row starts within a word.
            let (weights, values) =
                quantized(ctx, quantization, [7, 3 * quantization.block_len()], 1)?;
            let found = ops::dequantize::<f32>(&weights).run(ctx)?.to_vec()?;
            assert!(found.into_iter().map(f64::from).eq(values.values), "{quantization}");
        }
        Ok(())
    });
}

fn check_rows<T: Float + Number>(ctx: &Context, weights: &Weights, values: &Array) -> Result<()> {
    let rows = [4, 0, 4, u32::MAX, 2, values.shape[0] as u32];
    let indices = Tensor::upload(ctx, &rows, &[2, 3])?;
    for place in [Place::Dense].into_iter().chain(VIEWS).filter(|_| T::is_on(ctx)) {
        values.check::<T>(ctx, place, exact, |out| ops::dequantize(weights).run_into(ctx, out))?;
        picked(values, &rows, &[2, 3]).check::<T>(ctx, place, exact, |out| {
            ops::dequantize(weights).rows(&indices).run_into(ctx, out)
        })?;
    }
    Ok(())
}

#[test]
fn rows_are_gathered_into_any_view_and_type_and_are_zeros_past_the_end() {
    with_context(|ctx| {
        let (weights, values) = quantized(ctx, Quantization::Q5_0, [5, 96], 2)?;
        check_rows::<f32>(ctx, &weights, &values)?;
        check_rows::<f16>(ctx, &weights, &values)?;
        check_rows::<f64>(ctx, &weights, &values)?;
        for (columns, place) in [(64, Place::Padded), (64, Place::Offset), (33, Place::Dense)] {
            let values = Array::random::<bf16>(&[5, columns], 3);
            check_rows::<f32>(ctx, &Weights::new(&values.at::<f32>(ctx, place)?)?, &values)?;
            if bf16::is_on(ctx) {
                check_rows::<f32>(ctx, &Weights::new(&values.at::<bf16>(ctx, place)?)?, &values)?;
            }
        }
        Ok(())
    });
}

#[test]
fn weights_above_the_binding_limit_are_taken_in_slabs() {
    with_context_on(&crate::large::small_bindings(), |ctx| {
        let (weights, values) = quantized(ctx, Quantization::Q6_K, [3001, 256], 4)?;
        values.check::<f32>(ctx, Place::Dense, exact, |out| {
            ops::dequantize(&weights).run_into(ctx, out)
        })?;
        let rows = [3000, 1, 1500, 3001];
        picked(&values, &rows, &[4]).check::<f32>(ctx, Place::Dense, exact, |out| {
            ops::dequantize(&weights).rows(&Tensor::upload(ctx, &rows, &[4])?).run_into(ctx, out)
        })?;
        for rows in [1, 9] {
            crate::linear::check_plain::<f32>(ctx, rows, &weights, &values)?;
        }
        Ok(())
    });
}

#[test]
fn another_format_or_size_is_refused_by_name() {
    with_context(|ctx| {
        assert_eq!("q4_k".parse::<Quantization>()?, Quantization::Q4_K);
        assert_error("IQ4_NL".parse::<Quantization>(), ErrorKind::Unsupported, &["IQ4_NL", "Q6_K"]);
        let upload = |bytes, shape| {
            Weights::upload_quantized(ctx, Quantization::Q4_0, &vec![0; bytes], shape)
        };
        assert_error(upload(18, [1, 33]), ErrorKind::InvalidArgument, &["[1, 33]", "Q4_0", "32"]);
        assert_error(upload(35, [2, 32]), ErrorKind::InvalidArgument, &["36 bytes", "35"]);
        assert_error(upload(18, [usize::MAX, 64]), ErrorKind::InvalidArgument, &["18"]);
        assert_eq!(ops::dequantize::<f32>(&upload(0, [0, 32])?).run(ctx)?.shape(), [0, 32]);
        let vector = Tensor::<f32>::zeros(ctx, &[8])?;
        assert_error(Weights::new(&vector), ErrorKind::InvalidArgument, &["[8]"]);
        Ok(())
    });
}
