//! The sanitizer as a program meets it: in graphs, on threads, and beside other features.

use std::{sync::Barrier, thread};

use vkrun::{
    Context, ErrorKind, Feature, Message, MessageKind, Result, Runtime, RuntimeConfig,
    SanitizerMode, SanitizerModes, Severity, ValidationMode, ValidationModes, testing,
};

use crate::{
    config, messages, messages_on,
    support::{
        self, assert_error, assert_no_messages, has_or_skip, kernel,
        seam::{Gpu, Seam},
        skip,
    },
};

/// Line 5 writes one element for each invocation.
const NUMBER: &str = "#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Y { uint y[]; };
void main() {
    y[gl_GlobalInvocationID.x] = gl_GlobalInvocationID.x + 1;
}";

/// Line 6 reads `x`.
const COPY: &str = "#version 450
layout(local_size_x = 8) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
void main() {
    y[gl_GlobalInvocationID.x] = x[gl_GlobalInvocationID.x];
}";

fn unset(ctx: &Context, len: usize) -> Result<vkrun::Buffer<u32>> {
    // SAFETY: any bits are a `u32`, and no kernel here takes an index from a buffer.
    unsafe { ctx.uninit(len) }
}

#[track_caller]
fn only(messages: Vec<Message>) -> Message {
    assert_eq!(messages.len(), 1, "{messages:#?}");
    messages.into_iter().next().unwrap()
}

fn summaries(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(Message::summary).collect()
}

#[test]
fn a_finding_says_where_and_the_access_is_not_carried_out() {
    let line = line!() + 4;
    let message = only(messages(|ctx| {
        let (number, all) = (kernel(ctx, NUMBER), ctx.zeros::<u32>(16)?.named("counts"));
        let _region = ctx.region("layer 3");
        ctx.dispatch(&number).bind("y", &all.slice(..15)?).groups(2).run()?;
        assert_eq!(all.to_vec()?[13..], [14, 15, 0]);
        Ok(())
    }));
    assert_eq!(
        (message.id(), message.severity(), message.kind()),
        ("vkrun-memory", Severity::Error, MessageKind::Shader)
    );
    assert_eq!(message.summary(), "write out of bounds: index 15 of `y`, which has 15 elements");
    assert_eq!((message.location().unwrap().line(), message.invocation()), (5, Some([15, 0, 0])));
    assert!(message.source_text().unwrap().contains("y[gl_GlobalInvocationID.x]"));
    assert_eq!(message.note(), Some("in invocation (7, 0, 0) of group (1, 0, 0)"));
    assert_eq!(message.binding().unwrap().to_string(), "`y` (0.0), 60 bytes of `counts`");
    assert_eq!(
        (message.kernel(), message.regions()),
        (Some("shader"), &["layer 3".to_owned()][..])
    );
    assert_eq!(message.caller().map(|it| (it.file(), it.line())), Some((file!(), line)));
}

#[test]
fn a_million_bad_invocations_are_one_message() {
    let message = only(messages(|ctx| {
        ctx.dispatch(&kernel(ctx, NUMBER)).bind("y", &ctx.zeros::<u32>(0)?).groups([500, 250]).run()
    }));
    assert!(message.note().unwrap().ends_with(", and 1000000 times in all"), "{message:?}");
}

#[test]
fn each_replay_of_a_graph_is_checked_with_its_current_arguments() {
    let found = messages(|ctx| {
        let (number, copy, y) = (kernel(ctx, NUMBER), kernel(ctx, COPY), ctx.zeros::<u32>(8)?);
        let (mut graph, node) = ctx.capture(|ctx| {
            let temporary = unset(ctx, 8)?;
            ctx.dispatch(&number).bind("y", &temporary).groups(1).run()?;
            ctx.dispatch(&copy).bind("x", &temporary).bind("y", &y).groups(1).run_updatable()
        })?;
        graph.replay()?;
        assert_eq!(y.to_vec()?, [1, 2, 3, 4, 5, 6, 7, 8]);
        let short = y.slice(..7)?;
        graph.update(node, |dispatch| dispatch.bind("y", &short))?;
        graph.replay().and_then(|()| graph.replay())
    });
    assert_eq!(summaries(&found), ["write out of bounds: index 7 of `y`, which has 7 elements"; 2]);
}

