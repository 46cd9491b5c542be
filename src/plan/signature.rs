//! A kernel's parameters, and the checks on what is bound to them.

use std::{ops::Range, sync::Arc};

use super::{block::padded_size, shadow::SanitizedKernel};
use crate::{
    device::{Extent, Format, Limits},
    error::{Bytes, Error, Result, ensure, error, list},
    scalar::ScalarType,
    shader::{
        Binding, BindingKey, BindingKind as Kind, Block, EntryPoint, Specialization, WithoutFormat,
    },
    spirv::instrument::sanitizer::Descriptor,
};

/// Vulkan has no such limit, but a driver may count the bindings up to the highest in 32 bits.
/// Lavapipe does, and crashes when that overflows.
const MAX_BINDING: u32 = u32::MAX - 1;

/// What the device can do with an image's format.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FormatFeatures {
    pub store: bool,
    pub sample: bool,
    pub filter: bool,
    pub without_format: WithoutFormat,
}

/// What a kernel's maker says of its bindings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct BindingOptions {
    pub read_only: Vec<String>,
    pub array_lens: Vec<(String, u32)>,
    pub allow_overlap: bool,
}

/// One binding, with all that checking an argument needs.
#[derive(Debug)]
pub(crate) struct Slot {
    pub binding: Binding,
    /// Its descriptors: 1 unless it is an array.
    pub count: u32,
    pub write: bool,
    /// Where its operands start among a dispatch's. An unused binding has none.
    first_operand: Option<usize>,
    /// The sizes and the alignment that a buffer may have here. Nothing fits other kinds.
    sizes: Range<u64>,
    alignment: u64,
}

/// One descriptor of a kernel, for messages about what is bound to it.
#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: Arc<str>,
    pub set: u32,
    pub binding: u32,
    /// `None` unless the binding is an array.
    pub element: Option<u32>,
    /// The type of all that it holds, if it is a storage buffer of floats.
    pub floats: Option<ScalarType>,
}

/// A kernel's parameters. It is within the device's limits.
#[derive(Debug)]
pub(crate) struct Signature {
    slots: Vec<Slot>,
    /// Each name that picks one slot.
    names: Vec<(Box<str>, usize)>,
    pub push: Option<Block>,
    pub operand_count: usize,
    pub allow_overlap: bool,
    /// If the kernel has the sanitizer's checks, it has one more descriptor, which is no slot.
    pub sanitized: Option<Arc<SanitizedKernel>>,
}

impl Signature {
    pub(crate) fn new(
        entry: &EntryPoint,
        specialization: &Specialization,
        options: &BindingOptions,
        limits: &Limits,
    ) -> Result<Self> {
        let numbers = |name: &str| entry.binding(name).map(|b| (b.set(), b.binding()));
        let read_only: Vec<_> =
            options.read_only.iter().map(|n| numbers(n)).collect::<Result<_>>()?;
        let lens = options.array_lens.iter().map(|(name, len)| Ok((numbers(name)?, *len)));
        let lens: Vec<_> = lens.collect::<Result<_>>()?;

        let mut signature = Self {
            slots: Vec::new(),
            names: Vec::new(),
            push: specialization.push_constants().cloned(),
            operand_count: 0,
            allow_overlap: options.allow_overlap,
            sanitized: None,
        };
        for (index, binding) in specialization.bindings().iter().enumerate() {
            let own = (binding.set(), binding.binding());
            let len = lens.iter().rfind(|(named, _)| *named == own).map(|&(_, len)| len);
            let mut slot = Slot::new(binding, len, limits)?;
            slot.write &= !read_only.contains(&own);
            if binding.is_used() {
                slot.first_operand = Some(signature.operand_count);
                signature.operand_count += slot.count as usize * slot.operands_each();
            }
            let names = binding.names().iter().filter(|name| numbers(name).ok() == Some(own));
            signature.names.extend(names.map(|name| (name.as_str().into(), index)));
            signature.slots.push(slot);
        }
        // Programs mostly use a binding's own name, and not its block's, so those are found first.
        let Self { names, slots, .. } = &mut signature;
        names.sort_by_key(|(name, index)| **name != *slots[*index].binding.name());
        signature.check_limits(limits)?;
        Ok(signature)
    }

