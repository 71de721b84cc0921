//! Checks on what earlier releases stored and sent.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reading `json` as a `T` and writing it again keeps every value. It may add some.
pub fn assert_opens_whole<T: DeserializeOwned + Serialize>(json: &str) {
    let opened: T = serde_json::from_str(json).unwrap();
    assert_kept_at(
        &serde_json::from_str(json).unwrap(),
        &serde_json::to_value(opened).unwrap(),
        "",
    );
}

/// Every value of `earlier` is in `later`, at the same place.
pub fn assert_kept(earlier: &Value, later: &Value) {
    assert_kept_at(earlier, later, "");
}

fn assert_kept_at(stored: &Value, opened: &Value, path: &str) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| {
                assert_kept_at(value, &opened[key], &format!("{path}.{key}"))
            });
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(nth, value)| {
                assert_kept_at(value, &opened[nth], &format!("{path}[{nth}]"))
            });
        }
        // jq, which cut some fixtures out, writes 1.0 as 1.
        Value::Number(number) => assert_eq!(number.as_f64(), opened.as_f64(), "{path}"),
        _ => assert_eq!(stored, opened, "{path}"),
    }
}
