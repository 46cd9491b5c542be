//! Embeds the built-in shaders, with the code that the crate offers its users as `ShaderBuild`.

#![allow(dead_code, reason = "the library uses the rest of these modules")]

#[path = "src/error.rs"]
#[allow(unused_imports, reason = "the library uses the rest")]
mod error;

#[path = "src/temp_file.rs"]
mod temp_file;

#[path = "src/spirv"]
mod spirv {
    pub mod binary;
    pub mod sections;
    pub mod fixup {
        pub mod debug_info;
        pub mod registers;
        pub mod unused;
    }
}

#[path = "src/shader"]
mod shader {
    pub mod build;
    mod frontend;
    mod language;
    mod source;
}

#[path = "src/ops/storage.rs"]
#[allow(unused_imports, reason = "the library uses the rest")]
mod storage;

use std::{env, fs};

fn main() {
    // This script sees the crate's features too, but has no use for naga. A `cfg` from here is the
    // library's alone, so naga is compiled once.
    if cfg!(feature = "wgsl") {
        println!("cargo::rustc-cfg=with_naga");
    }
    let shaders = shader::build::ShaderBuild::new("shaders");
    let out_dir = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    println!("cargo::rerun-if-env-changed=VKRUN_REFRESH_SHADERS");
    let refresh = env::var_os("VKRUN_REFRESH_SHADERS").is_some();
    if refresh {
        fs::write("shaders/ops/storage.glsl", storage::Storage::glsl())
            .expect("shaders/ is writable");
    }
    let refreshed = if refresh { shaders.refresh() } else { Ok(()) };
    if let Err(error) = refreshed.and_then(|()| shaders.embed(out_dir)) {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}
