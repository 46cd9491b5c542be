//! Fails every fallible Vulkan call of a whole workload in turn. Those for windows are failed in
//! `crates/life`.

#[cfg(feature = "sanitize")]
mod checks;
mod ops;

use vkrun::{
    Buffer, Context, Error, ErrorKind, Extent, Feature, Format, Result, Runtime, SamplerConfig,
    interop::Semaphore,
};

use super::jobs::{Kernels, all_stepped, iota, small_job};
use crate::support::{
    self,
    seam::{Gpu, MemoryLayout},
    sweep::{Fault, LOST, Trial, fallible_functions, sweep},
};

/// What a run of the workload has made so far.
struct Run<'a> {
    trial: &'a mut Trial,
    runtime: Option<Runtime>,
    ctx: Option<Context>,
    /// A buffer, and what the work accepted so far makes of it.
    ledger: Option<(Buffer<u32>, Vec<u32>)>,
    cache: tempfile::TempDir,
}

fn workload(trial: &mut Trial) {
    let cache = tempfile::tempdir().unwrap();
    let mut run = Run { trial, runtime: None, ctx: None, ledger: None, cache };
    if let Err(error) = run.phases() {
        run.recover(&error);
    }
    run.trial.begin("shutdown");
}

impl Run<'_> {
    /// Enters a step with `k` in the ledger if it was accepted.
    fn enter(&mut self, k: u32, step: Result<()>) -> Result<()> {
        let (_, values) = self.ledger.as_mut().unwrap();
        step.map(|()| *values = all_stepped(values, k))
    }

    fn check_ledger(&self) -> Result<()> {
        let Some((buffer, values)) = &self.ledger else { return Ok(()) };
        assert_eq!(buffer.to_vec()?, *values, "accepted work vanished, or refused work ran");
        Ok(())
    }

    fn phases(&mut self) -> Result<()> {
        self.trial.begin("start-up");
        let mut config = self.trial.config();
        if self.trial.wants("compile") {
            config = config.cache_dir(self.cache.path());
        }
        let runtime = self.runtime.insert(Runtime::new(config)?);
        let ctx = &self.ctx.insert(support::context(runtime)?).clone();

        self.trial.begin("upload");
        let y = ctx.upload(&iota(64))?;
        self.ledger = Some((y.clone(), iota(64)));

        self.trial.begin("compile");
        let kernels = Kernels::new(ctx)?;

        self.trial.begin("dispatch");
        let start = ctx.timestamp()?;
        self.enter(1, kernels.step(ctx, &y, 1))?;
        ctx.flush()?;
        self.enter(2, kernels.step(ctx, &y, 2))?;
        ctx.timestamp()?.since(&start)?;

        if self.trial.wants("graph") {
            self.trial.begin("graph");
            let (graph, ()) = ctx.capture(|ctx| {
                let temporary = ctx.zeros(64)?;
                kernels.map(ctx, &y, &temporary, 3)?;
                y.copy_from(&temporary)
            })?;
            self.enter(3, graph.replay())?;
            self.enter(3, graph.replay())?;
        }

        self.trial.begin("read-back");
        self.enter(6, kernels.step(ctx, &y, 6))?;
        // A GPU would finish while the wait still spins, and no wait would block.
        self.trial.seam.outlast_polls(true);
        let checked = self.check_ledger();
        self.trial.seam.outlast_polls(false);
        checked?;

        for (phase, work) in SIDELINES {
            if self.trial.wants(phase) {
                work(self.trial, ctx)?;
            }
        }

        self.trial.begin("last work");
        self.enter(4, kernels.step(ctx, &y, 4))?;
        ctx.flush()?;
        self.enter(5, kernels.step(ctx, &y, 5))
    }

    /// What must hold after the workload stopped with `error`.
    fn recover(&mut self, error: &Error) {
        let fault = self.trial.explain(error);
        let same_context =
            self.ctx.as_ref().map(|ctx| self.check_ledger().and_then(|()| small_job(ctx)));
        match same_context {
            // In that phase, the device that was lost may be the other one.
            Some(Ok(())) if self.trial.phase == Some("sharing") => {}
            Some(ref afterwards) if survives(fault, afterwards.clone()) => {}
            _ => {
                let Some(runtime) = &self.runtime else { return };
                support::context(runtime).and_then(|ctx| small_job(&ctx)).expect("a new context");
            }
        }
    }
}

