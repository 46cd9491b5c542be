//! Catching crashes, and executing the process's command line again.

use std::{
    collections::BTreeSet,
    ffi::{CString, OsString, c_char, c_int, c_void},
    fs::{self, File},
    mem,
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::ffi::OsStringExt,
    },
    process, ptr,
    sync::{
        Once, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

use crate::{env, interrupt};

const CRASHES: [(c_int, &str); 6] = [
    (libc::SIGSEGV, "SIGSEGV (a segmentation fault)"),
    (libc::SIGBUS, "SIGBUS (a bus error)"),
    (libc::SIGILL, "SIGILL (an illegal instruction)"),
    (libc::SIGFPE, "SIGFPE (an arithmetic fault)"),
    (libc::SIGTRAP, "SIGTRAP (a trap)"),
    (libc::SIGABRT, "SIGABRT (an abort)"),
];

/// The cause of a restart that a call of `exit` brought about. No signal has this number.
const EXIT: u8 = 0;

/// Enough for a signal's frame with the widest vector registers, and for the handler.
const SIGNAL_STACK_BYTES: usize = 64 << 10;

/// The arguments of `execve`. They are made beforehand, since a signal handler cannot allocate.
struct ExecArguments {
    program: CString,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    journal: RawFd,
}

// SAFETY: its pointers are to strings that are never changed or freed.
unsafe impl Send for ExecArguments {}
// SAFETY: as for `Send`.
unsafe impl Sync for ExecArguments {}

static COMMAND: OnceLock<Option<ExecArguments>> = OnceLock::new();

static IS_GUARDED: AtomicBool = AtomicBool::new(false);

impl ExecArguments {
    fn new(journal: RawFd) -> Option<Self> {
        let c_string = |text: OsString| CString::new(text.into_vec()).ok();
        let list = |texts: Vec<OsString>| {
            let pointers =
                texts.into_iter().filter_map(c_string).map(|text| text.into_raw().cast_const());
            pointers.chain([ptr::null()]).collect()
        };
        Some(Self {
            program: c_string(std::env::current_exe().ok()?.into())?,
            arguments: list(std::env::args_os().collect()),
            environment: list(env::all_with_journal(&format!("{}:{journal}", process::id()))),
            journal,
        })
    }
}

pub fn new_journal() -> Option<File> {
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"vkrun-journal".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })
}

/// Call it only once.
pub fn inherited_journal() -> Option<File> {
    // Children inherit the variable too, and have other ids.
    let fd = env::journal()?.strip_prefix(&format!("{}:", process::id()))?.parse().ok()?;
    // SAFETY: this only sets a flag, and fails if the descriptor is not open.
    let is_open = unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } == 0;
    // SAFETY: this process left the descriptor open for this purpose before it restarted.
    is_open.then(|| unsafe { File::from_raw_fd(fd) })
}

/// Brings back the earlier handlers when it is dropped.
pub struct Guard([(c_int, libc::sigaction); CRASHES.len()]);

impl Drop for Guard {
    fn drop(&mut self) {
        IS_GUARDED.store(false, SeqCst);
        for (signal, earlier) in &self.0 {
            // SAFETY: the action is the one that the signal had before.
            unsafe { libc::sigaction(*signal, earlier, ptr::null_mut()) };
        }
    }
}

/// `journal` stays open for as long as the process lives.
pub fn restart_on_crash(journal: &File) -> Option<Guard> {
    COMMAND.get_or_init(|| ExecArguments::new(journal.as_raw_fd())).as_ref()?;
    static AT_EXIT: Once = Once::new();
    // SAFETY: the handler is a plain function that does not unwind.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(on_exit) });
    IS_GUARDED.store(true, SeqCst);
    Some(Guard(CRASHES.map(|(signal, _)| (signal, set_handler(signal, on_crash)))))
}

/// Gives the action that the signal had.
fn set_handler(
    signal: c_int,
    handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void),
) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that `SA_SIGINFO` needs.
    unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigaction(signal, &action, &mut earlier);
        earlier
    }
}

extern "C" fn on_crash(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    restart(signal as u8);
    take_default_action(signal);
}

/// SwiftShader's compiler calls `exit` on a shader that it cannot handle.
extern "C" fn on_exit() {
    if IS_GUARDED.load(SeqCst) {
        restart(EXIT);
    }
}

