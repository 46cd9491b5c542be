//! What compiling and reflection promise, on real values.

use vkrun::{
    Compiler, Context, ErrorKind, Extent, Feature, Format, Kernel, Language, Result, Shader,
    Version, ash::vk,
};

use crate::support::{self, assert_error, seam::Seam, with_context};

fn build(ctx: &Context, shader: &Shader, entry_point: &str) -> Result<Kernel> {
    // SAFETY: these shaders stay inside the bindings that the tests give them.
    unsafe { ctx.adapter().kernel(shader).entry_point(entry_point).build() }
}

#[test]
fn shaders_from_other_compilers_give_the_right_values() {
    with_context(|ctx| {
        for compiler in ["naga", "slang"] {
            let shader = Shader::from_file(format!("tests/shader/fixtures/{compiler}.spv"))?;
            let (source, result) = (ctx.upload(&[1.0f32, 2.0, 3.0])?, ctx.zeros::<f32>(3)?);
            (ctx.dispatch(&build(ctx, &shader, "scale")?))
                .bind("source", &source)
                .bind("result", &result)
                .uniform("params", "factor", 2.0f32)
                .uniform("params", "shift", [100.0f32, 0.5])
                .uniform("params", "count", 3u32)
                .threads(3)
                .run()?;
            assert_eq!(result.to_vec()?, [2.5, 4.5, 6.5], "{compiler}");

            let picture = ctx.image(Format::Rgba8Unorm, Extent::d2(4, 2))?;
            ctx.dispatch(&build(ctx, &shader, "paint")?)
                .bind("picture", &picture)
                .groups(1)
                .run()?;
            assert_eq!(picture.to_vec::<u8>()?, [255, 0, 0, 255].repeat(8), "{compiler}");
        }
        Ok(())
    });
}

#[test]
fn every_version_runs_and_an_optimised_shader_takes_what_it_does_not_use() {
    let source = "#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const bool UNUSED = false;
        layout(push_constant) uniform Push { float ignored; };
        layout(binding = 0) buffer Spare { vec4 spare[]; };
        layout(binding = 1) buffer Result { uint result[]; };
        shared uint tile[gl_WorkGroupSize.x];
        void main() {
            uint i = gl_LocalInvocationIndex;
            tile[i] = i;
            barrier();
            result[i] = tile[gl_WorkGroupSize.x - 1 - i];
        }";
    with_context(|ctx| {
        for minor in 0..=6 {
            let compiler = Compiler::new().optimize(true).target(Version::new(1, minor));
            let shader = compiler.source(Language::Glsl, "reverse", source)?;
            let builder =
                ctx.adapter().kernel(&shader).spec("local_size_x", 4).spec("UNUSED", true);
            // SAFETY: one group of four writes four elements.
            let kernel = unsafe { builder.build()? };
            let (spare, result) = (ctx.zeros::<f32>(4)?, ctx.zeros::<u32>(4)?);
            (ctx.dispatch(&kernel).bind("spare", &spare).bind("result", &result))
                .push("ignored", 1.0f32)
                .groups(1)
                .run()?;
            assert_eq!(result.to_vec()?, [3, 2, 1, 0], "SPIR-V 1.{minor}");
        }
        Ok(())
    });
}

#[test]
fn requirements_name_all_that_a_device_lacks() {
    let shader = Shader::from_glsl(
        "#version 450
         #extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
         layout(binding = 0) buffer A { double d; int64_t n; };
         void main() { d += double(n); }",
    )
    .unwrap();
    let lacking =
        support::seam::Gpu::real().features(|f| (f.shader_float64, f.shader_int64) = (0, 0));
    support::with_context_on(&Seam::new().gpu(lacking), |ctx| {
        assert!(!shader.requirements().is_met_by(ctx.physical_device()));
        let words = ["shaderFloat64 and shaderInt64", ctx.physical_device().name()];
        assert_error(build(ctx, &shader, "main"), ErrorKind::Unsupported, &words);
        Ok(())
    });
}

#[test]
fn a_capability_outside_compute_is_refused_by_name() {
    let text = "OpCapability Shader\nOpCapability Geometry\nOpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %m \"main\"\nOpExecutionMode %m LocalSize 1 1 1
        %v = OpTypeVoid\n%f = OpTypeFunction %v
        %m = OpFunction %v None %f\n%l = OpLabel\nOpReturn\nOpFunctionEnd";
    with_context(|ctx| {
        let shader = Compiler::new().source(Language::Assembly, "odd", text)?;
        assert_error(build(ctx, &shader, "main"), ErrorKind::Unsupported, &["Geometry"]);
        Ok(())
    });
}

#[test]
fn hlsl_registers_with_one_number_are_different_buffers_and_matrices_go_by_rows() {
    let text = "StructuredBuffer<float> source : register(t0);
        RWStructuredBuffer<float> result : register(u0);
        cbuffer Matrices : register(b0) { float2x3 plain; row_major float2x3 turned; };
        [numthreads(3, 1, 1)]
        void main(uint i : SV_GroupIndex) { result[i] = source[i] + plain[0][i] + turned[1][i]; }";
    with_context(|ctx| {
        let kernel = build(ctx, &Compiler::new().source(Language::Hlsl, "add", text)?, "main")?;
        let (source, result) = (ctx.upload(&[100f32, 200.0, 300.0])?, ctx.zeros::<f32>(3)?);
        (ctx.dispatch(&kernel).bind("source", &source).bind(0, &result))
            .uniform("Matrices", "plain", [1, 2, 3, 4, 5, 6])
            .uniform("Matrices", "turned", [10, 20, 30, 40, 50, 60])
            .groups(1)
            .run()?;
        assert_eq!(result.to_vec()?, [141.0, 252.0, 363.0]);
        Ok(())
    });
}

#[test]
fn only_the_kernels_of_a_module_with_several_entry_points_are_named_after_them() {
    with_context(|ctx| {
        let several = Shader::from_file("tests/shader/fixtures/naga.spv")?;
        assert_eq!(build(ctx, &several, "scale")?.name(), "naga:scale");
        assert_eq!(build(ctx, &several, "paint")?.name(), "naga:paint");
        let single = support::shader("#version 450\nvoid main() {}")?;
        assert_eq!(build(ctx, &single, "main")?.name(), "shader");
        Ok(())
    });
}

#[test]
fn built_in_kernels_keep_infinities_and_nans_where_the_device_can() {
    const PRESERVE: Feature = Feature::ShaderSignedZeroInfNanPreserveFloat32;
    let without =
        support::seam::Gpu::profile().edit(|it: &mut vk::PhysicalDeviceVulkan12Properties| {
            it.shader_signed_zero_inf_nan_preserve_float32 = 0;
        });
    for seam in [Seam::profile(), Seam::new().gpu(without)] {
        support::with_context_on(&seam, |ctx| {
            let built_in = Shader::builtin("bench/saxpy")?;
            let users = Shader::from_spirv(bytemuck::cast_slice(built_in.spirv()))?;
            let features = |shader: &Shader| -> Result<Vec<Feature>> {
                let kernel = build(ctx, &shader.clone().named("saxpy"), "main")?;
                Ok(kernel.shader().requirements().features().to_vec())
            };
            let expected = Vec::from_iter(ctx.physical_device().has(PRESERVE).then_some(PRESERVE));
            assert_eq!([features(&built_in)?, features(&users)?], [expected, Vec::new()]);
            Ok(())
        });
    }
}
