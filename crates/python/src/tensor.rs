//! A tensor of any type: its memory, its views, and its way to and from the host.

use std::sync::Arc;

use pyo3::{prelude::*, types::PyTuple};
use vkrun::{Buffer, Context, Result, ops};

use crate::{
    call::call,
    convert::Bytes,
    cuda::{self, Exportable},
    device::device,
    error::{exception, invalid},
    queue::queue,
    types::{AnyTensor, Element, Type, with_tensor, with_type},
};

/// The library reads more bytes than this on several threads, whose waits Ctrl-C cannot end.
const LARGE_READ: usize = 1 << 20;

#[pyclass(frozen, module = "vkrun._native")]
pub struct Tensor {
    pub any: AnyTensor,
    /// Its memory, if CUDA may map that.
    pub exportable: Option<Arc<Exportable>>,
    /// Whether it is a copy where NumPy would give a view, so that a write to it would be lost.
    #[pyo3(get)]
    pub is_read_only: bool,
}

impl<T: Element> From<vkrun::Tensor<T>> for Tensor {
    fn from(tensor: vkrun::Tensor<T>) -> Self {
        Self { any: T::wrap(tensor), exportable: None, is_read_only: false }
    }
}

impl Tensor {
    /// Another view of its memory.
    fn with(&self, any: AnyTensor) -> Self {
        Self { any, exportable: self.exportable.clone(), is_read_only: self.is_read_only }
    }

    pub fn ty(&self) -> Type {
        self.any.ty()
    }

    pub fn typed<T: Element>(&self) -> Result<&vkrun::Tensor<T>> {
        T::tensor(&self.any).ok_or_else(|| {
            invalid!("an array is of {}, where {} is needed", self.ty().name(), T::TYPE.name())
        })
    }

    pub fn dims(&self) -> &[usize] {
        with_tensor!(&self.any, it => it.shape())
    }

    /// Where its first element is in the allocation.
    pub fn offset_bytes(&self) -> u64 {
        fn of<T: Element>(tensor: &vkrun::Tensor<T>) -> u64 {
            tensor.buffer().offset_bytes() + (tensor.offset() * size_of::<T>()) as u64
        }
        with_tensor!(&self.any, it => of(it))
    }

    /// All the memory that it is a view of.
    fn memory(&self) -> Result<Buffer<u8>> {
        with_tensor!(&self.any, it => it.buffer().cast())
    }

    /// Its elements, which must be contiguous.
    pub fn bytes(&self) -> Result<Buffer<u8>> {
        if !self.is_contiguous() {
            return Err(invalid!("the array is not contiguous"));
        }
        with_tensor!(&self.any, it => {
            it.buffer().slice(it.offset()..it.offset() + it.len())?.cast()
        })
    }

    /// As [`bytes`](Self::bytes), of a copy if need be.
    pub fn packed_bytes(&self, context: &Context) -> Result<Buffer<u8>> {
        match self.is_contiguous() {
            true => self.bytes(),
            false => with_tensor!(&self.any, it => ops::copy(it).run(context)?.buffer().cast()),
        }
    }

    /// Whether writing it could change an element of `input` that is still to be read.
    pub fn may_clobber(&self, input: &Self) -> bool {
        fn place(tensor: &Tensor) -> (Type, u64, &[usize], &[usize]) {
            let strides = with_tensor!(&tensor.any, it => it.strides());
            (tensor.ty(), tensor.offset_bytes(), tensor.dims(), strides)
        }
        self.shares_memory(input) && place(self) != place(input)
    }
}

#[pymethods]
impl Tensor {
    #[staticmethod]
    fn allocate(py: Python<'_>, ty: Type, shape: Vec<usize>, zeroed: bool) -> PyResult<Self> {
        queue(py, [], |context| {
            with_type!(any T = ty => match zeroed {
                true => vkrun::Tensor::<T>::zeros(context, &shape).map(Self::from),
                // SAFETY: every bit pattern is an element, and as in NumPy, what `empty` holds is
                // only unspecified. No kernel of `ops` trusts an index that it reads.
                false => unsafe { vkrun::Tensor::<T>::uninit(context, &shape) }.map(Self::from),
            })
        })
    }

