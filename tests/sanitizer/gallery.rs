//! Broken shaders, each with a mended twin, through the tool.
//!
//! A file in `gallery/` holds many cases. Each starts with `=== NAME ARGUMENTS`, and its macro `BROKEN`
//! is 1 or 0. Comments say what must be found, and nothing else may be:
//!
//! | Comment | Meaning |
//! | --- | --- |
//! | `// MODE: WORDS` | An error of this mode at this line, with these words |
//! | `// MODE, a warning: WORDS` | The same, as a warning |
//! | `// MODE, on the host: WORDS` | An error with no line |
//! | `// other` | The second access of a race, if it is in another line |
//!
//! `VKRUN_TEST_CASE` picks the cases whose names contain it.

use serde_json::Value;
use vkrun::{Compiler, Language};

use crate::{is_software, support::skip, tool::Tool};

/// How a case reaches the tool.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Source,
    /// As optimised SPIR-V with no debug information.
    Stripped,
}

struct Case<'a> {
    mode: &'a str,
    name: &'a str,
    arguments: &'a str,
    source: String,
}

impl<'a> Case<'a> {
    fn all(mode: &'a str, text: &'a str) -> impl Iterator<Item = Self> {
        text.split("=== ").skip(1).map(move |case| {
            let (heading, body) = case.split_once('\n').unwrap();
            let (name, arguments) = heading.split_once(' ').unwrap();
            let version = if name.ends_with(".comp") { "#version 450\n" } else { "" };
            Self { mode, name, arguments, source: format!("{version}{body}") }
        })
    }

    /// The place of the line that has this comment, and what follows the comment.
    fn comment(&self, start: &str) -> Option<(String, &str)> {
        let mut lines = self.source.lines().zip(1..);
        lines.find_map(|(line, number)| {
            Some((format!("{}:{number}", self.name), line.split_once(start)?.1))
        })
    }

    /// For GLSL and HLSL.
    fn compile(&self, compiler: Compiler) -> Vec<u32> {
        let language = if self.name.ends_with(".hlsl") { Language::Hlsl } else { Language::Glsl };
        let cache = std::env::current_exe().unwrap().with_file_name(".shader-cache");
        compiler
            .cache_dir(cache)
            .source(language, self.name, &self.source)
            .unwrap()
            .spirv()
            .to_vec()
    }

    /// Writes the shader, and gives the arguments that run it.
    fn write(&self, tool: &Tool, form: Form, is_broken: bool) -> String {
        let broken = u32::from(is_broken);
        let spirv = if self.name.ends_with(".wgsl") {
            with_naga(self.name, &self.source.replace("BROKEN", &format!("{broken}u")))
        } else if form == Form::Stripped {
            self.compile(Compiler::new().optimize(true).define("BROKEN", broken))
        } else {
            tool.write(self.name, &self.source);
            return format!("{} -D BROKEN={broken} {}", self.name, self.arguments);
        };
        tool.write("shader.spv", bytemuck::cast_slice(&spirv));
        format!("shader.spv {}", self.arguments)
    }

    fn check(&self, tool: &Tool, form: Form) {
        let modes = if self.mode == "nan" { "all" } else { "on" };
        let run = |arguments: &str, flags: &str| {
            tool.call(&format!("run {arguments} --print y --json {flags}"))
        };
        let plain = run(&self.write(tool, Form::Source, false), "");
        if plain.status == Some(3) {
            return skip(format_args!(
                "{}: {}",
                self.name,
                plain.stderr.trim().rsplit(": ").next().unwrap()
            ));
        }
        let checked = format!("--sanitize={modes} --validate=core,sync");
        let mended = run(&self.write(tool, form, false), &checked);
        assert_eq!(mended.stderr, "", "{} as {form:?}", self.name);
        assert_eq!(
            mended.json(0)["outputs"],
            plain.json(0)["outputs"],
            "{} as {form:?}",
            self.name
        );

        let broken = run(&self.write(tool, form, true), &checked);
        let about = format!("{} as {form:?}:\n{}", self.name, broken.stderr);
        let is_warning = self.comment(", a warning: ").is_some();
        assert_eq!(broken.status, Some(i32::from(!is_warning)), "{about}");
        let report: Value = serde_json::from_str(&broken.stdout).unwrap();
        self.check_findings(report["messages"].as_array().unwrap(), form, &about);
    }

