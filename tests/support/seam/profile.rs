//! Forces fallbacks on a whole suite, as `VKRUN_TEST_PROFILE` says.

use super::{Family, Gpu, MemoryLayout, Seam};

type Change = fn(Gpu) -> Gpu;

const PROFILES: [(&str, Change); 8] = [
    ("no-push-descriptors", |gpu| gpu.hide(ash::khr::push_descriptor::NAME)),
    ("no-budget", |gpu| gpu.hide(ash::ext::memory_budget::NAME)),
    ("discrete", |gpu| gpu.discrete(MemoryLayout::discrete())),
    ("non-coherent", |gpu| gpu.memory(MemoryLayout::non_coherent())),
    ("several-queues", |gpu| {
        gpu.queues([Family::general(4), Family::compute(2), Family::transfer(2)])
    }),
    ("one-queue", |gpu| gpu.queues([Family::general(1)])),
    ("minimum-limits", Gpu::minimum_limits),
    ("vulkan-1.2", |gpu| gpu.api_version(1, 2)),
];

impl Gpu {
    /// The real device, changed by each name in the comma-separated `VKRUN_TEST_PROFILE`.
    pub fn profile() -> Self {
        let names = std::env::var("VKRUN_TEST_PROFILE").unwrap_or_default();
        names.split(',').filter(|name| !name.is_empty()).fold(Self::real(), |gpu, name| {
            let Some((_, change)) = PROFILES.iter().find(|(known, _)| *known == name) else {
                panic!("no test profile `{name}`; there are {:?}", PROFILES.map(|(name, _)| name));
            };
            change(gpu)
        })
    }
}

impl Seam {
    /// A seam that shows every device as [`Gpu::profile`] does.
    pub fn profile() -> Self {
        Self::new().gpu(Gpu::profile())
    }
}
