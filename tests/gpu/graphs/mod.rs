//! Capturing, replaying and updating graphs.

mod captures;
mod growth;

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, TestRunner},
};
use vkrun::{
    Buffer, Context, Dispatch, ErrorKind::InvalidArgument, Extent, Format, Kernel, Result,
};

use crate::support::{
    assert_error, config, context, kernel, messages_of, seam::Seam, with_context, with_context_on,
};

/// The elements between bindable offsets, on any device.
const ROW: usize = 64;

/// `to = 3 * to + from + k`, so that every reordering shows.
const MIX: &str = "#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer From { uint from[]; };
layout(binding = 1) buffer To { uint to[]; };
layout(push_constant) uniform Push { uint k; };
void main() { uint i = gl_GlobalInvocationID.x; \
    if (i < to.length()) to[i] = 3 * to[i] + from[i] + k; }";

fn mix<'a>(
    ctx: &'a Context,
    kernel: &'a Kernel,
    from: &'a Buffer<u32>,
    to: &'a Buffer<u32>,
    k: u32,
) -> Dispatch<'a> {
    let mut dispatch = ctx.dispatch(kernel);
    dispatch.bind("from", from).bind("to", to).push("k", k).threads(to.len());
    dispatch
}

/// The kernel, once it has been measured: until then a replay records it afresh.
fn measured(ctx: &Context) -> Result<Kernel> {
    let (kernel, x) = (kernel(ctx, MIX), ctx.zeros(1)?);
    mix(ctx, &kernel, &x, &x, 0).run()?;
    ctx.wait().map(|()| kernel)
}

/// Makes every batch look instant, so that no test depends on the machine's speed.
fn fast_gpu() -> Seam {
    let seam = Seam::profile();
    seam.rewrite_timestamps(|_| 0);
    seam
}

#[test]
fn replays_record_nothing_and_mix_with_eager_work() {
    let seam = fast_gpu();
    with_context_on(&seam, |ctx| {
        let (kernel, input) = (measured(ctx)?, ctx.zeros::<u32>(1)?);
        let (graph, output) = ctx.capture(|ctx| {
            let output = ctx.zeros(1)?;
            mix(ctx, &kernel, &input, &output, 1).run().map(|()| output)
        })?;
        drop(kernel);
        assert_eq!((graph.len(), output.to_vec()?), (2, vec![0]));

        let (recorded, results) = (seam.count("vkCmdDispatch"), ctx.zeros::<u32>(3)?);
        for i in 0..3 {
            input.write(&[10 * i as u32])?;
            graph.replay()?;
            results.slice(i..=i)?.copy_from(&output)?;
            ctx.flush()?;
        }
        drop((graph, input, output));
        assert_eq!(results.to_vec()?, [1, 11, 21]);
        assert_eq!(seam.count("vkCmdDispatch"), recorded);
        Ok(())
    });
}

#[test]
fn independent_chains_share_their_barriers_and_a_long_graph_is_split() {
    let seam = fast_gpu();
    with_context_on(&seam, |ctx| {
        let (kernel, zero, arena) = (measured(ctx)?, ctx.zeros(1)?, ctx.zeros::<u32>(8 * ROW)?);
        let chains: Vec<_> = (0..8).map(|i| arena.slice(i * ROW..=i * ROW).unwrap()).collect();
        let barriers = seam.count("vkCmdPipelineBarrier");
        let (graph, ()) = ctx.capture(|ctx| {
            let mut steps = chains.iter().flat_map(|chain| (0..300).map(move |k| (chain, k)));
            steps.try_for_each(|(chain, k)| mix(ctx, &kernel, &zero, chain, k).run())
        })?;
        assert_eq!(seam.count("vkCmdPipelineBarrier") - barriers, 300);
        // The first of those only separates the graph from earlier work.
        assert_eq!(graph.barrier_count(), 299);

        let submits = seam.count("vkQueueSubmit");
        graph.replay()?;
        assert_eq!(seam.count("vkQueueSubmit") - submits, 1);
        let expected = (0..300).fold(0u32, |x, k| x.wrapping_mul(3).wrapping_add(k));
        assert!(chains.iter().all(|chain| chain.to_vec().unwrap() == [expected]));
        Ok(())
    });
}

