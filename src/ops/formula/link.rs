//! Writes a formula's kernel, as calls to the functions of `elementwise.comp`.

use std::sync::OnceLock;

use super::{
    Action, Formula, Function, StepId, Store,
    program::{Program, Word},
};
use crate::{
    Adapter, Body, Feature, Id, Kernel, Library, Result, Shader,
    error::ensure,
    ops::{
        kernel::{Access, KernelKey, Source},
        storage::Storage,
    },
};

/// The functions that a kernel's name lists.
const NAMED: usize = 4;

fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library>> = OnceLock::new();
    let load = || Library::new(Shader::builtin("ops/elementwise")?.spirv());
    LIBRARY.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// What the names of the functions on a type begin with.
fn family(storage: Storage) -> &'static str {
    match storage.widened() {
        Storage::F64 => "double",
        Storage::I64 => "long",
        Storage::F32 => "float",
        _ => "integer",
    }
}

impl<const N: usize> Program<N> {
    #[cold]
    pub(super) fn build(
        &self,
        adapter: &Adapter,
        formula: &Formula,
        store: Store,
        workgroup: usize,
    ) -> Result<Kernel> {
        // Aligned quads would do without, but a type must not work for only some shapes.
        let (device, storage) = (adapter.physical_device(), formula.storage(store.value));
        let mut stored = formula.tensors().map(|tensor| tensor.storage).chain([storage]);
        ensure!(
            device.has(Feature::StorageBuffer16BitAccess) || stored.all(|it| it.size() != 2),
            Unsupported,
            "16-bit elements need {}, which {} lacks",
            Feature::StorageBuffer16BitAccess.name(),
            device.name()
        );
        let mut writer = Writer {
            body: library()?.rewrite("program")?,
            program: self,
            formula,
            has_bytes: device.has(Feature::StorageBuffer8BitAccess),
        };
        writer.write(store)?;

        let functions = formula.steps.iter().filter_map(|step| match step.action {
            Action::Apply(function, _) => Some(function.name()),
            _ => None,
        });
        let name = Vec::from_iter(["ops/elementwise"].into_iter().chain(functions.take(NAMED)));
        let shader = Shader::derived(&name.join("_"), writer.body.link())?;
        let mut key = KernelKey::new(Source::Elementwise);
        key.constants[..2].copy_from_slice(&[workgroup as u32, self.quads as u32]);
        key.accesses[0] = Some(Access { storage, aligned: self.aligned[N - 1] });
        key.build(adapter, &shader, &["WORKGROUP", "QUADS"])
    }
}

struct Writer<'a, 'f, const N: usize> {
    body: Body<'static>,
    program: &'a Program<N>,
    formula: &'a Formula<'f>,
    has_bytes: bool,
}

/// The results so far for one of an invocation's quads.
struct Quad<const N: usize> {
    /// Where its elements are in each slot.
    addresses: [Id; N],
    /// Zero for a step that is still to come.
    values: Vec<Id>,
}

impl<const N: usize> Writer<'_, '_, N> {
    /// The plain loads of all quads come first, so that they are in flight together. The stores
    /// come last, because the result may be an input, and two quads may be the same.
    fn write(&mut self, store: Store) -> Result<()> {
        let mut quads = Vec::new();
        for quad in 0..self.program.quads {
            let mut quad = self.locate(quad)?;
            self.compute(&mut quad, store, true)?;
            quads.push(quad);
        }
        quads.iter_mut().try_for_each(|quad| self.compute(quad, store, false))?;
        quads.iter().try_for_each(|quad| self.store(quad, store))
    }

    /// Calls a function with constants as its first arguments.
    fn call(&mut self, name: &str, constants: &[u32], rest: &[Id]) -> Result<Id> {
        let constants = Vec::from_iter(constants.iter().map(|&value| self.body.constant(value)));
        self.body.call(name, &[&constants, rest].concat())
    }

    fn word(&mut self, word: Word) -> Result<Id> {
        match word {
            Word::ZERO => Ok(self.body.constant(0)),
            Word::ONE => Ok(self.body.constant(1)),
            Word(index) => self.call("argument", &[index.into()], &[]),
        }
    }

    /// The binding of a slot that has a tensor.
    fn binding(&self, slot: usize) -> Option<u32> {
        let sources = &self.formula.sources;
        if slot == N - 1 {
            return Some(0);
        }
        sources.get(slot)?.tensor()?;
        Some(sources[..=slot].iter().filter_map(|source| source.tensor()).count() as u32)
    }

    /// Splits the index of a quad into its place in the row, and a coordinate along each other
    /// axis.
    fn coordinates(&mut self, mut index: Id, row_length: Id) -> Result<Vec<Id>> {
        let axes = &self.program.axes;
        let mut coordinates = Vec::new();
        for (axis, &(size, _)) in axes[..axes.len() - 1].iter().enumerate() {
            let size = if axis == 0 {
                self.body.call("quads_in", &[row_length])?
            } else {
                self.word(size)?
            };
            coordinates.push(self.body.call("remainder_of", &[index, size])?);
            index = self.body.call("quotient_of", &[index, size])?;
        }
        coordinates.push(index);
        Ok(coordinates)
    }