    /// The bindings that the entry point uses, by set and binding.
    pub(crate) fn used_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(|slot| slot.first_operand.is_some())
    }

    /// For each operand, its descriptor; `None` for the second operand of one that takes two.
    pub(crate) fn parameters(&self) -> Vec<Option<Parameter>> {
        let mut parameters = Vec::with_capacity(self.operand_count);
        for slot in self.used_slots() {
            let (binding, types) = (&slot.binding, slot.binding.scalar_types());
            let floats = types.first().copied().filter(|first| {
                let is_uniform = types.iter().all(|ty| ty == first);
                binding.kind() == Kind::StorageBuffer && first.is_float() && is_uniform
            });
            let (name, set) = (Arc::<str>::from(binding.name()), binding.set());
            for element in (0..slot.count).map(|element| (slot.count > 1).then_some(element)) {
                let (name, binding) = (name.clone(), binding.binding());
                parameters.push(Some(Parameter { name, set, binding, element, floats }));
                parameters.extend((1..slot.operands_each()).map(|_| None));
            }
        }
        parameters
    }

    pub(crate) fn set_count(&self) -> u32 {
        let least = self.sanitized.is_some().into();
        self.used_slots().last().map_or(least, |slot| slot.binding.set().saturating_add(1))
    }

    /// The set and the binding for one more descriptor, which comes after all others.
    pub(crate) fn next_binding(&self) -> (u32, u32) {
        let set = self.set_count().saturating_sub(1);
        let taken = self.slots.iter().map(|slot| &slot.binding).filter(|it| it.set() == set);
        (set, taken.map(|it| it.binding().saturating_add(1)).max().unwrap_or(0))
    }

    /// Adds the sanitizer's buffer, unless that exceeds a limit.
    pub(crate) fn add_sanitizer(&mut self, kernel: SanitizedKernel, limits: &Limits) -> Result<()> {
        self.sanitized = Some(Arc::new(kernel));
        let fits =
            self.check_limits(limits).map_err(|error| error.context("with the sanitizer's buffer"));
        fits.inspect_err(|_| self.sanitized = None)
    }

    /// The bindings that the entry point uses, as the sanitizer takes them.
    pub(crate) fn descriptors(&self) -> Vec<Descriptor<'_>> {
        let descriptors = self.slots.iter().filter_map(|slot| {
            let (set, binding, name) =
                (slot.binding.set(), slot.binding.binding(), slot.binding.name());
            let first_operand = slot.first_operand? as u32;
            Some(Descriptor {
                set,
                binding,
                name,
                first_operand,
                count: slot.count,
                is_writable: slot.write,
            })
        });
        descriptors.collect()
    }

    pub(crate) fn push_size(&self) -> u32 {
        self.push.as_ref().map_or(0, padded_size)
    }

    // Inlined, a literal name is compared without a call.
    #[inline(always)]
    pub(crate) fn named(&self, name: &str) -> Option<&Slot> {
        self.names.iter().find(|(known, _)| *name == **known).map(|&(_, index)| &self.slots[index])
    }

    #[inline]
    pub(crate) fn at(&self, set: u32, binding: u32) -> Option<&Slot> {
        self.slots
            .iter()
            .find(|slot| slot.binding.binding() == binding && slot.binding.set() == set)
    }

    #[cold]
    pub(crate) fn unknown(&self, kernel: &str, key: BindingKey<'_>) -> Error {
        let known = list(self.slots.iter().map(|slot| &slot.binding));
        error!(
            InvalidArgument,
            "kernel `{kernel}` has no binding `{key}`; its bindings are {known}"
        )
    }

    /// Names the binding, and the element of an array, that an operand belongs to.
    #[cold]
    pub(crate) fn describe(&self, operand: usize) -> String {
        let owner = self.used_slots().take_while(|s| s.first_operand <= Some(operand)).last();
        owner.map_or_else(String::new, |slot| {
            let element = (operand - slot.first_operand.unwrap_or(0)) / slot.operands_each();
            match slot.count {
                1 => format!("binding {}", slot.binding),
                _ => format!("element {element} of binding {}", slot.binding),
            }
        })
    }

    fn check_limits(&self, limits: &Limits) -> Result<()> {
        let highest = self.used_slots().map(|slot| slot.binding.binding()).max().unwrap_or(0);
        ensure!(
            highest <= MAX_BINDING,
            LimitExceeded,
            "it has the binding number {highest}, which is above the limit of {MAX_BINDING}"
        );
        let count = |kinds: &[Kind]| -> u64 {
            let slots = self.used_slots().filter(|slot| kinds.contains(&slot.binding.kind()));
            slots.map(|slot| u64::from(slot.count)).sum()
        };
        let storage = count(&[Kind::StorageBuffer]) + u64::from(self.sanitized.is_some());
        let uniform = count(&[Kind::UniformBuffer]);
        let stored = count(&[Kind::StorageImage, Kind::StorageTexelBuffer]);
        let sampled =
            count(&[Kind::SampledImage, Kind::CombinedImageSampler, Kind::UniformTexelBuffer]);
        let samplers = count(&[Kind::Sampler, Kind::CombinedImageSampler]);
        let resources = storage + uniform + stored + sampled;
        #[rustfmt::skip]
        let needs = [
            (self.set_count().into(), "descriptor sets", limits.max_bound_descriptor_sets, "maxBoundDescriptorSets"),
            (self.push_size().into(), "bytes of push constants", limits.max_push_constants_size, "maxPushConstantsSize"),
            (storage, "storage buffers", limits.max_per_stage_descriptor_storage_buffers, "maxPerStageDescriptorStorageBuffers"),
            (uniform, "uniform buffers", limits.max_per_stage_descriptor_uniform_buffers, "maxPerStageDescriptorUniformBuffers"),
            (stored, "storage images", limits.max_per_stage_descriptor_storage_images, "maxPerStageDescriptorStorageImages"),
            (sampled, "sampled images", limits.max_per_stage_descriptor_sampled_images, "maxPerStageDescriptorSampledImages"),
            (samplers, "samplers", limits.max_per_stage_descriptor_samplers, "maxPerStageDescriptorSamplers"),
            (resources, "resources", limits.max_per_stage_resources, "maxPerStageResources"),
        ];
        for (need, what, max, limit) in needs {
            ensure!(
                need <= u64::from(max),
                LimitExceeded,
                "it uses {need} {what}, but the device allows at most {max} ({limit})"
            );
        }
        Ok(())
    }
}

