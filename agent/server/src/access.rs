//! Who is asking, and what they may do.

use std::io;

use crate::model::{Digest, Name, NewToken, Role, Run, Token};
use crate::{Agent, Result};

const MAX_NAMED_DEPLOYMENTS: usize = 1000;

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
}

impl Principal {
    pub fn name(&self) -> &Name {
        &self.token.name
    }

    /// Refuses the roles that are not listed. An admin may do anything.
    pub fn must_be(&self, roles: &[Role], action: &str) -> Result<()> {
        let role = self.token.role;
        require!(
            role == Role::Admin || roles.contains(&role),
            Forbidden,
            "a token with the role `{role}` may not {action}"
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
        self.bearer_of(Digest::of(secret))
    }

    /// For a response that outlasts its request's check.
    pub fn check_still_valid(&self, principal: &Principal) -> Result<()> {
        self.bearer_of(principal.hash.clone()).map(drop)
    }

    fn bearer_of(&self, hash: Digest) -> Result<Principal> {
        let token = match hash == self.admin_hash {
            true => Token { name: Name::admin(), role: Role::Admin, deployments: Vec::new() },
            false => self
                .store
                .token(&hash)?
                .ok_or_else(|| problem!(Unauthorized, "the token is unknown or revoked"))?,
        };
        Ok(Principal { token, hash })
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
