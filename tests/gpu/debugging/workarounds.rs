//! What vkrun does about the faults of the layer and the loader.

use vkrun::{Context, MessageKind, Runtime, Shader, ValidationMode, ValidationModes, ash::vk};

use super::{BUGS, X, checking, has_new_layer, kernel, messages};
use crate::support::{
    self,
    seam::{Detail, Gpu, Seam},
};

/// The layer visits finished command buffers at the next submission, and crashes on a freed one.
#[test]
fn under_shader_checks_command_pools_are_reused_and_outlive_their_contexts() {
    if !has_new_layer() {
        return;
    }
    for mode in [ValidationMode::Gpu, ValidationMode::Printf, ValidationMode::Core] {
        let seam = Seam::new();
        support::with_runtime_on(&seam, checking(mode.into()), |runtime| {
            for round in 0..20 {
                let ctx = support::context(runtime)?;
                let bump = kernel(&ctx, "bump.comp", X, "x[i] += 1.0;")?;
                let x = ctx.upload(&[round as f32; 8])?;
                let run = |ctx: &Context| ctx.dispatch(&bump).bind("x", &x).groups(1).run();
                ctx.capture(run)?.0.replay()?;
                assert_eq!(x.to_vec()?, [round as f32 + 1.0; 8]);
            }
            let created = seam.count("vkCreateCommandPool");
            let destroyed = seam.count("vkDestroyCommandPool");
            match mode {
                ValidationMode::Core => assert_eq!(destroyed, created),
                _ => assert!(destroyed == 0 && created < 20, "{mode}: {created}, {destroyed}"),
            }
            Ok(())
        });
    }
}

#[test]
fn a_race_in_shared_memory_is_an_error_unless_the_layer_cannot_judge_it() {
    let version = Runtime::new(support::config()).unwrap().layer_version().unwrap();
    if version.patch() < 364 {
        return support::skip("it needs validation layer 1.4.364");
    }
    let kinds = |barrier: &str| {
        let declarations =
            format!("#extension GL_KHR_shader_subgroup_basic : require\n{X} shared float tile[8];");
        let statement = format!("tile[i] = x[i]; {barrier}; x[i] = tile[i ^ 1];");
        let found = messages(checking(BUGS), |ctx| {
            let swap = kernel(ctx, "swap.comp", &declarations, &statement)?;
            ctx.dispatch(&swap).bind("x", &ctx.zeros::<f32>(8)?).groups(1).run()
        });
        Vec::from_iter(found.iter().map(|message| message.kind()))
    };
    assert_eq!(kinds("")[0], MessageKind::Shader);
    assert_eq!(kinds("subgroupBarrier()"), [MessageKind::Setup]);
    assert!(kinds("barrier()").is_empty());
}

#[test]
fn an_entry_point_is_checked_without_the_others_of_its_module() {
    vkrun::testing::validated(|ctx| {
        // Its other entry point has buffers, which this one's layout lacks.
        let module = Shader::from_file("tests/shader/fixtures/naga.spv")?;
        // SAFETY: one workgroup writes the 4 × 2 texels that the image has.
        let paint = unsafe { ctx.adapter().kernel(&module).entry_point("paint").build() }?;
        let picture = ctx.image(vkrun::Format::Rgba8Unorm, vkrun::Extent::d2(4, 2))?;
        ctx.dispatch(&paint).bind("picture", &picture).groups(1).run()?;
        assert_eq!(picture.to_vec::<[u8; 4]>()?, [[255, 0, 0, 255]; 8]);
        Ok(())
    });
}

