//! Dispatching: arguments, and the errors for bad ones.

mod labels;
mod long_runs;

use vkrun::{
    Context,
    ErrorKind::{InvalidArgument, LimitExceeded},
    Extent, Kernel, Shader,
};

use crate::support::{assert_error, kernel, seam::Seam, with_context, with_context_on};

const SCALE: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { float x[]; };
layout(push_constant) uniform Push { float factor; };
void main() { if (gl_GlobalInvocationID.x < x.length()) x[gl_GlobalInvocationID.x] *= factor; }";

#[test]
fn a_binding_goes_by_any_of_its_names_and_numbers() {
    with_context(|ctx| {
        let (scale, x) = (kernel(ctx, SCALE), ctx.upload(&[1.0f32, 2.0, 3.0])?);
        for name in ["x", "Values", "0", "0.0"] {
            ctx.dispatch(&scale).bind(name, &x).push("factor", 2.0f32).threads(x.len()).run()?;
        }
        ctx.dispatch(&scale).bind(0, &x).push("factor", 2).groups(1).run()?;
        ctx.dispatch(&scale).bind((0, 0), &x).push_block(&2.0f32).groups([1, 1]).run()?;
        assert_eq!(x.to_vec()?, [64.0, 128.0, 192.0]);
        Ok(())
    });
}

#[test]
fn a_grid_is_any_integers_or_an_extent() {
    let source = "#version 450
    layout(binding = 0) buffer Size { uvec3 size; };
    void main() { if (gl_GlobalInvocationID == uvec3(0)) size = gl_NumWorkGroups; }";
    with_context(|ctx| {
        let (kernel, size) = (kernel(ctx, source), ctx.zeros::<u32>(3)?);
        let mut dispatch = ctx.dispatch(&kernel);
        dispatch.bind(0, &size);
        let seen = |dispatch: &mut vkrun::Dispatch<'_>| dispatch.run().and_then(|()| size.to_vec());
        assert_eq!(seen(dispatch.threads(2u32))?, [2, 1, 1]);
        assert_eq!(seen(dispatch.groups([3u64, 4]))?, [3, 4, 1]);
        assert_eq!(seen(dispatch.threads(Extent::d1(5).layers(2)))?, [5, 2, 1]);
        assert_eq!(seen(dispatch.threads(Extent::d2(5, 3).layers(2)))?, [5, 3, 2]);
        assert_eq!(seen(dispatch.threads(Extent::d3(2, 3, 4)))?, [2, 3, 4]);
        assert_error(dispatch.threads([2, -1]).run(), InvalidArgument, &["size [2, -1, 1]"]);
        Ok(())
    });
}

#[test]
fn a_struct_or_an_array_must_fit_the_stride() {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Body([f32; 3], [f32; 3]);

    let source = "#version 450
    struct Body { vec3 place; vec3 speed; };
    layout(binding = 0) buffer Bodies { Body bodies[]; };
    layout(binding = 1) readonly buffer Steps { vec3 steps[]; };
    void main() { bodies[1].speed += steps[1]; }";
    with_context(|ctx| {
        let (kernel, packed) = (kernel(ctx, source), ctx.zeros::<Body>(4)?);
        let (padded, steps) = (ctx.zeros::<[f32; 8]>(2)?, ctx.upload(&[[0.0f32; 4], [2.0; 4]])?);
        let triples = ctx.zeros::<[f32; 3]>(4)?;
        let (bytes, floats) = (packed.cast::<u8>()?, triples.cast::<f32>()?);
        let halves = padded.cast::<[f32; 4]>()?;
        let start = || {
            let mut dispatch = ctx.dispatch(&kernel);
            dispatch.bind("bodies", &padded).bind("steps", &steps).groups(1);
            dispatch
        };
        assert_error(
            start().bind(0, &packed).run(),
            InvalidArgument,
            &["32 bytes apart", "have 24"],
        );
        assert_error(
            start().bind(1, &triples).run(),
            InvalidArgument,
            &["16 bytes apart", "have 12"],
        );
        start().bind(0, &bytes).bind(1, &floats).run()?;
        start().run()?;
        start().bind(0, &halves).run()?;
        assert_eq!(padded.to_vec()?[1], [0.0, 0.0, 0.0, 0.0, 4.0, 4.0, 4.0, 0.0]);
        Ok(())
    });
}