#[test]
fn in_strict_mode_the_call_that_is_at_fault_fails_and_no_other() {
    support::messages_of(&Seam::profile(), config().strict(true), |runtime| {
        let start = Barrier::new(2);
        let work = |len: usize| -> Result<_> {
            let ctx = support::context(runtime)?;
            let (number, y, last) =
                (kernel(&ctx, NUMBER), ctx.zeros::<u32>(len)?, ctx.zeros::<u32>(1)?);
            let (graph, ()) = ctx.capture(|ctx| {
                ctx.dispatch(&number).bind("y", &y).groups(1).run().and_then(|()| last.fill(9))
            })?;
            start.wait();
            let eager = (0..50)
                .filter(|_| ctx.dispatch(&number).bind("y", &y).groups(1).run().is_err())
                .count();
            let replayed = graph.replay().map_err(|error| error.kind());
            Ok((eager, replayed, last.to_vec()?))
        };
        let (sound, broken) = thread::scope(|scope| {
            let (sound, broken) = (scope.spawn(|| work(8)), work(7));
            (sound.join().unwrap(), broken)
        });
        assert_eq!(sound?, (0, Ok(()), vec![9]));
        assert_eq!(broken?, (50, Err(ErrorKind::Validation), vec![9]));
        Ok(())
    });
}

#[test]
fn unset_bytes_are_followed_through_writes_fills_and_copies() {
    let found = messages(|ctx| {
        let (copy, x, y) =
            (kernel(ctx, COPY), unset(ctx, 40)?, ctx.zeros::<u32>(40)?.named("copy"));
        x.slice(..8)?.write(&[1; 8])?;
        x.slice(8..16)?.fill(2)?;
        x.slice(16..31)?.copy_from(&y.slice(..15)?)?;
        x.slice(..31)?.to_vec()?;
        y.copy_from(&x)?;
        y.read_async()?.wait()?;
        let out = unset(ctx, 32)?;
        ctx.dispatch(&copy).bind("x", &y).bind("y", &out).threads(32).run()?;
        out.to_vec()?;
        // Memory that comes back from the cache has no history.
        drop((x, y));
        ctx.upload(&[0u32; 40])?.to_vec().map(drop)
    });
    let expected = [
        "element 31 of `copy` is read back, but was never written (9 of 40 were not)",
        "`x[31]` is read before anything has written it",
    ];
    assert_eq!(summaries(&found), expected);
    assert_eq!(found[0].caller().unwrap().file(), file!());
}

#[test]
fn a_slice_of_an_unset_buffer_has_its_own_part_of_the_bitmap() {
    let found = messages(|ctx| {
        let start =
            ctx.physical_device().limits().min_storage_buffer_offset_alignment.max(4) as usize / 4
                * 3;
        let all = unset(ctx, start + 9)?;
        ctx.dispatch(&kernel(ctx, NUMBER)).bind("y", &all.slice(start..)?).groups(1).run()?;
        all.slice(start - 1..)?.to_vec().map(drop)
    });
    assert!(only(found).summary().ends_with("(2 of 10 were not)"));
}

#[test]
fn a_write_to_what_was_declared_read_only_is_refused() {
    let found = messages(|ctx| {
        let y = ctx.zeros::<u32>(8)?;
        // SAFETY: the promise is broken on purpose, and the sanitizer keeps it.
        let number =
            unsafe { ctx.adapter().kernel(&support::shader(NUMBER)?).read_only("y").build() }?;
        ctx.dispatch(&number).bind("y", &y).groups(1).run()?;
        let poke = "#version 450
            #extension GL_EXT_buffer_reference : require
            layout(buffer_reference) buffer Word { uint value; };
            layout(push_constant) uniform P { Word word; };
            void main() { word.value = 1; }";
        let (poke, others) =
            (kernel(ctx, poke), Vec::from_iter((0..6).map(|_| ctx.zeros::<u32>(1).unwrap())));
        let mut dispatch = ctx.dispatch(&poke);
        // SAFETY: as above. The others make the search for the buffer a long one.
        unsafe { others.iter().fold(&mut dispatch, |it, other| it.writes(other)).reads(&y) };
        dispatch.push("word", y.device_address()?).groups(1).run()?;
        assert_eq!(y.to_vec()?, [0; 8]);
        Ok(())
    });
    assert_eq!(found.len(), 2, "{found:#?}");
    assert!(
        found.iter().all(|it| it.id() == "vkrun-memory" && it.summary().ends_with("read-only")),
        "{found:#?}"
    );
}

