//! The calls into CUDA's driver, which is loaded when it is first needed.

use std::{
    mem::{self, MaybeUninit},
    os::fd::AsRawFd,
    process, ptr,
    sync::OnceLock,
};

use cudarc::driver::sys::{self, CUexternalMemoryHandleType as HandleType, CUresult};
use vkrun::{Buffer, Error, ErrorKind, PhysicalDevice, Result};

fn check(result: CUresult) -> Result<()> {
    result
        .result()
        .map_err(|_| Error::new(ErrorKind::Driver, format!("CUDA failed with {result:?}")))
}

/// CUDA's number for the device, if its driver is here and shows that. A process has one device.
pub fn ordinal(device: &PhysicalDevice) -> Option<i32> {
    static ORDINAL: OnceLock<Option<i32>> = OnceLock::new();
    // SAFETY: the library is NVIDIA's driver, and each call gets valid pointers.
    *ORDINAL.get_or_init(|| unsafe {
        let mut count = 0;
        (device.vendor_name() == "NVIDIA" && sys::is_culib_present()).then_some(())?;
        check(sys::cuInit(0)).and_then(|()| check(sys::cuDeviceGetCount(&mut count))).ok()?;
        (0..count).find(|&ordinal| {
            let mut uuid = sys::CUuuid { bytes: [0; 16] };
            check(sys::cuDeviceGetUuid_v2(&mut uuid, ordinal)).is_ok()
                && bytemuck::bytes_of(&uuid.bytes) == device.uuid().as_bytes()
        })
    })
}

/// A buffer in the primary context of CUDA's device, which is the one that frameworks use.
pub struct Mapping {
    context: sys::CUcontext,
    memory: sys::CUexternalMemory,
    address: sys::CUdeviceptr,
    process: u32,
}

// SAFETY: CUDA's handles may be used on any thread, and each use makes the context current first.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(buffer: &Buffer<u8>) -> Result<Self> {
        let ordinal = ordinal(buffer.context().physical_device());
        let ordinal = ordinal
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "CUDA does not have this device"))?;
        // SAFETY: the caller makes the two sides take turns.
        let (fd, layout) = unsafe { buffer.export_fd()? };
        let mut mapping = Self {
            context: ptr::null_mut(),
            memory: ptr::null_mut(),
            address: 0,
            process: process::id(),
        };
        // SAFETY: the pointer is valid. The context is never released, as in the frameworks.
        check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut mapping.context, ordinal) })?;
        let handle = sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC {
            type_: HandleType::CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
            handle: sys::CUDA_EXTERNAL_MEMORY_HANDLE_DESC_st__bindgen_ty_1 { fd: fd.as_raw_fd() },
            size: layout.allocation_size,
            flags: if layout.is_dedicated { sys::CUDA_EXTERNAL_MEMORY_DEDICATED } else { 0 },
            reserved: [0; 16],
        };
        let range = sys::CUDA_EXTERNAL_MEMORY_BUFFER_DESC {
            offset: 0,
            size: layout.allocation_size,
            flags: 0,
            reserved: [0; 16],
        };
        let Self { context, memory, address, .. } = &mut mapping;
        // SAFETY: the file is an allocation of this size on this device, and the pointers are
        // valid.
        in_context(*context, || unsafe {
            check(sys::cuImportExternalMemory(memory, &handle))?;
            mem::forget(fd); // CUDA owns it now.
            check(sys::cuExternalMemoryGetMappedBuffer(address, *memory, &range))
        })?;
        Ok(mapping)
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Waits for every stream of the device.
    pub fn wait_for_cuda(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        in_context(self.context, || check(unsafe { sys::cuCtxSynchronize() }))
    }
}

fn in_context(context: sys::CUcontext, work: impl FnOnce() -> Result<()>) -> Result<()> {
    // SAFETY: the context is retained, and the thread's own is put back.
    unsafe {
        check(sys::cuCtxPushCurrent_v2(context))?;
        work().and(check(sys::cuCtxPopCurrent_v2(MaybeUninit::uninit().as_mut_ptr())))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.memory.is_null() || self.process != process::id() {
            return;
        }
        // At exit CUDA may be gone already, and then its memory is too.
        _ = self.wait_for_cuda().and_then(|()| {
            // SAFETY: no framework holds the array any more, and their work on it is done.
            in_context(self.context, || unsafe {
                check(sys::cuMemFree_v2(self.address))?;
                check(sys::cuDestroyExternalMemory(self.memory))
            })
        });
    }
}
