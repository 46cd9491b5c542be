//! Shaders that look alike are told apart.

use vkrun::{
    Compiler, Context, KernelBuilder, Language, Result, Shader, ValidationMode, ValidationModes,
};

use crate::support::{self, seam::Seam};

/// The rows of a profile in which each kernel runs once, sorted, with their counts.
fn rows(ctx: &Context, builders: Vec<KernelBuilder>) -> Result<Vec<String>> {
    ctx.start_profile()?;
    for builder in builders {
        // SAFETY: these shaders touch no memory.
        ctx.dispatch(&unsafe { builder.build() }?).groups(1).run()?;
    }
    let kernels = ctx.finish_profile()?.kernels();
    let mut rows: Vec<_> = kernels.iter().map(|it| format!("{}: {}", it.name, it.count)).collect();
    rows.sort();
    Ok(rows)
}

#[test]
fn each_entry_point_has_its_own_row_in_a_profile() {
    let assembly = r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %a "first"
        OpEntryPoint GLCompute %b "second"
        OpExecutionMode %a LocalSize 1 1 1
        OpExecutionMode %b LocalSize 1 1 1
        %void = OpTypeVoid
        %fn = OpTypeFunction %void
        %a = OpFunction %void None %fn  %1 = OpLabel  OpReturn  OpFunctionEnd
        %b = OpFunction %void None %fn  %2 = OpLabel  OpReturn  OpFunctionEnd"#;
    let hlsl = "[numthreads(1, 1, 1)] void first() {} [numthreads(1, 1, 1)] void second() {}";
    support::with_context(|ctx| {
        for (language, text) in [(Language::Assembly, assembly), (Language::Hlsl, hlsl)] {
            let builders = ["first", "second", "second"].map(|entry| {
                let shader = Compiler::new().entry_point(entry).source(language, "pair", text);
                ctx.adapter().kernel(&shader.unwrap()).entry_point(entry)
            });
            assert_eq!(rows(ctx, builders.into())?, ["pair:first: 1", "pair:second: 2"]);
        }
        Ok(())
    });
}

#[test]
fn different_shaders_with_one_name_share_a_row_only_if_it_was_given_to_their_kernels() {
    support::with_context(|ctx| {
        let [a, b] = [1, 2].map(|height| {
            let layout = format!("layout(local_size_x_id = 0, local_size_y = {height}) in;");
            let shader = support::shader(&format!("#version 450\n{layout} void main() {{}}"));
            ctx.adapter().kernel(&shader.unwrap())
        });
        let both = vec![a.clone(), b.clone(), a.clone().spec(0, 2)];
        assert_eq!(rows(ctx, both)?, ["shader #2: 1", "shader: 2"]);
        assert_eq!(rows(ctx, vec![b.clone()])?, ["shader: 1"]);
        assert_eq!(rows(ctx, vec![a.name("step"), b.name("step")])?, ["step: 2"]);
        Ok(())
    });
}

#[test]
fn a_finding_names_its_own_file_and_line_among_shaders_with_one_name_and_code() {
    let code = "layout(binding = 0) buffer X { float x[]; };\nvoid main() { x[6] = 1; }";
    let text = |comments: &str| format!("#version 450\n{comments}{code}");
    let dir = tempfile::tempdir().unwrap();
    let file = |folder: &str, comments| {
        let path = dir.path().join(folder).join("store.comp");
        std::fs::create_dir(dir.path().join(folder)).unwrap();
        std::fs::write(&path, text(comments)).unwrap();
        Shader::from_file(path).unwrap()
    };
    let inline = |comments| Compiler::new().source(Language::Glsl, "store", &text(comments));
    let shaders = [file("a", ""), file("b", ""), inline("").unwrap(), inline("//\n").unwrap()];
    let config =
        support::config().validation_modes(ValidationModes::STANDARD.with(ValidationMode::Gpu));
    let found = support::messages_of(&Seam::profile(), config, |runtime| {
        let ctx = support::context(runtime)?;
        for shader in &shaders {
            // SAFETY: the layer skips the store, which lies within the memory's padding anyway.
            let kernel = unsafe { ctx.kernel(shader) }?;
            ctx.dispatch(&kernel).bind("x", &ctx.zeros::<f32>(6)?).groups(1).run()?;
            ctx.wait()?;
        }
        Ok(())
    });
    let folder = dir.path().to_str().unwrap();
    let mut places: Vec<_> =
        found.iter().map(|it| it.location().unwrap().to_string().replace(folder, "")).collect();
    places.dedup();
    assert_eq!(places, ["/a/store.comp:3", "/b/store.comp:3", "store:3", "store:4"]);
}
