//! A check by `spirv-val`, where it is installed. Drivers may crash on invalid SPIR-V.

use std::{
    collections::HashSet,
    io::{self, Write},
    process::{Command, Output, Stdio},
    thread,
};

use vkrun::{Error, ErrorKind, Result, Shader, Version};
use xxhash_rust::xxh3::xxh3_128;

/// Checks each module once.
#[derive(Debug, Default)]
pub struct Validator {
    /// The hashes of the modules that need not be checked again.
    passed: HashSet<u128>,
}

impl Validator {
    /// Fails if `spirv-val` finds the shader invalid.
    pub fn check(&mut self, shader: &Shader) -> Result<()> {
        let (name, module) = (shader.name(), bytemuck::cast_slice(shader.spirv()));
        let hash = xxh3_128(module);
        if self.passed.contains(&hash) {
            return Ok(());
        }
        match run(module, shader.version()) {
            Ok(output) if output.status.success() => {}
            Ok(output) => {
                let report = String::from_utf8_lossy(&output.stderr);
                let report = report.trim().trim_start_matches("error: ");
                if is_verdict(report) {
                    let text = format!("spirv-val finds `{name}` invalid: {report}");
                    return Err(Error::new(ErrorKind::InvalidShader, text));
                }
                log::warn!(
                    "the installed spirv-val cannot check `{name}`, and may be too old: {report}"
                );
            }
            Err(cause) => {
                log::info!("`{name}` is not checked, since spirv-val does not run: {cause}")
            }
        }
        self.passed.insert(hash);
        Ok(())
    }
}

/// Whether the report finds the module invalid, as opposed to using something that the validator
/// does not know.
fn is_verdict(report: &str) -> bool {
    report.starts_with("line ") && !report.contains("Invalid capability operand")
}

fn run(module: &[u8], version: Version) -> io::Result<Output> {
    let target = if version > Version::new(1, 5) { "vulkan1.3" } else { "vulkan1.2" };
    let mut child = Command::new("spirv-val")
        .args(["--target-env", target])
        // These are device features, so a module that uses them is not invalid in itself.
        .args(["--scalar-block-layout", "--workgroup-scalar-block-layout", "--allow-localsizeid"])
        .arg("-")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let stdin = child.stdin.take();
    thread::scope(|scope| {
        // If it stops reading early, its report says why.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(module)));
        child.wait_with_output()
    })
}
