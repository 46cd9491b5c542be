//! Push constants and specialisation constants.

use std::ffi::{c_char, c_void};

use vkrun::{Result, Scalar, ScalarType};

use crate::arguments::{array, invalid, text};

/// The C type of a constant's values. They are range-checked into the type that the shader
/// declares.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Type {
    Int32 = 1,
    Uint32 = 2,
    Int64 = 3,
    Uint64 = 4,
    Float = 5,
    Double = 6,
}

pub type RawType = u32;

impl Type {
    const ALL: [(Self, ScalarType); 6] = [
        (Self::Int32, ScalarType::I32),
        (Self::Uint32, ScalarType::U32),
        (Self::Int64, ScalarType::I64),
        (Self::Uint64, ScalarType::U64),
        (Self::Float, ScalarType::F32),
        (Self::Double, ScalarType::F64),
    ];
}

/// A push constant or a specialisation constant. A `bool` is given as the integer 0 or 1.
#[repr(C)]
#[derive(Debug)]
pub struct Constant {
    /// The shader's name for it. A specialisation constant also answers to its id, in digits.
    pub name: *const c_char,
    pub value_type: RawType,
    pub values: *const c_void,
    /// 1 for a scalar, 3 for a `vec3`, and so on.
    pub count: usize,
}

impl Constant {
    /// Its pointers must be null or valid.
    pub(crate) unsafe fn read(&self) -> Result<(&str, Vec<Scalar>)> {
        // SAFETY: the caller's promise.
        let name = unsafe { text(self.name, "constants[].name")? };
        let known = Type::ALL.into_iter().find(|&(tag, _)| tag as u32 == self.value_type);
        let (_, ty) = known.ok_or_else(|| {
            invalid(format!("the type of `{name}` is {}, which is no VkrunType", self.value_type))
        })?;
        let size = self.count.saturating_mul(ty.size_bytes());
        // SAFETY: the caller's promise.
        let bytes = unsafe { array(self.values.cast::<u8>(), size, "constants[].values")? };
        let bits: Vec<u64> = match ty.size_bytes() {
            4 => bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word).into()).collect(),
            _ => bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect(),
        };
        Ok((name, bits.into_iter().map(|bits| Scalar::from_bits(bits, ty)).collect()))
    }
}
