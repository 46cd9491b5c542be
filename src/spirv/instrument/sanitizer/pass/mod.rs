//! The pass itself.
//!
//! It first [surveys](survey) the kernel, and finds the values that [may be undefined](taint). It
//! then copies each function, one instruction at a time, and each kind of check adds its code on the
//! way: [`bounds`], [`images`], [`shadow`], [`marks`], [`arithmetic`], [`subgroups`] and [`control`].

mod arithmetic;
mod bounds;
mod control;
mod dead_code;
mod flow;
mod images;
mod locals;
mod marks;
mod rewrite;
mod shadow;
mod subgroups;
mod survey;
mod taint;

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use spirv::Capability;

use self::{
    control::Control, images::Handles, library::Library, locals::Locals, marks::Marks,
    module::Module, places::Places, survey::Survey,
};
use super::{Check, Instrumentation, Path, Request, SanitizerMode, Site};
use crate::{
    error::{Result, ensure},
    spirv::{
        binary::{Instruction, split},
        instrument::{
            Editor,
            headers::split_loop_headers,
            isolate_entry_point,
            toolkit::{
                Id, access, check_is_understood, check_size, functions, grammar, layout, library,
                module, places, put_scalars_first,
            },
        },
        sections::Section,
    },
};

/// The module with its checks, and what the host must know of them.
///
/// # Errors
/// `Unsupported`, if the module has something that makes its accesses impossible to follow, and
/// `LimitExceeded` if it grows too large.
pub(crate) fn sanitize(
    words: &[u32],
    request: &Request<'_>,
) -> Result<(Vec<u32>, Instrumentation)> {
    let mut editor = Editor::new(words)?;
    isolate_entry_point(&mut editor, request.entry_point);
    check_is_understood(&editor)?;
    split_loop_headers(&mut editor);

    let mut module = Module::new(editor, request.integers.clone());
    let code = mem::take(&mut module.editor.sections[Section::Functions]);
    let code = access::expand_copies(&mut module, &Vec::from_iter(split(&code).flatten()));
    let code: Vec<Instruction> = split(&code).flatten().collect();
    let dead: HashSet<Id> =
        functions(&code).flat_map(|it| dead_code::dead_blocks(&module, it)).collect();
    let live = dead_code::live(&code, &dead);

    let survey = Survey::new(&module, &live, &request.descriptors);
    let tainted = taint::find(&module, functions(&live), &survey, request.modes);
    let places = Places::new(&module);
    let library = Library::link(&mut module, request.library, request.hidden)?;
    let mut pass = Pass {
        control: Control::new(&mut module),
        module,
        request,
        survey,
        library,
        places,
        tainted,
        records: HashMap::new(),
        marks: Marks::default(),
        locals: Locals::default(),
        handles: Handles::default(),
    };
    pass.shadow_globals();
    functions(&code).try_for_each(|function| pass.rewrite_function(function, &dead))?;
    pass.add_exit_function();
    check_size(&pass.module.editor)?;

    let Pass { module: Module { mut editor, .. }, survey: Survey { found, gaps, .. }, .. } = pass;
    ensure!(
        request.has_int64 || !editor.has(Capability::Int64),
        Unsupported,
        "checking its addresses needs 64-bit integers, which the device lacks"
    );
    put_scalars_first(&mut editor);
    // This drops the functions of the library that nothing calls.
    isolate_entry_point(&mut editor, request.entry_point);
    Ok((editor.words(), Instrumentation { gaps: gaps.into_iter().collect(), ..found }))
}

struct Pass<'a> {
    module: Module,
    request: &'a Request<'a>,
    survey: Survey<'a>,
    library: Library,
    places: Places,
    /// The values, local variables and functions that may hold or give something undefined.
    tainted: HashSet<Id>,
    /// The index of each site among the survey's.
    records: HashMap<Site, u32>,
    marks: Marks,
    locals: Locals,
    handles: Handles,
    control: Control,
}

impl Pass<'_> {
    fn checks(&self, mode: SanitizerMode) -> bool {
        self.request.modes.contains(mode)
    }

    fn has_shadow(&self) -> bool {
        self.checks(SanitizerMode::Race) || self.checks(SanitizerMode::Init)
    }

    /// The record for a check of the current instruction.
    fn record(&mut self, check: Check, path: Path) -> u32 {
        let (site, sites) =
            (Site { check, place: self.places.current(), path }, &mut self.survey.found.sites);
        *self.records.entry(site).or_insert_with_key(|site| {
            sites.push(site.clone());
            sites.len() as u32 - 1
        })
    }

    /// Calls a function of `shaders/sanitizer`.
    fn call(&mut self, function: &str, arguments: &[Id]) -> Id {
        self.library.call(&mut self.module, function, arguments)
    }

    /// Reports a finding at the current instruction if `is_bad`, with up to five details.
    fn report_if(&mut self, is_bad: Id, check: Check, path: Path, details: &[Id]) {
        if self.checks(check.mode()) {
            let record = self.record(check, path);
            let mut arguments = [
                &[is_bad, self.module.uint(record), self.module.uint(details.len() as u32)],
                details,
            ]
            .concat();
            arguments.resize(8, self.module.uint(0));
            self.call("report_if", &arguments);
        }
    }

    /// Adds one more condition to `is_valid`, where `None` is true, and reports if it is the first
    /// to fail.
    fn require(
        &mut self,
        is_valid: &mut Option<Id>,
        holds: Id,
        check: Check,
        path: Path,
        details: &[Id],
    ) {
        let fails = self.module.not(holds);
        let is_first = self.module.and(*is_valid, fails);
        self.report_if(is_first, check, path, details);
        *is_valid = Some(self.module.and(*is_valid, holds));
    }

    /// Notes that `what` cannot be checked, if the mode is on.
    fn gap(&mut self, mode: SanitizerMode, what: impl Into<String>) {
        if self.checks(mode) {
            self.survey.gaps.insert(what.into());
        }
    }
}
