//! A device's memory.

/// One of the device's memory types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MemoryType {
    pub heap: usize,
    pub device_local: bool,
    pub host_visible: bool,
    pub host_coherent: bool,
    pub host_cached: bool,
    /// Protected, lazily allocated or device-coherent: not for ordinary resources.
    pub special: bool,
}

/// One of the device's heaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Heap {
    pub size: u64,
    pub device_local: bool,
}

/// The memory of a device, or of several, at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryInfo {
    total: u64,
    used: Option<u64>,
    unified: u64,
}

impl MemoryInfo {
    /// `usage` has an entry for each heap.
    pub(crate) fn new(heaps: &[Heap], usage: Option<&[u64]>, is_unified: bool) -> Self {
        // An integrated GPU often marks only a small carve-out as device-local, but uses the other
        // heaps at the same speed.
        let counted = || (0..heaps.len()).filter(|&heap| is_unified || heaps[heap].device_local);
        let total = counted().map(|heap| heaps[heap].size).fold(0, u64::saturating_add);
        let used =
            usage.map(|usage| counted().map(|heap| usage[heap]).fold(0, u64::saturating_add));
        Self { total, used, unified: if is_unified { total } else { 0 } }
    }

    /// The sum over several devices. Its use is known only if every device's use is known.
    pub(crate) fn sum(devices: impl IntoIterator<Item = Self>) -> Self {
        devices.into_iter().fold(Self { total: 0, used: Some(0), unified: 0 }, |sum, next| Self {
            total: sum.total.saturating_add(next.total),
            used: sum.used.zip(next.used).map(|(sum, next)| sum.saturating_add(next)),
            unified: sum.unified.saturating_add(next.unified),
        })
    }

    /// The bytes that the device can use at full speed.
    pub fn total_bytes(&self) -> u64 {
        self.total
    }

    /// The bytes of the [total](Self::total_bytes) in use by this process, as the driver estimates
    /// them. `None` without `VK_EXT_memory_budget`.
    pub fn used_bytes(&self) -> Option<u64> {
        self.used
    }

    /// The bytes of the [total](Self::total_bytes) that are the host's memory too.
    pub fn unified_bytes(&self) -> u64 {
        self.unified
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAPS: [Heap; 2] =
        [Heap { size: 512, device_local: true }, Heap { size: 8000, device_local: false }];

    #[test]
    fn a_discrete_gpu_counts_only_its_own_heaps() {
        let memory = MemoryInfo::new(&HEAPS, Some(&[10, 20]), false);
        assert_eq!(
            (memory.total_bytes(), memory.used_bytes(), memory.unified_bytes()),
            (512, Some(10), 0)
        );
    }

    #[test]
    fn an_integrated_gpu_counts_every_heap() {
        let memory = MemoryInfo::new(&HEAPS, Some(&[10, 20]), true);
        assert_eq!(
            (memory.total_bytes(), memory.used_bytes(), memory.unified_bytes()),
            (8512, Some(30), 8512)
        );
    }

    #[test]
    fn one_unknown_usage_makes_the_sum_unknown() {
        let known = MemoryInfo::new(&HEAPS, Some(&[10, 20]), false);
        let sum = MemoryInfo::sum([known, MemoryInfo::new(&HEAPS, None, true)]);
        assert_eq!((sum.total_bytes(), sum.used_bytes(), sum.unified_bytes()), (9024, None, 8512));
        assert_eq!(MemoryInfo::sum([known, known]).used_bytes(), Some(20));
    }
}
