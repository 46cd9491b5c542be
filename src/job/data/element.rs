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
    /// An array with other members before it. The header's size is where the array starts.
    AfterHeader {
        header: Arc<Record>,
        element: Box<Self>,
    },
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
        let Some(element) = BufferElement::of(block) else {
            return Self::after_header(block).unwrap_or_default();
        };
        let is_struct = |only: &Member| element.is_repeated && !only.name().is_empty();
        match element.members {
            [only] if !is_struct(only) => Self::Numbers(only.scalar_type(), only.count() as usize),
            members => Self::Struct(Arc::new(Record::of_members(members, 0, element.stride))),
        }
    }

    fn after_header(block: &Block) -> Option<Self> {
        let (stride, members) = block.array()?;
        let start = members.iter().map(Member::offset_bytes).min()?;
        let element = match members {
            [only] if only.name().is_empty() => {
                Self::Numbers(only.scalar_type(), only.count() as usize)
            }
            _ => {
                Self::Struct(Arc::new(Record::of_members(members, start as usize, stride as usize)))
            }
        };
        let header = Arc::new(Record::of_members(block.members(), 0, start as usize));
        let is_in_order = !block.members().is_empty() && block.size_bytes() <= start;
        is_in_order.then(|| Self::AfterHeader { header, element: Box::new(element) })
    }

    /// The members before its array, if there are any.
    pub fn header(&self) -> Option<&Arc<Record>> {
        if let Self::AfterHeader { header, .. } = self { Some(header) } else { None }
    }

    pub fn of_array(array: &Array) -> Self {
        match array.record() {
            Some(record) => Self::Struct(Arc::new(record.clone())),
            None => Self::Numbers(array.ty(), array.shape().last().copied().unwrap_or(1)),
        }
    }

    pub fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Self::Struct(record) => Some(record),
            Self::AfterHeader { element, .. } => element.record(),
            _ => None,
        }
    }
}
