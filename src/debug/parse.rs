//! Reads the layer's reports, whose wording differs between releases.
//!
//! Whatever is not recognised is left out of the typed fields and stays in the text.

use super::{ValidationMode, ValidationModes};
use crate::{
    error::SourceLocation,
    message::{Message, MessageKind, Severity},
    raw::{ObjectKind, Report},
};

/// What one of the layer's reports means to vkrun.
#[derive(Debug)]
pub(super) enum Parsed {
    Finding(Box<Message>, CommandRef),
    /// The layer is not running these modes, for this reason.
    Inactive(ValidationModes, String),
    /// A note about the layer itself, which the user need not see.
    Irrelevant,
}

/// The dispatch and the descriptor that a finding names, as far as it does.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct CommandRef {
    /// A command buffer, and the number of dispatches in it before the one at fault.
    pub dispatch: Option<(u64, usize)>,
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub element: Option<u32>,
}

pub(super) fn parse(report: &Report) -> Parsed {
    let (id, body) = split_header(report);
    if let Some(inactive) = inactive_modes(id, body) {
        return inactive;
    }
    let Some((kind, severity)) = classify(id, body, report) else { return Parsed::Irrelevant };
    // A shader can print anything, so only what the layer puts after that is searched.
    let (statement, details) = match kind {
        MessageKind::Printf => split_printf(body),
        _ => (body, body),
    };
    let (source, source_text) = source(details).unzip();
    let message = Message {
        summary: summary(kind, statement),
        kernel: kernel(report, details),
        buffers: buffers(report, details),
        invocation: invocation(details),
        source,
        source_text: source_text.flatten(),
        ..Message::new(severity, kind, id, report.text.clone())
    };
    Parsed::Finding(Box::new(message), command_ref(details))
}

/// The id and the text proper. Older layers repeat the id and the objects before the text, and
/// `VK_EXT_debug_report` gives the id nowhere else.
fn split_header(report: &Report) -> (&str, &str) {
    let text = report.text.as_str();
    if !text.starts_with("Validation ") {
        return (&report.id, text);
    }
    let id = between(text, "[ ", " ]").unwrap_or(&report.id);
    let body = after(text, "MessageID = 0x")
        .map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
        .map(|rest| rest.strip_prefix(" | ").unwrap_or_else(|| rest.trim_start()));
    (id, body.unwrap_or(text))
}

/// The modes that a report says are off. The layer's settings file and its variables override
/// vkrun's settings, and the layer also turns off a mode that fails to start.
fn inactive_modes(id: &str, body: &str) -> Option<Parsed> {
    use ValidationMode::{Gpu, Printf};
    if let Some(running) = running_modes(id, body) {
        let modes = running.into_iter().filter(|mode| !mode.1).map(|mode| mode.0).collect();
        let reason = "a VK_LAYER_ variable or a vk_layer_settings.txt turns it off";
        return Some(Parsed::Inactive(modes, reason.to_owned()));
    }
    let markers = [
        (Gpu, "GPU-AV is being disabled"),
        (Gpu, "GPU-Assisted Validation disabled"),
        (Gpu, "[Disabling gpuav_enable]"),
        (Printf, "DebugPrintf is being disabled"),
        (Printf, "Debug Printf disabled"),
        (Printf, "[Disabling debug_printf]"),
    ];
    let modes: ValidationModes = markers
        .into_iter()
        .filter(|marker| body.contains(marker.1))
        .map(|marker| marker.0)
        .collect();
    let reason = || body.split_whitespace().collect::<Vec<_>>().join(" ");
    (!modes.is_empty() && !id.contains("DEBUG-PRINTF")).then(|| Parsed::Inactive(modes, reason()))
}

/// Whether each mode is on, by the list that the layer gives when it starts.
fn running_modes(id: &str, body: &str) -> Option<[(ValidationMode, bool); 5]> {
    use ValidationMode::{Best, Core, Gpu, Printf, Sync};
    if id == "CURRENT-VALIDATION-ENABLED" {
        let names = [
            (Core, "- Core Checks"),
            (Sync, "- Synchronization"),
            (Gpu, "- GPU-AV"),
            (Printf, "- Debug Printf"),
            (Best, "- Best Practices"),
        ];
        return Some(names.map(|(mode, name)| (mode, body.contains(name))));
    }
    let lists = after(body, "Current Enables:").filter(|_| id.ends_with("status-message"))?;
    let (enabled, disabled) = lists.split_once("Current Disables:")?;
    Some([
        (Core, !disabled.contains("CORE_CHECKS")),
        (Sync, enabled.contains("SYNCHRONIZATION")),
        (Gpu, enabled.contains("GPU_ASSISTED")),
        (Printf, enabled.contains("DEBUG_PRINTF")),
        (Best, enabled.contains("BEST_PRACTICES")),
    ])
}

