//! What is refused, and in which words.

use vkrun::{ErrorKind::*, Tensor, ops};

use crate::support::{assert_error, with_context};

#[test]
fn a_wrong_shape_is_an_error_that_names_both() {
    with_context(|ctx| {
        let (a, b) = (Tensor::<f32>::zeros(ctx, &[2, 3])?, Tensor::zeros(ctx, &[4, 5])?);
        let (square, vector) = (Tensor::zeros(ctx, &[3, 3])?, Tensor::<f32>::zeros(ctx, &[7])?);
        let both = ["[2, 3]", "[4, 5]"];
        assert_error(ops::add(&a, &b).run(ctx), InvalidArgument, &["add", both[0], both[1]]);
        assert_error(ops::exp(&a).run_into(ctx, &b), InvalidArgument, &both);
        assert_error(ops::matmul(&a, &b).run(ctx), InvalidArgument, &both);
        assert_error(ops::softmax(&a).mask(&b).run(ctx), InvalidArgument, &both);
        assert_error(a.reshape(&[4, 5]), InvalidArgument, &both);
        assert_error(a.broadcast(&[4, 5]), InvalidArgument, &both);

        let both = ["[2, 3]", "[7]"];
        assert_error(ops::matmul(&a, &vector).run(ctx), InvalidArgument, &both);
        assert_error(ops::matmul(&a, &square).bias(&vector).run(ctx), InvalidArgument, &both);
        assert_error(ops::layer_norm(&a, 0.0).weight(&vector).run(ctx), InvalidArgument, &both);
        assert_error(ops::rms_norm(&a, 0.0).bias(&vector).run(ctx), InvalidArgument, &both);

        let (two, five) = (square.broadcast(&[2, 3, 3])?, square.broadcast(&[5, 3, 3])?);
        assert_error(
            ops::matmul(&two, &five).run(ctx),
            InvalidArgument,
            &["[2, 3, 3]", "[5, 3, 3]"],
        );
        Ok(())
    });
}

#[test]
fn a_missing_axis_or_element_is_an_error() {
    with_context(|ctx| {
        let x = Tensor::<f32>::zeros(ctx, &[2, 3])?;
        let (number, indices) = (Tensor::<f32>::zeros(ctx, &[])?, Tensor::zeros(ctx, &[1])?);
        assert_error(ops::sum(&x).axis(2).run(ctx), InvalidArgument, &["[2, 3]", "axis 2"]);
        assert_error(ops::prefix_sum(&x).axis(2).run(ctx), InvalidArgument, &["axis 2"]);
        assert_error(ops::softmax(&number).run(ctx), InvalidArgument, &["no axis"]);
        assert_error(ops::gather(&number, &indices).run(ctx), InvalidArgument, &["no axis"]);
        assert_error(ops::argmax(&x.slice(1, ..0)?).run(ctx), InvalidArgument, &["[2, 0]"]);
        assert_error(x.transpose(0, 2), InvalidArgument, &["axis 2"]);
        assert_error(x.permute(&[1, 1]), InvalidArgument, &["[1, 1]"]);
        assert_error(x.slice(1, 2..4), InvalidArgument, &["2..4", "[2, 3]"]);
        assert_error(x.select(0, usize::MAX), InvalidArgument, &["[2, 3]"]);
        assert_error(x.transpose(0, 1)?.reshape(&[6]), InvalidArgument, &["ops::copy"]);
        assert_error(Tensor::new(x.buffer().clone(), &[7]), InvalidArgument, &["7", "6"]);
        assert_error(
            Tensor::strided(x.buffer().clone(), &[3], &[3], 0),
            InvalidArgument,
            &["6 elements"],
        );
        Ok(())
    });
}

#[test]
fn an_output_may_overlap_only_the_very_same_elementwise_input() {
    with_context(|ctx| {
        let x = Tensor::<f32>::zeros(ctx, &[8, 8])?;
        let (first, shifted) = (x.slice(0, ..7)?, x.slice(0, 1..)?);
        let indices = Tensor::zeros(ctx, &[8])?;
        let overlaps = [
            ops::neg(&first).run_into(ctx, &shifted),
            ops::copy(&x.transpose(0, 1)?).run_into(ctx, &x),
            ops::add(&x, &x.select(0, 0)?).run_into(ctx, &x),
            ops::sum(&x).axis(0).run_into(ctx, &x.select(0, 3)?),
            ops::prefix_sum(&x).run_into(ctx, &x),
            ops::softmax(&x).run_into(ctx, &x),
            ops::gather(&x, &indices).run_into(ctx, &x),
            ops::matmul(&x, &x).run_into(ctx, &x),
        ];
        for result in overlaps {
            assert_error(result, InvalidArgument, &["overlaps"]);
        }
        let repeated = Tensor::zeros(ctx, &[8])?.broadcast(&[8, 8])?;
        assert_error(ops::neg(&x).run_into(ctx, &repeated), InvalidArgument, &["share memory"]);
        Ok(())
    });
}

#[test]
fn a_tensor_of_another_context_is_refused() {
    with_context(|ctx| {
        let other = vkrun::Context::with_adapter(ctx.adapter())?;
        let x = Tensor::<f32>::zeros(&other, &[4])?;
        assert_error(ops::neg(&x).run(ctx), InvalidArgument, &["context"]);
        Ok(())
    });
}
