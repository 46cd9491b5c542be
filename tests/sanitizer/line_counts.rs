//! The line counter's figures, against ones that are worked out by hand or on the CPU.

use std::collections::{BTreeMap, BTreeSet};

use vkrun::{Compiler, Context, Feature, Language, LineCount, Result, Shader};

use crate::support::{self, has_or_skip, with_context};

struct Counted {
    lines: Vec<LineCount>,
    lanes: u64,
}

impl Counted {
    #[track_caller]
    fn line(&self, text: &str) -> &LineCount {
        self.lines.iter().find(|it| it.text.contains(text)).unwrap()
    }
}

fn glsl(source: &str) -> Result<Shader> {
    support::shader(&format!("#version 450\n{source}"))
}

/// Runs workgroups of a shader whose binding 0 is `data`.
fn count(ctx: &Context, shader: &Shader, data: &[u32], groups: u32) -> Result<(Counted, Vec<u32>)> {
    // SAFETY: the tests' shaders stay inside their data.
    let counter = unsafe { ctx.adapter().kernel(shader).count_lines(ctx) }?;
    let data = ctx.upload(data)?;
    counter.dispatch(ctx).bind((0, 0), &data.cast::<u8>()?).groups(groups).run()?;
    Ok((
        Counted { lines: counter.lines()?, lanes: counter.subgroup_size()?.into() },
        data.to_vec()?,
    ))
}

fn with_counters(test: impl FnOnce(&Context) -> Result<()>) {
    with_context(|ctx| {
        if has_or_skip(ctx.physical_device(), Feature::SubgroupShuffle) {
            test(ctx)
        } else {
            Ok(())
        }
    });
}

#[test]
fn branches_loops_and_calls_are_counted_for_each_invocation() {
    let source = "
        layout(local_size_x = 64) in;
        layout(binding = 0) buffer B { uint x[]; };
        uint twice(uint v) {
            return 2 * v;
        }
        void main() {
            uint i = gl_GlobalInvocationID.x, sum = 0;
            if (i % 4 == 0) {
                sum = twice(i);
            }
            for (uint k = 0; k < i % 2 * 3; k++) {
                sum += twice(k);
            }
            if (i >= 100)
                return;
            if (i > 1000)
                sum = 77;
            x[i] = sum;
        }";
    with_counters(|ctx| {
        let (counted, x) = count(ctx, &glsl(source)?, &[0; 100], 2)?;
        assert_eq!(x[..5], [0, 6, 0, 6, 8]);
        let texts =
            ["uint i", "sum = twice", "for (", "sum +=", "return 2", "return;", "77", "x[i]"];
        assert_eq!(
            texts.map(|it| counted.line(it).executions),
            [128, 32, 128 + 192, 192, 32 + 192, 28, 0, 100]
        );
        assert_eq!(
            ["uint i", "sum = twice", "sum +="].map(|it| counted.line(it).lanes),
            [128, 128, 384]
        );
        Ok(())
    });
}

#[test]
fn bytes_and_flops_are_those_of_storage_buffers_and_floats() {
    let source = "
        struct Pair { vec4 a; vec4 b; };
        layout(local_size_x = 32) in;
        layout(binding = 0) buffer B { uint total; Pair pairs[]; };
        shared float unseen[32];
        void main() {
            uint i = gl_LocalInvocationIndex;
            Pair pair = pairs[i];
            unseen[i] = dot(pair.a, pair.b);
            vec2 turned = mat4x2(pair.a, pair.b) * pair.a;
            pairs[i].a = fma(pair.a, pair.b, turned.xyxy) * sqrt(unseen[i]);
            atomicAdd(total, i * 2 + 1);
        }";
    with_counters(|ctx| {
        let (counted, data) = count(ctx, &glsl(source)?, &[0; 4 + 8 * 32], 1)?;
        assert_eq!(data[0], 32 * 32);
        let each = |text| {
            [
                counted.line(text).bytes_read,
                counted.line(text).bytes_written,
                counted.line(text).flops,
            ]
            .map(|it| it / 32)
        };
        let texts = ["Pair pair", "dot(", "mat4x2", "fma(", "atomicAdd"];
        assert_eq!(
            texts.map(each),
            [[32, 0, 0], [0, 0, 7], [0, 0, 14], [0, 16, 8 + 1 + 4], [4, 4, 0]]
        );
        Ok(())
    });
}

/// Each invocation reads the elements that its first word names, if that is not all ones.
const GATHER: &str = "
    layout(local_size_x = 128) in;
    layout(binding = 0) buffer B { uint index[128]; uint skipped[SKIPPED]; T x[]; };
    shared T tile[256];
    void main() {
        uint i = gl_LocalInvocationIndex, at = index[i];
        tile[i] = tile[i + 128] = T(1);
        barrier();
        if (at != ~0u) {
            T far = x[at];
            T near = tile[at];
            index[i] = uint(far) + uint(near);
        }
    }";

