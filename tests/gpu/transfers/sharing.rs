//! Buffers that change contexts or adapters.

use vkrun::{Context, ErrorKind::InvalidArgument, Result};

use super::{MIB, card, machines, noise, two_cards};
use crate::support::{
    assert_error, config, context, kernel,
    seam::{Detail, Family, Seam},
    with_context, with_runtime_on,
};

const INCREMENT: &str = "#version 450
layout(binding = 0) readonly buffer From { uint from[]; };
layout(binding = 1) writeonly buffer To { uint to[]; };
void main() { to[0] = from[0] + 1; }";

#[test]
fn buffers_move_and_are_copied_between_contexts_whose_work_is_not_yet_submitted() {
    for seam in machines() {
        with_runtime_on(&seam, config().queues(2), |runtime| {
            let a = &context(runtime)?;
            let (b, increment) = (&Context::with_adapter(a.adapter())?, kernel(a, INCREMENT));
            let mut x = a.zeros::<u32>(1)?;
            let (copy, back) = (b.zeros::<u32>(1)?, a.zeros::<u32>(1)?);
            for ctx in [a, b, a, b] {
                x.move_to(ctx)?;
                ctx.dispatch(&increment).bind("from", &x).bind("to", &x).groups(1).run()?;
            }
            x.move_to(a)?;
            copy.copy_from(&x)?;
            x.fill(0)?;
            back.copy_from(&copy)?;
            assert_eq!([back.to_vec()?, x.to_vec()?], [[4], [0]]);
            Ok(())
        });
    }
}

#[test]
fn a_frozen_buffer_serves_every_context_and_a_shared_one_can_be_written() {
    with_context(|a| {
        let (increment, mut weights, mut tally) =
            (kernel(a, INCREMENT), a.zeros::<u32>(1)?, a.zeros::<u32>(1)?);
        weights.fill(41)?;
        weights.freeze()?;
        let read_on_own_context = || -> Result<Vec<u32>> {
            let ctx = Context::with_adapter(a.adapter())?;
            let out = ctx.zeros::<u32>(1)?;
            ctx.dispatch(&increment).bind("from", &weights).bind("to", &out).groups(1).run()?;
            out.to_vec()
        };
        std::thread::scope(|scope| {
            for thread in [(); 4].map(|()| scope.spawn(read_on_own_context)) {
                assert_eq!(thread.join().unwrap().unwrap(), [42]);
            }
        });
        assert_error(weights.write(&[0]), InvalidArgument, &["frozen"]);
        assert_error(weights.fill(0), InvalidArgument, &["frozen"]);

        let b = Context::with_adapter(a.adapter())?;
        // SAFETY: `b` is waited for before `a` reads it.
        unsafe { tally.share() }?;
        b.dispatch(&increment).bind("from", &weights).bind("to", &tally).groups(1).run()?;
        b.wait()?;
        assert_eq!(tally.to_vec()?, [42]);
        Ok(())
    });
}

#[test]
fn copies_between_adapters_do_not_block_and_may_cross() {
    let seam = two_cards();
    let data = noise(MIB + 1, 5);
    with_runtime_on(&seam, config(), |runtime| {
        let [a, b] =
            ["0", "1"].map(|i| Context::with_adapter(&runtime.create_adapter(i).unwrap()).unwrap());
        let (mut source, there, back) =
            (a.upload(&data)?, b.zeros(data.len())?, a.zeros(data.len())?);
        let stall = seam.stall();
        source.slice(..1)?.fill(7)?;
        there.copy_from(&source)?;
        there.slice(1..2)?.fill(8)?;
        back.copy_from(&there)?;
        drop(stall);
        assert!(back.to_vec()? == [&[7, 8], &data[2..]].concat());
        assert_error(source.move_to(&b), InvalidArgument, &["another adapter", "copy_from"]);
        Ok(())
    });
}

#[test]
fn contexts_get_the_least_used_queue_and_give_it_back() {
    let seam = Seam::new().gpu(card(1, [Family::general(4)]));
    let queue_of = |ctx: &Context| {
        seam.record();
        ctx.zeros::<u32>(1).and_then(|_| ctx.wait()).unwrap();
        seam.calls().into_iter().find_map(|call| match call.detail {
            Detail::Submit { queue, .. } => Some(queue),
            _ => None,
        })
    };
    with_runtime_on(&seam, config().queues(3), |runtime| {
        let [a, b, c, d] = [(); 4].map(|()| context(runtime).unwrap());
        assert_eq!([&a, &b, &c, &d].map(queue_of), [0, 1, 2, 0].map(Some));
        drop(c);
        assert_eq!(queue_of(&context(runtime)?), Some(2));
        Ok(())
    });
}
