//! Closed pipes, full disks, unusable caches and Ctrl-C end cleanly, and damage no file.

#![cfg(target_os = "linux")]

use std::{
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{PermissionsExt, symlink},
    process::{Command, Stdio},
};

use crate::tool::{self, Ended, Tool};

const DOUBLE: &str = "run shaders/scale.comp --push factor=2 --threads 4 --print x";

fn names_in(tool: &Tool, folder: &str) -> Vec<String> {
    let entries = tool.path(folder).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_closed_pipe_changes_neither_the_status_nor_the_files() {
    let tool = Tool::new();
    let into_closed_pipe = |line: &str| {
        let (_, writer) = io::pipe().unwrap();
        tool.command(line)
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status()
            .unwrap()
            .code()
    };
    let line = format!("{DOUBLE} --bind x=list:f32:1 --save x=raw:f32:x.bin -v");
    assert_eq!(into_closed_pipe(&line), Some(0));
    assert_eq!(tool.read("x.bin"), 2f32.to_le_bytes());
    assert_eq!(into_closed_pipe(&format!("{line} --json --expect x=list:f32:3")), Some(1));
    for line in ["info", "inspect shaders/scale.comp", "completions bash", "--help"] {
        assert_eq!(into_closed_pipe(line), Some(0), "{line}");
    }
}

#[test]
fn a_full_standard_output_is_an_error_and_nothing_is_saved() {
    let tool = Tool::new();
    let mut command = tool.command(&format!("{DOUBLE} --bind x=list:f32:1 --save x=x.npy"));
    let full = File::options().write(true).open("/dev/full").unwrap();
    Ended::of(command.stdout(full)).says(2, "cannot write to standard output");
    assert!(!tool.path("x.npy").exists());
}

/// A limit on the size of files makes writes fail midway, as a full disk does. Some drivers keep
/// their memory in files, so it is set only once the tool is saving, and stalled on a named pipe.
#[test]
fn a_disk_that_fills_during_a_save_leaves_the_old_file() {
    let tool = Tool::new();
    Ended::of(tool.command_of("mkfifo").arg("gate")).text(0);
    for extension in ["npy", "npz", "safetensors", "png"] {
        let path = format!("{extension}/x.{extension}");
        let line = "run shaders/nothing.comp --groups 1 --buffer x=random:u8:500x500";
        fs::create_dir(tool.path(extension)).unwrap();
        tool.call(&format!("{line} --seed 1 --save x={path}")).text(0);
        let old = tool.read(&path);

        let script =
            format!(r#"trap '' XFSZ; exec "$0" {line} --save x=raw:u8:gate --save x={path}"#);
        let mut shell = tool.command_of("sh");
        let child = shell
            .args(["-c", &script])
            .arg(tool::program())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut gate = File::open(tool.path("gate")).unwrap();
        let limit = [format!("--pid={}", child.id()), "--fsize=100000".to_owned()];
        Ended::of(Command::new("prlimit").args(limit)).text(0);
        assert_eq!(io::copy(&mut gate, &mut io::sink()).unwrap(), 250_000);

        let ended = Ended::from(child.wait_with_output().unwrap());
        ended.says(2, &format!("cannot write `{path}`"));
        assert_eq!(ended.stderr.lines().count(), 1, "{}", ended.stderr);
        assert_eq!(tool.read(&path), old);
        assert_eq!(names_in(&tool, extension), [format!("x.{extension}")]);
    }
}

#[test]
fn a_saved_file_keeps_its_permissions_and_its_link() {
    let tool = Tool::new();
    tool.write("real.bin", "old");
    fs::set_permissions(tool.path("real.bin"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.bin", tool.path("link.bin")).unwrap();
    tool.call(&format!("{DOUBLE} --bind x=list:f32:1 --save x=raw:f32:link.bin")).text(0);
    assert_eq!(tool.read("real.bin"), 2f32.to_le_bytes());
    assert_eq!(tool.path("real.bin").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_write_protected_file_is_not_replaced() {
    let tool = Tool::new();
    tool.write("x.npy", "old");
    fs::set_permissions(tool.path("x.npy"), Permissions::from_mode(0o444)).unwrap();
    tool.call(&format!("{DOUBLE} --bind x=list:f32:1 --save x=x.npy")).says(2, "write-protected");
    assert_eq!(tool.read("x.npy"), b"old");
}

#[test]
fn the_cache_is_used_where_it_can_be_and_never_needed() {
    let tool = Tool::new();
    let run = |variable: &str, folder: &str| {
        let mut command = tool.command(&format!("{DOUBLE} --bind x=list:f32:1"));
        let ended =
            Ended::of(command.env_remove("VKRUN_CACHE_DIR").env(variable, tool.path(folder)));
        assert_eq!(ended.text(0), "x = [2.0]\n");
    };
    run("XDG_CACHE_HOME", "user");
    assert!(!names_in(&tool, "user/vkrun").is_empty());
    run("VKRUN_CACHE_DIR", "chosen");
    assert!(!names_in(&tool, "chosen").is_empty());

    fs::create_dir(tool.path("read-only")).unwrap();
    fs::set_permissions(tool.path("read-only"), Permissions::from_mode(0o555)).unwrap();
    run("VKRUN_CACHE_DIR", "read-only");
    // Permissions don't stop root, but a file in the way does.
    run("VKRUN_CACHE_DIR", "data/grid.npy/cache");
}

#[test]
fn ctrl_c_removes_unfinished_files_and_keeps_the_old_ones() {
    let tool = Tool::new();
    tool.write("out/x.npy", "old");
    let mut command = tool.command(&format!("{DOUBLE} --bind x=zeros:f32:1e6 --save x=out/x.npy"));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    // It now has the new file staged, and stalls on a pipe that is too small for its output.
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(names_in(&tool, "out").len(), 2);

    let interrupt = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(names_in(&tool, "out"), ["x.npy"]);
    assert_eq!(tool.read("out/x.npy"), b"old");
}

#[cfg(not(feature = "shaderc"))]
#[test]
fn a_compiler_that_ctrl_c_ends_is_no_failed_variant() {
    let tool = Tool::with_empty_cache();
    // It ends once the tool has said that it saw the signal.
    let compiler = "#!/bin/sh\n[ $1 = --version ] && exit
        grep -q interrupted log || kill -INT $PPID
        until grep -q interrupted log || ! kill -0 $PPID; do sleep 0.01; done; exit 130";
    tool.write("glslc.sh", compiler);
    // A file that this process wrote may still be open in another test's child, and so not run.
    Ended::of(tool.command_of("install").args(["-D", "glslc.sh", "bin/glslc"])).text(0);
    let path = format!("{}:{}", tool.path("bin").display(), std::env::var("PATH").unwrap());
    for command in ["bench", "compare shaders/nothing.comp"] {
        let mut command =
            tool.command(&format!("{command} shaders/nothing.comp --groups 1 --json"));
        command.env("PATH", &path).stderr(File::create(tool.path("log")).unwrap());
        assert_eq!(Ended::of(&mut command).json(130)["results"], serde_json::json!([]));
    }
}
