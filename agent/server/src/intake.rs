//! Accepts an invocation, or refuses it at once.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use offhost_abi::limits::REQUEST_BYTES;
use offhost_api::{Content, Digest, Invocation, Kind, Name, Run, RunId, RunKind, Size, Status};
use tokio::sync::oneshot;

use crate::Result;
use crate::access::Tokens;
use crate::admission::{Admission, Lane, Reservation};
use crate::deployments::{Current, Deployments};
use crate::executor::Executor;
use crate::plans::{Planner, check_texts};
use crate::pool;
use crate::runs::{Held, Live, MAX_HELD_BYTES, Runs};
use crate::services::Services;
use crate::storage::trees::{self, Builder};
use crate::storage::{Claim, RunFolder, Storage, disk};
use crate::store::{Key, Keyed, Packed};
use crate::tasks::Tasks;

const MAX_KEY_BYTES: usize = 255;
const MAX_KEYS: u64 = 1_000_000;

/// An invocation, and how it was made.
pub struct Submission {
    pub lane: Lane,
    pub invocation: Invocation,
    pub key: Option<String>,
    /// Whether the caller gets the result in the same response.
    pub is_awaited: bool,
}

/// A submission whose inputs are on disk.
struct Staged {
    id: RunId,
    lane: Lane,
    invocation: Invocation,
    key: Option<Key>,
    is_durable: bool,
    inputs: Claim,
}

/// A run, and what it needs to start at once if it can.
type Accepted = (Run, Option<(Arc<Live>, Reservation)>);

pub struct Intake {
    /// The most runs that may wait.
    pub queue_size: usize,
    pub deployments: Arc<Deployments>,
    pub services: Arc<Services>,
    pub executor: Arc<Executor>,
    pub runs: Arc<Runs>,
    pub planner: Arc<Planner>,
    pub admission: Arc<Admission>,
    pub tokens: Arc<Tokens>,
    pub storage: Arc<Storage>,
    pub tasks: Tasks,
}

impl Intake {
    /// Returns the new run, or the one that an earlier request with this key has started. `permits`
    /// are held until the run is accepted or refused, even if the caller has gone by then.
    pub async fn submit(
        self: &Arc<Self>,
        submission: Submission,
        permits: impl Send + 'static,
    ) -> Result<Run> {
        let (intake, (answer, answered)) = (Arc::clone(self), oneshot::channel());
        // The thread that accepts a job goes on to run it, which spares waking another.
        self.tasks.tracker.spawn_blocking(move || {
            let is_durable = !submission.is_awaited || submission.key.is_some();
            let (run, admitted) = match intake.take_in(submission, is_durable) {
                Ok(accepted) => accepted,
                Err(problem) => return drop(answer.send(Err(problem))),
            };
            let synced = if is_durable { intake.storage.store.sync() } else { Ok(()) };
            if let (Err(problem), Some(live)) = (&synced, intake.runs.get(run.id)) {
                live.stop.request(Status::Failed, problem.to_string());
            }
            let _ = answer.send(synced.map(|()| run));
            drop(permits);
            if let Some((live, reservation)) = admitted {
                intake.executor.execute(live, reservation.into(), None);
            }
        });
        answered
            .await
            .map_err(|_| problem!(Internal, "offhost itself failed; the agent's log says where"))?
    }

