//! Work that the device cannot take is refused before the driver sees it.

use vkrun::{Context, ErrorKind, Kernel, Shader};

use super::jobs::{Kernels, all_stepped, iota, small_job};
use crate::support::{
    self, assert_error,
    seam::{Gpu, Seam},
    with_context_on,
};

fn smallest_gpu() -> Seam {
    Seam::new().gpu(Gpu::profile().minimum_limits())
}

#[test]
fn too_many_groups_on_any_axis_are_an_error_that_names_the_limit() {
    let seam = smallest_gpu();
    with_context_on(&seam, |ctx| {
        let (kernels, y) = (Kernels::new(ctx)?, ctx.upload(&iota(64))?);
        let dispatch = || {
            let mut dispatch = ctx.dispatch(&kernels.step);
            dispatch.bind("y", &y).push("k", 1u32);
            dispatch
        };
        let words = ["65536", "65535", "maxComputeWorkGroupCount"];
        for groups in [[65536, 1, 1], [1, 65536, 1], [1, 1, 65536]] {
            assert_error(dispatch().groups(groups).run(), ErrorKind::LimitExceeded, &words);
        }
        assert_error(dispatch().threads(65535 * 64 + 1).run(), ErrorKind::LimitExceeded, &words);
        for huge in [usize::MAX, usize::MAX / 2 + 2] {
            assert_error(dispatch().groups(huge).run(), ErrorKind::LimitExceeded, &words[1..]);
            assert_error(dispatch().threads(huge).run(), ErrorKind::LimitExceeded, &words[1..]);
        }
        assert_eq!(seam.count("vkCmdDispatch"), 0);
        dispatch().threads(65535 * 64).run()?;
        assert_eq!(y.to_vec()?, all_stepped(&iota(64), 1));
        Ok(())
    });
}

fn shader_with(declarations: &str) -> vkrun::Result<Shader> {
    support::shader(&format!(
        "#version 450
        {declarations}
        layout(binding = 0) buffer Y {{ uint y[]; }};
        void main() {{
            tile[gl_LocalInvocationIndex % tile.length()] = 1;
            barrier();
            y[0] = tile[y[0] % tile.length()];
        }}"
    ))
}

