//! Small broken programs, each with its diagnosis and a mended twin that is clean.

use std::cell::Cell;

use vkrun::{
    Compiler, Context, ErrorKind, Feature, Language, Message, MessageKind, Severity,
    ValidationMode, ash::vk,
};

use super::{BUGS, X, XY, checking, has_new_layer, kernel, messages, shader};
use crate::support::{
    self, assert_error, assert_no_messages,
    seam::{Gpu, Seam},
    skip,
};

/// Checks that there are findings, all in line 7 of this kernel, from this line of this file.
#[track_caller]
fn assert_found_in(found: &[Message], kernel: &str, rust_line: u32) {
    assert!(!found.is_empty(), "the layer found nothing");
    for message in found {
        let kinds = (message.severity(), message.kind(), message.kernel());
        assert_eq!(kinds, (Severity::Error, MessageKind::Shader, Some(kernel)), "{message:#?}");
        assert_eq!(message.location().unwrap().to_string(), format!("{kernel}.comp:7"));
        let caller = message.caller().unwrap();
        assert_eq!((caller.file(), caller.line()), (file!(), rust_line));
    }
}

/// Only the layer keeps these programs from an invalid access. They overrun 6 floats by 2, which
/// would stay within their memory's padding even if it did not.
fn assert_guarded(ctx: &Context) {
    assert!(ctx.adapter().validation_modes().contains(ValidationMode::Gpu));
}

/// A wild index or address could fault a real GPU, if the layer let it through.
fn is_software(ctx: &Context) -> bool {
    assert_guarded(ctx);
    if ctx.physical_device().is_gpu() {
        skip("wild accesses are tried on software devices only");
    }
    !ctx.physical_device().is_gpu()
}

#[test]
fn a_write_out_of_bounds_shows_the_glsl_line_the_binding_and_the_rust_line() {
    let line = Cell::new(0);
    let program = |statement| {
        messages(checking(BUGS), |ctx| {
            assert_guarded(ctx);
            let scale = kernel(ctx, "scale.comp", X, statement)?;
            let (fits, short) = (ctx.zeros::<f32>(8)?, ctx.zeros::<f32>(6)?.named("weights"));
            let sound = || ctx.dispatch(&scale).bind("x", &fits).groups(1).run();
            // Once the kernel has been timed, the next three dispatches share a command buffer.
            sound().and_then(|()| ctx.wait()).and_then(|()| sound())?;
            let region = ctx.region("layer 3");
            line.set(line!() + 1);
            ctx.dispatch(&scale).bind("x", &short).groups(1).run()?;
            drop(region);
            sound()
        })
    };
    let found = program("x[i] = 1.0;");
    assert_found_in(&found, "scale", line.get());
    assert!(found[0].summary().starts_with("access out of bounds"), "{}", found[0]);
    assert!(found[0].summary().ends_with("there are only 24"), "{}", found[0]);
    assert!(matches!(found[0].invocation(), Some([6 | 7, 0, 0])));
    assert_eq!(found[0].regions(), ["layer 3"]);
    if has_new_layer() {
        let binding = found[0].binding().unwrap().to_string();
        assert_eq!(binding, "`x` (0.0), 24 bytes of `weights`");
        assert_eq!(found[0].buffers(), ["weights"]);
    }
    assert_eq!(found[0].source_text(), Some("    x[i] = 1.0;"));
    assert_no_messages(&program("if (i < x.length()) x[i] = 1.0;"));
}

#[test]
fn a_read_out_of_bounds_in_a_graph_points_at_the_captured_dispatch() {
    let line = Cell::new(0);
    let program = |statement| {
        messages(checking(BUGS), |ctx| {
            assert_guarded(ctx);
            let copy = kernel(ctx, "copy.comp", XY, statement)?;
            let (graph, _y) = ctx.capture(|ctx| {
                let (x, y) = (ctx.zeros::<f32>(6)?.named("temporary"), ctx.zeros::<f32>(8)?);
                line.set(line!() + 1);
                ctx.dispatch(&copy).bind("x", &x).bind("y", &y).groups(1).run()?;
                Ok(y)
            })?;
            graph.replay()
        })
    };
    let found = program("y[i] = x[i];");
    assert_found_in(&found, "copy", line.get());
    assert!(found[0].summary().starts_with("access out of bounds"), "{}", found[0]);
    if has_new_layer() {
        assert_eq!(found[0].binding().unwrap().to_string(), "`x` (0.0), 24 bytes of `temporary`");
    }
    assert_no_messages(&program("y[i] = x[min(i, x.length() - 1)];"));
}

