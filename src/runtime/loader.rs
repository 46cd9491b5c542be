//! Finds the Vulkan loader.

use std::{
    env::{self, consts},
    path::{Path, PathBuf},
};

use super::config::LoaderSource;
use crate::{
    error::{Result, error},
    raw::Loader,
};

/// A library that was tried, and why it did not open.
pub(crate) struct Attempt {
    pub path: PathBuf,
    pub failure: Option<String>,
}

/// Opens the first candidate that works, and notes each try in `attempts`.
pub(super) fn open(source: &LoaderSource, attempts: &mut Vec<Attempt>) -> Result<Loader> {
    crate::raw::fork::check()?;
    if let Some(loader) = &source.entry {
        return Ok(loader.clone());
    }
    let executable = env::current_exe().ok();
    let beside = executable.as_deref().and_then(Path::parent);
    for path in candidates(source, beside, consts::OS, consts::ARCH) {
        match Loader::open(&path) {
            Ok(loader) => {
                log::debug!("opened the Vulkan loader `{}`", path.display());
                attempts.push(Attempt { path, failure: None });
                return Ok(loader);
            }
            Err(reason) => {
                // The system's text tends to start with the path.
                let reason = reason.trim_start_matches(&format!("{}: ", path.display()));
                log::debug!("no Vulkan loader at `{}`: {reason}", path.display());
                attempts.push(Attempt { failure: Some(reason.to_owned()), path });
            }
        }
    }
    let tried = attempts.iter().map(|Attempt { path, failure }| {
        format!("\n  {}: {}", path.display(), failure.as_deref().unwrap_or_default())
    });
    let cure = cure(source);
    Err(error!(NoLoader, "cannot open a Vulkan loader; {cure}. Tried:{}", String::from_iter(tried)))
}

/// What to do if no loader opens.
pub(super) fn cure(source: &LoaderSource) -> &'static str {
    match source.path {
        Some(_) => "correct or remove the configured path (VKRUN_LOADER)",
        None => "install one (libvulkan1 on Debian and Ubuntu), or name it in VKRUN_LOADER",
    }
}

/// The libraries to try, in order. `beside` is the executable's folder.
fn candidates(source: &LoaderSource, beside: Option<&Path>, os: &str, arch: &str) -> Vec<PathBuf> {
    if let Some(path) = &source.path {
        return vec![path.clone()];
    }
    let (names, sdk_folder): (&[&str], _) = match os {
        "windows" => (&["vulkan-1.dll"], "Bin"),
        "android" => (&["libvulkan.so"], "lib"),
        "macos" | "ios" => (&["libvulkan.1.dylib", "libvulkan.dylib", "libMoltenVK.dylib"], "lib"),
        _ => (&["libvulkan.so.1", "libvulkan.so"], "lib"),
    };
    let shipped = beside.into_iter().flat_map(|folder| {
        platform_names(os, arch).map(|name| folder.join("runtimes").join(name).join("native"))
    });
    // An empty folder leaves the search to the system. On macOS that search skips the package
    // managers' folders.
    let system: &[&str] =
        if os == "macos" { &["", "/usr/local/lib", "/opt/homebrew/lib"] } else { &[""] };
    let folders = shipped
        .chain(system.iter().map(PathBuf::from))
        .chain(source.sdk.iter().map(|sdk| sdk.join(sdk_folder)));
    let usual = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    source.candidates.iter().cloned().chain(usual).collect()
}

/// The platform's name in two spellings: NuGet's, from whose packages the `runtimes` layout comes,
/// and Rust's.
fn platform_names(os: &str, arch: &str) -> [String; 2] {
    let short = |name| match name {
        "windows" => "win",
        "macos" => "osx",
        "x86_64" => "x64",
        "aarch64" => "arm64",
        name => name,
    };
    [format!("{}-{}", short(os), short(arch)), format!("{os}-{arch}")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_application_comes_before_the_system_and_the_sdk_last() {
        let source = LoaderSource {
            candidates: vec!["mine.dll".into()],
            sdk: Some("sdk".into()),
            ..LoaderSource::default()
        };
        let expected = [
            "mine.dll",
            "app/runtimes/win-x64/native/vulkan-1.dll",
            "app/runtimes/windows-x86_64/native/vulkan-1.dll",
            "vulkan-1.dll",
            "sdk/Bin/vulkan-1.dll",
        ];
        let found = candidates(&source, Some(Path::new("app")), "windows", "x86_64");
        assert_eq!(found, expected.map(PathBuf::from));
    }

    #[test]
    fn a_configured_path_is_final() {
        let source = LoaderSource {
            path: Some("only.so".into()),
            candidates: vec!["other.so".into()],
            ..LoaderSource::default()
        };
        assert_eq!(candidates(&source, None, "linux", "x86_64"), [PathBuf::from("only.so")]);
    }

    #[test]
    fn macos_falls_back_to_moltenvk() {
        let found = candidates(&LoaderSource::default(), None, "macos", "aarch64");
        assert_eq!(found[2], Path::new("libMoltenVK.dylib"));
    }
}