fn classify(id: &str, body: &str, report: &Report) -> Option<(MessageKind, Severity)> {
    let kind = match id {
        "VALIDATION-SETTINGS" | "WARNING-Setting-Limit-Adjusted" => return None,
        // The layer's own cost, on any shader with many accesses. The built-in ones have those too.
        "GPUAV-Compile-time-general-buffer" => return None,
        _ if id.contains("DEBUG-PRINTF") => {
            let is_output = report.severity == Severity::Info || body.contains("DebugPrintf:\n");
            let is_cut = body.contains("Debug Printf message was truncated");
            match (is_output, is_cut) {
                (_, true) if !body.contains("DebugPrintf:\n") => {
                    return Some((MessageKind::Overflow, Severity::Warning));
                }
                (true, _) => MessageKind::Printf,
                // The layer's complaint about a format.
                (false, _) => MessageKind::Usage,
            }
        }
        _ if report.severity == Severity::Info => return None,
        // Images stay in the one layout that serves shaders and copies, and users cannot change it.
        _ if report.is_performance && id.ends_with("DrawState-InvalidImageLayout") => return None,
        // Through `VK_EXT_debug_report`, newer layers give no id.
        _ if id.contains("SYNC-") || body.contains(" hazard detected") => MessageKind::Hazard,
        _ if id.contains("BestPractices") || report.is_performance => MessageKind::Advice,
        _ if body.contains("Compute Dispatch Index") => MessageKind::Shader,
        _ => MessageKind::Usage,
    };
    Some((kind, report.severity))
}

/// What the shader printed, and what the layer says about where.
fn split_printf(body: &str) -> (&str, &str) {
    let Some(rest) = after(body, "DebugPrintf:\n") else { return (body, "") };
    rest.rfind("\nStage = ").map_or((rest, ""), |end| rest.split_at(end))
}

fn summary(kind: MessageKind, statement: &str) -> String {
    if kind == MessageKind::Printf {
        return statement.trim_end_matches('\n').to_owned();
    }
    if kind == MessageKind::Overflow {
        return "a dispatch printed more than the layer's buffer holds, and the rest is lost; \
                print from fewer invocations"
            .to_owned();
    }
    if let Some(summary) = out_of_bounds(statement).or_else(|| hazard(statement)) {
        return summary;
    }
    let statement = match after(statement, "(spirv-val produced an error):\n") {
        Some(finding) => &format!("SPIR-V module not valid: {finding}"),
        None => {
            after(statement, " ] ").filter(|_| statement.starts_with("[ ")).unwrap_or(statement)
        }
    };
    let ends = ["\n", "The Vulkan spec states", " Command buffer (", " Stage = "];
    let end = ends.iter().filter_map(|end| statement.find(end)).min().unwrap_or(statement.len());
    let line = without_handles(statement[..end].trim().trim_end_matches('.'));
    match kind {
        // Layer 1.3.239 numbers the instructions for this check after it has rewritten the shader.
        MessageKind::Shader if line.starts_with("Device address 0x") => {
            format!("{line} (this layer may name a nearby line)")
        }
        MessageKind::Shader => without_call(&line).to_owned(),
        _ => line,
    }
}

fn out_of_bounds(text: &str) -> Option<String> {
    let new = || {
        let bound = number(after(text, "size is ").and_then(|rest| after(rest, "bytes, "))?)?;
        Some((number(after(text, "out of bounds access was at [")?)?, bound))
    };
    let old = || {
        let size = number(after(text, "Descriptor size is ")?)?;
        Some((number(after(text, "highest byte accessed was ")?)?, size))
    };
    let (byte, size): (u64, u64) = new().or_else(old)?;
    Some(format!("access out of bounds: it reaches byte {byte}, but there are only {size}"))
}

fn hazard(text: &str) -> Option<String> {
    let hazards = ["READ_AFTER_WRITE", "WRITE_AFTER_WRITE", "WRITE_AFTER_READ"];
    let hazard = hazards.into_iter().find(|hazard| text.contains(hazard))?;
    let call = text.split(['(', ':']).next().filter(|call| call.starts_with("vk"))?;
    let earlier = ["previously written by ", "previously read by ", "command: "]
        .into_iter()
        .find_map(|marker| after(text, marker))
        .and_then(|rest| rest.split([' ', ',', '.']).find(|word| word.starts_with("vk")));
    Some(format!(
        "missing barrier: {} between {} and {call}",
        hazard.to_lowercase().replace('_', " "),
        earlier.unwrap_or("an earlier command")
    ))
}

