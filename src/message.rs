//! What the validation layer and vkrun's own checks have to say, as data.

use std::{fmt, panic::Location};

use crate::error::{Bytes, Error, ErrorKind, SourceLocation};

/// How much a [`Message`] matters. The order is from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// Output that was asked for.
    Info,
    /// Something that may be a mistake.
    Warning,
    /// A bug in the program.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// What a [`Message`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessageKind {
    /// A call or a shader breaks a rule of Vulkan.
    Usage,
    /// Two accesses to the same memory are not ordered.
    Hazard,
    /// A shader did something invalid while it ran, such as an access out of bounds.
    Shader,
    /// The output of one call of `debugPrintfEXT`.
    Printf,
    /// Advice on speed or portability.
    Advice,
    /// A dispatch produced a NaN or an infinity.
    NonFinite,
    /// Buffers were still alive when their runtime went.
    Leak,
    /// Messages or printf output were lost, since there were too many.
    Overflow,
    /// A check that was asked for is not running.
    Setup,
    /// Work ran at once during a capture, so the graph lacks it.
    Capture,
}

impl fmt::Display for MessageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Usage => "usage",
            Self::Hazard => "hazard",
            Self::Shader => "shader",
            Self::Printf => "printf",
            Self::Advice => "advice",
            Self::NonFinite => "non-finite",
            Self::Leak => "leak",
            Self::Overflow => "overflow",
            Self::Setup => "setup",
            Self::Capture => "capture",
        })
    }
}

/// A binding of a kernel, and what a dispatch bound to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BoundResource {
    /// The binding's name in the shader.
    pub name: String,
    /// Its descriptor set.
    pub set: u32,
    /// Its number in the set.
    pub binding: u32,
    /// The place in the binding, if that is an array.
    pub element: Option<u32>,
    /// The name of the buffer or image, if it was given one.
    pub resource: Option<String>,
    /// The bytes that were bound.
    pub size_bytes: u64,
}

impl fmt::Display for BoundResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}", self.name)?;
        if let Some(element) = self.element {
            write!(f, "[{element}]")?;
        }
        write!(f, "` ({}.{}), {}", self.set, self.binding, Bytes(self.size_bytes))?;
        match &self.resource {
            Some(resource) if *resource != self.name => write!(f, " of `{resource}`"),
            _ => Ok(()),
        }
    }
}

/// A finding of the validation layer or of vkrun's own checks, or a shader's printed output.
///
/// It shows as one line, with all that is known of where it arose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub(crate) severity: Severity,
    pub(crate) kind: MessageKind,
    pub(crate) id: String,
    pub(crate) summary: String,
    pub(crate) text: String,
    pub(crate) kernel: Option<String>,
    pub(crate) binding: Option<BoundResource>,
    pub(crate) buffers: Vec<String>,
    pub(crate) regions: Vec<String>,
    pub(crate) caller: Option<&'static Location<'static>>,
    pub(crate) source: Option<SourceLocation>,
    pub(crate) source_text: Option<String>,
    pub(crate) invocation: Option<[u32; 3]>,
    pub(crate) note: Option<String>,
    pub(crate) other: Option<Box<Message>>,
}

impl Message {
    /// A message whose text is its own summary.
    pub(crate) fn new(severity: Severity, kind: MessageKind, id: &str, text: String) -> Self {
        Self {
            severity,
            kind,
            id: id.to_owned(),
            summary: text.clone(),
            text,
            kernel: None,
            binding: None,
            buffers: Vec::new(),
            regions: Vec::new(),
            caller: None,
            source: None,
            source_text: None,
            invocation: None,
            note: None,
            other: None,
        }
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// What it is about.
    pub fn kind(&self) -> MessageKind {
        self.kind
    }

    /// The rule's VUID or the layer's name for the check. vkrun's own ids start with `vkrun-`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The finding in one line, or what a shader printed.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// The layer's whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The name of the kernel.
    pub fn kernel(&self) -> Option<&str> {
        self.kernel.as_deref()
    }

    /// The binding at fault.
    pub fn binding(&self) -> Option<&BoundResource> {
        self.binding.as_ref()
    }

    /// The names of the buffers and images concerned.
    pub fn buffers(&self) -> &[String] {
        &self.buffers
    }

    /// The labelled regions around the dispatch, outermost first.
    pub fn regions(&self) -> &[String] {
        &self.regions
    }

    /// The line of Rust that made the dispatch or the command.
    pub fn caller(&self) -> Option<&'static Location<'static>> {
        self.caller
    }

    /// The line of the shader.
    pub fn location(&self) -> Option<&SourceLocation> {
        self.source.as_ref()
    }

    /// The text of that line, where the shader carries its source.
    pub fn source_text(&self) -> Option<&str> {
        self.source_text.as_deref()
    }

    /// The `gl_GlobalInvocationID` at fault.
    pub fn invocation(&self) -> Option<[u32; 3]> {
        self.invocation
    }

    /// For a finding of the sanitizer, who made the access and how often, such as `read by
    /// invocation (5, 2, 0) of group (0, 0, 0)`.
    pub fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// For a race, the second access: its line, its invocation and its note.
    pub fn other_access(&self) -> Option<&Message> {
        self.other.as_deref()
    }

    pub(crate) fn to_error(&self) -> Error {
        let error = Error::new(ErrorKind::Validation, self.to_string());
        match &self.source {
            Some(source) => error.at(source.clone()),
            None => error,
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.source {
            write!(f, "{source}: ")?;
        }
        if let Some(kernel) = &self.kernel {
            write!(f, "kernel `{kernel}`: ")?;
        }
        f.write_str(&self.summary)?;
        if self.kind == MessageKind::Printf {
            return Ok(());
        }
        if let Some(binding) = &self.binding {
            write!(f, "; binding {binding}")?;
        }
        if let Some([x, y, z]) = self.invocation {
            write!(f, "; invocation ({x}, {y}, {z})")?;
        }
        if let Some(Self { summary, source, invocation: Some([x, y, z]), .. }) = self.other_access()
        {
            let at = source.as_ref().map(|source| format!(" at {source}")).unwrap_or_default();
            write!(f, "; {summary}{at} by invocation ({x}, {y}, {z})")?;
        }
        if let Some(caller) = self.caller {
            write!(f, "; called at {}:{}", caller.file(), caller.line())?;
        }
        if !self.id.is_empty() {
            write!(f, " [{}]", self.id)?;
        }
        Ok(())
    }
}