    fn check_findings(&self, messages: &[Value], form: Form, about: &str) {
        let (place, comment) = self.comment(&format!("// {}", self.mode)).unwrap();
        let (qualifier, words) = comment.split_once(": ").unwrap();
        let is_on_host = qualifier == ", on the host";
        assert!(!messages.is_empty(), "{about}");
        for message in messages {
            assert_eq!(message["id"], format!("vkrun-{}", self.mode), "{about}");
            if is_on_host {
                continue;
            }
            if form == Form::Stripped {
                assert!(message["summary"].as_str().unwrap().contains(", at `"), "{about}");
                continue;
            }
            let other = self.comment("// other").map_or(place.clone(), |(other, _)| other);
            let lines = [&message["source"], &message["other_source"]].map(Value::as_str);
            // Of two writes, either can be named first.
            let is_right = match self.mode {
                "race" => [[&place, &other], [&other, &place]]
                    .map(|it| it.map(|it| Some(&**it)))
                    .contains(&lines),
                _ => lines == [Some(&*place), None],
            };
            assert!(is_right, "{about}");
        }
        let has_words = |message: &Value| message["summary"].as_str().unwrap().contains(words);
        assert!(
            form == Form::Stripped || messages.iter().any(has_words),
            "no `{words}` in {about}"
        );
    }
}

fn with_naga(name: &str, source: &str) -> Vec<u32> {
    use naga::{back::spv, valid};
    let module = naga::front::wgsl::parse_str(source).unwrap();
    let info = valid::Validator::new(valid::ValidationFlags::all(), valid::Capabilities::all())
        .validate(&module)
        .unwrap();
    let debug_info = spv::DebugInfo {
        source_code: source,
        file_name: name,
        language: spv::SourceLanguage::WGSL,
    };
    let flags = spv::WriterFlags::DEBUG;
    let options = spv::Options { flags, debug_info: Some(debug_info), ..spv::Options::default() };
    spv::write_vec(&module, &info, &options, None).unwrap()
}

const GALLERY: [(&str, &str); 7] = [
    ("memory", include_str!("gallery/memory.txt")),
    ("race", include_str!("gallery/race.txt")),
    ("init", include_str!("gallery/init.txt")),
    ("sync", include_str!("gallery/sync.txt")),
    ("math", include_str!("gallery/math.txt")),
    ("loop", include_str!("gallery/loop.txt")),
    ("nan", include_str!("gallery/nan.txt")),
];

/// The name and the SPIR-V of some broken case, optimised or with debug information.
pub fn any_module(rng: &mut fastrand::Rng) -> (&'static str, Vec<u32>) {
    let cases = Vec::from_iter(GALLERY.into_iter().flat_map(|(mode, text)| Case::all(mode, text)));
    let (case, is_optimised) = (&cases[rng.usize(..cases.len())], rng.bool());
    if case.name.ends_with(".wgsl") {
        return (case.name, with_naga(case.name, &case.source.replace("BROKEN", "1u")));
    }
    let compiler = Compiler::new().optimize(is_optimised).debug_info(!is_optimised);
    (case.name, case.compile(compiler.define("BROKEN", 1)))
}

fn check_all(mode: &str, form: Form) {
    if matches!(mode, "sync" | "loop") && !is_software() {
        return;
    }
    let (_, text) = GALLERY.into_iter().find(|(name, _)| *name == mode).unwrap();
    let tool = Tool::new();
    let only = std::env::var("VKRUN_TEST_CASE").unwrap_or_default();
    Case::all(mode, text)
        .filter(|case| case.name.contains(&only))
        .filter(|case| form == Form::Source || !case.name.ends_with(".wgsl"))
        .for_each(|case| case.check(&tool, form));
}

#[test]
fn memory() {
    check_all("memory", Form::Source);
}

#[test]
fn race() {
    check_all("race", Form::Source);
}

#[test]
fn init() {
    check_all("init", Form::Source);
}

#[test]
fn math() {
    check_all("math", Form::Source);
}

#[test]
fn nan() {
    check_all("nan", Form::Source);
}

#[test]
fn sync() {
    check_all("sync", Form::Source);
}

#[test]
fn endless_loops() {
    check_all("loop", Form::Source);
}

#[test]
fn optimised_and_stripped() {
    GALLERY.into_iter().for_each(|(mode, _)| check_all(mode, Form::Stripped));
}

mod radv {
    use super::*;

    #[test]
    #[ignore = "it needs RADV with no card: scripts/pass radv"]
    fn every_case_builds() {
        let tool = Tool::new();
        for case in GALLERY.into_iter().flat_map(|(mode, text)| Case::all(mode, text)) {
            let arguments = case.write(&tool, Form::Source, true);
            let report = tool
                .call(&format!("run {arguments} --sanitize=all --validate=core --json"))
                .json(0);
            assert_eq!(report["messages"], Value::Array(Vec::new()), "{}", case.name);
        }
    }
}