#[test]
fn oversized_workgroups_and_shared_memory_are_errors_with_both_numbers() {
    let adjustable = "layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
        layout(constant_id = 3) const uint WORDS = 1;
        shared uint tile[WORDS];";
    type Constants = [(&'static str, u32)];
    let cases: [(_, &Constants, _); 8] = [
        ("layout(local_size_x = 256) in; shared uint tile[1];", &[], ["256", "128"]),
        (
            "layout(local_size_x = 16, local_size_y = 12) in; shared uint tile[1];",
            &[],
            ["192", "128"],
        ),
        ("layout(local_size_x = 1) in; shared uint tile[5120];", &[], ["20 KiB", "16 KiB"]),
        (adjustable, &[("0", 129)], ["129", "128"]),
        (adjustable, &[("2", 65)], ["65", "64"]),
        (adjustable, &[("0", 16), ("1", 12)], ["192", "128"]),
        (adjustable, &[("WORDS", 5120)], ["20 KiB", "16 KiB"]),
        (adjustable, &[("WORDS", 1 << 30)], ["4 GiB", "16 KiB"]),
    ];
    let seam = smallest_gpu();
    with_context_on(&seam, |ctx| {
        let build = |declarations, constants: &Constants| {
            let builder = ctx.adapter().kernel(&shader_with(declarations)?);
            let builder = constants.iter().fold(builder, |builder, &(id, n)| builder.spec(id, n));
            // SAFETY: it is never dispatched.
            unsafe { builder.build() }
        };
        for (declarations, constants, numbers) in cases {
            assert_error(build(declarations, constants), ErrorKind::LimitExceeded, &numbers);
        }
        assert_eq!(seam.count("vkCreateShaderModule") + seam.count("vkCreateComputePipelines"), 0);
        assert_eq!(build(adjustable, &[("0", 128), ("WORDS", 4096)])?.local_size(), [128, 1, 1]);
        Ok(())
    });
}

#[test]
fn a_missing_feature_is_named() {
    let gpu = Gpu::profile().features(|features| *features = features.shader_float64(false));
    let seam = Seam::new().gpu(gpu);
    with_context_on(&seam, |ctx| {
        let shader = support::shader(
            "#version 450
            layout(local_size_x = 1) in;
            layout(binding = 0) buffer Y { double y; };
            void main() { y *= 3; }",
        )?;
        // SAFETY: it is never dispatched.
        assert_error(unsafe { ctx.kernel(&shader) }, ErrorKind::Unsupported, &["shaderFloat64"]);
        assert_eq!(seam.count("vkCreateShaderModule"), 0);
        small_job(ctx)
    });
}

#[test]
fn a_sampler_too_many_is_an_error_until_one_is_dropped() {
    let seam = Seam::new().gpu(Gpu::profile().limits(|it| it.max_sampler_allocation_count = 2));
    with_context_on(&seam, |ctx| {
        let sampler = || ctx.sampler(vkrun::SamplerConfig::new());
        let (first, _second) = (sampler()?, sampler()?);
        assert_error(sampler(), ErrorKind::LimitExceeded, &["2", "maxSamplerAllocationCount"]);
        drop(first);
        sampler().map(drop)
    });
}

#[test]
fn an_image_with_legal_sides_and_too_many_bytes_is_refused() {
    let seam = smallest_gpu();
    with_context_on(&seam, |ctx| {
        let extent = vkrun::Extent::d2(4096, 4096).layers(256);
        let image = ctx.image(vkrun::Format::Rgba32Float, extent);
        assert_error(image, ErrorKind::LimitExceeded, &["maxMemoryAllocationSize"]);
        assert_eq!(seam.count("vkCreateImage"), 0);
        Ok(())
    });
}

#[test]
fn large_buffers_run_out_of_allocations_before_small_ones_do() {
    let seam = Seam::new().gpu(Gpu::profile().limits(|it| it.max_memory_allocation_count = 8));
    with_context_on(&seam, |ctx| {
        // SAFETY: they are never read. Each is above any block so far, so it gets its own.
        let large = || unsafe { ctx.uninit::<u8>(40 << 20) };
        let mut held: Vec<_> = (0..7).map(|_| large()).collect::<Result<_, _>>()?;
        assert_error(large(), ErrorKind::OutOfMemory, &["8", "maxMemoryAllocationCount"]);
        let small = ctx.zeros::<u8>(4)?;
        // These go to the cache, which gives them up for a buffer of another size.
        held.truncate(4);
        // SAFETY: as above.
        unsafe { ctx.uninit::<u8>(50 << 20) }?;
        assert_eq!(small.to_vec()?, [0; 4]);
        small_job(ctx)
    });
}

/// Builds a kernel with this many storage buffers in one set.
fn with_buffers(ctx: &Context, count: u32) -> vkrun::Result<Kernel> {
    let shader = support::shader(&format!(
        "#version 450
        layout(binding = 0) buffer Y {{ uint y; }} all[{count}];
        void main() {{ all[0].y = 1; }}"
    ))?;
    // SAFETY: it is never dispatched.
    unsafe { ctx.kernel(&shader) }
}

#[test]
fn a_limit_on_all_stages_together_binds_a_kernel_too() {
    let seam =
        Seam::new().gpu(Gpu::profile().limits(|it| it.max_descriptor_set_storage_buffers = 2));
    with_context_on(&seam, |ctx| {
        assert_error(with_buffers(ctx, 3), ErrorKind::LimitExceeded, &["3 storage buffers", "2"]);
        with_buffers(ctx, 2).map(drop)
    });
}

#[test]
fn a_set_above_the_promised_size_is_made_only_if_the_driver_agrees() {
    let seam = Seam::new().gpu(Gpu::real().descriptors_per_set(2, 3));
    with_context_on(&seam, |ctx| {
        let words = ["4 descriptors", "maxPerSetDescriptors"];
        assert_error(with_buffers(ctx, 4), ErrorKind::LimitExceeded, &words);
        assert_eq!(seam.count("vkCreateDescriptorSetLayout"), 0);
        with_buffers(ctx, 3).map(drop)
    });
}
