//! Why a node's figures did not reach another node.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotSent(String),
    #[error("it took the figures, and sent no receipt")]
    NoReceipt,
}
