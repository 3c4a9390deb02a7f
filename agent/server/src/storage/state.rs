//! Opens the state folder.

use std::sync::Arc;

use tokio::sync::RwLock;

use super::claims::Claims;
use super::disk;
use super::layout::Layout;
use crate::Settings;
use crate::store::Store;
use crate::tasks::Tasks;

pub struct Storage {
    pub store: Store,
    pub layout: Arc<Layout>,
    pub claims: Claims,
    /// Held for reading while files exist that the database does not name yet. That keeps the sweep
    /// from removing them.
    pub sweeping: RwLock<()>,
    pub(super) settings: Arc<Settings>,
    pub(super) tasks: Tasks,
}

impl Storage {
    pub fn open(settings: Arc<Settings>, tasks: Tasks) -> anyhow::Result<Self> {
        let layout = Arc::new(Layout::lock(&settings.state)?);
        // Upgrading the database needs room. The cache is the only thing that can be deleted
        // safely.
        if disk::is_nearly_full(&layout.root) {
            disk::remove(&layout.compiled());
        }
        let store = Store::open(&layout.database())?;
        layout.prepare()?;
        Ok(Self {
            store,
            layout,
            claims: Claims::default(),
            sweeping: RwLock::default(),
            settings,
            tasks,
        })
    }
}
