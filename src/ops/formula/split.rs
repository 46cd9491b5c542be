//! Divides a formula that one kernel cannot compute.
//!
//! The steps are visited in order. When one no longer fits a kernel with all that it needs, its
//! largest operand is computed into a temporary tensor, which is read from then on.

use std::collections::BTreeSet;

use super::{Action, Formula, Offsets, Source, Step, StepId, Store, TensorRef};
use crate::{
    Result,
    ops::{
        dyn_tensor::DynTensor,
        layout::{Dims, Layout, common_shape},
        op::Op,
    },
};

impl Formula<'_> {
    /// A formula of just the steps and sources that `store` needs, and the same store in it.
    pub(super) fn needed_for(&self, mut store: Store) -> (Self, Store) {
        let mut pending: Vec<StepId> = store.steps().collect();
        let mut needed = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(self.steps[id as usize].operands());
            }
        }
        let needed = Vec::from_iter(needed);
        let renumber = |id: &mut StepId| *id = needed.partition_point(|old| old < id) as StepId;

        let mut formula = Self::default();
        let mut sources = Vec::new();
        for &id in &needed {
            let mut step = self.steps[id as usize];
            step.operands_mut().iter_mut().for_each(renumber);
            if let Action::Read { source, .. } = &mut step.action {
                let known = sources.iter().position(|old| old == source);
                *source = known.map(|new| new as u32).unwrap_or_else(|| {
                    sources.push(*source);
                    formula.add_source(self.sources[*source as usize].clone())
                });
            }
            formula.steps.push(step);
        }
        store.steps_mut().for_each(renumber);
        (formula, store)
    }

    fn shape(&self) -> Result<Dims> {
        let mut shapes = self.sources.iter().map(|source| &source.layout().shape);
        shapes.try_fold(Dims::new(), |all, shape| common_shape(&all, shape))
    }

    pub(super) fn run_in_parts(mut self, op: &Op, store: Store, out: &DynTensor) -> Result<()> {
        (0..self.steps.len() as StepId).try_for_each(|id| self.shrink_step(op, id))?;
        let stored = Vec::from_iter(store.steps());
        // The output's own strides may be what does not fit.
        let operands = match stored[..] {
            [value] => self.steps[value as usize].operands().to_vec(),
            _ => stored,
        };
        self.shrink(op, store, &operands, Some(&out.layout))?;
        let (rest, store) = self.needed_for(store);
        rest.dispatch_any(op, store, out)
    }

    fn shrink_step(&mut self, op: &Op, id: StepId) -> Result<()> {
        let operands = self.steps[id as usize].operands().to_vec();
        self.shrink(op, Store::of(id), &operands, None)
    }

    /// Computes `operands` ahead, from the largest, until `store` fits or none is left. Without a
    /// layout, the result is a new tensor.
    fn shrink(
        &mut self,
        op: &Op,
        store: Store,
        operands: &[StepId],
        layout: Option<&Layout>,
    ) -> Result<()> {
        loop {
            let (needed, store) = self.needed_for(store);
            let dense = Layout::contiguous(&needed.shape()?)?;
            if needed.fits(op, store, layout.unwrap_or(&dense)) {
                return Ok(());
            }
            let parts = operands.iter().map(|&id| (id, self.needed_for(Store::of(id))));
            let computed = parts.filter(|(_, (part, _))| part.steps.len() > 1);
            let largest =
                computed.max_by_key(|(_, (part, _))| (part.sources.len(), part.steps.len()));
            let Some((id, _)) = largest else { return Ok(()) };
            // It did fit, but a step that it shares with another may since have become a tensor.
            self.shrink_step(op, id)?;
            let (part, store) = self.needed_for(Store::of(id));
            let storage = self.storage(id);
            let temporary = op.temporary(storage, &part.shape()?)?;
            part.dispatch_any(op, store, &temporary)?;
            let source = self
                .add_source(Source::Tensor(TensorRef::Owned(temporary.into()), Offsets::default()));
            self.steps[id as usize] =
                Step { action: Action::Read { source, offset: None }, storage };
        }
    }
}
