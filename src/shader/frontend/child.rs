//! Running a compiler as a child process, within limits.

use std::{
    io::{self, Read, Write},
    process::{Child, Command, Output, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use crate::spirv::binary;

/// A few lines of macros can keep a compiler busy for ever.
pub(super) const LIMITS: ChildLimits = ChildLimits {
    time: Duration::from_secs(120),
    memory_bytes: 4 << 30,
    output_bytes: binary::MAX_BYTES as u64 + 1,
};

/// What a child may use.
#[derive(Clone, Copy)]
pub(super) struct ChildLimits {
    pub time: Duration,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "it is held on Linux only"))]
    pub memory_bytes: u64,
    /// What it writes to a stream beyond this is dropped.
    pub output_bytes: u64,
}

/// Feeds `input` to the command, and collects what it writes. One that runs out of time is killed,
/// and the error is [`io::ErrorKind::TimedOut`].
pub(super) fn run(command: &mut Command, input: &str, limits: ChildLimits) -> io::Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    #[cfg(target_os = "linux")]
    limit_memory(&child, limits.memory_bytes);
    let streams = exchange_streams(&mut child, input.to_owned(), limits);
    if streams.is_err() {
        let _ = child.kill();
    }
    let (status, [stdout, stderr]) = (child.wait()?, streams?);
    Ok(Output { status, stdout, stderr })
}

/// The threads end when the pipes close. They are not joined, because a grandchild process can keep
/// a pipe open.
fn exchange_streams(
    child: &mut Child,
    input: String,
    limits: ChildLimits,
) -> io::Result<[Vec<u8>; 2]> {
    let (began, stdin) = (Instant::now(), child.stdin.take());
    // If the child stops reading, its own log says why.
    thread::Builder::new().spawn(move || stdin.map(|mut pipe| pipe.write_all(input.as_bytes())))?;
    let stdout = collect(child.stdout.take(), limits.output_bytes)?;
    let stderr = collect(child.stderr.take(), limits.output_bytes)?;
    let [stdout, stderr] = [stdout, stderr].map(|stream| {
        let bytes = stream.recv_timeout(limits.time.saturating_sub(began.elapsed()));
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

/// Limits the child's memory while it is still waiting for its input. An existing lower limit is
/// kept, and so is any existing limit if the system refuses the change.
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
