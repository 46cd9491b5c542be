//! Broadcasting, views and copies.

use vkrun::{Context, Result, Tensor, bf16, f16, ops};

use crate::{
    reference::{Array, Number, Place, VIEWS, exact},
    support::{kernel, with_context},
};

fn check_sub<T: Number>(ctx: &Context, shapes: [&[usize]; 2], places: [Place; 3]) -> Result<()> {
    if !T::is_on(ctx) {
        return Ok(());
    }
    let (a, b) = (Array::random::<T>(shapes[0], 4), Array::random::<T>(shapes[1], 5));
    let (x, y) = (a.at::<T>(ctx, places[0])?, b.at::<T>(ctx, places[1])?);
    a.zip(&b, |x, y| x - y).check(ctx, places[2], exact, |out| ops::sub(&x, &y).run_into(ctx, out))
}

#[test]
fn every_size_is_covered_exactly() {
    with_context(|ctx| {
        for shape in
            [&[][..], &[0], &[3, 0, 2], &[1], &[2], &[7], &[1024], &[1025], &[1028], &[10_007]]
        {
            check_sub::<f32>(ctx, [shape; 2], [Place::Dense; 3])?;
            check_sub::<f16>(ctx, [shape; 2], [Place::Dense; 3])?;
        }
        Ok(())
    });
}

#[test]
fn operands_and_outputs_may_be_any_view_and_broadcast() {
    with_context(|ctx| {
        for place in VIEWS {
            check_sub::<f32>(ctx, [&[3, 5, 12]; 2], [place, Place::Dense, Place::Padded])?;
            check_sub::<bf16>(ctx, [&[3, 5, 12], &[5, 1]], [Place::Dense, place, place])?;
            check_sub::<i32>(ctx, [&[3, 5, 7], &[3, 1, 7]], [place; 3])?;
        }
        check_sub::<f32>(
            ctx,
            [&[2, 3, 2, 3, 2, 3, 2, 4], &[3, 1, 3, 1, 3, 1, 4]],
            [Place::Dense; 3],
        )
    });
}

#[test]
fn a_number_may_stand_on_either_side_and_the_output_may_be_an_input() {
    with_context(|ctx| {
        let x = Tensor::upload(ctx, &[1, 2, 3, 4, 5, 6], &[2, 3])?;
        assert_eq!(ops::sub(10, &x).run(ctx)?.to_vec()?, [9, 8, 7, 6, 5, 4]);
        let (top, bottom) = (x.select(0, 0)?, x.select(0, 1)?);
        ops::mul(&top, 10).run_into(ctx, &top)?;
        ops::add(&top, &bottom).run_into(ctx, &bottom)?;
        ops::fill(-1, &[2]).run_into(ctx, &x.select(1, 1)?)?;
        assert_eq!(x.to_vec()?, [10, -1, 30, 14, -1, 36]);
        assert_eq!(x.transpose(0, 1)?.to_vec()?, [10, 14, -1, -1, 30, 36]);
        if !f16::is_on(ctx) {
            return Ok(());
        }
        let half = ops::fill(f16::from_f32(1.5), &[3]).run(ctx)?;
        assert_eq!(ops::mul(&half, f16::NEG_ONE).run(ctx)?.to_vec()?, [f16::from_f32(-1.5); 3]);
        Ok(())
    });
}

#[test]
fn a_number_is_an_operand_of_any_float_type_and_keeps_the_digits_of_f32() {
    fn scaled<T: Number + ops::Float>(ctx: &Context) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        // The factor is above the greatest f16, and the results are not.
        let x = Array::random::<T>(&[40], 9).map(|x| x / 8.0);
        let tensor = x.dense::<T>(ctx)?;
        let run = |out: &Tensor<T>| ops::mul(ops::number(100_001), &tensor).run_into(ctx, out);
        x.map(|x| x * 100_001.0).check(ctx, Place::Dense, exact, run)
    }
    with_context(|ctx| scaled::<f32>(ctx).and(scaled::<f16>(ctx)).and(scaled::<bf16>(ctx)));
}

