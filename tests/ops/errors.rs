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
fn shapes_and_options_that_do_not_go_together_are_named() {
    with_context(|ctx| {
        let zeros = |shape: &[usize]| Tensor::<f32>::zeros(ctx, shape);
        let (a, b, indices) = (zeros(&[2, 3])?, zeros(&[4, 5])?, Tensor::zeros(ctx, &[4, 5])?);
        let (image, weight) = (zeros(&[1, 6, 2, 3])?, zeros(&[4, 2, 3, 3])?);
        let conv = || ops::conv2d(&image, &weight);
        let (both, images) = (["[2, 3]", "[4, 5]"], ["[1, 6, 2, 3]", "[4, 2, 3, 3]"]);
        let cases: [(_, &[&str]); 20] = [
            (ops::add(&ops::exp(&a), &ops::neg(&b)).run(ctx), &both),
            (ops::concat([&a, &b], 0).run(ctx), &both),
            (ops::concat::<f32>([], 0).run(ctx), &["no tensor"]),
            (ops::gather_along(&a, &indices, 0).run(ctx), &both),
            (ops::scatter(&a, &indices, &b).run(ctx), &["[4, 5]", "[4, 5, 3]"]),
            (
                ops::scatter_along(&a.slice(0, ..1)?, &indices, &b, 1).run(ctx),
                &["[4, 5]", "[1, 3]"],
            ),
            (ops::matmul(&a, &a.transpose(0, 1)?).residual(&b).run(ctx), &["[4, 5]", "[2, 2]"]),
            (ops::pad(&a, &[[1, 1]; 3]).run(ctx), &["[2, 3]", "more axes"]),
            (
                ops::pad(&a, &[[3, 0]]).border(ops::Border::Reflect).run(ctx),
                &["[2, 3]", "4 elements"],
            ),
            (ops::sum(&a).axes(&[1, 1]).run(ctx), &["[1, 1]", "twice"]),
            (ops::top_k(&a, 4).run(ctx), &["[2, 3]", "fewer than 4"]),
            (ops::conv2d(&a, &b).run(ctx), &both),
            (conv().run(ctx), &[images[0], images[1], "needs 6 channels, but", "has 2"]),
            (conv().groups(3).run(ctx), &[images[0], images[1], "divide into 3 groups"]),
            (conv().groups(2).run(ctx), &["needs 3 channels for 2 groups"]),
            (ops::conv2d(&image, &zeros(&[1, 6, 3, 3])?).run(ctx), &["[3, 3]", images[0]]),
            (ops::max_pool2d(&a, [1, 1]).stride([0, 1]).run(ctx), &["stride [0, 1]"]),
            (ops::avg_pool2d(&a, [2, 2]).padding([2, 0]).run(ctx), &["[2, 0]", "[2, 2]"]),
            (ops::resize_nearest(&zeros(&[0, 3])?, [4, 5]).run(ctx), &["[0, 3]", "[4, 5]"]),
            (ops::group_norm(&image, 4, 0.0).run(ctx), &[images[0], "4 equal groups"]),
        ];
        cases.into_iter().for_each(|(result, words)| assert_error(result, InvalidArgument, words));
        let mask = ops::lt(&a, 0.0).run(ctx)?;
        assert_error(ops::sum(&mask).run(ctx), InvalidArgument, &["ops::cast"]);
        assert_error(ops::prefix_sum(&mask).run(ctx), InvalidArgument, &["ops::cast"]);
        assert_error(ops::pad(&a, &[[usize::MAX, 1]]).run(ctx), LimitExceeded, &["elements"]);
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
fn an_output_may_overlap_only_the_very_same_input_of_an_operation_that_works_in_place() {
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
            ops::softmax(&first).run_into(ctx, &shifted),
            ops::add(&ops::neg(&x.transpose(0, 1)?), 1.0).run_into(ctx, &x),
            ops::sort(&x).run_into(ctx, &x),
            ops::scatter(&x, &indices, &x).run_into(ctx, &x),
            ops::concat([&x.slice(0, 4..)?, &x.slice(0, ..4)?], 0).run_into(ctx, &x),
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
