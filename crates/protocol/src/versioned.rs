//! Reads a stored file that names its format in `v`.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// New fields leave this as it is. It rises only when an earlier release would misread the file.
pub const FORMAT_VERSION: u32 = 1;

/// Refuses a file of a later format, so that it stays whole for the version that wrote it.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Heading {
        #[serde(default)]
        v: u32,
    }
    match serde_json::from_slice(json)? {
        Heading { v } if v > FORMAT_VERSION => Err(Error::LaterFormat(v)),
        Heading { .. } => Ok(serde_json::from_slice(json)?),
    }
}
