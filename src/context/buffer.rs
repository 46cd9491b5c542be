//! Typed device memory.

use std::{
    any::type_name,
    fmt,
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    panic::Location,
    sync::Arc,
};

use bytemuck::Pod;

use super::{
    Context,
    command::{Arg, Command},
    handle::Handle,
};
use crate::{
    debug::finding,
    error::{Bytes, Result, ensure, error},
    message::{Message, Severity},
    plan::{
        fill::{self, FillPart},
        memory::MemoryDomain,
    },
    raw::{Action, Resource, fork},
    spirv::instrument::sanitizer::SanitizerMode,
};

/// Typed device memory, or a range of some.
///
/// Clones, [slices](Self::slice) and [casts](Self::cast) are views of the same memory, which lives
/// until the last of them is dropped and the GPU is done with it. A buffer belongs to the context
/// that made it; its methods queue their work there, in order with dispatches.
///
/// ```
/// # let ctx = vkrun::Context::new()?;
/// let x = ctx.upload(&[1u32, 2, 3, 4])?;
/// let (front, back) = (x.slice(..2)?, x.slice(2..)?);
/// back.copy_from(&front)?;
/// front.fill(0)?;
/// assert_eq!(x.to_vec()?, [0, 0, 1, 2]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[doc(alias("CUdeviceptr", "VkBuffer", "cudaFree"))]
pub struct Buffer<T> {
    pub(super) handle: Arc<Handle>,
    offset: u64,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl Context {
    /// A new buffer that holds a copy of `data`.
    ///
    /// # Errors
    /// If memory runs out, the size is above the device's limit, or this is a capture.
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        self.forbid_capture("upload")?;
        let buffer = self.allocate(data.len(), MemoryDomain::Device)?;
        self.write(buffer.arg(true), bytemuck::cast_slice(data))?;
        Ok(buffer)
    }

    /// A new buffer of `len` zeros. In a graph, every replay zeroes it again.
    ///
    /// # Errors
    /// If memory runs out, or the size is above the device's limit.
    #[track_caller]
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len, MemoryDomain::Device)?;
        self.initialise(&buffer.handle, 0)?;
        Ok(buffer)
    }

    /// A new buffer of `len` elements, holding whatever its memory last held.
    ///
    /// # Safety
    /// Each element must be written before it is read, by the host or by a kernel.
    ///
    /// # Errors
    /// If memory runs out, or the size is above the device's limit.
    #[track_caller]
    #[doc(alias = "cudaMalloc")]
    pub unsafe fn uninit<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len, MemoryDomain::Device)?;
        let checks = self.adapter().settings().checks;
        if checks.poison {
            self.initialise(&buffer.handle, u32::MAX)?;
        } else if checks.non_finite {
            // The check for non-finite values looks only at values that a dispatch changes, so an
            // infinity left in reused memory would hide a new one.
            self.initialise(&buffer.handle, 0)?;
        }
        if self.adapter().sanitizer_modes().contains(SanitizerMode::Init) {
            buffer.handle.written.unset(buffer.handle.size, std::iter::once(0..buffer.handle.size));
        }
        Ok(buffer)
    }

    pub(super) fn allocate<T: Pod>(&self, len: usize, domain: MemoryDomain) -> Result<Buffer<T>> {
        let size = size_of_many::<T>(len)?;
        let handle = match self.active_capture() {
            None => Handle::buffer(&self.core, size, domain)?,
            Some(capture) => capture.buffer(&self.core, size)?,
        };
        Ok(Buffer::whole(handle))
    }

    /// Fills a new buffer with a 32-bit word. During a capture the fill is captured; otherwise it
    /// is queued at once.
    #[track_caller]
    pub(super) fn initialise(&self, handle: &Arc<Handle>, word: u32) -> Result<()> {
        fill_whole(handle, word, |fill| match self.is_capturing() {
            true => self.submit(fill),
            false => self.queue_now(fill),
        })
    }

    /// Zeroes a buffer that has just got its memory, even during a capture.
    #[track_caller]
    pub(super) fn zero_now(&self, handle: &Arc<Handle>) -> Result<()> {
        fill_whole(handle, 0, |fill| self.queue_now(fill))
    }
}

