//! Checks arithmetic, for `math` and `nan`.

use spirv::{GlslStd450Op, Op};

use super::{
    Id, Pass, grammar,
    layout::Layout,
    module::{Module, Type},
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{Check, Path, SanitizerMode},
};

fn is_shift(op: Op) -> bool {
    matches!(op, Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic)
}

/// The width and the signedness of an integer, or of a vector's components.
fn integer_kind(module: &Module, value: Id) -> Option<(u32, bool)> {
    match module.ty(module.components(module.type_of(value)).0) {
        Type::Int { bits, is_signed } => Some((bits, is_signed)),
        _ => None,
    }
}

/// Whether the instruction is a shift or a conversion whose result is undefined for some operands.
pub(super) fn may_give_undefined(module: &Module, instruction: Instruction) -> bool {
    match (instruction.op(), instruction.operands(0)) {
        (Some(op), &[_, result, _, amount]) if is_shift(op) => integer_kind(module, result)
            .is_some_and(|(bits, _)| module.constant(amount).is_none_or(|amount| amount >= bits)),
        (Some(Op::ConvertFToS | Op::ConvertFToU), &[_, result, _]) => {
            integer_kind(module, result).is_some()
        }
        _ => false,
    }
}

impl Pass<'_> {
    /// Copies an integer division, which divides by 1 in place of 0.
    pub(super) fn rewrite_division(&mut self, op: Op, instruction: Instruction) {
        let mut operands = instruction.operands(0).to_vec();
        if let [_, _, _, ref mut divisor] = operands[..]
            && self.checks(SanitizerMode::Math)
            && integer_kind(&self.module, *divisor).is_some()
            && self.module.constant(*divisor).is_none_or(|divisor| divisor == 0)
        {
            let [zero, one] =
                [0, 1].map(|it| self.module.splat_constant(self.module.type_of(*divisor), it));
            let is_zero = self.module.compare(Op::IEqual, *divisor, zero);
            let is_bad = self.module.any(is_zero);
            self.report_if(is_bad, Check::DivisionByZero, Path::default(), &[]);
            *divisor = self.module.select(is_zero, one, *divisor);
        }
        self.module.add(op, &operands);
    }

    /// Checks what an instruction has computed.
    pub(super) fn check_result(&mut self, op: Op, instruction: Instruction) {
        let Some(result) = grammar::result(instruction) else { return };
        if self.checks(SanitizerMode::Math)
            && may_give_undefined(&self.module, instruction)
            && let (Some((bits, _)), Some(operand)) =
                (integer_kind(&self.module, result), grammar::inputs(instruction).last())
        {
            let operand = self.module.widen(operand);
            let scalars = self.module.scalars(operand).into_iter();
            let marks = Vec::from_iter(scalars.map(|scalar| match op {
                Op::ConvertFToS | Op::ConvertFToU => {
                    self.mark_conversion(scalar, bits, op == Op::ConvertFToS)
                }
                _ => self.mark_shift(scalar, bits),
            }));
            let marks = self.module.vector(&marks);
            self.add_mark(result, marks);
        }
        if self.checks(SanitizerMode::Nan)
            && let Some(operation) = self.float_operation(op, instruction)
        {
            self.check_finite(instruction, result, operation);
        }
    }

    fn mark_shift(&mut self, amount: Id, bits: u32) -> Id {
        let (amount, width) = (self.module.as_uint(amount), self.module.uint(bits));
        let is_wide = self.module.compare(Op::UGreaterThanEqual, amount, width);
        let record = self.record(Check::WideShift { bits }, Path::default());
        let zero = self.module.uint(0);
        self.mark_if(is_wide, record, [amount, zero])
    }

    /// `value` has 32 or 64 bits.
    fn mark_conversion(&mut self, value: Id, bits: u32, is_signed: bool) -> Id {
        let (ty, float) =
            (self.module.type_of(value), self.module.declare_type(Op::TypeFloat, &[32]));
        let end = f64::from(bits - u32::from(is_signed)).exp2();
        let least = if is_signed { -end } else { 0.0 };
        // The conversion cuts toward zero, so all above `least - 1` fits. Where no float lies
        // between those two, the limit is the float just below `least`.
        let [below, above] = match ty == float {
            true => [((least - 1.0) as f32).min((least as f32).next_down()), end as f32]
                .map(|it| it.to_bits().into()),
            false => [(least - 1.0).min(least.next_down()), end].map(f64::to_bits),
        }
        .map(|bits| self.module.splat_constant(ty, bits));
        let is_above = self.module.compare(Op::FOrdGreaterThan, value, below);
        let is_below = self.module.compare(Op::FOrdLessThan, value, above);
        let fits = self.module.and(Some(is_above), is_below);
        let is_outside = self.module.not(fits);

        let (uint, single) = (
            self.module.uint_type(),
            if ty == float { value } else { self.module.op(Op::FConvert, float, &[value]) },
        );
        let shown = self.module.op(Op::Bitcast, uint, &[single]);
        let record = self.record(Check::FloatRange { bits, is_signed }, Path::default());
        let zero = self.module.uint(0);
        self.mark_if(is_outside, record, [shown, zero])
    }

    /// What a message calls the instruction, if it can make a NaN or an infinity.
    fn float_operation(&mut self, op: Op, instruction: Instruction) -> Option<String> {
        use GlslStd450Op::*;
        let name = match op {
            Op::FAdd => "an addition",
            Op::FSub => "a subtraction",
            Op::FMul | Op::VectorTimesScalar | Op::MatrixTimesScalar => "a multiplication",
            Op::VectorTimesMatrix | Op::MatrixTimesVector | Op::MatrixTimesMatrix => {
                "a matrix product"
            }
            Op::Dot | Op::OuterProduct => "a product of vectors",
            Op::FDiv => "a division",
            Op::FRem | Op::FMod => "a remainder",
            Op::FConvert | Op::ConvertSToF | Op::ConvertUToF | Op::QuantizeToF16 => "a conversion",
            Op::GroupNonUniformFAdd => "a sum over the subgroup",
            Op::GroupNonUniformFMul => "a product over the subgroup",
            Op::CooperativeMatrixMulAddKHR => {
                self.gap(SanitizerMode::Nan, "cooperative matrices are not checked for NaNs");
                return None;
            }
            _ if self.module.extended_set(instruction) == Some("GLSL.std.450") => {
                return match GlslStd450Op::from_u32(instruction.operand(3)?)? {
                    // These give the bits that they are given, or cannot leave the range.
                    UnpackHalf2x16 | PackDouble2x32 | FAbs | FMin | FMax | FClamp | Floor
                    | Ceil | Trunc => None,
                    function => {
                        let name = format!("{function:?}").to_lowercase();
                        Some(format!("`{}`", if function == FMix { "mix" } else { &name }))
                    }
                };
            }
            _ => return None,
        };
        Some(name.to_owned())
    }

    fn check_finite(&mut self, instruction: Instruction, result: Id, operation: String) {
        let inputs =
            Vec::from_iter(grammar::inputs(instruction).filter(|&it| self.module.type_of(it) != 0));
        // `1.0 / 0.0` is how some languages spell a constant infinity.
        if inputs.iter().all(|&input| self.module.is_constant(input)) {
            return;
        }
        let Some(made) = self.largest_magnitude(&[result]) else { return };
        let infinity = self.module.uint(f32::INFINITY.to_bits());
        let mut is_bad = self.module.compare(Op::UGreaterThanEqual, made, infinity);
        if let Some(given) = self.largest_magnitude(&inputs) {
            let given = self.largest_among_lanes(instruction, given);
            let was_finite = self.module.compare(Op::ULessThan, given, infinity);
            is_bad = self.module.and(Some(is_bad), was_finite);
        }
        self.report_if(is_bad, Check::NonFinite { operation }, Path::default(), &[made]);
    }

    /// If the instruction combines the values of several lanes, the largest `word` among those
    /// lanes.
    fn largest_among_lanes(&mut self, instruction: Instruction, word: Id) -> Id {
        match (instruction.op(), instruction.operands(2)) {
            (
                Some(Op::GroupNonUniformFAdd | Op::GroupNonUniformFMul),
                &[scope, operation, _, ref cluster @ ..],
            ) => {
                let (uint, operands) =
                    (self.module.uint_type(), [&[scope, operation, word], cluster].concat());
                self.module.op(Op::GroupNonUniformUMax, uint, &operands)
            }
            _ => word,
        }
    }

    /// A word that compares with the bits of an `f32` infinity as the largest float among the
    /// values does with infinity. Bits are used because a compiler may assume that floats are
    /// finite.
    fn largest_magnitude(&mut self, values: &[Id]) -> Option<Id> {
        let magnitudes = Vec::from_iter(values.iter().filter_map(|&value| self.magnitude(value)));
        magnitudes.into_iter().reduce(|a, b| self.module.max(a, b))
    }

    fn magnitude(&mut self, value: Id) -> Option<Id> {
        let value = self.module.widen(value);
        let (ty, uint) = (self.module.type_of(value), self.module.uint_type());
        match self.module.ty(ty) {
            Type::Float { bits: 64, .. } => {
                let halves = self.module.halves(value);
                let high = self.module.op(Op::CompositeExtract, uint, &[halves, 1]);
                let high = self.module.with_constant(Op::BitwiseAnd, high, i32::MAX as u32);
                // This moves an infinity's high word to an `f32` infinity, and a finite one below
                // it.
                let shift = (f64::INFINITY.to_bits() >> 32) as u32 - f32::INFINITY.to_bits();
                let least = self.module.uint(shift);
                let high = self.module.max(high, least);
                Some(self.module.with_constant(Op::ISub, high, shift))
            }
            Type::Float { .. } => {
                let bits = self.module.op(Op::Bitcast, uint, &[value]);
                Some(self.module.with_constant(Op::BitwiseAnd, bits, i32::MAX as u32))
            }
            Type::Vector { .. } | Type::Matrix { .. } => {
                let parts = Layout::packed(ty).children(&self.module).into_iter().zip(0..);
                let parts = parts.map(|((_, part), at)| {
                    self.module.op(Op::CompositeExtract, part.ty, &[value, at])
                });
                let parts = Vec::from_iter(parts);
                self.largest_magnitude(&parts)
            }
            _ => None,
        }
    }
}
