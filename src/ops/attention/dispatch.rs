//! Brings attention into the form that its kernels want, and dispatches them.

use std::{f32::consts::LOG2_E, ops::Range};

use super::plan::{Capabilities, Method, Plan, Sizes};
use crate::{
    DeviceKind,
    error::{Result, ensure},
    ops::{
        call::{Call, room},
        copy::{copy_into, fill_with, with_unit_stride},
        dyn_tensor::DynTensor,
        kernel::{Source, compute_units, max_bindings, takes_largest_tiles, workgroup_size},
        layout::Layout,
        op::Op,
        storage::Storage,
        subgroups::{FixedSubgroups, SubgroupUnits},
        teams::Teams,
    },
};

/// The bindings of `attention.glsl`.
const KEYS: usize = 0;
const VALUES: usize = 1;
const RESULT: usize = 2;
const QUERIES: usize = 3;
const LENGTHS: usize = 4;
const MASK: usize = 5;
const PARTS: usize = 6;
const ARRIVALS: usize = 7;

const PARTS_WORKGROUP: usize = 256;
const PARTS_LANES: usize = 16;

/// All the tensors have the same leading axes.
#[derive(Clone)]
pub(super) struct Problem {
    pub queries: DynTensor,
    pub keys: DynTensor,
    pub values: DynTensor,
    pub mask: Option<DynTensor>,
    pub lengths: Option<DynTensor>,
    pub result: DynTensor,
    /// How many keys before and after its own position a query sees.
    pub reach: [usize; 2],
    pub scale: f32,
}

impl Problem {
    /// In the order of the bindings.
    fn tensors(&self) -> [Option<&DynTensor>; 6] {
        let Self { queries, keys, values, mask, lengths, result, .. } = self;
        [Some(keys), Some(values), Some(result), Some(queries), lengths.as_ref(), mask.as_ref()]
    }

    fn map(&self, change: impl Fn(&DynTensor) -> Result<DynTensor>) -> Result<Self> {
        Ok(Self {
            queries: change(&self.queries)?,
            keys: change(&self.keys)?,
            values: change(&self.values)?,
            mask: self.mask.as_ref().map(&change).transpose()?,
            lengths: self.lengths.as_ref().map(&change).transpose()?,
            result: change(&self.result)?,
            ..*self
        })
    }

    pub fn record(&self, op: &Op) -> Result<()> {
        if self.result.is_empty() || self.keys.is_empty() {
            return fill_with(op, 0, &self.result);
        }
        match *self.result.shape() {
            [_, _, _] => return self.map(|it| Ok(it.with_unit_axis(0)))?.record(op),
            [count, _, _, _, _, ..] => {
                return (0..count).try_for_each(|i| self.map(|it| it.select(0, i))?.record(op));
            }
            _ => {}
        }
        if self.result.layout.stride(3) != 1 && self.result.shape()[3] > 1 {
            let result = op.temporary(self.result.storage, self.result.shape())?;
            Self { result: result.clone(), ..self.clone() }.record(op)?;
            return copy_into(op, &result, &self.result);
        }
        let [queries, keys, values] =
            [&self.queries, &self.keys, &self.values].map(|it| with_unit_stride(op, it));
        Self { queries: queries?, keys: keys?, values: values?, ..self.clone() }.within_bindings(op)
    }

    /// Halves the sequences, and then the key heads, until each tensor fits a binding.
    fn within_bindings(&self, op: &Op) -> Result<()> {
        let must_pack =
            max_bindings(op.device()) <= MASK && (self.mask.is_some() || self.lengths.is_some());
        let packed = [QUERIES, LENGTHS, MASK].into_iter().filter_map(|slot| self.tensors()[slot]);
        let fits =
            self.tensors().into_iter().flatten().all(|it| it.layout.span() <= room(op, it.storage))
                && (!must_pack
                    || packed.map(|it| distinct(it).layout.len()).sum::<usize>()
                        <= room(op, Storage::F32));
        if fits {
            return if must_pack {
                self.packed(op)?.dispatch(op, true)
            } else {
                self.dispatch(op, false)
            };
        }
        let axis = usize::from(self.keys.shape()[0] == 1);
        let count = self.keys.shape()[axis];
        ensure!(
            count > 1,
            LimitExceeded,
            "in `{op}`, the keys, queries or mask of one key head span more than {} can bind \
             (maxStorageBufferRange); work on slices, or make each head contiguous",
            op.device().name()
        );
        [0..count / 2, count / 2..count].into_iter().try_for_each(|Range { start, end }| {
            let half = self.map(|it| match it.shape().get(axis) {
                Some(all) => it.slice(axis, start * (all / count)..end * (all / count)),
                None => Ok(it.clone()),
            });
            half?.within_bindings(op)
        })
    }

