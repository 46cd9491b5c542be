//! Lists the devices, and picks one by kind, by text and by what a shader needs.
//!
//! ```sh
//! cd examples && cargo run --example 02_devices
//! ```

use vkrun::{Context, Select, Shader};

fn main() -> vkrun::Result<()> {
    let runtime = vkrun::runtime()?;
    for mapping in runtime.devices() {
        let (device, mib) = (mapping.physical_device(), mapping.memory().total_bytes() >> 20);
        println!("{}: {} ({}, {mib} MiB)", device.index(), device.name(), device.kind());
    }

    // A selector can be text, as from a settings file. One that matches nothing is an error.
    for selector in ["gpu", "low-power", "name:nvidia|amd"] {
        match runtime.select(selector) {
            Ok(mapping) => println!("`{selector}` is {}", mapping.physical_device().name()),
            Err(error) => println!("{error}"),
        }
    }

    // A filter narrows a selector: here, to the devices that can run a shader.
    let shader = Shader::from_file("scale.comp")?;
    let needs = shader.requirements().clone();
    let able = Select::best().filter(move |device| needs.check(device).is_ok());
    let ctx = Context::with_adapter(&runtime.create_adapter(able)?)?;

    let x = ctx.upload(&[21.0f32])?;
    // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
    let scale = unsafe { ctx.kernel(&shader)? };
    ctx.dispatch(&scale).bind("x", &x).push("factor", 2.0f32).threads(1).run()?;
    assert_eq!(x.to_vec()?, [42.0]);
    println!("ran on {}", ctx.physical_device().name());
    Ok(())
}
