//! The built-in suite: what the runtime costs, and the most that the device can do.
//!
//! Every case checks its values, and gives an error in place of a figure if they are wrong.

mod arithmetic;
mod dispatch;
mod memory;
mod transfer;

use std::time::Duration;

pub(super) use memory::Reader;

use self::{arithmetic::Number, dispatch::Pattern, transfer::Direction};
use super::{
    Bench, Ceiling, Measurement,
    timer::{Sample, device_warnings},
    warm_up,
};
use crate::{Context, DeviceKind, Kernel, Result, Shader, error::ensure};

/// One benchmark of the built-in suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Case {
    /// A dispatch in a long chain, each reading the last one's output. Wall time.
    DependentDispatch,
    /// A dispatch among many that share no output. Wall time.
    IndependentDispatch,
    /// The same, replayed from a graph. Wall time.
    ReplayedDispatch,
    /// Uploading 1 KiB, a dispatch, and reading 1 KiB back. Wall time.
    RoundTrip,
    /// Copying ordinary host memory to the device. Wall time.
    Upload,
    /// Copying from the device to ordinary host memory. Wall time.
    Download,
    /// `y = a * x + y`: two reads and a write.
    Saxpy,
    /// `y = a * x`: a read and a write.
    Scale,
    /// A sum: nearly only reads.
    Read,
    /// `f32` multiply-adds on registers.
    F32,
    /// `f16` multiply-adds on registers.
    F16,
    /// `u32` multiply-adds on registers.
    Integer,
    /// Cooperative matrix products on registers, with `f16` operands and `f32` sums.
    Matrix,
}

impl Case {
    /// The whole suite.
    pub const ALL: &[Self] = &[
        Self::DependentDispatch,
        Self::IndependentDispatch,
        Self::ReplayedDispatch,
        Self::RoundTrip,
        Self::Upload,
        Self::Download,
        Self::Saxpy,
        Self::Scale,
        Self::Read,
        Self::F32,
        Self::F16,
        Self::Integer,
        Self::Matrix,
    ];

    /// Its name in results, such as `memory/saxpy`.
    pub fn name(self) -> &'static str {
        match self {
            Self::DependentDispatch => "dispatch/dependent",
            Self::IndependentDispatch => "dispatch/independent",
            Self::ReplayedDispatch => "dispatch/replayed",
            Self::RoundTrip => "transfer/round-trip",
            Self::Upload => "transfer/upload",
            Self::Download => "transfer/download",
            Self::Saxpy => "memory/saxpy",
            Self::Scale => "memory/scale",
            Self::Read => "memory/read",
            Self::F32 => "arithmetic/f32",
            Self::F16 => "arithmetic/f16",
            Self::Integer => "arithmetic/integer",
            Self::Matrix => "arithmetic/matrix",
        }
    }

    /// The ceiling that it measures, if any.
    pub fn ceiling(self) -> Option<Ceiling> {
        match self {
            Self::Saxpy | Self::Scale | Self::Read => Some(Ceiling::Memory),
            Self::F32 => Some(Ceiling::F32),
            Self::F16 => Some(Ceiling::F16),
            Self::Integer => Some(Ceiling::Integer),
            Self::Matrix => Some(Ceiling::Matrix),
            _ => None,
        }
    }

    /// Checks and measures it, at a size that suits the device.
    ///
    /// # Errors
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if the device lacks a feature that it
    /// needs, and [`Validation`](crate::ErrorKind::Validation) if the values are wrong.
    pub fn run(self, context: &Context, bench: &Bench) -> Result<Figure> {
        let on = Setting { case: self, context, bench };
        match self {
            Self::DependentDispatch => dispatch::dependent(on),
            Self::IndependentDispatch => dispatch::independent(on, Pattern::Eager),
            Self::ReplayedDispatch => dispatch::independent(on, Pattern::Replayed),
            Self::RoundTrip => transfer::round_trip(on),
            Self::Upload => transfer::bulk(on, Direction::Up),
            Self::Download => transfer::bulk(on, Direction::Down),
            Self::Saxpy => memory::stream(on, true),
            Self::Scale => memory::stream(on, false),
            Self::Read => memory::read(on),
            Self::F32 => arithmetic::multiply_add(on, Number::F32),
            Self::F16 => arithmetic::multiply_add(on, Number::F16),
            Self::Integer => arithmetic::multiply_add(on, Number::U32),
            Self::Matrix => arithmetic::matrix(on),
        }
    }
}

