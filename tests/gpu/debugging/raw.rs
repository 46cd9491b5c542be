//! Raw Vulkan commands in a context.

use vkrun::{ErrorKind, ash::vk};

use super::{X, kernel};
use crate::support::{assert_error, with_context};

#[test]
fn raw_commands_run_in_order_with_dispatches_and_keep_their_buffers_alive() {
    with_context(|ctx| {
        let add = kernel(ctx, "add.comp", X, "x[i] += 1.0;")?;
        let (x, y) = (ctx.upload(&[1.0f32; 8])?, ctx.zeros::<f32>(8)?);
        ctx.dispatch(&add).bind("x", &x).groups(1).run()?;
        let tail = y.slice(4..)?;
        let (from, to) = (x.raw_range()?, tail.raw_range()?);
        let region =
            vk::BufferCopy { src_offset: from.offset, dst_offset: to.offset, size: to.range };
        // SAFETY: the copy is valid, and both ends are declared.
        unsafe {
            ctx.raw_commands().reads(&x).writes(&tail).record(|device, commands| {
                device.cmd_copy_buffer(commands, from.buffer, to.buffer, &[region]);
            })?;
        }
        drop(x);
        ctx.adapter().trim();
        ctx.dispatch(&add).bind("x", &y).groups(1).run()?;
        assert_eq!(y.to_vec()?, [1.0, 1.0, 1.0, 1.0, 3.0, 3.0, 3.0, 3.0]);
        Ok(())
    });
}

#[test]
fn raw_commands_are_refused_where_a_dispatch_would_be_and_in_a_capture() {
    with_context(|ctx| {
        let mut x = ctx.zeros::<f32>(8)?;
        x.freeze()?;
        // SAFETY: they record nothing.
        unsafe {
            let frozen = ctx.raw_commands().writes(&x).record(|_, _| panic!("it ran"));
            assert_error(frozen, ErrorKind::InvalidArgument, &["frozen"]);
            let captured = ctx.capture(|ctx| ctx.raw_commands().record(|_, _| panic!("it ran")));
            assert_error(captured, ErrorKind::InvalidArgument, &["capture"]);
        }
        Ok(())
    });
}
