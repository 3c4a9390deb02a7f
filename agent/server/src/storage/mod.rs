//! The state folder: the database, uploads, and the folders of revisions and runs.

mod blobs;
mod claims;
pub mod disk;
mod layout;
mod state;
pub mod trees;

pub use claims::Claim;
pub use layout::RunFolder;
pub use state::Storage;
