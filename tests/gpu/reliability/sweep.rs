//! Fails every fallible Vulkan call of a whole workload in turn, with every error that the
//! specification lists for it.

use std::{collections::BTreeMap, sync::mpsc, thread};

use ash::vk::Result as Vk;
use vkrun::{Buffer, Collector, Context, Error, ErrorKind, Extent, Format, Result, Runtime};

use super::jobs::{Kernels, all_stepped, iota, small_job};
use crate::support::{self, process, seam::Seam};

const HOST: Vk = Vk::ERROR_OUT_OF_HOST_MEMORY;
const DEVICE: Vk = Vk::ERROR_OUT_OF_DEVICE_MEMORY;
const LOST: Vk = Vk::ERROR_DEVICE_LOST;
const INIT: Vk = Vk::ERROR_INITIALIZATION_FAILED;

/// The failure codes on the function's page of the specification, less those that need an
/// extension or a flag that the workload does not use.
fn errors_of(function: &str) -> &'static [Vk] {
    match function {
        "vkCreateInstance" => &[
            HOST,
            DEVICE,
            INIT,
            Vk::ERROR_LAYER_NOT_PRESENT,
            Vk::ERROR_EXTENSION_NOT_PRESENT,
            Vk::ERROR_INCOMPATIBLE_DRIVER,
        ],
        "vkCreateDevice" => &[
            HOST,
            DEVICE,
            INIT,
            LOST,
            Vk::ERROR_EXTENSION_NOT_PRESENT,
            Vk::ERROR_FEATURE_NOT_PRESENT,
            Vk::ERROR_TOO_MANY_OBJECTS,
        ],
        "vkEnumeratePhysicalDevices" => &[HOST, DEVICE, INIT],
        "vkEnumerateInstanceExtensionProperties" | "vkEnumerateDeviceExtensionProperties" => {
            &[HOST, DEVICE, Vk::ERROR_LAYER_NOT_PRESENT]
        }
        "vkEnumerateInstanceVersion" | "vkCreateDebugUtilsMessengerEXT" => &[HOST],
        "vkResetCommandPool" | "vkResetCommandBuffer" => &[DEVICE],
        "vkResetDescriptorPool" => &[],
        "vkMapMemory" => &[HOST, DEVICE, Vk::ERROR_MEMORY_MAP_FAILED],
        "vkCreateDescriptorPool" => &[HOST, DEVICE, Vk::ERROR_FRAGMENTATION],
        "vkAllocateDescriptorSets" => {
            &[HOST, DEVICE, Vk::ERROR_FRAGMENTED_POOL, Vk::ERROR_OUT_OF_POOL_MEMORY]
        }
        "vkGetPhysicalDeviceImageFormatProperties" => {
            &[HOST, DEVICE, Vk::ERROR_FORMAT_NOT_SUPPORTED]
        }
        "vkQueueSubmit"
        | "vkQueueWaitIdle"
        | "vkDeviceWaitIdle"
        | "vkWaitSemaphores"
        | "vkGetSemaphoreCounterValue"
        | "vkGetQueryPoolResults" => &[HOST, DEVICE, LOST],
        _ => &[HOST, DEVICE],
    }
}

#[derive(Clone, Copy, Debug)]
struct Fault {
    phase: &'static str,
    function: &'static str,
    /// Counted from the start of the phase.
    nth: usize,
    error: Vk,
    /// More than 1 defeats a retry.
    times: usize,
}

/// One run of the workload.
struct Run {
    seam: Seam,
    fault: Option<Fault>,
    runtime: Option<Runtime>,
    ctx: Option<Context>,
    /// A buffer, and what the work accepted so far makes of it.
    ledger: Option<(Buffer<u32>, Vec<u32>)>,
    cache: tempfile::TempDir,
    /// Where each phase starts among the calls.
    starts: Vec<(&'static str, usize)>,
}

impl Run {
    fn begin(&mut self, phase: &'static str) {
        self.seam.heal();
        self.starts.push((phase, self.seam.calls().len()));
        if let Some(fault) = self.fault.filter(|fault| fault.phase == phase) {
            self.seam.fail_times(fault.function, fault.nth, fault.times, fault.error);
        }
    }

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

    fn workload(&mut self, inbox: &Collector) -> Result<()> {
        self.begin("start-up");
        let config = support::config().collect(inbox).entry(self.seam.entry());
        let runtime =
            self.runtime.insert(Runtime::new(config.clone().cache_dir(self.cache.path()))?);
        let ctx = &self.ctx.insert(support::context(runtime)?).clone();

        self.begin("upload");
        let y = ctx.upload(&iota(64))?;
        self.ledger = Some((y.clone(), iota(64)));
        let large = ctx.upload(&iota(1 << 17))?;

        self.begin("compile");
        let kernels = Kernels::new(ctx)?;

        self.begin("dispatch");
        let start = ctx.timestamp()?;
        self.enter(1, kernels.step(ctx, &y, 1))?;
        ctx.flush()?;
        self.enter(2, kernels.step(ctx, &y, 2))?;
        ctx.timestamp()?.since(&start)?;

        self.begin("graph");
        let (graph, ()) = ctx.capture(|ctx| {
            let temporary = ctx.zeros(64)?;
            kernels.map(ctx, &y, &temporary, 3)?;
            y.copy_from(&temporary)
        })?;
        self.enter(3, graph.replay())?;
        self.enter(3, graph.replay())?;

        self.begin("read-back");
        self.check_ledger()?;
        let image = ctx.image(Format::R32Uint, Extent::d2(8, 8))?;
        image.copy_from_buffer(&large.slice(..64)?)?;
        let pinned = ctx.pinned::<u32>(64)?;
        image.copy_to_buffer(&pinned)?;
        assert_eq!(*pinned.map()?, iota(64));
        assert!(large.read_async()?.wait()? == iota(1 << 17));

        // These are slow, so they run only where their own calls are to fail.
        if self.fault.is_none_or(|fault| fault.phase == "large transfers") {
            self.begin("large transfers");
            let values = vec![7u8; 9 << 20];
            assert!(ctx.upload(&values)?.to_vec()? == values);
        }
        if self.fault.is_none_or(|fault| fault.phase == "sharing") {
            self.begin("a second start-up");
            let stranger = support::context(&Runtime::new(config)?)?;
            let sibling = Context::with_adapter(ctx.adapter())?;
            self.begin("sharing");
            for other in [sibling, stranger] {
                let copy = other.zeros::<u32>(64)?;
                copy.copy_from(&pinned)?;
                assert_eq!(copy.to_vec()?, iota(64));
            }
        }

        self.begin("last work");
        self.enter(4, kernels.step(ctx, &y, 4))?;
        ctx.flush()?;
        self.enter(5, kernels.step(ctx, &y, 5))
    }

