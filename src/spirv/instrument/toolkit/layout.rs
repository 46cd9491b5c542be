//! Where the parts of a variable lie.
//!
//! Buffers have the layout that their decorations give. Shared variables have none, so for their
//! shadow they are taken to be packed.

use std::{collections::HashMap, rc::Rc};

use spirv::{Decoration, StorageClass};

use super::{
    Id,
    module::{Module, Type},
};

/// A type, with the decorations of the member that it is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub ty: Id,
    is_explicit: bool,
    matrix_stride: Option<u32>,
    is_row_major: bool,
}

pub(crate) enum Parts {
    /// A number, a `bool` or a device address.
    Scalar { bytes: u32 },
    /// The offset of each member.
    Members(Rc<[(u32, Layout)]>),
    /// An array, a vector or a matrix.
    Elements { len: Length, stride: u32, element: Layout },
    /// An image, a cooperative matrix, or another type that has no bytes.
    None,
}

#[derive(Clone, Copy)]
pub(crate) enum Length {
    Known(u32),
    /// A constant that only the driver can work out.
    Constant(Id),
    /// That of the array at the end of a buffer.
    Open,
}

/// What has been worked out about layouts. Without it each access would walk its whole type, whose
/// size can double with each declaration.
#[derive(Default)]
pub(crate) struct LayoutCache {
    members: HashMap<Layout, Rc<[(u32, Layout)]>>,
    measures: HashMap<Layout, Measures>,
}

#[derive(Clone, Copy, Default)]
struct Measures {
    size: u32,
    smallest_scalar: Option<u32>,
    scalar_count: Option<u32>,
}

impl Layout {
    /// The layout of what a pointer points to.
    pub(crate) fn of_pointee(module: &Module, pointer: Id) -> Self {
        use StorageClass::*;
        let (class, ty) = module.pointee(pointer).unwrap_or((Function, 0));
        let is_explicit =
            matches!(class, StorageBuffer | Uniform | PushConstant | PhysicalStorageBuffer)
                || module.decoration(ty, None, Decoration::Block).is_some();
        Self { is_explicit, ..Self::packed(ty) }
    }

    pub(crate) fn packed(ty: Id) -> Self {
        Self { ty, is_explicit: false, matrix_stride: None, is_row_major: false }
    }

    pub(crate) fn parts(self, module: &Module) -> Parts {
        let inner = |ty| Self { ty, ..self };
        let elements = |len, stride: Option<u32>, element: Self| Parts::Elements {
            len,
            stride: stride.unwrap_or_else(|| element.size(module)),
            element,
        };
        match module.ty(self.ty) {
            Type::Bool => Parts::Scalar { bytes: 4 },
            Type::Int { bits, .. } | Type::Float { bits, .. } => {
                Parts::Scalar { bytes: bits.div_ceil(8) }
            }
            Type::Pointer { class: StorageClass::PhysicalStorageBuffer, .. } => {
                Parts::Scalar { bytes: 8 }
            }
            // Inside a row-major member, a vector is a column of the matrix.
            Type::Vector { component, len } => elements(
                Length::Known(len),
                self.matrix_stride.filter(|_| self.is_row_major),
                inner(component),
            ),
            Type::Matrix { column, len } => {
                let scalar = inner(module.components(column).0).size(module);
                let stride = if self.is_row_major { Some(scalar) } else { self.matrix_stride };
                elements(Length::Known(len), stride, inner(column))
            }
            Type::Array { element, len } => {
                let known = |id| module.constant(id).map_or(Length::Constant(id), Length::Known);
                let stride = self.decoration(module, None, Decoration::ArrayStride);
                elements(len.map_or(Length::Open, known), stride, inner(element))
            }
            Type::Struct(members) => Parts::Members(self.members(module, &members)),
            _ => Parts::None,
        }
    }

    fn decoration(
        self,
        module: &Module,
        member: Option<u32>,
        decoration: Decoration,
    ) -> Option<u32> {
        module.decoration(self.ty, member, decoration).filter(|_| self.is_explicit)
    }

    fn members(self, module: &Module, types: &[Id]) -> Rc<[(u32, Self)]> {
        if let Some(members) = module.layouts.borrow().members.get(&self) {
            return members.clone();
        }
        let mut members: Vec<(u32, Self)> = Vec::new();
        for (&ty, index) in types.iter().zip(0..) {
            let decoration = |it| self.decoration(module, Some(index), it);
            let end = || {
                members.last().map_or(0, |(start, last)| start.saturating_add(last.size(module)))
            };
            let offset = decoration(Decoration::Offset).unwrap_or_else(end);
            let (matrix_stride, row_major) =
                (decoration(Decoration::MatrixStride), decoration(Decoration::RowMajor));
            members.push((
                offset,
                Self { ty, matrix_stride, is_row_major: row_major.is_some(), ..self },
            ));
        }
        module.layouts.borrow_mut().members.entry(self).or_insert(members.into()).clone()
    }

    fn measures(self, module: &Module) -> Measures {
        if let Some(&measures) = module.layouts.borrow().measures.get(&self) {
            return measures;
        }
        let measures = match self.parts(module) {
            Parts::Scalar { bytes } => {
                Measures { size: bytes, smallest_scalar: Some(bytes), scalar_count: Some(1) }
            }
            Parts::Members(members) => {
                let all = || members.iter().map(|(offset, it)| (offset, it.measures(module)));
                Measures {
                    size: all().map(|(at, it)| at.saturating_add(it.size)).max().unwrap_or(0),
                    smallest_scalar: all().filter_map(|(_, it)| it.smallest_scalar).min(),
                    scalar_count: all()
                        .try_fold(0u32, |sum, (_, it)| sum.checked_add(it.scalar_count?)),
                }
            }
            Parts::Elements { len: Length::Known(len @ 1..), stride, element } => {
                let one = element.measures(module);
                Measures {
                    size: (len - 1).saturating_mul(stride).saturating_add(one.size),
                    scalar_count: one.scalar_count.and_then(|count| count.checked_mul(len)),
                    ..one
                }
            }
            Parts::Elements { element, .. } => {
                Measures { size: 0, scalar_count: None, ..element.measures(module) }
            }
            Parts::None => Measures::default(),
        };
        let measures =
            Measures { scalar_count: measures.scalar_count.filter(|&it| it > 0), ..measures };
        module.layouts.borrow_mut().measures.insert(self, measures);
        measures
    }

    /// Where its last byte ends. An array of unknown length counts as empty.
    pub(crate) fn size(self, module: &Module) -> u32 {
        self.measures(module).size
    }

    /// The size of its smallest scalar.
    pub(crate) fn smallest_scalar(self, module: &Module) -> Option<u32> {
        self.measures(module).smallest_scalar
    }

    /// How many scalars it has, if it is made of a known number of them and nothing else, not even
    /// an empty struct. So the count also bounds a walk over its parts.
    pub(crate) fn scalar_count(self, module: &Module) -> Option<u32> {
        self.measures(module).scalar_count
    }

    /// The offset and the layout of each part of a composite of known size.
    pub(crate) fn children(self, module: &Module) -> Vec<(u32, Self)> {
        match self.parts(module) {
            Parts::Members(members) => members.to_vec(),
            Parts::Elements { len: Length::Known(len), stride, element } => {
                (0..len).map(|index| (index.saturating_mul(stride), element)).collect()
            }
            _ => Vec::new(),
        }
    }
}
