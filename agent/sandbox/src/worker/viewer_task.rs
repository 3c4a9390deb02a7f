//! What the worker's other threads ask of the viewer thread.

use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;

use offhost_api::worker::Question;

pub enum Task {
    Answer(Question, UnixStream),
    /// A service has got a request while the viewer was at rest.
    Resume,
}

/// Lets the viewer sleep while a service is idle, without a message for each request.
#[derive(Default)]
pub struct Idleness {
    is_idle: AtomicBool,
    is_viewer_at_rest: AtomicBool,
}

impl Idleness {
    /// Marks the service as idle while it waits.
    pub fn during<T>(&self, viewer: &mpsc::Sender<Task>, wait: impl FnOnce() -> T) -> T {
        self.is_idle.store(true, SeqCst);
        let outcome = wait();
        self.is_idle.store(false, SeqCst);
        if self.is_viewer_at_rest.swap(false, SeqCst) {
            let _ = viewer.send(Task::Resume);
        }
        outcome
    }

    /// For the viewer, before a checkpoint. If this returns true, it may rest until [`Task::Resume`].
    pub fn may_rest(&self) -> bool {
        self.is_viewer_at_rest.store(true, SeqCst);
        self.is_idle.load(SeqCst)
    }
}