/// `vkCmdDispatch(): (set = 0, binding = 1) Text` as `Text`.
fn without_call(line: &str) -> &str {
    let line = after(line, "(): ").filter(|_| line.starts_with("vk")).unwrap_or(line);
    after(line, ") ").filter(|_| line.starts_with("(set = ")).unwrap_or(line).trim_start()
}

/// `VkBuffer 0x6[x]` as ``VkBuffer `x` ``, so that repeats of one finding read alike.
fn without_handles(line: &str) -> String {
    let mut pieces = line.split(" 0x");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_handle = out.rsplit([' ', '(']).next().is_some_and(|word| word.starts_with("Vk"));
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            _ if !is_handle => out += &format!(" 0x{piece}"),
            Some(("", rest)) => out += rest,
            Some((name, rest)) => out += &format!(" `{name}`{rest}"),
            None => out += rest,
        }
    }
    out
}

fn kernel(report: &Report, text: &str) -> Option<String> {
    let listed = report.objects.iter().find(|object| object.kind == ObjectKind::Pipeline);
    (listed.map(|pipeline| pipeline.name.as_str()).filter(|name| !name.is_empty()))
        .or_else(|| between(text, "Pipeline (", ")(0x"))
        .or_else(|| names_of(text, "VkPipeline 0x").next())
        .map(str::to_owned)
}

fn buffers(report: &Report, text: &str) -> Vec<String> {
    let listed = report.objects.iter().filter(|object| object.kind == ObjectKind::Resource);
    let mut names: Vec<String> = Vec::new();
    for name in (listed.map(|object| object.name.as_str()))
        .chain(names_of(text, "VkBuffer 0x"))
        .chain(names_of(text, "VkImage 0x"))
    {
        if !name.is_empty() && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    names
}

/// The names in each `VkType 0x1234[name]`.
fn names_of<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let name = |rest: &'a str| {
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        Some(rest.strip_prefix('[')?.split_once(']')?.0)
    };
    text.split(prefix).skip(1).filter_map(name).filter(|name| !name.is_empty())
}

fn invocation(text: &str) -> Option<[u32; 3]> {
    let ids = between(text, "Global invocation ID (x, y, z) = (", ")")?;
    let ids: Option<Vec<u32>> = ids.split(',').map(|id| id.trim().parse().ok()).collect();
    ids?.try_into().ok()
}

/// The shader's line, and its text where the layer quotes it.
fn source(text: &str) -> Option<(SourceLocation, Option<String>)> {
    if let Some(rest) = after(text, "occurred in file ") {
        let (file, rest) = rest.split_once(" at line ")?;
        let line = number(rest)?;
        let rest = rest.split(" The Vulkan spec states").next()?;
        let quoted = rest.lines().nth(1).and_then(|quote| without_number(quote, line));
        return Some((SourceLocation::new(file, line), quoted.and_then(non_empty)));
    }
    let rest =
        after(text, "error occurred at ").or_else(|| after(text, "message generated at "))?;
    let mut lines = rest.lines();
    let (mut file, mut line) = lines.next()?.rsplit_once(':')?;
    // A column may follow the line.
    if let Some(parts) = file.rsplit_once(':').filter(|parts| parts.1.parse::<u32>().is_ok()) {
        (file, line) = parts;
    }
    let line = number(line)?;
    let quoted = (lines.nth(1))
        .filter(|quote| !quote.starts_with("The Vulkan spec") && !quote.starts_with("Unable to"))
        .map(|quote| without_number(quote, line).unwrap_or(quote));
    Some((SourceLocation::new(file, line), quoted.and_then(non_empty)))
}

/// The layer puts the number before a line that it found through a `#line` directive.
fn without_number(quote: &str, line: u32) -> Option<&str> {
    quote.strip_prefix(&format!("{line}: "))
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn command_ref(text: &str) -> CommandRef {
    let first = |markers: &[&str]| markers.iter().find_map(|marker| number(after(text, marker)?));
    let dispatch = || {
        let (before, index) = text.split_once("Compute Dispatch Index ")?;
        let handle = before.rsplit_once("(0x")?.1.split_once(')')?.0;
        Some((u64::from_str_radix(handle, 16).ok()?, number(index)?))
    };
    CommandRef {
        dispatch: dispatch(),
        set: first(&["(set = ", "from descriptor set "]),
        binding: first(&[", binding = ", "by descriptor binding ", "binding #"]),
        element: first(&[", index ", "array index "]),
    }
}

fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker).map(|parts| parts.1)
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    after(text, start)?.split_once(end).map(|parts| parts.0)
}

