//! Elementwise operations by name, alone or nested.

use std::cell::OnceCell;

use pyo3::{prelude::*, pybacked::PyBackedStr, types::PyTuple};
use smallvec::SmallVec;
use vkrun::{
    Context, Result, Scalar,
    ops::{self, Elementwise, Operand},
};

use crate::{
    convert::Number,
    error::invalid,
    queue::queue,
    tensor::Tensor,
    types::{AnyExpression, Element, Type, with_type},
};

/// In Python, a tensor, a number, or a tuple of the index of an earlier step.
pub enum Input {
    Tensor(Py<Tensor>),
    Number(Scalar),
    Step(usize),
}

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    #[inline]
    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(tensor) = value.cast_exact::<Tensor>() {
            return Ok(Self::Tensor(tensor.to_owned().unbind()));
        }
        match value.is_exact_instance_of::<PyTuple>() {
            true => value.extract().map(|(index,)| Self::Step(index)),
            false => value.extract().map(|Number(number)| Self::Number(number)),
        }
    }
}

impl Input {
    fn tensor(&self) -> Option<&Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor.get()) } else { None }
    }
}

/// In Python, a tuple of the name, the type, and the inputs.
pub struct Step {
    name: PyBackedStr,
    /// That of the operands, or for a cast that of the result.
    ty: Type,
    inputs: SmallVec<[Input; 3]>,
}

impl FromPyObject<'_, '_> for Step {
    type Error = PyErr;

    #[inline]
    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let parts = value.cast::<PyTuple>()?;
        Ok(Self {
            name: parts.get_borrowed_item(0)?.extract()?,
            ty: parts.get_borrowed_item(1)?.extract()?,
            inputs: parts
                .iter_borrowed()
                .skip(2)
                .map(|it| it.extract())
                .collect::<PyResult<_>>()?,
        })
    }
}

/// The steps that are built so far, with the types of their results.
type Built<'a> = &'a [(OnceCell<AnyExpression<'a>>, OnceCell<Type>)];

impl Step {
    fn input(&self, index: usize) -> Result<&Input> {
        self.inputs.get(index).ok_or_else(|| invalid!("`{}` lacks an operand", &*self.name))
    }

    fn operand<'a, T: Element>(&'a self, index: usize, built: Built<'a>) -> Result<Operand<'a, T>> {
        match self.input(index)? {
            Input::Tensor(tensor) => tensor.get().typed().map(Operand::from),
            Input::Number(number) => T::from_scalar(*number).map(Operand::from),
            Input::Step(step) => earlier(built, *step).map(Operand::from),
        }
    }

    fn build<'a>(&'a self, built: Built<'a>) -> Result<(AnyExpression<'a>, Type)> {
        /// Applies a function of one operand of type `$T`, which cannot be a number.
        macro_rules! apply {
            ($function:expr, $T:ty) => {
                match self.input(0)? {
                    Input::Tensor(tensor) => erase($function(tensor.get().typed::<$T>()?)),
                    Input::Step(step) => erase($function(earlier::<$T>(built, *step)?)),
                    Input::Number(_) => return Err(invalid!("`{}` takes an array", &*self.name)),
                }
            };
        }
        macro_rules! by_name {
            ($($arity:ident $kind:ident: $($name:ident)*;)*) => {
                match &*self.name {
                    $($(stringify!($name) => with_type!($kind T = self.ty => $arity!($name, T)),)*)*
                    other => return Err(invalid!("there is no operation `{other}`")),
                }
            };
        }
        macro_rules! one {
            ($name:ident, $T:ty) => {
                apply!(ops::$name, $T)
            };
        }
        macro_rules! converting {
            ($name:ident, $T:ty) => {
                with_type!(any U = self.source_type(built)? => apply!(ops::$name::<$T>, U))
            };
        }
        macro_rules! two {
            ($name:ident, $T:ty) => {
                erase(ops::$name(self.operand::<$T>(0, built)?, self.operand::<$T>(1, built)?))
            };
        }
        macro_rules! three {
            ($name:ident, $T:ty) => {{
                let rest = (self.operand::<$T>(1, built)?, self.operand::<$T>(2, built)?);
                erase(ops::$name(self.operand(0, built)?, rest.0, rest.1))
            }};
        }
        Ok(by_name! {
            two any: add sub mul div minimum maximum remainder fmod eq ne lt le gt ge;
            two float: pow;
            two integer: and or xor shl shr;
            one any: copy neg abs relu;
            one float: gelu gelu_tanh silu sigmoid tanh recip sqrt rsqrt exp log sin cos erf;
            one float: floor ceil round is_nan is_inf is_finite;
            one integer: not;
            three any: where_ clamp;
            converting any: cast;
        })
    }

    fn source_type(&self, built: Built<'_>) -> Result<Type> {
        let found = match self.input(0)? {
            Input::Tensor(tensor) => Some(tensor.get().ty()),
            Input::Step(step) => built.get(*step).and_then(|it| it.1.get().copied()),
            Input::Number(_) => None,
        };
        found.ok_or_else(|| invalid!("`cast` takes an array"))
    }
}

fn erase<T: Element>(expression: Elementwise<'_, T>) -> (AnyExpression<'_>, Type) {
    (T::wrap_expression(expression), T::TYPE)
}

fn earlier<'a, T: Element>(built: Built<'a>, step: usize) -> Result<&'a Elementwise<'a, T>> {
    let found = built.get(step).and_then(|it| T::expression(&it.0));
    found.ok_or_else(|| invalid!("step {step} gives no {}", T::TYPE.name()))
}