/// Shows that nothing was queued on `x`, and that the context still works.
fn assert_untouched(ctx: &Context, scale: &Kernel, x: &vkrun::Buffer<f32>) -> vkrun::Result<()> {
    ctx.dispatch(scale).bind("x", x).push("factor", 3.0).threads(x.len()).run()?;
    assert_eq!(x.to_vec()?, vec![3.0; x.len()]);
    Ok(())
}

#[test]
fn bad_arguments_are_named_and_leave_the_context_usable() {
    with_context(|ctx| {
        let (scale, x) = (kernel(ctx, SCALE), ctx.upload(&[1.0f32; 4])?);
        let doubles = ctx.upload(&[1.0f64])?;
        let good = || {
            let mut dispatch = ctx.dispatch(&scale);
            dispatch.bind("x", &x).push("factor", 2.0).threads(4);
            dispatch
        };
        let cases: [(_, &[&str]); 10] = [
            (good().bind("y", &x).run(), &["has no binding `y`", "`x` (0.0)"]),
            (good().bind(1, &x).run(), &["has no binding `0.1`"]),
            (good().bind_element("x", 1, &x).run(), &["no element 1"]),
            (good().bind("x", &doubles).run(), &["holds f32", "holds f64"]),
            (good().push("fator", 1.0).run(), &["`fator`", "`factor`"]),
            (good().push("factor", 1e300).run(), &["`factor`", "out of range for f32"]),
            (good().push("factor", [1.0, 2.0]).run(), &["holds 1 of f32", "got 2"]),
            (ctx.dispatch(&scale).push("factor", 1).threads(1).run(), &["`x` (0.0) is not bound"]),
            (ctx.dispatch(&scale).bind("x", &x).threads(1).run(), &["no value", "`factor`"]),
            (ctx.dispatch(&scale).bind("x", &x).push("factor", 1).run(), &["no size"]),
        ];
        for (result, words) in cases {
            assert_error(result, InvalidArgument, words);
        }
        assert_error(good().push_block(&[0u32; 5]).run(), InvalidArgument, &["4 bytes", "20"]);
        assert_error(good().threads(usize::MAX).run(), LimitExceeded, &["along x"]);
        assert_untouched(ctx, &scale, &x)
    });
}

#[test]
fn bytes_and_casts_pass_the_type_check() {
    with_context(|ctx| {
        let (scale, bits) = (kernel(ctx, SCALE), ctx.upload(&[1.5f32.to_bits(); 4])?);
        let (bytes, vectors) = (bits.cast::<u8>()?, bits.cast::<[f32; 4]>()?);
        let mut dispatch = ctx.dispatch(&scale);
        dispatch.push("factor", 2).threads(4).bind("x", &bytes).run()?;
        dispatch.bind("x", &vectors).run()?;
        assert_eq!(vectors.to_vec()?, [[6.0; 4]]);
        assert_error(bytes.slice(..7)?.cast::<f32>(), InvalidArgument, &["7 bytes", "f32"]);
        assert_error(bytes.slice(1..5)?.cast::<f32>(), InvalidArgument, &["byte 1"]);
        assert_error(bits.slice(2..5), InvalidArgument, &["2..5", "4 elements"]);
        Ok(())
    });
}

#[test]
fn any_alias_may_match_and_a_mixed_block_takes_anything() {
    let source = "#version 450
        layout(binding = 0) buffer Floats { float f[]; };
        layout(binding = 0) buffer Words { uint u[]; };
        layout(binding = 1) readonly buffer Mixed { uint index; float value; };
        void main() { f[index] = value; u[1] = 7; }";
    with_context(|ctx| {
        let (both, mixed) = (kernel(ctx, source), ctx.upload(&[u64::from(2f32.to_bits()) << 32])?);
        let (words, ints) = (ctx.zeros::<u32>(2)?, ctx.zeros::<i32>(2)?);
        ctx.dispatch(&both).bind("f", &words).bind("Mixed", &mixed).groups(1).run()?;
        assert_eq!(words.to_vec()?, [2f32.to_bits(), 7]);
        let wrong = ctx.dispatch(&both).bind("u", &ints).run();
        assert_error(wrong, InvalidArgument, &["f32", "u32", "holds i32"]);
        let short = ctx.dispatch(&both).bind("Mixed", &words.slice(..1)?).run();
        assert_error(short, InvalidArgument, &["at least 8 bytes", "4 bytes"]);
        Ok(())
    });
}

