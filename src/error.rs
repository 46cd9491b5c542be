//! The one error type.

use std::{error::Error as StdError, fmt, io, path::Path, sync::Arc};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, type, size, range or owner is wrong, or the call is not allowed in this state.
    InvalidArgument,
    /// The input is not SPIR-V, is malformed, or is not a compute shader.
    InvalidShader,
    /// The shader's source does not compile. See [`Error::location`].
    Compile,
    /// A file could not be read or written.
    Io,
    /// A check found a bug in the program: a validation message or a wrong result.
    Validation,
    /// No Vulkan loader could be opened.
    NoLoader,
    /// The loader found no Vulkan driver.
    NoDriver,
    /// No device matches the selector.
    NoDevice,
    /// A required layer is not installed, or does not load.
    NoLayer,
    /// Shader source was given, and there is no compiler for it.
    NoCompiler,
    /// The device or the driver lacks a feature, an extension or a format.
    Unsupported,
    /// The request is above one of the device's limits.
    LimitExceeded,
    /// Host or device memory ran out. The context stays usable.
    OutOfMemory,
    /// A wait ran out of time. The work goes on, and a later wait can succeed.
    Timeout,
    /// The device is lost. Every later call on its adapter fails alike; a new adapter can work.
    DeviceLost,
    /// The driver failed in another way.
    Driver,
    /// The caller's own failure, from [`Error::other`].
    Other,
    /// The caller interrupted a wait. The work goes on, and a later wait can succeed.
    Interrupted,
}

impl ErrorKind {
    /// Whether the machine lacks something, so that the same call could work on another one.
    /// Otherwise the mistake is in the program or its input.
    pub fn is_environmental(self) -> bool {
        !matches!(
            self,
            Self::InvalidArgument
                | Self::InvalidShader
                | Self::Compile
                | Self::Io
                | Self::Validation
                | Self::Other
                | Self::Interrupted
        )
    }
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation {
    file: String,
    line: u32,
}

impl SourceLocation {
    pub(crate) fn new(file: impl Into<String>, line: u32) -> Self {
        Self { file: file.into(), line }
    }

    /// The file, as it was named to the compiler.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.line
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A failure: its [kind](Self::kind), and a text that says what was asked, what was found and
/// what to do.
///
/// Clones are cheap, so an error that lasts, such as a lost device, reaches every caller.
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    text: String,
    location: Option<SourceLocation>,
    wrapped: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of the given kind, for code that builds on this crate and shares its error type.
    #[cold]
    pub fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, text: text.into(), location: None, wrapped: None }))
    }

    /// Wraps an error of your own, to return it from a closure that this crate calls. It shows as
    /// that error does, and [`downcast_ref`](Self::downcast_ref) gives it back. A boxed
    /// `Error` comes out as itself. For an error that is not `Send` and `Sync`, pass its text.
    ///
    /// ```
    /// use std::num::ParseIntError;
    ///
    /// let ctx = vkrun::Context::new()?;
    /// let captured = ctx.capture(|_| "many".parse::<u32>().map_err(vkrun::Error::other));
    /// let error = captured.unwrap_err();
    /// assert!(error.downcast_ref::<ParseIntError>().is_some());
    /// # Ok::<(), vkrun::Error>(())
    /// ```
    pub fn other(error: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        match error.into().downcast() {
            Ok(own) => *own,
            Err(other) => Self::wrap(ErrorKind::Other, other),
        }
    }

    #[cold]
    fn wrap(kind: ErrorKind, error: Box<dyn StdError + Send + Sync>) -> Self {
        let (text, wrapped) = (error.to_string(), Some(error.into()));
        Self(Arc::new(Details { kind, text, location: None, wrapped }))
    }

    /// Out of line, so that a check adds little to the code around it.
    #[cold]
    #[inline(never)]
    pub(crate) fn format(kind: ErrorKind, text: fmt::Arguments<'_>) -> Self {
        Self::new(kind, fmt::format(text))
    }

    /// `doing` completes "cannot …", as in `read`.
    pub(crate) fn io(doing: &str, path: &Path, cause: &io::Error) -> Self {
        Self::from(io::Error::new(cause.kind(), cause.to_string()))
            .context(format_args!("cannot {doing} `{}`", path.display()))
    }

    pub(crate) fn at(mut self, location: SourceLocation) -> Self {
        Arc::make_mut(&mut self.0).location = Some(location);
        self
    }

    /// The same error, with `what` before its text. Its kind and its location stay.
    ///
    /// ```
    /// use vkrun::{Error, ErrorKind};
    ///
    /// let error = Error::new(ErrorKind::OutOfMemory, "no room").context("layer 3");
    /// assert_eq!(error.to_string(), "layer 3: no room");
    /// assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    /// ```
    #[cold]
    #[must_use]
    pub fn context(mut self, what: impl fmt::Display) -> Self {
        let details = Arc::make_mut(&mut self.0);
        details.text = format!("{what}: {}", details.text);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The line of shader source at fault, where one is known.
    pub fn location(&self) -> Option<&SourceLocation> {
        self.0.location.as_ref()
    }

    /// The error that was wrapped by [`other`](Self::other) or converted by `?`, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.wrapped.as_deref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

// `main` and `unwrap` show an error through `Debug`, so it has to read well too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.text)
    }
}