    /// What must hold after the workload stopped with `error`.
    fn recover(&mut self, error: &Error) {
        let fault = self.fault.unwrap_or_else(|| panic!("without a fault: {error:?}"));
        match fault.error {
            HOST | DEVICE => assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}"),
            LOST => assert_eq!(error.kind(), ErrorKind::DeviceLost, "{error}"),
            _ => assert!(error.kind().is_environmental(), "{error:?}"),
        }
        self.seam.heal();
        let same_context =
            self.ctx.as_ref().map(|ctx| self.check_ledger().and_then(|()| small_job(ctx)));
        // These lose a recording, or what the host wrote through a mapping.
        let recording =
            ["vkEndCommandBuffer", "vkFlushMappedMemoryRanges"].contains(&fault.function);
        match same_context {
            // In that phase, the device that was lost may be the other one.
            Some(Ok(())) if fault.phase == "sharing" => {}
            Some(Ok(())) => assert_ne!(fault.error, LOST, "the loss did not last"),
            Some(Err(error)) if fault.error != LOST && !recording => {
                panic!("afterwards: {error:?}")
            }
            _ => {
                let Some(runtime) = &self.runtime else { return };
                support::context(runtime).and_then(|ctx| small_job(&ctx)).expect("a new context");
            }
        }
    }
}

/// Runs the workload. Returns the calls of each phase, and whether the fault struck.
fn run(fault: Option<Fault>) -> (BTreeMap<(&'static str, &'static str), usize>, bool) {
    let (seam, inbox) = (Seam::profile(), Collector::new());
    seam.record();
    let mut run = Run {
        seam: seam.clone(),
        fault,
        runtime: None,
        ctx: None,
        ledger: None,
        cache: tempfile::tempdir().unwrap(),
        starts: vec![],
    };
    if let Err(error) = run.workload(&inbox) {
        run.recover(&error);
    }
    run.begin("shutdown");
    let starts = std::mem::take(&mut run.starts);
    drop(run);
    support::assert_no_messages(&inbox.take());
    seam.assert_clean();

    let mut counts = BTreeMap::new();
    for (at, call) in seam.calls().iter().enumerate().filter(|(_, call)| call.fallible) {
        let (phase, _) = starts.iter().rfind(|&&(_, start)| start <= at).unwrap();
        *counts.entry((*phase, call.name)).or_default() += 1;
    }
    (counts, seam.injected() > 0)
}

fn faults_in(wanted: &str) -> Vec<Fault> {
    let mut faults = Vec::new();
    for ((phase, function), calls) in run(None).0.into_iter().filter(|((p, _), _)| *p == wanted) {
        // How often a wait polls is a matter of timing.
        let calls = if function == "vkGetSemaphoreCounterValue" { calls.min(3) } else { calls };
        for nth in 0..calls {
            let once = |&error| Fault { phase, function, nth, error, times: 1 };
            faults.extend(errors_of(function).iter().map(once));
            if ["vkAllocateMemory", "vkQueueSubmit"].contains(&function) {
                faults.push(Fault { times: usize::MAX, ..once(&DEVICE) });
            }
        }
    }
    faults
}

fn sweep(phase: &str) {
    let (mut struck, mut failures) = (0, Vec::new());
    for fault in faults_in(phase) {
        let (sender, receiver) = mpsc::channel();
        let thread = thread::spawn(move || sender.send(run(Some(fault)).1).unwrap());
        match receiver.recv_timeout(process::PATIENCE) {
            Ok(did_strike) => struck += usize::from(did_strike),
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("{fault:?} hangs"),
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                let panic = thread.join().unwrap_err();
                failures
                    .push(format!("{fault:?}: {}", panic.downcast_ref().unwrap_or(&String::new())));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(struck > 0);
    println!("{phase}: survived {struck} faults");
}

#[test]
fn every_fault_at_start_up_is_survived() {
    sweep("start-up");
}

#[test]
fn every_fault_in_an_upload_is_survived() {
    sweep("upload");
}

#[test]
fn every_fault_in_compiling_is_survived() {
    sweep("compile");
}

#[test]
fn every_fault_in_a_dispatch_is_survived() {
    sweep("dispatch");
}

#[test]
fn every_fault_in_a_graph_is_survived() {
    sweep("graph");
}

#[test]
fn every_fault_in_a_read_back_is_survived() {
    sweep("read-back");
}

#[test]
fn every_fault_in_large_transfers_is_survived() {
    sweep("large transfers");
}

#[test]
fn every_fault_in_a_copy_to_another_context_or_adapter_is_survived() {
    sweep("sharing");
}

#[test]
fn every_fault_at_shutdown_is_survived() {
    sweep("last work");
    sweep("shutdown");
}
