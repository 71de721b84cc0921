//! What is known of each model from public readings.

/// Gives what a GPU of that name and default power limit draws with a program on it and no kernel.
pub fn held_power_mw(model: &str, limit_mw: Option<u64>) -> Option<u64> {
    (model.contains("H100") && limit_mw == Some(700_000)).then_some(130_000)
}