#[test]
fn a_temporary_may_be_an_operand_or_a_binding() {
    with_context(|ctx| {
        let x = Tensor::upload(ctx, &[-1.0f32, 2.0, -3.0, 4.0, 5.0], &[5])?;
        let y = ops::add(&ops::relu(&x).run(ctx)?, 1.0).run(ctx)?;
        let negate = kernel(
            ctx,
            "#version 450
            layout(binding = 0) buffer X { float x[]; };
            void main() { x[gl_GlobalInvocationID.x] *= -1.0; }",
        );
        ctx.dispatch(&negate).bind(0, &y.buffer().slice(..4)?).threads(4).run()?;
        assert_eq!(y.to_vec()?, [-1.0, -3.0, -1.0, -5.0, 6.0]);
        Ok(())
    });
}

#[test]
fn a_tensor_over_a_slice_of_an_arena_may_start_at_any_element() {
    with_context(|ctx| {
        if !f16::is_on(ctx) {
            return Ok(());
        }
        let arena = ctx.upload(&(0..200).map(|i| f16::from_f32(i as f32)).collect::<Vec<_>>())?;
        for start in [1, 2, 4, 7, 8, 129] {
            let x = Tensor::new(arena.slice(start..start + 8)?, &[8])?;
            let expected: Vec<u32> = (start as u32..).take(8).collect();
            assert_eq!(ops::cast::<u32>(&x).run(ctx)?.to_vec()?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_copy_of_a_permuted_view_is_its_transposition() {
    fn check<T: Number>(
        ctx: &Context,
        shape: &[usize],
        axes: &[usize],
        place: Place,
    ) -> Result<()> {
        if !T::is_on(ctx) {
            return Ok(());
        }
        let x = Array::random::<T>(shape, 7);
        let view = x.at::<T>(ctx, place)?.permute(axes)?;
        x.permute(axes).check(ctx, place, exact, |out| ops::copy(&view).run_into(ctx, out))
    }
    with_context(|ctx| {
        for shape in
            [[1, 1], [3, 101], [8, 8], [33, 31], [64, 128], [65, 129], [68, 132], [127, 68]]
        {
            check::<f32>(ctx, &shape, &[1, 0], Place::Dense)?;
            check::<f16>(ctx, &shape, &[1, 0], Place::Dense)?;
        }
        for place in VIEWS {
            check::<u32>(ctx, &[12, 3, 2, 40], &[2, 3, 1, 0], place)?;
        }
        check::<u8>(ctx, &[68, 132], &[1, 0], Place::Dense)?;
        check::<i8>(ctx, &[33, 31], &[1, 0], Place::Offset)?;
        check::<f64>(ctx, &[33, 31], &[1, 0], Place::Dense)?;
        check::<bf16>(ctx, &[9, 2, 3, 2, 2, 3, 10], &[6, 5, 4, 3, 2, 1, 0], Place::Dense)
    });
}

#[test]
fn a_copy_keeps_every_bit_pattern() {
    with_context(|ctx| {
        if !f16::is_on(ctx) {
            return Ok(());
        }
        let all: Vec<f16> = (0..=u16::MAX).map(f16::from_bits).collect();
        let x = Tensor::upload(ctx, &all, &[256, 256])?;
        let turned = ops::copy(&x.transpose(0, 1)?).run(ctx)?;
        let back = ops::copy(&turned).run(ctx)?.transpose(0, 1)?.to_vec()?;
        assert!(back.into_iter().map(f16::to_bits).eq(0..=u16::MAX));
        Ok(())
    });
}

#[test]
fn views_that_share_a_range_but_no_element_may_meet_in_one_operation() {
    with_context(|ctx| {
        let x = ops::arange::<i32>(&[3, 4]).run(ctx)?;
        ops::copy(&x.slice(1, ..2)?).run_into(ctx, &x.slice(1, 2..)?)?;
        assert_eq!(x.to_vec()?, [0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9]);
        let pairs = x.reshape(&[6, 2])?;
        ops::neg(&pairs.select(1, 0)?).run_into(ctx, &pairs.select(1, 1)?)?;
        ops::sum(&x.slice(1, 2..3)?).axis(1).run_into(ctx, &x.select(1, 0)?)?;
        assert_eq!(x.to_vec()?, [0, 0, 0, 0, 4, -4, 4, -4, 8, -8, 8, -8]);
        Ok(())
    });
}
