//! Refuses figures that no driver's reader passes on. They would overflow the meter's sums.

use serde_json::Value;

use crate::driver::MAX_GPU_WATTS;

/// The driver's buffer has 4000 processes at most.
const MAX_ITEMS: usize = 8192;
/// A figure's name ends with its unit. The first ending that fits gives its largest value.
const LARGEST: [(&str, f64); 9] = [
    ("_pct", 100.0),
    ("bytes", (1_u64 << 50) as f64),
    ("_mw", MAX_GPU_WATTS as f64 * 1000.0),
    ("_mhz", 1e5),
    ("count", MAX_ITEMS as f64),
    ("over_ms", 1e11),
    ("means", 1e8),
    ("busy_by_process", 100.0),
    ("us", 1e16),
];
/// The meter takes any value for these.
const UNBOUNDED: [&str; 2] = ["start_us", "job_starts_us"];

/// Checks a value of that name, and all within it.
pub fn check(name: &str, value: &Value) -> Result<(), String> {
    let largest = LARGEST.iter().find(|(unit, _)| name.ends_with(unit));
    let largest = largest.filter(|_| !UNBOUNDED.contains(&name)).map(|&(_, largest)| largest);
    match value {
        Value::Number(number) if number.as_f64().map(f64::abs) > largest.or(Some(f64::MAX)) => {
            Err(format!("{name} can't be {number}"))
        }
        Value::Array(items) if items.len() > MAX_ITEMS => Err(format!("{name} is too long")),
        Value::Array(items) => items.iter().try_for_each(|item| check(name, item)),
        // The members of a table of figures have the table's unit.
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            check(if largest.is_some() { name } else { key }, member)
        }),
        _ => Ok(()),
    }
}
