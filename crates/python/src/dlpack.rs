//! Changes the labels of a DLPack capsule. NumPy makes and takes the capsules, but knows neither
//! CUDA nor `bfloat16`.

use std::ffi::c_void;

use pyo3::{prelude::*, types::PyCapsule};

const CUDA: i32 = 2;

/// The start of `DLTensor` in <https://dmlc.github.io/dlpack/latest/c_api.html>.
#[repr(C)]
struct Header {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    type_code: u8,
}

/// The start of `DLManagedTensorVersioned`. The older `DLManagedTensor` starts with its tensor.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Header,
}

/// Puts the memory on that CUDA device, and replaces the first type code by the second. Says
/// whether the type had that code.
#[pyfunction]
pub fn relabel(
    capsule: &Bound<'_, PyCapsule>,
    cuda_device: Option<i32>,
    codes: Option<[u8; 2]>,
) -> PyResult<bool> {
    // SAFETY: a capsule of either name points to that struct, which nobody has consumed yet. The
    // version comes first in all versions, and the rest is read only in the one that is known here.
    let header = unsafe {
        match capsule
            .pointer_checked(Some(c"dltensor_versioned"))
            .map(|it| it.cast::<Versioned>().as_ptr())
        {
            Ok(versioned) if (*versioned).version[0] != 1 => return Ok(false),
            Ok(versioned) => &mut (*versioned).tensor,
            Err(_) => capsule.pointer_checked(Some(c"dltensor"))?.cast::<Header>().as_mut(),
        }
    };
    if let Some(ordinal) = cuda_device {
        (header.device_type, header.device_id) = (CUDA, ordinal);
    }
    let change = codes.filter(|&[from, _]| header.type_code == from);
    Ok(change.map(|[_, to]| header.type_code = to).is_some())
}
