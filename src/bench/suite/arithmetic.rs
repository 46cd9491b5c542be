//! The peak rates of the arithmetic and matrix units.
//!
//! The numbers are small integers, so every result is exact, and depends on the count of steps.

use std::array;

use super::{Figure, Setting, builtin, repeats};
use crate::{
    Context, CooperativeMatrix, Feature, Kernel, MatrixScope, Result, ScalarType, Shader,
    bench::Workload, error::error, f16,
};

// As in `arithmetic.comp`.
const CHAINS: usize = 8;
const STEPS_PER_ROUND: u32 = 32;
const PERIOD: u32 = 61;

/// Odd, so that a step loses no bits.
const INTEGER_FACTOR: u32 = 1_664_525;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Number {
    F32,
    F16,
    U32,
}

pub(super) fn multiply_add(on: Setting<'_>, number: Number) -> Result<Figure> {
    let packed_ones = u32::from(f16::ONE.to_bits()) * 0x1_0001;
    let (name, steps, factor, addend) = match number {
        Number::F32 => ("arithmetic_f32", 1024, 1, 1),
        // Few enough steps that the chains stay below 2048.
        Number::F16 => ("arithmetic_f16", 896, packed_ones, packed_ones),
        Number::U32 => ("arithmetic_u32", 1024, INTEGER_FACTOR, 0),
    };
    let kernel = builtin(on.context, name)?;
    let threads = on.size(1 << 12, 1 << 18, 1 << 22);
    let totals = on.context.zeros::<u32>(threads)?;
    let right: Vec<u32> = (0..PERIOD).map(|start| chain_total(start, number, steps)).collect();
    let workload = Workload::new(on.context, |context| {
        (context.dispatch(&kernel))
            .bind("totals", &totals)
            .push("rounds", steps / STEPS_PER_ROUND)
            .push("factor", factor)
            .push("addend", addend)
            .threads(threads)
            .run()
    });
    let measurement = on.bench.measure(&workload.check(&totals, |found| repeats(found, &right)))?;
    let multiply_adds = threads as f64 * (2 * CHAINS) as f64 * f64::from(steps);
    Ok(on.figure(measurement).computing(2.0 * multiply_adds))
}

/// What an invocation of `arithmetic.comp` gives.
fn chain_total(start: u32, number: Number, steps: u32) -> u32 {
    let lanes = (0..2).flat_map(|lane| {
        let mut chains: [u32; CHAINS] = array::from_fn(|c| start + 2 * c as u32 + lane);
        for c in (0..steps).flat_map(|_| 0..CHAINS) {
            let other = chains[(c + CHAINS / 2) % CHAINS];
            chains[c] = match number {
                Number::U32 => chains[c].wrapping_mul(INTEGER_FACTOR).wrapping_add(other),
                Number::F32 | Number::F16 => chains[c] + 1,
            };
        }
        chains
    });
    lanes.fold(0, u32::wrapping_add)
}

// As in `matrix.comp`.
const ROWS: usize = 2;
const COLUMNS: usize = 4;
const SUBGROUPS_PER_WORKGROUP: u32 = 4;

pub(super) fn matrix(on: Setting<'_>) -> Result<Figure> {
    let context = on.context;
    let shape = largest_shape(context)?;
    let kernel = matrix_kernel(context, shape)?;
    let [m, n, k] = [shape.m, shape.n, shape.k].map(|side| side as usize);
    let (groups, steps) = (on.size(1 << 3, 1 << 10, 1 << 14), on.size(128, 512, 512));
    let subgroups = groups * SUBGROUPS_PER_WORKGROUP as usize;

    let a: Vec<f32> = (0..ROWS * m * k).map(|i| (i % 5) as f32 - 2.0).collect();
    let b: Vec<f32> = (0..COLUMNS * k * n).map(|i| (i % 7) as f32 - 3.0).collect();
    let right: Vec<f32> = sum_of_products(&a, &b, [m, n, k]).map(|x| x * steps as f32).collect();
    let halves = |x: &[f32]| context.upload(&Vec::from_iter(x.iter().copied().map(f16::from_f32)));
    let (a, b, totals) = (halves(&a)?, halves(&b)?, context.zeros::<f32>(subgroups * m * n)?);

    let workload = Workload::new(context, |context| {
        (context.dispatch(&kernel))
            .bind("a", &a)
            .bind("b", &b)
            .bind("totals", &totals)
            .push("steps", steps)
            .groups(groups)
            .run()
    });
    let is_right = |found: &[f32]| found.chunks(m * n).all(|tile| tile == right);
    let measurement = on.bench.measure(&workload.check(&totals, is_right))?;
    let products = (subgroups * ROWS * COLUMNS) as f64 * steps as f64;
    Ok(on.figure(measurement).computing(products * (2 * m * n * k) as f64))
}

fn largest_shape(context: &Context) -> Result<&CooperativeMatrix> {
    use ScalarType::{F16, F32};
    let device = context.physical_device();
    let usable = device.cooperative_matrices().iter().filter(|shape| {
        [shape.a, shape.b, shape.c, shape.result] == [F16, F16, F32, F32]
            && shape.scope == MatrixScope::Subgroup
    });
    usable.max_by_key(|shape| shape.m * shape.n * shape.k).ok_or_else(|| {
        error!(Unsupported, "{} has no cooperative matrices of f16 with f32 sums", device.name())
    })
}

fn matrix_kernel(context: &Context, shape: &CooperativeMatrix) -> Result<Kernel> {
    let device = context.physical_device();
    let subgroups = device.subgroups();
    let mut builder = (context.adapter().kernel(&Shader::builtin("bench/matrix")?))
        .spec(0, SUBGROUPS_PER_WORKGROUP * subgroups.size)
        .spec("M", shape.m)
        .spec("N", shape.n)
        .spec("K", shape.k);
    if subgroups.can_require_size {
        builder = builder.subgroup_size(subgroups.size);
    }
    if device.has(Feature::ComputeFullSubgroups) {
        builder = builder.full_subgroups(true);
    }
    // SAFETY: the subgroup size is fixed, so a workgroup has `SUBGROUPS_PER_WORKGROUP` subgroups,
    // and `matrix` gives each its tile of `totals`, with operands of this shape.
    unsafe { builder.build() }
}

/// The sum of every matrix in `a` times every matrix in `b`, row by row.
fn sum_of_products(a: &[f32], b: &[f32], [m, n, k]: [usize; 3]) -> impl Iterator<Item = f32> {
    (0..m * n).map(move |at| {
        let dot = |a: &[f32], b: &[f32]| -> f32 {
            (0..k).map(|i| a[at / n * k + i] * b[i * n + at % n]).sum()
        };
        a.chunks(m * k).flat_map(|a| b.chunks(k * n).map(move |b| dot(a, b))).sum()
    })
}
