//! Constants, and the evaluation of expressions over specialisation constants.

use std::{collections::HashMap, rc::Rc};

use spirv::Op;

use super::{
    Budget,
    module::{Id, Module},
    types::{Scalars, Type, Types},
};
use crate::{error::Result, scalar::ScalarType, spirv::binary::Instruction};

/// Deeper composites are left without a value, which bounds the recursion here.
const MAX_DEPTH: u8 = 16;

pub(super) enum Constant {
    Scalar(ScalarType, u64),
    Composite(Vec<Id>),
    /// A vector of zeros, or of undefined values.
    Zeros(ScalarType, u32),
    /// `ty` is that of the result's scalars, if they have one.
    Operation {
        op: Op,
        ty: Option<ScalarType>,
        operands: Vec<u32>,
    },
}

impl Constant {
    /// The constant that the instruction declares, if it declares one that a size could use.
    pub fn decode(op: Op, instruction: Instruction, types: &Types) -> Result<Option<Self>> {
        let ty = || instruction.take::<2>().map(|[ty, _]| ty);
        let rest = instruction.operands(2);
        Ok(match op {
            Op::ConstantTrue | Op::SpecConstantTrue => Some(Self::Scalar(ScalarType::Bool, 1)),
            Op::ConstantFalse | Op::SpecConstantFalse => Some(Self::Scalar(ScalarType::Bool, 0)),
            Op::Constant | Op::SpecConstant => types.scalar(ty()?).map(|ty| {
                let words = rest.iter().take(2).rev();
                Self::Scalar(ty, truncate(words.fold(0, |bits, &w| bits << 32 | u64::from(w)), ty))
            }),
            Op::ConstantNull | Op::Undef => match *types.get(ty()?) {
                Type::Scalar(ty) => Some(Self::Scalar(ty, 0)),
                Type::Vector { of, len } => Some(Self::Zeros(of, len)),
                _ => None,
            },
            Op::ConstantComposite | Op::SpecConstantComposite => {
                Some(Self::Composite(rest.to_vec()))
            }
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => {
                match (types.get(ty()?), rest) {
                    (&Type::Vector { len, .. }, &[part]) => {
                        Some(Self::Composite(vec![part; len as usize]))
                    }
                    _ => None,
                }
            }
            Op::SpecConstantOp => {
                let [ty, _, op] = instruction.take()?;
                let ty = if let Scalars::All(ty) = types.scalars(ty) { Some(ty) } else { None };
                Op::from_u32(op).map(|op| Self::Operation { op, ty, operands: rest[1..].to_vec() })
            }
            _ => None,
        })
    }
}

#[derive(Clone)]
pub(super) enum ConstantValue {
    Scalar(ScalarType, u64),
    Composite { parts: Rc<[ConstantValue]>, depth: u8 },
}

impl ConstantValue {
    /// The number, if it is an integer.
    pub fn integer(&self) -> Option<i128> {
        match *self {
            Self::Scalar(ty, bits) if ty.is_signed_integer() => Some(signed(bits, ty).into()),
            Self::Scalar(ty, bits) if !ty.is_float() => Some(bits.into()),
            _ => None,
        }
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Scalar(..) => &[],
            Self::Composite { parts, .. } => parts,
        }
    }

    fn composite(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let parts: Rc<[Self]> = parts.into_iter().collect::<Option<_>>()?;
        let depth = |part: &Self| if let Self::Composite { depth, .. } = part { *depth } else { 0 };
        let depth = 1 + parts.iter().map(depth).max()?;
        (depth <= MAX_DEPTH).then_some(Self::Composite { parts, depth })
    }
}

/// The value of each constant that has one: a division by zero, say, has none.
pub(super) fn evaluate(
    module: &Module,
    overrides: &[(u32, ScalarType, u64)],
    budget: &Budget,
) -> Result<HashMap<Id, ConstantValue>> {
    let mut values = HashMap::with_capacity(module.constants.len());
    for (id, constant) in &module.constants {
        let value = match constant {
            &Constant::Scalar(ty, default) => {
                let given = (module.decorations(*id).spec_id)
                    .and_then(|spec_id| overrides.binary_search_by_key(&spec_id, |o| o.0).ok());
                Some(ConstantValue::Scalar(
                    ty,
                    given.map_or(default, |i| truncate(overrides[i].2, ty)),
                ))
            }
            Constant::Composite(parts) => {
                ConstantValue::composite(parts.iter().map(|part| values.get(part).cloned()))
            }
            &Constant::Zeros(ty, len) => {
                ConstantValue::composite((0..len).map(|_| Some(ConstantValue::Scalar(ty, 0))))
            }
            Constant::Operation { op, ty, operands } => {
                operate(*op, *ty, operands, &values, budget)
            }
        };
        budget.spend(value.as_ref().map_or(0, |value| size_of_val(value.parts())))?;
        values.extend(value.map(|value| (*id, value)));
    }
    Ok(values)
}

