//! Appends instructions to the function that is being rewritten.

use std::collections::HashSet;

use spirv::{Capability, Op, SelectionControl, StorageClass};

use super::{
    Id,
    module::{Module, Type},
};
use crate::spirv::{binary::Instruction, sections::Section};

impl Module {
    pub(crate) fn add(&mut self, op: Op, operands: &[u32]) {
        self.editor.add(Section::Functions, op, operands);
    }

    pub(crate) fn copy(&mut self, instruction: Instruction) {
        self.editor.sections[Section::Functions].extend(instruction.words());
    }

    /// Adds an instruction with a result of the type `ty`.
    pub(crate) fn op(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.new_value(ty);
        self.add(op, &[&[ty, id], operands].concat());
        id
    }

    /// Adds an operation whose result has the type of its first operand.
    pub(crate) fn binary(&mut self, op: Op, a: Id, b: Id) -> Id {
        self.op(op, self.type_of(a), &[a, b])
    }

    pub(crate) fn not(&mut self, condition: Id) -> Id {
        self.op(Op::LogicalNot, self.type_of(condition), &[condition])
    }

    /// Compares scalars, or vectors component by component.
    pub(crate) fn compare(&mut self, op: Op, a: Id, b: Id) -> Id {
        let (bool, (_, len)) = (self.bool_type(), self.components(self.type_of(a)));
        let ty = self.vector_type(bool, len);
        self.op(op, ty, &[a, b])
    }

    pub(crate) fn any(&mut self, conditions: Id) -> Id {
        match self.components(self.type_of(conditions)) {
            (_, 1) => conditions,
            (bool, _) => self.op(Op::Any, bool, &[conditions]),
        }
    }

    /// `a && b`, where `None` is true.
    pub(crate) fn and(&mut self, a: Option<Id>, b: Id) -> Id {
        a.map_or(b, |a| self.binary(Op::LogicalAnd, a, b))
    }

    /// For scalars and vectors. The condition must have as many components as the values.
    pub(crate) fn select(&mut self, condition: Id, yes: Id, no: Id) -> Id {
        self.op(Op::Select, self.type_of(yes), &[condition, yes, no])
    }

    /// The larger of two unsigned scalars or vectors.
    pub(crate) fn max(&mut self, a: Id, b: Id) -> Id {
        let is_greater = self.compare(Op::UGreaterThan, a, b);
        self.select(is_greater, a, b)
    }

    /// `value` if the condition holds, and otherwise 0.
    pub(crate) fn or_zero(&mut self, condition: Option<Id>, value: Id) -> Id {
        let Some(condition) = condition else { return value };
        let zero = self.splat_constant(self.type_of(value), 0);
        self.select(condition, value, zero)
    }

    /// Arithmetic on a `uint` and a constant.
    pub(crate) fn with_constant(&mut self, op: Op, value: Id, constant: u32) -> Id {
        let constant = self.uint(constant);
        self.binary(op, value, constant)
    }

    /// The components of a vector, or a scalar itself.
    pub(crate) fn scalars(&mut self, value: Id) -> Vec<Id> {
        match self.components(self.type_of(value)) {
            (_, 1) => vec![value],
            (ty, len) => {
                (0..len).map(|at| self.op(Op::CompositeExtract, ty, &[value, at])).collect()
            }
        }
    }

    /// The inverse of [`Self::scalars`].
    pub(crate) fn vector(&mut self, scalars: &[Id]) -> Id {
        match *scalars {
            [only] => only,
            _ => {
                let component = scalars.first().map_or(0, |&first| self.type_of(first));
                let ty = self.vector_type(component, scalars.len() as u32);
                self.op(Op::CompositeConstruct, ty, scalars)
            }
        }
    }

    pub(crate) fn is_signed(&self, value: Id) -> bool {
        let (component, _) = self.components(self.type_of(value));
        matches!(self.ty(component), Type::Int { is_signed: true, .. })
    }

    /// An integer as a `uint`. One of 64 bits that does not fit becomes the largest `int`.
    pub(crate) fn as_uint(&mut self, value: Id) -> Id {
        if let Some(constant) = self.constant(value) {
            return self.uint(constant);
        }
        let (ty, uint) = (self.type_of(value), self.uint_type());
        let Type::Int { bits, is_signed } = self.ty(ty) else { return value };
        let convert = if is_signed { Op::SConvert } else { Op::UConvert };
        match bits {
            _ if ty == uint => value,
            32 => self.op(Op::Bitcast, uint, &[value]),
            64 => {
                let low = self.op(convert, uint, &[value]);
                let restored = self.op(convert, ty, &[low]);
                let (fits, largest) =
                    (self.compare(Op::IEqual, restored, value), self.uint(i32::MAX as u32));
                self.select(fits, low, largest)
            }
            _ => self.op(convert, uint, &[value]),
        }
    }

    /// The conversion that takes 8- or 16-bit numbers to 32 bits, and the type that it gives.
    fn widening(&mut self, ty: Id) -> Option<(Op, Id)> {
        let (component, len) = self.components(ty);
        let (op, wide) = match self.ty(component) {
            Type::Int { bits: ..32, is_signed: true } => (Op::SConvert, self.uint_type()),
            Type::Int { bits: ..32, .. } => (Op::UConvert, self.uint_type()),
            Type::Float { bits: ..32, .. } => {
                (Op::FConvert, self.declare_type(Op::TypeFloat, &[32]))
            }
            _ => return None,
        };
        Some((op, self.vector_type(wide, len)))
    }

