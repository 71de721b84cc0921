//! Names the jobs whose records were set aside, for a note under a table.

use gpuacct_advice::format;
use gpuacct_record::{Run, Source};

const JOBS_NAMED: usize = 5;

#[derive(Default)]
pub struct Unreadable {
    first_ids: Vec<String>,
    jobs: usize,
}

impl Unreadable {
    pub fn add(&mut self, run: &Run) {
        if run.source == Source::Unreadable && !run.record.gpuacct.is_of_later_format() {
            self.jobs += 1;
            self.first_ids.extend((self.jobs <= JOBS_NAMED).then(|| format::ascii(&run.id(), 30)));
        }
    }

    pub fn note(&self) -> Option<String> {
        let ids = self.first_ids.join(", ");
        let which = match self.jobs {
            0 => return None,
            1 => format!("Job {ids} counts as not measured: its record"),
            2..=JOBS_NAMED => format!("Jobs {ids} count as not measured: each one's record"),
            all => {
                let more = all - JOBS_NAMED;
                format!("Jobs {ids} and {more} more count as not measured: each one's record")
            }
        };
        Some(format!("{which} is damaged, is too large or has impossible figures."))
    }
}
