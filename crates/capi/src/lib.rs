//! vkrun as a C library. `include/vkrun.h` is generated from this crate, and opens with the rules
//! that every function follows.
//!
//! A pointer that C may leave null arrives as an `Option` of a reference or a box, so that only
//! text, arrays and structs need `unsafe`.

#![allow(clippy::missing_safety_doc, reason = "the header states the one rule: pointers are valid")]

mod arguments;
mod buffer;
mod constant;
mod context;
mod device;
mod dispatch;
mod graph;
mod growing;
mod image;
mod kernel;
mod limits;
mod profile;
mod runtime;
mod sampler;
mod status;

use std::ffi::c_char;

/// The version of the library that is running, as in "1.2.3". The macros give the header's.
#[unsafe(no_mangle)]
pub extern "C" fn vkrun_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[cfg(test)]
mod tests {
    use std::{env, fs, path::Path};

    #[test]
    fn the_header_is_current() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let version = concat!(
            "\n#define VKRUN_VERSION_MAJOR ",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "\n#define VKRUN_VERSION_MINOR ",
            env!("CARGO_PKG_VERSION_MINOR"),
            "\n#define VKRUN_VERSION_PATCH ",
            env!("CARGO_PKG_VERSION_PATCH"),
        );
        let bindings = cbindgen::Builder::new()
            .with_config(cbindgen::Config::from_root_or_default(folder))
            .with_after_include(version)
            .with_src(folder.join("src/lib.rs"))
            .generate()
            .unwrap();
        let (header, mut generated) = (folder.join("include/vkrun.h"), Vec::new());
        bindings.write(&mut generated);
        if env::var_os("UPDATE_HEADER").is_some() {
            fs::write(&header, &generated).unwrap();
        }
        let is_current = fs::read(header).unwrap() == generated;
        assert!(is_current, "run `UPDATE_HEADER=1 cargo test -p vkrun-capi`");
    }
}
