//! Whether another job was on the node. The sources after this one go by what it reports.

use serde::{Deserialize, Serialize};

use crate::source::{Found, Moment, SampleContext, Source};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Company {
    /// This stays unknown unless the job's start was seen.
    had_company: Option<bool>,
}

impl Source for Company {
    fn sample(&mut self, context: &SampleContext) {
        if context.node_was_shared || context.moment == Moment::Start {
            self.had_company = Some(context.node_was_shared);
        }
    }

    fn report(&self, found: &mut Found) {
        found.was_alone = self.had_company == Some(false);
        found.host.shared_nodes = self.had_company.map(u64::from);
    }
}