const COPY: &str = "#version 450
layout(binding = 0) buffer From { uint from[]; };
layout(binding = 1) buffer To { uint to[]; };
void main() { to[0] = from.length() == 0 ? 99 : from[0] + from.length(); }";

#[test]
fn a_shader_sees_the_exact_length_of_a_view_even_an_empty_one() {
    with_context(|ctx| {
        let (copy, from, to) = (kernel(ctx, COPY), ctx.zeros::<u32>(9)?, ctx.zeros::<u32>(1)?);
        for (range, expected) in [(0..9, 9), (0..1, 1), (0..5, 5), (3..3, 99)] {
            ctx.dispatch(&copy)
                .bind("from", &from.slice(range)?)
                .bind("to", &to)
                .groups(1)
                .run()?;
            assert_eq!(to.to_vec()?, [expected]);
        }
        Ok(())
    });
}

#[test]
fn one_range_may_be_bound_twice_but_a_partial_overlap_needs_leave() {
    with_context(|ctx| {
        let (shader, x) = (Shader::from_glsl(COPY)?, ctx.upload(&[10u32, 0])?);
        let first = x.slice(..1)?;
        // SAFETY: one invocation reads and then writes the first element.
        let (strict, lenient) = unsafe {
            (ctx.kernel(&shader)?, ctx.adapter().kernel(&shader).allow_overlap(true).build()?)
        };
        ctx.dispatch(&strict).bind("from", &x).bind("to", &x).groups(1).run()?;
        let partial = ctx.dispatch(&strict).bind("from", &x).bind("to", &first).groups(1).run();
        assert_error(partial, InvalidArgument, &["`from`", "`to`", "`allow_overlap(true)`"]);
        ctx.dispatch(&lenient).bind("from", &x).bind("to", &first).groups(1).run()?;
        assert_eq!(x.to_vec()?, [14, 0]);
        Ok(())
    });
}

#[test]
fn barriers_come_only_on_a_conflict() {
    let seam = Seam::profile();
    // Slow dispatches would be submitted apart, and one that is done needs no barrier after it.
    seam.rewrite_timestamps(|_| 0);
    with_context_on(&seam, |ctx| {
        let builder = ctx.adapter().kernel(&Shader::from_glsl(COPY)?).read_only("from");
        // SAFETY: the shader reads the first element of one view, and writes that of the other.
        let copy = unsafe { builder.build() }?;
        let arena = ctx.zeros::<u32>(64 * 9)?;
        let views: Vec<_> =
            (0..9).map(|i| arena.slice(64 * i..=64 * i)).collect::<Result<_, _>>()?;
        let run = |from: usize, to: usize| {
            ctx.dispatch(&copy).bind("from", &views[from]).bind("to", &views[to]).groups(1).run()
        };
        run(0, 1)?;
        ctx.wait()?;
        ctx.barrier()?;
        let before = seam.count("vkCmdPipelineBarrier");
        (1..9).try_for_each(|to| run(0, to))?;
        assert_eq!(seam.count("vkCmdPipelineBarrier"), before);
        run(8, 0)?;
        assert_eq!(seam.count("vkCmdPipelineBarrier"), before + 1);
        assert_eq!(views[0].to_vec()?, [2]);
        Ok(())
    });
}

#[test]
fn push_constants_may_be_offset_nested_and_strided() {
    let source = "#version 450
        struct Light { vec3 color; bool on; };
        layout(push_constant) uniform Push { layout(offset = 16) mat2x3 m; Light lights[2]; int n; };
        layout(binding = 0) buffer Out { float o[]; };
        void main() { o[0] = m[1][2]; o[1] = lights[1].color.y; o[2] = float(lights[1].on); o[3] = n; }";
    with_context(|ctx| {
        let (unpack, out) = (kernel(ctx, source), ctx.zeros::<f32>(4)?);
        let mut dispatch = ctx.dispatch(&unpack);
        dispatch.push("m", [1, 2, 3, 4, 5, 6]).push("n", -7).bind("o", &out).groups(1);
        dispatch.push("lights[0].color", [0.0; 3]).push("lights[0].on", 0);
        dispatch.push("lights[1].color", &[7.0, 8.0, 9.0][..]).push("lights[1].on", 1).run()?;
        assert_eq!(out.to_vec()?, [6.0, 8.0, 1.0, -7.0]);
        Ok(())
    });
}