/// The number that the text starts with.
fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parsed(id: &str, severity: Severity, text: &str) -> Parsed {
        let (id, text) = (id.to_owned(), text.to_owned());
        parse(&Report { severity, is_performance: false, id, text, objects: Vec::new() })
    }

    fn finding(id: &str, severity: Severity, text: &str) -> (Message, CommandRef) {
        match parsed(id, severity, text) {
            Parsed::Finding(message, command_ref) => (*message, command_ref),
            other => panic!("{other:?}"),
        }
    }

    const NEW_BOUNDS: &str = "[ Debug region: a ] vkCmdDispatch(): (set = 0, binding = 1, index \
        2)  access out of bounds. The descriptor buffer (VkBuffer 0xe[weights]) size is 4096 \
        bytes, 256 bytes were bound, and the highest out of bounds access was at [259] \
        bytes\nStage = Compute.  Global invocation ID (x, y, z) = (3, 0, 1)\nCommand buffer \
        (batch)(0x7f0)\n\tCompute Dispatch Index 5\nShader validation error occurred at \
        C:\\a.comp:11:3\n\n  x[i] = 1.0;\nThe Vulkan spec";

    const OLD_INDEX: &str = "Validation Error: [ UNASSIGNED-Descriptor index ] Object 0: handle = \
        0x7f, type = VK_OBJECT_TYPE_QUEUE; | MessageID = 0x68698324 | Index of 2 used to index \
        descriptor array of length 2.  Command buffer (0x7f0). Compute Dispatch Index 0. Pipeline \
        (blur)(0x8). Stage = Compute.  Global invocation ID (x, y, z) = (0, 7, 0 ) Shader \
        validation error occurred in file a.comp at line 11.Unable to find suitable #line \
        directive";

    #[test]
    fn a_new_layers_finding_gives_its_line_and_binding() {
        let (message, command_ref) = finding("VUID-1", Severity::Error, NEW_BOUNDS);
        assert_eq!(message.kind(), MessageKind::Shader);
        assert!(message.summary().ends_with("byte 259, but there are only 256"));
        assert_eq!(message.location(), Some(&SourceLocation::new("C:\\a.comp", 11)));
        assert_eq!(message.source_text(), Some("  x[i] = 1.0;"));
        assert_eq!(message.invocation(), Some([3, 0, 1]));
        assert_eq!(message.buffers(), ["weights"]);
        let (set, binding, element) = (Some(0), Some(1), Some(2));
        assert_eq!(command_ref, CommandRef { dispatch: Some((0x7f0, 5)), set, binding, element });
    }

    #[test]
    fn an_old_layers_finding_loses_its_header() {
        let (message, command_ref) = finding("Validation", Severity::Error, OLD_INDEX);
        assert_eq!(message.id(), "UNASSIGNED-Descriptor index");
        assert_eq!(message.summary(), "Index of 2 used to index descriptor array of length 2");
        assert_eq!((message.kernel(), message.invocation()), (Some("blur"), Some([0, 7, 0])));
        assert_eq!(message.location(), Some(&SourceLocation::new("a.comp", 11)));
        assert_eq!(command_ref.dispatch, Some((0x7f0, 0)));
    }

    #[test]
    fn printed_text_stays_text_whatever_it_says() {
        let printed = "GPU-AV is being disabled | Pipeline (x)(0x1)\nStage = 2";
        let text = format!("vkQueueSubmit(): DebugPrintf:\n{printed}\nStage = Compute.");
        let (message, _) = finding("VVL-DEBUG-PRINTF", Severity::Info, &text);
        assert_eq!((message.summary(), message.kernel()), (printed, None));
    }

    #[test]
    fn a_layer_that_gives_up_a_mode_is_noticed() {
        let text = "vkCreateDevice(): Internal Error, GPU-AV is being disabled. Details:\nno room";
        let parsed = parsed("UNASSIGNED-GPU-Assisted-Validation", Severity::Error, text);
        assert!(
            matches!(parsed, Parsed::Inactive(modes, _) if modes == ValidationMode::Gpu.into())
        );
    }

    #[test]
    fn handles_give_way_to_names_but_addresses_stay() {
        assert_eq!(
            without_handles("VkBuffer 0xa1[x] (VkImage 0x2[]) and VkFence 0x3 at 0x1000"),
            "VkBuffer `x` (VkImage) and VkFence at 0x1000"
        );
    }

    proptest! {
        #[test]
        fn spliced_reports_keep_their_text(
            cut in 0..400usize,
            rest in 0..400usize,
            odd in ".{0,4}",
        ) {
            for text in [NEW_BOUNDS, OLD_INDEX] {
                let text = format!("{}{odd}{}", &text[..cut], &text[rest..]);
                let (message, _) = finding("id", Severity::Error, &text);
                prop_assert_eq!(message.text(), text);
            }
        }
    }
}
