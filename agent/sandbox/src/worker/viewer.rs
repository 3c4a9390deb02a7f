//! The thread that answers viewers' questions, samples the run's totals, and sends checkpoints.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use offhost_api::worker::{Call, Question};
use rustix::time::{ClockId, clock_gettime};
use wasmtime::Engine;

use super::host::Common;
use super::observer::Observer;
use super::viewer_task::{Idleness, Task};
use crate::wire;

/// The time between checkpoints grows from the first of these to the second as the run ages. So a
/// very short run pays for none, and a run that is killed early still leaves one.
const SHORTEST_PERIOD: Duration = Duration::from_millis(5);
const LONGEST_PERIOD: Duration = Duration::from_millis(250);
/// A large table is checkpointed more rarely, so that this takes at most 1% of a core.
const REST_FACTOR: u32 = 100;

pub struct Viewer {
    pub observer: Arc<Observer>,
    pub tasks: mpsc::Receiver<Task>,
    pub idleness: Arc<Idleness>,
    pub common: Arc<Common>,
    pub engine: Engine,
}

impl Viewer {
    pub fn serve(self) {
        let (mut sample_at, mut checkpoint_at) = (Duration::ZERO, SHORTEST_PERIOD);
        // An idle service sends one more checkpoint, and then this thread sleeps.
        let mut is_at_rest = false;
        loop {
            let now = self.observer.elapsed();
            if now >= sample_at {
                sample_at = now + self.observer.sample();
            }
            if now >= checkpoint_at {
                is_at_rest = self.idleness.may_rest();
                let period = (now / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
                checkpoint_at = now + period.max(REST_FACTOR * self.send_checkpoint());
                self.repeat_interruption();
            }
            let due = if is_at_rest { Duration::MAX } else { sample_at.min(checkpoint_at) };
            match self.tasks.recv_timeout(due.saturating_sub(self.observer.elapsed())) {
                // A viewer that has given up needs no answer.
                Ok(Task::Answer(question, connection)) => _ = self.answer(question, &connection),
                Ok(Task::Resume) => is_at_rest = false,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// A thread that is just leaving a pause can miss a change of epoch.
    fn repeat_interruption(&self) {
        if self.common.stop.is_requested() || self.common.service.pause.is_on() {
            self.engine.increment_epoch();
        }
    }

    /// Returns the processor time that it took.
    fn send_checkpoint(&self) -> Duration {
        let thread_time =
            || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let before = thread_time();
        if let Some(memory) = self.common.memory.as_ref().filter(|memory| memory.file.is_some()) {
            self.common.agent.tell(&Call::UnifiedMemory(memory.bytes().len() as u64));
        }
        self.observer.checkpoint(|view| self.common.agent.tell(&Call::Checkpoint(Box::new(view))));
        thread_time().saturating_sub(before)
    }

    fn answer(&self, question: Question, connection: &UnixStream) -> io::Result<()> {
        match question {
            Question::Mappings(selection) => {
                wire::send(connection, &self.observer.page(&selection), &[])
            }
            Question::Activity => wire::send(connection, &self.observer.activity(), &[]),
            Question::Trace => self.observer.write_trace(connection),
        }
    }
}