#[test]
fn a_heavy_graph_goes_out_in_short_batches() {
    let (seam, mut now) = (Seam::profile(), 0);
    seam.rewrite_timestamps(move |_| {
        now += 1 << 30;
        now
    });
    with_context_on(&seam, |ctx| {
        let (kernel, x) = (measured(ctx)?, ctx.zeros(1)?);
        let (graph, ()) =
            ctx.capture(|ctx| (0..5).try_for_each(|_| mix(ctx, &kernel, &x, &x, 1).run()))?;
        ctx.wait()?;
        let submits = seam.count("vkQueueSubmit");
        graph.replay()?;
        ctx.wait()?;
        assert_eq!(seam.count("vkQueueSubmit") - submits, 5);
        assert_eq!(x.to_vec()?, [341]);
        Ok(())
    });
}

#[test]
fn temporaries_share_memory_even_when_zeroed() {
    const LEN: usize = 1 << 16;
    with_context_on(&fast_gpu(), |ctx| {
        let (kernel, input) = (measured(ctx)?, ctx.upload(&vec![5u32; LEN])?);
        let before = ctx.adapter().memory_stats().live_bytes;
        let (graph, output) = ctx.capture(|ctx| {
            (0..50).try_fold(input.clone(), |last, _| {
                let next = ctx.zeros(LEN)?;
                mix(ctx, &kernel, &last, &next, 1).run().map(|()| next)
            })
        })?;
        // The output, and three temporaries: one read, one written, and one being zeroed.
        assert_eq!(ctx.adapter().memory_stats().peak_bytes - before, 4 * input.size_bytes());
        graph.replay()?;
        graph.replay()?;
        assert!(output.to_vec()? == vec![55; LEN]);
        Ok(())
    });
}

#[test]
fn an_update_records_little_and_leaves_pending_replays_alone() {
    let seam = fast_gpu();
    with_context_on(&seam, |ctx| {
        let (kernel, ones, rows) =
            (measured(ctx)?, ctx.upload(&[1u32; 2 * ROW])?, ctx.zeros::<u32>(6 * ROW)?);
        let (other, row) = (ctx.zeros(1)?, |i| rows.slice(i * ROW..(i + 2) * ROW).unwrap());
        let (mut graph, node) = ctx.capture(|ctx| {
            (0..100).try_for_each(|_| mix(ctx, &kernel, &ones, &other, 0).run())?;
            mix(ctx, &kernel, &ones, &row(0), 10).groups(1).run_updatable()
        })?;
        let recorded = seam.count("vkCmdDispatch");
        graph.replay()?;
        let (second, third) = (row(2), row(4));
        graph.update(node, |dispatch| dispatch.bind("to", &second).push("k", 20))?;
        graph.replay()?;
        graph.update(node, |dispatch| dispatch.bind("to", &third).groups(2))?;
        let bad = graph.update(node, |dispatch| dispatch.push("k", 99).push("q", 1));
        assert_error(bad, InvalidArgument, &["`q`"]);
        graph.replay()?;
        assert!(seam.count("vkCmdDispatch") - recorded <= 2 * 16);
        assert_eq!(rows.to_vec()?, [11, 0, 21, 0, 21, 21].map(|value| [value; ROW]).concat());
        Ok(())
    });
}

#[test]
fn an_update_that_adds_a_dependency_reschedules_and_lets_go_of_the_old_buffer() {
    with_context_on(&fast_gpu(), |ctx| {
        let kernel = measured(ctx)?;
        let [mut old, a, b] = [0u32; 3].map(|value| ctx.upload(&[value]).unwrap());
        let (mut graph, node) = ctx.capture(|ctx| {
            (0..2).try_for_each(|_| mix(ctx, &kernel, &a, &a, 1).run())?;
            mix(ctx, &kernel, &old, &b, 0).run_updatable()
        })?;
        assert_error(old.freeze(), InvalidArgument, &["graph"]);
        graph.update(node, |dispatch| dispatch.bind("from", &a))?;
        old.freeze()?;
        graph.replay()?;
        assert_eq!(b.to_vec()?, [5]);
        let (mut another, ()) = ctx.capture(|_| Ok(()))?;
        assert_error(another.update(node, |same| same), InvalidArgument, &["another graph"]);
        another.replay()
    });
}

