//! Requests that are held in memory while their callers wait, and stored once, when they end.
//!
//! A folder and three changes to the database would cost ten times as much as a small request does.
//! So a held request gets those only if someone else looks at it, or it does not end quickly and
//! plainly. Its caller has not been told its number, so a crash that forgets it breaks no promise.

use std::fs;
use std::io::{self, Read};
use std::sync::Arc;

use offhost_api::{Report, Run, RunKind, Size, Stream};

use super::{Held, Live, Runs, retention};
use crate::Result;
use crate::journal::{Journal, Overflow};
use crate::storage::{RunFolder, disk};
use crate::store::Packed;

/// The most bytes in a held request, and in its reply.
pub const MAX_HELD_BYTES: usize = 16 << 10;

impl Runs {
    /// Keeps a request's reply, which is its log.
    pub fn keep_reply(&self, live: &Live, body: &mut dyn Read, length: u64) -> io::Result<()> {
        if length <= MAX_HELD_BYTES as u64 && live.journal.has_room_for(length) && live.is_held() {
            // The worker may stall, so this is read without the lock.
            let mut reply = vec![0; length as usize];
            body.read_exact(&mut reply)?;
            return match &mut *live.held.lock() {
                Some(held) => {
                    held.reply = reply;
                    Ok(())
                }
                None => live.journal.append(Stream::Stdout, &reply),
            };
        }
        self.move_to_disk(live).map_err(|problem| io::Error::other(problem.to_string()))?;
        live.journal.append_from(Stream::Stdout, body, length)
    }

    /// Makes a held request an ordinary run.
    pub fn move_to_disk(&self, live: &Live) -> Result<()> {
        let mut lock = live.held.lock();
        let Some(Held { stdin, reply, .. }) = &*lock else { return Ok(()) };
        let write = || {
            fs::create_dir(&live.folder.0)?;
            stdin.iter().try_for_each(|bytes| fs::write(live.folder.stdin(), bytes))?;
            live.journal.append(Stream::Stdout, reply)?;
            self.storage.store.add_run(&live.record(), None, false)
        };
        write().inspect_err(|_| disk::remove(&live.folder.0)).map(|()| *lock = None)
    }

    /// One that cannot be moved stays in memory, and its end reports the cause.
    pub fn move_all_to_disk(&self) {
        self.all().iter().for_each(|live| _ = self.move_to_disk(live));
    }

    /// Stores the end of a request that has its reply. Its instance does not wait for that, so the
    /// next ones can share one transaction.
    pub fn conclude_answered(self: &Arc<Self>, request: Arc<Live>, report: Report) {
        let mut answered = self.answered.lock();
        answered.requests.push((request, report));
        if !std::mem::replace(&mut answered.is_being_stored, true) {
            let runs = Arc::clone(self);
            self.tasks.tracker.spawn_blocking(move || {
                std::iter::from_fn(|| runs.take_answered()).for_each(|all| runs.store_answered(all))
            });
        }
    }

    fn take_answered(&self) -> Option<Vec<(Arc<Live>, Report)>> {
        let mut answered = self.answered.lock();
        answered.is_being_stored = !answered.requests.is_empty();
        answered.is_being_stored.then(|| std::mem::take(&mut answered.requests))
    }

    fn store_answered(&self, requests: Vec<(Arc<Live>, Report)>) {
        let locks: Vec<_> = requests.iter().map(|(live, _)| live.held.lock()).collect();
        let pack = |((live, report), held): (&(Arc<Live>, Report), &Option<Held>)| {
            let Held { reply, caller, .. } = held.as_ref()?;
            let mut run = live.record();
            run.end(report);
            let protected_until = match caller.is_closed() {
                true => retention::protection(RunKind::Request),
                false => offhost_api::now(),
            };
            let report = serde_json::to_string(report).expect("a report has only text keys");
            Some(Packed { run, reply: reply.clone(), report, protected_until })
        };
        let packed: Vec<_> = requests.iter().zip(locks.iter().map(|it| &**it)).map(pack).collect();
        let is_stored = self.storage.store.add_packed_runs(packed.iter().flatten()).is_ok();
        let callers: Vec<_> =
            locks.into_iter().map(|mut lock| Some(lock.take_if(|_| is_stored)?.caller)).collect();

        for (((live, report), packed), caller) in requests.into_iter().zip(packed).zip(callers) {
            let Some((packed, caller)) = packed.zip(caller) else {
                self.finish(&live, report);
                continue;
            };
            self.note_end(&live, packed.run.clone(), &report);
            let _ = caller.send(packed);
            live.settle();
            self.forget(live.id);
        }
    }

    /// Gives a request the folder that the readers of its results expect.
    pub fn unpack(&self, run: &Run) -> Result<()> {
        let folder = self.storage.layout.run(run.id);
        if run.kind != RunKind::Request || folder.0.exists() {
            return Ok(());
        }
        self.get(run.id).iter().try_for_each(|live| self.move_to_disk(live))?;
        let Some((reply, report)) = self.storage.store.packed_results(run.id)? else {
            return Ok(());
        };
        let scratch = tempfile::tempdir_in(self.storage.layout.scratch())?;
        let partial = RunFolder(scratch.path().to_owned());
        Journal::new(partial.0.clone(), Size(u64::MAX), Overflow::Refuse)
            .append(Stream::Stdout, &reply)?;
        fs::write(partial.report(), report)?;
        // Another reader may have been quicker, and retention may have removed the run.
        if fs::rename(&partial.0, &folder.0).is_ok() && self.storage.store.run(run.id)?.is_none() {
            disk::remove(&folder.0);
        }
        Ok(())
    }
}
