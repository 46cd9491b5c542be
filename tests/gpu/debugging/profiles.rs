//! The profiler, and labelled regions.

use vkrun::{Context, ErrorKind, SpanKind};

use super::{X, kernel};
use crate::support::{
    assert_error,
    seam::{Gpu, Seam},
    with_context, with_context_on,
};

#[test]
fn each_command_has_a_span_in_order_and_inside_its_region() {
    with_context(|ctx| {
        let (add, double) = (
            kernel(ctx, "add.comp", X, "x[i] += 1.0;")?,
            kernel(ctx, "double.comp", X, "x[i] *= 2.0;")?,
        );
        let x = ctx.zeros::<f32>(8)?;
        let block = |ctx: &Context| {
            let _region = ctx.region("block");
            ctx.dispatch(&add).bind("x", &x).groups(1).run()?;
            ctx.dispatch(&double).bind("x", &x).groups(1).run()
        };
        let (graph, ()) = ctx.capture(block)?;
        block(ctx)?;

        ctx.start_profile()?;
        x.fill(1.0)?;
        block(ctx)?;
        graph.replay()?;
        assert_eq!(x.to_vec()?, [10.0; 8]);
        let profile = ctx.finish_profile()?;

        let (host, device): (Vec<_>, Vec<_>) =
            profile.spans().iter().partition(|span| span.kind == SpanKind::Host);
        let names: Vec<&str> = device.iter().map(|span| &*span.name).collect();
        assert_eq!(names, ["fill", "block", "add", "double", "block", "add", "double"]);
        let end = |index: usize| device[index].start + device[index].duration;
        assert!(end(2) <= device[3].start);
        assert_eq!((device[1].start, end(1)), (device[2].start, end(3)));
        assert_eq!(device[2].caller.unwrap().file(), file!());
        assert!(host.iter().any(|span| span.name == "read"));
        assert!(profile.kernels().iter().map(|kernel| kernel.count).eq([2, 2]));
        Ok(())
    });
}

#[test]
fn times_follow_the_devices_clock() {
    let seam = Seam::new().gpu(Gpu::real().timestamps(50.0, 36));
    with_context_on(&seam, |ctx| {
        let x = ctx.zeros::<f32>(8)?;
        // The origin, the start and the end, with a wrap between the last two.
        let mut ticks = [(1 << 36) - 30, (1 << 36) - 10, 90].into_iter();
        seam.rewrite_timestamps(move |_| ticks.next().unwrap());
        ctx.start_profile()?;
        x.fill(1.0)?;
        let profile = ctx.finish_profile()?;
        let fill = profile.spans().iter().find(|span| span.kind == SpanKind::Transfer).unwrap();
        assert_eq!((fill.start.as_nanos(), fill.duration.as_nanos()), (1000, 5000));
        Ok(())
    });
}

#[test]
fn a_profile_is_started_once_and_needs_timestamps() {
    with_context(|ctx| {
        assert_error(ctx.finish_profile(), ErrorKind::InvalidArgument, &["start_profile"]);
        ctx.start_profile()?;
        assert_error(ctx.start_profile(), ErrorKind::InvalidArgument, &["already"]);
        Ok(())
    });
    with_context_on(&Seam::new().gpu(Gpu::real().timestamps(1.0, 0)), |ctx| {
        assert_error(ctx.start_profile(), ErrorKind::Unsupported, &["timestampValidBits"]);
        Ok(())
    });
}

#[test]
fn each_command_buffer_ends_the_labels_that_it_begins() {
    let seam = Seam::profile();
    with_context_on(&seam, |ctx| {
        let labels = || {
            (seam.count("vkCmdBeginDebugUtilsLabelEXT"), seam.count("vkCmdEndDebugUtilsLabelEXT"))
        };
        let x = ctx.zeros::<u32>(8)?;
        let (outer, inner) = (ctx.region("outer"), ctx.region("inner"));
        x.fill(1)?;
        x.fill(2)?;
        assert_eq!(labels(), (2, 0));
        ctx.flush()?;
        assert_eq!(labels(), (2, 2));
        drop(outer);
        x.fill(3)?;
        assert_eq!(labels(), (3, 2));
        drop(inner);
        assert_eq!(labels(), (3, 3));

        ctx.capture(|ctx| {
            let _region = ctx.region("captured");
            x.fill(4)
        })?;
        assert_eq!(labels(), (4, 4));
        Ok(())
    });
}