    /// With the queries, the lengths and the mask in one buffer of words, for a device that has
    /// just one binding for the three.
    fn packed(&self, op: &Op) -> Result<Self> {
        let own = [QUERIES, LENGTHS, MASK].map(|slot| self.tensors()[slot]);
        let lens = own.map(|tensor| tensor.map_or(0, |it| distinct(it).layout.len()));
        let words = op.temporary(Storage::F32, &[lens.iter().sum()])?;
        let pack = |index: usize| {
            let Some(tensor) = own[index] else { return Ok(None) };
            let (source, start) = (distinct(tensor), lens[..index].iter().sum::<usize>());
            let place = words.slice(0, start..start + lens[index])?.reshape(source.shape())?;
            let place = DynTensor { storage: tensor.storage.widened(), ..place };
            copy_into(&op.unchecked(), &source, &place)?;
            place.broadcast(tensor.shape()).map(Some)
        };
        let queries = pack(0)?.unwrap_or_else(|| self.queries.clone());
        Ok(Self { queries, lengths: pack(1)?, mask: pack(2)?, ..self.clone() })
    }

    fn sizes(&self) -> Sizes {
        let (keys, queries) = (self.keys.shape(), self.queries.shape());
        let rows = queries[1] / keys[1] * queries[2];
        Sizes { problems: keys[0] * keys[1], rows, keys: keys[2], head: keys[3] }
    }

    fn plan(&self, op: &Op) -> Plan {
        let (device, storage) = (op.device(), self.keys.storage);
        let has_vectors = self.keys.has_octets() && self.values.has_octets();
        let capabilities = Capabilities {
            subgroups: FixedSubgroups::of(device),
            units: SubgroupUnits::of(device, storage)
                .filter(|_| has_vectors && self.result.storage == storage),
            max_workgroup: workgroup_size(device.limits(), 1024),
            shared_bytes: device.limits().max_compute_shared_memory_size as usize,
            compute_units: compute_units(device),
            is_cpu: device.kind() == DeviceKind::Cpu,
            confuses_barriers: device.confuses_barriers(),
            takes_largest_tiles: takes_largest_tiles(device),
        };
        Plan::new(self.sizes(), &capabilities)
    }

