//! Reads the shapes of a device's cooperative matrices.

use std::{
    ffi::{CStr, c_void},
    mem, ptr,
};

use ash::vk;

use super::{Physical, status};
use crate::{
    device::{CooperativeMatrix, Feature, MatrixScope, PhysicalDevice},
    error::Result,
    scalar::ScalarType,
};

/// `VkCooperativeMatrixPropertiesKHR` where `Tail` is `()`, and
/// `VkCooperativeMatrixFlexibleDimensionsPropertiesNV`, which `ash` lacks, where it is `u32`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Shape<Tail> {
    s_type: vk::StructureType,
    next: *mut c_void,
    sizes: [u32; 3],
    types: [vk::ComponentTypeKHR; 4],
    saturating: vk::Bool32,
    scope: vk::ScopeKHR,
    workgroup_invocations: Tail,
}

const _: () =
    assert!(size_of::<Shape<()>>() == size_of::<vk::CooperativeMatrixPropertiesKHR<'_>>());

const FLEXIBLE_PROPERTIES: vk::StructureType = vk::StructureType::from_raw(1_000_593_001);
const BFLOAT16: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);

pub(super) fn fixed(
    physical: &Physical,
    device: &PhysicalDevice,
) -> Result<Vec<CooperativeMatrix>> {
    if !device.has(Feature::CooperativeMatrix) {
        return Ok(Vec::new());
    }
    let function = c"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
    let s_type = vk::StructureType::COOPERATIVE_MATRIX_PROPERTIES_KHR;
    // SAFETY: the device has the extension, and that function fills that struct.
    let shapes = unsafe { query::<()>(physical, function, s_type)? };
    Ok(shapes.iter().filter_map(|shape| shape.describe(0)).collect())
}

pub(super) fn flexible(
    physical: &Physical,
    device: &PhysicalDevice,
) -> Result<Vec<CooperativeMatrix>> {
    if !device.has(Feature::CooperativeMatrixFlexibleDimensions) {
        return Ok(Vec::new());
    }
    let function = c"vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV";
    // SAFETY: the device has the extension, and that function fills that struct.
    let shapes = unsafe { query::<u32>(physical, function, FLEXIBLE_PROPERTIES)? };
    Ok(shapes.iter().filter_map(|shape| shape.describe(shape.workgroup_invocations)).collect())
}

/// # Safety
///
/// The device must support `function`, which must list structs of `s_type` laid out as `Shape<T>`.
unsafe fn query<T: Copy + Default>(
    physical: &Physical,
    function: &'static CStr,
    s_type: vk::StructureType,
) -> Result<Vec<Shape<T>>> {
    type List<T> =
        unsafe extern "system" fn(vk::PhysicalDevice, *mut u32, *mut Shape<T>) -> vk::Result;
    let instance = &physical.instance;
    let call = function.to_str().unwrap_or_default();
    // SAFETY: the instance is alive, and the caller vouches for the function's type.
    let list: Option<List<T>> = unsafe {
        mem::transmute(
            instance.entry.get_instance_proc_addr(instance.ash.handle(), function.as_ptr()),
        )
    };
    let Some(list) = list else { return Ok(Vec::new()) };
    let blank = Shape {
        s_type,
        next: ptr::null_mut(),
        sizes: [0; 3],
        types: Default::default(),
        saturating: vk::FALSE,
        scope: vk::ScopeKHR::default(),
        workgroup_invocations: T::default(),
    };
    let mut count = 0;
    // SAFETY: a null array asks only for the count.
    status::check(call, unsafe { list(physical.handle, &mut count, ptr::null_mut()) }.result())?;
    let mut shapes = vec![blank; count as usize];
    // SAFETY: `shapes` has room for `count` structs.
    let listed = unsafe { list(physical.handle, &mut count, shapes.as_mut_ptr()) };
    status::check(call, listed.result())?;
    shapes.truncate(count as usize);
    Ok(shapes)
}

impl<T> Shape<T> {
    fn describe(&self, workgroup_invocations: u32) -> Option<CooperativeMatrix> {
        let [m, n, k] = self.sizes;
        let [a, b, c, result] = self.types.map(scalar_type);
        Some(CooperativeMatrix {
            m,
            n,
            k,
            a: a?,
            b: b?,
            c: c?,
            result: result?,
            saturating: self.saturating != vk::FALSE,
            scope: match self.scope {
                vk::ScopeKHR::SUBGROUP => MatrixScope::Subgroup,
                vk::ScopeKHR::WORKGROUP => MatrixScope::Workgroup,
                _ => return None,
            },
            workgroup_invocations: (workgroup_invocations != 0).then_some(workgroup_invocations),
        })
    }
}

fn scalar_type(component: vk::ComponentTypeKHR) -> Option<ScalarType> {
    use vk::ComponentTypeKHR as Component;
    Some(match component {
        Component::FLOAT16 => ScalarType::F16,
        Component::FLOAT32 => ScalarType::F32,
        Component::FLOAT64 => ScalarType::F64,
        BFLOAT16 => ScalarType::Bf16,
        Component::SINT8 => ScalarType::I8,
        Component::SINT16 => ScalarType::I16,
        Component::SINT32 => ScalarType::I32,
        Component::SINT64 => ScalarType::I64,
        Component::UINT8 => ScalarType::U8,
        Component::UINT16 => ScalarType::U16,
        Component::UINT32 => ScalarType::U32,
        Component::UINT64 => ScalarType::U64,
        _ => return None,
    })
}
