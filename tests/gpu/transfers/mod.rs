//! Moving bytes: to and from the host, through the cache, and between contexts.

mod cache;
mod heaps;
mod host;
mod pending;
mod sharing;

use vkrun::ash::vk::PhysicalDeviceType;

use crate::support::seam::{Family, Gpu, MemoryLayout, Seam};

const MIB: usize = 1 << 20;

fn card(id: u8, queues: impl IntoIterator<Item = Family>) -> Gpu {
    Gpu::new("card", PhysicalDeviceType::DISCRETE_GPU, id)
        .memory(MemoryLayout::discrete())
        .queues(queues)
}

/// The real device, then a card with one queue, then one with a transfer queue too.
fn machines() -> [Seam; 3] {
    let two = [Family::general(2), Family::transfer(1)];
    [Seam::profile(), Seam::new().gpu(card(1, [Family::general(1)])), Seam::new().gpu(card(1, two))]
}

fn two_cards() -> Seam {
    Seam::new().gpus([card(1, [Family::general(1)]), card(2, [Family::general(1)])])
}

fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
