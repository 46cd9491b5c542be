//! Tells one GPU that is listed twice from two GPUs that look alike.

use crate::device::{PhysicalDevice, Uuid, Workarounds};

/// Lists each GPU once. It keeps the position of its first entry, and uses the first of its drivers
/// that is supported.
pub(super) fn merge<T>(listed: Vec<(T, PhysicalDevice)>) -> Vec<(T, PhysicalDevice)> {
    let mut distinct: Vec<(T, PhysicalDevice)> = Vec::new();
    for next in listed {
        match distinct.iter_mut().find(|known| is_same_gpu(&known.1, &next.1)) {
            Some(known) if !known.1.is_supported() && next.1.is_supported() => *known = next,
            Some(_) => log::debug!("{} is listed again, by {}", next.1.name, next.1.driver_name),
            None => distinct.push(next),
        }
    }
    distinct
}

fn is_same_gpu(a: &PhysicalDevice, b: &PhysicalDevice) -> bool {
    let is_ambiguous = [a, b].iter().all(|it| Workarounds::new(it, None).uuid_is_ambiguous);
    let same_slot = a.pci_address.zip(b.pci_address).map(|(a, b)| a == b);
    let same_model = (a.vendor_id, a.device_id, a.kind) == (b.vendor_id, b.device_id, b.kind);
    let same_uuid = a.uuid == b.uuid && a.uuid != Uuid::default();
    // Two drivers may report different UUIDs for one GPU. But if a single driver reports two UUIDs
    // for one PCI slot, it has partitioned the GPU.
    let is_partition = a.driver_id == b.driver_id && a.uuid != b.uuid;
    same_model && !is_ambiguous && same_slot.map_or(same_uuid, |same| same && !is_partition)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::{DeviceKind, Version};

    /// `VK_DRIVER_ID_MOLTENVK`
    const MOLTENVK: i32 = 14;

    fn gpu(uuid: u8, driver_id: i32, bus: Option<u32>) -> PhysicalDevice {
        PhysicalDevice {
            uuid: Uuid::from_bytes([uuid; 16]),
            driver_id,
            pci_address: bus.map(|bus| [0, bus, 0, 0]),
            ..PhysicalDevice::made_up("GPU", DeviceKind::Discrete)
        }
    }

    fn kept(devices: [PhysicalDevice; 2]) -> Vec<usize> {
        merge(devices.into_iter().enumerate().collect()).into_iter().map(|kept| kept.0).collect()
    }

    #[test]
    fn a_gpu_with_two_manifests_or_two_drivers_counts_once() {
        assert_eq!(kept([gpu(1, 4, None), gpu(1, 4, None)]), [0]);
        assert_eq!(kept([gpu(1, 2, Some(3)), gpu(2, 3, Some(3))]), [0]);
    }

    #[test]
    fn the_driver_that_is_supported_wins() {
        let old = PhysicalDevice { api_version: Version::new(1, 1), ..gpu(1, 2, None) };
        assert_eq!(kept([old, gpu(1, 3, None)]), [1]);
    }

    #[test]
    fn gpus_that_only_look_alike_both_stay() {
        assert_eq!(kept([gpu(1, 4, None), gpu(2, 4, None)]), [0, 1]);
        assert_eq!(kept([gpu(1, 4, Some(3)), gpu(1, 4, Some(4))]), [0, 1]);
        assert_eq!(kept([gpu(1, 4, Some(3)), gpu(2, 4, Some(3))]), [0, 1]);
        assert_eq!(kept([gpu(0, 4, None), gpu(0, 4, None)]), [0, 1]);
        assert_eq!(kept([gpu(1, MOLTENVK, None), gpu(1, MOLTENVK, None)]), [0, 1]);
    }
}