#[test]
fn an_indirect_grid_is_checked_in_full() {
    let message = only(messages(|ctx| {
        let (number, y, grid) =
            (kernel(ctx, NUMBER), ctx.zeros::<u32>(24)?, ctx.upload(&[3u32, 2, 1])?);
        // SAFETY: the grid is small.
        unsafe { ctx.dispatch(&number).bind("y", &y).indirect(&grid).run() }
    }));
    let rows = [&message, message.other_access().unwrap()].map(|it| it.invocation().unwrap()[1]);
    assert_eq!(
        (message.id(), message.severity(), rows[0] + rows[1]),
        ("vkrun-race", Severity::Warning, 1)
    );
}

#[test]
fn data_that_is_handed_between_workgroups_is_not_judged_and_that_is_said_once() {
    let last_group_adds = |qualifier: &str| {
        format!(
            "#version 450
            layout(binding = 0) {qualifier} buffer Parts {{ uint done; uint total; uint parts[]; }};
            void main() {{
                parts[gl_WorkGroupID.x] = 1;
                memoryBarrierBuffer();
                if (atomicAdd(done, 1) < gl_NumWorkGroups.x - 1) return;
                memoryBarrierBuffer();
                for (uint i = 0; i < gl_NumWorkGroups.x; i++) total += parts[i];
            }}"
        )
    };
    let found = |qualifier| {
        messages(|ctx| {
            let sum = kernel(ctx, &last_group_adds(qualifier));
            (0..2)
                .try_for_each(|_| ctx.dispatch(&sum).bind(0, &ctx.zeros::<u32>(6)?).groups(4).run())
        })
    };
    let message = only(found("coherent"));
    assert_eq!((message.id(), message.severity()), ("vkrun-not-checked", Severity::Warning));
    assert!(message.summary().starts_with("not judged whether `parts["), "{message}");
    assert_eq!(Vec::from_iter(found("").iter().map(Message::id)), ["vkrun-race"; 2]);
}

#[test]
fn a_shortage_of_shadow_memory_is_named_and_the_rest_is_still_checked() {
    let racy = NUMBER.replace("y[gl_GlobalInvocationID.x]", "y[max(gl_GlobalInvocationID.x, 1)]");
    let small_bindings =
        Seam::new().gpu(Gpu::profile().limits(|limits| limits.max_storage_buffer_range = 1 << 20));
    for (seam, config) in
        [(small_bindings, config()), (Seam::profile(), config().memory_limit(3 << 19))]
    {
        let found = messages_on(&seam, config, |ctx| {
            ctx.dispatch(&kernel(ctx, &racy))
                .bind("y", &ctx.zeros::<u32>(1 << 18)?)
                .threads(1 << 18)
                .run()
        });
        assert_eq!(
            Vec::from_iter(found.iter().map(Message::id)),
            ["vkrun-race", "vkrun-not-checked"]
        );
        assert!(
            found[1].summary().starts_with("races in `y` are found only in its first"),
            "{found:#?}"
        );
    }
}

#[test]
fn a_kernel_with_no_descriptor_to_spare_runs_unchecked_and_says_so() {
    let seam = Seam::new()
        .gpu(Gpu::profile().limits(|limits| limits.max_per_stage_descriptor_storage_buffers = 1));
    let message = only(messages_on(&seam, config(), |ctx| {
        let y = unset(ctx, 8)?;
        ctx.dispatch(&kernel(ctx, NUMBER)).bind("y", &y).groups(1).run()?;
        assert_eq!(y.to_vec()?[7], 8);
        Ok(())
    }));
    assert_eq!(message.id(), "vkrun-not-checked");
    assert!(message.summary().contains("maxPerStageDescriptorStorageBuffers"), "{message}");
}

#[test]
fn addresses_of_bytes_are_not_checked_without_64_bit_integers() {
    let poke = "#version 450
        #extension GL_EXT_buffer_reference : require
        #extension GL_EXT_shader_8bit_storage : require
        layout(buffer_reference, buffer_reference_align = 1) buffer Byte { uint8_t value; };
        layout(push_constant) uniform P { Byte byte; };
        void main() { byte.value = uint8_t(gl_LocalInvocationIndex); }";
    let mut has_bytes = false;
    let found = messages_on(&crate::without_wide_atomics(), config(), |ctx| {
        has_bytes = has_or_skip(ctx.physical_device(), Feature::StorageBuffer8BitAccess);
        if has_bytes {
            kernel(ctx, poke);
        }
        Ok(())
    });
    assert!(
        !has_bytes || only(found).summary().ends_with("64-bit integers, which the device lacks")
    );
}

