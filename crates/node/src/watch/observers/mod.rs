//! All that a watcher does on the side. Each file but `rounds.rs` has one observer.

mod exporter;
mod idle_orders;
mod idle_rounds;
mod imex;
mod inquiry;
mod kernel_log;
mod live_socket;
mod orphan;
mod output;
mod place;
mod prologs;
mod reporter;
mod rounds;
mod script;

use super::observer::Observer;

/// `has_other_prologs` says that the site has prologs of its own.
pub fn all(has_other_prologs: bool) -> Vec<Box<dyn Observer>> {
    vec![
        // This one may replace the last reading, so it comes before those that add to it.
        Box::<orphan::OrphanCheck>::default(),
        Box::<inquiry::Inquiry>::default(),
        Box::new(prologs::Prologs::new(has_other_prologs)),
        Box::<live_socket::LiveSocket>::default(),
        Box::<imex::Imex>::default(),
        Box::<script::Script>::default(),
        Box::<kernel_log::KernelLog>::default(),
        Box::<output::OutputReader>::default(),
        Box::<place::Locator>::default(),
        Box::<idle_orders::IdleOrders>::default(),
        Box::<idle_rounds::IdleRounds>::default(),
        Box::<reporter::Reporter>::default(),
        Box::<exporter::Exporter>::default(),
    ]
}
