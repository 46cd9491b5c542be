//! What reflection tells a program about a shader.

mod binding;
pub(super) mod block;
mod entry_point;
mod key;
mod requirements;

pub(crate) use self::binding::WithoutFormat;
pub use self::{
    binding::{Binding, BindingKind, ImageType},
    block::{Block, MatrixShape, Member},
    entry_point::{EntryPoint, SpecConstant, Specialization},
    key::{BindingKey, SpecKey},
    requirements::Requirements,
};
