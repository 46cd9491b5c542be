//! What the doctor reports.

use std::fmt;

/// How much a [`Finding`] matters for running kernels. The order is from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Health {
    /// It works.
    Ok,
    /// A fact that is neither good nor bad.
    Note,
    /// Kernels can run, but something is missing.
    Warning,
    /// It stops kernels from running.
    Problem,
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Problem => "problem",
        })
    }
}

/// One line of a [`Diagnosis`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    topic: &'static str,
    health: Health,
    text: String,
    cure: Option<String>,
}

impl Finding {
    pub(super) fn ok(topic: &'static str, text: impl Into<String>) -> Self {
        Self { topic, health: Health::Ok, text: text.into(), cure: None }
    }

    pub(super) fn note(topic: &'static str, text: impl Into<String>) -> Self {
        Self { health: Health::Note, ..Self::ok(topic, text) }
    }

    pub(super) fn warning(
        topic: &'static str,
        text: impl Into<String>,
        cure: impl Into<String>,
    ) -> Self {
        Self { topic, health: Health::Warning, text: text.into(), cure: Some(cure.into()) }
    }

    pub(super) fn problem(
        topic: &'static str,
        text: impl Into<String>,
        cure: impl Into<String>,
    ) -> Self {
        Self { health: Health::Problem, ..Self::warning(topic, text, cure) }
    }

    /// One of `environment`, `loader`, `driver`, `device`, `layer`, `compiler` and `kernel`.
    pub fn topic(&self) -> &str {
        self.topic
    }

    /// How much it matters for running kernels.
    pub fn health(&self) -> Health {
        self.health
    }

    /// What was found.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What to do. Every warning and problem has one.
    pub fn cure(&self) -> Option<&str> {
        self.cure.as_deref()
    }
}

/// What [`doctor`](super::doctor()) found. It shows as a report for people.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub(super) findings: Vec<Finding>,
}

impl Diagnosis {
    /// The findings, from the loader to the kernel.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether a kernel ran on the default device, and gave the right values.
    pub fn can_run(&self) -> bool {
        self.findings.iter().any(|found| found.topic == "kernel" && found.health == Health::Ok)
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = format!("\n{:21}", "");
        for Finding { topic, health, text, cure } in &self.findings {
            writeln!(f, "{health:9}{topic:12}{}", text.replace('\n', &indent))?;
            if let Some(cure) = cure {
                writeln!(f, "{:21}cure: {cure}", "")?;
            }
        }
        f.write_str(if self.can_run() { "Kernels can run." } else { "No kernel can run." })
    }
}