#[test]
fn timestamps_measure_the_work_between_them_and_outlast_their_pools() {
    with_context(|ctx| {
        let (start, x) = (ctx.timestamp()?, ctx.zeros::<u32>(1 << 20)?);
        let middle = ctx.timestamp()?;
        let first = middle.since(&start)?;
        for _ in 0..600 {
            ctx.timestamp()?;
        }
        x.fill(1)?;
        let end = ctx.timestamp()?;
        assert!(!first.is_zero() && end.since(&start)? > first);
        assert_eq!(middle.since(&start)?, first);
        assert_error(start.since(&end), InvalidArgument, &["earlier"]);
        Ok(())
    });
}

#[test]
fn measured_time_decides_how_many_dispatches_share_a_batch() {
    let submits_at = |nanos_a_batch: u64| {
        let (seam, mut now, mut submits) = (Seam::profile(), 0, 0);
        with_context_on(&seam, |ctx| {
            let tick = f64::from(ctx.physical_device().limits().timestamp_period);
            seam.rewrite_timestamps(move |_| {
                now += (nanos_a_batch as f64 / tick) as u64;
                now
            });
            let (scale, x) = (kernel(ctx, SCALE), ctx.upload(&[1.0f32])?);
            let mut dispatch = ctx.dispatch(&scale);
            dispatch.bind("x", &x).push("factor", 2).groups(1).run()?;
            ctx.wait()?;
            let before = seam.count("vkQueueSubmit");
            (0..40).try_for_each(|_| dispatch.run())?;
            ctx.wait()?;
            submits = seam.count("vkQueueSubmit") - before;
            assert_eq!(x.to_vec()?, [2f32.powi(41)]);
            Ok(())
        });
        submits
    };
    assert_eq!(submits_at(10_000), 2);
    assert_eq!(submits_at(300_000_000), 40);
}

#[test]
fn a_mistake_fails_every_run_until_the_dispatch_is_reset() {
    with_context(|ctx| {
        let source =
            "#version 450\nlayout(binding = 0) buffer X { uint x[]; }; void main() { x[0]++; }";
        let (increment, x) = (kernel(ctx, source), ctx.zeros::<u32>(1)?);
        let mut dispatch = ctx.dispatch(&increment);
        dispatch.bind("x", &x).groups(1).run()?;
        assert_error(dispatch.bind("y", &x).run(), InvalidArgument, &["`y`"]);
        assert_error(dispatch.bind("x", &x).run(), InvalidArgument, &["`y`"]);
        assert_error(dispatch.reset().groups(1).run(), InvalidArgument, &["not bound"]);
        dispatch.bind("x", &x).run()?;
        assert_eq!(x.to_vec()?, [2]);
        Ok(())
    });
}

#[test]
fn an_owned_list_of_arguments_outlives_its_handles_and_is_checked_when_it_is_used() {
    with_context(|ctx| {
        let add = kernel(
            ctx,
            "#version 450
            layout(binding = 0) readonly buffer X { uint x[]; };
            layout(binding = 1) buffer Y { uint y[]; };
            layout(binding = 2) uniform U { uint scale; } u;
            layout(push_constant) uniform P { uvec2 k; };
            void main() { uint i = gl_WorkGroupID.x; y[i] += u.scale * x[i] + k[i]; }",
        );
        let (y, mut list) = (ctx.zeros::<u32>(2)?, vkrun::Arguments::new());
        list.bind("x", ctx.upload(&[1u32, 2])?).bind((0, 1), y.clone());
        list.uniform("u", "scale", 10u32).push("k", [100u32, 200]);
        // SAFETY: the grid is within any device's limits.
        unsafe { list.indirect(ctx.upload(&[2, 1, 1])?) };
        std::thread::scope(|scope| {
            scope.spawn(|| ctx.dispatch(&add).arguments(&list).run()).join()
        })
        .unwrap()?;
        ctx.dispatch(&add).arguments(list.clone().groups(1)).run()?;
        assert_eq!(y.to_vec()?, [220, 220]);

        list.bind("x", ctx.zeros::<f32>(2)?);
        assert_error(ctx.dispatch(&add).arguments(&list).run(), InvalidArgument, &["`x`", "f32"]);
        Ok(())
    });
}
