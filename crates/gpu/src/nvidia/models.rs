//! What is known of each model from public readings.

/// Each row has a word of the model's name, its default power limit in watts, and the milliwatts
/// that it draws while it is held and idle. A variant with another limit is another model.
const HELD_POWER: [(&str, u64, u64); 9] = [
    ("T4", 70, 33_500),
    // Readings range from 35 to 41 W.
    ("L4", 72, 38_000),
    ("A100", 400, 70_000),
    ("H100", 700, 130_000),
    // These four are the lowest readings of hung GPUs, which draw a little more than idle ones.
    ("L40S", 350, 94_000),
    ("V100", 250, 44_000),
    ("V100", 300, 65_000),
    ("A100", 300, 69_000),
    // This one had no program on it, so a held one may draw more.
    ("GB200", 1200, 166_000),
];

/// Gives what a GPU of that name and default power limit draws with a program on it and no kernel.
pub fn held_power_mw(model: &str, limit_mw: Option<u64>) -> Option<u64> {
    let is_named = |name: &str| model.split([' ', '-']).any(|word| word == name);
    let is_it =
        |&(name, watts, _): &(&str, u64, u64)| is_named(name) && limit_mw == Some(watts * 1000);
    HELD_POWER.into_iter().find(is_it).map(|(.., mw)| mw)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_known_by_a_whole_word_and_its_limit() {
        let known = |model, watts: u64| held_power_mw(model, Some(watts * 1000));
        assert_eq!(known("NVIDIA A100-SXM4-40GB", 400), Some(70_000));
        assert_eq!(known("Tesla V100-PCIE-32GB", 250), Some(44_000));
        assert_eq!(known("NVIDIA L40S", 350), Some(94_000));
        for (model, watts) in [
            ("NVIDIA T400 4GB", 70),
            ("NVIDIA L40", 72),
            ("NVIDIA L40", 350),
            ("NVIDIA RTX A1000", 300),
            ("Tesla V100S-PCIE-32GB", 250),
            ("Quadro GV100", 250),
            ("NVIDIA H100 PCIe", 350),
            ("NVIDIA H100 NVL", 400),
            ("NVIDIA GH200 480GB", 700),
        ] {
            assert_eq!(known(model, watts), None, "{model}");
        }
        assert_eq!(held_power_mw("Tesla T4", None), None);
    }
}
