//! Brings a checkpoint's tensors to the device, in the types that they are stored in.

use vkrun::{
    Context, Tensor, bf16, f16,
    ops::{self, Float, Weights},
};

use crate::{Result, Weight, WeightType};

pub(crate) struct Uploader<'a> {
    pub ctx: &'a Context,
    /// Is told the size of each weight that has been uploaded.
    pub uploaded: &'a mut dyn FnMut(u64),
}

impl Uploader<'_> {
    pub fn matrix(&mut self, weight: Weight) -> Result<Weights> {
        let columns = weight.shape[weight.shape.len() - 1];
        let shape = [weight.shape.iter().product::<usize>() / columns, columns];
        let weights = match weight.kind {
            WeightType::F32 => self.floats::<f32>(weight.bytes, shape),
            WeightType::F16 => self.floats::<f16>(weight.bytes, shape),
            WeightType::BF16 => self.floats::<bf16>(weight.bytes, shape),
            WeightType::Quantized(it) => {
                Weights::upload_quantized(self.ctx, it, weight.bytes, shape)
            }
        }?;
        (self.uploaded)(weight.bytes.len() as u64);
        Ok(weights)
    }

    pub fn vector(&mut self, weight: Weight) -> Result<Tensor<f32>> {
        Ok(ops::dequantize(&self.matrix(weight)?).run(self.ctx)?.reshape(weight.shape)?)
    }

    fn floats<T: Float>(&self, bytes: &[u8], shape: [usize; 2]) -> vkrun::Result<Weights> {
        Weights::new(&Tensor::<T>::new(self.ctx.upload(bytes)?.cast()?, &shape)?)
    }
}
