//! The shapes of cooperative matrices.

use crate::scalar::ScalarType;

/// The invocations that hold a cooperative matrix between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixScope {
    /// One subgroup.
    Subgroup,
    /// A whole workgroup.
    Workgroup,
}

/// A product `result = a × b + c` that the device's matrix units compute.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CooperativeMatrix {
    /// The rows of `a` and of the result.
    pub m: u32,
    /// The columns of `b` and of the result.
    pub n: u32,
    /// The columns of `a` and the rows of `b`.
    pub k: u32,
    /// The type of `a`.
    pub a: ScalarType,
    /// The type of `b`.
    pub b: ScalarType,
    /// The type of `c`.
    pub c: ScalarType,
    /// The type of the result.
    pub result: ScalarType,
    /// Whether integer sums saturate.
    pub saturating: bool,
    /// The invocations that hold each matrix between them.
    pub scope: MatrixScope,
    /// The invocations that the workgroup must have, where the shape depends on that.
    pub workgroup_invocations: Option<u32>,
}
