//! Tensors as arguments of a user's own kernel.

use vkrun::{ErrorKind::InvalidArgument, Tensor, ops};

use crate::support::{
    assert_error, kernel,
    seam::{Gpu, Seam},
    with_context, with_context_on,
};

/// Writes the length of its binding, plus each element's index.
const NUMBER: &str = "#version 450
layout(binding = 0) buffer X { float x[]; };
void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < x.length()) x[i] = float(x.length() + i);
}";

#[test]
fn a_contiguous_view_binds_just_its_own_elements() {
    with_context(|ctx| {
        let (number, arena) = (kernel(ctx, NUMBER), ctx.zeros::<f32>(320)?);
        let x = Tensor::new(arena.slice(64..)?, &[4, 64])?;
        ctx.dispatch(&number).bind("x", &x.slice(0, 1..3)?).threads(320).run()?;
        ctx.dispatch(&number).bind("x", &x.slice(0, 3..3)?).threads(320).run()?;
        let expected = (0..320).map(|i| if (128..256).contains(&i) { i as f32 } else { 0.0 });
        assert_eq!(arena.to_vec()?, expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_kernel_may_fill_an_uninitialised_tensor_for_an_operation_in_a_graph() {
    with_context(|ctx| {
        let number = kernel(ctx, NUMBER);
        let (graph, sums) = ctx.capture(|ctx| {
            // SAFETY: the kernel writes every element.
            let x = unsafe { Tensor::<f32>::uninit(ctx, &[2, 3])? };
            ctx.dispatch(&number).bind("x", &x).threads(x.len()).run()?;
            ops::sum(&x).axis(1).run(ctx)
        })?;
        graph.replay()?;
        assert_eq!(sums.to_vec()?, [21.0, 30.0]);
        Ok(())
    });
}

#[test]
fn a_view_that_cannot_be_bound_is_an_error_that_names_the_cure() {
    let gpu = Gpu::profile().limits(|limits| limits.min_storage_buffer_offset_alignment = 256);
    with_context_on(&Seam::new().gpu(gpu), |ctx| {
        let (number, x) = (kernel(ctx, NUMBER), Tensor::<f32>::zeros(ctx, &[4, 6])?);
        let run = |view: &Tensor<f32>| ctx.dispatch(&number).bind("x", view).threads(1).run();
        let refused = [
            (x.transpose(0, 1)?, "[6, 4] with strides [1, 6]"),
            (x.select(0, 0)?.broadcast(&[2, 6])?, "[2, 6] with strides [0, 1]"),
            (x.select(0, 1)?, "offset 6"),
        ];
        for (view, words) in refused {
            assert_error(run(&view), InvalidArgument, &[words, "ops::copy"]);
            run(&ops::copy(&view).run(ctx)?)?;
        }
        let integers = Tensor::<i32>::zeros(ctx, &[4])?;
        let mistyped = ctx.dispatch(&number).bind("x", &integers).threads(1).run();
        assert_error(mistyped, InvalidArgument, &["f32", "i32"]);
        Ok(())
    });
}
