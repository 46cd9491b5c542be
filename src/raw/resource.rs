//! Anything that a command can use.

use std::sync::{Arc, atomic::AtomicUsize};

use parking_lot::Mutex;

use super::{Buffer, BufferView, Image, Sampler};

/// The Vulkan object behind a [`Resource`].
pub(crate) enum Kind {
    Buffer(Buffer),
    Image(Image),
    Sampler(Sampler),
    Texels(BufferView),
}

/// A Vulkan object with a small number, which is unique among those that are alive.
pub(crate) struct Resource {
    id: usize,
    /// The resource's index in the list of the last stream that used it, which saves that stream a
    /// search.
    pub index_hint: AtomicUsize,
    kind: Kind,
}

/// The highest number of ids that were ever in use at once, and the ids below it that are free.
static IDS: Mutex<(usize, Vec<usize>)> = Mutex::new((0, Vec::new()));

impl Resource {
    pub(crate) fn new(kind: Kind) -> Arc<Self> {
        let (count, free) = &mut *IDS.lock();
        let id = free.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1));
        Arc::new(Self { id, index_hint: AtomicUsize::new(0), kind })
    }

    #[inline]
    pub(crate) fn id(&self) -> usize {
        self.id
    }

    #[inline]
    pub(crate) fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The buffer, where the public handle's type has shown that it is one.
    #[inline]
    pub(crate) fn buffer(&self) -> &Buffer {
        let Kind::Buffer(buffer) = &self.kind else { unreachable!("a buffer's handle holds one") };
        buffer
    }

    pub(crate) fn as_buffer(&self) -> Option<&Buffer> {
        if let Kind::Buffer(buffer) = &self.kind { Some(buffer) } else { None }
    }

    /// The image, where the public handle's type has shown that it is one.
    pub(crate) fn image(&self) -> &Image {
        let Kind::Image(image) = &self.kind else { unreachable!("an image's handle holds one") };
        image
    }

    /// The texel view, where the public handle's type has shown that it is one.
    pub(crate) fn texels(&self) -> &BufferView {
        let Kind::Texels(view) = &self.kind else { unreachable!("a texel buffer holds one") };
        view
    }

    /// Whether it is a buffer that the host can reach.
    #[inline]
    pub(crate) fn is_mapped(&self) -> bool {
        matches!(&self.kind, Kind::Buffer(buffer) if buffer.is_mapped())
    }

    /// Whether it is a buffer that the host may read in place.
    #[inline]
    pub(crate) fn is_read_by_host(&self) -> bool {
        matches!(&self.kind, Kind::Buffer(buffer) if buffer.is_read_by_host())
    }

    /// Names a buffer or an image for layers and debuggers. No other thread may be recording it.
    pub(crate) fn set_name(&self, name: &str) {
        match &self.kind {
            Kind::Buffer(buffer) => buffer.device.set_name(buffer.handle, name),
            Kind::Image(image) => image.device.set_name(image.handle, name),
            Kind::Sampler(_) | Kind::Texels(_) => {}
        }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        IDS.lock().1.push(self.id);
    }
}
