//! Packs values into a push-constant or uniform block.

use smallvec::SmallVec;

use super::grid::Size;
use crate::{
    error::{Error, Result, ensure, error, list},
    scalar::Scalar,
    shader::Block,
};

/// The push constants that every device allows.
const INLINE_BYTES: usize = 128;

/// The arguments of a dispatch that borrow nothing. A graph keeps them, for updates to start from.
#[derive(Clone, Default)]
pub(crate) struct DispatchValues {
    pub push: BlockValues,
    pub uniforms: Vec<Uniform>,
    pub size: Option<Size>,
}

/// A uniform block that is filled from values, in place of a buffer.
#[derive(Clone)]
pub(crate) struct Uniform {
    /// Its set and binding.
    pub key: (u32, u32),
    /// Its place among the dispatch's descriptors, unless the entry point never uses it.
    pub operand: Option<usize>,
    pub values: BlockValues,
}

/// The bytes of a block, and which members have a value.
#[derive(Clone, Debug, Default)]
pub(crate) struct BlockValues {
    bytes: SmallVec<[u8; INLINE_BYTES]>,
    /// One bit for each member that has no value yet.
    missing: SmallVec<[u64; 1]>,
}

/// The bytes that a block takes: Vulkan pushes whole words.
#[inline]
pub(crate) fn padded_size(block: &Block) -> u32 {
    block.size_bytes().next_multiple_of(4)
}

impl BlockValues {
    /// The values of `block`, with no member set.
    #[inline(always)]
    pub(crate) fn new(block: &Block) -> Self {
        let (count, size) = (block.members().len(), padded_size(block) as usize);
        let bits = |first: usize| u64::MAX >> (64 - (count - first).min(64));
        if (1..=64).contains(&count) && size <= INLINE_BYTES {
            let bytes = SmallVec::from_buf_and_len([0; INLINE_BYTES], size);
            return Self { bytes, missing: SmallVec::from_buf([bits(0)]) };
        }
        Self { bytes: vec![0; size].into(), missing: (0..count).step_by(64).map(bits).collect() }
    }

    /// Sets a member, checking each value against its declared type.
    #[inline]
    pub(crate) fn set(
        &mut self,
        block: &Block,
        name: &str,
        values: impl ExactSizeIterator<Item = Scalar>,
    ) -> Result<()> {
        let members = block.members();
        let index = members.iter().position(|member| member.name() == name).ok_or_else(|| {
            let names = list(members.iter().map(|member| format!("`{}`", member.name())));
            error!(InvalidArgument, "there is no member `{name}`; the members are {names}")
        })?;
        let member = &members[index];
        let (count, ty) = (member.count(), member.scalar_type());
        ensure!(
            values.len() == count as usize,
            InvalidArgument,
            "`{name}` holds {count} of {ty}, but got {} values",
            values.len()
        );
        for (value, i) in values.zip(0..) {
            let bits = member.bits_of(value).map_err(|e| e.context(format_args!("`{name}`")))?;
            let target = &mut self.bytes[member.offset_bytes_of(i) as usize..][..ty.size_bytes()];
            target.copy_from_slice(&bits.to_le_bytes()[..ty.size_bytes()]);
        }
        self.missing[index / 64] &= !(1 << (index % 64));
        Ok(())
    }

    /// Sets every member. The bytes run from offset 0, or else from the block's first member, to
    /// its end, and may be padded to 16 bytes as a host struct often is.
    #[inline]
    pub(crate) fn set_all(&mut self, block: &Block, bytes: &[u8]) -> Result<()> {
        let end = block.size_bytes() as usize;
        let fits = |start: &usize| {
            (end - start..=(end - start).next_multiple_of(16)).contains(&bytes.len())
        };
        let starts = [0, block.offset_bytes() as usize];
        let exact = starts.into_iter().find(|start| end - start == bytes.len());
        let start = exact.or_else(|| starts.into_iter().find(fits)).ok_or_else(|| {
            error!(InvalidArgument, "the block has {end} bytes, but the value has {}", bytes.len())
        })?;
        self.bytes[start..end].copy_from_slice(&bytes[..end - start]);
        self.missing.fill(0);
        Ok(())
    }

    /// The bytes, once every member has a value.
    #[inline]
    pub(crate) fn finish(&self, block: &Block) -> Result<&[u8]> {
        if self.missing.iter().all(|&bits| bits == 0) {
            Ok(&self.bytes)
        } else {
            Err(self.incomplete(block))
        }
    }

    #[cold]
    fn incomplete(&self, block: &Block) -> Error {
        let members = block.members().iter().enumerate();
        let missing = members.filter(|(i, _)| self.missing[i / 64] >> (i % 64) & 1 == 1);
        let names = list(missing.map(|(_, member)| format!("`{}`", member.name())));
        error!(InvalidArgument, "no value was given for {names}")
    }
}
