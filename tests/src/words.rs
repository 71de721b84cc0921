//! Words that must not be said of another vendor's GPUs.

/// Lists those of NVIDIA's words that the text has.
pub fn nvidias_words(text: &str) -> Vec<&'static str> {
    let text = text.to_lowercase();
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
    let own = [
        "nvidia",
        "cuda",
        "nvml",
        "xid",
        "nccl",
        "nvlink",
        "nsys",
        "mig",
        "tensor",
        "sms",
        "accounting",
    ];
    own.into_iter().filter(|word| words.contains(word)).collect()
}
