//! A second job that computes the right outputs.

use vkrun::Result;

use super::{
    Activity, Job, Observer, Prepared,
    data::{self, Mismatch},
    error::require,
    measure::outputs::{self, Outputs},
};

impl Prepared {
    /// Runs the reference on this job's context. Gives its outputs that `checked` names or, if that
    /// is empty, all that both jobs write.
    pub fn run_reference(
        &self,
        reference: &Job,
        checked: &[String],
        observer: &dyn Observer,
    ) -> Result<Outputs> {
        let reference = reference.prepare(&self.context, observer)?;
        let mut names = checked.to_vec();
        if names.is_empty() {
            names.extend(
                reference
                    .written()
                    .filter(|name| self.written().any(|own| own == *name))
                    .map(String::from),
            );
        }
        require!(
            !names.is_empty(),
            "it writes no buffer that the job writes too; give the output one name in both"
        );
        reference.run_and_wait(observer)?;
        outputs::read(&reference, &names)
    }

    pub(super) fn run_and_wait(&self, observer: &dyn Observer) -> Result<()> {
        self.run(observer)?;
        self.context.wait()?;
        observer.activity(Activity::Other("checking the results"))
    }

    fn written(&self) -> impl Iterator<Item = &str> {
        self.resources().iter().filter(|it| it.is_written()).map(|it| it.name())
    }

    /// How its outputs differ from those of a reference.
    pub fn check_against(&self, right: &Outputs) -> Result<Vec<Mismatch>> {
        let compare = |(name, right): &(String, _)| {
            data::compare(name, &self.read(name)?, right, self.tolerance())
        };
        right.iter().map(compare).filter_map(Result::transpose).collect()
    }
}
