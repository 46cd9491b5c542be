//! Running a compiler as a child process, within bounds.

use std::{
    io::{self, Read, Write},
    process::{Child, Command, Output, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

/// What a child may use.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub time: Duration,
    /// Held on Linux only.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub memory_bytes: u64,
    /// What it writes to a stream beyond this is dropped.
    pub output_bytes: u64,
}

/// Feeds `input` to the command, and collects what it writes. One that runs out of time is killed,
/// and the error is [`io::ErrorKind::TimedOut`].
pub(super) fn run(command: &mut Command, input: &str, bounds: Bounds) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    #[cfg(target_os = "linux")]
    limit_memory(&child, bounds.memory_bytes);
    let streams = converse(&mut child, input.to_owned(), bounds);
    if streams.is_err() {
        let _ = child.kill();
    }
    let (status, [stdout, stderr]) = (child.wait()?, streams?);
    Ok(Output { status, stdout, stderr })
}

/// The threads end with the pipes. Nothing joins them, since a child's own child can keep a pipe.
fn converse(child: &mut Child, input: String, bounds: Bounds) -> io::Result<[Vec<u8>; 2]> {
    let (began, stdin) = (Instant::now(), child.stdin.take());
    // If the child stops reading, its own log says why.
    thread::Builder::new().spawn(move || stdin.map(|mut pipe| pipe.write_all(input.as_bytes())))?;
    let stdout = collect(child.stdout.take(), bounds.output_bytes)?;
    let stderr = collect(child.stderr.take(), bounds.output_bytes)?;
    let [stdout, stderr] = [stdout, stderr].map(|stream| {
        let bytes = stream.recv_timeout(bounds.time.saturating_sub(began.elapsed()));
        bytes.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
    });
    Ok([stdout?, stderr?])
}

fn collect(
    pipe: Option<impl Read + Send + 'static>,
    most: u64,
) -> io::Result<Receiver<io::Result<Vec<u8>>>> {
    let (sender, receiver) = mpsc::channel();
    let read = move || {
        let (mut pipe, mut bytes) = (pipe.ok_or(io::ErrorKind::BrokenPipe)?, Vec::new());
        pipe.by_ref().take(most).read_to_end(&mut bytes)?;
        io::copy(&mut pipe, &mut io::sink())?;
        Ok(bytes)
    };
    thread::Builder::new().spawn(move || sender.send(read()))?;
    Ok(receiver)
}

/// The child is still waiting for its input. A lower limit stays, and so does any limit where the
/// system refuses.
#[cfg(target_os = "linux")]
fn limit_memory(child: &Child, bytes: u64) {
    use std::ptr::{null, null_mut};
    let (pid, mut limit) = (child.id().cast_signed(), libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    // SAFETY: each pointer is null or to a local. The id is the child's until it is waited for.
    unsafe {
        if libc::prlimit(pid, libc::RLIMIT_DATA, null(), &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.min(libc::rlim_t::try_from(bytes).unwrap_or(!0));
            libc::prlimit(pid, libc::RLIMIT_DATA, &raw const limit, null_mut());
        }
    }
}