    /// Accepts a small request whose caller waits for it, without the disk or another thread. If
    /// anything is amiss or would block, this leaves the request to [`Self::submit`].
    pub fn try_hold(
        &self,
        submission: &Submission,
    ) -> Option<(Arc<Live>, oneshot::Receiver<Packed>)> {
        let Submission { lane, invocation, key: None, is_awaited: true } = submission else {
            return None;
        };
        let Invocation { arguments, stdin, inputs, empty_folders, analyze: false, trace: false } =
            invocation
        else {
            return None;
        };
        let _accepting = self.deployments.accepting.try_lock()?;
        let Current { plan, is_paused, .. } = self.deployments.get(&lane.deployment).ok()?;
        if is_paused || !self.services.may_hold(&plan, &lane.owner) {
            return None;
        }
        let stdin = stdin.as_ref().map_or(Some(None), |content| content.bytes().map(Some))?;
        let argument_bytes: usize = arguments.iter().map(|it| it.len() + 1).sum();
        let is_acceptable = argument_bytes + stdin.as_ref().map_or(0, Vec::len) <= MAX_HELD_BYTES
            && (inputs.is_empty() && empty_folders.is_empty())
            && check_texts("arguments", arguments).is_ok()
            && self.tasks.check_open().is_ok()
            && self.tokens.has(&lane.owner)
            && self.check_room(lane).is_ok();
        let id = is_acceptable.then(|| self.runs.try_next_id())??;
        let run = plan.new_run(id, RunKind::Request, lane.owner.clone(), arguments.clone());
        let (held, results) = Held::new(stdin);
        let live = self.runs.hold(Run { analyze: false, trace: false, ..run }, plan, held);
        self.services.send_request(Arc::clone(&live));
        Some((live, results))
    }

