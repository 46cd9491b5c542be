//! Which of an instruction's words are ids, by the grammar of SPIR-V.

use std::{collections::HashMap, sync::LazyLock};

use rspirv::grammar::{INSTRUCTION_TABLE, LogicalOperand, OperandKind, OperandQuantifier};
use spirv::Op;

use super::Id;
use crate::spirv::binary::Instruction;

fn logical_operands(instruction: Instruction) -> &'static [LogicalOperand] {
    // The table's own lookup is a linear search.
    static BY_OPCODE: LazyLock<HashMap<Op, &[LogicalOperand]>> =
        LazyLock::new(|| INSTRUCTION_TABLE.iter().map(|it| (it.opcode, it.operands)).collect());
    instruction.op().and_then(|op| BY_OPCODE.get(&op)).copied().unwrap_or_default()
}

fn position_of(instruction: Instruction, kind: OperandKind) -> Option<usize> {
    logical_operands(instruction).iter().take(2).position(|it| it.kind == kind)
}

pub(crate) fn result_type(instruction: Instruction) -> Option<Id> {
    instruction.operand(position_of(instruction, OperandKind::IdResultType)?)
}

pub(crate) fn result_position(instruction: Instruction) -> Option<usize> {
    position_of(instruction, OperandKind::IdResult)
}

pub(crate) fn result(instruction: Instruction) -> Option<Id> {
    instruction.operand(result_position(instruction)?)
}

/// The positions of the operands that are ids, the result and its type included. The list ends at
/// the first operand of variable length that is no id. Only constants and labels can follow one.
pub(crate) fn id_positions(instruction: Instruction) -> Vec<usize> {
    use OperandKind::*;
    let end = instruction.operands(0).len();
    let mut positions = Vec::new();
    for (position, operand) in (0..end).zip(logical_operands(instruction)) {
        let repeats = operand.quantifier == OperandQuantifier::ZeroOrMore;
        match operand.kind {
            IdRef | PairIdRefIdRef if repeats => positions.extend(position..end),
            IdResultType | IdResult | IdRef | IdScope | IdMemorySemantics => {
                positions.push(position)
            }
            ImageOperands => positions.extend(position + 1..end),
            LiteralString | MemoryAccess | Decoration => break,
            _ => {}
        }
    }
    positions
}

/// The ids that an instruction reads.
pub(crate) fn inputs(instruction: Instruction) -> impl Iterator<Item = Id> {
    let first = result_position(instruction).map_or(0, |position| position + 1);
    let positions = id_positions(instruction).into_iter().filter(move |&it| it >= first);
    positions.filter_map(move |position| instruction.operand(position))
}
