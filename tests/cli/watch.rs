//! `--watch`.

use std::{
    io::{self, BufRead, BufReader},
    process::Child,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use crate::tool::{BRIEFLY, Tool};

struct Watcher {
    child: Child,
    lines: Receiver<String>,
}

impl Watcher {
    fn start(tool: &Tool, line: &str) -> Self {
        let (reader, writer) = io::pipe().unwrap();
        let child = tool.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).spawn();
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(reader).lines().try_for_each(|it| sender.send(it.unwrap()))
        });
        Self { child: child.unwrap(), lines }
    }

    /// What it prints until it waits again.
    #[track_caller]
    fn next_run(&self) -> String {
        let mut text = String::new();
        while !text.contains("watching for changes") {
            let line = self.lines.recv_timeout(Duration::from_secs(120));
            text += &(line.unwrap_or_else(|_| panic!("it has stopped after: {text}")) + "\n");
        }
        text
    }

    #[track_caller]
    fn expect(&self, words: &str) {
        let text = self.next_run();
        assert!(text.contains(words), "`{words}` is not in: {text}");
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

const SHADER: &str = "#version 450
#include \"k.glsl\"
layout(binding = 0) buffer B { int x[]; };
void main() { x[0] += K; }";

const JOB: &str = "print = ['x']\n[[dispatch]]\nshader = 'a.comp'\ngroups = 1\nbind.x = 'x.txt'\n";

#[test]
fn a_change_to_any_file_runs_the_job_again_even_after_an_error() {
    let tool = Tool::new();
    [("a.comp", SHADER), ("job.toml", JOB), ("x.txt", "1")]
        .into_iter()
        .for_each(|(name, text)| tool.write(name, text));
    let watcher = Watcher::start(&tool, "run job.toml --watch --save x=out.txt");
    watcher.expect("a.comp:2: error");
    let changes = [
        ("k.glsl", "#define K 10", "x = [11]"),
        ("k.glsl", "#define K 200", "x = [201]"),
        ("x.txt", "33", "x = [233]"),
        ("a.comp", &SHADER.replace("+=", "*= -"), "x = [-6600]"),
        ("job.toml", "oops", "job.toml:1"),
        ("job.toml", &format!("{JOB}repeat = 2"), "x = [1320000]"),
    ];
    for (name, text, words) in changes {
        tool.write(name, text);
        watcher.expect(words);
    }
}

#[test]
fn a_benchmark_says_how_its_time_has_moved() {
    let tool = Tool::new();
    [("a.comp", SHADER), ("k.glsl", "#define K 1")]
        .into_iter()
        .for_each(|(name, text)| tool.write(name, text));
    let watcher = Watcher::start(
        &tool,
        &format!("bench a.comp --watch --sweep N=1,2 --bind x=iota:i32:{{N}} --groups 1 {BRIEFLY}"),
    );
    assert!(!watcher.next_run().contains("× the time"));
    tool.write("k.glsl", "#define K 22");
    watcher.expect("a N=2: from ");
}
