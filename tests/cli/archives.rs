//! Saving into an archive loses nothing that it held.

use std::io::{Cursor, Read, Write};

use serde_json::{Value, json};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::tool::Tool;

const SEVEN: &str = "shaders/nothing.comp --groups 1 --buffer x=list:u8:7";

fn zip_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.set_comment("results of May").unwrap();
    for (name, bytes) in entries {
        archive.start_file(name, SimpleFileOptions::default().large_file(true)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn replace_all(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..][..new.len()].copy_from_slice(new);
    }
}

fn safetensors_of(header: &Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

fn print(tool: &Tool, source: &str) -> Value {
    tool.outputs(&format!("{SEVEN} --buffer y={source} --print y"))["y"].clone()
}

/// Saving decompresses no entry, so one that only claims the size takes the same path.
#[test]
fn an_entry_above_4_gib_keeps_its_size() {
    const SIZE: u64 = 5 << 30;
    let tool = Tool::new();
    let mut old = zip_of(&[("big.npy", &[0; 54_321])]);
    replace_all(&mut old, &54_321u64.to_le_bytes(), &SIZE.to_le_bytes());
    tool.write("a.npz", &old);
    tool.outputs(&format!("{SEVEN} --save x=a.npz"));
    let [old, new] = [old, tool.read("a.npz")].map(|bytes| {
        let mut archive = ZipArchive::new(Cursor::new(bytes)).unwrap();
        archive.validate_header_consistency().unwrap();
        let (mut entry, mut stored) = (archive.by_index_raw(0).unwrap(), Vec::new());
        entry.read_to_end(&mut stored).unwrap();
        (entry.size(), entry.crc32(), stored)
    });
    assert_eq!(old.0, SIZE);
    assert_eq!(new, old);
}

#[test]
fn an_npz_keeps_its_comment_order_compression_and_other_files() {
    let tool = Tool::new();
    let grid = tool.read("data/grid.npy");
    tool.write("a.npz", zip_of(&[("x.npy", &grid), ("notes.txt", b"hello"), ("é/β.npy", &grid)]));
    tool.outputs(&format!("{SEVEN} --save x=a.npz:new --save x=a.npz"));
    let mut archive = ZipArchive::new(Cursor::new(tool.read("a.npz"))).unwrap();
    assert_eq!(archive.comment(), b"results of May");
    let names = Vec::from_iter(archive.file_names().flatten());
    assert_eq!(names, ["x.npy", "notes.txt", "é/β.npy", "new.npy"]);
    assert!(
        (0..4).all(|i| archive.by_index(i).unwrap().compression() == CompressionMethod::Deflated)
    );
    assert_eq!(std::io::read_to_string(archive.by_index(1).unwrap()).unwrap(), "hello");
    assert_eq!(print(&tool, "a.npz:x"), json!([7]));
    assert_eq!(print(&tool, "a.npz:é/β")[5], 2.5);
}

#[test]
fn an_archive_that_would_lose_something_is_left_as_it_is() {
    let tool = Tool::new();
    let model = tool.read("data/model.safetensors");
    let mut twice = zip_of(&[("a.npy", b"1"), ("b.npy", b"2")]);
    replace_all(&mut twice, b"b.npy", b"a.npy");
    let cases = [
        ("a.npz", "x", twice, "two entries of one name"),
        ("a.npz", "x", [b"#!/bin/sh\n", &zip_of(&[("a", b"1")])[..]].concat(), "other data before"),
        ("a.npz", "a", zip_of(&[("a", b"1")]), "would take its entry `a`"),
        ("a.npz", "x", b"some notes".to_vec(), "it is no `.npz` archive"),
        ("m.safetensors", "__metadata__", model.clone(), "reserves the key `__metadata__`"),
        ("m.safetensors", "x", [&model[..], b"end"].concat(), "3 bytes after its last tensor"),
    ];
    for (file, key, old, words) in cases {
        tool.write(file, &old);
        tool.refuses(&format!("{SEVEN} --save x={file}:{key}"), words);
        assert_eq!(tool.read(file), old);
    }
    tool.refuses(&format!("{SEVEN} --save x=new.safetensors:__metadata__"), "reserves the key");
    assert!(!tool.path("new.safetensors").exists());
}

#[test]
fn tensors_of_unknown_types_are_kept_and_pass_as_bytes() {
    let tool = Tool::new();
    let header = json!({
        "__metadata__": {"format": "pt"},
        "bias": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "fp8": {"dtype": "F8_E4M3", "shape": [2, 2], "data_offsets": [1, 5]},
        "fp4": {"dtype": "F4", "shape": [2, 2], "data_offsets": [5, 7]},
        "later": {"dtype": "Q3", "shape": [8], "data_offsets": [7, 10], "note": 1},
    });
    let data = [9, 1, 0, 0, 0, 2, 3, 4, 5, 6];
    tool.write("m.safetensors", safetensors_of(&header, &data));
    assert_eq!(print(&tool, "m.safetensors:bias"), json!([9]));

    let scale =
        "shaders/scale.comp -D T=uint --push factor=3 --threads 1 --bind x=m.safetensors:fp8";
    tool.refuses(scale, "the data has the type `F8_E4M3`");
    let saves =
        "--save x=m.safetensors:fp8 --buffer y=m.safetensors:fp4 --save y=m.safetensors:fp4";
    tool.outputs(&format!("{scale} --untyped x {saves}"));
    let new = tool.read("m.safetensors");
    let (text, data) = new[8..].split_at(new.len() - 8 - data.len());
    assert_eq!(data, [9, 4, 5, 6, 3, 0, 0, 0, 2, 3]);
    let mut right = header;
    for (key, offsets) in [("later", [1, 4]), ("fp8", [4, 8]), ("fp4", [8, 10])] {
        right[key]["data_offsets"] = json!(offsets);
    }
    assert_eq!(serde_json::from_slice::<Value>(text).unwrap(), right);
}

#[cfg(unix)]
#[test]
fn links_to_an_archive_stay_and_are_one_file() {
    let tool = Tool::new();
    std::os::unix::fs::symlink("real.npz", tool.path("link.npz")).unwrap();
    tool.outputs(&format!("{SEVEN} --save x=link.npz:a --save x=real.npz:b"));
    assert!(tool.path("link.npz").is_symlink());
    assert_eq!([print(&tool, "real.npz:a"), print(&tool, "real.npz:b")], [json!([7]), json!([7])]);
}

#[cfg(unix)]
#[test]
fn two_processes_can_add_to_one_archive() {
    use std::{
        io::{BufRead, BufReader},
        process::Stdio,
    };

    let tool = Tool::new();
    let line = format!("run {SEVEN} --buffer long=zeros:u8:1e5 --print long --save x=a.npz:first");
    let mut first = tool.command(&line).stdout(Stdio::piped()).spawn().unwrap();
    // It now has the new file staged, and stalls on a pipe that is too small for its output.
    first.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let line = format!("run {SEVEN} --save x=a.npz:second -v");
    let mut second = tool.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(second.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().starts_with("waiting for another process")));
    assert!(first.wait_with_output().unwrap().status.success());
    assert!(second.wait().unwrap().success());
    assert_eq!(
        [print(&tool, "a.npz:first"), print(&tool, "a.npz:second")],
        [json!([7]), json!([7])]
    );
}

#[test]
fn an_archives_list_is_read_once_for_all_its_arrays() {
    let tool = Tool::new();
    for file in ["a.npz", "a.safetensors"] {
        let saves = String::from_iter((0..50).map(|i| format!(" --save x={file}:{i}")));
        tool.outputs(&format!("{SEVEN}{saves}"));
        let reads = (0..50).map(|i| format!(" --buffer b{i}={file}:{i} --expect b{i}={file}:0"));
        let ended = tool.call(&format!("run {SEVEN} -vv{}", String::from_iter(reads)));
        ended.text(0);
        assert_eq!(ended.stderr.matches("reading the list of arrays").count(), 1);
    }
}
