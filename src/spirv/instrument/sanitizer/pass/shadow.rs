//! Notes each access to shared memory or a buffer in the shadow memory, for `race` and `init`.

use spirv::{Capability, Op, Scope};

use super::{
    Id, Pass,
    access::Access,
    bounds::{Block, Bytes, Target},
    layout::{Layout, Parts},
    marks::{Mark, Use},
    module::Type,
    survey::Memory,
};
use crate::spirv::instrument::sanitizer::{Check, Path, SanitizerMode, Site, Verdict};

/// A larger value is checked by a loop, and not scalar by scalar.
const MOST_SCALARS: u32 = 32;

/// What is to be done for each scalar of one access.
struct Checks<'a> {
    bytes: &'a Bytes,
    cell_bytes: u32,
    /// The constant arguments of `access_cell`, if the access can race.
    race: Option<[Id; 6]>,
    /// The record for a read of what was never written, if that is checked.
    unset: Option<u32>,
    /// Whether the value that is read carries such a finding along, until it is used.
    is_deferred: bool,
    notes_write: bool,
}

impl Pass<'_> {
    pub(super) fn shadow_access(&mut self, access: Access, target: &Target, result: Option<Id>) {
        let Some(bytes) = &target.bytes else { return };
        let tracks_writes = self.checks(SanitizerMode::Init);
        // An exchange replaces the whole word, and `atomicAnd` is how a shader starts to write a
        // part.
        let reads = !matches!(
            access.op,
            Op::Store
                | Op::CooperativeMatrixStoreKHR
                | Op::AtomicStore
                | Op::AtomicExchange
                | Op::AtomicAnd
        );
        let checks = Checks {
            bytes,
            cell_bytes: self.survey.found.cell_bytes[bytes.memory.space() as usize],
            race: self.race_arguments(access, bytes.memory, &target.path),
            unset: (tracks_writes && reads)
                .then(|| self.record(Check::UnsetMemory, target.path.clone())),
            is_deferred: !access.kind.writes(),
            notes_write: tracks_writes && access.kind.writes(),
        };
        if checks.race.is_none() && !tracks_writes {
            return;
        }
        let is_small =
            bytes.layout.scalar_count(&self.module).is_some_and(|count| count <= MOST_SCALARS);
        if let (Some(block), Some(matrix)) = (bytes.block, access.matrix) {
            self.shadow_matrix(&checks, block, matrix.ty);
        } else if !is_small {
            let (size, stride) = (bytes.layout.size(&self.module), self.module.uint(0));
            self.shadow_block(&checks, Block { bytes: size, lines: 1, stride });
        } else {
            let stored = access.stored.filter(|_| checks.race.is_some());
            let mark = self.shadow_parts(&checks, bytes.layout, 0, stored);
            if let (Some(result), Some(id)) = (result, mark) {
                self.set_mark(result, Mark::resolved(id));
            }
        }
    }

    fn race_arguments(&mut self, access: Access, memory: Memory, path: &Path) -> Option<[Id; 6]> {
        let (kind, space) = (access.kind, memory.space());
        let conflicts = self.survey.rivals(memory).conflicts(kind);
        if conflicts == 0 || !self.checks(SanitizerMode::Race) {
            return None;
        }
        let verdicts = match self.survey.may_synchronize(&self.module, access.pointer, space) {
            true => [Verdict::MaySynchronize, Verdict::SameValue, Verdict::TooManyBarriers],
            false => [Verdict::Race, Verdict::SameValue, Verdict::TooManyBarriers],
        };
        let count = self.survey.found.sites.len() as u32;
        let record = self.record(Check::Race { kind, space, verdict: verdicts[0] }, path.clone());
        let found = &mut self.survey.found;
        // A new access gets its three records in a row, and a tag.
        if record == count {
            for verdict in &verdicts[1..] {
                let check = Check::Race { kind, space, verdict: *verdict };
                found.sites.push(Site { check, ..found.sites[record as usize].clone() });
            }
            found.tags.push(record);
        }
        let tag = found.tags.partition_point(|&it| it <= record) as u32;
        let cell_bytes = found.cell_bytes[space as usize];
        Some(
            [record, tag, kind as u32, conflicts, space as u32, cell_bytes]
                .map(|it| self.module.uint(it)),
        )
    }

    /// Checks each scalar of a value that lies `start` bytes into the access. Returns the marks of
    /// what is read.
    fn shadow_parts(
        &mut self,
        checks: &Checks,
        layout: Layout,
        start: u32,
        stored: Option<Id>,
    ) -> Option<Id> {
        let stored = stored.map(|value| self.module.widen(value));
        if let Parts::Scalar { bytes } = layout.parts(&self.module) {
            return self.shadow_scalar(checks, start, bytes, stored);
        }
        let mut marks = Vec::new();
        for ((offset, part), index) in layout.children(&self.module).into_iter().zip(0..) {
            let stored = stored.map(|value| {
                let widened = self.module.components(self.module.type_of(value)).0;
                let is_vector = matches!(self.module.ty(layout.ty), Type::Vector { .. });
                self.module.op(
                    Op::CompositeExtract,
                    if is_vector { widened } else { part.ty },
                    &[value, index],
                )
            });
            marks.extend(self.shadow_parts(checks, part, start.saturating_add(offset), stored));
        }
        let ty = self.mark_type(layout.ty).filter(|_| !marks.is_empty())?;
        Some(self.module.op(Op::CompositeConstruct, ty, &marks))
    }

    fn shadow_scalar(
        &mut self,
        checks: &Checks,
        start: u32,
        size: u32,
        stored: Option<Id>,
    ) -> Option<Id> {
        let Bytes { is_valid, region, offset, .. } = *checks.bytes;
        if let Some(constants) = checks.race {
            let value = self.digest(stored);
            for cell in (0..size).step_by(checks.cell_bytes as usize) {
                let offset =
                    self.module.with_constant(Op::IAdd, offset, start.saturating_add(cell));
                self.call(
                    "access_cell",
                    &[&constants[..], &[is_valid, region, offset, value]].concat(),
                );
            }
        }
        let scalar = [
            is_valid,
            region,
            self.module.with_constant(Op::IAdd, offset, start),
            self.module.uint(size),
        ];
        let mark = checks.unset.and_then(|record| {
            let is_unset = self.call("is_unwritten", &scalar);
            let mark = self.mark_if(is_unset, record, [region, scalar[2]]);
            if !checks.is_deferred {
                self.use_mark(mark, Use::Value);
            }
            checks.is_deferred.then_some(mark)
        });
        if checks.notes_write {
            self.call("note_written", &scalar);
        }
        mark
    }

    /// 32 bits that stand for a widened scalar, by which writes of the same value are recognised.
    fn digest(&mut self, scalar: Option<Id>) -> Id {
        let (uint, zero, one) = (self.module.uint_type(), self.module.uint(0), self.module.uint(1));
        let Some(value) = scalar else { return zero };
        match self.module.ty(self.module.type_of(value)) {
            Type::Bool => self.module.select(value, one, zero),
            Type::Int { bits: 32, .. } => self.module.as_uint(value),
            Type::Float { bits: 32, .. } => self.module.op(Op::Bitcast, uint, &[value]),
            _ => {
                let halves = self.module.halves(value);
                let halves = self.module.scalars(halves);
                let high = self.module.with_constant(Op::IMul, halves[1], 0x0100_0193);
                self.module.binary(Op::IAdd, halves[0], high)
            }
        }
    }

    /// Nothing tells which invocation accesses which element, so one stands for its subgroup.
    fn shadow_matrix(&mut self, checks: &Checks, block: Block, ty: Id) {
        let Type::CooperativeMatrix { scope, .. } = self.module.ty(ty) else { return };
        self.module.editor.require(Capability::GroupNonUniform);
        let is_chosen = if self.module.constant(scope) == Some(Scope::Subgroup as u32) {
            let (bool, scope) = (self.module.bool_type(), self.module.uint(Scope::Subgroup as u32));
            self.module.op(Op::GroupNonUniformElect, bool, &[scope])
        } else {
            self.call("is_first_invocation", &[])
        };
        let merge = self.module.begin_if(is_chosen);
        self.shadow_block(checks, block);
        self.module.end_if(merge);
    }

    fn shadow_block(&mut self, checks: &Checks, block: Block) {
        let [cell_bytes, bytes, lines] =
            [checks.cell_bytes, block.bytes, block.lines].map(|it| self.module.uint(it));
        let block = [
            checks.bytes.is_valid,
            checks.bytes.region,
            checks.bytes.offset,
            bytes,
            lines,
            block.stride,
        ];
        if let Some(constants) = checks.race {
            self.call("access_block", &[&constants[..], &block].concat());
        }
        if let Some(record) = checks.unset {
            let record = self.module.uint(record);
            self.call("check_block_written", &[&[record, cell_bytes], &block[..]].concat());
        }
        if checks.notes_write {
            self.call("note_block_written", &[&[cell_bytes], &block[..]].concat());
        }
    }
}