impl Slot {
    fn new(binding: &Binding, len: Option<u32>, limits: &Limits) -> Result<Self> {
        let count = match (binding.count(), len) {
            (Some(count), None) => count,
            (None, Some(len)) => len,
            (None, None) if !binding.is_used() => u32::MAX,
            (None, None) => {
                return Err(error!(
                    InvalidArgument,
                    "binding {binding} is an array with no length; give it one with `array_len`"
                ));
            }
            (Some(_), Some(_)) => {
                return Err(error!(
                    InvalidArgument,
                    "binding {binding} has a fixed length, so `array_len` does not apply"
                ));
            }
        };
        ensure!(count > 0, InvalidArgument, "binding {binding} needs at least one element");
        let (max, alignment) = match binding.kind() {
            Kind::UniformBuffer => {
                (limits.max_uniform_buffer_range, limits.min_uniform_buffer_offset_alignment)
            }
            _ => (limits.max_storage_buffer_range, limits.min_storage_buffer_offset_alignment),
        };
        let is_buffer = matches!(binding.kind(), Kind::StorageBuffer | Kind::UniformBuffer);
        Ok(Self {
            binding: binding.clone(),
            count,
            write: binding.is_writable(),
            first_operand: None,
            sizes: if is_buffer { binding.min_size_bytes()..u64::from(max) + 1 } else { 0..0 },
            alignment: alignment.max(1),
        })
    }

    /// A combined image and sampler takes two operands, and so do a texel view and its buffer.
    #[inline]
    fn operands_each(&self) -> usize {
        match self.binding.kind() {
            Kind::CombinedImageSampler | Kind::StorageTexelBuffer | Kind::UniformTexelBuffer => 2,
            _ => 1,
        }
    }

    /// Where an element's operands start, or `None` if the entry point does not use the binding.
    #[inline]
    pub(crate) fn operand(&self, element: u32) -> Result<Option<usize>> {
        if element >= self.count {
            return Err(self.no_element(element));
        }
        Ok(self.first_operand.map(|first| first + element as usize * self.operands_each()))
    }

    #[cold]
    fn no_element(&self, element: u32) -> Error {
        let Self { binding, count, .. } = self;
        error!(
            InvalidArgument,
            "binding {binding} has {count} elements, so there is no element {element}"
        )
    }

    /// Checks a range of a buffer whose elements are made of `scalar`.
    #[inline]
    pub(crate) fn check_buffer(
        &self,
        offset: u64,
        size: u64,
        scalar: Option<ScalarType>,
    ) -> Result<()> {
        let is_plain = size > 0
            && self.sizes.contains(&size)
            && offset & (self.alignment - 1) == 0
            && scalar.is_none_or(|scalar| self.binding.scalar_types() == [scalar]);
        if is_plain { Ok(()) } else { self.check_unusual_buffer(offset, size, scalar) }
    }

    #[inline(never)]
    fn check_unusual_buffer(
        &self,
        offset: u64,
        size: u64,
        scalar: Option<ScalarType>,
    ) -> Result<()> {
        let aligned = offset & (self.alignment - 1) == 0 || size == 0;
        if !self.sizes.contains(&size) || !aligned {
            return Err(self.wrong_size_or_offset(offset, size));
        }
        let declared = self.binding.scalar_types();
        if let Some(scalar) = scalar.filter(|&scalar| scalar != ScalarType::U8) {
            // Without the 16-bit float types, a shader loads their bits and converts them itself.
            let as_bits = matches!(scalar, ScalarType::F16 | ScalarType::Bf16)
                && declared.contains(&ScalarType::U16);
            ensure!(
                declared.is_empty() || declared.contains(&scalar) || as_bits,
                InvalidArgument,
                "binding {} holds {}, but the buffer holds {scalar}; convert the data, or `cast` \
                 the buffer if its bits are right",
                self.binding,
                list(declared)
            );
        }
        // An empty range cannot be bound. One byte stands in for it, as less than an element.
        ensure!(
            size > 0 || declared.iter().all(|ty| ty.size_bytes() > 1),
            InvalidArgument,
            "binding {} holds bytes, and Vulkan cannot bind none of them",
            self.binding
        );
        Ok(())
    }

