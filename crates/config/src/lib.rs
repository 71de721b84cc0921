//! The site's settings. One bad key costs only that key.
#![forbid(unsafe_code)]

mod advice;
mod document;
mod error;
mod faults;
mod host;
mod idle;
mod keys;
mod output;
mod portal;
mod rates;
mod services;
mod settings;
mod site;
mod staff;
mod switches;
mod template;

pub use advice::{Advice, FINDINGS, MigProfile, Pattern};
pub use error::{BadKey, Error};
pub use faults::{Faults, Notify};
pub use host::{HostSettings, HostSource};
pub use idle::{Idle, Subject, Terms};
pub use keys::keys;
pub use output::{OutputSettings, PROGRESS_FIGURES};
pub use portal::{OidcSettings, PortalSettings};
pub use rates::{ByModel, Rates};
pub use services::{Mail, RelaySettings, is_address};
pub use settings::{Config, Deadlines, Destination, Imex, RecordFormat, Waiting};
pub use staff::{DigestSettings, PrioritySettings, Staff};
pub use template::{Fillings, Template};

pub const PATH: &str = "/etc/gpuacct/gpuacct.toml";
pub use site::Site;