    fn dispatch(&self, op: &Op, is_packed: bool) -> Result<()> {
        let (sizes, plan) = (self.sizes(), self.plan(op));
        let (rows, quads) = (sizes.problems * sizes.rows, sizes.head.div_ceil(4));
        let partial = (plan.parts > 1)
            .then(|| op.temporary(Storage::F32, &[rows, plan.parts, quads + 1, 4]))
            .transpose()?;
        let source = match plan.method {
            Method::Rows { subgroups: None, .. } => Source::AttentionRows,
            Method::Rows { .. } => Source::AttentionTeams,
            Method::Matrices { .. } => Source::AttentionMatrices,
        };
        // The sanitizer cannot judge a hand-over within a dispatch, so it gets two.
        let combines = partial.is_some()
            && matches!(plan.method, Method::Rows { .. })
            && max_bindings(op.device()) > ARRIVALS
            && op.ctx.adapter().sanitizer_modes().is_empty();
        let arrivals =
            combines.then(|| op.temporary(Storage::U32, &[plan.blocks(sizes)])).transpose()?;
        arrivals.iter().try_for_each(|it| fill_with(op, 0, it))?;
        let mut call = Call::without_walk(op, source);
        let mut origins = [0; 6];
        for (slot, tensor) in self.tensors().into_iter().enumerate() {
            let Some(tensor) = tensor else { continue };
            origins[slot] = match slot {
                QUERIES.. if is_packed => {
                    call.bind(slot, tensor, 0, tensor.bytes.len() / 4)? + tensor.layout.offset
                }
                KEYS | VALUES | QUERIES => call.bind_octets(slot, tensor)?,
                _ => call.bind_whole(slot, tensor)?,
            };
            // A mask holds infinities on purpose, and a cache anything beyond its length.
            if slot == MASK
                || slot < RESULT && self.lengths.is_some()
                || slot >= QUERIES && is_packed
            {
                call.exempt(slot);
            }
        }
        let has_quads = self.result.has_octets();
        call.set_aligned(RESULT, has_quads)
            .constant("WORKGROUP", plan.workgroup)
            .constant("SIZE", sizes.head)
            .constant("HAS_LENGTH", self.lengths.is_some())
            .constant("HAS_MASK", self.mask.is_some())
            .constant("LEAST_PART", plan.least_part)
            .constant("KEYS", plan.keys);
        match plan.method {
            Method::Rows { lanes, subgroups } => {
                call.constant("LANES", lanes)
                    .constant("ROWS", plan.rows)
                    .constant("COMBINES", combines);
                subgroups.inspect(|it| it.specialize(&mut call));
            }
            Method::Matrices { units } => {
                // A CPU gains nothing from it, and so keeps the other way under test.
                call.constant("MAY_CONVERT_IN_PLACE", op.device().is_gpu());
                units.specialize(call.constant("SUBGROUPS", plan.rows / units.fragment));
            }
        }
        if let Some(partial) = &partial {
            call.bind_scratch(if combines { PARTS } else { RESULT }, partial);
        }
        arrivals.iter().for_each(|it| call.bind_scratch(ARRIVALS, it));
        let arguments = self.arguments(origins, plan.parts);
        call.run(plan.parts * plan.blocks(sizes), &arguments)?;
        let Some(partial) = partial.as_ref().filter(|_| !combines) else { return Ok(()) };

        let mut call = Call::without_walk(op, Source::AttentionParts);
        call.bind_whole(RESULT, &self.result)?;
        call.bind_scratch(KEYS, partial);
        let workgroup = workgroup_size(op.device().limits(), PARTS_WORKGROUP);
        let lanes = if plan.parts > 4 { PARTS_LANES } else { 1 };
        let workgroup = workgroup.min(quads.next_power_of_two() * lanes);
        let teams = Teams { workgroup, lanes, neighbours: workgroup / lanes };
        teams.specialize(&mut call).set_aligned(RESULT, has_quads).constant("SIZE", sizes.head);
        call.run(rows, &arguments)
    }

    /// The push constants of `attention.glsl`.
    fn arguments(&self, origins: [usize; 6], parts: usize) -> Vec<usize> {
        let (tensors, sizes, key_heads) = (self.tensors(), self.sizes(), self.keys.shape()[1]);
        let stride = |slot: usize, axis| tensors[slot].map_or(0, |it| it.layout.stride(axis));
        let mut words = Vec::with_capacity(32);
        for slot in [KEYS, VALUES, RESULT, QUERIES, MASK] {
            words.extend([origins[slot], stride(slot, 0), stride(slot, 1), stride(slot, 2)]);
        }
        let &[_, heads, queries, _] = self.queries.shape() else { return words };
        words.extend([stride(MASK, 3), origins[LENGTHS], stride(LENGTHS, 0)]);
        words.extend([sizes.problems, key_heads, heads / key_heads, queries, sizes.keys]);
        words.extend(self.reach);
        words.extend([parts, (self.scale * LOG2_E).to_bits() as usize]);
        words
    }
}

/// `tensor` with each axis along which it repeats cut to one element.
fn distinct(tensor: &DynTensor) -> DynTensor {
    let Layout { shape, strides, .. } = &tensor.layout;
    let shape =
        shape.iter().zip(strides).map(|(&size, &stride)| if stride == 0 { 1 } else { size });
    tensor.with(Layout { shape: shape.collect(), ..tensor.layout.clone() })
}
