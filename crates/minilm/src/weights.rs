//! Tensors from a safetensors file, converted on the device.

use safetensors::{Dtype, SafeTensors};
use vkrun::{Context, Tensor, bf16, f16, ops, ops::Float};

use crate::Result;

pub struct Weights<'a> {
    pub ctx: &'a Context,
    pub file: SafeTensors<'a>,
}

impl Weights<'_> {
    pub fn get<T: Float>(&self, name: &str, shape: &[usize]) -> Result<Tensor<T>> {
        let tensor = Tensor::zeros(self.ctx, shape)?;
        self.read_into(name, &tensor)?;
        Ok(tensor)
    }

    /// The tensors `names`, each of `shape`, one after the other along their first axis.
    pub fn joined<T: Float>(&self, names: &[String], shape: &[usize]) -> Result<Tensor<T>> {
        let stack = Tensor::zeros(self.ctx, &[&[names.len()], shape].concat())?;
        for (i, name) in names.iter().enumerate() {
            self.read_into(name, &stack.select(0, i)?)?;
        }
        Ok(stack.reshape(&[&[names.len() * shape[0]], &shape[1..]].concat())?)
    }

    fn read_into<T: Float>(&self, name: &str, out: &Tensor<T>) -> Result<()> {
        let stored = self.file.tensor(name)?;
        if stored.shape() != out.shape() {
            let (found, expected) = (stored.shape(), out.shape());
            return Err(format!(
                "`{name}` has shape {found:?}, but the config implies {expected:?}"
            )
            .into());
        }
        match stored.dtype() {
            Dtype::F32 => self.convert::<f32, T>(stored.data(), out),
            Dtype::F16 => self.convert::<f16, T>(stored.data(), out),
            Dtype::BF16 => self.convert::<bf16, T>(stored.data(), out),
            other => Err(format!("`{name}` has type {other}, but must be F32, F16 or BF16").into()),
        }
    }

    fn convert<Stored: Float, T: Float>(&self, bytes: &[u8], out: &Tensor<T>) -> Result<()> {
        let stored = Tensor::<Stored>::new(self.ctx.upload(bytes)?.cast()?, out.shape())?;
        Ok(ops::cast(&stored).run_into(self.ctx, out)?)
    }
}
