//! The global runtime, called from its own start.

use vkrun::{DeviceMapping, ErrorKind::InvalidArgument};

use crate::support::{assert_error, config, process::isolated};

#[test]
fn a_selector_that_asks_for_the_starting_runtime_gets_an_error_and_no_deadlock() {
    isolated(|| {
        let asking = |_: &[DeviceMapping]| {
            assert_error(vkrun::runtime(), InvalidArgument, &["still starting"]);
            assert!(!vkrun::is_available());
            Some(0)
        };
        let runtime = vkrun::init(config().selector(asking).eager_adapter(true)).unwrap();
        assert!(runtime.devices()[0].adapter().is_some());
        assert!(std::ptr::eq(vkrun::runtime().unwrap(), runtime));
    });
}
