//! Modules that `spirv-link` has made of several shaders.

use vkrun::ErrorKind::InvalidShader;

use crate::{support::assert_error, *};

/// Links one module for each entry point. Each has its name, its `LocalSize`, and the constant
/// that is the width in its `WorkgroupSize`, if it has one.
fn link(entries: &[(&str, u32, Option<&str>)]) -> Result<Shader> {
    let dir = tempfile::tempdir().unwrap();
    let mut line = "spirv-link --target-env vulkan1.2 -o linked.spv".to_owned();
    for (id, (name, width, constant)) in entries.iter().enumerate() {
        let (mut annotations, mut globals) = (String::new(), String::new());
        if let Some(op) = constant {
            annotations = "OpDecorate %size BuiltIn WorkgroupSize".to_owned();
            if *op == "OpSpecConstant" {
                annotations += &format!("\nOpDecorate %width SpecId {id}");
            }
            globals = format!(
                "%uvec3 = OpTypeVector %uint 3
                 %one = OpConstant %uint 1
                 %width = {op} %uint {width}
                 %size = {op}Composite %uvec3 %width %one %one"
            );
        }
        let text = module_text(
            &format!("OpExecutionMode %main LocalSize {width} 1 1\n{annotations}"),
            &globals,
            "",
        );
        let text = text.replace("\"main\"", &format!("\"{name}\""));
        let shader = Compiler::new().source(Language::Assembly, name, &text)?;
        write(dir.path(), &format!("{name}.spv"), bytes_of(&shader));
        line += &format!(" {name}.spv");
    }
    run_tool(dir.path(), &line);
    Shader::from_file(dir.path().join("linked.spv"))
}

fn width(shader: &Shader, entry: &str, constants: &[(&str, vkrun::Scalar)]) -> Result<u32> {
    Ok(shader.entry_point(Some(entry))?.specialize(constants)?.local_size()[0])
}

#[test]
fn workgroup_size_constants_must_agree() {
    let fixed = Some("OpConstant");
    let words = ["conflicting `WorkgroupSize`", "16 × 1 × 1", "4 × 1 × 1", "1.6"];
    assert_error(link(&[("wide", 16, fixed), ("narrow", 4, fixed)]), InvalidShader, &words);
    let same = link(&[("a", 8, fixed), ("b", 8, fixed)]).unwrap();
    assert_eq!(["a", "b"].map(|entry| width(&same, entry, &[]).unwrap()), [8, 8]);
}

#[test]
fn specialised_workgroup_size_constants_must_agree_once_they_are_set() {
    let settable = Some("OpSpecConstant");
    for defaults in [[8, 8], [16, 4]] {
        let shader = link(&[("a", defaults[0], settable), ("b", defaults[1], settable)]).unwrap();
        assert_error(width(&shader, "a", &[("0", 2.into())]), InvalidShader, &["conflicting"]);
        for entry in ["a", "b"] {
            assert_eq!(width(&shader, entry, &[("0", 2.into()), ("1", 2.into())]).unwrap(), 2);
        }
    }
}

#[test]
fn an_entry_point_never_runs_with_the_size_of_another() {
    let shader = link(&[("wide", 16, Some("OpConstant")), ("narrow", 4, None)]).unwrap();
    assert_eq!(width(&shader, "wide", &[]).unwrap(), 16);
    assert_error(width(&shader, "narrow", &[]), InvalidShader, &["`narrow`", "4 × 1", "16 × 1"]);
    let own = link(&[("wide", 16, None), ("narrow", 4, None)]).unwrap();
    assert_eq!(["wide", "narrow"].map(|entry| width(&own, entry, &[]).unwrap()), [16, 4]);
}
