//! How many operations on floats an instruction stands for.

use spirv::{GlslStd450Op, Op, Scope};

use super::{Performer, Work};
use crate::spirv::{
    binary::Instruction,
    instrument::toolkit::{
        Id,
        module::{Module, Type},
    },
};

/// The numbers in a scalar, a vector or a matrix.
pub(super) struct Numbers {
    pub component: Id,
    pub rows: u64,
    pub columns: u64,
    pub by: Performer,
}

impl Numbers {
    pub(super) fn of(module: &Module, ty: Id) -> Self {
        let constant = |id| u64::from(module.constant(id).unwrap_or(0));
        match module.ty(ty) {
            Type::Matrix { column, len } => {
                Self { columns: len.into(), ..Self::of(module, column) }
            }
            Type::CooperativeMatrix { component, scope, rows, columns } => {
                let is_subgroup = module.constant(scope) == Some(Scope::Subgroup as u32);
                let by = if is_subgroup { Performer::Subgroup } else { Performer::Workgroup };
                Self { component, rows: constant(rows), columns: constant(columns), by }
            }
            _ => {
                let (component, len) = module.components(ty);
                Self { component, rows: len.into(), columns: 1, by: Performer::Invocation }
            }
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.rows * self.columns
    }
}

pub(super) fn work(module: &Module, instruction: Instruction) -> Option<Work> {
    use Op::*;
    let result = Numbers::of(module, instruction.operand(0)?);
    let operand = |at| Some(Numbers::of(module, module.type_of(instruction.operand(at)?)));
    let sum_of_products = |terms: u64| (2 * terms).saturating_sub(1);
    let each = match instruction.op()? {
        FAdd | FSub | FMul | FDiv | FRem | FMod | AtomicFAddEXT => 1,
        VectorTimesScalar | MatrixTimesScalar | OuterProduct => 1,
        Dot | VectorTimesMatrix => sum_of_products(operand(2)?.rows),
        MatrixTimesVector | MatrixTimesMatrix => sum_of_products(operand(2)?.columns),
        CooperativeMatrixMulAddKHR => 2 * operand(2)?.columns,
        ExtInst if module.extended_set(instruction) == Some("GLSL.std.450") => {
            let terms = operand(4)?.rows;
            match GlslStd450Op::from_u32(instruction.operand(3)?)? {
                GlslStd450Op::Fma => 2,
                GlslStd450Op::FMix | GlslStd450Op::Cross | GlslStd450Op::Normalize => 3,
                GlslStd450Op::Length => 2 * terms,
                GlslStd450Op::Distance => 3 * terms,
                _ => 1,
            }
        }
        _ => return None,
    };
    let is_float = matches!(module.ty(result.component), Type::Float { .. });
    is_float.then(|| Work { by: result.by, flops: each * result.count(), ..Work::default() })
}
