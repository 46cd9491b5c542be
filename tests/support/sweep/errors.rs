//! The errors that each function may return, by the `errorcodes` of Vulkan 1.4.341's `vk.xml`.

use ash::vk::Result as Vk;

pub const HOST: Vk = Vk::ERROR_OUT_OF_HOST_MEMORY;
pub const DEVICE: Vk = Vk::ERROR_OUT_OF_DEVICE_MEMORY;
pub const LOST: Vk = Vk::ERROR_DEVICE_LOST;
const INIT: Vk = Vk::ERROR_INITIALIZATION_FAILED;
const NO_LAYER: Vk = Vk::ERROR_LAYER_NOT_PRESENT;
const NO_EXTENSION: Vk = Vk::ERROR_EXTENSION_NOT_PRESENT;
const TOO_MANY: Vk = Vk::ERROR_TOO_MANY_OBJECTS;
const BAD_HANDLE: Vk = Vk::ERROR_INVALID_EXTERNAL_HANDLE;
const NO_SURFACE: Vk = Vk::ERROR_SURFACE_LOST_KHR;
const STALE: Vk = Vk::ERROR_OUT_OF_DATE_KHR;

const ADDRESS: Vk = Vk::ERROR_INVALID_OPAQUE_CAPTURE_ADDRESS;
const COMPRESSION: Vk = Vk::ERROR_COMPRESSION_EXHAUSTED_EXT;
const FULL_SCREEN: Vk = Vk::ERROR_FULL_SCREEN_EXCLUSIVE_MODE_LOST_EXT;
/// `VK_ERROR_PRESENT_TIMING_QUEUE_FULL_EXT`, which `ash` lacks.
const TIMING: Vk = Vk::from_raw(-1_000_208_000);