impl StdError for Error {
    // The wrapped error's text is already this one's.
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.wrapped.as_deref()?.source()
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::wrap(ErrorKind::Io, error.into())
    }
}

/// An [`Error`] of the named kind, with a formatted text.
macro_rules! error {
    ($kind:ident, $($text:tt)+) => {
        $crate::error::Error::format($crate::error::ErrorKind::$kind, format_args!($($text)+))
    };
}

/// Returns an [`Error`] of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($text:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($kind, $($text)+));
        }
    };
}

pub(crate) use {ensure, error};

/// A size as error texts give it: `200 MiB`, or the exact count where no unit divides it.
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|&(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= shift);
        match unit {
            Some((shift, unit)) => write!(f, "{} {unit}", self.0 >> shift),
            None if self.0 == 1 => f.write_str("1 byte"),
            None => write!(f, "{} bytes", self.0),
        }
    }
}

/// Joins items as prose does: `a`, `a and b`, `a, b and c`; `none` if there are none.
pub(crate) fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_exact() {
        let shown = [0, 1, 1025, 1024, 200 << 20, (1 << 32) + 16].map(|n| Bytes(n).to_string());
        assert_eq!(
            shown,
            ["0 bytes", "1 byte", "1025 bytes", "1 KiB", "200 MiB", "4294967312 bytes"]
        );
    }

    #[test]
    fn lists_read_as_prose() {
        assert_eq!(list::<u8>([]), "none");
        assert_eq!(list([1]), "1");
        assert_eq!(list([1, 2, 3]), "1, 2 and 3");
    }

    #[test]
    fn a_wrapped_error_keeps_its_text_and_type() {
        let error = Error::from(io::Error::new(io::ErrorKind::NotFound, "gone")).context("weights");
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Io, "weights: gone".into()));
        assert_eq!(error.downcast_ref().map(io::Error::kind), Some(io::ErrorKind::NotFound));
        assert!(error.downcast_ref::<fmt::Error>().is_none());
        assert!(!Error::other("mine").kind().is_environmental());
        let boxed: Box<dyn StdError + Send + Sync> = Box::new(error!(DeviceLost, "lost"));
        assert_eq!(Error::other(boxed).kind(), ErrorKind::DeviceLost);
    }

    #[test]
    fn context_leaves_other_clones_alone() {
        let first = error!(Driver, "it failed");
        let second = first.clone().context("kernel `a`");
        assert_eq!(first.to_string(), "it failed");
        assert_eq!(second.to_string(), "kernel `a`: it failed");
    }
}
