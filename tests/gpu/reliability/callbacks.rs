//! Messages arrive through either debug extension, whatever they hold and whatever a sink does.

use std::ptr;

use ash::vk;
use vkrun::{Message, RuntimeConfig, Severity};

use crate::support::{
    self,
    seam::{Callback, Seam},
};

/// A seam with `VK_EXT_debug_utils`, and one with only `VK_EXT_debug_report`.
pub fn both_extensions() -> [Seam; 2] {
    [Seam::profile(), Seam::profile().hide(ash::ext::debug_utils::NAME)]
}

/// Calls the library's callback as a careless layer would: with no name for anything.
fn report(seam: &Seam, text: *const std::ffi::c_char) {
    let object = [vk::DebugUtilsObjectNameInfoEXT::default()];
    let data = vk::DebugUtilsMessengerCallbackDataEXT { p_message: text, ..Default::default() };
    let [callback] = seam.callbacks()[..] else { panic!("not one callback") };
    // SAFETY: the runtime is alive, and `text` is null or a C string.
    let abort = unsafe {
        match callback {
            Callback::Utils(function, user) => function.unwrap()(
                vk::DebugUtilsMessageSeverityFlagsEXT::ERROR,
                vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION,
                &data.objects(&object),
                user,
            ),
            Callback::Report(function, user) => {
                let (flags, kind) = (vk::DebugReportFlagsEXT::ERROR, Default::default());
                function.unwrap()(flags, kind, 0, 0, 0, ptr::null(), text, user)
            }
        }
    };
    assert_eq!(abort, vk::FALSE);
}

fn messages_after_careless_reports(seam: &Seam, config: RuntimeConfig) -> Vec<Message> {
    support::messages_of(seam, config, |runtime| {
        report(seam, c"caf\xe9 \xff!".as_ptr());
        runtime.deliver_messages()?;
        report(seam, ptr::null());
        runtime.default_adapter().map(drop)
    })
}

#[test]
fn null_names_and_text_that_is_not_utf8_arrive() {
    for seam in both_extensions() {
        let messages = messages_after_careless_reports(&seam, support::config());
        let found: Vec<_> = messages.iter().map(|it| (it.severity(), it.text())).collect();
        assert_eq!(found, [(Severity::Error, "caf\u{fffd} \u{fffd}!"), (Severity::Error, "")]);
    }
}

#[test]
fn a_sink_that_panics_stops_neither_the_process_nor_the_next_sink() {
    let config = support::config().on_message(|_| std::panic::resume_unwind(Box::new(())));
    assert_eq!(messages_after_careless_reports(&Seam::profile(), config).len(), 2);
}

#[test]
fn debug_report_is_used_only_where_debug_utils_is_missing() {
    let used = both_extensions().map(|seam| {
        support::with_runtime_on(&seam, support::config(), |rt| rt.default_adapter().map(drop));
        ["vkCreateDebugUtilsMessengerEXT", "vkCreateDebugReportCallbackEXT"]
            .map(|it| seam.count(it))
    });
    assert_eq!(used, [[1, 0], [0, 1]]);
}
