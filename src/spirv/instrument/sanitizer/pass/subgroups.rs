//! Marks the values that are taken from an inactive lane, and moves marks between lanes.

use spirv::{BuiltIn, Capability, Op, Scope};

use super::{
    Id, Pass,
    marks::{Mark, STRONG},
};
use crate::spirv::{
    binary::Instruction,
    instrument::sanitizer::{Check, Path, SanitizerMode},
};

/// Whether the operation gives an invocation the value of another lane.
pub(super) fn is_lane_exchange(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        GroupNonUniformBroadcast
            | GroupNonUniformBroadcastFirst
            | GroupNonUniformShuffle
            | GroupNonUniformShuffleXor
            | GroupNonUniformShuffleUp
            | GroupNonUniformShuffleDown
            | GroupNonUniformQuadBroadcast
            | GroupNonUniformQuadSwap
            | GroupNonUniformRotateKHR
    )
}

impl Pass<'_> {
    /// Gives the result of a shuffle or a broadcast its mark. Returns whether the instruction is
    /// one.
    pub(super) fn mark_lane_exchange(&mut self, op: Op, instruction: Instruction) -> bool {
        let (true, &[ty, result, scope, value, ref rest @ ..]) =
            (is_lane_exchange(op), instruction.operands(0))
        else {
            return false;
        };
        if !self.request.has_subgroup_ballot {
            let gap = "shuffles from inactive lanes are not found, since the device lacks subgroup \
                       ballots";
            self.gap(SanitizerMode::Sync, gap);
            return true;
        }
        let Some(mark_type) = self.mark_type(ty).filter(|_| self.tainted.contains(&result)) else {
            return true;
        };
        let moved = self.mark_of(value).map(|mark| Mark {
            id: self.module.op(op, mark_type, &[&[scope, mark.id], rest].concat()),
            ..mark
        });
        let mark = match self.source_lane(op, rest) {
            Some(lane) => Some(self.mark_if_inactive(op, lane, mark_type, moved)),
            None => moved,
        };
        mark.into_iter().for_each(|mark| self.set_mark(result, mark));
        true
    }

    /// `None` where the operation itself chooses an active lane.
    fn source_lane(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        let operand = self.module.as_uint(*operands.first()?);
        let own = self.module.built_in(BuiltIn::SubgroupLocalInvocationId, 1);
        let module = &mut self.module;
        Some(match op {
            Op::GroupNonUniformShuffleXor => module.binary(Op::BitwiseXor, own, operand),
            Op::GroupNonUniformShuffleUp => module.binary(Op::ISub, own, operand),
            Op::GroupNonUniformShuffleDown => module.binary(Op::IAdd, own, operand),
            Op::GroupNonUniformQuadBroadcast => {
                let quad = module.with_constant(Op::BitwiseAnd, own, !3);
                module.binary(Op::IAdd, quad, operand)
            }
            // The three directions flip the lane's low bit, the next one, and both.
            Op::GroupNonUniformQuadSwap => {
                module.with_constant(Op::BitwiseXor, own, module.constant(operand)? % 3 + 1)
            }
            Op::GroupNonUniformRotateKHR => {
                let size = match operands.get(1) {
                    Some(&cluster) => module.as_uint(cluster),
                    None => module.built_in(BuiltIn::SubgroupSize, 1),
                };
                let (sum, own_place) =
                    (module.binary(Op::IAdd, own, operand), module.binary(Op::UMod, own, size));
                let (start, place) =
                    (module.binary(Op::ISub, own, own_place), module.binary(Op::UMod, sum, size));
                module.binary(Op::IAdd, start, place)
            }
            _ => operand,
        })
    }

    /// `moved` is the mark that came from `lane`, which means nothing if that lane is inactive.
    fn mark_if_inactive(&mut self, op: Op, lane: Id, ty: Id, moved: Option<Mark>) -> Mark {
        let module = &mut self.module;
        module.editor.require(Capability::GroupNonUniformBallot);
        let (bool, uint) = (module.bool_type(), module.uint_type());
        let (ballot_type, scope, yes) =
            (module.vector_type(uint, 4), module.uint(Scope::Subgroup as u32), module.bool(true));
        let active = module.op(Op::GroupNonUniformBallot, ballot_type, &[scope, yes]);
        let size = module.built_in(BuiltIn::SubgroupSize, 1);
        let exists = module.compare(Op::ULessThan, lane, size);
        let safe_lane = module.or_zero(Some(exists), lane);
        let has_bit =
            module.op(Op::GroupNonUniformBallotBitExtract, bool, &[scope, active, safe_lane]);
        let is_active = module.and(Some(exists), has_bit);
        let is_inactive = module.not(is_active);

        let mut own = module.uint(0);
        if self.checks(SanitizerMode::Sync) {
            let record = self.record(Check::InactiveLane, Path::default()) + 1;
            let [mut mark, weak] = [record | STRONG, record].map(|it| self.module.uint(it));
            // In the usual reduction the last lanes look past the end of the subgroup. They may
            // well branch on what they get, but their results are dropped.
            if matches!(op, Op::GroupNonUniformShuffleUp | Op::GroupNonUniformShuffleDown) {
                mark = self.module.select(exists, mark, weak);
            }
            own = self.call("mark_if", &[is_inactive, mark, lane, size]);
        }
        let len = self.module.components(ty).1 as usize;
        let (own, is_active) =
            (self.module.vector(&vec![own; len]), self.module.vector(&vec![is_active; len]));
        match moved {
            Some(moved) => Mark { id: self.module.select(is_active, moved.id, own), ..moved },
            None => Mark::resolved(own),
        }
    }
}
