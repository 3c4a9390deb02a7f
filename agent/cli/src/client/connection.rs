//! Requests to an agent.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use offhost_api::{Digest, Page, Pass, Problem, Proof, Refusal};
use offhost_server::PLAIN_HTTP_FLAG;
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::uri::Scheme;
use ureq::http::{Method, Request, Response, Uri, request};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{AsSendBody, Body};

use crate::console;
use crate::flags::Network;
use crate::places::{DEFAULT_ADDRESS, TokenSource};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESPONSE_BYTES: u64 = 512 << 20;
const PAGE_ITEMS: usize = 500;

/// The flags of every client command.
#[derive(Args)]
#[command(next_help_heading = "Agent")]
pub struct Remote {
    /// The agent [default: http://127.0.0.1:7410]
    #[arg(long, env = "OFFHOST_URL")]
    url: Option<String>,
    #[command(flatten)]
    token: TokenSource,
    /// Trust the PEM certificates in this file, instead of the public authorities
    #[arg(long, env = "OFFHOST_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    network: Network,
    /// Print JSON
    #[arg(long, help_heading = None)]
    pub json: bool,
}

#[derive(Clone)]
pub struct Client {
    http: ureq::Agent,
    pub url: String,
    token: String,
    /// A port on this machine, whose listener must prove before each request that it is the agent.
    /// Any user can take a port that is free, even between two requests.
    unproven: Option<SocketAddr>,
}

impl Remote {
    pub fn connect(&self) -> Result<Client> {
        let url = self
            .url
            .as_deref()
            .map(str::trim)
            .filter(|url| !url.is_empty())
            .unwrap_or(DEFAULT_ADDRESS);
        let mut url = format!(
            "{}{}",
            if url.contains("://") { "" } else { "http://" },
            url.trim_end_matches('/')
        );
        let uri: Uri = url.parse().with_context(|| format!("{url:?} is not a URL"))?;
        let local_address = local_address(&uri);
        let is_local = local_address.is_some();
        let is_exposed = uri.scheme() != Some(&Scheme::HTTPS) && !self.network.allow_plain_http;
        ensure!(
            is_local || !is_exposed,
            "the token would cross the network to {url} unprotected; use https, or give \
             {PLAIN_HTTP_FLAG} if a proxy or a tunnel protects it"
        );

        let token = match TokenSource::in_environment() {
            Some(token) => token,
            // The local agent's token goes to another URL only if the user names its file.
            None if is_local || self.token.token_file.is_some() => self
                .token
                .read_file()
                .context("no token; start `offhost serve`, or set OFFHOST_TOKEN")?,
            None => bail!("no token for {url}; set OFFHOST_TOKEN"),
        };
        // The agent stores no passes, so it cannot prove that it knows one.
        let unproven = local_address.filter(|_| is_exposed && !token.starts_with(Pass::PREFIX));
        if let Some(address) = unproven {
            // `localhost` stands for two addresses, and a proof is of one.
            url = format!("http://{address}{}", uri.path().trim_end_matches('/'));
        }
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0);
        let config = config.max_idle_connections_per_host(16).max_idle_connections(16);
        let config = config.timeout_connect(Some(CONNECT_TIMEOUT)).tls_config(self.tls()?);
        Ok(Client {
            http: if is_local { config.proxy(None) } else { config }.build().into(),
            url,
            token,
            unproven,
        })
    }

    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    fn tls(&self) -> Result<TlsConfig> {
        let config = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let Some(path) = &self.ca_file else { return Ok(config.build()) };
        let pem = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
        let certificates = ureq::tls::parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        let certificates: Vec<_> = certificates.collect();
        ensure!(!certificates.is_empty(), "{path:?} holds no PEM certificate");
        Ok(config.root_certs(RootCerts::new_with_certs(&certificates)).build())
    }

    /// Prints a result as JSON if that was asked for, and else in words.
    pub fn show<T: Serialize>(&self, result: &T, words: impl FnOnce(&T) -> String) -> Result<()> {
        console::print(&if self.json {
            serde_json::to_string_pretty(result)? + "\n"
        } else {
            words(result)
        })
    }
}

impl Client {
    /// `path` is what follows `/v1/`.
    pub fn request(&self, method: Method, path: &str) -> request::Builder {
        let request = Request::builder().method(method).uri(format!("{}/v1/{path}", self.url));
        request.header("Authorization", format!("Bearer {}", self.token))
    }