/// Whether a context has worked on after a fault. It panics unless the fault allows that outcome.
fn survives(fault: Fault, afterwards: Result<()>) -> bool {
    // These lose a recording, or what the host wrote through a mapping.
    let recording = ["vkEndCommandBuffer", "vkFlushMappedMemoryRanges"].contains(&fault.function);
    match &afterwards {
        Ok(()) => assert_ne!(fault.error, LOST, "the loss did not last"),
        Err(error) => assert!(fault.error == LOST || recording, "afterwards: {error:?}"),
    }
    afterwards.is_ok()
}

type Sideline = fn(&mut Trial, &Context) -> Result<()>;

/// The phases that run only where their own calls are to fail.
const SIDELINES: [(&str, Sideline); 5] = [
    ("transfers", transfers),
    ("large transfers", large_transfers),
    ("images", images),
    ("sharing", sharing),
    ("exporting", exporting),
];

fn transfers(trial: &mut Trial, ctx: &Context) -> Result<()> {
    trial.begin("transfers");
    // Too large for the staging ring.
    let values = iota(64).repeat(1 << 11);
    let (staged, pinned) = (ctx.upload(&values)?, ctx.pinned::<u32>(64)?);
    pinned.copy_from(&staged.slice(..64)?)?;
    assert_eq!(*pinned.map()?, iota(64));
    assert!(staged.read_async()?.wait()? == values);
    Ok(())
}

fn large_transfers(trial: &mut Trial, ctx: &Context) -> Result<()> {
    trial.begin("large transfers");
    let chunked = vec![7u8; 9 << 20];
    assert!(ctx.upload(&chunked)?.to_vec()? == chunked);
    Ok(())
}

fn images(trial: &mut Trial, ctx: &Context) -> Result<()> {
    // Only one set can be pushed, so the second comes from a pool.
    let shader = support::shader(
        "#version 450
        layout(set = 0, binding = 0) uniform usampler2D from;
        layout(set = 1, binding = 0, r32ui) uniform writeonly uimageBuffer to;
        void main() { imageStore(to, 0, texelFetch(from, ivec2(1), 0)); }",
    )?;
    trial.begin("another compilation");
    // SAFETY: the image and the buffer below have those texels.
    let fetch = unsafe { ctx.adapter().kernel(&shader).statistics(true).isa(true).build() }?;
    let (data, out) = (ctx.upload(&iota(4))?, ctx.zeros::<u32>(1)?);

    trial.begin("images");
    fetch.statistics();
    fetch.isa();
    let image = ctx.image(Format::R32Uint, Extent::d2(2, 2))?;
    image.copy_from_buffer(&data)?;
    let (sampler, texels) = (ctx.sampler(SamplerConfig::new())?, out.texels(Format::R32Uint)?);
    ctx.dispatch(&fetch).bind("from", (&image, &sampler)).bind("to", &texels).groups(1).run()?;
    image.copy_to_buffer(&data)?;
    ctx.wait()?;
    assert_eq!((out.to_vec()?, data.to_vec()?), (vec![3], iota(4)));
    Ok(())
}

fn sharing(trial: &mut Trial, ctx: &Context) -> Result<()> {
    trial.begin("another start-up");
    let stranger = support::context(&Runtime::new(trial.config())?)?;
    let (sibling, source) = (Context::with_adapter(ctx.adapter())?, ctx.upload(&iota(64))?);
    let copies = [sibling.zeros::<u32>(64)?, stranger.zeros(64)?];

    trial.begin("sharing");
    for copy in copies {
        copy.copy_from(&source)?;
        assert_eq!(copy.to_vec()?, iota(64));
    }
    Ok(())
}

