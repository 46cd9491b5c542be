//! Runs a workload once for each fallible Vulkan call in it, and each error of that call.

mod errors;

use std::{collections::BTreeMap, sync::mpsc, thread};

use ash::vk;
use errors::{DEVICE, HOST, errors_of};
#[allow(unused_imports)] // Each test binary uses a part.
pub use errors::{LOST, fallible_functions};
use vkrun::{Collector, Error, ErrorKind, Message, Runtime, RuntimeConfig};

use super::{process, seam::Seam};

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub function: &'static str,
    /// Counted from the start of the phase.
    nth: usize,
    pub error: vk::Result,
    /// More than 1 defeats a retry.
    times: usize,
}

/// One run of a workload, which goes through named phases.
pub struct Trial {
    pub seam: Seam,
    /// The phase whose calls are to fail; `None` for a run through all of them.
    pub phase: Option<&'static str>,
    fault: Option<Fault>,
    inbox: Collector,
    /// Where each phase starts among the calls.
    starts: Vec<(&'static str, usize)>,
}

impl Trial {
    /// Runs the workload, which must drop all that it makes.
    pub fn run(
        phase: Option<&'static str>,
        fault: Option<Fault>,
        workload: impl Fn(&mut Self),
    ) -> Self {
        let (seam, inbox) = (Seam::profile(), Collector::new());
        seam.record();
        let mut trial = Self { seam, phase, fault, inbox, starts: Vec::new() };
        workload(&mut trial);
        super::assert_no_messages(&trial.inbox.take());
        trial.seam.assert_clean();
        trial
    }

    pub fn config(&self) -> RuntimeConfig {
        super::config().collect(&self.inbox).entry(self.seam.entry())
    }

    /// The messages so far. Any that the workload leaves are a failure.
    pub fn take_messages(&self) -> Vec<Message> {
        self.inbox.take()
    }

    /// Whether a phase that the others can do without should run.
    pub fn wants(&self, phase: &str) -> bool {
        self.phase.is_none_or(|wanted| wanted == phase)
    }

    pub fn begin(&mut self, phase: &'static str) {
        self.seam.heal();
        self.starts.push((phase, self.seam.calls().len()));
        if let Some(fault) = self.fault.filter(|_| self.wants(phase)) {
            self.seam.fail_times(fault.function, fault.nth, fault.times, fault.error);
        }
    }

    /// Checks that the fault explains the error that stopped the workload, and withdraws it.
    pub fn explain(&self, error: &Error) -> Fault {
        let fault = self.fault.unwrap_or_else(|| panic!("without a fault: {error:?}"));
        match (fault.error, error.kind()) {
            (HOST | DEVICE, kind) => assert_eq!(kind, ErrorKind::OutOfMemory, "{error}"),
            (LOST, kind) => assert_eq!(kind, ErrorKind::DeviceLost, "{error}"),
            (vk::Result::ERROR_VALIDATION_FAILED_EXT, ErrorKind::Validation) => {}
            (_, kind) => assert!(kind.is_environmental(), "{error:?}"),
        }
        self.seam.heal();
        fault
    }

    /// The faults that the calls of the wanted phase allow.
    fn faults(&self) -> Vec<Fault> {
        let (mut faults, mut counts) = (Vec::new(), BTreeMap::new());
        for (at, call) in self.seam.calls().iter().enumerate().filter(|(_, call)| call.fallible) {
            let &(phase, _) = self.starts.iter().rfind(|&&(_, start)| start <= at).unwrap();
            let function = call.name;
            let is_first = !counts.keys().any(|&(_, known)| known == function);
            let count = counts.entry((phase, function)).or_insert(0);
            let nth = std::mem::replace(count, *count + 1);
            let times = match function {
                _ if !self.wants(phase) => continue,
                // How often a wait polls is a matter of timing.
                "vkGetSemaphoreCounterValue" if nth >= 3 => continue,
                // A name that fails stops nothing, so one run fails them all.
                "vkSetDebugUtilsObjectNameEXT" if nth > 0 => continue,
                "vkSetDebugUtilsObjectNameEXT" => usize::MAX,
                _ => 1,
            };
            // The library treats these alike, so a function's first calls stand for the others.
            let [mut errors, rare] = errors_of(function);
            errors.extend((nth == 0).then_some(vk::Result::ERROR_UNKNOWN));
            errors.extend(rare.into_iter().filter(|_| is_first));
            faults.extend(errors.into_iter().map(|error| Fault { function, nth, error, times }));
            if ["vkAllocateMemory", "vkQueueSubmit"].contains(&function) {
                faults.push(Fault { function, nth, error: DEVICE, times: usize::MAX });
            }
        }
        faults
    }
}

/// Fails each call of one phase in turn. The workload panics if it does not survive.
pub fn sweep(phase: &'static str, workload: impl Fn(&mut Trial) + Clone + Send + 'static) {
    // Without it, every run would load the driver and the layer afresh.
    let _resident = Runtime::new(super::config()).unwrap();
    let (mut struck, mut failures) = (0, Vec::new());
    for fault in Trial::run(Some(phase), None, &workload).faults() {
        let ((sender, receiver), workload) = (mpsc::channel(), workload.clone());
        let run = move || Trial::run(Some(phase), Some(fault), workload).seam.injected() > 0;
        let thread = thread::spawn(move || sender.send(run()).unwrap());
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
