//! CUDA's end of a Vulkan timeline semaphore, which cudarc does not wrap.

use std::os::fd::{AsRawFd, OwnedFd};
use std::{mem, ptr, sync::Arc};

use cudarc::driver::sys::{self, CUexternalSemaphoreHandleType as HandleType};
use cudarc::driver::{CudaStream, DriverError};

pub struct CudaSemaphore {
    handle: sys::CUexternalSemaphore,
    stream: Arc<CudaStream>,
}

impl CudaSemaphore {
    pub fn import(fd: OwnedFd, stream: &Arc<CudaStream>) -> Result<Self, DriverError> {
        let description = sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC {
            type_: HandleType::CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD,
            handle: sys::CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC_st__bindgen_ty_1 {
                fd: fd.as_raw_fd(),
            },
            flags: 0,
            reserved: [0; 16],
        };
        let mut handle = ptr::null_mut();
        // SAFETY: both pointers are valid, and the driver checks the file.
        unsafe { sys::cuImportExternalSemaphore(&mut handle, &description) }.result()?;
        mem::forget(fd); // CUDA owns it now.
        Ok(Self { handle, stream: stream.clone() })
    }

    /// Makes later work on the stream wait for the value.
    pub fn wait(&self, value: u64) -> Result<(), DriverError> {
        // SAFETY: zeros are the parameters' defaults, and both handles are alive.
        unsafe {
            let mut parameters: sys::CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS = mem::zeroed();
            parameters.params.fence.value = value;
            sys::cuWaitExternalSemaphoresAsync(
                &self.handle,
                &parameters,
                1,
                self.stream.cu_stream(),
            )
        }
        .result()
    }

    /// Sets the value once the earlier work on the stream is done.
    pub fn signal(&self, value: u64) -> Result<(), DriverError> {
        // SAFETY: zeros are the parameters' defaults, and both handles are alive.
        unsafe {
            let mut parameters: sys::CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS = mem::zeroed();
            parameters.params.fence.value = value;
            sys::cuSignalExternalSemaphoresAsync(
                &self.handle,
                &parameters,
                1,
                self.stream.cu_stream(),
            )
        }
        .result()
    }
}

impl Drop for CudaSemaphore {
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
        // SAFETY: nothing on the stream uses it any more.
        let _ = unsafe { sys::cuDestroyExternalSemaphore(self.handle) };
    }
}
