//! The checks that need no layer, and what becomes of messages.

use vkrun::{Collector, ErrorKind, MessageKind, Runtime, Validation};

use super::{X, XY, kernel, messages};
use crate::support::{self, assert_error, assert_no_messages};

#[test]
fn poison_shows_a_read_before_the_first_write() {
    let config = support::config().poison_uninit(true).check_non_finite(true);
    let found = messages(config, |ctx| {
        let copy = kernel(ctx, "copy.comp", XY, "y[i] = x[i];")?;
        // SAFETY: poison initialises them.
        let (x, odd) = unsafe { (ctx.uninit::<f32>(8)?, ctx.uninit::<u8>(5)?) };
        assert_eq!(odd.to_vec()?, [0xff; 5]);
        x.slice(..5)?.fill(1.0)?;
        ctx.dispatch(&copy).bind("x", &x).bind("y", &ctx.zeros::<f32>(8)?).groups(1).run()
    });
    assert_eq!(
        found[0].summary(),
        "the dispatch wrote NaN to element 5 of `y` (3 not finite in all); element 5 of its input \
         `x` is NaN too"
    );
}

#[test]
fn infinities_that_a_dispatch_leaves_alone_are_not_its_fault() {
    assert_no_messages(&messages(support::config().check_non_finite(true), |ctx| {
        let first = kernel(ctx, "first.comp", X, "if (i == 0) x[0] = 2.0;")?;
        let mask = ctx.upload(&[f32::NEG_INFINITY; 8])?;
        ctx.dispatch(&first).bind("x", &mask).groups(1).run()
    }));
}

#[test]
fn an_infinity_in_a_graph_is_found_without_the_layer() {
    let found =
        messages(support::config().validation(Validation::Off).check_non_finite(true), |ctx| {
            let square = kernel(ctx, "square.comp", X, "x[i] *= x[i];")?;
            let x = ctx.upload(&[1e10f32; 8])?;
            let (graph, ()) =
                ctx.capture(|ctx| ctx.dispatch(&square).bind("x", &x).groups(1).run())?;
            graph.replay()?;
            graph.replay()
        });
    assert!(found[0].summary().contains("wrote inf to element 0"), "{found:#?}");
}

#[test]
fn strict_mode_fails_one_call_and_the_context_goes_on() {
    let config = support::config().check_non_finite(true).strict(true);
    let found = messages(config, |ctx| {
        let square = kernel(ctx, "square.comp", X, "x[i] *= x[i];")?;
        let x = ctx.upload(&[1e30f32; 8])?;
        let outcome = ctx.dispatch(&square).bind("x", &x).groups(1).run();
        assert_error(outcome, ErrorKind::Validation, &["kernel `square`", "inf", file!()]);
        assert_eq!(x.to_vec()?, [f32::INFINITY; 8]);
        Ok(())
    });
    assert_eq!(found.len(), 1);
}

#[test]
fn an_ignored_id_reaches_no_sink() {
    let config =
        support::config().check_non_finite(true).strict(true).ignore_message("vkrun-non-*");
    assert_no_messages(&messages(config, |ctx| {
        let square = kernel(ctx, "square.comp", X, "x[i] *= x[i];")?;
        ctx.dispatch(&square).bind("x", &ctx.upload(&[1e30f32; 8])?).groups(1).run()
    }));
}

#[test]
fn running_out_of_memory_lists_the_live_buffers() {
    let config = support::config().list_live_buffers(true).memory_limit(4 << 20);
    assert_no_messages(&messages(config, |ctx| {
        let mut weights = ctx.zeros::<u8>(2 << 20)?.named("weights");
        weights.freeze()?;
        let _scratch = ctx.zeros::<u8>(1024)?;
        drop(ctx.zeros::<u8>(64)?.named("gone"));
        let listing = "live buffers: `weights` (2 MiB) and 1 unnamed (1 KiB)";
        assert_error(ctx.zeros::<u8>(3 << 20), ErrorKind::OutOfMemory, &[listing]);
        Ok(())
    }));
}

#[test]
fn buffers_that_outlive_their_runtime_are_listed() -> vkrun::Result<()> {
    let collector = Collector::new();
    let runtime = Runtime::new(support::config().list_live_buffers(true).collect(&collector))?;
    let cache = support::context(&runtime)?.zeros::<u8>(256)?.named("kv cache");
    drop(runtime);
    drop(cache);
    let [leak] = &collector.take()[..] else { panic!("not exactly one message") };
    assert_eq!((leak.kind(), leak.buffers()), (MessageKind::Leak, &["kv cache".to_owned()][..]));
    Ok(())
}
