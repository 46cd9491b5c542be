//! Embeds `shaders/`. After changing a shader, build once with `REFRESH_SHADERS=1` and check in
//! `shaders/spirv/`: while that is current, building needs no shader compiler.

use std::env;

fn main() -> vkrun::Result<()> {
    let shaders = vkrun::ShaderBuild::new("shaders");
    println!("cargo::rerun-if-env-changed=REFRESH_SHADERS");
    if env::var_os("REFRESH_SHADERS").is_some() {
        shaders.refresh()?;
    }
    shaders.embed(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"))
}
