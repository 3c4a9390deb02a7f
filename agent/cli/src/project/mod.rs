//! Creates guest projects, and keeps their copy of the SDK up to date.

mod files;
mod new;
mod sdk;
mod upgrade;

pub use new::New;
pub use upgrade::UpgradeSdk;
