//! Interned names and source places.

use std::fmt;
use std::hash::BuildHasher;

use hashbrown::HashTable;
use offhost_abi::{MapItem, limits};

use crate::{GuestMemory, Result};

/// A variable's name with the place that mapped it. The text is the guest's, and may be anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site<'a> {
    /// The variable; empty if unknown.
    pub name: &'a [u8],
    /// The source file; empty if unknown.
    pub file: &'a [u8],
    /// The line in that file.
    pub line: u32,
}

impl<'a> Site<'a> {
    /// The site that an item names.
    #[inline]
    pub(crate) fn of(item: &MapItem, memory: &'a GuestMemory<'_>) -> Result<Self> {
        require!(
            item.name_length.max(item.file_length) as usize <= limits::NAME_BYTES,
            LimitExceeded,
            "a map item's name or file is longer than {} bytes",
            limits::NAME_BYTES
        );
        Ok(Self {
            name: memory.read(item.name, item.name_length.into(), "a map item's name")?,
            file: memory.read(item.file, item.file_length.into(), "a map item's file")?,
            line: item.line,
        })
    }
}

impl fmt::Display for Site<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            [] => write!(f, "an unnamed range")?,
            name => write!(f, "`{}`", String::from_utf8_lossy(name))?,
        }
        match self.file {
            [] => Ok(()),
            file => write!(f, " ({}:{})", String::from_utf8_lossy(file), self.line),
        }
    }
}

/// A site's number in its run's [`Sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

/// The sites of one run.
#[derive(Default)]
pub struct Sites {
    store: Store,
    index: HashTable<SiteId>,
    hasher: foldhash::fast::RandomState,
}

#[derive(Default)]
struct Store {
    text: Vec<u8>,
    /// Where in `text` each name starts, its file starts and its file ends; and its line.
    sites: Vec<([u32; 3], u32)>,
}

impl Store {
    fn get(&self, id: SiteId) -> Site<'_> {
        let (bounds, line) = self.sites[id.0 as usize];
        let [name, file, end] = bounds.map(|bound| bound as usize);
        Site { name: &self.text[name..file], file: &self.text[file..end], line }
    }

    fn push(&mut self, site: Site<'_>) -> Result<SiteId> {
        let name = self.text.len();
        let (file, end) = (name + site.name.len(), name + site.name.len() + site.file.len());
        require!(
            self.sites.len() < limits::SITES && end <= limits::SITE_BYTES,
            LimitExceeded,
            "a run's mappings may have {} different names and places, in {} bytes",
            limits::SITES,
            limits::SITE_BYTES
        );
        self.text.extend_from_slice(site.name);
        self.text.extend_from_slice(site.file);
        self.sites.push(([name, file, end].map(|bound| bound as u32), site.line));
        Ok(SiteId(self.sites.len() as u32 - 1))
    }
}

impl Sites {
    /// The site with this number.
    pub fn get(&self, id: SiteId) -> Site<'_> {
        self.store.get(id)
    }

    pub(crate) fn intern(&mut self, site: Site<'_>) -> Result<SiteId> {
        let Self { store, index, hasher } = self;
        let hash = hasher.hash_one(site);
        if let Some(&id) = index.find(hash, |&id| store.get(id) == site) {
            return Ok(id);
        }
        let id = store.push(site)?;
        index.insert_unique(hash, id, |&id| hasher.hash_one(store.get(id)));
        Ok(id)
    }
}
