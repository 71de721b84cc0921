//! Tells a server or a notebook by the name of its program or its job.

use gpuacct_record::Purpose;

const SERVERS: [&str; 19] = [
    "vllm serve",
    "vllm.entrypoints",
    "sglang.launch_server",
    "sglang serve",
    "tritonserver",
    "trtllm-serve",
    "ollama serve",
    "text-generation-launcher",
    "text-embeddings-router",
    "llama-server",
    "llama_cpp.server",
    "lmdeploy serve",
    "torchserve",
    "tensorflow_model_server",
    "uvicorn ",
    "gunicorn ",
    "serve run ",
    "/health",
    "/v1/models",
];
const NOTEBOOKS: [&str; 14] = [
    "jupyter lab",
    "jupyter-lab",
    "jupyter notebook",
    "jupyter-notebook",
    "jupyter server",
    "jupyter-server",
    "jupyterhub-sing",
    "batchspawner",
    "marimo edit",
    "code-server",
    "code tunnel",
    "rserver",
    "rsession",
    "vncserver",
];
/// Open OnDemand and JupyterHub name their jobs so.
const NOTEBOOK_JOBS: [&str; 4] = ["sys/dashboard/", "ondemand/", "spawner-jupyterhub", "jupyter"];
const SERVER_JOBS: [&str; 3] = ["server", "serve", "serving"];

/// The text is a command, or a program's name.
pub fn of_command(text: &str) -> Option<Purpose> {
    let is_word = |name: &&str| {
        let starts_word = |(at, _): (usize, &str)| {
            let is_cut =
                name.starts_with('/') && text[at + name.len()..].starts_with(char::is_alphabetic);
            !is_cut && (name.starts_with('/') || !text[..at].ends_with(char::is_alphanumeric))
        };
        text.match_indices(name).any(starts_word)
    };
    let kinds = [(NOTEBOOKS.as_slice(), Purpose::Interactive), (&SERVERS, Purpose::Server)];
    kinds.into_iter().find(|(names, _)| names.iter().any(is_word)).map(|(_, purpose)| purpose)
}

pub fn of_job_name(name: &str) -> Option<Purpose> {
    let name = name.to_lowercase();
    let mut words = name.split(|letter: char| !letter.is_alphabetic());
    if NOTEBOOK_JOBS.iter().any(|part| name.contains(part)) {
        Some(Purpose::Interactive)
    } else {
        words.any(|word| SERVER_JOBS.contains(&word)).then_some(Purpose::Server)
    }
}
