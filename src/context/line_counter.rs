//! Counts what each line of a shader does.

use super::{Buffer, Context, Dispatch, Kernel, KernelBuilder};
use crate::{
    device::Feature,
    error::{Result, ensure},
    runtime::KernelOptions,
    shader::Shader,
    spirv::instrument::counter::{Counters, LineCount, Request, add_counters},
};

/// A kernel that counts, on the device, what each of its source lines does. It gives the same
/// results as the plain kernel, many times more slowly. It prints nothing, and the sanitizer does
/// not check it. `docs/benchmarking.md` explains the figures.
///
/// ```
/// let shader = vkrun::Shader::from_glsl(
///     "#version 450
///      layout(local_size_x = 64) in;
///      layout(binding = 0) buffer Data { float x[]; };
///      void main() {
///          if (gl_GlobalInvocationID.x < x.length())
///              x[gl_GlobalInvocationID.x] *= 2.0;
///      }",
/// )?;
/// let ctx = vkrun::Context::new()?;
/// // SAFETY: each invocation checks its index, and touches only its own element.
/// let counter = unsafe { ctx.adapter().kernel(&shader).count_lines(&ctx)? };
/// let x = ctx.zeros::<f32>(100)?;
/// counter.dispatch(&ctx).bind("x", &x).threads(x.len()).run()?;
///
/// let lines = counter.lines()?;
/// let doubling = lines.iter().find(|line| line.text.contains("*= 2.0")).unwrap();
/// assert_eq!((doubling.executions, doubling.bytes_written), (100, 400));
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Debug)]
pub struct LineCounter {
    kernel: Kernel,
    counters: Counters,
    binding: (u32, u32),
    words: Buffer<u32>,
}

impl KernelBuilder {
    /// Builds the kernel with a counter on each line, to be dispatched on `context`. A shader from
    /// source gets its lines by itself; SPIR-V must have been compiled with debug information.
    ///
    /// # Safety
    /// As for [`build`](Self::build).
    ///
    /// # Errors
    /// As for [`build`](Self::build), with one more storage buffer; and if the device lacks
    /// subgroup ballots, shuffles or arithmetic.
    pub unsafe fn count_lines(self, context: &Context) -> Result<LineCounter> {
        let Self { adapter, shader, options } = self;
        let device = adapter.physical_device();
        for feature in
            [Feature::SubgroupBallot, Feature::SubgroupShuffle, Feature::SubgroupArithmetic]
        {
            ensure!(
                device.has(feature),
                Unsupported,
                "counting lines needs {feature}, which the device lacks"
            );
        }
        let shader = shader.for_device(device, true)?;
        let entry = shader.entry_point(options.entry_point.as_deref())?;
        let taken = entry.bindings().iter().map(|it| (it.set(), it.binding().saturating_add(1)));
        let binding = taken.max().unwrap_or_default();
        let library = Shader::builtin("counter/library")?;
        let request = Request {
            entry_point: entry.name(),
            integers: entry.integers(&options.specialize(entry)?)?,
            hidden: binding,
            largest_subgroup_size: device.subgroups().max_size,
            library: library.spirv(),
        };
        let name = options.kernel_name(&shader);
        let context_of_error =
            |error: crate::Error| error.context(format_args!("counting the lines of `{name}`"));
        let (words, counters) = add_counters(shader.spirv(), &request).map_err(context_of_error)?;
        let shader = Shader::from_spirv(bytemuck::cast_slice(&words))?.named(shader.name());
        let options = KernelOptions { name: Some(name.clone()), skips_sanitizer: true, ..options };
        // SAFETY: the caller's promise. The added code stays inside the buffer that `dispatch`
        // binds.
        let kernel =
            unsafe { Self { adapter, shader, options }.build() }.map_err(context_of_error)?;
        let words = context.zeros(counters.words())?.named("line counters");
        Ok(LineCounter { kernel, counters, binding, words })
    }
}

impl LineCounter {
    /// Starts a dispatch, as [`Context::dispatch`] does. The counts of all dispatches add up.
    #[track_caller]
    pub fn dispatch<'a>(&'a self, context: &'a Context) -> Dispatch<'a> {
        let mut dispatch = context.dispatch(&self.kernel);
        dispatch.bind(self.binding, &self.words);
        dispatch
    }

    /// Waits for the dispatches, and gives each line that has code, by file and number.
    ///
    /// # Errors
    /// As for [`Buffer::to_vec`].
    pub fn lines(&self) -> Result<Vec<LineCount>> {
        Ok(self.counters.tally(&self.words.to_vec()?, self.kernel.local_size().iter().product()))
    }

    /// Waits for the dispatches, and gives the size of their subgroups, or 0 if nothing has run.
    ///
    /// # Errors
    /// As for [`Buffer::to_vec`].
    pub fn subgroup_size(&self) -> Result<u32> {
        Ok(Counters::subgroup_size(&self.words.slice(..1)?.to_vec()?))
    }

    /// The name and the text of each source file, as far as the module holds them.
    pub fn sources(&self) -> &[(String, String)] {
        &self.counters.sources
    }
}
