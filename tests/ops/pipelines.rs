//! How many pipelines are compiled and when, and products that are tuned.

use vkrun::{
    Context, ErrorKind, Result, Tensor,
    ash::{nv, vk},
    ops,
};

use crate::{
    reference::{Array, Place, exact},
    support::{
        self, assert_error,
        seam::{Gpu, Seam},
        with_context_on,
    },
};

const COMPILE: &str = "vkCreateComputePipelines";

/// One token's attention over the first `length` places of a cache.
fn attend(
    ctx: &Context,
    query: &Tensor<f32>,
    cache: &Tensor<f32>,
    length: usize,
) -> Result<Tensor<f32>> {
    let cache = cache.slice(1, ..length)?;
    let scores = ops::matmul(query, &cache.transpose(1, 2)?).run(ctx)?;
    ops::matmul(&ops::softmax(&scores).scale(0.125).run(ctx)?, &cache).run(ctx)
}

#[test]
fn a_sequence_that_grows_compiles_a_handful_of_pipelines_which_can_be_built_ahead() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (query, cache) =
            (Tensor::zeros(ctx, &[9, 1, 64])?, Tensor::zeros(ctx, &[9, 4096, 64])?);
        cache.buffer().fill(3.0)?;
        ctx.wait()?;
        let before = [COMPILE, "vkCmdDispatch"].map(|call| seam.count(call));
        ctx.precompile(|ctx| {
            (1..=4096).try_for_each(|it| attend(ctx, &query, &cache, it).map(drop))
        })?;
        let compiled = seam.count(COMPILE);
        assert!((3..=6).contains(&(compiled - before[0])), "{}", compiled - before[0]);
        assert_eq!(seam.count("vkCmdDispatch"), before[1]);

        for length in [1, 2, 64, 333, 2049, 4096] {
            let mixed = attend(ctx, &query, &cache, length)?.to_vec()?;
            assert!(mixed.iter().all(|it| (it - 3.0).abs() < 1e-5), "{length}: {mixed:?}");
        }
        assert_eq!(seam.count(COMPILE), compiled);
        Ok(())
    });
}

#[test]
fn the_compute_units_come_from_the_driver_and_decide_whether_k_is_cut() {
    let dispatches = |units: u32| {
        let gpu = Gpu::profile().add_extension(nv::shader_sm_builtins::NAME).edit(
            move |it: &mut vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV| {
                it.shader_sm_count = units
            },
        );
        let (seam, mut count) = (Seam::new().gpu(gpu), 0);
        with_context_on(&seam, |ctx| {
            assert_eq!(ctx.physical_device().compute_units(), Some(units));
            let x = Tensor::<f32>::zeros(ctx, &[96, 2048])?;
            ops::matmul(&x, &x.transpose(0, 1)?).run(ctx)?.to_vec()?;
            count = seam.count("vkCmdDispatch");
            Ok(())
        });
        count
    };
    assert_eq!([dispatches(1), dispatches(100)], [1, 2]);
}

#[test]
fn a_tuned_product_is_right_and_a_later_process_times_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (a, b) = (Array::random::<i8>(&[3, 9000], 1), Array::random::<i8>(&[9000, 20], 2));
    let sums = Array::from_fn(&[3, 20], |at| {
        (0..9000).map(|i| a.get(&[at[0], i]) * b.get(&[i, at[1]])).sum()
    });
    let process = || {
        let (seam, mut timed) = (Seam::profile(), 0);
        support::with_runtime_on(&seam, support::config().cache_dir(folder.path()), |runtime| {
            let ctx = &support::context(runtime)?;
            let (x, y) = (a.dense::<f32>(ctx)?, b.dense::<f32>(ctx)?);
            let product = ops::matmul(&x, &y);
            product.tune(ctx)?;
            timed = seam.count("vkCmdDispatch");
            assert_error(
                ctx.capture(|ctx| product.tune(ctx)),
                ErrorKind::InvalidArgument,
                &["capture"],
            );
            sums.check(ctx, Place::Dense, exact, |out| product.run_into(ctx, out))
        });
        timed
    };
    let (first, second) = (process(), process());
    assert!(first > 10 && second <= 3, "{first}, {second}");
}

#[test]
fn a_product_whose_sums_are_split_among_bindings_can_be_tuned() {
    with_context_on(&crate::large::small_bindings(), |ctx| {
        let (a, b) = (ops::fill(1f32, &[2, 64]).run(ctx)?, ops::fill(2f32, &[64, 300]).run(ctx)?);
        ops::matmul(&a, &b).tune(ctx)?;
        assert_eq!(ops::matmul(&a, &b).run(ctx)?.to_vec()?, [128.0; 600]);
        Ok(())
    });
}
