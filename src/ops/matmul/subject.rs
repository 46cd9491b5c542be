//! All that the choice of a product's plan depends on, but for the device.

use xxhash_rust::xxh3::xxh3_128;

use super::{
    operand::Matrices,
    plan::{Plan, plans},
    tiling::{MatmulPath, Problem, VECTOR},
    units::Units,
};
use crate::{
    Result,
    ops::{op::Op, storage::Storage},
};

#[derive(Debug)]
pub(super) struct Subject {
    problem: Problem,
    types: [Storage; 3],
    path: Option<MatmulPath>,
}

impl Subject {
    pub fn of(matrices @ [a, b, result]: [&Matrices; 3], path: Option<MatmulPath>) -> Self {
        let problem = Problem {
            batch: result.batch.layout.len(),
            m: result.rows(),
            n: result.columns(),
            k: a.columns(),
            a_row_major: a.row_major,
            b_row_major: b.row_major,
            has_vectors: a.has_vectors(VECTOR) && b.has_vectors(VECTOR),
            sizes: matrices.map(|it| if it.format.is_some() { 1 } else { it.batch.storage.size() }),
            has_windows: a.windows.is_some(),
        };
        // The kernel turns quantised weights into `f16`.
        let types =
            matrices.map(|it| if it.format.is_some() { Storage::F16 } else { it.batch.storage });
        Self { problem, types, path }
    }

    pub fn key(&self) -> u128 {
        let Problem { batch, m, n, k, a_row_major, b_row_major, has_vectors, sizes, has_windows } =
            self.problem;
        let types = self.types.map(|storage| storage as usize);
        let layouts = [a_row_major, b_row_major, has_windows].map(usize::from);
        let path = self.path.map_or(0, |path| 1 + path as usize);
        let words = [[batch, m, n], [k, path, has_vectors.into()], types, sizes, layouts];
        xxh3_128(bytemuck::bytes_of(&words))
    }

    /// With their times, the fastest first. There is one.
    pub fn plans(&self, op: &Op) -> Result<Vec<(Plan, f64)>> {
        plans(&self.problem, &Units::of(op, [self.types[0], self.types[1]]), self.path)
    }
}
