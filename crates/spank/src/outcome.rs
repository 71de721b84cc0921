//! The result type that slurm-spank's hooks return.

pub type Outcome = Result<(), Box<dyn std::error::Error>>;
