//! Where each number lies in a buffer.

use super::{
    layout::Specializer,
    module::{Decorations, Id},
    types::Type,
};
use crate::{error::Result, spirv::interface::Block};

/// The largest struct that is taken apart into its members.
const MAX_BYTES: u64 = 64 << 10;

impl Specializer<'_> {
    /// A block of push constants or uniforms, with the layouts that its pointers point to.
    pub fn argument_block(&self, ty: Id, variable: Id) -> Result<Block> {
        self.follows_pointers.set(true);
        let block = self.block(ty, variable);
        self.follows_pointers.set(false);
        block
    }

    /// The layout of the type `to`, if it is wanted. Its own pointers are not followed, since a
    /// type may point to itself. A pointer with a stride, as Slang's have, leads to an array.
    pub fn pointee(&self, pointer: Id, to: Id) -> Option<Block> {
        let is_wanted = self.follows_pointers.replace(false);
        let layout = || match self.module.decorations(pointer).array_stride {
            Some(stride) if self.size_of(to).is_ok_and(|size| size > 0) => {
                let at_start = Decorations { offset: Some(0), ..Decorations::default() };
                self.with_array(Block::new(Vec::new()), to, stride, at_start)
            }
            _ => self.buffer_layout(to, to),
        };
        let layout = is_wanted.then(layout).flatten();
        self.follows_pointers.set(is_wanted);
        layout
    }

    /// The layout of the buffer that `variable` holds, whose type is `ty`. A shader runs without
    /// it, so one that is too large or malformed is left out.
    pub fn buffer_layout(&self, ty: Id, variable: Id) -> Option<Block> {
        let module = self.module;
        let Type::Struct(members) = module.types.get(ty) else { return None };
        let whole = || self.is_small(ty).then(|| self.block(ty, variable).ok())?;
        let (&last, others) = members.split_last()?;
        let element = match *module.types.get(last) {
            Type::Array { of, len } if len.is_none() || others.is_empty() => of,
            _ => return whole(),
        };
        // An array of no fixed length adds no members to the whole.
        let block = if others.is_empty() { Block::new(Vec::new()) } else { whole()? };
        let stride = module.decorations(last).array_stride?;
        self.with_array(block, element, stride, module.member_decorations(ty, others.len()))
    }

    fn is_small(&self, ty: Id) -> bool {
        self.budget.is_ample() && self.size_of(ty).is_ok_and(|size| size <= MAX_BYTES)
    }

    /// `decorations` are those of the member that the array is.
    fn with_array(
        &self,
        mut block: Block,
        element: Id,
        stride: u32,
        decorations: Decorations,
    ) -> Option<Block> {
        let offset = decorations.offset.filter(|_| self.is_small(element))?;
        let mut first = Vec::new();
        self.flatten(element, "", offset.into(), decorations, &mut first).ok()?;
        let first = Block::new(first);
        let fits = !first.members.is_empty() && first.size - first.offset <= stride;
        block.array = Some((stride, first.members));
        fits.then_some(block)
    }
}
