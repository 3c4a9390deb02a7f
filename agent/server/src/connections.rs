//! Shares the agent's connections out, so that neither one token nor strangers can hold them all.
//!
//! A connection counts against the token of its latest request for as long as it is open, and so
//! until its last response has been sent.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::Result;
use offhost_api::Name;

const MAX_WITH_TOKEN: usize = 4096;
const MAX_PER_TOKEN: usize = 512;
/// Past this many connections without a token, the oldest is closed. A real client sends its token
/// long before that.
const MAX_WITHOUT_TOKEN: usize = 1024;

#[derive(Default)]
pub struct Connections(Arc<Mutex<Census>>);

#[derive(Default)]
struct Census {
    opened: u64,
    /// By their numbers, and so the oldest first.
    without_token: BTreeMap<u64, CancellationToken>,
    tokens: HashMap<u64, Name>,
    counts: HashMap<Name, usize>,
}

impl Census {
    fn remove(&mut self, number: u64) {
        self.without_token.remove(&number);
        if let Some(token) = self.tokens.remove(&number) {
            self.counts.entry(token.clone()).and_modify(|count| *count -= 1);
            if self.counts[&token] == 0 {
                self.counts.remove(&token);
            }
        }
    }
}

/// An open connection. Each of its requests carries it.
pub struct Connection {
    census: Arc<Mutex<Census>>,
    number: u64,
    /// The agent's own end.
    pub address: SocketAddr,
    /// Cancelled when it must make room for another.
    pub evicted: CancellationToken,
}

impl Connections {
    pub fn open(&self, address: SocketAddr) -> Connection {
        let (mut census, evicted) = (self.0.lock(), CancellationToken::new());
        if census.without_token.len() == MAX_WITHOUT_TOKEN
            && let Some((_, oldest)) = census.without_token.pop_first()
        {
            oldest.cancel();
        }
        census.opened += 1;
        let number = census.opened;
        census.without_token.insert(number, evicted.clone());
        Connection { census: Arc::clone(&self.0), number, address, evicted }
    }
}

impl Connection {
    /// A token may hold no more connections than remain free, so another token always finds room.
    pub fn assign(&self, token: &Name, is_admin: bool) -> Result<()> {
        let mut census = self.census.lock();
        if census.tokens.get(&self.number) == Some(token) {
            return Ok(());
        }
        let (own, free) =
            (census.counts.get(token).copied().unwrap_or(0), MAX_WITH_TOKEN - census.tokens.len());
        let most = if is_admin { free } else { free.min(MAX_PER_TOKEN) };
        require!(
            own < most,
            Busy,
            "this token has {own} connections open, which is all that it may have"
        );
        census.remove(self.number);
        census.tokens.insert(self.number, token.clone());
        *census.counts.entry(token.clone()).or_default() += 1;
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.census.lock().remove(self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(connections: &Connections) -> Connection {
        connections.open(([127, 0, 0, 1], 1).into())
    }

    #[test]
    fn many_greedy_tokens_leave_room_for_one_more() {
        let (connections, mut held) = (Connections::default(), Vec::new());
        let mut fill = |name: &str| {
            let (name, before) = (name.parse().unwrap(), held.len());
            let taken = |connection: &Connection| connection.assign(&name, false).is_ok();
            held.extend(std::iter::repeat_with(|| open(&connections)).take_while(taken));
            held.len() - before
        };
        let counts: Vec<_> = (0..12).map(|token| fill(&token.to_string())).collect();
        assert_eq!(counts, [512, 512, 512, 512, 512, 512, 512, 256, 128, 64, 32, 16]);
        held.clear();
        assert!(connections.0.lock().counts.is_empty());
    }

    #[test]
    fn strangers_push_out_only_each_other() {
        let connections = Connections::default();
        let known = open(&connections);
        known.assign(&Name::admin(), true).unwrap();
        let strangers: Vec<_> = (0..=MAX_WITHOUT_TOKEN).map(|_| open(&connections)).collect();
        let evicted = [&known, &strangers[0], &strangers[1]].map(|it| it.evicted.is_cancelled());
        assert_eq!(evicted, [false, true, false]);
    }
}