/// The layer holds 1 MiB for each dispatch in flight, and at most 16 batches are in flight.
#[test]
fn under_printf_a_batch_has_few_dispatches() {
    let seam = Seam::new();
    support::with_runtime_on(&seam, checking(ValidationMode::Printf.into()), |runtime| {
        let ctx = support::context(runtime)?;
        let bump = kernel(&ctx, "bump.comp", X, "x[i] += 1.0;")?;
        let x = ctx.zeros::<f32>(8)?;
        let run = |ctx: &Context| {
            (0..50).try_for_each(|_| ctx.dispatch(&bump).bind("x", &x).groups(1).run())
        };
        let (graph, ()) = ctx.capture(run)?;
        seam.record();
        run(&ctx)?;
        graph.replay()?;
        assert_eq!(x.to_vec()?, [100.0; 8]);
        Ok(())
    });
    let calls = seam.calls();
    let batches = calls.split(|call| call.name == "vkQueueSubmit");
    let sizes = batches.map(|batch| batch.iter().filter(|it| it.name == "vkCmdDispatch").count());
    let sizes: Vec<usize> = sizes.collect();
    assert!(sizes.iter().sum::<usize>() == 100 && sizes.iter().all(|&n| n <= 4), "{sizes:?}");
}

/// Each adapter's queue then waits for a signal from the host, with a dispatch behind it.
#[test]
fn copies_that_cross_between_adapters_do_not_stall_the_layer() {
    let card = |id| Gpu::new("card", vk::PhysicalDeviceType::DISCRETE_GPU, id);
    // An older layer waits for the queue inside each submission, which a stall would block.
    if !has_new_layer() {
        return;
    }
    let seam = Seam::new().gpus([card(1), card(2)]);
    support::with_runtime_on(&seam, checking(BUGS), |runtime| {
        let open = |selector| Context::with_adapter(&runtime.create_adapter(selector)?);
        let (a, b) = (open("0")?, open("1")?);
        let bump = kernel(&a, "bump.comp", X, "x[i] += 1.0;")?;
        let (x, there) = (a.zeros::<f32>(8)?, b.zeros::<f32>(8)?);
        let stall = seam.stall();
        a.dispatch(&bump).bind("x", &x).groups(1).run()?;
        there.copy_from(&x)?;
        x.copy_from(&there)?;
        a.dispatch(&bump).bind("x", &x).groups(1).run()?;
        a.flush()?;
        drop(stall);
        assert_eq!(x.to_vec()?, [2.0; 8]);
        Ok(())
    });
}

#[test]
fn a_loader_that_refuses_the_settings_extension_costs_no_check() {
    if !has_new_layer() {
        return;
    }
    let seam = Seam::new();
    seam.record();
    seam.fail("vkCreateInstance", 0, vk::Result::ERROR_EXTENSION_NOT_PRESENT);
    let found =
        support::messages_of(&seam, checking(BUGS.with(ValidationMode::Printf)), |runtime| {
            assert_eq!(runtime.validation_modes(), ValidationModes::THOROUGH);
            let ctx = support::context(runtime)?;
            let declarations = format!("#extension GL_EXT_debug_printf : require\n{X}");
            let both = kernel(
                &ctx,
                "both.comp",
                &declarations,
                "x[i % 8] = 1; debugPrintfEXT(\"%u\", i);",
            )?;
            ctx.dispatch(&both).bind("x", &ctx.zeros::<f32>(7)?).groups(25).run()?;
            ctx.wait()
        });
    // More than the layer's default buffer holds, and more than its default limit on messages.
    let (printed, errors): (Vec<_>, Vec<_>) =
        found.iter().partition(|message| message.kind() == MessageKind::Printf);
    assert_eq!(printed.len(), 200);
    assert!(printed.iter().all(|message| message.invocation().is_some()));
    assert!(
        !errors.is_empty() && errors.iter().all(|it| it.kind() == MessageKind::Shader),
        "{errors:#?}"
    );

    let last = seam.calls().into_iter().rfind(|call| call.name == "vkCreateInstance").unwrap();
    let Detail::Instance { extensions, .. } = last.detail else { panic!("{last:?}") };
    assert!(extensions.contains(&"VK_EXT_validation_features".to_owned()));
    assert!(!extensions.contains(&"VK_EXT_layer_settings".to_owned()));
}
