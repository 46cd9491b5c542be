//! Loops under the `gpu` mode, whose checks lavapipe 26 cannot run in a loop without vkrun's help.

use half::f16;
use vkrun::{
    Compiler, Context, Extent, Feature, Format, Language, MessageKind, Result, SamplerConfig,
    Tensor, ops, testing,
};

use super::{BUGS, checking, kernel, messages};
use crate::support::{self, assert_no_messages, skip};

const Y: &str = "layout(binding = 0) buffer Y { uint y[]; }; \
                 layout(push_constant) uniform P { uint n; }; shared uint tile[8]; \
                 uint find(uint i) { for (uint k = 0;; k++) { if (k == n) return k; y[i] += 1; } }";

/// Each adds `n` to `y[i]`.
const LOOPS: [&str; 11] = [
    "for (uint k = 0; k < n; k++) y[i] += 1;",
    "while (y[i] < n) y[i]++;",
    "do { y[i]++; } while (y[i] < n);",
    "for (uint k = 0; k < n; y[i]++) k++;",
    "for (uint k = 0; k < n; k++) for (uint j = 0; j < n; j++) if (j == k) y[i] += 1;",
    "for (uint k = 0; k < 2 * n + i; k++) { if (k >= n) continue; atomicAdd(y[i], 1); }",
    "for (uint k = 0;; k++) { if (k >= n) break; atomicExchange(y[i], y[i] + 1); }",
    "for (uint k = 0; k < 2 * n; k++) switch (k % 2) { \
     case 0: if (n > 0) break; default: y[i]++; }",
    "find(i);",
    "for (uint k = 0; k < n; k++) { tile[i] = y[i]; barrier(); y[i] = tile[7 - i] + 1; \
     barrier(); }",
    "for (uint k = 0; k < n; k++) y[i] += k < 9 && y[i] < 9 ? gl_NumWorkGroups.x : y[7];",
];

fn source(statement: &str) -> String {
    format!(
        "#version 450\nlayout(local_size_x = 8) in;\n{Y}\n\
         void main() {{ uint i = gl_GlobalInvocationID.x; {statement} }}"
    )
}

/// Runs a shader with the interface [`Y`] and `n = 3`, and gives `y`.
fn run(ctx: &Context, shader: &vkrun::Shader) -> Result<Vec<u32>> {
    let y = ctx.zeros::<u32>(8)?;
    // SAFETY: the shaders of this file stay inside 8 elements.
    let kernel = unsafe { ctx.kernel(shader) }?;
    ctx.dispatch(&kernel).bind(0, &y).push_block(&3u32).groups(1).run()?;
    y.to_vec()
}

#[test]
fn every_kind_of_loop_runs_clean() {
    testing::validated(|ctx| {
        for statement in LOOPS {
            assert_eq!(run(ctx, &support::shader(&source(statement))?)?, [3; 8], "{statement}");
        }
        Ok(())
    });
}

/// Optimisers leave accesses in loop headers, values in `OpPhi`s, and loops of one block.
#[test]
fn loop_headers_with_accesses_run_clean() {
    let one_block = "OpLoopMerge %end %head None\n OpBranchConditional %more %head %end";
    let two_blocks = "OpLoopMerge %end %next None\n OpBranchConditional %more %next %end
        %next = OpLabel\n OpBranch %head";
    testing::validated(|ctx| {
        for (back, rest) in [("%head", one_block), ("%next", two_blocks)] {
            let assembly = format!(
                "OpCapability Shader\n OpMemoryModel Logical GLSL450
                OpEntryPoint GLCompute %main \"main\"\n OpExecutionMode %main LocalSize 1 1 1
                OpDecorate %Y BufferBlock\n OpMemberDecorate %Y 0 Offset 0
                OpDecorate %y DescriptorSet 0\n OpDecorate %y Binding 0
                OpDecorate %P Block\n OpMemberDecorate %P 0 Offset 0
                %void = OpTypeVoid\n %fn = OpTypeFunction %void\n %bool = OpTypeBool
                %uint = OpTypeInt 32 0\n %zero = OpConstant %uint 0\n %one = OpConstant %uint 1
                %Y = OpTypeStruct %uint\n %to_Y = OpTypePointer Uniform %Y
                %P = OpTypeStruct %uint\n %to_P = OpTypePointer PushConstant %P
                %to_uint = OpTypePointer Uniform %uint
                %y = OpVariable %to_Y Uniform\n %p = OpVariable %to_P PushConstant
                %main = OpFunction %void None %fn\n %entry = OpLabel
                %block = OpLoad %P %p\n %n = OpCompositeExtract %uint %block 0
                %at = OpAccessChain %to_uint %y %zero\n %first = OpLoad %uint %at\n OpBranch %head
                %head = OpLabel\n %k = OpPhi %uint %first %entry %count {back}
                %old = OpLoad %uint %at\n %sum = OpIAdd %uint %old %one\n OpStore %at %sum
                %count = OpIAdd %uint %k %one\n %more = OpULessThan %bool %count %n
                {rest}\n %end = OpLabel\n OpReturn\n OpFunctionEnd"
            );
            let compiler = Compiler::new().target(vkrun::Version::new(1, 0));
            let shader = compiler.source(Language::Assembly, "header", &assembly)?;
            assert_eq!(run(ctx, &shader)?[0], 3, "{rest}");
        }
        Ok(())
    });
}