#[test]
fn the_host_cannot_read_write_or_wait_in_a_capture_but_other_handles_stay_eager() {
    let messages = messages_of(&Seam::profile(), config(), |runtime| {
        let eager = &context(runtime)?;
        let (kernel, x, y) = (kernel(eager, MIX), eager.upload(&[1u32])?, eager.zeros(1)?);
        let image = eager.image(Format::R32Uint, Extent::d1(1))?;
        let (graph, lent) = eager.capture(|ctx| {
            let refused = [
                x.to_vec().map(drop),
                x.read_async().map(drop),
                x.write(&[2]),
                image.to_vec::<u32>().map(drop),
                ctx.upload(&[2u32]).map(drop),
                ctx.timestamp().map(drop),
                ctx.wait(),
                ctx.capture(|_| Ok(())).map(drop),
            ];
            refused
                .into_iter()
                .for_each(|result| assert_error(result, InvalidArgument, &["during a capture"]));
            let early = mix(eager, &kernel, &ctx.zeros(1)?, &y, 0).run();
            assert_error(early, InvalidArgument, &["capture that has not ended"]);
            mix(eager, &kernel, &x, &y, 0).run()?;
            x.fill(7)?;
            image.copy_from_buffer(&x)?;
            Ok(ctx.clone())
        })?;
        assert_eq!([x.to_vec()?, y.to_vec()?], [[1], [1]]);
        graph.replay()?;
        assert_eq!(image.to_vec::<u32>()?, [7]);
        assert_error(lent.zeros::<u32>(1), InvalidArgument, &["has ended"]);
        Ok(())
    });
    assert!(messages.iter().map(|message| message.id()).eq(["vkrun-not-captured"]));
}

/// Rows of one of the buffers.
#[derive(Clone, Copy, Debug)]
struct Rows {
    buffer: usize,
    first: usize,
}

#[derive(Clone, Debug)]
enum Op {
    Mix(Rows, Rows, usize, u32),
    Copy(Rows, Rows, usize),
    Fill(Rows, usize, u32),
    /// Replaces a scratch buffer with a new one of zeros.
    Renew(usize),
    Barrier,
}

const KEPT: usize = 2;
const BUFFERS: usize = 5;
const LEN: usize = 4 * ROW;

fn ops() -> impl Strategy<Value = Vec<Op>> {
    let rows = || (0..BUFFERS, 0..3usize).prop_map(|(buffer, first)| Rows { buffer, first });
    let op = prop_oneof![
        8 => (rows(), rows(), 1..=2 * ROW, any::<u32>())
            .prop_map(|(a, b, n, k)| Op::Mix(a, b, n, k)),
        3 => (rows(), rows(), 1..=2 * ROW).prop_map(|(a, b, n)| Op::Copy(a, b, n)),
        2 => (rows(), 1..=2 * ROW, any::<u32>()).prop_map(|(a, n, k)| Op::Fill(a, n, k)),
        3 => (KEPT..BUFFERS).prop_map(Op::Renew),
        1 => Just(Op::Barrier),
    ];
    let overlaps_in_part = |op: &Op| {
        matches!(op, Op::Mix(a, b, n, _) | Op::Copy(a, b, n)
            if a.buffer == b.buffer && (1..*n).contains(&(a.first.abs_diff(b.first) * ROW)))
    };
    vec(op.prop_filter("overlap", move |op| !overlaps_in_part(op)), 0..40)
}

fn on_cpu(ops: &[Op], kept: &mut Vec<Vec<u32>>) {
    kept.resize(BUFFERS, vec![0; LEN]);
    for op in ops {
        let read = |rows: &Rows, n: usize| kept[rows.buffer][rows.first * ROW..][..n].to_vec();
        let (to, values) = match op {
            Op::Mix(a, b, n, k) => {
                let mixed =
                    |(from, to): (u32, u32)| to.wrapping_mul(3).wrapping_add(from).wrapping_add(*k);
                (*b, read(a, *n).into_iter().zip(read(b, *n)).map(mixed).collect())
            }
            Op::Copy(a, b, n) => (*b, read(a, *n)),
            Op::Fill(a, n, k) => (*a, vec![*k; *n]),
            Op::Renew(buffer) => (Rows { buffer: *buffer, first: 0 }, vec![0; LEN]),
            Op::Barrier => continue,
        };
        kept[to.buffer][to.first * ROW..][..values.len()].copy_from_slice(&values);
    }
    kept.truncate(KEPT);
}