/// A buffer's capacity is a whole number of 32-bit words, so one `vkCmdFillBuffer` fills all of it.
#[track_caller]
fn fill_whole(
    handle: &Arc<Handle>,
    word: u32,
    queue: impl FnOnce(&Command<'_>) -> Result<()>,
) -> Result<()> {
    let words = Arg::whole(handle, true).part(0, handle.size.next_multiple_of(4));
    if words.size == 0 { Ok(()) } else { queue(&Command::transfer(&Action::Fill(word), &[words])) }
}

pub(super) fn size_of_many<T>(len: usize) -> Result<u64> {
    (len as u64).checked_mul(element_size::<T>()?).ok_or_else(|| {
        error!(LimitExceeded, "{len} of {} are more bytes than fit in 64 bits", type_name::<T>())
    })
}

fn element_size<T>() -> Result<u64> {
    ensure!(
        size_of::<T>() > 0,
        InvalidArgument,
        "a buffer cannot hold {}, which has no size",
        type_name::<T>()
    );
    Ok(size_of::<T>() as u64)
}

impl<T: Pod> Buffer<T> {
    /// `T` must have a size.
    pub(super) fn whole(handle: Arc<Handle>) -> Self {
        let len = (handle.size / size_of::<T>() as u64) as usize;
        Self { handle, offset: 0, len, element: PhantomData }
    }

    #[inline]
    pub(super) fn arg(&self, write: bool) -> Arg<'_> {
        Arg {
            handle: &self.handle,
            offset: self.offset,
            size: self.size_bytes(),
            write,
            element: None,
        }
    }

    /// The buffer's memory. A buffer that was made in a capture and has no memory yet is allocated
    /// and zeroed now, because the capture may never end successfully.
    pub(super) fn resource(&self) -> Result<&Arc<Resource>> {
        fork::check()?;
        if self.handle.resource.get().is_none() {
            self.handle.ensure_memory()?;
            self.context().zero_now(&self.handle)?;
        }
        self.handle.resource()
    }

    /// Its elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its size in bytes.
    #[inline]
    pub fn size_bytes(&self) -> u64 {
        self.len as u64 * size_of::<T>() as u64
    }

    /// Where this view starts in its memory, in bytes.
    pub fn offset_bytes(&self) -> u64 {
        self.offset
    }

    /// The context that the buffer's methods use. On a thread that is capturing on that context,
    /// the result is the capture's context, so code that is handed only buffers works in a graph
    /// too.
    pub fn context(&self) -> Context {
        Context::of(&self.handle)
    }

    /// Names its memory, for errors, validation messages and debuggers.
    ///
    /// Name it before it is cloned, sliced or captured. Vulkan forbids naming an object that
    /// another thread may be using, so if you name it later, the validation layer and debuggers
    /// keep the old name.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.handle.rename(name);
        self
    }

    /// The name of its memory, if it has one.
    pub fn name(&self) -> Option<String> {
        self.handle.name.lock().clone()
    }

    /// A view of a range of its elements.
    ///
    /// # Errors
    /// If the range is backwards or out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        ensure!(
            start <= end && end <= self.len as u128,
            InvalidArgument,
            "the range {start}..{end} is not within the buffer's {} elements",
            self.len
        );
        Ok(self.view(self.offset + start as u64 * size_of::<T>() as u64, (end - start) as usize))
    }

    /// A view of the same bytes as another type.
    ///
    /// # Errors
    /// If the bytes are not a whole number of `U`, or do not start at a multiple of its alignment.
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        let (size, each, name) = (self.size_bytes(), element_size::<U>()?, type_name::<U>());
        ensure!(
            size.is_multiple_of(each),
            InvalidArgument,
            "cannot cast {} to {name}, which takes {}",
            Bytes(size),
            Bytes(each)
        );
        ensure!(
            self.offset.is_multiple_of(align_of::<U>() as u64),
            InvalidArgument,
            "cannot cast a view at byte {} to {name}, which is aligned to {}",
            self.offset,
            align_of::<U>()
        );
        let len = usize::try_from(size / each).map_err(|_| {
            error!(LimitExceeded, "{} hold more of {name} than fit in a usize", Bytes(size))
        })?;
        Ok(self.view(self.offset, len))
    }

    /// Extends the view backwards to an offset at which it can be bound, and returns it with the
    /// number of elements that were added. A kernel that skips those elements can work on a view at
    /// any offset. The offset of a storage buffer binding must be a multiple of
    /// `minStorageBufferOffsetAlignment` (VUID-VkWriteDescriptorSet-descriptorType-00328).
    ///
    /// If no whole number of elements reaches such an offset, the view stays as it is.
    pub fn align_down(&self) -> (Self, usize) {
        let limits = self.handle.core.adapter.physical_device().limits();
        let (alignment, each) =
            (limits.min_storage_buffer_offset_alignment.max(1), size_of::<T>() as u64);
        let gaps = (self.offset % alignment..=self.offset).step_by(alignment as usize);
        let gap = gaps.take(each as usize).find(|gap| gap.is_multiple_of(each)).unwrap_or(0);
        let added = (gap / each) as usize;
        (self.view(self.offset - gap, self.len + added), added)
    }

    /// The 32-bit words that the view touches, and the bytes before it in the first. Memory that
    /// vkrun allocates is whole words, so only a foreign buffer can end too soon.
    pub(crate) fn whole_words(&self) -> Result<(Buffer<u8>, usize)> {
        let (start, end) =
            (self.offset / 4 * 4, (self.offset + self.size_bytes()).next_multiple_of(4));
        ensure!(
            self.handle.domain.is_some() || end <= self.handle.size,
            Unsupported,
            "the device lacks storageBuffer8BitAccess, so it accesses bytes in words of four, but \
             {} ends within one; make its size a multiple of four",
            self.handle
        );
        Ok((self.view(start, (end - start) as usize), (self.offset - start) as usize))
    }

    fn view<U>(&self, offset: u64, len: usize) -> Buffer<U> {
        Buffer { handle: self.handle.clone(), offset, len, element: PhantomData }
    }

    /// Whether the two views have a byte in common.
    pub fn overlaps<U: Pod>(&self, other: &Buffer<U>) -> bool {
        self.arg(false).overlaps(other.arg(false))
    }

    /// Whether the two views cover exactly the same bytes.
    pub fn same_range<U: Pod>(&self, other: &Buffer<U>) -> bool {
        self.arg(false).same_range(other.arg(false))
    }

    /// Sets every element to `value`.
    ///
    /// # Errors
    /// If the buffer is frozen or mapped.
    #[track_caller]
    #[doc(alias = "cudaMemset")]
    pub fn fill(&self, value: T) -> Result<()> {
        let (context, all) = (self.context(), self.arg(true));
        if self.is_empty() {
            return all.check_owner(&context.core);
        }
        let to = |offset, size| Arg { offset, size, ..all };
        for step in fill::steps(all.offset..all.offset + all.size, bytemuck::bytes_of(&value)) {
            match step {
                FillPart::Words(range, word) => {
                    let words = [to(range.start, range.end - range.start)];
                    context.submit(&Command::transfer(&Action::Fill(word), &words))
                }
                FillPart::Bytes(offset, bytes) => {
                    let seed = Handle::holding(&context.core, &bytes)?;
                    let ends = [Arg::whole(&seed, false), to(offset, seed.size)];
                    context.submit(&Command::transfer(&Action::Copy, &ends))
                }
                FillPart::Repeat(range) => {
                    let size = range.end - range.start;
                    let ends = [self.arg(false).part(0, size), to(range.start, size)];
                    context.submit(&Command::transfer(&Action::Copy, &ends))
                }
            }?;
        }
        Ok(())
    }

    /// Where this view starts in the device's address space, for a shader's buffer references.
    ///
    /// A dispatch that reaches the buffer this way must declare so, with
    /// [`reads`](crate::Dispatch::reads) or [`writes`](crate::Dispatch::writes).
    ///
    /// # Errors
    /// If the device lacks `bufferDeviceAddress`.
    pub fn device_address(&self) -> Result<u64> {
        let name = self.handle.core.adapter.physical_device().name();
        let base = self.resource()?.buffer().address();
        Ok(base.ok_or_else(|| error!(Unsupported, "{name} lacks bufferDeviceAddress"))?
            + self.offset)
    }

    /// Reports the elements that the host is about to get, and that the sanitizer knows were never
    /// written. An element that is written in part, such as a struct with padding, is no finding.
    #[track_caller]
    pub(super) fn check_written(&self) -> Result<()> {
        if !self.handle.written.has_unset() {
            return Ok(());
        }
        let each = size_of::<T>() as u64;
        let runs = self
            .arg(false)
            .unwritten()
            .into_iter()
            .map(|run| run.start.div_ceil(each)..run.end / each);
        let runs = Vec::from_iter(runs.filter(|run| !run.is_empty()));
        let Some(first) = runs.first() else { return Ok(()) };
        let count: u64 = runs.iter().map(|run| run.end - run.start).sum();
        let (start, buffer, len) = (first.start, &self.handle, self.len);
        let text = format!(
            "element {start} of {buffer} is read back, but was never written ({count} of {len} \
             were not)"
        );
        let message = Message {
            buffers: self.name().into_iter().collect(),
            caller: Some(Location::caller()),
            ..finding(SanitizerMode::Init, Severity::Error, text)
        };
        self.handle.core.adapter.message_queue().deliver_now(vec![message])
    }

    pub(super) fn check_len(&self, verb: &str, len: usize) -> Result<()> {
        ensure!(
            len == self.len,
            InvalidArgument,
            "cannot {verb} {len} elements, as the buffer has {}; use a `slice` of equal length",
            self.len
        );
        Ok(())
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("name", &*self.handle.name.lock())
            .field("element", &type_name::<T>())
            .field("len", &self.len)
            .field("offset_bytes", &self.offset)
            .finish()
    }
}
