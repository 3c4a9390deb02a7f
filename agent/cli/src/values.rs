//! The values of flags, as people type them.

use std::net::{SocketAddr, ToSocketAddrs};

use offhost_server::Root;

pub fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// `FOLDER[:ro]`.
pub fn root(text: &str) -> Result<Root, String> {
    let path = text.strip_suffix(":ro");
    Ok(Root { path: path.unwrap_or(text).into(), read_only: path.is_some() })
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let first =
        text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or("expected an address and a port, such as 127.0.0.1:7410")
}