#[test]
fn a_bad_index_into_a_descriptor_array_is_named() {
    let line = Cell::new(0);
    let program = |index: u32| {
        messages(checking(BUGS), |ctx| {
            if !is_software(ctx) {
                return Ok(());
            }
            let declarations = "layout(binding = 0) buffer Rows { float v[]; } rows[2]; \
                                layout(push_constant) uniform P { uint row; };";
            let pick = kernel(ctx, "pick.comp", declarations, "rows[row].v[i] = 1.0;")?;
            let (a, b) = (ctx.zeros::<f32>(8)?, ctx.zeros::<f32>(8)?);
            let mut dispatch = ctx.dispatch(&pick);
            dispatch.bind_element("rows", 0, &a).bind_element("rows", 1, &b);
            line.set(line!() + 1);
            dispatch.push("row", index).groups(1).run()
        })
    };
    let found = program(2);
    if line.get() == 0 {
        return;
    }
    assert_found_in(&found, "pick", line.get());
    assert_eq!(found[0].summary(), "Index of 2 used to index descriptor array of length 2");
    if has_new_layer() {
        assert_eq!(found[0].binding().unwrap().to_string(), "`rows` (0.0), 64 bytes");
    }
    assert_no_messages(&program(1));
}

#[test]
fn a_bad_device_address_is_named() {
    let line = Cell::new(0);
    let program = |wild: Option<u64>| {
        messages(checking(BUGS), |ctx| {
            if !is_software(ctx) {
                return Ok(());
            }
            assert!(ctx.physical_device().has(Feature::BufferDeviceAddress));
            let declarations = "#extension GL_EXT_buffer_reference : require\n\
                layout(buffer_reference) buffer Floats { float v[]; }; \
                layout(push_constant) uniform P { Floats target; };";
            let poke = kernel(ctx, "poke.comp", declarations, "if (i == 0) target.v[0] = 1.0;")?;
            if !ctx.physical_device().has(Feature::ShaderInt64) {
                skip("the layer checks addresses only with shaderInt64");
                return Ok(());
            }
            let x = ctx.zeros::<f32>(8)?;
            let mut dispatch = ctx.dispatch(&poke);
            // SAFETY: the address is `x`'s, or one that the layer refuses.
            unsafe { dispatch.writes(&x) }.push("target", wild.unwrap_or(x.device_address()?));
            line.set(line!() + 1);
            dispatch.groups(1).run()
        })
    };
    let found = program(Some(0x1000));
    if line.get() == 0 {
        return;
    }
    assert_found_in(&found, "poke", line.get());
    let names_it = ["address 0x1000", "at [0x1000, "].map(|it| found[0].summary().contains(it));
    assert!(names_it.contains(&true), "{}", found[0]);
    assert_eq!(found[0].summary().contains("a nearby line"), !super::layer_is_new());
    assert_no_messages(&program(None));
}

#[test]
fn a_device_on_which_addresses_go_unchecked_is_named() {
    let seam = Seam::new().gpu(Gpu::real().features(|features| features.shader_int64 = vk::FALSE));
    let found = support::messages_of(&seam, checking(BUGS), |runtime| {
        let ctx = support::context(runtime)?;
        let declarations = "#extension GL_EXT_buffer_reference : require\n\
            layout(buffer_reference) buffer Floats { float v[]; }; \
            layout(push_constant) uniform P { Floats target; };";
        kernel(&ctx, "plain.comp", X, "x[i] = 1.0;")?;
        kernel(&ctx, "poke.comp", declarations, "target.v[i] = 1.0;").map(drop)
    });
    let [found] = &found[..] else { panic!("{found:#?}") };
    assert_eq!(found.kind(), MessageKind::Setup);
    assert!(found.summary().starts_with("the device addresses of kernel `poke` are not checked"));
}

#[test]
fn raw_commands_that_hide_a_write_miss_a_barrier() {
    let line = Cell::new(0);
    let program = |declared: bool| {
        messages(support::config(), |ctx| {
            let copy = kernel(ctx, "copy.comp", XY, "y[i] = x[i];")?;
            let (x, y) = (ctx.zeros::<f32>(8)?.named("input"), ctx.zeros::<f32>(8)?);
            // A kernel's first dispatch has a batch to itself, and an older layer looks no further.
            ctx.dispatch(&copy).bind("x", &x).bind("y", &y).groups(1).run()?;
            ctx.wait()?;
            ctx.barrier()?;

            let vk::DescriptorBufferInfo { buffer, offset, range } = x.raw_range()?;
            let raw = if declared { ctx.raw_commands().writes(&x) } else { ctx.raw_commands() };
            // SAFETY: the fill is valid. Undeclared, it races with a read of mere numbers.
            unsafe {
                raw.record(|vk, commands| vk.cmd_fill_buffer(commands, buffer, offset, range, 0))
            }?;
            line.set(line!() + 1);
            ctx.dispatch(&copy).bind("x", &x).bind("y", &y).groups(1).run()
        })
    };
    let found = program(false);
    let hazard = &found[0];
    assert_eq!((hazard.kind(), hazard.id()), (MessageKind::Hazard, "SYNC-HAZARD-READ-AFTER-WRITE"));
    assert_eq!(
        hazard.summary(),
        "missing barrier: read after write between vkCmdFillBuffer and vkCmdDispatch"
    );
    assert_eq!((hazard.kernel(), hazard.caller().unwrap().line()), (Some("copy"), line.get()));
    assert_eq!(hazard.binding().unwrap().to_string(), "`x` (0.0), 32 bytes of `input`");
    assert_no_messages(&program(true));
}

