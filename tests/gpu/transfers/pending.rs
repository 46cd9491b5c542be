//! Read-backs that are polled or awaited.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, mpsc},
    task::{self, Poll, Wake},
    thread,
};

use vkrun::{Context, Readback, Result};

use super::{machines, two_cards};
use crate::support::{
    config, context, process::PATIENCE, seam::Seam, with_context_on, with_runtime_on,
};

struct Calling<F>(F);

impl<F: Fn()> Wake for Calling<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn poll(
    read: &mut Readback<u32>,
    wake: impl Fn() + Send + Sync + 'static,
) -> Poll<Result<Vec<u32>>> {
    Pin::new(read).poll(&mut task::Context::from_waker(&Arc::new(Calling(wake)).into()))
}

#[test]
fn a_pending_read_is_a_snapshot_that_can_be_polled_or_awaited() {
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            let x = ctx.upload(&[1u32, 2])?;
            let stall = seam.stall();
            let (polled, mut awaited) = (x.read_async()?, x.read_async()?);
            x.fill(0)?;
            assert!(!polled.is_ready());

            let (sender, woken) = mpsc::channel();
            assert!(poll(&mut awaited, move || sender.send(()).unwrap()).is_pending());
            drop(stall);
            woken.recv_timeout(PATIENCE).unwrap();
            assert!(
                matches!(poll(&mut awaited, || ()), Poll::Ready(Ok(values)) if values == [1, 2])
            );
            assert!(polled.is_ready());
            assert_eq!(polled.wait()?, [1, 2]);
            Ok(())
        });
    }
}

#[test]
fn a_waker_that_panics_does_not_stop_other_wakers() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let (x, (sender, woken)) = (ctx.upload(&[7u32])?, mpsc::channel());
        let stall = seam.stall();
        let [mut first, mut second] = [x.read_async()?, x.read_async()?];
        assert!(poll(&mut first, || std::panic::resume_unwind(Box::new(()))).is_pending());
        assert!(poll(&mut second, move || sender.send(()).unwrap()).is_pending());
        drop(stall);
        woken.recv_timeout(PATIENCE).unwrap();
        Ok(())
    });
}

/// Runs `work` while one of the context's wakers is stuck, as on an executor's lock.
fn beside_a_stuck_waker(
    seam: &Seam,
    ctx: Context,
    work: impl FnOnce(Context) -> Result<()> + Send,
) -> Result<()> {
    let ((sender, woken), executor) = (mpsc::channel(), Arc::new(Mutex::new(())));
    let (x, lock) = (ctx.upload(&[7u32])?, executor.clone());
    let (busy, stall) = (executor.lock().unwrap(), seam.stall());
    let mut read = x.read_async()?;
    let wake = move || {
        sender.send(()).unwrap();
        drop(lock.lock());
    };
    assert!(poll(&mut read, wake).is_pending());
    drop(stall);
    woken.recv_timeout(PATIENCE).unwrap();
    drop((read, x));
    thread::scope(|scope| {
        let (sender, done) = mpsc::channel();
        scope.spawn(move || sender.send(work(ctx)));
        let outcome = done.recv_timeout(PATIENCE);
        drop(busy);
        outcome.expect("the work waits for the waker")
    })
}

#[test]
fn a_stuck_waker_does_not_hold_up_dropping_its_context() {
    let seam = Seam::profile();
    with_runtime_on(&seam, config(), |runtime| {
        beside_a_stuck_waker(&seam, context(runtime)?, |ctx| ctx.wait())
    });
}

#[test]
fn a_stuck_waker_does_not_hold_up_a_copy_to_another_adapter() {
    let seam = two_cards();
    with_runtime_on(&seam, config(), |runtime| {
        let there = Context::with_adapter(&runtime.create_adapter("1")?)?.zeros::<u32>(2)?;
        beside_a_stuck_waker(&seam, context(runtime)?, |ctx| {
            there.copy_from(&ctx.upload(&[3, 4])?)?;
            assert_eq!(there.to_vec()?, [3, 4]);
            Ok(())
        })
    });
}

#[test]
fn no_number_of_pending_reads_blocks_a_read_or_the_work_between_them() {
    for seam in machines() {
        with_context_on(&seam, |ctx| {
            let (x, elsewhere) = (ctx.zeros::<u32>(1)?, ctx.zeros::<u32>(1)?);
            // A call that blocks during a stall is a breach.
            let stall = seam.stall();
            let mut reads = Vec::new();
            for i in 0..60 {
                x.fill(i)?;
                if i % 2 == 0 {
                    ctx.flush()?;
                    elsewhere.fill(i)?;
                }
                reads.push(x.read_async()?);
            }
            drop(stall);
            for (i, read) in (0..).zip(reads) {
                assert_eq!(read.wait()?, [i]);
            }
            Ok(())
        });
    }
}