/// The checked result of a [`Case`].
#[derive(Clone, Debug)]
pub struct Figure {
    case: Case,
    measurement: Measurement,
    bytes: Option<f64>,
    operations: Option<f64>,
}

impl Figure {
    /// What was measured.
    pub fn case(&self) -> Case {
        self.case
    }

    /// The time of one dispatch, round trip or transfer.
    pub fn measurement(&self) -> &Measurement {
        &self.measurement
    }

    /// The bytes that move in that time, if the case is about bandwidth.
    pub fn bytes(&self) -> Option<f64> {
        self.bytes
    }

    /// The operations that are done in that time, if the case is about arithmetic.
    pub fn operations(&self) -> Option<f64> {
        self.operations
    }

    fn moving(self, bytes: usize) -> Self {
        Self { bytes: Some(bytes as f64), ..self }
    }

    fn computing(self, operations: f64) -> Self {
        Self { operations: Some(operations), ..self }
    }
}

/// A case, with where and how it runs.
#[derive(Clone, Copy)]
struct Setting<'a> {
    case: Case,
    context: &'a Context,
    bench: &'a Bench,
}

impl Setting<'_> {
    fn figure(self, measurement: Measurement) -> Figure {
        Figure { case: self.case, measurement, bytes: None, operations: None }
    }

    /// `sample` does the work `batch` times, checks it, and gives the wall time of the work alone.
    fn time_on_host(
        self,
        batch: usize,
        mut sample: impl FnMut() -> Result<Duration>,
    ) -> Result<Figure> {
        let mut sample = || Ok(Sample::of_wall_time(sample()?, batch));
        self.bench.warm(warm_up::WHEN_AWAKE, &mut sample)?;
        Ok(self.figure(self.bench.collect(batch, device_warnings(self.context), sample)?))
    }

    fn require_right(self, is_right: bool) -> Result<()> {
        ensure!(is_right, Validation, "`{}` gave wrong values", self.case.name());
        Ok(())
    }

    /// The size for a CPU, for a discrete GPU, or for anything between.
    fn size(self, cpu: usize, between: usize, discrete: usize) -> usize {
        match self.context.physical_device().kind() {
            DeviceKind::Cpu => cpu,
            DeviceKind::Discrete => discrete,
            _ => between,
        }
    }
}

/// The workgroup size of the kernels from [`builtin`]. Vulkan promises only the smaller.
fn workgroup(context: &Context) -> usize {
    let limits = context.physical_device().limits();
    let most = limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    if most >= 256 { 256 } else { 128 }
}

fn builtin(context: &Context, name: &str) -> Result<Kernel> {
    let shader = Shader::builtin(&format!("bench/{name}"))?;
    // SAFETY: each shader's header says what its grid covers, and each case sizes its buffers so.
    unsafe { context.adapter().kernel(&shader).spec(0, workgroup(context)).build() }
}

/// A prime, so that values which are misplaced by a power of two are wrong.
const RAMP_PERIOD: usize = 65_521;

/// Whole numbers that `f32` holds exactly, even after some arithmetic.
fn ramp(len: usize, first: usize) -> Vec<f32> {
    let period: Vec<f32> =
        (first..first + len.min(RAMP_PERIOD)).map(|value| value as f32).collect();
    repeat_to(&period, len)
}

fn repeat_to<T: Copy>(period: &[T], len: usize) -> Vec<T> {
    let mut values = period.repeat(len.div_ceil(period.len()));
    values.truncate(len);
    values
}

/// Whether `values` is `period` over and over, bit for bit.
fn repeats<T: crate::Pod>(values: &[T], period: &[T]) -> bool {
    let bytes = bytemuck::cast_slice::<T, u8>;
    values.chunks(period.len()).all(|chunk| bytes(period).starts_with(bytes(chunk)))
}
