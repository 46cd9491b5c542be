//! Arguments that own what they refer to.

use std::{fmt, sync::Arc};

use bytemuck::Pod;

use super::{Bind, Dispatch, Grid, Value};
use crate::{context::Buffer, plan::grid::Size, scalar::Scalar, shader::BindingKey};

/// A list of arguments that borrows nothing, for programs that build a dispatch at run time or keep
/// one in a struct.
///
/// Its methods work as those of [`Dispatch`] do, but take their resources by value. Nothing is
/// checked until it is given to a dispatch, which then acts as if the same calls had been made on
/// it.
///
/// ```
/// # let shader = vkrun::Shader::from_file("examples/scale.comp")?;
/// let ctx = vkrun::Context::new()?;
/// // SAFETY: the shader touches only `x[i]`, and only where `i < x.length()`.
/// let scale = unsafe { ctx.kernel(&shader)? };
/// let x = ctx.upload(&[1.0f32, 2.0])?;
///
/// let mut arguments = vkrun::Arguments::new();
/// arguments.bind("x", x.clone()).push("factor", 2.0f32).threads(x.len());
/// ctx.dispatch(&scale).arguments(&arguments).run()?;
/// ctx.dispatch(&scale).arguments(&arguments).push("factor", 10.0f32).run()?;
/// assert_eq!(x.to_vec()?, [20.0, 40.0]);
/// # Ok::<(), vkrun::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Arguments(Vec<Arc<dyn Argument>>);

trait Argument: Send + Sync {
    fn apply<'a>(&'a self, dispatch: &mut Dispatch<'a>);
}

/// A call on a dispatch, given the values that it takes.
type Setter<T> = for<'a> fn(&'a T, &mut Dispatch<'a>);

impl<T: Send + Sync> Argument for (T, Setter<T>) {
    fn apply<'a>(&'a self, dispatch: &mut Dispatch<'a>) {
        self.1(&self.0, dispatch);
    }
}

/// A [`BindingKey`] that owns its name.
enum OwnedKey {
    Name(Box<str>),
    Number(u32, u32),
}

impl OwnedKey {
    fn new(key: BindingKey<'_>) -> Self {
        match key {
            BindingKey::Name(name) => Self::Name(name.into()),
            BindingKey::Number(set, binding) => Self::Number(set, binding),
        }
    }

    fn get(&self) -> BindingKey<'_> {
        match *self {
            Self::Name(ref name) => BindingKey::Name(name),
            Self::Number(set, binding) => BindingKey::Number(set, binding),
        }
    }
}

impl Arguments {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    fn add<T: Send + Sync + 'static>(&mut self, values: T, set: Setter<T>) -> &mut Self {
        self.0.push(Arc::new((values, set)));
        self
    }

    /// As [`Dispatch::bind`]. An image with its sampler is the pair `(image, sampler)`.
    pub fn bind<'k, R>(&mut self, binding: impl Into<BindingKey<'k>>, resource: R) -> &mut Self
    where
        R: Send + Sync + 'static,
        for<'a> &'a R: Bind<'a>,
    {
        self.bind_element(binding, 0, resource)
    }

    /// As [`Dispatch::bind_element`].
    pub fn bind_element<'k, R>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        element: u32,
        resource: R,
    ) -> &mut Self
    where
        R: Send + Sync + 'static,
        for<'a> &'a R: Bind<'a>,
    {
        let values = (OwnedKey::new(binding.into()), element, resource);
        self.add(values, |(key, element, resource), dispatch| {
            dispatch.bind_element(key.get(), *element, resource);
        })
    }

    /// As [`Dispatch::push`].
    pub fn push(&mut self, member: &str, value: impl Value) -> &mut Self {
        let values: (Box<str>, Box<[Scalar]>) = (member.into(), value.scalars().collect());
        self.add(values, |(member, value), dispatch| _ = dispatch.push(member, &value[..]))
    }

    /// As [`Dispatch::push_bytes`].
    pub fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.add(bytes.to_vec(), |bytes, dispatch| _ = dispatch.push_bytes(bytes))
    }

    /// As [`Dispatch::uniform`].
    pub fn uniform<'k>(
        &mut self,
        binding: impl Into<BindingKey<'k>>,
        member: &str,
        value: impl Value,
    ) -> &mut Self {
        let values: (_, Box<str>, Box<[Scalar]>) =
            (OwnedKey::new(binding.into()), member.into(), value.scalars().collect());
        self.add(values, |(key, member, value), dispatch| {
            dispatch.uniform(key.get(), member, &value[..]);
        })
    }

    /// As [`Dispatch::threads`].
    pub fn threads(&mut self, threads: impl Grid) -> &mut Self {
        self.add(threads.axes().map(Size::Threads), |size, dispatch| {
            _ = dispatch.resize(size.clone())
        })
    }

    /// As [`Dispatch::groups`].
    pub fn groups(&mut self, groups: impl Grid) -> &mut Self {
        self.add(groups.axes().map(Size::Groups), |size, dispatch| {
            _ = dispatch.resize(size.clone())
        })
    }

    /// As [`Dispatch::indirect`].
    ///
    /// # Safety
    /// As for that method, in every dispatch that is given this list.
    pub unsafe fn indirect(&mut self, groups: Buffer<u32>) -> &mut Self {
        // SAFETY: the caller's promise.
        self.add(groups, |groups, dispatch| _ = unsafe { dispatch.indirect(groups) })
    }

    /// As [`Dispatch::reads`].
    ///
    /// # Safety
    /// As for that method, in every dispatch that is given this list.
    pub unsafe fn reads<T: Pod>(&mut self, buffer: Buffer<T>) -> &mut Self {
        self.add(buffer, |buffer, dispatch| _ = dispatch.reach(buffer, false))
    }

    /// As [`Dispatch::writes`].
    ///
    /// # Safety
    /// As for that method, in every dispatch that is given this list.
    pub unsafe fn writes<T: Pod>(&mut self, buffer: Buffer<T>) -> &mut Self {
        self.add(buffer, |buffer, dispatch| _ = dispatch.reach(buffer, true))
    }
}

impl<'a> Dispatch<'a> {
    /// Sets every argument in the list, in order. Later calls may replace some of them.
    pub fn arguments(&mut self, arguments: &'a Arguments) -> &mut Self {
        arguments.0.iter().for_each(|argument| argument.apply(self));
        self
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arguments").field("len", &self.0.len()).finish_non_exhaustive()
    }
}
