use vkrun::{
    Context, ErrorKind, Result, Tensor, f16,
    ops::{self, Float, Rotary, RotaryLayout},
};

use crate::{
    reference::{Array, Number, Place, VIEWS},
    support::{assert_error, with_context},
};

/// Rotations on the device, and their meaning on the host.
pub struct Turns {
    pub rotary: Rotary,
    positions: Vec<u32>,
    frequencies: Vec<f32>,
    layout: RotaryLayout,
}

impl Turns {
    pub fn new(ctx: &Context, rows: usize, pairs: usize, layout: RotaryLayout) -> Result<Self> {
        let positions = Vec::from_iter((0..rows as u32).map(|row| (row * 43_211 + 5) % 131_072));
        let frequencies =
            Vec::from_iter((0..pairs).map(|i| 1e4f32.powf(-(i as f32) / pairs as f32)));
        let (at, by) = (
            Tensor::upload(ctx, &positions, &[rows])?,
            Tensor::upload(ctx, &frequencies, &[pairs])?,
        );
        Ok(Self { rotary: Rotary::new(ctx, &at, &by, layout)?, positions, frequencies, layout })
    }

    /// For an array whose last axes hold a row of heads of `size` for each position.
    pub fn apply(&self, x: &Array, heads: usize, size: usize) -> Array {
        let (mut values, pairs) = (x.values.clone(), self.frequencies.len());
        for (index, head) in values.chunks_mut(size).enumerate() {
            let position = self.positions[index / heads % self.positions.len()] as f32;
            for (i, frequency) in self.frequencies.iter().enumerate() {
                let (sine, cosine) = f64::from(position * frequency).sin_cos();
                let [a, b] = if self.layout == RotaryLayout::Halves {
                    [i, pairs + i]
                } else {
                    [2 * i, 2 * i + 1]
                };
                (head[a], head[b]) =
                    (head[a] * cosine - head[b] * sine, head[a] * sine + head[b] * cosine);
            }
        }
        Array::new(&x.shape, values)
    }
}

fn check<T: Float + Number>(ctx: &Context, layout: RotaryLayout, size: usize) -> Result<()> {
    let (turns, x) = (Turns::new(ctx, 5, 12, layout)?, Array::random::<T>(&[2, 5, 3, size], 1));
    let expected = turns.apply(&x, 3, size);
    for place in [Place::Dense].into_iter().chain(VIEWS).filter(|_| T::is_on(ctx)) {
        let x = x.at::<T>(ctx, place)?;
        expected.check(
            ctx,
            place,
            |_| 1e-6,
            |out| ops::rotate(&x, &turns.rotary).run_into(ctx, out),
        )?;
        expected.check(
            ctx,
            place,
            |_| 1e-6,
            |out| {
                ops::copy(&x).run_into(ctx, out)?;
                ops::rotate(out, &turns.rotary).run_into(ctx, out)
            },
        )?;
    }
    Ok(())
}

#[test]
fn heads_rotate_in_both_layouts_in_whole_or_part_and_in_place() {
    with_context(|ctx| {
        check::<f32>(ctx, RotaryLayout::Halves, 24)?;
        check::<f32>(ctx, RotaryLayout::Interleaved, 31)?;
        check::<f16>(ctx, RotaryLayout::Interleaved, 24)?;
        check::<f16>(ctx, RotaryLayout::Halves, 40)
    });
}

#[test]
fn heads_that_do_not_go_with_the_rotations_are_refused() {
    with_context(|ctx| {
        let rotary = Turns::new(ctx, 5, 12, RotaryLayout::Halves)?.rotary;
        for shape in [&[5, 3, 22][..], &[4, 3, 24], &[5, 24]] {
            let result = ops::rotate(&Tensor::<f32>::zeros(ctx, shape)?, &rotary).run(ctx);
            assert_error(result, ErrorKind::InvalidArgument, &[&format!("{shape:?}"), "[5]", "24"]);
        }
        let none = Rotary::new(
            ctx,
            &Tensor::zeros(ctx, &[1])?,
            &Tensor::zeros(ctx, &[0])?,
            RotaryLayout::Halves,
        );
        assert_error(none, ErrorKind::InvalidArgument, &["frequencies", "[0]"]);
        Ok(())
    });
}