fn on_gpu(ctx: &Context, kernel: &Kernel, ops: &[Op], kept: &[Buffer<u32>]) -> Result<()> {
    let mut buffers = kept.to_vec();
    buffers.resize_with(BUFFERS, || ctx.zeros(LEN).unwrap());
    for op in ops {
        let view = |rows: &Rows, n: usize| {
            buffers[rows.buffer].slice(rows.first * ROW..rows.first * ROW + n)
        };
        match op {
            Op::Mix(a, b, n, k) => mix(ctx, kernel, &view(a, *n)?, &view(b, *n)?, *k).run()?,
            Op::Copy(a, b, n) => view(b, *n)?.copy_from(&view(a, *n)?)?,
            Op::Fill(a, n, k) => view(a, *n)?.fill(*k)?,
            Op::Renew(buffer) => buffers[*buffer] = ctx.zeros(LEN)?,
            Op::Barrier => ctx.barrier()?,
        }
    }
    Ok(())
}

#[test]
fn random_programs_give_the_same_bytes_eagerly_as_a_graph_and_on_the_cpu() {
    with_context_on(&fast_gpu(), |ctx| {
        let kernel = measured(ctx)?;
        let config = Config { cases: 100, failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&ops(), |ops| {
            let mut model = vec![(0..LEN as u32).collect::<Vec<_>>(); KEPT];
            let [eager, replayed] =
                [(); 2].map(|()| [0, 1].map(|i| ctx.upload(&model[i]).unwrap()));
            let (graph, ()) = ctx.capture(|ctx| on_gpu(ctx, &kernel, &ops, &replayed))?;
            for _ in 0..2 {
                on_cpu(&ops, &mut model);
                on_gpu(ctx, &kernel, &ops, &eager)?;
                graph.replay()?;
            }
            // A graph that is replayed in a capture becomes a part of the new one.
            let (twice, ()) = ctx.capture(|_| graph.replay().and_then(|()| graph.replay()))?;
            prop_assert_eq!(twice.len(), 2 * graph.len());
            drop(graph);
            twice.replay()?;
            for _ in 0..2 {
                on_cpu(&ops, &mut model);
                on_gpu(ctx, &kernel, &ops, &eager)?;
            }
            for (i, expected) in model.iter().enumerate() {
                prop_assert_eq!(&eager[i].to_vec()?, expected);
                prop_assert_eq!(&replayed[i].to_vec()?, expected);
            }
            Ok(())
        });
        outcome.unwrap();
        Ok(())
    });
}

#[test]
fn an_update_cannot_hand_its_arguments_to_another_kernel_or_context() {
    with_context(|ctx| {
        let (mixer, x, y) = (kernel(ctx, MIX), ctx.upload(&[1])?, ctx.zeros(1)?);
        let writes_both =
            kernel(ctx, &MIX.replace("readonly", "").replace("+ k", "+ k + from[i]++"));
        let sibling = Context::with_adapter(ctx.adapter())?;
        let (mut graph, node) = ctx.capture(|ctx| mix(ctx, &mixer, &x, &y, 1).run_updatable())?;
        for (ctx, kernel) in [(ctx, &writes_both), (&sibling, &mixer)] {
            let outcome = graph.update(node, |dispatch| {
                *dispatch = ctx.dispatch(kernel);
                dispatch.push("k", 5u32).threads(1)
            });
            assert_error(outcome, InvalidArgument, &["another kernel or context"]);
        }
        graph.replay()?;
        assert_eq!((x.to_vec()?, y.to_vec()?), (vec![1], vec![2]));
        Ok(())
    });
}

#[test]
fn a_buffer_that_outlives_a_failed_capture_never_shows_old_memory() {
    with_context(|ctx| {
        drop(ctx.upload(&[7u32; 4])?);
        ctx.wait()?;
        let mut kept = None;
        let outcome = ctx.capture(|ctx| {
            kept = Some(ctx.zeros::<u32>(4)?);
            ctx.wait()
        });
        assert_error(outcome, InvalidArgument, &["during a capture"]);
        let kept = kept.unwrap();
        kept.texels(Format::R32Uint)?;
        assert_eq!(kept.to_vec()?, [0; 4]);
        Ok(())
    });
}