    fn take_in(&self, submission: Submission, is_durable: bool) -> Result<Accepted> {
        let Submission { lane, invocation, key, .. } = submission;
        check_texts("arguments", &invocation.arguments)?;
        let name_bytes =
            trees::check_paths("inputs", invocation.inputs.keys(), &invocation.empty_folders)?;
        let key = key
            .map(|text| Key { text, request: Digest::of_value(&(&lane.deployment, &invocation)) });
        if let Some(run) = self.earlier_run(&lane.owner, key.as_ref())? {
            return Ok((run, None));
        }
        let plan = self.deployments.get(&lane.deployment)?.plan;
        let is_job = plan.definition().kind == Kind::Job;
        self.runs.check_room_for_results(
            &lane.owner,
            if is_job { RunKind::Job } else { RunKind::Request },
        )?;
        // After a restart this has a process read the module, which must not happen under the lock.
        self.planner.need(&plan);

        let id = self.runs.next_id()?;
        let folder = self.storage.layout.run(id);
        let accepted =
            self.stage(&folder, &lane.owner, &invocation, name_bytes).and_then(|inputs| {
                if is_durable {
                    disk::sync(&folder.0)?;
                }
                self.accept(Staged { id, lane, invocation, key, is_durable, inputs })
            });
        if !accepted.as_ref().is_ok_and(|(run, _)| run.id == id) {
            disk::remove(&folder.0);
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
        let Some(Keyed { run: id, is_same_request }) =
            self.storage.store.run_with_key(owner, key)?
        else {
            let has_room = self.storage.store.key_count(owner)? < MAX_KEYS;
            require!(
                has_room,
                Busy,
                "a token may have {MAX_KEYS} idempotency keys that are still kept"
            );
            return Ok(None);
        };
        require!(
            is_same_request,
            Conflict,
            "this idempotency key started run {id} for another request"
        );
        let gone =
            || problem!(Gone, "this idempotency key started run {id}, which is no longer kept");
        self.storage.store.run(id)?.ok_or_else(gone).map(Some)
    }

    /// Puts the inputs on disk, and returns their claim on it.
    fn stage(
        &self,
        folder: &RunFolder,
        owner: &Name,
        invocation: &Invocation,
        name_bytes: u64,
    ) -> Result<Claim> {
        let mut claim = self.storage.claims.empty(owner);
        if name_bytes > 0 {
            self.storage.extend_claim(&mut claim, name_bytes)?;
        }
        fs::create_dir(&folder.0)?;
        let mut builder = Builder::new(&self.storage, &mut claim);
        let mut put = |folder: &Path, path: &str, content: &Content| match content {
            Content::Digest(digest) => self
                .storage
                .uploaded(owner, digest)
                .and_then(|_| builder.link(folder, path, digest)),
            inline => {
                let bytes =
                    inline.bytes().ok_or_else(|| problem!(Invalid, "it is not valid Base64"))?;
                builder.write(folder, path, &bytes)
            }
        };
        for (path, content) in &invocation.inputs {
            put(&folder.inputs(), path.as_str(), content)
                .map_err(|problem| problem.at("inputs"))?;
        }
        trees::make_folders(&folder.inputs(), &invocation.empty_folders)?;
        if let Some(content) = &invocation.stdin {
            put(&folder.0, RunFolder::STDIN, content).map_err(|problem| problem.at("stdin"))?;
        }
        if self.executor.pool().is_some() {
            pool::list_uploads(folder, invocation)?;
        }
        Ok(claim)
    }

    fn accept(&self, staged: Staged) -> Result<Accepted> {
        let Staged { id, lane, invocation, key, is_durable, inputs } = staged;
        let _accepting = self.deployments.accepting.lock();
        if let Some(run) = self.earlier_run(&lane.owner, key.as_ref())? {
            return Ok((run, None));
        }
        let name = &lane.deployment;
        let Current { plan, is_paused, .. } = self.deployments.get(name)?;
        self.tasks.check_open()?;
        require!(self.tokens.has(&lane.owner), Unauthorized, "the token is revoked");
        require!(!is_paused, Unavailable, "`{name}` is being replaced or removed");
        let mut run = plan.new_run(id, RunKind::Job, lane.owner.clone(), invocation.arguments);
        let store_and_track = |run: &Run| -> Result<_> {
            self.storage.store.add_run(run, key.as_ref(), is_durable)?;
            let live = self.runs.track(run.clone(), Arc::clone(&plan), is_durable);
            *live.inputs.lock() = Some(inputs);
            Ok(live)
        };

        if plan.definition().kind == Kind::Service {
            let most = Size(REQUEST_BYTES as u64);
            let stdin_bytes =
                self.storage.layout.run(id).stdin().metadata().map_or(0, |stdin| stdin.len());
            require!(stdin_bytes <= most.0, at "stdin", TooLarge, "a request may have {most}");
            let has_inputs = !invocation.inputs.is_empty() || !invocation.empty_folders.is_empty();
            require!(!has_inputs, at "inputs", Invalid, "a service takes only arguments and stdin");
            require!(
                !invocation.analyze && !invocation.trace,
                Invalid,
                "a service is analysed or traced by its manifest's `analyze` and `trace`"
            );
            (run.kind, run.analyze, run.trace) = (RunKind::Request, false, false);
            self.services.check_visitor(&plan, &lane.owner)?;
            self.check_room(&lane)?;
            self.services.send_request(store_and_track(&run)?);
            return Ok((run, None));
        }

        run.analyze |= invocation.analyze;
        run.trace |= invocation.trace;
        let need = self.planner.need(&plan);
        require!(
            self.admission.can_admit(&need),
            Conflict,
            "`{name}` does not fit beside the services that are running"
        );
        let place = self.admission.enter(lane.clone(), need).redeem();
        match &place {
            Ok(reservation) => run.begin(reservation.node.clone(), &reservation.devices),
            Err(_) => self.check_room(&lane)?,
        }
        let live = store_and_track(&run)?;
        let reservation =
            place.map_err(|ticket| self.executor.queue_job(Arc::clone(&live), ticket));
        Ok((run, reservation.ok().map(|reservation| (live, reservation))))
    }

    /// A lane may fill half of the queue and an owner three quarters, so others always find room.
    fn check_room(&self, lane: &Lane) -> Result<()> {
        let mut waiting = self.runs.all();
        waiting
            .retain(|run| matches!(run.state(), (RunKind::Job | RunKind::Request, Status::Queued)));
        let free = self.queue_size.saturating_sub(waiting.len());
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
