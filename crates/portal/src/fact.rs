//! Something that the portal has learnt from Slurm, and when. Visitors only ever read these.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};

use gpuacct_os::{files, log};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::site::now;

#[derive(Clone, Default)]
pub struct Age {
    /// When the last answer came, in epoch seconds.
    pub as_of: Option<i64>,
    /// Why the last question got none.
    pub failure: Option<String>,
}

impl Age {
    pub fn is_unasked(&self) -> bool {
        self.as_of.is_none() && self.failure.is_none()
    }
}

#[derive(Default)]
pub struct Fact<T> {
    state: RwLock<(Arc<T>, Age)>,
    file: Option<PathBuf>,
}

impl<T> Fact<T> {
    pub fn get(&self) -> Arc<T> {
        self.state.read().unwrap_or_else(PoisonError::into_inner).0.clone()
    }

    pub fn age(&self) -> Age {
        self.state.read().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    /// After a failure, the last value stays. Only the first failure in a row is logged.
    pub fn learn(&self, outcome: Result<T, impl Display>) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        match outcome {
            Ok(value) => *state = (value.into(), Age { as_of: Some(now()), failure: None }),
            Err(error) => {
                if state.1.failure.replace(error.to_string()).is_none() {
                    log::warn(error);
                }
            }
        }
    }
}

impl<T: Default + Serialize + DeserializeOwned> Fact<T> {
    pub fn forget(&self) {
        *self.state.write().unwrap_or_else(PoisonError::into_inner) = Default::default();
    }

    /// Such a fact outlasts a restart, which may come while Slurm is down.
    pub fn kept_in(file: PathBuf) -> Self {
        let saved = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let (value, as_of): (T, _) = saved.unwrap_or_default();
        Self { state: RwLock::new((value.into(), Age { as_of, failure: None })), file: Some(file) }
    }

    pub fn learn_and_save(&self, outcome: Result<T, impl Display>) {
        if let Some((file, value)) = self.file.as_ref().zip(outcome.as_ref().ok()) {
            let json = serde_json::to_vec(&(value, now())).expect("it is plain data");
            let saved = files::draft(file, &json).and_then(|draft| Ok(draft.persist(file)?));
            if let Err(error) = saved {
                log::once("facts", format_args!("can't write {}: {error}", file.display()));
            }
        }
        self.learn(outcome);
    }
}