    /// A refusal becomes an error that holds the agent's `Problem`.
    pub fn send(&self, request: request::Builder, body: impl AsSendBody) -> Result<Response<Body>> {
        self.unproven.map_or(Ok(()), |address| self.demand_proof(address))?;
        self.send_unchecked(request, body)
    }

    fn demand_proof(&self, address: SocketAddr) -> Result<()> {
        let (token, challenge) = (Digest::of(&self.token), offhost_server::new_secret()?);
        let fingerprint = Proof::fingerprint(&token);
        let url = format!("{}/v1/proof?fingerprint={fingerprint}&challenge={challenge}", self.url);
        let proof = match self.send_unchecked(Request::get(url), ()) {
            Ok(response) => response.into_body().read_json::<Proof>().ok(),
            Err(error) if error.is::<Problem>() => {
                return Err(error.context("the token was not sent"));
            }
            Err(error) => return Err(error),
        };
        ensure!(
            proof == Some(Proof::new(&token, &challenge, address)),
            "the token was not sent, as the listener at {address} cannot show that it is your agent; \
             give {PLAIN_HTTP_FLAG} if it is your own proxy or tunnel"
        );
        Ok(())
    }

    fn send_unchecked(
        &self,
        request: request::Builder,
        body: impl AsSendBody,
    ) -> Result<Response<Body>> {
        let request = request
            .body(body)
            .context("the URL, token or key holds characters that HTTP does not allow")?;
        let mut response = self
            .http
            .run(request)
            .map_err(|error| anyhow!("cannot reach the agent at {}: {error}", self.url))?;
        if response.status().is_success() {
            return Ok(response);
        }
        match response.body_mut().read_json::<Refusal>() {
            Ok(refusal) => Err(refusal.error.into()),
            Err(_) => {
                bail!("{} answered {}, and not as an offhost agent", self.url, response.status())
            }
        }
    }

    pub fn open(&self, path: &str) -> Result<Body> {
        Ok(self.send(self.request(Method::GET, path), ())?.into_body())
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        parse(self.open(path)?)
    }

    pub fn exchange<T: DeserializeOwned>(
        &self,
        request: request::Builder,
        body: &impl Serialize,
    ) -> Result<T> {
        parse(
            self.send(
                request.header("Content-Type", "application/json"),
                serde_json::to_vec(body)?,
            )?
            .into_body(),
        )
    }

    pub fn delete(&self, path: &str) -> Result<Body> {
        Ok(self.send(self.request(Method::DELETE, path), ())?.into_body())
    }

    /// Up to `most` items of a list. `filters` are `NAME=VALUE&` for each.
    pub fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        filters: &str,
        most: usize,
    ) -> Result<Vec<T>> {
        let (mut items, mut after) = (Vec::new(), Some(String::new()));
        while let Some(position) = after.filter(|_| items.len() < most) {
            let limit = PAGE_ITEMS.min(most - items.len());
            let page: Page<T> = self.get(&format!("{path}?{filters}{position}limit={limit}"))?;
            items.extend(page.items);
            after = page.next.map(|next| format!("after={}&", escape(&next)));
        }
        Ok(items)
    }
}

pub fn parse<T: DeserializeOwned>(body: Body) -> Result<T> {
    body.into_with_config()
        .limit(MAX_RESPONSE_BYTES)
        .read_json()
        .context("cannot read the agent's answer")
}

/// Text as a value in a query.
pub fn escape(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}

/// The address and port, if they are on this machine.
fn local_address(uri: &Uri) -> Option<SocketAddr> {
    let ip = match uri.host()?.trim_matches(['[', ']']) {
        "localhost" | "0.0.0.0" => Ipv4Addr::LOCALHOST.into(),
        "::" => Ipv6Addr::LOCALHOST.into(),
        host => host.parse().ok().filter(IpAddr::is_loopback)?,
    };
    Some(SocketAddr::new(ip, uri.port_u16().unwrap_or(80)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_local() {
        let hosts =
            ["localhost:1", "127.0.0.1", "[::1]:1", "localhost.invalid", "localhost@a.invalid"];
        let local =
            hosts.map(|host| local_address(&format!("http://{host}").parse().unwrap()).is_some());
        assert_eq!(local, [true, true, true, false, false]);
    }
}
