//! Graphs of many kernels, many updates and many ranges.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use vkrun::{Context, Graph, Result};

use super::{MIX, ROW, fast_gpu, measured, mix};
use crate::support::{
    seam::{Gpu, Seam},
    shader, with_context_on,
};

/// A device on which every timed batch takes as many nanoseconds as the returned number says.
fn device_with_batch_time() -> (Seam, Arc<AtomicU64>) {
    let seam = Seam::new().gpu(Gpu::profile().timestamps(1.0, 64));
    let (time, mut now) = (Arc::new(AtomicU64::new(0)), 0);
    let step = time.clone();
    seam.rewrite_timestamps(move |_| {
        now += step.load(Relaxed);
        now
    });
    (seam, time)
}

/// The dispatches that one replay records.
fn recorded_by_a_replay(seam: &Seam, graph: &Graph) -> Result<usize> {
    let before = seam.count("vkCmdDispatch");
    graph.replay()?;
    graph.context().wait()?;
    Ok(seam.count("vkCmdDispatch") - before)
}

#[test]
fn a_graph_of_many_kernels_learns_its_own_time_and_is_cut_up_only_while_that_is_long() {
    let (seam, batch_time) = device_with_batch_time();
    with_context_on(&seam, |ctx| {
        // SAFETY: the shader stays inside its bindings.
        let build =
            |i| unsafe { ctx.adapter().kernel(&shader(MIX)?).name(format!("k{i}")).build() };
        let (kernels, x) = ((0..6).map(build).collect::<Result<Vec<_>>>()?, ctx.zeros(1)?);
        let work = |ctx: &Context| {
            kernels.iter().cycle().take(24).try_for_each(|it| mix(ctx, it, &x, &x, 1).run())
        };
        let (graph, ()) = ctx.capture(work)?;
        assert_eq!(recorded_by_a_replay(&seam, &graph)?, 24, "untimed kernels are paced");

        // Charged to each of six kernels, 30 ms would pass the budget of 100.
        batch_time.store(30_000_000, Relaxed);
        for _ in 0..3 {
            (0..3).try_for_each(|_| graph.replay())?;
            work(ctx)?;
            assert_eq!(recorded_by_a_replay(&seam, &graph)?, 0);
        }

        batch_time.store(200_000_000, Relaxed);
        recorded_by_a_replay(&seam, &graph)?;
        assert_eq!(recorded_by_a_replay(&seam, &graph)?, 24);
        batch_time.store(1000, Relaxed);
        recorded_by_a_replay(&seam, &graph)?;
        assert_eq!(recorded_by_a_replay(&seam, &graph)?, 0);
        Ok(())
    });
}

#[test]
fn rebinding_every_node_schedules_the_graph_once() {
    const NODES: usize = 64;
    let seam = fast_gpu();
    with_context_on(&seam, |ctx| {
        let (kernel, one) = (measured(ctx)?, ctx.upload(&[1u32])?);
        let cells: Vec<_> = (0..NODES).map(|_| ctx.zeros::<u32>(1).unwrap()).collect();
        let (mut graph, nodes) = ctx.capture(|ctx| {
            // Each scheduling asks for this temporary's memory.
            mix(ctx, &kernel, &one, &ctx.zeros(1 << 20)?, 0).groups(1).run()?;
            let node = |cell| mix(ctx, &kernel, &one, cell, 0).run_updatable();
            cells.iter().map(node).collect::<Result<Vec<_>>>()
        })?;
        assert_eq!(graph.barrier_count(), 1);

        let live = || ctx.adapter().memory_stats().live_bytes;
        let scheduled = live();
        for (&node, previous) in nodes[1..].iter().zip(&cells) {
            graph.update(node, |dispatch| dispatch.bind("from", previous).push("k", 1))?;
            assert_eq!(live(), scheduled - (4 << 20));
        }
        assert_eq!(recorded_by_a_replay(&seam, &graph)?, NODES + 1);
        assert_eq!((graph.barrier_count(), live()), (NODES - 1, scheduled));
        assert_eq!(cells[NODES - 1].to_vec()?, [NODES as u32]);
        Ok(())
    });
}

#[test]
fn steps_that_append_to_a_buffer_and_read_all_of_it_stay_in_order() {
    const STEPS: usize = 50;
    with_context_on(&fast_gpu(), |ctx| {
        let (kernel, cache) = (measured(ctx)?, ctx.zeros::<u32>(STEPS * ROW)?);
        let copies: Vec<_> = (1..=STEPS).map(|i| ctx.zeros::<u32>(i * ROW).unwrap()).collect();
        let (graph, ()) = ctx.capture(|ctx| {
            for (i, copy) in copies.iter().enumerate() {
                cache.slice(i * ROW..(i + 1) * ROW)?.fill(i as u32 + 1)?;
                mix(ctx, &kernel, &cache.slice(..(i + 1) * ROW)?, copy, 0).run()?;
            }
            cache.fill(0)
        })?;
        assert_eq!(graph.barrier_count(), 2);
        graph.replay()?;
        let expected: Vec<u32> = (1..=STEPS as u32).flat_map(|value| [value; ROW]).collect();
        assert!(copies.iter().all(|copy| expected.starts_with(&copy.to_vec().unwrap())));
        Ok(())
    });
}
