//! Reflection must give an answer or an error for any bytes, in bounded time and memory.

use spirv::Op;
use vkrun::{ErrorKind::InvalidShader, Scalar, Shader};

use crate::{
    damage::{mutate, rearrange},
    support::assert_error,
    *,
};

const ONE: &str = "OpExecutionMode %main LocalSize 1 1 1";

/// Loads the words, and uses all that a kernel would.
fn exercise(words: &[u32], rng: &mut fastrand::Rng) -> bool {
    let Ok(shader) = Shader::from_spirv(bytemuck::cast_slice(words)) else { return false };
    for entry in shader.entry_points() {
        let edge = |rng: &mut fastrand::Rng| Scalar::Int([0, 1, 2, -1, 1 << 31][rng.usize(..5)]);
        let values: Vec<_> = entry.spec_constants().iter().map(|c| (c.name(), edge(rng))).collect();
        let _ = entry.specialize(&values[..rng.usize(..=values.len())]);
        let uniforms = entry.bindings().iter().filter_map(|binding| binding.block());
        for block in uniforms.chain(entry.push_constants()) {
            for member in block.members() {
                let end = member.offset_bytes_of(rng.u32(..member.count()))
                    + member.scalar_type().size_bytes() as u32;
                assert!(block.offset_bytes() <= member.offset_bytes() && end <= block.size_bytes());
            }
        }
    }
    true
}

/// `VKRUN_TEST_ROUNDS` makes it longer, and `VKRUN_TEST_SEED` is the first round's seed.
#[test]
fn mutated_modules_never_panic() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let (first, rounds) = (setting("VKRUN_TEST_SEED", 0u64), setting("VKRUN_TEST_ROUNDS", 4000));
    let fixture = |name| Shader::from_file(format!("tests/shader/fixtures/{name}.spv")).unwrap();
    let seeds = [glsl(EVERYTHING), fixture("naga"), fixture("slang")];
    let mut loaded = 0;
    for seed in first..first + rounds {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut words = seeds[seed as usize % seeds.len()].spirv().to_vec();
        (0..rng.u8(..3)).for_each(|_| rearrange(&mut words, &mut rng));
        (0..rng.u8(1..8)).for_each(|_| mutate(&mut words, &mut rng));
        let outcome = std::panic::catch_unwind(move || exercise(&words, &mut rng));
        loaded += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    assert!(loaded > rounds / 10 && loaded < rounds, "{loaded} of {rounds} loaded");
}

#[test]
fn a_module_cut_anywhere_is_refused() {
    let shader = glsl("void helper() {} void main() { helper(); }");
    let bytes = bytes_of(&shader);
    for len in 0..bytes.len() {
        assert_error(Shader::from_spirv(&bytes[..len]), InvalidShader, &[]);
    }
}

#[test]
fn types_that_contain_themselves_or_nest_too_deep_are_refused() {
    assert_error(assemble(ONE, "%a = OpTypeStruct %a", ""), InvalidShader, &["itself"]);
    let cycle = "%a = OpTypeStruct %b\n%b = OpTypeStruct %a";
    assert_error(assemble(ONE, cycle, ""), InvalidShader, &["type"]);
    let nested: String = (1..300).map(|i| format!("%t{i} = OpTypeStruct %t{}\n", i - 1)).collect();
    let deep = assemble(ONE, &format!("%t0 = OpTypeStruct %uint\n{nested}"), "");
    assert_error(deep, InvalidShader, &["255 deep"]);
}

#[test]
fn a_small_module_cannot_describe_a_huge_interface() {
    let doubling: String =
        (1..=100).map(|i| format!("%t{i} = OpTypeStruct %t{0} %t{0}\n", i - 1)).collect();
    let holding = |class: &str| {
        let globals = format!(
            "%t0 = OpTypeStruct %uint\n{doubling}
             %pointer = OpTypePointer {class} %t100
             %variable = OpVariable %pointer {class}"
        );
        assemble(ONE, &globals, "%all = OpLoad %t100 %variable")
    };
    assert_error(holding("PushConstant"), InvalidShader, &["too large"]);
    assert_eq!(main_of(&holding("Workgroup").unwrap()).shared_bytes(), u64::MAX);
}

#[test]
fn a_long_name_is_not_copied_without_bound() {
    let annotations =
        format!("{ONE}\nOpName %c \"{}\"\nOpDecorate %c SpecId 0", "n".repeat(60_000));
    let mut words =
        assemble(&annotations, "%c = OpSpecConstant %uint 1", "").unwrap().spirv().to_vec();
    let at = words.iter().position(|&word| word == 4 << 16 | Op::SpecConstant as u32).unwrap();
    let repeats = words[at..at + 4].repeat(3000);
    words.splice(at..at, repeats);
    assert_error(Shader::from_spirv(bytemuck::cast_slice(&words)), InvalidShader, &["too large"]);
}

#[test]
#[cfg(target_os = "linux")]
fn each_limit_is_met_within_512_mib() {
    support::process::isolated(|| {
        let cap = libc::rlimit { rlim_cur: 512 << 20, rlim_max: 512 << 20 };
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &raw const cap) }, 0);

        assert_error(Shader::from_file("/dev/zero"), InvalidShader, &["64 MiB"]);
        for language in [Language::Glsl, Language::Assembly] {
            let text = " ".repeat((64 << 20) + 1);
            assert_error(Compiler::new().source(language, "a", &text), InvalidShader, &["64 MiB"]);
        }

        let mut words = glsl("void main() {}").spirv().to_vec();
        words.extend([1 << 16 | Op::Nop as u32].repeat(1_000_000));
        words.extend([60_002 << 16 | Op::TypeStruct as u32, 100].into_iter().chain(1000..61_000));
        let declarations = Shader::from_spirv(bytemuck::cast_slice(&words));
        assert_error(declarations, InvalidShader, &["1048576 declarations"]);
    });
}

#[test]
fn a_recursive_function_ends_the_walk() {
    let shader = assemble(ONE, "", "%nothing = OpFunctionCall %void %main").unwrap();
    assert_eq!(main_of(&shader).bindings(), []);
}
