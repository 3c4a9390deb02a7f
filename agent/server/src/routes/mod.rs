//! The HTTP API. Its OpenAPI document is generated from the handlers' attributes.

mod blobs;
pub mod dashboard;
mod deployments;
mod events;
mod nodes;
mod requests;
mod responses;
mod results;
mod router;
mod runs;
mod status;
mod tokens;
mod views;

pub use events::{last_event_id, stream_response};
pub use requests::bearer_secret;
pub use responses::finish_response;
pub use results::send;
pub use router::{openapi_document, router};
