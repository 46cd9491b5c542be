//! What a binding holds, for data that has no type of its own.

use std::sync::Arc;

use vkrun::{Binding, Block, Member, ScalarType};

use super::{Array, Record, layout::BufferElement};

/// One element of the shader's array.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Element {
    #[default]
    Unknown,
    /// A scalar, a vector or a matrix of so many numbers.
    Numbers(ScalarType, usize),
    Struct(Arc<Record>),
}

impl Element {
    pub fn of_binding(binding: &Binding) -> Self {
        let ty =
            binding.image().map(|it| it.scalar_type()).or(binding.scalar_types().first().copied());
        match (binding.layouts().first().map(Self::of_block), ty) {
            (None | Some(Self::Unknown), Some(ty)) => Self::Numbers(ty, 1),
            (found, _) => found.unwrap_or_default(),
        }
    }

    pub fn of_block(block: &Block) -> Self {
        let Some(element) = BufferElement::of(block) else { return Self::Unknown };
        let is_struct = |only: &Member| element.is_repeated && !only.name().is_empty();
        match element.members {
            [only] if !is_struct(only) => Self::Numbers(only.scalar_type(), only.count() as usize),
            members => Self::Struct(Arc::new(Record::of_members(members, element.stride))),
        }
    }

    pub fn of_array(array: &Array) -> Self {
        match array.record() {
            Some(record) => Self::Struct(Arc::new(record.clone())),
            None => Self::Numbers(array.ty(), array.shape().last().copied().unwrap_or(1)),
        }
    }

    pub fn record(&self) -> Option<&Arc<Record>> {
        if let Self::Struct(record) = self { Some(record) } else { None }
    }
}
