//! Running on the application's instance, device and queue.

use std::sync::{Arc, Mutex};

use ash::vk;
use vkrun::interop::{HostDevice, HostInstance, QueueLock};
use vkrun::{Context, ErrorKind, Feature, Shader};

use super::add_indices;
use super::host::{Enabling, adopt, with_host};
use crate::support::{
    self, assert_error,
    seam::{Gpu, Seam},
};

const WIDE: &str = "#version 450
    #extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
    layout(binding = 0) buffer Value { uint64_t value; };
    void main() { value <<= 40; }";

#[test]
fn the_least_device_computes_and_is_left_to_its_owner() {
    with_host(Enabling::TheLeast, |host| {
        let before = host.seam.live();
        let ctx = host.context()?;
        let values = ctx.upload(&[10u32, 20, 30])?;
        add_indices(&ctx, &values)?;
        ctx.capture(|ctx| add_indices(ctx, &values))?.0.replay()?;
        assert_eq!(values.to_vec()?, [10, 22, 34]);
        let large: Vec<u32> = (0..5 << 20).collect();
        assert!(ctx.upload(&large)?.to_vec()? == large);

        assert_eq!(ctx.adapter().raw_handles().device.handle(), host.device.handle());
        // SAFETY: it is never run.
        let wide = unsafe { ctx.kernel(&Shader::from_glsl(WIDE)?) };
        assert_error(wide, ErrorKind::Unsupported, &["shaderInt64"]);
        drop((ctx, values));
        assert_eq!(host.seam.live(), before);
        Ok(())
    });
}

#[test]
fn a_device_made_from_the_wishes_has_all_that_our_own_would() {
    with_host(Enabling::AllWishes, |host| {
        let wishes = &host.wishes;
        let adapter =
            adopt(host.lend().features(wishes.features()).extensions(wishes.extensions()))?;
        support::with_runtime_on(&Seam::new(), support::config(), |runtime| {
            let (ours, theirs) = (runtime.default_adapter()?, adapter.physical_device());
            let ours = ours.physical_device();
            assert_eq!(ours.features().find(|&feature| !theirs.has(feature)), None);
            assert_eq!(ours.limits().max_push_descriptors, theirs.limits().max_push_descriptors);
            Ok(())
        });
        let ctx = Context::with_adapter(&adapter)?;
        let values = ctx.upload(&[10u32, 20])?;
        add_indices(&ctx, &values)?;
        assert_eq!(values.to_vec()?, [10, 21]);
        if support::has_or_skip(ctx.physical_device(), Feature::ShaderInt64) {
            let value = ctx.upload(&[3u64])?;
            ctx.dispatch(&support::kernel(&ctx, WIDE)).bind("value", &value).groups(1).run()?;
            assert_eq!(value.to_vec()?, [3 << 40]);
        }
        Ok(())
    });
}

/// A queue's lock that counts the calls of one function which are made under it.
struct Watch {
    seam: Seam,
    function: &'static str,
    calls: Mutex<usize>,
}

impl Watch {
    fn new(seam: &Seam, function: &'static str) -> Arc<Self> {
        Arc::new(Self { seam: seam.clone(), function, calls: Mutex::new(0) })
    }

    #[track_caller]
    fn assert_saw_all(&self, at_least: usize) {
        let calls = *self.calls.lock().unwrap();
        assert!(calls >= at_least, "{calls}");
        assert_eq!(calls, self.seam.count(self.function));
    }
}

impl QueueLock for Watch {
    fn with_lock(&self, use_queue: &mut dyn FnMut()) {
        let (mut calls, before) = (self.calls.lock().unwrap(), self.seam.count(self.function));
        use_queue();
        *calls += self.seam.count(self.function) - before;
    }
}

#[test]
fn a_lost_queue_is_asked_for_its_checkpoints_under_the_hosts_lock() {
    with_host(Enabling::TheLeast, |host| {
        let checkpoints = ash::nv::device_diagnostic_checkpoints::NAME;
        let seam = host.seam.clone().gpu(Gpu::real().add_extension(checkpoints));
        let watch = Watch::new(&seam, "vkGetQueueCheckpointDataNV");
        let lent = host.lend().features([Feature::TimelineSemaphore]).queue_lock(watch.clone());
        let ctx = Context::with_adapter(&adopt(lent.extensions([checkpoints.to_str().unwrap()]))?)?;
        ctx.zeros::<u32>(2)?;
        seam.fail("vkQueueSubmit", 0, vk::Result::ERROR_DEVICE_LOST);
        assert_error(ctx.flush(), ErrorKind::DeviceLost, &[]);
        watch.assert_saw_all(1);
        Ok(())
    });
}

#[test]
fn every_submission_is_made_under_the_hosts_lock() {
    with_host(Enabling::TheLeast, |host| {
        let watch = Watch::new(&host.seam, "vkQueueSubmit");
        let adapter =
            adopt(host.lend().features([Feature::TimelineSemaphore]).queue_lock(watch.clone()))?;
        let work = || {
            let ctx = Context::with_adapter(&adapter)?;
            let values = ctx.zeros(2)?;
            (0..20).try_for_each(|_| add_indices(&ctx, &values).and_then(|()| ctx.flush()))?;
            values.to_vec()
        };
        let results = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(work)).map(|thread| thread.join().unwrap())
        });
        results.into_iter().for_each(|values| assert_eq!(values.unwrap(), [0, 20]));
        drop(adapter);
        watch.assert_saw_all(60);
        assert_eq!(host.seam.count("vkDeviceWaitIdle"), 0, "it would use the host's other queues");
        Ok(())
    });
}

#[test]
fn the_owner_is_kept_until_the_last_handle_goes() {
    with_host(Enabling::TheLeast, |host| {
        let owner = Arc::new(());
        let lent = host.lend().features([Feature::TimelineSemaphore]).keep_alive(owner.clone());
        let buffer = Context::with_adapter(&adopt(lent)?)?.zeros::<u8>(1)?;
        assert_eq!(Arc::strong_count(&owner), 2);
        drop(buffer);
        assert_eq!(Arc::strong_count(&owner), 1);
        Ok(())
    });
}

#[test]
fn a_host_that_falls_short_is_told_what_is_missing() {
    with_host(Enabling::TheLeast, |host| {
        assert_error(adopt(host.lend()), ErrorKind::Unsupported, &["timelineSemaphore"]);
        let unknown = host.lend().extensions(["VK_EXT_unknown"]);
        assert_error(adopt(unknown), ErrorKind::InvalidArgument, &["VK_EXT_unknown"]);
        let orphan = host.lend().features([Feature::Maintenance4]);
        assert_error(adopt(orphan), ErrorKind::InvalidArgument, &["maintenance4", "extension"]);

        let lend = |version, family| {
            let instance = HostInstance::new(&host.entry, &host.instance, version);
            adopt(HostDevice::new(&instance, host.physical, &host.device, family, host.queue))
        };
        assert_error(lend(vk::API_VERSION_1_1, 0), ErrorKind::Unsupported, &["1.1", "1.2"]);
        assert_error(lend(vk::API_VERSION_1_2, 99), ErrorKind::InvalidArgument, &["family 99"]);
        Ok(())
    });
}