    fn locate(&mut self, quad: usize) -> Result<Quad<N>> {
        let Program { origins, axes, aligned, .. } = self.program;
        let mut index = self.body.parameter;
        if quad > 0 {
            let quad = self.body.constant(quad as u32);
            index = self.body.call("later_quad", &[index, quad])?;
        }
        let row_length = self.word(axes[0].0)?;
        let coordinates = self.coordinates(index, row_length)?;
        let columns = match aligned[N - 1] {
            true => self.body.call("aligned_columns", &[coordinates[0]])?,
            false => self.body.call("spread_columns", &[coordinates[0], row_length])?,
        };

        let mut addresses = [0; N];
        for slot in (0..self.formula.sources.len()).chain([N - 1]) {
            let mut row = match self.binding(slot) {
                Some(binding) => self.call("origin", &[binding], &[])?,
                None => self.word(origins[slot])?,
            };
            for (&coordinate, (_, strides)) in coordinates.iter().zip(axes).skip(1) {
                let stride = self.word(strides[slot])?;
                row = self.body.call("advance", &[row, coordinate, stride])?;
            }
            let stride = self.word(axes[0].1[slot])?;
            addresses[slot] = self.body.call("addresses", &[row, columns, stride])?;
        }
        Ok(Quad { addresses, values: vec![0; self.formula.steps.len()] })
    }

    /// Writes the steps that have no operands, or else the others.
    fn compute(&mut self, quad: &mut Quad<N>, store: Store, leaves: bool) -> Result<()> {
        let mut numbers = self.program.numbers.iter();
        let steps = self.formula.steps.iter().enumerate();
        for (id, step) in steps.filter(|(_, step)| step.operands().is_empty() == leaves) {
            let value = match step.action {
                Action::Read { source, offset } => {
                    self.read(quad, source as usize, offset, step.storage)?
                }
                Action::Number(_) => {
                    let words = numbers.by_ref().take(step.storage.size().div_ceil(4));
                    let words = words.map(|&word| self.word(word)).collect::<Result<Vec<_>>>()?;
                    let name = if words.len() == 2 { "long_number" } else { "word_number" };
                    self.body.call(name, &words)?
                }
                Action::Literal(value) if step.storage.size() == 8 => {
                    self.call("long_number", &[value, 0], &[])?
                }
                Action::Literal(value) => self.call("word_number", &[value], &[])?,
                Action::Apply(function, _) => {
                    self.apply(quad, function, step.operands(), step.storage)?
                }
            };
            // A store rounds its value itself, and so does a load.
            let settles = matches!(step.action, Action::Apply(..))
                && (id as StepId != store.value || id + 1 < quad.values.len());
            let settle = format!("{}_settle", family(step.storage));
            quad.values[id] =
                if settles { self.call(&settle, &[step.storage as u32], &[value])? } else { value };
        }
        Ok(())
    }

    fn apply(
        &mut self,
        quad: &Quad<N>,
        function: Function,
        operands: &[StepId],
        result: Storage,
    ) -> Result<Id> {
        let first = self.formula.storage(operands[0]);
        let values = Vec::from_iter(operands.iter().map(|&id| quad.values[id as usize]));
        if function == Function::Cast {
            let name = format!("{}_to_{}", family(first), family(result));
            return self.call(&name, &[first as u32, result as u32], &values);
        }
        let storage = if function.is_test() { first } else { result };
        self.call(&format!("{}_{}", family(storage), function.name()), &[storage as u32], &values)
    }

    /// What follows `load_` or `store_` in the name of a slot's access.
    fn access(&self, slot: usize, storage: Storage) -> String {
        match storage.size() * 8 {
            bits if self.program.aligned[slot] => format!("quad_{bits}"),
            8 if !self.has_bytes => "8_by_words".into(),
            bits => bits.to_string(),
        }
    }

    fn addresses(&mut self, quad: &Quad<N>, slot: usize, offset: Option<StepId>) -> Result<Id> {
        let at = quad.addresses[slot];
        offset.map_or(Ok(at), |by| self.body.call("offset_by", &[at, quad.values[by as usize]]))
    }

    fn read(
        &mut self,
        quad: &Quad<N>,
        slot: usize,
        offset: Option<StepId>,
        storage: Storage,
    ) -> Result<Id> {
        let at = self.addresses(quad, slot, offset)?;
        let Some(binding) = self.binding(slot) else { return Ok(at) };
        self.call(
            &format!("load_{}_{binding}", self.access(slot, storage)),
            &[storage as u32],
            &[at],
        )
    }

    fn store(&mut self, quad: &Quad<N>, store: Store) -> Result<()> {
        let at = self.addresses(quad, N - 1, store.offset)?;
        let wanted = match store.condition {
            Some(condition) => quad.values[condition as usize],
            None => self.call("word_number", &[1], &[])?,
        };
        let storage = self.formula.storage(store.value);
        let name = format!("store_{}", self.access(N - 1, storage));
        self.call(&name, &[storage as u32], &[at, wanted, quad.values[store.value as usize]])?;
        Ok(())
    }
}
