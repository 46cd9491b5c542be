//! The tool's engine for timing, comparing and reporting. Rows and results pass as its JSON.

use std::{
    fs::{File, TryLockError},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use pyo3::prelude::*;
use vkrun::{
    Context, Result,
    bench::{self, Bench, Ceiling, Ceilings, Estimate},
    job::{
        Observer,
        compare::{Outcome, Pair},
        data::{self, Tolerance, npy},
        error::io_error,
        measure::{Devices, usage},
        report::{
            Format, Listing,
            results::{Results, Row, Settings},
        },
    },
};

use crate::{
    call::{call, is_interrupted},
    convert::{Bytes, from_json, to_json},
    cuda::{self, Exportable},
    device::device,
    error::invalid,
    graph::Graph,
    kernel::{Kernel, Program},
};

static CEILINGS: OnceLock<Ceilings> = OnceLock::new();

/// The fields of `vkrun._variant.Workload`.
#[derive(FromPyObject)]
pub struct Workload {
    /// All that is known of its row before it is timed.
    row: String,
    graph: Py<Graph>,
    /// Puts back what a run changes of its own input.
    reset: Option<Py<Graph>>,
    kernel: Option<Py<Kernel>>,
    /// The same kernel with counters on its lines, which has run once.
    counter: Option<Py<Kernel>>,
    bytes: Option<f64>,
    flops: Option<f64>,
    /// The name of the ceiling for `flops`.
    arithmetic: Option<String>,
    data_bytes: u64,
}

impl Workload {
    fn timed(&self) -> bench::Workload<'_> {
        let mut workload = bench::Workload::from_graph(&self.graph.get().graph);
        if self.data_bytes > 0 {
            workload = workload.data_bytes(self.data_bytes);
        }
        self.reset.iter().fold(workload, |it, reset| it.reset(|_| reset.get().graph.replay()))
    }

    fn exportable(&self) -> &[Arc<Exportable>] {
        &self.graph.get().exportable
    }

    /// Its row without a time, and what a run does under each ceiling.
    fn describe(&self, context: &Context) -> Result<(Row, Vec<(Ceiling, f64)>)> {
        let mut row: Row = from_json(&self.row)?;
        let mut arithmetic = Ceiling::F32;
        for kernel in self.kernel.iter().chain(&self.counter) {
            match kernel.get().program(context)? {
                Program::Plain(kernel) => {
                    row.kernels.push(usage::of(kernel));
                    arithmetic = usage::likely_arithmetic(std::slice::from_ref(kernel));
                }
                Program::Counting(counter) => {
                    row.listing = Listing::new(std::slice::from_ref(counter))?
                }
            }
        }
        let arithmetic = self.arithmetic.as_deref().map_or(Ok(arithmetic), str::parse)?;
        let bytes = self.bytes.unwrap_or(row.listing.bytes() as f64);
        let flops = self.flops.unwrap_or(row.listing.flops() as f64);
        let work = [(Ceiling::Memory, bytes), (arithmetic, flops)];
        Ok((row, work.into_iter().filter(|&(_, amount)| amount > 0.0).collect()))
    }
}

fn bench(settings: &str) -> Result<Bench> {
    let settings: Settings = from_json(settings)?;
    let time = |seconds| {
        Duration::try_from_secs_f64(seconds).map_err(|_| invalid!("{seconds} s is no time"))
    };
    let bench = Bench::new()
        .cold_cache(settings.cache == "cold")
        .min_time(time(settings.min_time_s)?)
        .max_time(time(settings.max_time_s)?)
        .precision(settings.precision)
        .interrupt(is_interrupted);
    Ok(settings.warm_up_s.map(time).transpose()?.into_iter().fold(bench, Bench::warm_up))
}

/// Gives the row. `rival` is the median, low and high of a time that it has to come near.
#[pyfunction]
pub fn measure(
    py: Python<'_>,
    workload: Workload,
    settings: &str,
    rival: Option<[f64; 3]>,
    ceilings: bool,
) -> PyResult<String> {
    let context = &device(py)?.context;
    call(py, || {
        let (mut row, work) = workload.describe(context)?;
        let rival = rival.and_then(|[median, low, high]| Estimate::new(median, low, high));
        cuda::in_turn(context, workload.exportable(), || {
            row.set_time(&bench(settings)?.rival(rival).measure(&workload.timed())?, &work);
            Ok(())
        })?;
        if ceilings && !work.is_empty() && !is_interrupted() {
            let found = CEILINGS.get().cloned().map_or_else(|| Ceilings::of(context), Ok)?;
            row.set_share(CEILINGS.get_or_init(|| found), &work);
        }
        to_json(&row)
    })
}

