//! The dispatches of `linear.comp`, for a few rows.

use super::{
    Layer,
    shares::{Shares, Work},
};
use crate::{
    Feature, Result,
    ops::{
        Activation,
        call::{Call, room},
        copy::{contiguous, reshaped, with_unit_stride},
        dequantize::chunks,
        dyn_tensor::DynTensor,
        kernel::{MAX_BINDINGS, Source, max_bindings},
        layout::replaced,
        op::Op,
        storage::Storage,
        weights::{Format, UNIT},
    },
};

/// The shader's bindings.
const X: usize = 0;
const WEIGHTS: usize = 1;
const RESULT: usize = 2;
const GAIN: usize = 3;
const BIAS_OR_UP: usize = 4;
const RESIDUAL: usize = 5;
const TURNS: usize = 6;
const PLACES: usize = 7;

/// A layer whose operands are matrices and vectors with contiguous rows.
pub(super) struct Fused<'a> {
    layer: &'a Layer<'a>,
    format: Format,
    /// The outputs that one dispatch takes.
    slab: usize,
    x: DynTensor,
    out: DynTensor,
    gain: Option<DynTensor>,
    bias: Option<DynTensor>,
    residual: Option<DynTensor>,
    places: Option<DynTensor>,
}

impl<'a> Fused<'a> {
    /// If the kernel can do all of the layer. With `places`, `out` is the table that they index.
    pub fn new(
        op: &Op,
        layer: &'a Layer<'a>,
        x: &DynTensor,
        out: &DynTensor,
        places: Option<&DynTensor>,
    ) -> Result<Option<Self>> {
        let Layer { weights, norm, bias, up, rotary, residual, .. } = *layer;
        let (Some(format), [outputs, inputs]) = (weights.format(), weights.shape()) else {
            return Ok(None);
        };
        let (rows, gain) = (x.layout.len() / inputs, norm.map(|(gain, _)| gain));
        let matrix = out.reshape(&[out.layout.len() / outputs, outputs]).ok();
        let Some(out) = matrix.filter(|it| it.layout.stride(1) == 1) else { return Ok(None) };
        let options =
            [gain, bias, residual, places, up.map(|it| &it.data), rotary.map(|it| &it.turns)];
        let tensors = [Some(x), Some(&out), gain, bias, residual];
        let head = rotary.map_or(2, |it| it.size());
        let slab = weights.bindable_rows(op, format) / head * head;
        let suits = layer.has_few(op, x)
            && slab > 0
            && (max_bindings(op.device()) == MAX_BINDINGS || options.iter().all(Option::is_none))
            && up
                .is_none_or(|up| up.format() == Some(format) && bias.is_none() && rotary.is_none())
            && (tensors.into_iter().flatten())
                .all(|it| it.storage != Storage::F64 && it.layout.span() <= room(op, it.storage));
        if !suits {
            return Ok(None);
        }

        let as_rows =
            |it: &DynTensor, columns| with_unit_stride(op, &reshaped(op, it, &[rows, columns])?);
        let shape = replaced(x.shape(), x.rank() - 1, &[outputs]);
        Ok(Some(Self {
            layer,
            format,
            slab,
            x: as_rows(x, inputs)?,
            out,
            gain: gain.map(|it| contiguous(op, it)).transpose()?,
            bias: bias.map(|it| contiguous(op, it)).transpose()?,
            residual: residual.map(|it| as_rows(&it.broadcast(&shape)?, outputs)).transpose()?,
            places: places.map(|it| contiguous(op, it)).transpose()?,
        }))
    }

    pub fn record(&self, op: &Op) -> Result<()> {
        chunks(self.out.shape()[1], self.slab).try_for_each(|outputs| self.dispatch(op, outputs))
    }

    fn dispatch(&self, op: &Op, outputs: std::ops::Range<usize>) -> Result<()> {
        let (Layer { weights, norm, activation, up, rotary, .. }, format) =
            (*self.layer, self.format);
        let own = |it: &DynTensor| it.slice(it.rank() - 1, outputs.clone());
        let (out, bias) = (own(&self.out)?, self.bias.as_ref().map(own).transpose()?);
        let residual = self.residual.as_ref().map(own).transpose()?;

        // A CPU gains nothing from integers, but it can test them.
        let device = op.device();
        let uses_integers = weights.quantization().is_some()
            && (self.layer.round_to_f16 || self.x.storage.size() == 2)
            && device.has(Feature::ShaderIntegerDotProduct)
            && (device.has_fast_byte_products || !device.is_gpu());
        let mut call = Call::without_walk(
            op,
            if uses_integers { Source::LinearIntegers } else { Source::Linear },
        );
        let mut origins = [0; MAX_BINDINGS];
        for (slot, tensor) in [(X, Some(&self.x)), (GAIN, self.gain.as_ref())] {
            origins[slot] = tensor.map_or(Ok(0), |it| call.bind_octets(slot, it))?;
        }
        for (slot, tensor) in [
            (RESULT, Some(&out)),
            (BIAS_OR_UP, bias.as_ref()),
            (RESIDUAL, residual.as_ref()),
            (TURNS, rotary.map(|it| &it.turns)),
            (PLACES, self.places.as_ref()),
        ] {
            origins[slot] = tensor.map_or(Ok(0), |it| call.bind_whole(slot, it))?;
        }
        origins[WEIGHTS] = weights.bind(&mut call, WEIGHTS, format, outputs.clone())?;
        if let Some(up) = up {
            origins[BIAS_OR_UP] = up.bind(&mut call, BIAS_OR_UP, format, outputs.clone())?;
        }
        if self.places.is_some() {
            // The rows that it does not write may hold anything.
            call.exempt(RESULT);
        }

        let unit = if uses_integers { 2 * UNIT } else { UNIT };
        let (rows, inputs) = (self.x.shape()[0], self.x.shape()[1]);
        let pairs = if up.is_some() { outputs.len() } else { outputs.len().div_ceil(2) };
        let shares = Shares::new(
            &Work { rows, pairs, inputs, unit, quantization: weights.quantization() },
            device,
        );
        (format.specialize(&mut call))
            .constant("WORKGROUP", shares.teams * shares.lanes)
            .constant("TEAMS", shares.teams)
            .constant("CHUNK", shares.chunk)
            .constant("ROWS", shares.rows)
            .constant("PAIRS", shares.pairs)
            .constant("ACTIVATION", Activation::constant(activation))
            .constant("HAS_NORM", norm.is_some())
            .constant("HAS_BIAS", bias.is_some())
            .constant("IS_GATED", up.is_some())
            .constant("ROTATES", rotary.is_some())
            .constant("HAS_RESIDUAL", residual.is_some())
            .constant("SCATTERS", self.places.is_some());
        let pitch = |it: &DynTensor| it.layout.stride(0);
        let pitches =
            [pitch(&self.x), format.pitch, pitch(&out), residual.as_ref().map_or(0, pitch)];
        let heads = rotary.map_or([0; 2], |it| [it.size(), it.partner()]);
        let rest = [out.shape()[0], norm.map_or(0, |(_, epsilon)| epsilon.to_bits() as usize)];
        let arguments =
            [&origins[..], &pitches, &[rows, outputs.len(), inputs / unit], &heads, &rest];
        let blocks = pairs.div_ceil(shares.teams * shares.pairs);
        call.run(blocks * rows.div_ceil(shares.rows), &arguments.concat())
    }
}
