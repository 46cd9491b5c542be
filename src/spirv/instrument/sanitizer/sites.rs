//! The places in a kernel that are checked, and what a finding at each means.

use std::fmt::Write;

use super::{AccessKind, SanitizerMode, Space};
use crate::error::SourceLocation;

/// What one record of the log is about. Checks of one kind, of one variable and in one line share a
/// record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub check: Check,
    pub place: Place,
    /// The variable concerned. It is empty if there is none.
    pub path: Path,
}

/// Where an instruction is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Place {
    /// The text is empty if the module lacks its source.
    Line { file: String, line: u32, text: String },
    /// The start of its disassembly, for a module without debug information.
    Instruction(String),
}

impl Place {
    pub(crate) fn location(&self) -> Option<SourceLocation> {
        match self {
            Self::Line { file, line, .. } => Some(SourceLocation::new(file.clone(), *line)),
            Self::Instruction(_) => None,
        }
    }
}

/// A check. Each variant's comment lists the details that its record holds. The details of an
/// undefined value may be lost, and the second is then `u32::MAX`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Check {
    /// An index into an array of fixed length: the index and the length.
    Index { kind: AccessKind, is_signed: bool },
    /// An index into the array that ends a buffer: the index and the region.
    BufferIndex { kind: AccessKind, is_signed: bool, start: u32, stride: u32 },
    /// A cooperative matrix: the region, the offset, and the bytes that it spans.
    Matrix { kind: AccessKind },
    /// A write to a read-only binding: the region.
    ReadOnly,
    /// The address in two words, the bytes, and the nearest region with the offset in it.
    Address { kind: AccessKind, alignment: u32 },
    /// Three coordinates, the width, and the other two sizes in 16 bits each.
    Texel { kind: AccessKind, dimensions: u32 },
    /// The region, the offset, and the other access's key in two words.
    Race { kind: AccessKind, space: Space, verdict: Verdict },
    /// The region and the offset.
    UnsetMemory,
    /// No details.
    UnsetVariable,
    /// The lane, and the size of the subgroup.
    InactiveLane,
    /// The most and the fewest times that it was reached, and an invocation that had the fewest.
    Barrier { is_call: bool },
    /// No details.
    DivisionByZero,
    /// The amount, and 0.
    WideShift { bits: u32 },
    /// The bits of the value as an `f32`, and 0.
    FloatRange { bits: u32, is_signed: bool },
    /// The iterations, and whether it was the driver that ended the loop.
    Loop,
    /// The bits of an `f32` that is a NaN if the result is.
    NonFinite { operation: String },
}

impl Check {
    pub(crate) fn mode(&self) -> SanitizerMode {
        use Check::*;
        match self {
            Index { .. } | BufferIndex { .. } | Matrix { .. } => SanitizerMode::Memory,
            ReadOnly | Address { .. } | Texel { .. } => SanitizerMode::Memory,
            Race { .. } => SanitizerMode::Race,
            UnsetMemory | UnsetVariable => SanitizerMode::Init,
            InactiveLane | Barrier { .. } => SanitizerMode::Sync,
            DivisionByZero | WideShift { .. } | FloatRange { .. } => SanitizerMode::Math,
            Loop => SanitizerMode::Loop,
            NonFinite { .. } => SanitizerMode::Nan,
        }
    }
}

/// What it means that no barrier lies between two conflicting accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    Race,
    /// Both wrote the same value.
    SameValue,
    /// The kernel may order them with atomics and memory barriers, which are not followed.
    MaySynchronize,
    /// There were more barriers than a key can count, so one may lie between them after all.
    TooManyBarriers,
}

/// The way from a variable to a part of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Path {
    pub variable: String,
    pub steps: Vec<Step>,
    /// The first operand of the variable's binding.
    pub operand: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    /// The name is empty for a member that the source does not show.
    Member { name: String, offset: u32 },
    /// An element of an array. The stride is 0 where an offset does not tell the index.
    Element { stride: u32 },
}

impl Path {
    /// The expression for the part at this byte of the variable, such as `cells[3].mass`. With no
    /// offset, the indices are left open.
    pub(crate) fn expression(&self, mut offset: Option<u32>) -> String {
        let mut text = self.variable.clone();
        for step in &self.steps {
            match step {
                Step::Member { name, offset: start } => {
                    let dot = if text.is_empty() || name.is_empty() { "" } else { "." };
                    _ = write!(text, "{dot}{name}");
                    offset = offset.and_then(|it| it.checked_sub(*start));
                }
                Step::Element { stride } => match offset.and_then(|it| it.checked_div(*stride)) {
                    Some(index) => {
                        _ = write!(text, "[{index}]");
                        offset = offset.map(|it| it % stride);
                    }
                    None => text += "[…]",
                },
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_gives_the_indices() {
        let member = |name: &str, offset| Step::Member { name: name.into(), offset };
        let steps = vec![
            member("cells", 16),
            Step::Element { stride: 32 },
            member("mass", 8),
            Step::Element { stride: 4 },
        ];
        let path = Path { steps, ..Path::default() };
        assert_eq!(path.expression(Some(16 + 3 * 32 + 8 + 4)), "cells[3].mass[1]");
        assert_eq!(path.expression(None), "cells[…].mass[…]");
    }
}
