//! Work that misses a capture, and bringing it in.

use std::{sync::Barrier, thread};

use vkrun::{Context, ErrorKind, Extent, Format, Message, MessageKind, Result, Severity};

use crate::support::{self, assert_error, kernel, seam::Seam, with_context};

const INCREMENT: &str = "#version 450
layout(binding = 0) buffer X { uint x[]; };
void main() { x[0]++; }";

/// The lines of this file that a program is warned of.
fn warned_lines(program: impl FnOnce(&Context) -> Result<()>) -> Vec<u32> {
    let line = |message: &Message| {
        assert_eq!((message.severity(), message.kind()), (Severity::Warning, MessageKind::Capture));
        assert!(message.summary().contains("redirect"), "{message}");
        let caller = message.caller().unwrap();
        assert_eq!(caller.file(), file!());
        caller.line()
    };
    let messages = support::messages_of(&Seam::profile(), support::config(), |runtime| {
        program(&support::context(runtime)?)
    });
    messages.iter().map(line).collect()
}

fn on_a_worker<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn a_dispatch_on_the_outer_context_is_reported_once_at_its_line() {
    let line = line!() + 4;
    let lines = warned_lines(|outer| {
        let (increment, x) = (kernel(outer, INCREMENT), outer.zeros::<u32>(1)?);
        let mut dispatch = outer.dispatch(&increment);
        let mut step = || dispatch.bind("x", &x).groups(1).run();
        let (graph, ()) = outer.capture(|_| (0..3).try_for_each(|_| step()))?;
        step()?;
        assert_eq!((graph.len(), x.to_vec()?), (0, vec![4]));
        Ok(())
    });
    assert_eq!(lines, [line]);
}

#[test]
fn every_transfer_on_a_worker_thread_is_reported() {
    let first = line!() + 8;
    let lines = warned_lines(|ctx| {
        let (x, pinned) = (ctx.zeros::<u32>(1 << 18)?, ctx.pinned::<u32>(1 << 18)?);
        let foreign = Context::with_adapter(ctx.adapter())?.zeros::<u32>(1 << 18)?;
        let image = ctx.image(Format::R32Uint, Extent::d2(512, 512))?;
        let (graph, ()) = ctx.capture(|_| {
            on_a_worker(|| {
                // One a line, since a line is reported once.
                x.fill(7)?;
                x.copy_from(&pinned)?;
                x.copy_from(&foreign)?;
                image.copy_from_buffer(&x)
            })
        })?;
        assert!(graph.is_empty());
        Ok(())
    });
    assert_eq!(lines, Vec::from_iter(first..first + 4));
}

#[test]
fn a_replay_on_a_worker_thread_is_reported() {
    let line = line!() + 4;
    let lines = warned_lines(|ctx| {
        let x = ctx.zeros::<u32>(1)?;
        let (inner, ()) = ctx.capture(|_| x.fill(7))?;
        let (outer, ()) = ctx.capture(|_| on_a_worker(|| inner.replay()))?;
        assert_eq!((outer.len(), x.to_vec()?), (0, vec![7]));
        Ok(())
    });
    assert_eq!(lines, [line]);
}

#[test]
fn another_threads_work_is_reported_if_it_conflicts_with_the_graph() {
    let line = line!() + 4;
    let lines = warned_lines(|ctx| {
        let (x, y) = on_a_worker(|| (ctx.zeros::<u32>(1).unwrap(), ctx.zeros::<u32>(1).unwrap()));
        ctx.capture(|_| {
            on_a_worker(|| x.fill(7))?;
            y.copy_from(&x)
        })?;
        Ok(())
    });
    assert_eq!(lines, [line]);
}

#[test]
fn threads_that_share_a_context_may_work_beside_a_capture_and_new_buffers_are_no_mistake() {
    with_context(|ctx| {
        let (weights, turn) = (ctx.upload(&[5u32])?, Barrier::new(2));
        thread::scope(|scope| {
            let other = scope.spawn(|| {
                turn.wait();
                let copied = ctx.zeros::<u32>(1).and_then(|own| own.copy_from(&weights));
                turn.wait();
                copied
            });
            ctx.capture(|lent| {
                turn.wait();
                turn.wait();
                ctx.zeros::<u32>(1)?.copy_from(&ctx.upload(&[1])?)?;
                lent.image(Format::R32Uint, Extent::d1(1))?.copy_from_buffer(&weights)
            })?;
            other.join().unwrap()
        })
    });
}

#[test]
fn redirect_brings_every_handle_and_a_worker_thread_into_the_capture() {
    with_context(|outer| {
        let (increment, x) = (kernel(outer, INCREMENT), outer.zeros::<u32>(1)?);
        let sibling = Context::with_adapter(outer.adapter())?;
        let back_end = || {
            let y = outer.zeros::<u32>(1)?;
            y.copy_from(&x)?;
            outer.dispatch(&increment).bind("x", &y).groups(1).run_updatable()?;
            assert!(outer.is_capturing() && !sibling.is_capturing());
            assert_error(outer.wait(), ErrorKind::InvalidArgument, &["during a capture"]);
            x.copy_from(&y)
        };
        let (graph, ()) = outer.capture(|lent| {
            lent.redirect(|| outer.redirect(back_end))?;
            assert!(!outer.is_capturing());
            on_a_worker(|| lent.redirect(back_end))
        })?;
        assert_eq!((graph.len(), x.to_vec()?), (8, vec![0]));
        graph.replay()?;
        graph.replay()?;
        assert_eq!(outer.redirect(|| x.to_vec())?, [4]);
        Ok(())
    });
}
