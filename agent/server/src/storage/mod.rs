//! The state folder: the database, uploads, and the folders of revisions and runs.

mod blobs;
mod claims;
pub mod disk;
mod layout;
mod state;
pub mod trees;

pub use claims::Claim;
pub use layout::{Layout, RunFolder, random_name};
pub use state::Storage;
