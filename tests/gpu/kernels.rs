//! Building kernels, and the less common ways to bind and launch them.

use vkrun::{
    Context,
    ErrorKind::{InvalidArgument, LimitExceeded, Unsupported},
    Feature, Kernel, KernelBuilder, Result, Shader,
};

use crate::support::{assert_error, kernel, seam::Seam, skip, with_context, with_context_on};

fn builder(ctx: &Context, glsl: &str) -> KernelBuilder {
    ctx.adapter().kernel(&Shader::from_glsl(glsl).unwrap())
}

fn build(builder: KernelBuilder) -> Result<Kernel> {
    // SAFETY: these tests' shaders stay inside their bindings, and validation is on.
    unsafe { builder.build() }
}

fn lacks(ctx: &Context, feature: Feature) -> bool {
    let lacks = !ctx.physical_device().has(feature);
    if lacks {
        skip(format_args!("the device lacks {feature}"));
    }
    lacks
}

const SPECIALISED: &str = "#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const float SCALE = 1.0;
layout(constant_id = 2) const bool NEGATE = false;
layout(binding = 0) buffer Out { float o[]; };
void main() { o[gl_LocalInvocationIndex] = (NEGATE ? -SCALE : SCALE) * gl_WorkGroupSize.x; }";

#[test]
fn constants_specialise_a_kernel_and_key_its_cache() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (base, out) = (builder(ctx, SPECIALISED).spec(0, 2), ctx.zeros::<f32>(3)?);
        let variants = [(1.5, false), (4.0, true), (1.5, false)];
        for (scale, negate) in variants {
            let kernel = build(base.clone().spec("SCALE", scale).spec("NEGATE", negate))?;
            ctx.dispatch(&kernel).bind("o", &out).threads(1).run()?;
            let value = if negate { -2.0 * scale } else { 2.0 * scale };
            assert_eq!(out.to_vec()?, [value, value, 0.0]);
        }
        assert_eq!(seam.count("vkCreateComputePipelines"), 2);
        assert_error(build(base.clone().spec("SCLAE", 1)), InvalidArgument, &["SCLAE", "SCALE"]);
        assert_error(build(base.clone().spec(0, -1)), InvalidArgument, &["-1", "u32"]);
        assert_error(build(base.read_only("p")), InvalidArgument, &["`p`", "`o`"]);

        ctx.wait()?;
        ctx.adapter().trim();
        assert_eq!(seam.live().get("Pipeline").copied().unwrap_or(0), 0);
        Ok(())
    });
}

/// On SwiftShader it is vkrun that evaluates these, so the shader's own arithmetic is the reference.
#[test]
fn expressions_of_constants_equal_the_same_expressions_of_variables() {
    let source = "#version 450
        layout(constant_id = 0) const int A = 1;
        layout(constant_id = 1) const uint B = 1;
        layout(constant_id = 2) const bool C = false;
        layout(push_constant) uniform Push { int a; uint b; uint c; };
        layout(binding = 0) buffer Out { int folded[12], computed[12]; };
        #define FILL(o, a, b, c) \\
            o[0] = a; o[1] = -a * 1000003; o[2] = a / 3; o[3] = a >> b; \\
            o[4] = int(uint(a) >> b); o[5] = a << b; o[6] = int(uint(a) % b); \\
            o[7] = ~a ^ int(b); o[8] = c ? a : 5; o[9] = int(a < 3 != !c); \\
            o[10] = int(uint(a) < b); o[11] = ivec3(a, b, 9).zxy.y;
        void main() { FILL(folded, A, B, C) FILL(computed, a, b, (c != 0)) }";
    with_context(|ctx| {
        let out = ctx.zeros::<i32>(24)?;
        for (a, b, c) in [(-7i32, 2u32, true), (i32::MAX, 31, false), (2, 5, false)] {
            let kernel = build(builder(ctx, source).spec("A", a).spec("B", b).spec("C", c))?;
            let mut dispatch = ctx.dispatch(&kernel);
            dispatch.bind(0, &out).push("a", a).push("b", b).push("c", u32::from(c));
            dispatch.groups(1).run()?;
            let values = out.to_vec()?;
            assert_eq!(values[0], a);
            assert_eq!(values[..12], values[12..], "for {a}, {b} and {c}");
        }
        Ok(())
    });
}

#[test]
fn kernels_built_in_parallel_come_back_in_order_with_their_own_errors() {
    with_context(|ctx| {
        let base = builder(ctx, SPECIALISED);
        // SAFETY: each invocation writes its own element, and the buffer has enough.
        let mut kernels = unsafe { Kernel::build_all((0..6).map(|n| base.clone().spec(0, n))) };
        assert_error(kernels.remove(0), InvalidArgument, &["workgroup comes to 0"]);
        let out = ctx.zeros::<f32>(5)?;
        for kernel in kernels.into_iter().rev() {
            ctx.dispatch(&kernel?).bind("o", &out).groups(1).run()?;
        }
        assert_eq!(out.to_vec()?, [1.0, 2.0, 3.0, 4.0, 5.0]);
        Ok(())
    });
}

