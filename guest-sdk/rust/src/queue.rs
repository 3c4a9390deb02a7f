//! Queues and events.

use std::rc::Rc;
use std::time::Duration;

use crate::Result;
use crate::connection::Connection;
use crate::sys::{DEFAULT_QUEUE, Handle, call};

/// A queue of copies, maps and launches, which take effect in order. A clone refers to the same
/// queue.
///
/// A GPU may run different queues at once. The CPU runs all work in the order of posting. On both,
/// copies to and from a mapping are ordered with the work of every queue. To order kernels or a
/// [`Buffer`](crate::Buffer)'s copies across queues, use [`Self::follow`].
#[derive(Clone)]
pub struct Queue(Rc<Owned>);

struct Owned {
    connection: Rc<Connection>,
    handle: Handle,
}

impl Queue {
    pub(crate) fn new(connection: Rc<Connection>, handle: Handle) -> Self {
        Self(Rc::new(Owned { connection, handle }))
    }

    #[inline]
    pub(crate) fn connection(&self) -> &Rc<Connection> {
        &self.0.connection
    }

    #[inline]
    pub(crate) fn handle(&self) -> Handle {
        self.0.handle
    }

    /// Waits for all work that was posted. A kernel's crash is reported here at the latest.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        call!(self.connection(), queue_wait(self.handle()))
    }

    /// Records an event after all work that was posted.
    pub fn record(&self) -> Result<Event> {
        let connection = Rc::clone(self.connection());
        let event = Event { handle: call!(connection, event_create() => 0)?, connection };
        call!(event.connection, event_record(self.handle(), event.handle))?;
        Ok(event)
    }

    /// Makes this queue's later work wait until the event is reached. The call itself does not
    /// block.
    pub fn follow(&self, event: &Event) -> Result<()> {
        call!(self.connection(), queue_wait_event(self.handle(), event.handle))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if self.handle != DEFAULT_QUEUE {
            self.connection.clean_up(|connection| call!(connection, queue_destroy(self.handle)));
        }
    }
}

/// A point in a queue.
pub struct Event {
    connection: Rc<Connection>,
    handle: Handle,
}

impl Event {
    /// Whether the queue has reached the event.
    pub fn is_reached(&self) -> Result<bool> {
        Ok(call!(self.connection, event_query(self.handle) => 0_u32)? != 0)
    }

    /// Waits until the queue reaches the event.
    pub fn wait(&self) -> Result<()> {
        call!(self.connection, event_wait(self.handle))
    }

    /// Waits for both events, and returns the time between them by the device's clock.
    pub fn since(&self, start: &Self) -> Result<Duration> {
        call!(self.connection, event_elapsed(start.handle, self.handle) => 0)
            .map(Duration::from_nanos)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.connection.clean_up(|connection| call!(connection, event_destroy(self.handle)));
    }
}