fn exporting(trial: &mut Trial, ctx: &Context) -> Result<()> {
    trial.begin("exporting");
    assert_eq!(Semaphore::new(ctx.adapter())?.value()?, 0);
    // SAFETY: the same device exported them, and the imports are never used.
    #[cfg(unix)]
    unsafe {
        match ctx.exportable::<u32>(4) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            made => {
                let (fd, memory) = made?.export_fd()?;
                ctx.import_fd::<u32>(fd, memory, 4)?;
            }
        }
        match Semaphore::exportable(ctx.adapter()) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            made => drop(Semaphore::import_fd(ctx.adapter(), made?.export_fd()?)?),
        }
    }
    Ok(())
}

#[test]
fn the_workload_makes_every_call_that_can_fail() {
    let trial = Trial::run(None, None, |trial| {
        trial.seam = trial.seam.clone().gpu(Gpu::real().memory(MemoryLayout::non_coherent()));
        workload(trial);
    });
    // These need a window, a lost device or an instance without debug utils, and have other tests.
    let mut excused = vec![
        "Surface",
        "Swapchain",
        "Fence",
        "NextImage",
        "Present",
        "WaitIdle",
        "Fault",
        "Report",
    ];
    support::with_context(|ctx| {
        let device = ctx.physical_device();
        #[cfg(unix)]
        let exports =
            [ctx.exportable::<u8>(1).is_ok(), Semaphore::exportable(ctx.adapter()).is_ok()];
        #[cfg(not(unix))]
        let exports = [false; 2];
        let optional = [
            ("MatrixProperties", device.has(Feature::CooperativeMatrix)),
            ("Flexible", device.has(Feature::CooperativeMatrixFlexibleDimensions)),
            ("Executable", device.has(Feature::PipelineExecutableInfo)),
            ("MemoryFd", exports[0]),
            ("SemaphoreFd", exports[1]),
        ];
        for (word, _) in optional.into_iter().filter(|(_, has)| !has) {
            support::skip(format_args!("the device has no calls with `{word}` in their names"));
            excused.push(word);
        }
        Ok(())
    });
    let is_missed = |function: &&str| {
        trial.seam.count(function) == 0 && !excused.iter().any(|word| function.contains(word))
    };
    assert_eq!(fallible_functions().filter(is_missed).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_fault_at_start_up_without_debug_utils_is_survived() {
    sweep("debug report", |trial| {
        trial.seam = trial.seam.clone().hide(ash::ext::debug_utils::NAME);
        trial.begin("debug report");
        if let Err(error) = Runtime::new(trial.config()) {
            trial.explain(&error);
        }
    });
}

#[test]
fn every_fault_at_start_up_is_survived() {
    sweep("start-up", workload);
}

#[test]
fn every_fault_in_an_upload_is_survived() {
    sweep("upload", workload);
}

#[test]
fn every_fault_in_compiling_is_survived() {
    sweep("compile", workload);
}

#[test]
fn every_fault_in_a_dispatch_is_survived() {
    sweep("dispatch", workload);
}

#[test]
fn every_fault_in_a_graph_is_survived() {
    sweep("graph", workload);
}

#[test]
fn every_fault_in_a_transfer_is_survived() {
    sweep("read-back", workload);
    sweep("transfers", workload);
    sweep("large transfers", workload);
}

#[test]
fn every_fault_with_images_and_samplers_is_survived() {
    sweep("images", workload);
}

#[test]
fn every_fault_in_a_copy_to_another_context_or_adapter_is_survived() {
    sweep("sharing", workload);
}

#[test]
fn every_fault_in_exporting_and_importing_is_survived() {
    sweep("exporting", workload);
}

#[test]
fn every_fault_at_shutdown_is_survived() {
    sweep("last work", workload);
    sweep("shutdown", workload);
}