    /// Checks the size of a buffer's elements, where they are more than single numbers. Several may
    /// make one of the shader's, or one may hold several.
    #[inline]
    pub(crate) fn check_stride(&self, size: usize) -> Result<()> {
        let strides = self.binding.strides_bytes();
        let fits = |&stride: &u32| match stride as usize {
            same if same == size => true,
            other => other.is_multiple_of(size) || size.is_multiple_of(other),
        };
        ensure!(
            strides.is_empty() || strides.iter().any(fits),
            InvalidArgument,
            "the elements of binding {} lie {} bytes apart, but the buffer's have {size}; pad yours \
             (in `std430`, a `vec3` is aligned to 16 bytes), or `cast` the buffer to `u8` if its \
             bytes are right",
            self.binding,
            list(strides)
        );
        Ok(())
    }

    #[cold]
    fn wrong_size_or_offset(&self, offset: u64, size: u64) -> Error {
        let Self { binding, sizes, alignment, .. } = self;
        let class = match binding.kind() {
            Kind::StorageBuffer => "Storage",
            Kind::UniformBuffer => "Uniform",
            _ => return self.wrong_kind("a buffer"),
        };
        if size >= sizes.end {
            let (size, max) = (Bytes(size), Bytes(sizes.end - 1));
            error!(
                LimitExceeded,
                "binding {binding} covers {size}, but the device binds at most {max} \
                 (max{class}BufferRange); bind a slice"
            )
        } else if size < sizes.start {
            let (size, min) = (Bytes(size), Bytes(sizes.start));
            error!(
                InvalidArgument,
                "binding {binding} needs at least {min}, but the buffer has {size}"
            )
        } else {
            error!(
                InvalidArgument,
                "binding {binding} starts at byte {offset}, but the device needs a multiple of \
                 {alignment} (min{class}BufferOffsetAlignment); start it at one, or copy it"
            )
        }
    }

    pub(crate) fn check_image(
        &self,
        format: Format,
        extent: Extent,
        can: FormatFeatures,
    ) -> Result<()> {
        let binding = &self.binding;
        let (able, verb) = match binding.kind() {
            Kind::StorageImage => (can.store, "store to"),
            Kind::SampledImage | Kind::CombinedImageSampler => (can.sample, "sample"),
            _ => return Err(self.wrong_kind("an image")),
        };
        ensure!(
            able,
            Unsupported,
            "binding {binding}: the device cannot {verb} images of {format}"
        );
        if let Some(declared) = binding.image() {
            let wanted = (declared.dimensions(), declared.is_arrayed());
            let given = (extent.dimensions(), extent.is_arrayed());
            let shape = |(n, arrayed)| format!("{n}D {}", if arrayed { "array" } else { "image" });
            ensure!(
                wanted == given,
                InvalidArgument,
                "binding {binding} is a {}, but got a {}",
                shape(wanted),
                shape(given)
            );
        }
        self.check_format(format, can.without_format)
    }

    pub(crate) fn check_format(&self, format: Format, can: WithoutFormat) -> Result<()> {
        let (binding, Some(declared)) = (&self.binding, self.binding.image()) else {
            return Ok(());
        };
        if let Some(wanted) = declared.format() {
            ensure!(
                wanted == format,
                InvalidArgument,
                "binding {binding} has the format {wanted}, but got {format}"
            );
        }
        let (wanted, given) = (declared.scalar_type(), format.scalar_type());
        ensure!(
            wanted == given || wanted.is_float() && given.is_float(),
            InvalidArgument,
            "binding {binding} has texels of {wanted}, but {format} gives {given}"
        );
        let does = binding.without_format;
        for (is_allowed, verb, flag) in
            [(can.read || !does.read, "read", "READ"), (can.write || !does.write, "write", "WRITE")]
        {
            ensure!(
                is_allowed,
                Unsupported,
                "binding {binding} declares no format, and the device cannot {verb} {format} that \
                 way (VK_FORMAT_FEATURE_2_STORAGE_{flag}_WITHOUT_FORMAT_BIT); declare the format \
                 in the shader, or use another format"
            );
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn wrong_kind(&self, given: &str) -> Error {
        let binding = &self.binding;
        error!(InvalidArgument, "binding {binding} takes a {}, but got {given}", binding.kind())
    }
}
