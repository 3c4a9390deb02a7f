//! The host functions of `offhost_v1`.

mod calls;
mod devices;
mod dispatch;
mod ledger;
mod parameters;
mod service;
mod service_calls;
mod state;

pub use devices::GrantedDevices;
pub use dispatch::define;
pub use service::Service;
pub use state::Host;