#[test]
fn images_in_a_loop_run_clean() {
    testing::validated(|ctx| {
        let declarations = format!(
            "{Y} layout(binding = 1) uniform utexture2D picture; \
             layout(binding = 2) uniform sampler how; \
             layout(binding = 3, r32ui) uniform uimage2D counts;"
        );
        let statement = "for (uint k = 0; k < n; k++) { imageAtomicAdd(counts, ivec2(0), 1); \
             y[i] += textureLod(usampler2D(picture, how), vec2(y[i]), 0).r; }";
        let sample = kernel(ctx, "sample.comp", &declarations, statement)?;
        let image = || ctx.image(Format::R32Uint, Extent::d2(1, 1));
        let (picture, counts) = (image()?, image()?);
        picture.write(&[5u32])?;
        let how = ctx.sampler(SamplerConfig::new())?;
        let y = ctx.zeros::<u32>(8)?;
        let mut dispatch = ctx.dispatch(&sample);
        dispatch.bind("picture", &picture).bind("how", &how).bind("counts", &counts);
        dispatch.bind("y", &y).push("n", 3u32).groups(1).run()?;
        assert_eq!((y.to_vec()?, counts.to_vec::<u32>()?), (vec![15; 8], vec![24]));
        Ok(())
    });
}

/// The driver's fault needs no layer: this is the same code as the layer adds.
#[test]
fn an_address_that_is_read_in_a_loop_can_be_followed() {
    let program = |ctx: &Context| {
        let declarations = "#extension GL_EXT_buffer_reference : require\n\
            layout(buffer_reference) buffer Step { uint size; }; \
            layout(binding = 0) buffer Table { Step step; uint total; }; \
            layout(push_constant) uniform P { uint n; };";
        let statement = "for (uint k = 0; k < n; k++) atomicAdd(total, step.size);";
        let follow = kernel(ctx, "follow.comp", declarations, statement)?;
        let step = ctx.upload(&[5u32])?;
        let address = step.device_address()?;
        let table = ctx.upload(&[address as u32, (address >> 32) as u32, 0, 0])?;
        let mut dispatch = ctx.dispatch(&follow);
        // SAFETY: the one address that the shader follows is that of `step`.
        unsafe { dispatch.reads(&step) }.bind(0, &table).push("n", 3u32).groups(1).run()?;
        assert_eq!(table.to_vec()?[2], 8 * 3 * 5);
        Ok(())
    };
    support::with_context(program);
    let mut found = messages(checking(BUGS), program);
    found.retain(|message| message.kind() != MessageKind::Setup);
    assert_no_messages(&found);
}

#[test]
fn an_overrun_inside_a_loop_is_reported_at_its_line() {
    for statement in [
        "for (uint k = 0; k < n; k++) y[i + k] = 1;",
        "for (uint k = 0; k < n; k++) for (uint j = 0; j < n; j++) y[0] = y[i + j];",
    ] {
        let found = messages(checking(BUGS), |ctx| {
            let overrun = kernel(ctx, "overrun.comp", Y, statement)?;
            ctx.dispatch(&overrun).bind("y", &ctx.zeros::<u32>(9)?).push("n", 3u32).groups(1).run()
        });
        let [found] = &found[..] else { panic!("{found:#?}") };
        assert_eq!(
            found.summary(),
            "access out of bounds: it reaches byte 39, but there are only 36"
        );
        assert_eq!(found.location().unwrap().to_string(), "overrun.comp:7");
        assert_eq!(found.invocation(), Some([7, 0, 0]));
    }
}

#[test]
fn the_built_in_operations_run_clean() {
    testing::validated(|ctx| {
        let x = Tensor::upload(ctx, &[2.0f32; 64 * 64], &[64, 64])?;
        let all_are = |y: Tensor<f32>, value: f32| {
            y.to_vec().map(|y| assert!(y.iter().all(|&it| it == value), "{y:?} for {value}"))
        };
        all_are(ops::matmul(&x, &x).run(ctx)?, 256.0)?;
        all_are(ops::matmul(&x.slice(0, ..1)?, &x).run(ctx)?, 256.0)?;
        all_are(ops::add(&x, &x.transpose(0, 1)?).run(ctx)?, 4.0)?;
        all_are(ops::copy(&x.transpose(0, 1)?).run(ctx)?, 2.0)?;
        all_are(ops::sum(&x).axis(0).run(ctx)?, 128.0)?;
        all_are(ops::softmax(&x).run(ctx)?, 1.0 / 64.0)?;
        all_are(ops::layer_norm(&x, 1e-5).run(ctx)?, 0.0)?;
        all_are(ops::prefix_sum(&x).axis(1).run(ctx)?.select(1, 63)?, 128.0)?;
        all_are(ops::gather(&x, &Tensor::upload(ctx, &[63], &[1])?).run(ctx)?, 2.0)?;
        if !ctx.physical_device().has(Feature::StorageBuffer16BitAccess) {
            skip("the device has no 16-bit storage");
            return Ok(());
        }
        let half = Tensor::upload(ctx, &[f16::ONE; 64 * 64], &[64, 64])?;
        assert_eq!(ops::matmul(&half, &half).run(ctx)?.to_vec()?, [f16::from_f32(64.0); 64 * 64]);
        Ok(())
    });
}
