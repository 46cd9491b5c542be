//! A kernel. It is built for the device when it is first run, so that making one needs no device.

use std::sync::OnceLock;

use pyo3::{prelude::*, types::PyDict};
use serde_json::json;
use vkrun::{Context, Dispatch, KernelBuilder, LineCounter, Result, job};

use crate::{
    arguments::{Arguments, Parameters},
    call::call,
    convert::Number,
    device::device,
    error::{exception, invalid},
    layout,
    queue::queue,
    shader::Shader,
    tensor::Tensor,
};

/// The fields of `vkrun._kernel.Options`.
#[derive(FromPyObject)]
struct Options {
    entry: Option<String>,
    spec: Vec<(String, Number)>,
    array_len: Vec<(String, u32)>,
    subgroup_size: Option<u32>,
    full_subgroups: bool,
    allow_overlap: bool,
    statistics: bool,
    count_lines: bool,
}

pub enum Program {
    Plain(vkrun::Kernel),
    Counting(LineCounter),
}

#[pyclass(frozen, module = "vkrun._native")]
pub struct Kernel {
    shader: vkrun::Shader,
    options: Options,
    parameters: Parameters,
    /// The interface, as JSON.
    #[pyo3(get)]
    description: String,
    program: OnceLock<Program>,
}

impl Kernel {
    fn builder(&self, context: &Context) -> KernelBuilder {
        let Options { entry, spec, array_len, subgroup_size, .. } = &self.options;
        let mut builder = (context.adapter().kernel(&self.shader))
            .full_subgroups(self.options.full_subgroups)
            .allow_overlap(self.options.allow_overlap)
            .statistics(self.options.statistics);
        builder = entry.iter().fold(builder, KernelBuilder::entry_point);
        builder = subgroup_size.iter().copied().fold(builder, KernelBuilder::subgroup_size);
        builder = array_len.iter().fold(builder, |it, (name, len)| it.array_len(name, *len));
        spec.iter().fold(builder, |it, (name, Number(value))| it.spec(name, *value))
    }

    #[inline]
    pub fn program(&self, context: &Context) -> Result<&Program> {
        self.program.get().map_or_else(|| self.build(context), Ok)
    }

    #[cold]
    fn build(&self, context: &Context) -> Result<&Program> {
        let builder = self.builder(context);
        // SAFETY: as with any native code that Python loads, the user answers for the shader. The
        // manual says so.
        let program = unsafe {
            match self.options.count_lines {
                true => Program::Counting(builder.count_lines(context)?),
                false => Program::Plain(builder.build()?),
            }
        };
        Ok(self.program.get_or_init(|| program))
    }

    #[inline]
    fn dispatch<'a>(&'a self, context: &'a Context) -> Result<Dispatch<'a>> {
        Ok(match self.program(context)? {
            Program::Plain(kernel) => context.dispatch(kernel),
            Program::Counting(counter) => counter.dispatch(context),
        })
    }
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(py: Python<'_>, shader: &Shader, options: Options) -> PyResult<Self> {
        call(py, || {
            let entry = shader.0.entry_point(options.entry.as_deref())?;
            let constants =
                Vec::from_iter(options.spec.iter().map(|(name, it)| (name.clone(), it.0)));
            let interface = job::specialize(entry, &constants)?;
            let parameters = Parameters::new(&interface);
            let description = json!({
                "bindings": Vec::from_iter(interface.bindings().iter().map(layout::describe)),
                "members": parameters.member_names(false),
                "pointers": parameters.member_names(true),
                "constants": Vec::from_iter(entry.spec_constants().iter().map(|it| it.name())),
                "local_size": interface.local_size(),
            });
            let (shader, description) = (shader.0.clone(), description.to_string());
            Ok(Self { shader, options, parameters, description, program: OnceLock::new() })
        })
    }

    /// Queues a dispatch. Unless the arguments are `prepared`, it gives `False` and does nothing if
    /// one of them needs converting or checking first.
    fn run(
        &self,
        py: Python<'_>,
        names: Option<&Bound<'_, PyDict>>,
        keywords: &Bound<'_, PyDict>,
        prepared: bool,
    ) -> PyResult<bool> {
        let limits = device(py)?.context.physical_device().limits();
        let mut arguments = Arguments::new(&self.parameters, limits, prepared);
        if let Err(name) = arguments.add_all(names, keywords) {
            let kernel = self.shader.name();
            let refusal =
                || exception(invalid!("kernel `{kernel}` cannot take that value for `{name}`"));
            return if prepared { Err(refusal()) } else { Ok(false) };
        }
        queue(py, arguments.tensors(), |context| arguments.run(self.dispatch(context)?))?;
        Ok(true)
    }

    /// Whether the binding can take the tensor as it lies.
    fn can_bind(&self, py: Python<'_>, name: &str, tensor: &Tensor) -> PyResult<bool> {
        let limits = device(py)?.context.physical_device().limits();
        Ok(self.parameters.binding(name).map_err(exception)?.can_bind(tensor, limits))
    }

    fn misfit(
        &self,
        py: Python<'_>,
        name: &str,
        sample: &[u8],
    ) -> PyResult<Option<(String, bool)>> {
        call(py, || layout::misfit(&self.parameters.binding(name)?.binding, sample))
    }
}
