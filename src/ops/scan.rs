//! Prefix sums.

use super::{
    Element,
    launch::{Launch, check_length, split, workgroup_size},
    layout::Dims,
    view::View,
    walk::{FIRST, MAX_AXES, RESULT, SECOND, Walk},
};
use crate::{Context, Result, Tensor};

const WORKGROUP: usize = 128;
const MIN_WORKGROUP: usize = 32;
/// The quads that one invocation holds, at most. Large tiles spread the cost of looking back on a
/// GPU; a CPU driver would only take longer to compile them.
const QUADS: usize = 16;
const CPU_QUADS: usize = 4;
/// The earlier tiles that a workgroup sees in one look.
const WINDOW: usize = 64;

/// A prefix sum, ready to run.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until `run` or `run_into`"]
pub struct PrefixSum<'a, T: Element> {
    x: &'a Tensor<T>,
    axis: Option<usize>,
    exclusive: bool,
}

/// The sum of each element and all those before it along the last axis. Integers wrap.
pub fn prefix_sum<T: Element>(x: &Tensor<T>) -> PrefixSum<'_, T> {
    PrefixSum { x, axis: None, exclusive: false }
}

runnable!(PrefixSum<Element>);

impl<T: Element> PrefixSum<'_, T> {
    /// Sums along `axis`, in place of the last.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Whether to leave each element out of its own sum, so that the first is 0.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    fn name(&self) -> &'static str {
        "prefix_sum"
    }

    fn shape(&self) -> Result<Dims> {
        Ok(self.x.shape().into())
    }

    fn record(&self, ctx: &Context, out: &View) -> Result<()> {
        let x = self.x.view();
        let axis = self.axis.map_or_else(|| x.layout.last_axis(), Ok)?;
        check_length(x.layout.size(axis)?)?;
        out.check_apart(x)?;
        if out.is_empty() { Ok(()) } else { record(ctx, x, axis, self.exclusive, out) }
    }
}

fn record(ctx: &Context, x: &View, axis: usize, exclusive: bool, out: &View) -> Result<()> {
    let (walk, row) = Walk::rows(&x.layout, None, &out.layout, axis);
    let needed = row.size.div_ceil(4).next_power_of_two();
    let limits = ctx.physical_device().limits();
    let workgroup = workgroup_size(limits, needed.clamp(MIN_WORKGROUP, WORKGROUP));
    let max_quads = if ctx.physical_device().is_gpu() { QUADS } else { CPU_QUADS };
    let quads = needed.div_ceil(workgroup).min(max_quads);
    let tiles = row.size.div_ceil(workgroup * quads * 4);

    let views = [Some(x), None, Some(out)];
    for piece in split(ctx, walk, views, row.spans(), MAX_AXES)? {
        let groups = piece.count() * tiles;
        let mut launch = Launch::new(ctx, &piece, views, row.spans())?;
        for tensor in [FIRST, RESULT] {
            launch.set_aligned(tensor, launch.has_quads(tensor, &row, 0));
        }
        if tiles > 1 {
            // The ticket counter, and two words for each tile's post.
            launch.bind_scratch(SECOND, ctx.zeros::<u32>(1 + 2 * groups)?.cast()?);
        }
        launch
            .constant("WORKGROUP", workgroup)
            .constant("QUADS", quads)
            .constant("WINDOW", WINDOW.min(workgroup))
            .constant("EXCLUSIVE", exclusive)
            .constant("CHAINED", tiles > 1);
        launch.run(&launch.variant("scan"), groups, |dispatch| {
            dispatch
                .push("row_length", row.size)
                .push("x_stride", row.strides[FIRST])
                .push("result_stride", row.strides[RESULT]);
        })?;
    }
    Ok(())
}