/// As in NumPy, the output may overlap an input in any way. `is_clobbering` says that it does.
fn run<T: Element>(
    context: &Context,
    expression: &Elementwise<'_, T>,
    out: Option<&Tensor>,
    is_clobbering: bool,
) -> Result<Option<Tensor>> {
    match out.map(Tensor::typed).transpose()? {
        None => return expression.run(context).map(|it| Some(it.into())),
        Some(out) if is_clobbering => ops::copy(&expression.run(context)?).run_into(context, out),
        Some(out) => expression.run_into(context, out),
    }
    .map(|()| None)
}

/// Runs the last step, with the earlier ones nested in it. Gives the result, unless that goes to
/// `out`.
#[pyfunction]
#[pyo3(signature = (last, out=None, earlier=Vec::new()))]
pub fn elementwise(
    py: Python<'_>,
    last: Step,
    out: Option<&Tensor>,
    earlier: Vec<Step>,
) -> PyResult<Option<Tensor>> {
    let steps = || earlier.iter().chain([&last]);
    let inputs = || steps().flat_map(|step| &step.inputs).filter_map(Input::tensor);
    queue(py, inputs().map(Some).chain([out]), |context| {
        let built = Vec::from_iter(earlier.iter().map(|_| Default::default()));
        for (step, (expression, ty)) in earlier.iter().zip(&built as Built<'_>) {
            let made = step.build(&built)?;
            _ = (expression.set(made.0), ty.set(made.1));
        }
        let (root, ty) = last.build(&built)?;
        let root = OnceCell::from(root);
        let is_clobbering = out.is_some_and(|out| inputs().any(|input| out.may_clobber(input)));
        with_type!(any T = ty => {
            let root = T::expression(&root).expect("`erase` gave its type");
            run(context, root, out, is_clobbering)
        })
    })
}

/// Fills `out` with `value`, with its own indices, or with random numbers of which `value` is the
/// seed.
#[pyfunction]
pub fn generate(py: Python<'_>, name: &str, value: Input, out: &Tensor) -> PyResult<()> {
    queue(py, [value.tensor(), Some(out)], |context| {
        let (shape, ty) = (out.dims(), out.ty());
        let seed = || match &value {
            Input::Number(number) => u32::from_scalar(*number).map(Operand::from),
            other => other
                .tensor()
                .ok_or_else(|| invalid!("a step is no seed"))?
                .typed()
                .map(Operand::from),
        };
        match (name, &value) {
            ("fill", Input::Number(number)) => {
                with_type!(any T = ty => {
                    ops::fill(T::from_scalar(*number)?, shape).run_into(context, out.typed()?)
                })
            }
            ("arange", _) => {
                with_type!(any T = ty => ops::arange::<T>(shape).run_into(context, out.typed()?))
            }
            ("uniform", _) => {
                with_type!(float T = ty => {
                    ops::uniform::<T>(shape, seed()?).run_into(context, out.typed()?)
                })
            }
            ("normal", _) => {
                with_type!(float T = ty => {
                    ops::normal::<T>(shape, seed()?).run_into(context, out.typed()?)
                })
            }
            _ => Err(invalid!("there is no operation `{name}` of that operand")),
        }
    })
}
