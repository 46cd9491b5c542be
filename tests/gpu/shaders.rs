//! What compiling and reflection promise, on real values.

use vkrun::{
    Compiler, Context, ErrorKind, Extent, Format, Kernel, Language, Result, Shader, Version,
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
