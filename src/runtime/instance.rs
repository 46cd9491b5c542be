//! Decides an instance's layers and extensions, and makes it.

use std::sync::Arc;

use super::config::{InstanceRequest, ResolvedConfig};
use crate::{
    debug::{LAYER_NAME, LayerPlan, MessageQueue, Validation, ValidationModes},
    error::{Error, ErrorKind, Result, ensure, error, list},
    raw::{Instance, InstancePlan, Layer, Loader},
};

const INSTALL_LAYER: &str =
    "install it (vulkan-validationlayers on Debian and Ubuntu, or the Vulkan SDK)";

const DEBUG_UTILS: &str = "VK_EXT_debug_utils";
const DEBUG_REPORT: &str = "VK_EXT_debug_report";
const PORTABILITY: &str = "VK_KHR_portability_enumeration";

/// The instance, and what its validation layer does if it has one.
pub(super) fn create(
    loader: &Loader,
    config: &ResolvedConfig,
    message_queue: &Arc<MessageQueue>,
) -> Result<(Arc<Instance>, Option<LayerPlan>)> {
    // Listing layers reads every manifest on the machine.
    let wants_layers = config.validation != Validation::Off || !config.instance.layers.is_empty();
    let layers = if wants_layers { loader.layers()? } else { Vec::new() };
    let offered = offered_extensions(loader, &layers, &config.instance)?;

    if config.validation != Validation::Off {
        match create_validated(loader, config, message_queue, &layers, &offered) {
            Ok((instance, layer)) => return Ok((instance, Some(layer))),
            Err(error)
                if error.kind() == ErrorKind::NoLayer
                    && config.validation == Validation::Optional =>
            {
                message_queue.warn_off(format!("validation is off: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok((start(loader, &plan(&config.instance, &offered)?, message_queue)?, None))
}

/// The extensions of the loader, the drivers and the application's own layers.
fn offered_extensions(
    loader: &Loader,
    layers: &[Layer],
    request: &InstanceRequest,
) -> Result<Vec<String>> {
    let mut offered = loader.extensions(None)?;
    for name in &request.layers {
        ensure!(
            layers.iter().any(|layer| layer.name == *name),
            NoLayer,
            "the layer `{name}` is not installed; the installed layers are {}",
            list(layers.iter().map(|layer| &layer.name))
        );
        offered.extend(loader.extensions(Some(name))?);
    }
    Ok(offered)
}

fn create_validated(
    loader: &Loader,
    config: &ResolvedConfig,
    message_queue: &Arc<MessageQueue>,
    layers: &[Layer],
    offered: &[String],
) -> Result<(Arc<Instance>, LayerPlan)> {
    let Some(installed) = layers.iter().find(|layer| layer.name == LAYER_NAME) else {
        return Err(error!(
            NoLayer,
            "the validation layer {LAYER_NAME} is missing; {INSTALL_LAYER}"
        ));
    };
    let own = loader.extensions(Some(LAYER_NAME))?;
    let offered = [offered, &own].concat();
    let attempt = |layer: &LayerPlan| {
        let plan = with_layer(&config.instance, &offered, layer)?;
        // Set first: the layer says what it really runs while the instance is made.
        message_queue.set_modes(layer.active);
        start(loader, &plan, message_queue)
            .inspect_err(|_| message_queue.set_modes(ValidationModes::NONE))
    };
    let mut layer = LayerPlan::new(config.modes, installed.version, &own);
    let mut instance = attempt(&layer);
    // A loader refuses an extension that is newer than itself, even if a layer provides it.
    if instance.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported)
        && let Some(older) = layer.without_settings_extension(&own)
    {
        layer = older;
        instance = attempt(&layer);
    }
    let instance = instance?;
    for (mode, reason) in &layer.left_out {
        message_queue.warn_off(format!("validation mode `{mode}` is off: {reason}"));
    }
    ensure!(
        !message_queue.modes().is_empty(),
        NoLayer,
        "the layer runs none of `{}`; look for a VK_LAYER_ variable or a vk_layer_settings.txt",
        config.modes
    );
    Ok((instance, layer))
}

fn plan(request: &InstanceRequest, offered: &[String]) -> Result<InstancePlan> {
    let offers = |name: &str| offered.iter().any(|extension| extension == name);
    if let Some(missing) = request.extensions.iter().find(|name| !offers(name)) {
        return Err(error!(
            Unsupported,
            "no driver or layer has the instance extension `{missing}`"
        ));
    }
    // Debug utils is enabled even without the layer: it passes object names to debuggers, and the
    // loader's messages to vkrun.
    let ours = [DEBUG_UTILS, PORTABILITY].into_iter().filter(|name| offers(name));
    let mut plan =
        InstancePlan { application: request.application.clone(), ..InstancePlan::default() };
    request.layers.iter().for_each(|name| add(&mut plan.layers, name));
    ours.chain(request.extensions.iter().map(String::as_str))
        .for_each(|name| add(&mut plan.extensions, name));
    Ok(plan)
}

fn with_layer(
    request: &InstanceRequest,
    offered: &[String],
    layer: &LayerPlan,
) -> Result<InstancePlan> {
    if let (true, Some((mode, reason))) = (layer.active.is_empty(), layer.left_out.first()) {
        return Err(error!(NoLayer, "validation mode `{mode}` cannot run: {reason}"));
    }
    let mut plan = plan(request, offered)?;
    if !plan.has(DEBUG_UTILS) {
        ensure!(
            offered.iter().any(|name| name == DEBUG_REPORT),
            NoLayer,
            "the validation layer cannot report: there is neither {DEBUG_UTILS} nor {DEBUG_REPORT}"
        );
        add(&mut plan.extensions, DEBUG_REPORT);
    }
    add(&mut plan.layers, LAYER_NAME);
    layer.extension.into_iter().for_each(|name| add(&mut plan.extensions, name));
    Ok(InstancePlan { setup: layer.setup.clone(), layer: Some(layer.active_layer()), ..plan })
}

fn add(names: &mut Vec<String>, name: &str) {
    if !names.iter().any(|known| known == name) {
        names.push(name.to_owned());
    }
}

fn start(
    loader: &Loader,
    plan: &InstancePlan,
    message_queue: &Arc<MessageQueue>,
) -> Result<Arc<Instance>> {
    Instance::new(loader, plan, message_queue.clone()).map_err(|error| match error.kind() {
        ErrorKind::NoDriver => explain_no_driver(&error, message_queue),
        ErrorKind::NoLayer => {
            let layers = list(&plan.layers);
            error!(
                NoLayer,
                "{layers} is installed, but does not load{}",
                loader_notes(message_queue)
            )
        }
        _ => error,
    })
}

pub(super) fn explain_no_driver(error: &Error, message_queue: &MessageQueue) -> Error {
    error!(
        NoDriver,
        "{error}; install the GPU's driver, or Mesa's software one (mesa-vulkan-drivers on Debian \
         and Ubuntu), or ask `vkrun doctor`{}",
        loader_notes(message_queue)
    )
}

fn loader_notes(message_queue: &MessageQueue) -> String {
    message_queue.loader_notes().iter().map(|note| format!("\n  the loader says: {note}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Version;

    fn extensions(offered: &[&str]) -> Result<Vec<String>> {
        let offered: Vec<String> = offered.iter().map(|&name| name.into()).collect();
        let layer = LayerPlan::new(ValidationModes::STANDARD, Version::new(1, 2), &[]);
        Ok(with_layer(&InstanceRequest::default(), &offered, &layer)?.extensions)
    }

    #[test]
    fn debug_report_serves_only_where_debug_utils_is_missing() {
        assert_eq!(extensions(&[DEBUG_REPORT, DEBUG_UTILS]).unwrap(), [DEBUG_UTILS]);
        assert_eq!(extensions(&[DEBUG_REPORT]).unwrap(), [DEBUG_REPORT]);
        assert_eq!(extensions(&[]).unwrap_err().kind(), ErrorKind::NoLayer);
    }

    #[test]
    fn surface_extensions_are_left_alone() {
        let enabled = extensions(&["VK_KHR_surface", DEBUG_UTILS, PORTABILITY]).unwrap();
        assert_eq!(enabled, [DEBUG_UTILS, PORTABILITY]);
    }
}
