//! Seeded random numbers.

use std::f64::consts::FRAC_PI_2;

use vkrun::{Tensor, f16, ops};
use xxhash_rust::xxh3::xxh3_64;

use crate::{reference::Number, support::with_context};

const COUNT: usize = 200_001;

fn philox(mut counter: [u32; 2], mut key: u32) -> [u32; 2] {
    for _ in 0..10 {
        let product = u64::from(counter[0]) * 0xd256_d193;
        counter = [(product >> 32) as u32 ^ key ^ counter[1], product as u32];
        key = key.wrapping_add(0x9e37_79b9);
    }
    counter
}

#[test]
fn uniform_numbers_are_the_leading_bits_of_philox() {
    // The authors' answer for zeros.
    assert_eq!(philox([0, 0], 0), [0xff1d_ae59, 0x6cd1_0df2]);
    let expected = |digits: i32| {
        (0..1001).map(move |index| {
            let [high, low] = philox([index, 0], 77).map(u64::from);
            ((high << 32 | low) >> (64 - digits)) as f64 / 2f64.powi(digits)
        })
    };
    with_context(|ctx| {
        let turned = Tensor::<f32>::zeros(ctx, &[13, 77])?.transpose(0, 1)?;
        ops::uniform(&[77, 13], 77).run_into(ctx, &turned)?;
        assert!(turned.to_vec()?.into_iter().map(f64::from).eq(expected(24)));
        if f16::is_on(ctx) {
            let halves = ops::uniform::<f16>(&[1001], 77).run(ctx)?.to_vec()?;
            assert!(halves.into_iter().map(f64::from).eq(expected(11)));
        }
        if f64::is_on(ctx) {
            assert!(
                ops::uniform::<f64>(&[1001], 77).run(ctx)?.to_vec()?.into_iter().eq(expected(53))
            );
        }
        Ok(())
    });
}

#[test]
fn normal_numbers_follow_box_and_muller_and_have_the_same_bits_everywhere() {
    with_context(|ctx| {
        let found = ops::normal::<f32>(&[COUNT], 5).run(ctx)?.to_vec()?;
        for (index, &actual) in (0..).zip(&found) {
            let [radial, angular] = philox([index, 1], 5);
            let fraction = |bits: u32| f64::from(bits) / 2f64.powi(32);
            let radius = (-2.0 * fraction(radial | 1).ln()).sqrt();
            let size = radius * (FRAC_PI_2 * fraction(angular << 1)).sin();
            let expected = if angular >> 31 == 0 { size } else { -size };
            let allowed = 2e-7 * (radius + 1.0 / radius);
            assert!(
                (f64::from(actual) - expected).abs() < allowed,
                "{index}: {actual}, {expected}"
            );
        }
        let moment = |n| found.iter().map(|&x| f64::from(x).powi(n)).sum::<f64>() / COUNT as f64;
        assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.015);
        assert!((moment(4) - 3.0).abs() < 0.1);
        assert_eq!(xxh3_64(bytemuck::cast_slice(&found)), 0xf0030b9f177d5cbf);
        Ok(())
    });
}

#[test]
fn a_seed_on_the_device_gives_each_replay_new_numbers() {
    with_context(|ctx| {
        let seed = Tensor::upload(ctx, &[40], &[])?;
        let (graph, noise) = ctx.capture(|ctx| {
            ops::add(&seed, 1).run_into(ctx, &seed)?;
            ops::uniform::<f32>(&[3, 4], &seed).run(ctx)
        })?;
        for number in [41, 42] {
            graph.replay()?;
            assert_eq!(noise.to_vec()?, ops::uniform::<f32>(&[12], number).run(ctx)?.to_vec()?);
        }
        Ok(())
    });
}
