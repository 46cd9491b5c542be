//! Machines with several GPUs: counting them, summing their memory, and choosing one.

use ash::vk::{self, MemoryPropertyFlags as Flags, PhysicalDeviceType as Kind};
use vkrun::{DeviceMapping, ErrorKind, Result, Runtime, Select};

use crate::support::{
    self, assert_error, process,
    seam::{Family, Gpu, MemoryLayout, Seam},
};

const GIB: u64 = 1 << 30;

fn on_machine(gpus: impl IntoIterator<Item = Gpu>, test: impl FnOnce(&Runtime) -> Result<()>) {
    support::with_runtime_on(
        &Seam::new().gpus(gpus),
        support::config().ignore_environment(true),
        test,
    );
}

/// A discrete card with 8.25 GiB.
fn card(id: u8) -> Gpu {
    Gpu::new("Card", Kind::DISCRETE_GPU, id).memory(MemoryLayout::discrete())
}

#[test]
fn a_gpu_that_two_manifests_offer_counts_once_and_so_does_its_memory() {
    on_machine([card(1), card(1)], |runtime| {
        assert_eq!(runtime.gpu_names(), ["Card"]);
        assert_eq!(runtime.gpu_memory().total_bytes(), 8 * GIB + GIB / 4);
        Ok(())
    });
}

#[test]
fn two_identical_cards_both_stay_and_have_an_adapter_each() {
    on_machine([card(1), card(2)], |runtime| {
        assert_eq!(runtime.gpu_names(), ["Card", "Card"]);
        assert_eq!(runtime.gpu_memory().total_bytes(), 16 * GIB + GIB / 2);
        let second = runtime.create_adapter("gpu:1")?;
        assert!(runtime.devices()[0].adapter().is_none());
        assert_ne!(runtime.default_adapter()?, second);
        assert_eq!(runtime.create_adapter("1")?, second);
        Ok(())
    });
}

#[test]
fn two_moltenvk_devices_with_one_uuid_both_stay() {
    let gpu =
        card(1).driver(vk::DriverId::MOLTENVK, c"MoltenVK").hide(ash::ext::pci_bus_info::NAME);
    on_machine([gpu.clone(), gpu], |runtime| {
        assert_eq!(runtime.devices().len(), 2);
        Ok(())
    });
}

#[test]
fn every_heap_of_an_integrated_gpu_counts_and_without_a_budget_usage_is_unknown() {
    let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT;
    let layout = MemoryLayout::default()
        .heap(GIB / 2, &[Flags::DEVICE_LOCAL])
        .heap(6 * GIB, &[mapped, mapped | Flags::HOST_CACHED])
        .heap(GIB / 4, &[Flags::DEVICE_LOCAL | mapped]);
    let gpu = Gpu::new("APU", Kind::INTEGRATED_GPU, 1).memory(layout);
    let budget = ash::ext::memory_budget::NAME;
    for (gpu, used) in [(gpu.clone().hide(budget), None), (gpu.add_extension(budget), Some(0))] {
        on_machine([gpu], |runtime| {
            for memory in [runtime.devices()[0].memory(), runtime.gpu_memory()] {
                let total = 6 * GIB + 3 * GIB / 4;
                assert_eq!(
                    (memory.total_bytes(), memory.unified_bytes(), memory.used_bytes()),
                    (total, total, used)
                );
            }
            Ok(())
        });
    }
}

/// The software device comes first, and two of the discrete GPUs cannot be used.
fn crowded_machine() -> [Gpu; 7] {
    let gpu = |name, kind, id, vendor| {
        Gpu::new(name, kind, id).vendor(vendor).driver(vk::DriverId::MESA_VENUS, c"other")
    };
    [
        gpu("Software", Kind::CPU, 1, 0x10005),
        gpu("Old", Kind::DISCRETE_GPU, 2, 0x10de).api_version(1, 1),
        gpu("Copier", Kind::DISCRETE_GPU, 3, 0x10de).queues([Family::transfer(1)]),
        gpu("Virtio", Kind::VIRTUAL_GPU, 4, 0x1af4),
        gpu("Iris", Kind::INTEGRATED_GPU, 5, 0x8086),
        gpu("Radeon", Kind::DISCRETE_GPU, 6, 0x1002).driver(vk::DriverId::MESA_RADV, c"radv"),
        gpu("GeForce", Kind::DISCRETE_GPU, 7, 0x10de),
    ]
}

#[test]
fn the_default_is_the_gpu_even_where_the_software_device_comes_first() {
    on_machine(crowded_machine(), |runtime| {
        assert_eq!(runtime.default_adapter()?.physical_device().name(), "Radeon");
        assert_eq!(runtime.gpu_names(), ["Virtio", "Iris", "Radeon", "GeForce"]);
        Ok(())
    });
}

#[test]
fn each_selector_picks_its_device() {
    on_machine(crowded_machine(), |runtime| {
        let name = |found: &DeviceMapping| found.physical_device().name().to_owned();
        for (text, expected) in [
            ("best", "Radeon"),
            ("First", "Software"),
            ("GPU", "Radeon"),
            ("high-performance", "Radeon"),
            ("low-power", "Iris"),
            ("cpu", "Software"),
            ("3", "Virtio"),
            ("gpu:1", "Iris"),
            ("uuid:07070707-0707-0707-0707-070707070707", "GeForce"),
            ("name:intel|nvidia", "GeForce"),
            ("name:RADV", "Radeon"),
            ("name:virt", "Virtio"),
        ] {
            assert_eq!(name(runtime.select(text)?), expected, "{text}");
        }
        let not_amd = Select::gpu().filter(|device| device.vendor_name() != "AMD");
        let ranking: Vec<_> = not_amd.matches(runtime.devices()).into_iter().map(name).collect();
        assert_eq!(ranking, ["GeForce", "Iris", "Virtio"]);
        let last = |devices: &[DeviceMapping]| devices.len().checked_sub(1);
        assert_eq!(name(runtime.select(last)?), "GeForce");
        Ok(())
    });
}

#[test]
fn a_device_that_cannot_be_used_is_listed_with_the_reason() {
    on_machine(crowded_machine(), |runtime| {
        for (index, reason) in [(1, "Vulkan 1.1"), (2, "compute")] {
            let device = runtime.devices()[index].physical_device();
            assert!(device.unsupported_reason().unwrap().contains(reason));
            assert_error(
                runtime.create_adapter(Select::index(index)),
                ErrorKind::NoDevice,
                &[reason],
            );
            let by_closure = runtime.create_adapter(|_: &[DeviceMapping]| Some(index));
            assert_error(by_closure, ErrorKind::Unsupported, &[reason]);
        }
        assert_error(runtime.select(|_: &[DeviceMapping]| Some(7)), ErrorKind::NoDevice, &["7"]);
        Ok(())
    });
}

#[test]
fn the_environment_selects_unless_the_code_does_or_ignores_it() {
    let chosen = |config: vkrun::RuntimeConfig| {
        let seam = Seam::new().gpus(crowded_machine());
        let runtime = Runtime::new(config.entry(seam.entry())).unwrap();
        runtime.default_device().unwrap().physical_device().name().to_owned()
    };
    process::isolated_with(
        |child| child.env("VKRUN_DEVICE", "low-power"),
        || {
            assert_eq!(chosen(support::config()), "Iris");
            assert_eq!(chosen(support::config().selector("cpu")), "Software");
            assert_eq!(chosen(support::config().ignore_environment(true)), "Radeon");
        },
    );
}
