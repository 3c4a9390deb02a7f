//! A pool of completion signals. A signal is reused only when no step or event refers to it.

use std::cell::RefCell;
use std::rc::Rc;

use super::runtime::Runtime;
use super::sys::Signal;
use crate::process::backend::Outcome;

/// The signals that are free for reuse.
#[derive(Clone, Default)]
pub struct Signals(Rc<RefCell<Vec<Signal>>>);

/// A signal that is 1 until its work has finished, and then 0. A failed copy makes it negative.
pub struct Completion {
    pub signal: Signal,
    home: Signals,
}

impl Signals {
    pub fn take(&self, runtime: &Runtime) -> Outcome<Rc<Completion>> {
        let spare = self.0.borrow_mut().pop();
        let signal = spare.map_or_else(|| runtime.create_signal(), Ok)?;
        runtime.store(signal, 1);
        Ok(Rc::new(Completion { signal, home: self.clone() }))
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        self.home.0.borrow_mut().push(self.signal);
    }
}
