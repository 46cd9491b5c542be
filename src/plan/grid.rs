//! Sizes of workgroups and grids, against the device's limits.

use crate::{
    device::Limits,
    error::{Bytes, Result, ensure},
};

const AXES: [char; 3] = ['x', 'y', 'z'];

/// How many groups to dispatch, as the caller said it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Size {
    Threads([usize; 3]),
    Groups([usize; 3]),
}

/// The groups on each axis, which must be within `max`.
#[inline]
pub(crate) fn groups(size: Size, local_size: [u32; 3], max: [u32; 3]) -> Result<[u32; 3]> {
    let groups = match size {
        Size::Groups(groups) => groups,
        Size::Threads(threads) => std::array::from_fn(|i| match threads[i] {
            1 => 1,
            n => n.div_ceil(local_size[i] as usize),
        }),
    };
    for i in 0..3 {
        ensure!(
            groups[i] <= max[i] as usize,
            LimitExceeded,
            "the grid has {} groups along {}, but the device allows at most {} \
             (maxComputeWorkGroupCount); use another axis too, or more work for each thread",
            groups[i],
            AXES[i],
            max[i]
        );
    }
    Ok(groups.map(|n| n as u32))
}

/// Checks a workgroup's size and shared memory.
pub(crate) fn check_workgroup(size: [u32; 3], shared_bytes: u64, limits: &Limits) -> Result<()> {
    for ((n, max), axis) in size.into_iter().zip(limits.max_compute_work_group_size).zip(AXES) {
        ensure!(
            n <= max,
            LimitExceeded,
            "the workgroup's size along {axis} is {n}, but the device allows at most {max} \
             (maxComputeWorkGroupSize)"
        );
    }
    let invocations: u128 = size.into_iter().map(u128::from).product();
    let max = limits.max_compute_work_group_invocations;
    ensure!(
        invocations <= max.into(),
        LimitExceeded,
        "the workgroup has {invocations} invocations, but the device allows at most {max} \
         (maxComputeWorkGroupInvocations)"
    );
    let max = limits.max_compute_shared_memory_size.into();
    ensure!(
        shared_bytes <= max,
        LimitExceeded,
        "the workgroup uses {} of shared memory, but the device has {} \
         (maxComputeSharedMemorySize)",
        Bytes(shared_bytes),
        Bytes(max)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_round_up_to_whole_groups() {
        let of = |threads| groups(Size::Threads(threads), [64, 2, 1], [100; 3]);
        assert_eq!(of([65, 1, 7]).unwrap(), [2, 1, 7]);
        assert_eq!(of([0, 4, 1]).unwrap(), [0, 2, 1]);
        assert!(of([6401, 1, 1]).unwrap_err().to_string().contains("101 groups along x"));
        assert!(of([1, usize::MAX, 1]).is_err());
    }
}
