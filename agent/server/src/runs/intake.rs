//! Accepts an invocation, or refuses it at once.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use offhost_abi::limits::REQUEST_BYTES;
use tokio::sync::oneshot;

use super::Live;
use crate::admission::{Lane, Reservation};
use crate::deployments::{self, Current, check_texts};
use crate::layout::{self, RunFolder};
use crate::model::{Content, Digest, Invocation, Kind, Name, Run, RunId, RunKind, Size, Status};
use crate::store::Key;
use crate::{Agent, Result, blobs};

const MAX_KEY_BYTES: usize = 255;

/// A run, and what it needs to start at once if it can.
type Accepted = (Run, Option<(Arc<Live>, Reservation)>);

impl Agent {
    /// Gives the new run, or the one that an earlier request with this key has started.
    pub async fn submit(
        self: &Arc<Self>,
        lane: Lane,
        invocation: Invocation,
        key: Option<String>,
    ) -> Result<Run> {
        let (agent, (answer, answered)) = (Arc::clone(self), oneshot::channel());
        // The thread that accepts a job goes on to run it, which spares waking another.
        self.tasks.spawn_blocking(move || {
            let mut admitted = None;
            let _ = answer.send(agent.take_in(lane, invocation, key).map(|(run, start)| {
                admitted = start;
                run
            }));
            admitted.map(|(live, reservation)| agent.execute(&live, reservation.into(), None))
        });
        answered
            .await
            .map_err(|_| problem!(Internal, "offhost itself failed; the agent's log says where"))?
    }

    fn take_in(
        self: &Arc<Self>,
        lane: Lane,
        invocation: Invocation,
        key: Option<String>,
    ) -> Result<Accepted> {
        check_texts("arguments", &invocation.arguments)?;
        blobs::check_paths("inputs", invocation.inputs.keys())?;
        let key = key
            .map(|text| Key { text, request: Digest::of_value(&(&lane.deployment, &invocation)) });
        if let Some(run) = self.earlier_run(&lane.owner, key.as_ref())? {
            return Ok((run, None));
        }
        self.deployments.get(&lane.deployment)?;

        let id = self.runs.next_id();
        let folder = self.layout.run(id);
        let accepted = self.stage(&folder, &lane.owner, &invocation);
        let accepted =
            accepted.and_then(|stdin_bytes| self.accept(id, lane, invocation, stdin_bytes, key));
        if !accepted.as_ref().is_ok_and(|(run, _)| run.id == id) {
            layout::remove(&folder.0);
        }
        accepted
    }

    fn earlier_run(&self, owner: &Name, key: Option<&Key>) -> Result<Option<Run>> {
        let Some(key) = key else { return Ok(None) };
        require!(
            (1..=MAX_KEY_BYTES).contains(&key.text.len()),
            Invalid,
            "an idempotency key has from 1 to {MAX_KEY_BYTES} bytes"
        );
        let Some((run, is_same)) = self.store.run_with_key(owner, key)? else { return Ok(None) };
        require!(
            is_same,
            Conflict,
            "this idempotency key started run {} for another request",
            run.id
        );
        Ok(Some(run))
    }

    /// Puts the inputs on disk, and gives the length of stdin.
    fn stage(&self, folder: &RunFolder, owner: &Name, invocation: &Invocation) -> Result<u64> {
        fs::create_dir(&folder.0)?;
        for (path, content) in &invocation.inputs {
            let write = self.writer(owner, content).map_err(|problem| problem.at("inputs"))?;
            blobs::place(&folder.inputs(), path, write)?;
        }
        let Some(content) = &invocation.stdin else { return Ok(0) };
        self.writer(owner, content).map_err(|problem| problem.at("stdin"))?(&folder.stdin())?;
        Ok(folder.stdin().metadata()?.len())
    }

    /// Checks content, and gives what puts it at a path.
    fn writer(
        &self,
        owner: &Name,
        content: &Content,
    ) -> Result<impl FnOnce(&Path) -> std::io::Result<()>> {
        let source = match content {
            Content::Digest(digest) => self.uploaded(owner, digest).map(|_| Err(digest))?,
            inline => {
                Ok(inline.bytes().ok_or_else(|| problem!(Invalid, "it is not valid Base64"))?)
            }
        };
        Ok(move |place: &Path| {
            source.map_or_else(|digest| self.link(digest, place), |bytes| fs::write(place, bytes))
        })
    }

    fn accept(
        self: &Arc<Self>,
        id: RunId,
        lane: Lane,
        invocation: Invocation,
        stdin_bytes: u64,
        key: Option<Key>,
    ) -> Result<Accepted> {
        let deployments = self.deployments.current.lock();
        if let Some(run) = self.earlier_run(&lane.owner, key.as_ref())? {
            return Ok((run, None));
        }
        let name = &lane.deployment;
        let Current { plan, is_paused, .. } =
            deployments.get(name).ok_or_else(|| deployments::unknown(name))?;
        self.check_open()?;
        require!(!is_paused, Unavailable, "`{name}` is being replaced or removed");
        let mut run = Run::queued(id, RunKind::Job, plan, lane.owner.clone(), invocation.arguments);

        if plan.definition().kind == Kind::Service {
            let most = Size(REQUEST_BYTES as u64);
            require!(stdin_bytes <= most.0, at "stdin", TooLarge, "a request may have {most}");
            require!(invocation.inputs.is_empty(), at "inputs", Invalid, "a service takes only arguments and stdin");
            require!(
                !invocation.analyze && !invocation.trace,
                Invalid,
                "a service is analysed or traced by its manifest's `analyze` and `trace`"
            );
            (run.kind, run.analyze, run.trace) = (RunKind::Request, false, false);
            self.check_visitor(plan, &lane.owner)?;
            self.check_room(&lane)?;
            self.store.add_run(&run, key.as_ref())?;
            self.send_request(self.track(run.clone(), Arc::clone(plan)));
            return Ok((run, None));
        }

        run.analyze |= invocation.analyze;
        run.trace |= invocation.trace;
        let need = plan.definition().need();
        require!(
            self.admission.can_admit(&need),
            Conflict,
            "`{name}` does not fit beside the services that are running"
        );
        let place = self.admission.enter(lane.clone(), need).redeem();
        match &place {
            Ok(reservation) => run.begin(&reservation.devices),
            Err(_) => self.check_room(&lane)?,
        }
        self.store.add_run(&run, key.as_ref())?;
        let live = self.track(run.clone(), Arc::clone(plan));
        let reservation = place.map_err(|ticket| self.queue_job(Arc::clone(&live), ticket));
        Ok((run, reservation.ok().map(|reservation| (live, reservation))))
    }

    /// A lane may fill half of the queue and an owner three quarters, so others always find room.
    fn check_room(&self, lane: &Lane) -> Result<()> {
        let mut waiting = self.runs.all();
        waiting
            .retain(|run| matches!(run.state(), (RunKind::Job | RunKind::Request, Status::Queued)));
        let free = self.settings.queue.saturating_sub(waiting.len());
        let of_owner = waiting.iter().filter(|run| run.lane.owner == lane.owner).count();
        let of_lane = waiting.iter().filter(|run| run.lane == *lane).count();
        require!(
            of_lane < free && of_owner < 3 * free,
            Busy,
            "the queue is full, with {of_lane} of your runs of `{}` waiting; the agent's --queue sets its size",
            lane.deployment
        );
        Ok(())
    }
}