/// Gives a row of a comparison, and the warnings of both sides. Without workloads, it judges the
/// rows as they are.
#[pyfunction]
pub fn measure_in_turns(
    py: Python<'_>,
    rows: [String; 2],
    workloads: Option<[Workload; 2]>,
    settings: &str,
) -> PyResult<String> {
    let context = &device(py)?.context;
    call(py, || {
        let [mut a, mut b]: [Row; 2] = [from_json(&rows[0])?, from_json(&rows[1])?];
        let mut ratio = None;
        if let Some([first, second]) = &workloads {
            cuda::in_turn(context, &[first.exportable(), second.exportable()].concat(), || {
                let comparison = bench(settings)?.compare(&first.timed(), &second.timed())?;
                a.set_time(comparison.a(), &[]);
                b.set_time(comparison.b(), &[]);
                ratio = Some(comparison.ratio());
                Ok(())
            })?;
        }
        to_json(&(Pair::new(Some(&a), Some(&b), ratio), [&a.warnings[..], &b.warnings].concat()))
    })
}

/// Results without rows, which say where they were measured.
#[pyfunction]
pub fn environment(py: Python<'_>, settings: &str) -> PyResult<String> {
    struct Silent;
    impl Observer for Silent {}

    let device = device(py)?;
    call(py, || {
        let mut devices = Devices::new(device.runtime.clone(), Arc::new(Silent));
        devices.set_ceilings(&device.context, CEILINGS.get().cloned().unwrap_or_default());
        to_json(&devices.results(Vec::new(), from_json(settings)?, Vec::new()))
    })
}

/// How two arrays in `.npy` files differ, if they do.
#[pyfunction]
pub fn mismatch(
    py: Python<'_>,
    name: &str,
    found: Bytes,
    right: Bytes,
    rtol: f64,
    atol: f64,
) -> PyResult<Option<String>> {
    call(py, || {
        let (found, right) = (npy::read(found.get())?, npy::read(right.get())?);
        Ok(data::compare(name, &found, &right, Tolerance { rtol, atol })?.map(|it| it.to_string()))
    })
}

#[pyfunction]
pub fn read_results(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    call(py, || to_json(&Results::read(&path)?))
}

/// Adds the rows of two results to a comparison if they are given, and then applies the limit.
#[pyfunction]
pub fn compare_results(
    py: Python<'_>,
    comparison: &str,
    results: Option<[String; 2]>,
    fail_above: Option<f64>,
) -> PyResult<String> {
    call(py, || {
        let mut outcome: Outcome = from_json(comparison)?;
        if let Some([a, b]) = &results {
            outcome.add_files(&from_json(a)?, &from_json(b)?)?;
        }
        outcome.gate(fail_above);
        to_json(&outcome)
    })
}

/// Results or a comparison, in the format that goes with the name of a file.
#[pyfunction]
pub fn render(
    py: Python<'_>,
    report: &str,
    is_comparison: bool,
    file: PathBuf,
) -> PyResult<String> {
    call(py, || {
        let format = Format::of_file(&file)
            .ok_or_else(|| invalid!("the name must end in .json, .csv, .md, .html or .txt"))?;
        match is_comparison {
            true => format.render(&from_json::<Outcome>(report)?),
            false => format.render(&from_json::<Results>(report)?.without_unshown_sources()),
        }
    })
}

/// A lock between processes and threads, which ends with the process that holds it.
#[pyclass(module = "vkrun._native")]
pub struct FileLock(Option<File>);

#[pymethods]
impl FileLock {
    /// Waits for it.
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        call(py, || {
            let failed = |cause| io_error("lock", &path, &cause);
            // Another user's file can be read but not written, and reading is enough for a lock.
            let made = File::create_new(&path).or_else(|_| File::open(&path));
            let file = made.map_err(failed)?;
            while !is_interrupted() {
                match file.try_lock() {
                    Ok(()) => break,
                    Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                    Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                }
            }
            Ok(Self(Some(file)))
        })
    }

    fn close(&mut self) {
        // A forked child has the same open file, so closing it would not release the lock.
        _ = self.0.take().map(|file| file.unlock());
    }
}