#[test]
fn more_barriers_than_a_key_can_count_are_no_false_alarm() {
    let passing = "#version 450
        layout(local_size_x = 2) in;
        layout(binding = 0) buffer Y { uint y[]; };
        void main() {
            for (uint turn = 0; turn < 3000; turn++) {
                if (gl_WorkGroupID != uvec3(0)) break;
                if (gl_LocalInvocationID.x == turn % 2) y[0]++;
                barrier();
            }
        }";
    let run = |seam| {
        messages_on(&seam, config(), |ctx| {
            let y = ctx.zeros::<u32>(1)?;
            ctx.dispatch(&kernel(ctx, passing)).bind("y", &y).groups([1 << 15, 16]).run()?;
            assert_eq!(y.to_vec()?, [3000]);
            Ok(())
        })
    };
    let found = run(crate::without_wide_atomics());
    assert!(
        !found.is_empty() && found.iter().all(|it| it.id() == "vkrun-not-checked"),
        "{found:#?}"
    );
    assert!(found[0].summary().ends_with("more barriers than the check can count"), "{found:#?}");
}

#[test]
fn with_the_layers_own_checks_each_bug_is_reported_once() {
    let buggy = "#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer Y { uint y[]; };
        shared uint last;
        void main() {
            last = gl_LocalInvocationIndex;
            y[gl_LocalInvocationIndex] = last / (gl_LocalInvocationIndex % 7);
        }";
    let config = config().validation_modes(ValidationModes::STANDARD.with(ValidationMode::Gpu));
    let found = messages_on(&Seam::profile(), config, |ctx| {
        ctx.dispatch(&kernel(ctx, buggy)).bind("y", &ctx.zeros::<u32>(7)?).groups(1).run()
    });
    let mut ids = Vec::from_iter(found.iter().map(Message::id));
    ids.sort_unstable();
    ids.dedup_by(|a, b| a == b && *a == "vkrun-race");
    assert_eq!(ids, ["vkrun-math", "vkrun-memory", "vkrun-race"], "{found:#?}");
}

#[test]
fn a_mode_that_is_off_reports_nothing() {
    let buggy = "#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer Y { uint y[]; };
        shared uint cell, never;
        void main() {
            uint l = gl_LocalInvocationIndex;
            cell = l;
            y[l] = never + (1u << 8 * l) + uint(1 / float(l) > 2) + cell;
        }";
    use SanitizerMode::*;
    for mode in [Memory, Race, Init, Sync, Math, Loop, Nan] {
        let found = messages_on(&Seam::profile(), support::config().sanitize(mode), |ctx| {
            let y = ctx.zeros::<u32>(if mode == Memory { 7 } else { 8 })?;
            ctx.dispatch(&kernel(ctx, buggy)).bind("y", &y).groups(1).run()
        });
        assert_eq!(found.is_empty(), matches!(mode, Sync | Loop), "{mode}: {found:#?}");
        assert!(found.iter().all(|it| it.id() == format!("vkrun-{mode}")), "{mode}: {found:#?}");
    }
}

#[test]
fn cooperative_matrices_are_checked_as_blocks() {
    let run = |ctx: &Context, stride: u32, spare: usize, barrier: &str| {
        let device = ctx.physical_device();
        let is_half = |it: &&vkrun::CooperativeMatrix| {
            it.c == vkrun::ScalarType::F16 && it.scope == vkrun::MatrixScope::Subgroup
        };
        let Some(shape) = device.cooperative_matrices().iter().find(is_half) else {
            skip("the device has no cooperative matrices of f16");
            return Ok(false);
        };
        let (m, n, width) = (shape.m, shape.n, device.subgroups().size);
        let source = format!(
            "#version 450
            #extension GL_KHR_cooperative_matrix : require
            #extension GL_KHR_memory_scope_semantics : require
            #extension GL_KHR_shader_subgroup_basic : require
            #extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
            layout(local_size_x = {width}) in;
            layout(binding = 0) buffer Y {{ float16_t y[]; }};
            shared float16_t tile[{m} * {n}];
            void main() {{
                coopmat<float16_t, gl_ScopeSubgroup, {m}, {n}, gl_MatrixUseAccumulator> c;
                coopMatLoad(c, y, 0, {stride} * {n}, gl_CooperativeMatrixLayoutRowMajor);
                coopMatStore(c + c, tile, 0, {n}, gl_CooperativeMatrixLayoutRowMajor);
                {barrier};
                y[gl_LocalInvocationIndex] = tile[gl_LocalInvocationIndex];
            }}"
        );
        let y =
            ctx.upload(&vec![vkrun::f16::ONE; ((m - 1) * stride * n + n) as usize - 1 + spare])?;
        ctx.dispatch(&kernel(ctx, &source)).bind("y", &y).groups(1).run()?;
        assert!(spare == 0 || barrier.is_empty() || y.to_vec()?[0].to_f32() == 2.0);
        Ok(true)
    };
    let mut is_supported = false;
    assert_no_messages(&messages(|ctx| {
        run(ctx, 2, 1, "subgroupBarrier()").map(|ran| is_supported = ran)
    }));
    if is_supported {
        let overrun = only(messages(|ctx| run(ctx, 2, 0, "barrier()").map(drop)));
        assert!(
            overrun.summary().starts_with("read out of bounds: the cooperative matrix at `y[0]`"),
            "{overrun}"
        );
        let races = messages(|ctx| run(ctx, 1, 1, "").map(drop));
        assert!(
            races.iter().any(|it| it.id() == "vkrun-race" && it.summary().contains("`tile[")),
            "{races:#?}"
        );
    }
}

