//! What messages and profiles say of an operation.

use vkrun::{
    Context, Message, MessageKind, Result, SpanKind, Tensor, bf16, f16,
    ops::{self, MatmulPath::FewRows},
};

use crate::{
    accuracy::Format,
    reference::Number,
    support::{self, seam::Seam, with_context},
};

fn findings(program: impl FnOnce(&Context) -> Result<()>) -> Vec<Message> {
    let config = support::config().check_non_finite(true);
    support::messages_of(&Seam::profile(), config, |runtime| program(&support::context(runtime)?))
}

/// Overflows `T` in each kernel that computes. The finding must name the operation and its line.
fn check_overflows<T: Format>(ty: &str) {
    type Run<T> = fn(&Context, &Tensor<T>) -> Result<Tensor<T>>;
    let cases: [(&str, &str, Run<T>, u32); 7] = [
        ("add", "[8, 8], [8]", |ctx, x| ops::add(x, &x.select(0, 0)?).run(ctx), line!()),
        ("exp", "[8, 8]", |ctx, x| ops::exp(x).run(ctx), line!()),
        ("sum", "[600, 8, 8]", |ctx, x| ops::sum(&x.broadcast(&[600, 8, 8])?).run(ctx), line!()),
        ("prefix_sum", "[8, 8]", |ctx, x| ops::prefix_sum(x).run(ctx), line!()),
        ("layer_norm", "[8, 8]", |ctx, x| ops::layer_norm(x, 0.0).run(ctx), line!()),
        ("matmul", "[8, 8], [8, 8]", |ctx, x| ops::matmul(x, x).run(ctx), line!()),
        ("matmul", "[8, 8], [8, 8]", |ctx, x| ops::matmul(x, x).path(FewRows).run(ctx), line!()),
    ];
    let mut expected = &cases[..];
    // A context reports only its first finding.
    let found = findings(|first| {
        if !T::is_on(first) {
            expected = &[];
        }
        expected.iter().try_for_each(|(_, _, run, _)| {
            let ctx = Context::with_adapter(first.adapter())?;
            run(&ctx, &ops::fill(T::from_f64(T::OVERFLOW * 0.75), &[8, 8]).run(&ctx)?).map(drop)
        })
    });
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (finding, &(name, shapes, _, line)) in found.iter().zip(expected) {
        let label = format!("{name} {ty} {shapes}");
        assert_eq!((finding.kind(), finding.kernel()), (MessageKind::NonFinite, Some(&*label)));
        assert_eq!(finding.caller().map(|it| (it.file(), it.line())), Some((file!(), line)));
    }
}

#[test]
fn an_overflow_is_found_in_every_kernel_and_float_type() {
    check_overflows::<f32>("f32");
    check_overflows::<f16>("f16");
    check_overflows::<bf16>("bf16");
}

#[test]
fn a_cast_that_overflows_is_found() {
    let mut has_halves = true;
    let found = findings(|ctx| {
        has_halves = f16::is_on(ctx);
        let x = Tensor::upload(ctx, &[1.0f32, 1e6], &[2])?;
        if has_halves { ops::cast::<f16>(&x).run(ctx).map(drop) } else { Ok(()) }
    });
    let labels: Vec<_> = found.iter().filter_map(Message::kernel).collect();
    assert_eq!(labels, ["cast f32 [2] to f16"][..usize::from(has_halves)]);
    assert!(found.iter().all(|finding| finding.summary().contains("inf to element 1")));
}

#[test]
fn masks_integers_and_intermediate_sums_are_no_findings() {
    let found = findings(|ctx| {
        let hidden = ops::fill(f32::NEG_INFINITY, &[16, 16]).run(ctx)?;
        let mask = ops::copy(&hidden.transpose(0, 1)?).run(ctx)?;
        let mask = ops::gather(&mask, &Tensor::zeros(ctx, &[16])?).run(ctx)?;
        ops::softmax(&Tensor::<f32>::zeros(ctx, &[16, 16])?).mask(&mask).run(ctx)?;
        // These integers have the bits of infinity.
        ops::add(&Tensor::zeros(ctx, &[4])?, f32::INFINITY.to_bits()).run(ctx)?;
        let large = ops::fill(f32::MAX, &[40_000]).run(ctx)?;
        ops::mean(&large).run(ctx)?;
        ops::argmax(&large).run(ctx).map(drop)
    });
    support::assert_no_messages(&found);
}

#[test]
fn a_profile_has_a_row_for_each_operation_and_only_the_users_lines() {
    fn program(ctx: &Context, x: &Tensor<f32>, indices: &Tensor<u32>) -> Result<()> {
        let y = ops::add(x, 1.0).run(ctx)?;
        ops::gelu(&y).run_into(ctx, &y)?;
        ops::gather(x, indices).run(ctx)?;
        // Each of these takes several commands.
        ops::prefix_sum(&y.reshape(&[y.len()])?).run(ctx)?;
        ops::argmax(&y.transpose(0, 1)?).run(ctx)?;
        Tensor::<f32>::zeros(ctx, &[4]).map(drop)
    }
    with_context(|ctx| {
        let (x, indices) = (Tensor::zeros(ctx, &[200, 100])?, Tensor::zeros(ctx, &[3])?);
        let (graph, ()) = ctx.capture(|ctx| program(ctx, &x, &indices))?;
        for replays in [false, true] {
            ctx.start_profile()?;
            if replays {
                graph.replay()?
            } else {
                program(ctx, &x, &indices)?
            }
            let profile = ctx.finish_profile()?;
            let mut rows: Vec<_> = profile.kernels().into_iter().map(|row| row.name).collect();
            rows.sort();
            let expected = [
                "add f32 [200, 100]",
                "argmax f32 [100, 200] to u32",
                "gather f32 [200, 100], u32 [3]",
                "gelu f32 [200, 100]",
                "prefix_sum f32 [20000]",
            ];
            assert_eq!(rows, expected);
            for span in profile.spans().iter().filter(|span| span.kind != SpanKind::Host) {
                assert_eq!(span.caller.map(|caller| caller.file()), Some(file!()), "{span:?}");
            }
        }
        Ok(())
    });
}
