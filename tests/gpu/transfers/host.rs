//! Writes, reads and fills of every size, and the queue that carries them.

use vkrun::ErrorKind::InvalidArgument;

use super::{MIB, card, machines, noise};
use crate::support::{
    assert_error,
    seam::{Call, Detail, Family, Seam},
    with_context, with_context_on,
};

#[test]
fn every_size_of_transfer_is_exact_and_in_order() {
    let sizes = [1, MIB / 4, MIB / 4 + 1, 4 * MIB + 1, 21 * MIB + 3];
    let data = noise(21 * MIB + 3, 1);
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            for len in sizes {
                let (whole, copy) = (ctx.zeros::<u8>(len + 2)?, ctx.zeros::<u8>(len + 2)?);
                let inner = whole.slice(1..=len)?;
                whole.fill(9)?;
                ctx.flush()?;
                // Work in between sends the write to the second queue, if there is one.
                copy.fill(1)?;
                inner.write(&data[..len])?;
                copy.copy_from(&whole)?;
                inner.write(&vec![4; len])?;
                assert!(copy.to_vec()? == [&[9], &data[..len], &[9]].concat(), "{len}");
                assert!(inner.to_vec()? == vec![4; len], "{len}");
            }
            Ok(())
        });
    }
}

#[test]
fn a_transfer_takes_the_second_queue_only_to_pass_unrelated_work() {
    let [_, _, seam] = machines();
    let families = || {
        let family = |call: Call| match call.detail {
            Detail::Submit { family, .. } => Some(family),
            _ => None,
        };
        let families: Vec<_> = seam.calls().into_iter().filter_map(family).collect();
        seam.record();
        families
    };
    with_context_on(&seam, |ctx| {
        let (data, x, other) = (noise(MIB, 6), ctx.zeros::<u8>(MIB)?, ctx.zeros::<u8>(4)?);
        ctx.wait()?;
        seam.record();
        x.write(&data)?;
        assert_eq!(families(), [0]);
        other.fill(1)?;
        assert_eq!(x.slice(..4)?.to_vec()?, data[..4]);
        assert_eq!(families(), [0, 1]);
        ctx.wait()?;
        seam.record();
        other.fill(2)?;
        x.write(&vec![3; MIB])?;
        assert_eq!(families(), [0, 1]);
        other.copy_from(&x.slice(MIB - 4..)?)?;
        assert_eq!(other.to_vec()?, [3; 4]);
        Ok(())
    });
}

#[test]
fn small_writes_go_round_the_ring_without_overtaking_the_gpu() {
    const PART: usize = 100_003;
    let data = noise(40 * PART, 2);
    with_context_on(&Seam::new().gpu(card(1, [Family::general(1)])), |ctx| {
        let target = ctx.zeros::<u8>(data.len())?;
        for (i, part) in data.chunks(PART).enumerate() {
            target.slice(i * PART..(i + 1) * PART)?.write(part)?;
        }
        assert!(target.to_vec()? == data);
        Ok(())
    });
}

#[test]
fn unified_memory_needs_no_staging() {
    let seam = Seam::new();
    with_context_on(&seam, |ctx| {
        if !ctx.physical_device().is_unified() {
            crate::support::skip("the device's memory is not unified");
            return Ok(());
        }
        let data = noise(5 * MIB, 3);
        assert!(ctx.upload(&data)?.to_vec()? == data);
        assert_eq!(seam.count("vkCmdCopyBuffer") + seam.count("vkQueueSubmit"), 0);
        Ok(())
    });
}

#[test]
fn pinned_buffers_cross_the_bus_in_one_copy_each_way() {
    let data = noise(9 * MIB, 4);
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            let (up, down) = (ctx.pinned::<u8>(data.len())?, ctx.pinned::<u8>(data.len())?);
            let device = ctx.zeros::<u8>(data.len())?;
            up.map()?.copy_from_slice(&data);
            ctx.flush()?;
            ctx.zeros::<u8>(4)?;
            device.copy_from(&up)?;
            down.copy_from(&device)?;
            device.fill(0)?;
            up.map()?.fill(0);
            assert!(*down.map()? == *data);
            assert_eq!(seam.count("vkCmdCopyBuffer"), 2);
            assert_error(device.map(), InvalidArgument, &["pinned"]);
            Ok(())
        });
    }
}

#[test]
fn fills_take_patterns_of_any_size() {
    with_context(|ctx| {
        let (doubles, triples) = (ctx.zeros::<f64>(50_001)?, ctx.zeros::<[u8; 3]>(5)?);
        doubles.slice(1..)?.fill(0.1)?;
        triples.slice(1..4)?.fill([1, 2, 3])?;
        assert!(doubles.to_vec()? == [vec![0.0], vec![0.1; 50_000]].concat());
        assert_eq!(triples.to_vec()?, [[0; 3], [1, 2, 3], [1, 2, 3], [1, 2, 3], [0; 3]]);
        let overlap = doubles.slice(..9)?.copy_from(&doubles.slice(8..17)?);
        assert_error(overlap, InvalidArgument, &["overlap"]);
        assert_error(doubles.write(&[0.0]), InvalidArgument, &["1 elements", "50001"]);
        Ok(())
    });
}

#[test]
fn the_second_queue_waits_for_work_that_another_thread_adds_during_a_transfer() {
    let [_, _, seam] = machines();
    with_context_on(&seam, |ctx| {
        let (x, other) = (ctx.zeros::<u8>(6 * MIB)?, ctx.zeros::<u8>(4)?);
        ctx.wait()?;
        other.fill(1)?;
        let submits = seam.count("vkQueueSubmit");
        std::thread::scope(|scope| {
            let stall = seam.stall();
            let writer = scope.spawn(|| x.write(&vec![2; 6 * MIB]));
            // The fill and two chunks go out. The third chunk needs the first one's staging.
            while seam.count("vkQueueSubmit") < submits + 3 && !writer.is_finished() {
                std::thread::yield_now();
            }
            x.fill(3)?;
            drop(stall);
            writer.join().unwrap()
        })?;
        assert!(x.to_vec()? == [vec![3; 4 * MIB], vec![2; 2 * MIB]].concat());
        Ok(())
    });
}
