//! The seam's own checks can fail: here raw Vulkan breaks the rules that the library must keep.

use std::{fs, path::Path};

use ash::vk;

use crate::support::{
    self,
    seam::{Gpu, MemoryLayout, Seam},
    sweep::fallible_functions,
};

#[test]
fn the_seam_notices_live_objects_unflushed_writes_and_broken_rules() {
    let gpu = Gpu::real()
        .memory(MemoryLayout::never_coherent())
        .limits(|limits| limits.non_coherent_atom_size = 512);
    let seam = Seam::new().gpu(gpu);
    support::with_runtime_on(&seam, support::config(), |runtime| {
        let adapter = runtime.default_adapter()?;
        let device = adapter.raw_handles().device;
        let live = || seam.live().get("DeviceMemory").copied().unwrap_or(0);
        let before = live();
        // SAFETY: each call is valid on the real device, and the mapping is 1,024 bytes long.
        unsafe {
            let mapped =
                vk::MemoryAllocateInfo::default().allocation_size(1024).memory_type_index(2);
            let memory = device.allocate_memory(&mapped, None).unwrap();
            assert_eq!(live(), before + 1);

            let bytes =
                device.map_memory(memory, 0, 1024, Default::default()).unwrap().cast::<u8>();
            let range = |size| [vk::MappedMemoryRange::default().memory(memory).size(size)];
            bytes.write_bytes(1, 1024);
            device.flush_mapped_memory_ranges(&range(1024)).unwrap();
            bytes.write_bytes(2, 1024);
            device.flush_mapped_memory_ranges(&range(512)).unwrap();
            device.invalidate_mapped_memory_ranges(&range(1024)).unwrap();
            assert_eq!([*bytes.add(511), *bytes.add(512)], [2, 1]);
            assert_eq!(seam.take_breaches(), [""; 0]);

            // No real atom is above 256 bytes.
            device.flush_mapped_memory_ranges(&range(256)).unwrap();
            assert_eq!(seam.take_breaches().len(), 1);
            device.free_memory(memory, None);
        }
        assert_eq!(live(), before);
        Ok(())
    });
}

/// The sweep can fail only what the seam wraps. The library names each call whose status it checks.
#[test]
fn the_sweep_knows_and_the_seam_wraps_every_call_that_the_library_checks() {
    fn names_in(folder: &Path, names: &mut Vec<String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                names_in(&path, names);
            } else {
                let code = fs::read_to_string(path).unwrap();
                let texts = code.split("\"vk").skip(1).filter_map(|rest| rest.split('"').next());
                let calls = texts.filter(|text| text.starts_with(char::is_uppercase));
                // The tests' windows are XCB's.
                names.extend(calls.map(|call| format!("vk{}", call.replace('*', "Xcb"))));
            }
        }
    }
    let mut names = Vec::new();
    names_in(Path::new("src/raw"), &mut names);
    assert!(names.len() > 30, "{names:?}");
    names.retain(|name| !fallible_functions().any(|known| known == name));
    assert_eq!(names, [""; 0]);
    assert_eq!(fallible_functions().find(|function| !Seam::wraps(function)), None);
}