#[test]
fn sets_may_have_gaps_and_arrays_and_unused_bindings_may_be_left_out() {
    let source = "#version 450
        layout(set = 0, binding = 5) readonly buffer In { uint v[]; } parts[2];
        layout(set = 0, binding = 6) buffer Unused { uint unused[]; };
        layout(set = 3, binding = 1) buffer Out { uint o[]; };
        void main() { o[0] = 10 * parts[0].v[0] + parts[1].v[0]; }";
    with_context(|ctx| {
        let [a, b, out] = [3u32, 4, 0].map(|value| ctx.upload(&[value]).unwrap());
        let join = kernel(ctx, source);
        let mut dispatch = ctx.dispatch(&join);
        dispatch.bind("3.1", &out).bind_element("parts", 0, &a).groups(1);
        assert_error(dispatch.run(), InvalidArgument, &["element 1 of binding `parts`"]);
        dispatch.bind_element((0, 5), 1, &b).run()?;
        assert_eq!(out.to_vec()?, [34]);
        dispatch.bind("unused", &a).bind_element("parts", 0, &b).run()?;
        assert_eq!(out.to_vec()?, [44]);
        Ok(())
    });
}

#[test]
fn a_runtime_sized_array_takes_its_length_from_the_builder() {
    let source = "#version 450
        #extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0) readonly buffer In { uint v[]; } parts[];
        layout(binding = 1) buffer Out { uint o[]; };
        layout(push_constant) uniform Push { uint n; };
        void main() { for (uint i = 0; i < n; i++) o[0] = 10 * o[0] + parts[i].v[0]; }";
    with_context(|ctx| {
        if lacks(ctx, Feature::RuntimeDescriptorArray) {
            return Ok(());
        }
        assert_error(build(builder(ctx, source)), InvalidArgument, &["`parts`", "array_len"]);
        build(builder(ctx, source).array_len(0, 3).read_only((0, 0)))?;
        let join = build(builder(ctx, source).array_len("parts", 3))?;
        let [out, parts @ ..] = [0u32, 1, 2, 3].map(|value| ctx.upload(&[value]).unwrap());
        let mut dispatch = ctx.dispatch(&join);
        for (part, i) in parts.iter().zip(0..) {
            dispatch.bind_element("parts", i, part);
        }
        dispatch.bind("o", &out).push("n", 3).groups(1).run()?;
        assert_eq!(out.to_vec()?, [123]);
        Ok(())
    });
}

#[test]
fn a_uniform_block_comes_from_members_a_value_or_a_buffer() {
    let source = "#version 450
        layout(binding = 0) uniform Params { float weights[2]; float bias; } params;
        layout(binding = 1) buffer Out { float o[]; };
        layout(push_constant) uniform Push { uint i; };
        void main() { o[i] = 100 * params.weights[0] + 10 * params.weights[1] + params.bias; }";
    let std140 = |a: f32, b, c| [a, 0.0, 0.0, 0.0, b, 0.0, 0.0, 0.0, c];
    with_context(|ctx| {
        let (sum, out) = (kernel(ctx, source), ctx.zeros::<f32>(4)?);
        let buffer = ctx.upload(&std140(7.0, 8.0, 9.0))?;
        let mut dispatch = ctx.dispatch(&sum);
        dispatch.bind("o", &out).groups(1).push("i", 0).uniform("params", "weights", [1, 2]);
        assert_error(dispatch.run(), InvalidArgument, &["`params`", "`bias`"]);
        dispatch.uniform("params", "bias", 3).run()?;
        dispatch.push("i", 1).uniform("params", "bias", 4).run()?;
        dispatch.push("i", 2).uniform_block("params", &std140(4.0, 5.0, 6.0)).run()?;
        dispatch.push("i", 3).bind("params", &buffer).run()?;
        assert_eq!(out.to_vec()?, [123.0, 124.0, 456.0, 789.0]);
        assert_error(dispatch.uniform("o", "o", 1).run(), InvalidArgument, &["`o`", "uniform"]);
        Ok(())
    });
}

#[test]
fn addressed_buffers_are_ordered_and_kept_alive() {
    let source = "#version 450
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
        layout(push_constant) uniform Push { Word from; Word to; };
        void main() { to.value = from.value + 1; }";
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        if lacks(ctx, Feature::BufferDeviceAddress) {
            return Ok(());
        }
        let (step, mut last) = (kernel(ctx, source), ctx.upload(&[0u32, 4])?.slice(1..)?);
        let mut advance = || {
            // SAFETY: the dispatch writes it.
            let next = unsafe { ctx.uninit::<u32>(1) }?;
            let mut dispatch = ctx.dispatch(&step);
            dispatch.push("from", last.device_address()?).push("to", next.device_address()?);
            // SAFETY: those are the two addresses that the shader follows.
            unsafe { dispatch.reads(&last).writes(&next) }.groups(1).run()?;
            drop(dispatch);
            last = next;
            Ok(())
        };
        // A batch needs no first barrier if the device is idle, so the device is made to seem busy.
        // The kernel must first be known to be quick, or its many batches would make the host wait.
        seam.rewrite_timestamps(|_| 0);
        advance().and_then(|()| ctx.wait())?;
        let (before, stall) = (seam.count("vkCmdPipelineBarrier"), seam.stall());
        (0..100).try_for_each(|_| advance())?;
        assert!(seam.count("vkCmdPipelineBarrier") >= before + 99);
        drop(stall);
        assert_eq!(last.to_vec()?, [105]);
        Ok(())
    });
}

