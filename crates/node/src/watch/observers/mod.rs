//! All that a watcher does on the side. Each file has one observer.

mod exporter;
mod idle_duty;
mod idle_orders;
mod imex;
mod inquiry;
mod kernel_log;
mod orphan;
mod output;
mod place;
mod prologs;
mod reporter;
mod script;
mod window;

use super::observer::Observer;

pub fn all() -> Vec<Box<dyn Observer>> {
    vec![
        // This one may replace the last reading, so it comes before those that add to it.
        Box::<orphan::OrphanCheck>::default(),
        Box::<inquiry::Inquiry>::default(),
        Box::<prologs::Prologs>::default(),
        Box::<window::Window>::default(),
        Box::<imex::Imex>::default(),
        Box::<script::Script>::default(),
        Box::<kernel_log::KernelLog>::default(),
        Box::<output::OutputReader>::default(),
        Box::<place::Locator>::default(),
        Box::<idle_orders::IdleOrders>::default(),
        Box::<idle_duty::IdleDuty>::default(),
        Box::<reporter::Reporter>::default(),
        Box::<exporter::Exporter>::default(),
    ]
}
