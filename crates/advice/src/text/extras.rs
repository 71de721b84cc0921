//! What the report in a job's own output has beyond its record. `gpuacct show` has none of it.

use super::Quota;
use crate::hang;

const LOOK_ABOVE: &str = "Look at the places named above, where the program was stuck.";

#[derive(Default)]
pub struct Extras<'a> {
    pub quotas: &'a [Quota],
    /// Each says what was wrong with one of the user's options.
    pub remarks: &'a [String],
    /// Where the job's processes were in its hang.
    pub stacks: &'a [String],
    /// This takes the place of the usual one.
    pub next_step: Option<&'a str>,
}

impl Extras<'_> {
    /// Puts the stacks after the sentence about the hang, and the next step at the end.
    pub(super) fn add_to(
        &self,
        mut sentences: Vec<String>,
        usual_step: Option<&str>,
    ) -> Vec<String> {
        let hung = sentences.iter().position(|sentence| sentence.starts_with(hang::SENTENCE_START));
        let after = hung.map_or(sentences.len(), |place| place + 1);
        sentences.splice(after..after, self.stacks.iter().cloned());
        let is_answered = |step: &&str| {
            let asks_where = [hang::READ_THE_LOG, hang::CHECK_THE_START, hang::FIND_OUT];
            !self.stacks.is_empty() && asks_where.iter().any(|cure| step.starts_with(cure))
        };
        let step =
            self.next_step.or(usual_step.filter(is_answered).and(Some(LOOK_ABOVE))).or(usual_step);
        sentences.extend(step.map(|step| format!("Next: {step}")));
        sentences
    }
}