fn take_default_action(signal: c_int) {
    // SAFETY: a signal handler may call both.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Returns only if the process cannot restart. A signal handler may call it.
pub fn restart(cause: u8) {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    let Some(Some(command)) = COMMAND.get() else { return };
    // A shader usually crashes on several threads at once. The first thread restarts the process,
    // which ends the others.
    if HAS_BEGUN.swap(true, SeqCst) {
        loop {
            // SAFETY: it takes no arguments, and only waits.
            unsafe { libc::pause() };
        }
    }
    let header = [cause, interrupt::is_requested().into()];
    // SAFETY: these are plain system calls. The strings and lists end as C expects, and live for
    // ever.
    unsafe {
        if libc::pwrite(command.journal, header.as_ptr().cast(), header.len(), 0) < 0 {
            return;
        }
        libc::fcntl(command.journal, libc::F_SETFD, 0);
        // The new program would inherit the signals that a driver's thread has blocked.
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        let ExecArguments { program, arguments, environment, .. } = command;
        libc::execve(program.as_ptr(), arguments.as_ptr(), environment.as_ptr());
    }
}

/// Lets every thread that exists now run the handler for a crash.
///
/// Mesa's threads block most signals, and a blocked crash ends the process at once. They also have
/// no second stack, which a handler needs once a shader's local array has overflowed the first.
/// Only a thread itself can change either, so each is sent `SIGSYS`, which Mesa leaves open.
pub fn prepare_threads() {
    static PREPARED: Mutex<BTreeSet<c_int>> = Mutex::new(BTreeSet::new());
    // A debugger would stop at each of these signals, and catches crashes itself.
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if !status.contains("TracerPid:\t0\n") {
        return;
    }
    set_handler(libc::SIGSYS, prepare_this_thread);
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    for thread in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        if PREPARED.lock().insert(thread) {
            // SAFETY: the signal goes to a thread of this process, and has a handler.
            unsafe { libc::syscall(libc::SYS_tgkill, process::id(), thread, libc::SIGSYS) };
        }
    }
}

/// When a handler returns, the kernel gives the thread the mask and the stack that its context has.
extern "C" fn prepare_this_thread(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` and the start of a `ucontext_t`, of which only
    // the stack and the mask's first word are used. The new memory is never unmapped.
    unsafe {
        if (*info).si_code != libc::SI_TKILL {
            return take_default_action(signal);
        }
        let context = context.cast::<libc::ucontext_t>();
        for (crash, _) in CRASHES {
            libc::sigdelset(&raw mut (*context).uc_sigmask, crash);
        }
        if (*context).uc_stack.ss_size == 0 {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let ss_sp = libc::mmap(ptr::null_mut(), SIGNAL_STACK_BYTES, access, flags, -1, 0);
            if ss_sp != libc::MAP_FAILED {
                (*context).uc_stack =
                    libc::stack_t { ss_sp, ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
            }
        }
    }
}

/// It completes "crashed with …".
pub fn cause_name(cause: u8) -> &'static str {
    let signal = CRASHES.iter().find(|crash| crash.0 == c_int::from(cause));
    signal.map_or("a call of `exit` in the driver", |crash| crash.1)
}

#[cfg(test)]
mod tests {
    use std::{sync::Barrier, thread};

    use super::*;

    #[test]
    fn a_thread_like_mesas_gains_a_signal_stack_and_takes_crashes() {
        let barrier = Barrier::new(2);
        // SAFETY: these calls change and read only the new thread's own mask and signal stack.
        let driver = || unsafe {
            let (mut mask, mut stack): (libc::sigset_t, libc::stack_t) = mem::zeroed();
            libc::sigfillset(&mut mask);
            libc::sigdelset(&mut mask, libc::SIGSYS);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            stack.ss_flags = libc::SS_DISABLE;
            libc::sigaltstack(&stack, ptr::null_mut());
            barrier.wait();
            barrier.wait();
            // The signal has been sent, and is handled no later than when a system call returns.
            thread::yield_now();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            libc::sigaltstack(ptr::null(), &mut stack);
            ([libc::SIGBUS, libc::SIGINT].map(|it| libc::sigismember(&mask, it)), stack.ss_size)
        };
        thread::scope(|scope| {
            let driver = scope.spawn(driver);
            barrier.wait();
            prepare_threads();
            barrier.wait();
            assert_eq!(driver.join().unwrap(), ([0, 1], SIGNAL_STACK_BYTES));
        });
    }
}
