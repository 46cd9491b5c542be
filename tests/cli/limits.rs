//! Input past a stated limit is refused in words, under a cap on memory and with no driver.

#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;

use crate::tool::{self, Ended, Tool};

const LOAD: &str = "run shaders/nothing.comp --groups 1 --buffer b=";

/// Under the cap, an attempt to allocate would give another error, or end the process.
#[track_caller]
fn refuses(tool: &Tool, line: &str, status: i32, words: &str) {
    let mut shell = tool.command_of("sh");
    shell.args(["-c", r#"ulimit -v 1000000; exec "$0" "$@""#]).arg(tool::program());
    let ended = Ended::of(shell.args(line.split_whitespace()).env("VKRUN_LOADER", "no-loader"));
    let said = ended.text(status).to_owned() + &ended.stderr;
    assert!(said.contains(words), "`{words}` is not in: {said}");
}

#[test]
fn a_header_that_claims_a_huge_array_allocates_nothing() {
    let tool = Tool::new();
    let npy = |shape: &str| {
        let header = format!("{{'descr': '<f4', 'fortran_order': True, 'shape': {shape}}}");
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat()
    };
    tool.write("large.npy", npy("(4000000000,)"));
    tool.write("wrapping.npy", npy("(4294967296, 4294967296)"));
    tool.write("header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff");
    let header = r#"{"a":{"dtype":"U8","shape":[9000000000],"data_offsets":[0,9000000000]}}"#;
    tool.write(
        "large.safetensors",
        [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat(),
    );
    let mut picture = Vec::new();
    let mut writer = png::Encoder::new(&mut picture, 100_000, 100_000).write_header().unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0; 8]).unwrap();
    drop(writer);
    tool.write("large.png", picture);

    let cases = [
        ("large.npy", 2, "cut short"),
        ("wrapping.npy", 2, "above the limit of 64 GiB"),
        ("header.npy", 2, "above the limit of 1 MiB"),
        ("large.safetensors", 2, "cut short"),
        ("large.png", 2, "cut short"),
        ("iota:f32:1e12", 2, "above the limit of 64 GiB"),
        ("iota:f32:1e9", 3, "the host cannot allocate 4000000000 bytes"),
    ];
    for (source, status, words) in cases {
        refuses(&tool, &format!("{LOAD}{source}"), status, words);
    }
}

#[test]
fn no_endless_file_is_read_for_ever() {
    let tool = Tool::new();
    let cases = [
        (format!("{LOAD}raw:f32:"), "bin", "256 MiB for a pipe or a device"),
        (LOAD.to_owned(), "npz", "256 MiB for a pipe or a device"),
        (LOAD.to_owned(), "csv", "128 MiB for text"),
        ("run ".to_owned(), "comp", "64 MiB"),
        ("run ".to_owned(), "toml", "4 MiB"),
        ("test ".to_owned(), "amber", "16 MiB"),
        ("compare endless.json ".to_owned(), "json", "64 MiB"),
    ];
    for (start, extension, words) in cases {
        symlink("/dev/zero", tool.path(&format!("endless.{extension}"))).unwrap();
        refuses(&tool, &format!("{start}endless.{extension}"), 2, words);
    }
}

#[test]
fn jobs_scripts_and_results_have_limits() {
    let tool = Tool::new();
    let numbered = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let long = "x".repeat(300_000);
    let keys = numbered(9000, |i| format!("k{i} = 1\n"));
    let pipeline = "SHADER compute s GLSL\nEND\nPIPELINE compute p\nATTACH s";
    let jobs = [
        (format!("seed = {}", "[".repeat(10_000)), "job.toml:1: "),
        (format!("[buffers{}]", ".a".repeat(10_000)), "job.toml:1: "),
        ("[[dispatch]]\n".repeat(10_001), "limit of 10000 dispatches"),
        (format!("print = [{}]", "'x',".repeat(10_001)), "limit of 10000 values"),
        (format!("[buffers.{long}]\n{keys}"), "a name is above the limit of 1024 bytes"),
    ];
    let scripts = [
        (format!("{pipeline}\nEND\nREPEAT 500001\nRUN p 1 1 1\nRUN p 1 1 1"), "1000000 commands"),
        (format!("{pipeline} ENTRY_POINT {long}"), "a name is above the limit of 1024 bytes"),
        ("REPEAT 2\nREPEAT 2".into(), "`REPEAT` is not known here"),
        ("BUFFER b DATA_TYPE mat4x4<double> SIZE 0xffffffffffffffff FILL 0".into(), "1 GiB"),
        ("IMAGE i DATA_TYPE uint8 DIM_3D WIDTH 4096 HEIGHT 4096 DEPTH 4096".into(), "1 GiB"),
        (numbered(2, |i| format!("BUFFER b{i} DATA_TYPE uint8 SIZE 999999999 FILL 1\n")), "1 GiB"),
        (numbered(1025, |i| format!("SAMPLER s{i}\n")), "1024 samplers"),
    ];
    let results = [
        (format!("[{}{{}}]", "{},".repeat(10_000)), "limit of 10000 rows"),
        (format!(r#"[], "device": "{}""#, ",".repeat(4_000_000)), "limit of 4000000 values"),
        (format!(r#"[], "messages": {}{}"#, "[".repeat(999), "]".repeat(999)), "recursion limit"),
    ];
    for (text, words) in jobs {
        tool.write("job.toml", text);
        refuses(&tool, "run job.toml", 2, words);
    }
    for (text, words) in scripts {
        tool.write("script.amber", format!("#!amber\n{text}"));
        refuses(&tool, "test script.amber", 2, words);
    }
    for (text, words) in results {
        tool.write("a.json", format!(r#"{{"results": {text}}}"#));
        refuses(&tool, "compare a.json a.json", 2, words);
    }
}

#[test]
fn includes_repeats_sweeps_and_expressions_have_limits() {
    let tool = Tool::new();
    tool.write("loop.comp", "#version 450\n#include \"loop.glsl\"\nvoid main() {}");
    tool.write("loop.glsl", "#include \"loop.glsl\"");
    refuses(&tool, "inspect loop.comp", 2, "64");
    let job = "shaders/nothing.comp --groups 1";
    refuses(&tool, &format!("run {job} --repeat 1e9"), 2, "above the limit of 10000000");
    let cases = [
        ("--sweep A=1..9999999999 -D A={A}".to_owned(), "limit of 4096 variants"),
        ("--sweep A=1..4000 --sweep B=1..4000 -D A={A+B}".to_owned(), "limit of 4096 variants"),
        (format!("--bytes {}", "(".repeat(4000)), "limit of 64"),
        (format!("--bytes {}", "1+".repeat(4000)), "limit of 4096 bytes"),
    ];
    for (flags, words) in cases {
        refuses(&tool, &format!("bench {job} {flags}"), 2, words);
    }
}

#[test]
fn rounds_variables_swaps_and_parts_have_limits() {
    let tool = Tool::new();
    let numbered = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let long = format!("variables.LONG = '{}'\n", "x".repeat(60_000));
    let dispatch = "[[dispatch]]\nshader = 'shaders/nothing.comp'\ngroups = 1\n";
    // Rings of 2, 3, 5 and so on to 19 names come back to their start after 9,699,690 rounds.
    let rings = [2, 3, 5, 7, 11, 13, 17, 19].map(|len| {
        let names = String::from_iter((0..len).map(|at| format!("r{len}_{at} = 'zeros:u8:1',")));
        (names, String::from_iter((1..len).map(|at| format!("'r{len}_0,r{len}_{at}',"))))
    });
    let (names, swaps): (String, String) = rings.into_iter().unzip();
    let rings = format!("rounds = 1e6\nswap = [{swaps}]\nbuffers = {{ {names} }}\n");
    tool.write("a.csv", format!("a,b\n{}", "1,2\n".repeat(10_000)));
    let cases = [
        (format!("buffers.b = 'a.csv:a{}'\n{dispatch}", ",a".repeat(20_000)), "16 more columns"),
        (format!("rounds = 1000001\n{dispatch}"), "limit of 1000000"),
        (format!("rounds = 1e6\n{}", dispatch.repeat(11)), "limit of 10000000 dispatches in all"),
        (format!("rounds = 100001\n{dispatch}name = '{{round}}'"), "100000 dispatches that differ"),
        (format!("{rings}{dispatch}"), "100000 dispatches that differ"),
        (numbered(129, |i| format!("variables.v{i} = 1\n")) + dispatch, "limit of 128 variables"),
        (format!("{long}{dispatch}name = '{{LONG}}{{LONG}}'"), "limit of 64 KiB"),
        (format!("{long}print = [{}]\n{dispatch}", "'{LONG}',".repeat(9000)), "limit of 128 MiB"),
        (format!("{long}rounds = 1e5\n{dispatch}name = '{{LONG}}{{round}}'"), "limit of 128 MiB"),
        (format!("{long}{rings}{dispatch}name = '{{LONG}}'"), "limit of 128 MiB"),
        (format!("buffers.b = 'uninit:f32:1e12'\n{dispatch}"), "limit of 64 GiB"),
        (format!("print = ['b{}']\n{dispatch}", ".".repeat(500_000)), "there is no buffer"),
    ];
    for (text, words) in cases {
        tool.write("job.toml", text);
        refuses(&tool, "run job.toml", 2, words);
    }
}
