//! What the commands for staff need to know of the site.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Staff {
    /// How many GPUs the cluster has. If this is unset, sinfo is asked.
    pub capacity_gpus: Option<u64>,
}