#[test]
fn an_indirect_grid_is_read_after_the_kernel_that_writes_it() {
    let plan = "#version 450
        layout(binding = 0) buffer Grid { uint grid[]; };
        void main() { grid[1] = 3; grid[2] = 2; grid[3] = 1; }";
    let count = "#version 450
        layout(binding = 0) buffer Count { uint count; };
        void main() { atomicAdd(count, 1); }";
    with_context(|ctx| {
        let (words, total) = (ctx.zeros::<u32>(4)?, ctx.zeros::<u32>(1)?);
        let (count, grid, short) = (kernel(ctx, count), words.slice(1..)?, words.slice(2..)?);
        ctx.dispatch(&kernel(ctx, plan)).bind("grid", &words).groups(1).run()?;
        // SAFETY: the grid is 3 × 2 × 1.
        unsafe { ctx.dispatch(&count).bind("count", &total).indirect(&grid).run() }?;
        assert_eq!(total.to_vec()?, [6]);
        // SAFETY: it is refused.
        let refused = unsafe { ctx.dispatch(&count).bind("count", &total).indirect(&short).run() };
        assert_error(refused, InvalidArgument, &["3 elements", "has 2"]);
        Ok(())
    });
}

#[test]
fn a_required_subgroup_size_is_what_the_shader_gets() {
    let source = "#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x_id = 0) in;
        layout(binding = 0) buffer Out { uint o[]; };
        void main() { o[gl_LocalInvocationIndex] = subgroupAdd(1u); }";
    with_context(|ctx| {
        let subgroups = ctx.physical_device().subgroups();
        if lacks(ctx, Feature::SubgroupSizeControl) || lacks(ctx, Feature::ComputeFullSubgroups) {
            return Ok(());
        }
        let (size, out) = (subgroups.max_size, ctx.zeros::<u32>(2 * subgroups.max_size as usize)?);
        let full = builder(ctx, source).spec(0, 2 * size).full_subgroups(true);
        assert_error(build(full.clone().spec(0, size + 1)), InvalidArgument, &["multiple of"]);
        assert_error(build(full.clone().subgroup_size(2 * size)), Unsupported, &["ubgroup"]);
        let sum = build(if subgroups.can_require_size { full.subgroup_size(size) } else { full })?;
        ctx.dispatch(&sum).bind("o", &out).groups(1).run()?;
        assert_eq!(out.to_vec()?, vec![size; out.len()]);
        Ok(())
    });
}

#[test]
fn a_binding_of_16_bit_words_takes_the_bits_of_both_16_bit_floats() {
    use half::{bf16, f16};
    let source = "#version 450
        #extension GL_EXT_shader_16bit_storage : require
        layout(binding = 0) buffer Words { uint16_t words[]; };
        void main() { words[0] = uint16_t(uint(words[0]) ^ 0x8000u); }";
    with_context(|ctx| {
        if lacks(ctx, Feature::StorageBuffer16BitAccess) {
            return Ok(());
        }
        let negate = kernel(ctx, source);
        let (halves, brains) = (ctx.upload(&[f16::PI; 2])?, ctx.upload(&[bf16::PI; 2])?);
        ctx.dispatch(&negate).bind("words", &halves).groups(1).run()?;
        ctx.dispatch(&negate).bind("words", &brains).groups(1).run()?;
        assert_eq!(halves.to_vec()?, [-f16::PI, f16::PI]);
        assert_eq!(brains.to_vec()?, [-bf16::PI, bf16::PI]);
        let signed = ctx.zeros::<i16>(2)?;
        let refused = ctx.dispatch(&negate).bind("words", &signed).groups(1).run();
        assert_error(refused, InvalidArgument, &["u16", "i16"]);
        Ok(())
    });
}

#[test]
fn a_binding_number_may_be_high_but_not_the_highest_of_all() {
    with_context(|ctx| {
        let source = "#version 450
            layout(binding = 777) buffer X { uint x[]; };
            void main() { x[0] = 5; }";
        let words = Shader::from_glsl(source)?.spirv().to_vec();
        let numbered = |number: u32| {
            let words = Vec::from_iter(words.iter().map(|&it| if it == 777 { number } else { it }));
            build(ctx.adapter().kernel(&Shader::from_spirv(bytemuck::cast_slice(&words))?))
        };
        assert_error(numbered(u32::MAX), LimitExceeded, &["4294967295", "limit of 4294967294"]);
        let x = ctx.zeros::<u32>(1)?;
        ctx.dispatch(&numbered(5000)?).bind("x", &x).groups(1).run()?;
        assert_eq!(x.to_vec()?, [5]);
        Ok(())
    });
}
