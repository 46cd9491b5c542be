//! Keeps the layer's false reports of races in shared memory from the user.
//!
//! Layer 1.4.364 does not count a subgroup barrier as ordering two accesses. For a kernel that has
//! one, false reports cannot be told from true ones, so a single warning replaces them all.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::message::{Message, MessageKind, Severity};

/// What becomes of the layer's reports of races in each kernel, by its name.
#[derive(Default)]
pub(crate) struct RaceFilter(Mutex<HashMap<String, Treatment>>);

#[derive(PartialEq)]
enum Treatment {
    WarnOnce,
    Drop,
}

impl RaceFilter {
    pub(crate) fn add_kernel(&self, name: &str) {
        self.0.lock().entry(name.to_owned()).or_insert(Treatment::WarnOnce);
    }

    /// For a kernel whose races the sanitizer reports.
    pub(crate) fn silence(&self, name: &str) {
        self.0.lock().insert(name.to_owned(), Treatment::Drop);
    }

    /// What to report for a finding of the layer, if anything.
    pub(super) fn apply(&self, finding: Message) -> Option<Message> {
        let mut kernels = self.0.lock();
        let kernel = finding.kernel().filter(|_| finding.id.starts_with("SharedMemoryDataRace"));
        let Some((kernel, treatment)) = kernel.and_then(|it| Some((it, kernels.get_mut(it)?)))
        else {
            return Some(finding);
        };
        let text = format!(
            "races in the shared memory of kernel `{kernel}` are not checked: it has subgroup \
             barriers, and the layer reports the accesses that they order as races"
        );
        let warning =
            Message::new(Severity::Warning, MessageKind::Setup, "vkrun-validation-off", text);
        (std::mem::replace(treatment, Treatment::Drop) == Treatment::WarnOnce).then_some(warning)
    }
}