fn operate(
    op: Op,
    ty: Option<ScalarType>,
    operands: &[u32],
    values: &HashMap<Id, ConstantValue>,
    budget: &Budget,
) -> Option<ConstantValue> {
    let value = |index: usize| values.get(operands.get(index)?);
    match op {
        Op::CompositeExtract => {
            let mut path = operands.get(1..)?.iter();
            path.try_fold(value(0)?, |whole, &index| whole.parts().get(index as usize)).cloned()
        }
        Op::CompositeInsert => insert(value(0)?, value(1)?, operands.get(2..)?, budget),
        Op::VectorShuffle => {
            let (first, second) = (value(0)?.parts(), value(1)?.parts());
            ConstantValue::composite(operands.get(2..)?.iter().map(|&index| match index {
                u32::MAX => first.first().cloned(),
                _ => first.iter().chain(second).nth(index as usize).cloned(),
            }))
        }
        Op::Select if value(0)?.parts().is_empty() => {
            value(if value(0)?.integer()? != 0 { 1 } else { 2 }).cloned()
        }
        _ => {
            let arguments: Vec<_> = (0..operands.len().min(3)).map(value).collect::<Option<_>>()?;
            match arguments.first()?.parts().len() {
                0 => scalar(op, ty?, &arguments),
                len @ 1..=16 => ConstantValue::composite((0..len).map(|i| {
                    let lane: Option<Vec<_>> = arguments.iter().map(|a| a.parts().get(i)).collect();
                    scalar(op, ty?, &lane?)
                })),
                _ => None,
            }
        }
    }
}

fn insert(
    part: &ConstantValue,
    whole: &ConstantValue,
    path: &[u32],
    budget: &Budget,
) -> Option<ConstantValue> {
    let Some((&index, rest)) = path.split_first() else { return Some(part.clone()) };
    budget.spend(size_of_val(whole.parts())).ok()?;
    let mut parts = whole.parts().to_vec();
    let slot = parts.get_mut(index as usize)?;
    *slot = insert(part, slot, rest, budget)?;
    ConstantValue::composite(parts.into_iter().map(Some))
}

/// The operations that a shader may use on scalar constants, except those on floats: no float
/// constant can become an integer, so none affects a size.
fn scalar(op: Op, ty: ScalarType, arguments: &[&ConstantValue]) -> Option<ConstantValue> {
    let argument = |index: usize| match **arguments.get(index)? {
        ConstantValue::Scalar(ty, bits) => Some((bits, signed(bits, ty))),
        ConstantValue::Composite { .. } => None,
    };
    let (a, signed_a) = argument(0)?;
    let bits = match op {
        Op::UConvert => a,
        Op::SConvert => signed_a as u64,
        Op::SNegate => a.wrapping_neg(),
        Op::Not => !a,
        Op::LogicalNot => (a == 0).into(),
        Op::Select => argument(if a != 0 { 1 } else { 2 })?.0,
        _ => binary(op, (a, signed_a), argument(1)?)?,
    };
    Some(ConstantValue::Scalar(ty, truncate(bits, ty)))
}

fn binary(op: Op, (a, signed_a): (u64, i64), (b, signed_b): (u64, i64)) -> Option<u64> {
    let shift = u32::try_from(b).ok();
    Some(match op {
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b)?,
        Op::UMod => a.checked_rem(b)?,
        Op::SDiv => signed_a.checked_div(signed_b)? as u64,
        Op::SRem => signed_a.checked_rem(signed_b)? as u64,
        Op::SMod => match signed_a.checked_rem(signed_b)? {
            rest if rest != 0 && (rest < 0) != (signed_b < 0) => (rest + signed_b) as u64,
            rest => rest as u64,
        },
        Op::ShiftLeftLogical => a.checked_shl(shift?)?,
        Op::ShiftRightLogical => a.checked_shr(shift?)?,
        Op::ShiftRightArithmetic => signed_a.checked_shr(shift?)? as u64,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::BitwiseXor => a ^ b,
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SLessThan => (signed_a < signed_b).into(),
        Op::SLessThanEqual => (signed_a <= signed_b).into(),
        Op::SGreaterThan => (signed_a > signed_b).into(),
        Op::SGreaterThanEqual => (signed_a >= signed_b).into(),
        _ => return None,
    })
}

fn truncate(bits: u64, ty: ScalarType) -> u64 {
    bits & u64::MAX >> (64 - 8 * ty.size_bytes())
}

fn signed(bits: u64, ty: ScalarType) -> i64 {
    let unused = 64 - 8 * ty.size_bytes();
    (bits << unused) as i64 >> unused
}