/// Functions, their common errors, and the rare ones, which belong to features that the library
/// does not use. Every function may also fail as unknown, or as refused by a layer.
#[rustfmt::skip]
const TABLE: &[(&[&str], &[Vk], &[Vk])] = &[
    (&[
        "vkAllocateCommandBuffers", "vkBeginCommandBuffer", "vkBindImageMemory", "vkCreateBufferView",
        "vkCreateCommandPool", "vkCreateDescriptorSetLayout", "vkCreateDescriptorUpdateTemplate",
        "vkCreateFence", "vkCreatePipelineCache", "vkCreatePipelineLayout", "vkCreateQueryPool",
        "vkCreateSemaphore", "vkCreateXcbSurfaceKHR", "vkEnumerateInstanceLayerProperties",
        "vkFlushMappedMemoryRanges", "vkGetPhysicalDeviceCooperativeMatrixFlexibleDimensionsPropertiesNV",
        "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", "vkGetPipelineCacheData",
        "vkGetPipelineExecutableInternalRepresentationsKHR",
        "vkGetPipelineExecutablePropertiesKHR", "vkGetPipelineExecutableStatisticsKHR",
        "vkGetSwapchainImagesKHR", "vkInvalidateMappedMemoryRanges", "vkSetDebugUtilsObjectNameEXT",
        "vkSignalSemaphore",
    ], &[HOST, DEVICE], &[]),
    (&[
        "vkGetQueryPoolResults", "vkGetSemaphoreCounterValue", "vkQueueSubmit", "vkQueueWaitIdle",
        "vkWaitForFences", "vkWaitSemaphores",
    ], &[HOST, DEVICE, LOST], &[]),
    (&[
        "vkCreateDebugReportCallbackEXT", "vkCreateDebugUtilsMessengerEXT", "vkEnumerateInstanceVersion",
        "vkGetDeviceFaultInfoEXT",
    ], &[HOST], &[]),
    (&[
        "vkGetPhysicalDeviceSurfaceCapabilitiesKHR", "vkGetPhysicalDeviceSurfaceFormatsKHR",
        "vkGetPhysicalDeviceSurfacePresentModesKHR", "vkGetPhysicalDeviceSurfaceSupportKHR",
    ], &[HOST, DEVICE, NO_SURFACE], &[]),
    (&["vkBindBufferMemory", "vkCreateBuffer", "vkCreateImageView", "vkCreateSampler"], &[HOST, DEVICE], &[ADDRESS]),
    (&["vkCreateComputePipelines", "vkCreateShaderModule"], &[HOST, DEVICE], &[Vk::ERROR_INVALID_SHADER_NV]),
    (&["vkEnumerateDeviceExtensionProperties", "vkEnumerateInstanceExtensionProperties"], &[HOST, DEVICE, NO_LAYER], &[]),
    (&["vkGetMemoryFdKHR", "vkGetSemaphoreFdKHR"], &[HOST, TOO_MANY], &[]),
    (&["vkResetCommandPool", "vkResetFences"], &[DEVICE], &[]),
    (&["vkAcquireNextImageKHR"], &[HOST, DEVICE, LOST, STALE, NO_SURFACE], &[FULL_SCREEN]),
    (&["vkAllocateDescriptorSets"], &[HOST, DEVICE, Vk::ERROR_FRAGMENTED_POOL, Vk::ERROR_OUT_OF_POOL_MEMORY], &[]),
    (&["vkAllocateMemory"], &[HOST, DEVICE, BAD_HANDLE], &[ADDRESS]),
    (&["vkCreateDescriptorPool"], &[HOST, DEVICE, Vk::ERROR_FRAGMENTATION], &[]),
    (&["vkCreateDevice"], &[HOST, DEVICE, INIT, NO_EXTENSION, Vk::ERROR_FEATURE_NOT_PRESENT, TOO_MANY, LOST], &[]),
    (&["vkCreateImage"], &[HOST, DEVICE], &[COMPRESSION, ADDRESS]),
    (&["vkCreateInstance"], &[HOST, DEVICE, INIT, NO_LAYER, NO_EXTENSION, Vk::ERROR_INCOMPATIBLE_DRIVER], &[]),
    (&["vkCreateSwapchainKHR"], &[HOST, DEVICE, LOST, NO_SURFACE, Vk::ERROR_NATIVE_WINDOW_IN_USE_KHR, INIT], &[COMPRESSION]),
    (&["vkEndCommandBuffer"], &[HOST, DEVICE], &[Vk::ERROR_INVALID_VIDEO_STD_PARAMETERS_KHR]),
    (&["vkEnumeratePhysicalDevices"], &[HOST, DEVICE, INIT], &[]),
    (&["vkGetPhysicalDeviceImageFormatProperties"], &[HOST, DEVICE, Vk::ERROR_FORMAT_NOT_SUPPORTED], &[]),
    (&["vkImportSemaphoreFdKHR"], &[HOST, BAD_HANDLE], &[]),
    (&["vkMapMemory"], &[HOST, DEVICE, Vk::ERROR_MEMORY_MAP_FAILED], &[]),
    (&["vkQueuePresentKHR"], &[HOST, DEVICE, LOST, STALE, NO_SURFACE], &[FULL_SCREEN, TIMING]),
    (&["vkResetDescriptorPool"], &[], &[]),
];

/// Every function that the library calls and that can fail.
pub fn fallible_functions() -> impl Iterator<Item = &'static str> {
    TABLE.iter().flat_map(|(functions, ..)| *functions).copied()
}

/// A function's common errors, and its rare ones, but for the unknown error.
pub(super) fn errors_of(function: &str) -> [Vec<Vk>; 2] {
    let row = TABLE.iter().find(|(functions, ..)| functions.contains(&function));
    let &(_, common, rare) = row.unwrap_or_else(|| panic!("list the errors of {function}"));
    [common.to_vec(), [rare, &[Vk::ERROR_VALIDATION_FAILED_EXT]].concat()]
}
