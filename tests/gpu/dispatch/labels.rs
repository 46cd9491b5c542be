//! What a command tells those who observe it: its label, its line and the types of its operands.

use std::panic::Location;

use vkrun::{Context, Feature, Message, Result, ScalarType, SpanKind, bf16, f16};

use crate::support::{self, kernel, seam::Seam, with_context};

/// Stores a word, as a kernel does that packs its own numbers.
const STORE: &str = "#version 450
layout(binding = 0) writeonly buffer X { uint x[]; };
layout(push_constant) uniform P { uint word; };
void main() { x[0] = word; }";

fn non_finite_findings(program: impl FnOnce(&Context) -> Result<()>) -> Vec<Message> {
    let config = support::config().check_non_finite(true);
    support::messages_of(&Seam::profile(), config, |runtime| program(&support::context(runtime)?))
}

#[test]
fn a_label_and_a_caller_show_in_a_profile_also_from_an_updated_graph() {
    with_context(|ctx| {
        let (store, x, line) = (kernel(ctx, STORE), ctx.zeros::<u32>(1)?, Location::caller());
        let (mut graph, node) = ctx.capture(|ctx| {
            let label = format!("store {:?}", [2, 3]);
            let mut dispatch = ctx.dispatch(&store);
            dispatch.bind("x", &x).push("word", 1u32).groups(1);
            dispatch.label(&label).called_from(line).run_updatable()
        })?;
        graph.update(node, |dispatch| dispatch.push("word", 2u32))?;

        ctx.start_profile()?;
        graph.replay()?;
        ctx.dispatch(&store).bind("x", &x).push("word", 3u32).groups(1).label(&"eager").run()?;
        x.fill(0)?;
        let fill_line = line!() - 1;
        let profile = ctx.finish_profile()?;
        let spans: Vec<_> = profile.spans().iter().filter(|it| it.kind != SpanKind::Host).collect();
        assert!(spans.iter().map(|span| &span.name).eq(["store [2, 3]", "eager", "fill"]));
        assert_eq!(spans[0].caller, Some(line));
        assert_eq!(spans[2].caller.map(|it| (it.file(), it.line())), Some((file!(), fill_line)));
        assert_eq!(profile.kernels().len(), 2);
        Ok(())
    });
}

#[test]
fn the_check_for_nans_reads_a_buffer_as_the_type_that_it_was_bound_as() {
    let halves = |bits: u16| u32::from(bits) << 16;
    for (ty, word, finding) in [
        (ScalarType::F32, f32::INFINITY.to_bits(), Some("inf to element 0")),
        (ScalarType::F16, halves(f16::NAN.to_bits()), Some("NaN to element 1")),
        (ScalarType::Bf16, halves(bf16::NEG_INFINITY.to_bits()), Some("-inf to element 1")),
        (ScalarType::Bf16, halves(f16::INFINITY.to_bits()), None),
        (ScalarType::U32, u32::MAX, None),
    ] {
        let found = non_finite_findings(|ctx| {
            let (store, x) = (kernel(ctx, STORE), ctx.zeros::<u8>(4)?);
            ctx.dispatch(&store)
                .bind_as("x", &x, ty)
                .push("word", word)
                .groups(1)
                .label(&"op")
                .run()
        });
        assert_eq!(found.len(), usize::from(finding.is_some()), "{ty}: {found:#?}");
        if let Some(finding) = finding {
            assert!(found[0].summary().contains(finding), "{}", found[0]);
            assert_eq!(found[0].kernel(), Some("op"));
        }
    }
}

#[test]
fn an_infinity_left_in_recycled_memory_hides_no_new_one() {
    let found = non_finite_findings(|ctx| {
        drop(ctx.upload(&[f32::INFINITY])?);
        ctx.wait()?;
        // SAFETY: the dispatch writes the one element.
        let (store, x) = (kernel(ctx, STORE), unsafe { ctx.uninit::<f32>(1)? });
        let word = f32::INFINITY.to_bits();
        ctx.dispatch(&store).bind_as("x", &x, ScalarType::F32).push("word", word).groups(1).run()
    });
    assert_eq!(found.len(), 1);
}

#[test]
fn the_check_for_nans_covers_buffers_that_are_reached_by_address() {
    const SQUARE: &str = "#version 450
    #extension GL_EXT_buffer_reference : require
    layout(buffer_reference) buffer Floats { float v[]; };
    layout(push_constant) uniform P { Floats x; };
    void main() { x.v[1] *= x.v[1]; }";
    let mut has_addresses = true;
    let found = non_finite_findings(|ctx| {
        has_addresses = ctx.physical_device().has(Feature::BufferDeviceAddress);
        if !has_addresses {
            return Ok(());
        }
        let (square, x) = (kernel(ctx, SQUARE), ctx.upload(&[1e30f32; 2])?.named("weights"));
        // SAFETY: the kernel reaches only `x`.
        unsafe { ctx.dispatch(&square).push("x", x.device_address()?).writes(&x).groups(1).run() }
    });
    if !has_addresses {
        return support::skip("the device lacks bufferDeviceAddress");
    }
    assert!(found[0].summary().contains("inf to element 1 of `weights`"), "{}", found[0]);
}