/// `[sectors, fewest sectors, passes, fewest passes]` for one subgroup.
fn model(indices: &[u32], start: u64, words: u64) -> [u64; 4] {
    let distinct =
        BTreeSet::from_iter(indices.iter().filter(|&&it| it != !0).map(|&it| u64::from(it)));
    let all_words = || distinct.iter().flat_map(|it| it * words..(it + 1) * words);
    let sectors = BTreeSet::from_iter(all_words().map(|word| (start + word) / 8)).len() as u64;
    let mut banks = BTreeMap::new();
    all_words().for_each(|word| *banks.entry(word % 32).or_insert(0) += 1);
    let count = all_words().count() as u64;
    [sectors, count.div_ceil(8), banks.into_values().max().unwrap_or(0), count.div_ceil(32)]
}

#[test]
fn sectors_and_bank_conflicts_agree_with_a_model_on_the_cpu() {
    with_counters(|ctx| {
        let rng = &mut fastrand::Rng::with_seed(1);
        for (ty, words, skipped) in [("uint", 1, 3), ("uvec2", 2, 2), ("uvec4", 4, 4)] {
            let shader = glsl(&format!("#define T {ty}\n#define SKIPPED {skipped}\n{GATHER}"))?;
            let strided = [0, 1, 2, 8, 32, 33]
                .map(|stride| Vec::from_iter((0..128).map(|i| i * stride % 256)));
            let random = [4, 40, 256].map(|range| {
                Vec::from_iter(
                    (0..128).map(|_| if rng.u8(..4) == 0 { !0 } else { rng.u32(..range) }),
                )
            });
            for indices in strided.into_iter().chain(random) {
                let (counted, _) = count(ctx, &shader, &[&indices[..], &[0; 1028]].concat(), 1)?;
                let subgroups = indices
                    .chunks(counted.lanes as usize)
                    .map(|it| model(it, 128 + skipped, words));
                let right =
                    subgroups.fold([0; 4], |sum, it| [0, 1, 2, 3].map(|at| sum[at] + it[at]));
                let (far, near) = (counted.line("T far"), counted.line("T near"));
                let found = [
                    far.sectors,
                    far.fewest_sectors,
                    near.shared_passes,
                    near.fewest_shared_passes,
                ];
                assert_eq!(found, right, "{ty} at {indices:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn each_replay_of_a_graph_is_counted() {
    let source = "layout(binding = 0) buffer B { uint x[]; };\nvoid main() { x[0] += 1; }";
    with_counters(|ctx| {
        // SAFETY: one invocation touches the one element.
        let counter = unsafe { ctx.adapter().kernel(&glsl(source)?).count_lines(ctx) }?;
        let x = ctx.zeros::<u32>(1)?;
        let (graph, ()) = ctx.capture(|ctx| counter.dispatch(ctx).bind("x", &x).groups(1).run())?;
        (0..3).try_for_each(|_| graph.replay())?;
        assert_eq!((counter.lines()?[0].executions, x.to_vec()?[0]), (3, 3));
        Ok(())
    });
}

#[test]
fn counting_does_not_use_up_a_drivers_limit_on_iterations() {
    let source = "
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer B { uint x[]; };
        shared uint one[8];
        void main() {
            uint i = gl_LocalInvocationIndex, sum = 0;
            one[i] = 1;
            for (uint k = 0; k < x[8]; k++)
                sum += one[i] + x[i];
            x[i] = sum;
        }";
    with_counters(|ctx| {
        let (counted, x) = count(ctx, &glsl(source)?, &[1, 1, 1, 1, 1, 1, 1, 1, 30_000], 1)?;
        assert_eq!((counted.line("sum +=").executions, x[0]), (240_000, 60_000));
        Ok(())
    });
}

#[test]
fn other_languages_and_optimised_code_are_counted_too() {
    let glsl = "#version 450
        layout(local_size_x = 16) in;
        layout(binding = 0) buffer B { uint x[]; };
        void main() { uint i = gl_GlobalInvocationID.x; for (uint k = 0; k < x[16]; k++)
            x[i] += 1;
        }";
    let hlsl = "RWStructuredBuffer<uint> x : register(u0);
        [numthreads(16, 1, 1)]

        void main(uint3 id : SV_DispatchThreadID) { for (uint k = 0; k < x[16]; k++)
            x[id.x] += 1;
        }";
    let wgsl = "@group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @group(0) @binding(0) var<uniform> y: f32; @compute @workgroup_size(1) fn other() { _ = y; }
        @compute @workgroup_size(16)
        fn main(@builtin(global_invocation_id) id: vec3u) { for (var k = 0u; k < x[16]; k++) {
            x[id.x] += 1;
        } }";
    with_counters(|ctx| {
        for (language, text) in
            [(Language::Glsl, glsl), (Language::Hlsl, hlsl), (Language::Wgsl, wgsl)]
        {
            for optimize in [false, true] {
                let shader = Compiler::new().optimize(optimize).source(language, "a", text)?;
                let (counted, x) = count(ctx, &shader, &[3; 17], 1)?;
                let line = counted.line("+= 1");
                let found = (
                    line.source.as_ref().unwrap().line(),
                    line.executions,
                    line.bytes_written,
                    x[0],
                );
                assert_eq!(found, (5, 48, 192, 6), "{language}, optimised: {optimize}");
            }
        }
        Ok(())
    });
}

#[test]
fn addresses_and_arrays_of_buffers_are_told_apart() {
    let source = "
        #extension GL_EXT_buffer_reference : require
        #extension GL_EXT_nonuniform_qualifier : require
        layout(local_size_x = 4) in;
        layout(buffer_reference) buffer Words { uint at[]; };
        layout(push_constant) uniform Push { Words far; };
        layout(binding = 0) readonly buffer B { uint x[]; } pair[2];
        void main() {
            uint i = gl_LocalInvocationIndex;
            uint value = pair[nonuniformEXT(i % 2)].x[i];
            far.at[16 * i] = value;
        }";
    with_counters(|ctx| {
        let needs =
            [Feature::BufferDeviceAddress, Feature::ShaderStorageBufferArrayNonUniformIndexing];
        if !needs.into_iter().all(|it| has_or_skip(ctx.physical_device(), it)) {
            return Ok(());
        }
        let (a, b, far) = (ctx.upload(&[1u32; 4])?, ctx.upload(&[2u32; 4])?, ctx.zeros::<u32>(64)?);
        // SAFETY: the shader stays inside these buffers.
        let counter = unsafe { ctx.adapter().kernel(&glsl(source)?).count_lines(ctx) }?;
        let mut dispatch = counter.dispatch(ctx);
        dispatch
            .bind_element("pair", 0, &a)
            .bind_element("pair", 1, &b)
            .push("far", far.device_address()?);
        // SAFETY: it is the only buffer that is reached by address.
        unsafe { dispatch.writes(&far) }.groups(1).run()?;
        let counted = Counted { lines: counter.lines()?, lanes: 0 };
        assert_eq!(["uint value", "far.at"].map(|it| counted.line(it).sectors), [2, 4]);
        assert_eq!((counted.line("far.at").bytes_written, far.to_vec()?[16]), (16, 2));
        Ok(())
    });
}

#[test]
fn a_cooperative_matrix_counts_once_for_its_subgroup() {
    with_counters(|ctx| {
        let device = ctx.physical_device();
        let is_plain = |it: &&vkrun::CooperativeMatrix| {
            use vkrun::ScalarType::{F16, F32};
            (it.a, it.b, it.c, it.scope) == (F16, F16, F32, vkrun::MatrixScope::Subgroup)
        };
        let Some(shape) = device.cooperative_matrices().iter().find(is_plain) else {
            support::skip("the device has no matrix units for f16");
            return Ok(());
        };
        let (m, n, k, lanes) = (shape.m, shape.n, shape.k, device.subgroups().size);
        let source = format!(
            "#extension GL_KHR_cooperative_matrix : require
             #extension GL_KHR_memory_scope_semantics : require
             #extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
             layout(local_size_x = {lanes}) in;
             layout(binding = 0) buffer B {{ uint x[]; }};
             void main() {{
                 coopmat<float16_t, gl_ScopeSubgroup, {m}, {k}, gl_MatrixUseA> a;
                 coopmat<float16_t, gl_ScopeSubgroup, {k}, {n}, gl_MatrixUseB> b;
                 coopmat<float, gl_ScopeSubgroup, {m}, {n}, gl_MatrixUseAccumulator> c;
                 coopMatLoad(a, x, 0, 32, 0); coopMatLoad(b, x, 0, 32, 0); \
                     coopMatLoad(c, x, 0, 32, 0);
                 coopMatStore(coopMatMulAdd(a, b, c), x, 1024 + 1024 * gl_WorkGroupID.x, 32, 0);
             }}"
        );
        let (counted, _) = count(ctx, &glsl(&source)?, &[0; 3072], 2)?;
        let (load, store) = (counted.line("Load"), counted.line("Store"));
        let right = [2 * m * k + 2 * k * n + 4 * m * n, 4 * m * n, 2 * m * n * k]
            .map(|it| 2 * u64::from(it));
        assert_eq!([load.bytes_read, store.bytes_written, store.flops], right);
        Ok(())
    });
}