    /// The value with 8- and 16-bit numbers converted to 32 bits. A module may be unable to do
    /// anything else with those but load and store them.
    pub(crate) fn widen(&mut self, value: Id) -> Id {
        self.widening(self.type_of(value)).map_or(value, |(op, ty)| self.op(op, ty, &[value]))
    }

    fn is_for_storage_only(&self, ty: Id) -> bool {
        let arithmetic = match self.ty(self.components(ty).0) {
            Type::Int { bits: 8, .. } => Capability::Int8,
            Type::Int { bits: 16, .. } => Capability::Int16,
            Type::Float { bits: 16, is_ieee: true } => Capability::Float16,
            _ => return false,
        };
        !self.editor.has(arithmetic)
    }

    /// The two words of a 64-bit number or of a device address, the low one first.
    pub(crate) fn halves(&mut self, value: Id) -> Id {
        let pair = self.pair_type();
        // `spirv-val` allows no bit cast of a pointer to a type that the module can only store.
        if self.pointee(value).is_some_and(|(_, pointee)| self.is_for_storage_only(pointee)) {
            self.editor.require(Capability::Int64);
            let long = self.declare_type(Op::TypeInt, &[64, 0]);
            let address = self.op(Op::ConvertPtrToU, long, &[value]);
            return self.op(Op::Bitcast, pair, &[address]);
        }
        self.op(Op::Bitcast, pair, &[value])
    }

    /// A value to stand in for the result of an instruction that is not carried out.
    pub(crate) fn zero(&mut self, ty: Id) -> Id {
        match self.ty(ty) {
            Type::Pointer { class: StorageClass::PhysicalStorageBuffer, .. } => {
                let pair = self.pair_type();
                let zeros = self.null(pair);
                self.op(Op::Bitcast, ty, &[zeros])
            }
            _ if self.has_null(ty) => self.null(ty),
            _ => self.declare_constant(Op::Undef, ty, &[]),
        }
    }

    fn has_null(&self, ty: Id) -> bool {
        let (mut pending, mut seen) = (vec![ty], HashSet::new());
        while let Some(ty) = pending.pop() {
            match self.ty(ty) {
                _ if !seen.insert(ty) => {}
                Type::Array { element, len: Some(_) } => pending.push(element),
                Type::Struct(members) => pending.extend(&*members),
                Type::Array { .. }
                | Type::Void
                | Type::Pointer { .. }
                | Type::Image { .. }
                | Type::Other => {
                    return false;
                }
                _ => {}
            }
        }
        true
    }

    fn start_block(&mut self, label: Id) {
        self.add(Op::Label, &[label]);
        self.label = label;
    }

    fn repeat_line(&mut self) {
        self.editor.sections[Section::Functions].extend(&self.line);
    }

    /// Starts a block that runs only if the condition holds. [`Self::end_if`] takes the result.
    pub(crate) fn begin_if(&mut self, condition: Id) -> Id {
        let (body, merge) = (self.editor.new_id(), self.editor.new_id());
        self.add(Op::SelectionMerge, &[merge, SelectionControl::NONE.bits()]);
        self.add(Op::BranchConditional, &[condition, body, merge]);
        self.start_block(body);
        self.repeat_line();
        merge
    }

    pub(crate) fn end_if(&mut self, merge: Id) {
        self.add(Op::Branch, &[merge]);
        self.continue_at(merge);
    }

    /// As [`Self::end_if`], after a block that has returned.
    pub(crate) fn continue_at(&mut self, merge: Id) {
        self.start_block(merge);
        self.repeat_line();
    }

    /// Adds an instruction with no result, which runs only if the condition holds.
    pub(crate) fn add_if(&mut self, condition: Option<Id>, op: Op, operands: &[u32]) {
        let merge = condition.map(|condition| self.begin_if(condition));
        self.add(op, operands);
        merge.into_iter().for_each(|merge| self.end_if(merge));
    }

    /// If an `OpPhi` cannot take this type, the conversion to and from one that it can, and that
    /// type. SwiftShader has no `OpPhi` of pointers.
    fn carrier(&mut self, ty: Id) -> Option<(Op, Id)> {
        match self.ty(ty) {
            Type::Pointer { .. } => Some((Op::Bitcast, self.pair_type())),
            _ => self.widening(ty).filter(|_| self.is_for_storage_only(ty)),
        }
    }

    fn pair_type(&mut self) -> Id {
        let uint = self.uint_type();
        self.vector_type(uint, 2)
    }

    /// Defines `result` by an instruction that runs only if the condition holds. Otherwise the
    /// result is `fallback`, or zero.
    pub(crate) fn define_if(
        &mut self,
        condition: Option<Id>,
        result: Id,
        op: Op,
        operands: &[u32],
        fallback: Option<Id>,
    ) {
        let ty = self.type_of(result);
        let Some(condition) = condition else {
            return self.add(op, &[&[ty, result], operands].concat());
        };
        let carrier = self.carrier(ty);
        let phi_type = carrier.map_or(ty, |(_, carrier)| carrier);
        let fallback = fallback.unwrap_or_else(|| self.zero(phi_type));
        let (before, merge) = (self.label, self.begin_if(condition));
        let value = self.op(op, ty, operands);
        let value = carrier.map_or(value, |(convert, _)| self.op(convert, phi_type, &[value]));
        let incoming = [value, self.label, fallback, before];
        self.end_if(merge);
        match carrier {
            Some((convert, _)) => {
                let wide = self.op(Op::Phi, phi_type, &incoming);
                self.add(convert, &[ty, result, wide]);
            }
            None => self.add(Op::Phi, &[&[ty, result], &incoming[..]].concat()),
        }
    }
}
