//! Tokens.

use std::net::SocketAddr;

use ring::hmac;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Digest, Name};

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Everything. Only the agent's own token has this role.
    Admin,
    /// See all deployments, runs and metrics, but no environment, and change nothing.
    View,
    /// Invoke the deployments that it names, and see its own runs.
    Invoke,
    /// Deploy and invoke under its own name, and see its own work.
    Deploy,
}

/// An issued token. Its name is the owner of all that is done with it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// Its name.
    pub name: Name,
    /// Its role.
    pub role: Role,
    /// The full names of the deployments that the role `invoke` may invoke.
    #[serde(default)]
    pub deployments: Vec<Name>,
}

/// A token with its secret, which is shown this once.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct NewToken {
    /// What it may do.
    pub token: Token,
    /// What to send as `Authorization: Bearer`.
    pub secret: String,
}

/// A stand-in for a token, with which a browser can watch and cancel runs and do no more.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Pass {
    /// What to send as `Authorization: Bearer`, or to open as `/#pass=SECRET`.
    pub secret: String,
}

impl Pass {
    /// What every pass starts with, and no token.
    pub const PREFIX: &str = "pass~";
}

/// Shows that the listener at an address knows a token already, so that it is safe to send it there.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Proof {
    /// The HMAC-SHA-256 of `CHALLENGE ADDRESS:PORT`, whose key is the token's SHA-256. Both are in
    /// hexadecimal.
    pub signature: String,
}

impl Proof {
    /// How a challenge names a token, given that token's digest. It reveals neither.
    pub fn fingerprint(token: &Digest) -> Digest {
        Digest::of(token.as_str())
    }

    /// The address is signed too, so that an impostor cannot pass the challenge on to a real agent.
    pub fn new(token: &Digest, challenge: &str, address: SocketAddr) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_str().as_bytes());
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        Self {
            signature: hex::encode(hmac::sign(&key, format!("{challenge} {address}").as_bytes())),
        }
    }
}
