//! Every built-in kernel on AMD's compiler. Under `scripts/radv` nothing executes, so this claims
//! nothing of values: the kernels must build, pass validation, and fit their registers.

use std::{collections::BTreeSet, sync::Mutex};

use vkrun::{
    Context, Feature, Result, Tensor, bf16, f16,
    ops::{self, Activation, Element, Float, MatmulPath, Quantization, Weights},
};

use crate::{accuracy::Unary, support::with_context};

/// What `ops` logs of each kernel that it builds: its name and constants, then its statistics.
struct Reports(Mutex<Vec<String>>);

static REPORTS: Reports = Reports(Mutex::new(Vec::new()));

impl log::Log for Reports {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("vkrun::ops")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Runs what every type has, on aligned rows and on others.
fn run_common<T: Element>(ctx: &Context) -> Result<()> {
    for shape in [[64, 3], [64, 384], [67, 4099], [64, 32_768]] {
        let x = Tensor::<T>::zeros(ctx, &shape)?;
        ops::div(&x, &x).run(ctx)?;
        ops::cast::<f32>(&x).run(ctx)?;
        ops::copy(&x.transpose(0, 1)?).run(ctx)?;
        ops::gather(&x, &Tensor::zeros(ctx, &[5])?).run(ctx)?;
        ops::prefix_sum(&x).run(ctx)?;
        ops::prefix_sum(&x).exclusive(true).run(ctx)?;
        ops::sum(&x).run(ctx)?;
        ops::min(&x).axis(1).run(ctx)?;
        ops::max(&x).axis(0).run(ctx)?;
        ops::argmax(&x).axis(1).run(ctx)?;
    }
    let (x, indices) = (Tensor::<T>::zeros(ctx, &[64, 5000])?, Tensor::zeros(ctx, &[5000])?);
    ops::prefix_sum(&x).axis(0).run(ctx)?;
    ops::prod(&x).run(ctx)?;
    ops::sort(&x).run_with_indices(ctx)?;
    ops::top_k(&x, 40).run(ctx)?;
    ops::index_add(&x, &indices, &x).axis(1).run(ctx)?;
    ops::max_pool2d(&x, [3, 3]).run(ctx)?;
    ops::where_(&ops::lt(&x, &x), &ops::remainder(&x, &x), &x).run(ctx)?;
    Ok(())
}

fn run_functions<T: Float>(ctx: &Context) -> Result<()> {
    use ops::*;
    #[rustfmt::skip]
    let functions: [Unary<T>; 25] = [
        neg, abs, relu, gelu, gelu_tanh, silu, sigmoid, tanh, recip, sqrt, rsqrt, exp, log, sin,
        cos, erf, floor, ceil, round, |x| add(x, x), |x| sub(x, x), |x| mul(x, x), |x| pow(x, x),
        |x| minimum(x, x), |x| maximum(x, x),
    ];
    let x = Tensor::<T>::zeros(ctx, &[1024])?;
    add(&mul(&silu(&x), &normal(&[1024], 1)), &uniform(&[1024], 1)).run(ctx)?;
    functions.into_iter().try_for_each(|function| function(&x).run(ctx).map(drop))
}

fn run_rows<T: Float>(ctx: &Context) -> Result<()> {
    for length in [3, 384, 4096, 4099, 16_383, 16_384, 32_767, 32_768, 65_536] {
        let (x, vector) =
            (Tensor::<T>::zeros(ctx, &[3, length])?, Tensor::<T>::zeros(ctx, &[length])?);
        ops::mean(&x).axis(1).run(ctx)?;
        ops::variance(&x, 0).axis(1).run(ctx)?;
        ops::softmax(&x).run(ctx)?;
        ops::softmax(&x.broadcast(&[100, 3, length])?).run(ctx)?;
        ops::softmax(&x).mask(&vector).run(ctx)?;
        ops::layer_norm(&x, 1e-5).run(ctx)?;
        ops::layer_norm(&x, 1e-5).weight(&vector).bias(&vector).run(ctx)?;
        ops::rms_norm(&x, 1e-5).weight(&vector).run(ctx)?;
    }
    [3, 21, 101, 167, 300, 1031].into_iter().try_for_each(|width| {
        let columns = Tensor::<T>::zeros(ctx, &[8192, width])?;
        ops::prefix_sum(&columns).axis(0).run(ctx)?;
        ops::softmax(&columns).axis(0).run(ctx).map(drop)
    })
}

fn run_images<T: Float>(ctx: &Context) -> Result<()> {
    let x = Tensor::<T>::zeros(ctx, &[4, 64, 56, 56])?;
    let (full, depthwise) =
        (Tensor::zeros(ctx, &[256, 64, 3, 3])?, Tensor::zeros(ctx, &[64, 1, 3, 3])?);
    ops::conv2d(&x, &full).padding([1, 1]).activation(Activation::Silu).run(ctx)?;
    ops::conv2d(&x, &depthwise).groups(64).activation(Activation::Silu).run(ctx)?;
    ops::avg_pool2d(&x, [2, 2]).run(ctx)?;
    ops::resize_bilinear(&x, [100, 100]).run(ctx)?;
    ops::group_norm(&x, 8, 1e-5).run(ctx).map(drop)
}

/// Each size calls for another tile, and is tried in every layout, whole and ragged.
fn run_products<T: Float>(ctx: &Context, path: MatmulPath) -> Result<()> {
    let sizes: &[[usize; 2]] = match path {
        MatmulPath::FewRows => &[[1, 256], [4, 256]],
        _ => &[[16, 128], [32, 32], [32, 128], [64, 64], [64, 128], [128, 128], [128, 256]],
    };
    let matrix = |rows: usize, columns: usize, transposed: bool| match transposed {
        true => Tensor::<T>::zeros(ctx, &[columns, rows])?.transpose(0, 1),
        false => Tensor::<T>::zeros(ctx, &[rows, columns]),
    };
    for &[m, n] in sizes {
        for (layout, less) in (0..4).flat_map(|layout| [(layout, 0), (layout, 1)]) {
            let (m, n, k) = ((m - less).max(1), n - less, 2048 - less);
            let a = matrix(m, k, layout & 1 != 0)?;
            let b = matrix(k, n, layout & 2 != 0)?.broadcast(&[100, k, n])?;
            let product = ops::matmul(&a, &b).path(path);
            product.run(ctx)?;
            if layout == 2 {
                product
                    .bias(&Tensor::<T>::zeros(ctx, &[n])?)
                    .activation(Activation::Gelu)
                    .residual(&Tensor::<T>::zeros(ctx, &[100, m, n])?)
                    .run(ctx)?;
            }
        }
    }
    Ok(())
}

fn run_layers<T: Float>(ctx: &Context) -> Result<()> {
    let mut all = vec![Weights::new(&Tensor::<T>::zeros(ctx, &[8192, 2048])?)?];
    for &it in Quantization::ALL {
        let blocks = vec![0; 8192 * 2048 / it.block_len() * it.block_bytes()];
        all.push(Weights::upload_quantized(ctx, it, &blocks, [8192, 2048])?);
    }
    let gain = Tensor::<f32>::zeros(ctx, &[2048])?;
    for weights in &all {
        ops::dequantize::<T>(weights).run(ctx)?;
        for rows in [1, 4] {
            let x = Tensor::<T>::zeros(ctx, &[rows, 2048])?;
            let layer = ops::linear::<T>(&x, weights).rms_norm(&gain, 1e-5);
            layer.activation(Activation::Silu).times(weights).run(ctx)?;
        }
    }
    for (queries, size) in
        [(1, 64), (1, 128), (1, 256), (512, 64), (512, 128), (512, 192), (512, 256)]
    {
        let cache = Tensor::<T>::zeros(ctx, &[8, 4096, size])?;
        let queries = Tensor::<T>::zeros(ctx, &[32, queries, size])?;
        ops::attention(&queries, &cache, &cache).causal(true).run(ctx)?;
    }
    Ok(())
}

fn run_floats<T: Float>(ctx: &Context) -> Result<()> {
    run_common::<T>(ctx)?;
    run_functions::<T>(ctx)?;
    run_rows::<T>(ctx)?;
    run_images::<T>(ctx)?;
    let deep = Tensor::<T>::zeros(ctx, &[8, 100_000])?;
    ops::matmul(&deep, &deep.transpose(0, 1)?).activation(Activation::Gelu).run(ctx)?;
    run_products::<T>(ctx, MatmulPath::FewRows)?;
    run_products::<T>(ctx, MatmulPath::Registers)
}

fn spills(report: &str) -> bool {
    let statistic = |name: &str| {
        let value = report.split("; ").find_map(|part| part.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("no `{name}` in: {report}"))
    };
    ["Spilled VGPRs", "Spilled SGPRs", "Scratch size"]
        .into_iter()
        .any(|name| statistic(name) != "0")
}

#[test]
#[ignore = "it needs AMD's driver: use scripts/radv"]
fn every_kernel_builds_and_none_spills_registers() {
    log::set_logger(&REPORTS).unwrap();
    log::set_max_level(log::LevelFilter::Debug);
    let mut expected = vec![
        "attention_teams",
        "dequantize",
        "elementwise",
        "linear",
        "matmul_double",
        "matmul_parts",
        "matmul_rows",
        "matmul_tiled",
        "normalize",
        "reduce",
        "scan_wide",
        "scan_slabs",
        "scan_tiles",
        "sort",
        "window",
        "transpose",
    ];
    with_context(|ctx| {
        run_common::<i32>(ctx)?;
        run_common::<u32>(ctx)?;
        run_common::<u8>(ctx)?;
        run_common::<i64>(ctx)?;
        run_common::<f64>(ctx)?;
        run_functions::<f64>(ctx)?;
        run_images::<f64>(ctx)?;
        run_floats::<f32>(ctx)?;
        run_floats::<f16>(ctx)?;
        run_floats::<bf16>(ctx)?;
        run_layers::<f32>(ctx)?;
        run_layers::<f16>(ctx)?;
        if ctx.physical_device().has(Feature::CooperativeMatrix) {
            expected.extend(["attention_matrices", "matmul_subgroup", "pack"]);
            run_products::<f16>(ctx, MatmulPath::SubgroupMatrices)?;
        }
        Ok(())
    });
    let reports = REPORTS.0.lock().unwrap();
    for name in expected {
        assert!(
            reports.iter().any(|it| it.contains(&format!("ops/{name}"))),
            "{name} was not built"
        );
    }
    let spilling: BTreeSet<_> = reports.iter().filter(|report| spills(report)).collect();
    assert!(spilling.is_empty(), "{} of {} spill: {spilling:#?}", spilling.len(), reports.len());
}
