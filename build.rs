//! Embeds the built-in shaders, with the code that the crate offers its users as `ShaderBuild`.

#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "src/error.rs"]
mod error;
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "src/shader/source/mod.rs"]
mod source;

use std::env;

fn main() {
    let shaders = source::ShaderBuild::new("shaders");
    let out_dir = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    println!("cargo::rerun-if-env-changed=VKRUN_REFRESH_SHADERS");
    let refresh = env::var_os("VKRUN_REFRESH_SHADERS").is_some();
    let refreshed = if refresh { shaders.refresh() } else { Ok(()) };
    if let Err(error) = refreshed.and_then(|()| shaders.embed(out_dir)) {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}
