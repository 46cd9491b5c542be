//! SPIR-V as words and instructions.

use spirv::Op;

use crate::error::{Bytes, Result, ensure, error};

/// The most that a module, or a source with its includes, may hold.
pub(crate) const MAX_BYTES: usize = 64 << 20;
/// SPIR-V 1.6 is the newest version that vkrun knows.
pub(crate) const NEWEST_MINOR: u32 = 6;
pub(crate) const HEADER_WORDS: usize = 5;
/// The index of the header's version.
pub(crate) const VERSION: usize = 1;
/// The index of the header's bound, which is greater than every id in the module.
pub(crate) const BOUND: usize = 3;

/// Whether the bytes begin as SPIR-V does, in either byte order.
pub(crate) fn is_spirv(bytes: &[u8]) -> bool {
    let magic = spirv::MAGIC_NUMBER;
    bytes.starts_with(&magic.to_le_bytes()) || bytes.starts_with(&magic.to_be_bytes())
}

/// The module's words in this machine's byte order. The bytes need no alignment.
pub(crate) fn words(bytes: &[u8]) -> Result<Vec<u32>> {
    ensure!(
        is_spirv(bytes),
        InvalidShader,
        "it is not SPIR-V, which begins with the number 0x07230203"
    );
    ensure!(
        bytes.len() <= MAX_BYTES,
        InvalidShader,
        "it has {}, and a shader may have at most {}",
        Bytes(bytes.len() as u64),
        Bytes(MAX_BYTES as u64)
    );
    let (whole, rest) = bytes.as_chunks();
    ensure!(
        rest.is_empty() && whole.len() >= HEADER_WORDS,
        InvalidShader,
        "the SPIR-V is cut short: its {} bytes are not a header and whole words",
        bytes.len()
    );
    let little = bytes.starts_with(&spirv::MAGIC_NUMBER.to_le_bytes());
    let decode = if little { u32::from_le_bytes } else { u32::from_be_bytes };
    Ok(whole.iter().copied().map(decode).collect())
}

/// The module as a file holds it.
pub(crate) fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// One instruction, first word included.
#[derive(Clone, Copy)]
pub(crate) struct Instruction<'a>(&'a [u32]);

/// The instructions after a module's header.
pub(crate) fn instructions(module: &[u32]) -> impl Iterator<Item = Result<Instruction<'_>>> {
    split(module.get(HEADER_WORDS..).unwrap_or_default())
}

/// Splits words into instructions. A length that cannot be right is the last item, an error.
pub(crate) fn split(mut rest: &[u32]) -> impl Iterator<Item = Result<Instruction<'_>>> {
    std::iter::from_fn(move || {
        let (len, left) = ((rest.first()? >> 16) as usize, rest.len());
        match std::mem::take(&mut rest).split_at_checked(len) {
            Some((words, after)) if len > 0 => {
                rest = after;
                Some(Ok(Instruction(words)))
            }
            _ => Some(Err(error!(
                InvalidShader,
                "the SPIR-V is damaged or cut short: an instruction claims {len} words, with \
                 {left} left"
            ))),
        }
    })
}

impl<'a> Instruction<'a> {
    /// `None` for an opcode newer than this crate.
    pub fn op(self) -> Option<Op> {
        Op::from_u32(self.0[0] & 0xffff)
    }

    pub fn words(self) -> &'a [u32] {
        self.0
    }

    /// The operands from `first` on; the result's type and id count as operands.
    pub fn operands(self, first: usize) -> &'a [u32] {
        self.0.get(1 + first..).unwrap_or_default()
    }

    pub fn operand(self, index: usize) -> Option<u32> {
        self.0.get(1 + index).copied()
    }

    /// The first `N` operands.
    pub fn take<const N: usize>(self) -> Result<[u32; N]> {
        self.operands(0).first_chunk().copied().ok_or_else(|| {
            let opcode = self.0[0] & 0xffff;
            error!(InvalidShader, "an instruction with opcode {opcode} lacks operands")
        })
    }

    /// The string that starts at operand `first`, and the operands after it.
    pub fn string(self, first: usize) -> (String, &'a [u32]) {
        let bytes = self.operands(first).iter().flat_map(|word| word.to_le_bytes());
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        (String::from_utf8_lossy(&bytes).into_owned(), self.operands(first + bytes.len() / 4 + 1))
    }
}

/// Encodes an instruction. The operands must number less than 65,535.
pub(crate) fn encode(op: Op, operands: &[u32]) -> Vec<u32> {
    [&[(operands.len() as u32 + 1) << 16 | op as u32], operands].concat()
}

/// Encodes a string operand.
pub(crate) fn encode_string(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() / 4 * 4 + 4, 0);
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}