#[test]
fn an_endless_loop_is_ended_under_the_default_budget() {
    let endless = NUMBER.replace("    y[gl", "    while (y[0] != 7) y[1 + gl");
    if crate::is_software() {
        let message =
            only(messages_on(&Seam::profile(), config().sanitize(SanitizerMode::Loop), |ctx| {
                ctx.dispatch(&kernel(ctx, &endless))
                    .bind("y", &ctx.zeros::<u32>(1 << 15)?)
                    .groups(2000)
                    .run()
            }));
        assert_eq!((message.id(), message.location().unwrap().line()), ("vkrun-loop", 5));
    }
}

#[test]
fn doubles_and_halves_are_checked_for_nans_and_ranges() {
    let source = "#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(binding = 0) buffer Y { double y[]; };
        void main() {
            y[1] = double(int64_t(y[0]));
            y[2] = y[0] * y[0] * y[0];
            y[3] = double(1.0hf / float16_t(y[3]));
        }";
    let run = |first: f64, last: f64| {
        let mut is_supported = false;
        let found =
            messages_on(&Seam::profile(), support::config().sanitize(SanitizerModes::ALL), |ctx| {
                let features =
                    [Feature::ShaderFloat64, Feature::ShaderFloat16, Feature::ShaderInt64];
                if features.into_iter().all(|feature| has_or_skip(ctx.physical_device(), feature)) {
                    is_supported = true;
                    ctx.dispatch(&kernel(ctx, source))
                        .bind("y", &ctx.upload(&[first, 0.0, 0.0, last])?)
                        .groups(1)
                        .run()?;
                }
                Ok(())
            });
        is_supported.then(|| Vec::from_iter(found.iter().map(|it| it.location().unwrap().line())))
    };
    for (first, last, lines) in
        [(-(2f64.powi(63)), 65504.0, &[][..]), (2f64.powi(63), 1.0, &[5]), (1e103, 0.0, &[5, 6, 7])]
    {
        assert!(run(first, last).is_none_or(|found| found == lines), "{first}");
    }
}

#[test]
fn the_testing_helper_panics_on_a_finding_and_needs_no_layer() {
    let number = |len| {
        move |ctx: &Context| {
            assert!(ctx.adapter().validation_modes().is_empty());
            let number = kernel(ctx, NUMBER);
            ctx.dispatch(&number).bind("y", &ctx.zeros::<u32>(len)?).groups(1).run()
        }
    };
    testing::sanitized(number(8));
    let panic = std::panic::catch_unwind(|| testing::sanitized(number(7))).unwrap_err();
    assert!(
        panic
            .downcast_ref::<String>()
            .unwrap()
            .contains("shader:5: kernel `shader`: write out of bounds")
    );
}

#[test]
fn modes_parse_from_their_names() {
    assert_eq!(
        "on".parse::<SanitizerModes>().unwrap().to_string(),
        "memory,race,init,sync,math,loop"
    );
    assert_eq!(" NaN, race".parse::<SanitizerModes>().unwrap().to_string(), "race,nan");
    assert_eq!("all".parse::<SanitizerModes>().unwrap(), SanitizerModes::ALL);
    assert_error(
        "races".parse::<SanitizerModes>(),
        ErrorKind::InvalidArgument,
        &["`races`", "loop and nan"],
    );
    let off = Runtime::new(RuntimeConfig::new().sanitize(SanitizerModes::NONE)).unwrap();
    assert!(off.sanitizer_modes().is_empty());
}