#[test]
fn invalid_spirv_is_diagnosed_and_never_reaches_the_drivers_compiler() {
    let program = |result_type: &str| {
        let assembly = format!(
            "OpCapability Shader\n OpMemoryModel Logical GLSL450
             OpEntryPoint GLCompute %main \"main\"\n OpExecutionMode %main LocalSize 1 1 1
             %void = OpTypeVoid\n %fn = OpTypeFunction %void\n %uint = OpTypeInt 32 0
             %float = OpTypeFloat 32\n %one = OpConstant %uint 1
             %main = OpFunction %void None %fn\n %entry = OpLabel
             %sum = OpIAdd {result_type} %one %one\n OpReturn\n OpFunctionEnd"
        );
        let shader = Compiler::new().source(Language::Assembly, "sum", &assembly).unwrap();
        let (seam, mut built) = (Seam::profile(), Ok(()));
        let found = support::messages_of(&seam, support::config(), |runtime| {
            // SAFETY: the layer checks the module before the driver compiles it.
            built = unsafe { support::context(runtime)?.kernel(&shader) }.map(drop);
            Ok(())
        });
        (built, found, seam.count("vkCreateComputePipelines"))
    };
    let (built, found, compiled) = program("%float");
    assert_error(
        built,
        ErrorKind::Validation,
        &["kernel `sum`", "SPIR-V module not valid", "IAdd"],
    );
    assert_eq!((found.len(), found[0].kernel(), compiled), (1, Some("sum"), 0));

    let (built, found, compiled) = program("%uint");
    assert_eq!((built.is_ok(), found, compiled), (true, Vec::new(), 1));
}

#[test]
fn the_first_dispatch_to_produce_a_nan_is_named() {
    let line = Cell::new(0);
    let program = |last: f32| {
        messages(support::config().check_non_finite(true), |ctx| {
            let double = kernel(ctx, "double.comp", X, "x[i] *= 2.0;")?;
            let ratio = kernel(ctx, "ratio.comp", XY, "y[i] = x[i] / (x[i] + x[7]);")?;
            let x = ctx.upload(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, last])?;
            let y = ctx.zeros::<f32>(8)?.named("ratios");
            ctx.dispatch(&double).bind("x", &x).groups(1).run()?;
            line.set(line!() + 1);
            ctx.dispatch(&ratio).bind("x", &x).bind("y", &y).groups(1).run()?;
            ctx.dispatch(&ratio).bind("x", &y).bind("y", &x).groups(1).run()
        })
    };
    let [found] = &program(0.0)[..] else { panic!("not exactly one message") };
    assert_eq!((found.severity(), found.kind()), (Severity::Error, MessageKind::NonFinite));
    assert_eq!(found.summary(), "the dispatch wrote NaN to element 7 of `y` (1 not finite in all)");
    assert_eq!((found.kernel(), found.caller().unwrap().line()), (Some("ratio"), line.get()));
    assert_eq!(found.buffers(), ["ratios"]);
    assert_no_messages(&program(8.0));
}

#[test]
fn kernels_that_are_built_at_once_keep_their_own_sources() {
    let names = Vec::from_iter((0..12).map(|i| format!("k{i}")));
    let found = messages(checking(BUGS), |ctx| {
        assert_guarded(ctx);
        let builder = |name| {
            let shader = shader(&format!("{name}.comp"), X, "x[i] = 1.0;")?;
            Ok(ctx.adapter().kernel(&shader).name(name))
        };
        let builders = names.iter().map(builder).collect::<vkrun::Result<Vec<_>>>()?;
        let short = ctx.zeros::<f32>(6)?;
        // SAFETY: the layer skips their invalid accesses.
        for kernel in unsafe { vkrun::Kernel::build_all(builders) } {
            ctx.dispatch(&kernel?).bind("x", &short).groups(1).run()?;
        }
        Ok(())
    });
    let blame = |it: &Message| format!("{} in {}", it.kernel().unwrap(), it.location().unwrap());
    let mut blamed: Vec<_> = found.iter().map(blame).collect();
    blamed.dedup();
    assert_eq!(blamed, Vec::from_iter(names.iter().map(|name| format!("{name} in {name}.comp:7"))));
}
