//! Who is asking, and what they may do.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use ring::hmac;

use crate::model::{Digest, Name, NewToken, Pass, Role, Run, Token};
use crate::{Agent, Result};

/// So that one token cannot hold all connections.
const MAX_REQUESTS: usize = 512;
const MAX_NAMED_DEPLOYMENTS: usize = 1000;

const PASS_PREFIX: &str = "pass~";
const PASS_SECONDS: u64 = 7 * 86_400;

fn seconds_now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// A random token.
pub fn new_secret() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("offhost_{}", hex::encode(bytes)))
}

/// The bearer of a valid token.
#[derive(Clone)]
pub struct Principal {
    token: Token,
    hash: Digest,
    /// When its pass expires, if it has shown one in place of the token.
    pass_expiry: Option<u64>,
    /// Counts among its token's requests in progress.
    _request: Arc<()>,
}

/// For each token, something that each of its requests in progress holds.
#[derive(Default)]
pub struct Requests(Mutex<HashMap<Name, Weak<()>>>);

impl Requests {
    fn add(&self, token: &Token) -> Result<Arc<()>> {
        let mut all = self.0.lock();
        all.retain(|_, requests| requests.strong_count() > 0);
        let request = all.get(&token.name).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(token.name.clone(), Arc::downgrade(&request));
        let has_room = Arc::strong_count(&request) <= MAX_REQUESTS || token.role == Role::Admin;
        require!(has_room, Busy, "a token may have {MAX_REQUESTS} requests in progress");
        Ok(request)
    }
}

impl Principal {
    pub fn name(&self) -> &Name {
        &self.token.name
    }

    /// Refuses the roles that are not listed. An admin may do anything.
    pub fn must_be(&self, roles: &[Role], action: &str) -> Result<()> {
        require!(self.pass_expiry.is_none(), Forbidden, "a dashboard's link may not {action}");
        self.must_be_or_stand_for(roles, action)
    }

    /// The same for what a pass may do too.
    pub fn must_be_or_stand_for(&self, roles: &[Role], action: &str) -> Result<()> {
        let role = self.token.role;
        require!(
            role == Role::Admin || roles.contains(&role),
            Forbidden,
            "a token with the role `{role}` may not {action}"
        );
        Ok(())
    }

    fn check_expiry(&self) -> Result<()> {
        let is_valid = self.pass_expiry.is_none_or(|expiry| seconds_now() < expiry);
        require!(
            is_valid,
            Unauthorized,
            "the link has expired; `offhost dashboard` prints a new one"
        );
        Ok(())
    }

    /// The only owner whose work it sees, if there is such a limit.
    pub fn confined_to(&self) -> Option<&Name> {
        matches!(self.token.role, Role::Invoke | Role::Deploy).then_some(self.name())
    }

    /// The full name that it means.
    pub fn full_name(&self, deployment: Name) -> Name {
        if self.token.role == Role::Deploy { deployment.under(self.name()) } else { deployment }
    }

    pub fn sees_deployment(&self, full_name: &Name) -> bool {
        match self.token.role {
            Role::Admin | Role::View => true,
            Role::Invoke => self.token.deployments.contains(full_name),
            Role::Deploy => full_name.owner() == *self.name(),
        }
    }

    pub fn sees_run(&self, run: &Run) -> bool {
        self.confined_to().is_none_or(|owner| run.owner == *owner)
    }
}

impl Agent {
    /// Hashes are compared, so the time that this takes tells nothing of a secret.
    pub fn authenticate(&self, secret: &str) -> Result<Principal> {
        let (hash, pass_expiry) = match secret.strip_prefix(PASS_PREFIX) {
            Some(pass) => self.check_pass(pass).ok_or_else(|| {
                problem!(
                    Unauthorized,
                    "the link is not valid; `offhost dashboard` prints a new one"
                )
            })?,
            None => (Digest::of(secret), None),
        };
        let token = self.token(&hash)?;
        let principal =
            Principal { _request: self.requests.add(&token)?, token, hash, pass_expiry };
        principal.check_expiry().map(|()| principal)
    }

    /// For a response that outlasts its request's check.
    pub fn check_still_valid(&self, principal: &Principal) -> Result<()> {
        self.token(&principal.hash).and_then(|_| principal.check_expiry())
    }

    /// A pass is signed and not stored, so it outlasts the agent and ends with its token.
    pub fn issue_pass(&self, principal: &Principal) -> Pass {
        let expiry = principal.pass_expiry.unwrap_or(seconds_now() + PASS_SECONDS);
        let signature =
            hex::encode(hmac::sign(&self.pass_key(&principal.hash), &expiry.to_le_bytes()));
        Pass { secret: format!("{PASS_PREFIX}{}~{expiry}~{signature}", principal.name()) }
    }

    fn check_pass(&self, pass: &str) -> Option<(Digest, Option<u64>)> {
        let [name, expiry, signature] = pass.splitn(3, '~').collect::<Vec<_>>().try_into().ok()?;
        let (name, expiry): (Name, u64) = (name.parse().ok()?, expiry.parse().ok()?);
        let hash = if name == Name::admin() {
            self.admin_hash.clone()
        } else {
            self.store.token_hash(&name).ok()??.parse().ok()?
        };
        hmac::verify(&self.pass_key(&hash), &expiry.to_le_bytes(), &hex::decode(signature).ok()?)
            .ok()?;
        Some((hash, Some(expiry)))
    }

    /// The admin's hash is not stored, so a copy of the database cannot sign a pass.
    fn pass_key(&self, token: &Digest) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, format!("{}{token}", self.admin_hash).as_bytes())
    }

    fn token(&self, hash: &Digest) -> Result<Token> {
        if *hash == self.admin_hash {
            return Ok(Token { name: Name::admin(), role: Role::Admin, deployments: Vec::new() });
        }
        self.store
            .token(hash)?
            .ok_or_else(|| problem!(Unauthorized, "the token is unknown or revoked"))
    }

    pub fn issue(&self, token: Token) -> Result<NewToken> {
        let Token { name, role, deployments } = &token;
        require!(!name.has_owner() && *name != Name::admin(), at "name", Invalid, "a token cannot be named `{name}`");
        require!(*role != Role::Admin, at "role", Invalid, "only the agent's own token is an admin's");
        require!(
            (*role == Role::Invoke) != deployments.is_empty() && deployments.len() <= MAX_NAMED_DEPLOYMENTS,
            at "deployments",
            Invalid,
            "the role `invoke` needs from 1 to {MAX_NAMED_DEPLOYMENTS} deployments, and no other takes any"
        );
        let secret = new_secret()?;
        require!(self.store.add_token(&token, &Digest::of(&secret))?, at "name", Conflict, "there is a token `{name}` already");
        tracing::info!(token = %name, %role, "issued");
        Ok(NewToken { token, secret })
    }

    /// Its deployments and runs stay, and a new token of the same name has them again.
    pub fn revoke(&self, name: &Name) -> Result<()> {
        require!(self.store.remove_token(name)?, NotFound, "there is no token `{name}`");
        tracing::info!(token = %name, "revoked");
        Ok(())
    }
}