    /// Zeros, in an allocation of their own.
    #[staticmethod]
    fn allocate_exportable(py: Python<'_>, ty: Type, shape: Vec<usize>) -> PyResult<Self> {
        queue(py, [], |context| {
            let len = shape.iter().fold(1usize, |len, &size| len.saturating_mul(size));
            with_type!(any T = ty => {
                let memory = Exportable::new(context, len.saturating_mul(size_of::<T>()))?;
                let any = T::wrap(vkrun::Tensor::new(memory.buffer.cast::<T>()?, &shape)?);
                Ok(Self { any, exportable: Some(Arc::new(memory)), is_read_only: false })
            })
        })
    }

    /// It happens at once, even in a capture.
    #[staticmethod]
    fn upload(py: Python<'_>, ty: Type, shape: Vec<usize>, data: Bytes) -> PyResult<Self> {
        let context = &device(py)?.context;
        call(py, || {
            let buffer = context.upload(data.get())?;
            with_type!(any T = ty => {
                vkrun::Tensor::new(buffer.cast::<T>()?, &shape).map(Self::from)
            })
        })
    }

    fn write(&self, py: Python<'_>, data: Bytes) -> PyResult<()> {
        queue(py, [Some(self)], |_| self.bytes()?.write(data.get()))
    }

    fn read_into(&self, py: Python<'_>, mut data: Bytes) -> PyResult<()> {
        queue(py, [Some(self)], |context| {
            let bytes = self.packed_bytes(context)?;
            if bytes.len() > LARGE_READ && !context.is_capturing() {
                context.wait()?;
            }
            // With their type, the sanitizer counts elements in what it says of them.
            with_type!(any T = self.ty() => match bytemuck::try_cast_slice_mut(data.get_mut()?) {
                Ok(elements) => bytes.cast::<T>()?.read_into(elements),
                Err(_) => bytes.read_into(data.get_mut()?),
            })
        })
    }

    /// Any view of the same memory. The strides and the offset count elements of `ty`.
    fn view(
        &self,
        ty: Type,
        shape: Vec<usize>,
        strides: Vec<usize>,
        offset: usize,
    ) -> PyResult<Self> {
        let view = || {
            let memory = self.memory()?;
            with_type!(any T = ty => {
                let whole = memory.slice(..memory.len() / size_of::<T>() * size_of::<T>())?;
                vkrun::Tensor::strided(whole.cast::<T>()?, &shape, &strides, offset).map(T::wrap)
            })
        };
        Ok(self.with(view().map_err(exception)?))
    }

    /// `None` if no strides can give that view.
    fn reshape(&self, shape: Vec<usize>) -> Option<Self> {
        let any = with_tensor!(&self.any, it => Element::wrap(it.reshape(&shape).ok()?));
        Some(self.with(any))
    }

    fn read_only(&self) -> Self {
        let any = with_tensor!(&self.any, it => Element::wrap(it.clone()));
        Self { is_read_only: true, ..self.with(any) }
    }

    fn shares_memory(&self, other: &Self) -> bool {
        self.memory().is_ok_and(|own| other.memory().is_ok_and(|it| own.overlaps(&it)))
    }

    /// CUDA's ordinal of the device, if CUDA can map this tensor.
    fn cuda_device(&self, py: Python<'_>) -> PyResult<Option<i32>> {
        let Some(memory) = &self.exportable else { return Ok(None) };
        call(py, || Ok(cuda::ordinal(memory.buffer.context().physical_device())))
    }

    /// The address of its first element in CUDA, once the work so far is done.
    fn cuda_address(&self, py: Python<'_>) -> PyResult<u64> {
        queue(py, [], |context| {
            let memory =
                self.exportable.as_ref().ok_or_else(|| invalid!("the array is not exportable"))?;
            Ok(memory.map(context)? + self.offset_bytes())
        })
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.dims())
    }

    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, with_tensor!(&self.any, it => it.strides()))
    }

    #[getter]
    fn offset(&self) -> usize {
        with_tensor!(&self.any, it => it.offset())
    }

    #[getter]
    pub fn is_contiguous(&self) -> bool {
        with_tensor!(&self.any, it => it.is_contiguous())
    }
}
