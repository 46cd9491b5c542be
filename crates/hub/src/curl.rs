//! One request. `curl` knows the system's certificates and proxies, and adds nothing to the build.

use std::{
    io::{self, IsTerminal, Write},
    path::Path,
    process::{Command, Stdio},
};

use crate::Result;

pub enum Answer {
    Saved,
    NotFound,
    /// With the HTTP status.
    Refused(u16),
}

pub fn get(url: &str, token: Option<&str>, path: &Path) -> Result<Answer> {
    if !io::stderr().is_terminal() {
        return run(url, token, path, &["--silent", "--show-error"], Stdio::piped());
    }
    // Asking for the headers first keeps the bar and curl's complaint off the terminal when an
    // optional file is missing.
    match run(url, token, path, &["--silent", "--show-error", "--head"], Stdio::piped())? {
        Answer::Saved => {
            eprintln!("Downloading {url}");
            run(url, token, path, &["--progress-bar"], Stdio::inherit())
        }
        other => Ok(other),
    }
}

fn run(
    url: &str,
    token: Option<&str>,
    path: &Path,
    options: &[&str],
    stderr: Stdio,
) -> Result<Answer> {
    let mut curl = Command::new("curl")
        .args(["--fail", "--location", "--retry", "3", "--write-out", "%{http_code}"])
        .args(["--connect-timeout", "30", "--speed-limit", "1", "--speed-time", "300"])
        // Other users can read a command's arguments, so the token goes through standard input.
        .args(["--header", "@-", "--url", url])
        .args(options)
        .arg("--output")
        .arg(path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr)
        .spawn()
        .map_err(|error| {
            format!("cannot run curl ({error}); install it, or give a model folder")
        })?;
    if let (Some(mut input), Some(token)) = (curl.stdin.take(), token) {
        // This fails only if curl has ended, and its status then says why.
        let _ = writeln!(input, "Authorization: Bearer {token}");
    }
    let output = curl.wait_with_output()?;
    if output.status.success() {
        return Ok(Answer::Saved);
    }
    match String::from_utf8_lossy(&output.stdout).parse() {
        Ok(404) => Ok(Answer::NotFound),
        Ok(status @ (401 | 403)) => Ok(Answer::Refused(status)),
        _ => {
            let complaints = String::from_utf8_lossy(&output.stderr);
            let status = format!("curl ended with {}", output.status);
            let reason = complaints.lines().last().unwrap_or(&status);
            Err(format!(
                "cannot download {url}: {reason}; check the connection, or give a model folder"
            )
            .into())
        }
    }
}
