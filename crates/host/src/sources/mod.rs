//! The list of sources, and their joint state.

mod cgroup;
mod network;
mod processes;

use gpuacct_record::{Fault, Host, NodeUsage};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::source::{Found, Scene, Source};

const ALL: &[Restore] =
    &[restore::<cgroup::Cgroup>, restore::<processes::Processes>, restore::<network::Network>];

/// What every source has seen of a job so far. It is stored as one object with all their fields.
pub struct Sources(Vec<Box<dyn Kept>>);

impl Sources {
    pub(crate) fn sample(&mut self, scene: &Scene) {
        self.0.iter_mut().for_each(|source| source.sample(scene));
    }

    /// Adds the host's figures and faults. `cores` are those that Slurm gave the job on this node.
    pub fn report(&self, cores: Option<u64>, usage: &mut NodeUsage) {
        let mut found = self.found();
        found.host.cores = cores;
        usage.node.host = found.has_cgroup.then_some(found.host);
        let on_node = |fault| Fault { node: usage.node.name.clone(), ..fault };
        usage.faults.extend(found.faults.into_iter().map(on_node));
    }

    /// Gives the figures so far.
    pub fn host(&self, cores: Option<u64>) -> Host {
        Host { cores, ..self.found().host }
    }

    /// Whether the job had the node to itself in all that the samples cover.
    pub fn was_alone(&self) -> bool {
        self.found().was_alone
    }

    fn found(&self) -> Found {
        let mut found = Found::default();
        self.0.iter().for_each(|source| source.report(&mut found));
        found
    }

    fn restore(stored: &Value) -> serde_json::Result<Self> {
        ALL.iter().map(|restore| restore(stored)).collect::<Result<_, _>>().map(Self)
    }
}

/// A source that can be stored and copied without knowing its type.
trait Kept: Source + Send {
    fn fields(&self) -> Map<String, Value>;
    fn copy(&self) -> Box<dyn Kept>;
}

impl<S: Source + Serialize + Clone + Send + 'static> Kept for S {
    fn fields(&self) -> Map<String, Value> {
        serde_json::to_value(self).and_then(Map::deserialize).expect("a source is a plain struct")
    }

    fn copy(&self) -> Box<dyn Kept> {
        Box::new(self.clone())
    }
}

type Restore = fn(&Value) -> serde_json::Result<Box<dyn Kept>>;

fn restore<S: Kept + DeserializeOwned + 'static>(
    stored: &Value,
) -> serde_json::Result<Box<dyn Kept>> {
    Ok(Box::new(S::deserialize(stored)?))
}

impl Default for Sources {
    fn default() -> Self {
        Self::restore(&Map::new().into()).expect("every field of a source has a default")
    }
}

impl Clone for Sources {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|source| source.copy()).collect())
    }
}

impl Serialize for Sources {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().flat_map(|source| source.fields()))
    }
}

impl<'de> Deserialize<'de> for Sources {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::restore(&Value::deserialize(from)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_sources_store_a_field_under_one_name() {
        let sources = Sources::default();
        let fields: usize = sources.0.iter().map(|source| source.fields().len()).sum();
        assert_eq!(serde_json::to_value(&sources).unwrap().as_object().unwrap().len(), fields);
    }
}
