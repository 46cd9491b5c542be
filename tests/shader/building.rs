use vkrun::{ErrorKind, Feature, Shader, ShaderBuild};

use crate::{support::assert_error, *};

const VARIANTS: &str = "#version 450
//! variant {a: X=2 | b: X=3}_{one | two: Y=2} Y=1
//! variant plain X=1 Y=1
//! target 1.3
#include \"depth.glsl\"
layout(local_size_x = X, local_size_y = Y, local_size_z = Z) in;
void main() {}
";

fn project() -> (tempfile::TempDir, ShaderBuild) {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), "shaders/set/sizes.comp", VARIANTS);
    write(dir.path(), "shaders/depth.glsl", "#define Z 4\n");
    write(dir.path(), "shaders/alone.comp", "#version 450\nvoid main() {}\n");
    let build = ShaderBuild::new(dir.path().join("shaders"));
    (dir, build)
}

/// Embeds, moves the output as a project may be moved, and loads what its table would include.
fn embedded(build: &ShaderBuild) -> Vec<(String, [u32; 3])> {
    let folder = tempfile::tempdir().unwrap();
    let [out, moved] = ["out", "moved"].map(|name| folder.path().join(name));
    build.embed(&out).unwrap();
    fs::rename(out, &moved).unwrap();
    let table = fs::read_to_string(moved.join("shaders.rs")).unwrap();
    let row = |line: &str| {
        let parts: Vec<_> = line.split('"').collect();
        assert!(Path::new(parts.get(3)?).is_relative(), "{line}");
        let shader = Shader::from_file(moved.join(parts[3])).unwrap();
        assert_valid(&shader);
        Some((parts[1].to_owned(), main_of(&shader).local_size()))
    };
    table.lines().filter_map(row).collect()
}

#[test]
fn checked_in_spirv_is_current() {
    let stale = ShaderBuild::new("shaders").stale().unwrap();
    assert!(stale.is_empty(), "run scripts/refresh-shaders; these are stale: {stale:#?}");
}

#[test]
fn every_built_in_shader_loads_and_is_valid() {
    let list = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let root = Path::new("shaders/spirv");
    let files: Vec<_> = list(root).flat_map(|folder| list(&folder)).collect();
    assert!(files.len() > 20, "{files:?}");
    for file in files {
        let name = file.strip_prefix(root).unwrap().with_extension("");
        let name = name.to_str().unwrap().replace('\\', "/");
        let shader = Shader::builtin(&name).unwrap();
        assert_eq!(shader.name(), name);
        assert!(main_of(&shader).local_size().iter().all(|&side| side > 0), "{name}");
        let has_matrices = shader.requirements().features().contains(&Feature::CooperativeMatrix);
        match objection(&shader) {
            Some(text) if has_matrices && text.contains("Invalid capability operand") => {
                support::skip(format!("this spirv-val is too old for `{name}`"));
            }
            objection => assert_eq!(objection, None, "{name}"),
        }
    }
    assert_error(Shader::builtin("none"), ErrorKind::InvalidArgument, &["`none`"]);
}

#[test]
fn variants_multiply_out() {
    let expected = [
        ("alone", [1, 1, 1]),
        ("set/a_one", [2, 1, 4]),
        ("set/a_two", [2, 2, 4]),
        ("set/b_one", [3, 1, 4]),
        ("set/b_two", [3, 2, 4]),
        ("set/plain", [1, 1, 4]),
    ];
    let (_dir, build) = project();
    assert_eq!(embedded(&build), expected.map(|(name, size)| (name.to_owned(), size)));
}

#[test]
fn spirv_is_stale_exactly_when_its_source_includes_or_defines_change() {
    let (dir, build) = project();
    let stale = |build: &ShaderBuild| build.stale().unwrap().len();
    let foreign = write(dir.path(), "shaders/spirv/other.spv", bytes_of(&glsl("void main() {}")));
    assert_eq!(stale(&build), 6);
    build.refresh().unwrap();
    let plain = Shader::from_file(dir.path().join("shaders/spirv/set/plain.spv")).unwrap();
    assert_eq!(plain.version(), Version::new(1, 3));

    // Another checkout, with Windows line ends.
    fs::rename(dir.path().join("shaders"), dir.path().join("moved")).unwrap();
    write(dir.path(), "moved/set/sizes.comp", VARIANTS.replace('\n', "\r\n"));
    assert_eq!(stale(&ShaderBuild::new(dir.path().join("moved"))), 0);
    fs::rename(dir.path().join("moved"), dir.path().join("shaders")).unwrap();

    assert_eq!(stale(&build.clone().define("NEW", 1)), 6);
    write(dir.path(), "shaders/depth.glsl", "#define Z 5\n");
    assert_eq!(embedded(&build)[1].1, [2, 1, 5]);
    fs::remove_file(dir.path().join("shaders/alone.comp")).unwrap();
    assert_eq!(stale(&build), 5 + 1);
    build.refresh().unwrap();
    assert_eq!(stale(&build), 0);
    assert!(foreign.exists() && !dir.path().join("shaders/spirv/alone.spv").exists());
}

#[test]
#[cfg(not(feature = "shaderc"))]
fn checked_in_spirv_needs_no_compiler() {
    support::process::isolated_with(
        |command| command.env("PATH", "/nonexistent"),
        || {
            let out = tempfile::tempdir().unwrap();
            ShaderBuild::new("shaders").embed(out.path()).unwrap();
            assert_error(project().1.embed(out.path()), ErrorKind::NoCompiler, &["shader `"]);
        },
    );
}

#[test]
fn a_wrong_directive_is_an_error_at_its_line() {
    let many = format!("variant {}", "{a|b}".repeat(40));
    for directive in ["varient a", "variant", "variant {a", "variant ../a", "target 2.0", &many] {
        let dir = tempfile::tempdir().unwrap();
        write(dir.path(), "a.comp", format!("#version 450\n//! {directive}\nvoid main() {{}}"));
        assert_error(ShaderBuild::new(dir.path()).stale(), ErrorKind::Compile, &["a.comp:2"]);
    }
    let (dir, build) = project();
    write(dir.path(), "shaders/twin.comp", "//! variant alone");
    assert_error(build.stale(), ErrorKind::InvalidArgument, &["`alone`", "taken"]);
}
