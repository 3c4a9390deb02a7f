//! The devices that a run was granted, each of which is closed, open or lost.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use offhost_abi::{DeviceInfo, Handle, Record, text_field};
use offhost_api::worker::{Call, DeviceGrant, DeviceHandover, Job};
use offhost_api::{Report, Scrutiny, Status};
use offhost_core::{Context, Error, Observation, Quota, Result, Sites};
use offhost_device::{CopyTiming, Process, Remote};

use super::Common;
use super::ledger::{Ending, Ledger};
use crate::worker::agent::Agent;
use crate::worker::observer::{Observer, Recorder};

/// A handle is this tag, then the count of openings, then the device's index in the low byte.
const HANDLE_TAG: u64 = 0xD << 60;

enum Life {
    Open(Handle, Box<Context<Remote>>),
    Lost { handle: Handle, fault: Error, guest_knows: bool },
    Closed,
}

/// A device process, which a worker can only reach through the agent.
struct ViaAgent {
    agent: &'static Agent,
    /// `None` once it has been killed.
    index: Option<usize>,
}

impl Process for ViaAgent {
    fn explain_end(&mut self, fault_address: Option<u64>) -> String {
        let ask = |index| self.agent.ask(&Call::ExplainDevice(index, fault_address));
        self.index.map(ask).unwrap_or_default()
    }

    fn kill(&mut self) {
        self.index.take().inspect(|&index| self.agent.tell(&Call::CloseDevice(index)));
    }
}

impl Drop for ViaAgent {
    fn drop(&mut self) {
        self.kill();
    }
}

struct Grant {
    share: DeviceGrant,
    life: Life,
    /// The latest reading of the open device's CPU time. A process that has died gives none.
    cpu_time: Duration,
}

impl Grant {
    fn read_cpu_time(&mut self) -> Duration {
        if let Life::Open(_, context) = &self.life {
            self.cpu_time = self.cpu_time.max(context.device().cpu_time().unwrap_or_default());
        }
        self.cpu_time
    }
}

pub struct GrantedDevices {
    common: Arc<Common>,
    grants: Vec<Grant>,
    /// The index of the device that the latest call went to.
    latest: usize,
    openings: u64,
    /// That of the devices that were closed or lost.
    ended_cpu_time: Duration,
    /// What the user calls the limit on a device's memory.
    quota_setting: &'static str,
    ledger: Ledger,
    observer: Arc<Observer>,
}

impl GrantedDevices {
    pub fn new(common: Arc<Common>, job: &Job, observer: Arc<Observer>) -> Self {
        let grant = |share| Grant { share, life: Life::Closed, cpu_time: Duration::ZERO };
        Self {
            common,
            grants: job.devices.iter().cloned().map(grant).collect(),
            latest: 0,
            openings: 0,
            ended_cpu_time: Duration::ZERO,
            quota_setting: job.setting_names.device_memory(),
            ledger: Ledger::new(job.devices.iter().map(|grant| &grant.description)),
            observer,
        }
    }

    pub fn count(&self) -> u32 {
        self.grants.len() as u32
    }

    /// What the processes of the devices that it has opened have used.
    pub fn cpu_time(&mut self) -> Duration {
        self.ended_cpu_time + self.grants.iter_mut().map(Grant::read_cpu_time).sum()
    }

    pub fn crashed_kernel(&self) -> &str {
        &self.ledger.crashed_kernel
    }

    /// For a guest that has trapped, and so cannot settle its deferred waits. A device that is lost
    /// meanwhile is reported when it ends.
    pub fn settle_deferred_waits(&mut self) {
        for grant in &mut self.grants {
            if let Life::Open(_, context) = &mut grant.life {
                let _ = context.settle_deferred_wait();
            }
        }
    }

    pub fn info(&self, index: u32) -> Result<DeviceInfo> {
        let DeviceGrant { description, memory_bytes } = &self.grants[self.granted(index)?].share;
        Ok(DeviceInfo {
            kind: description.id.family.kind() as u32,
            memory: *memory_bytes,
            compute_units: description.compute_units,
            max_block_threads: description.max_block_threads,
            max_shared_bytes: description.max_shared_bytes,
            id: text_field(&description.id.to_string()),
            architecture: text_field(&description.architecture),
            name: text_field(&description.name),
            ..DeviceInfo::new()
        })
    }

    pub fn open(&mut self, index: u32, recorder: &mut Recorder) -> Result<Handle> {
        let position = self.granted(index)?;
        self.check_that_guest_knows(position)?;
        let Grant { share, life, .. } = &self.grants[position];
        require!(
            !matches!(life, Life::Open(..)),
            InUse,
            "device {} is open already",
            share.description.id
        );
        let quota = Quota { bytes: share.memory_bytes, setting: self.quota_setting };
        self.grants[position].life = Life::Closed;
        let mut remote = self.connect(position)?;
        if let Some(file) = self.common.memory.as_ref().and_then(|memory| memory.file.clone()) {
            remote.offer_guest_memory(file);
        }

        if self.observer.scrutiny == Scrutiny::Contents {
            remote
                .start_checking()
                .map_err(|error| error!(DeviceUnavailable, "cannot analyse the device: {error}"))?;
        }

        self.openings += 1;
        let handle = HANDLE_TAG | self.openings << 8 | u64::from(index);
        let (scrutiny, is_traced) = (self.observer.scrutiny, self.observer.is_traced());
        let observation = Observation { number: index as u8, scrutiny, is_traced };
        let mut context = Box::new(Context::new(remote, quota, self.openings, observation));
        self.common.tripwires.inspect(|&tripwires| context.use_tripwires(tripwires));
        recorder.device_opened(position, &context);
        self.grants[position].life = Life::Open(handle, context);
        Ok(handle)
    }

    /// Asks the agent for a device's process.
    fn connect(&self, index: usize) -> Result<Remote> {
        let (common, share) = (Arc::clone(&self.common), &self.grants[index].share);
        let agent = common.agent;
        let handover: std::result::Result<DeviceHandover, String> =
            agent.ask(&Call::OpenDevice(index));
        let handover = handover.map_err(|cause| error!(DeviceUnavailable, "{cause}"))?;
        // All descriptors are taken off the socket, even if one fails, or the next answer would be lost.
        let files: Vec<_> = (0..handover.file_count()).map(|_| agent.receive_file()).collect();
        let process = Box::new(ViaAgent { agent, index: Some(index) });
        let time_copies = match self.observer.scrutiny {
            _ if self.observer.is_traced() => CopyTiming::Exact,
            Scrutiny::Off => CopyTiming::Off,
            _ => CopyTiming::Sampled,
        };
        let watch = Arc::new(move || {
            !common.stop.is_requested() && !common.has_abandoned_work.load(Ordering::SeqCst)
        });
        let files = files.into_iter().collect::<std::io::Result<_>>();
        files
            .and_then(|files| {
                Remote::take_over(share, &handover, files, process, time_copies, watch)
            })
            .map_err(|error| {
                error!(DeviceUnavailable, "cannot open device {}: {error}", share.description.id)
            })
    }

    /// Closing a device that the guest knows to be lost succeeds, so that its clean-up needs no
    /// special case.
    pub fn close(
        &mut self,
        device: Handle,
        sites: &mut Sites,
        recorder: &mut Recorder,
    ) -> Result<()> {
        match self.grants.get(index_of(device)).map(|grant| &grant.life) {
            Some(Life::Open(handle, _) | Life::Lost { handle, .. }) if *handle == device => {
                self.close_at(index_of(device), sites, recorder)
            }
            _ => Err(stale(device)),
        }
    }

    pub fn close_all(&mut self, sites: &mut Sites, recorder: &mut Recorder) {
        // A failure has stopped the run, and `finish` then ends the other devices at once.
        let _ = (0..self.grants.len()).try_for_each(|index| self.close_at(index, sites, recorder));
    }

    /// Waits for the device's work, and ends it.
    fn close_at(&mut self, index: usize, sites: &mut Sites, recorder: &mut Recorder) -> Result<()> {
        if let Life::Open(_, context) = &mut self.grants[index].life {
            let ending = match context.end_programs() {
                Ok(()) => Ending::Closed,
                Err(_) if context.device().loss().is_some() => Ending::Failed,
                Err(refusal) => {
                    let message = format!("cannot run an image's destructors: {refusal}");
                    self.common.stop.request(Status::Failed, message);
                    Ending::Failed
                }
            };
            self.end(index, ending, sites, recorder);
        }
        self.check_that_guest_knows(index)?;
        self.grants[index].life = Life::Closed;
        Ok(())
    }

    /// Fails the run where a fault is about to be forgotten, and the guest has never seen it.
    fn check_that_guest_knows(&self, index: usize) -> Result<()> {
        let Life::Lost { fault, guest_knows: false, .. } = &self.grants[index].life else {
            return Ok(());
        };
        self.common.stop.request(Status::Failed, fault.message());
        Err(fault.clone())
    }

    /// Call it when the latest call gives the guest the status `DeviceLost`.
    pub fn note_that_guest_knows(&mut self) {
        if let Some(Grant { life: Life::Lost { guest_knows, .. }, .. }) =
            self.grants.get_mut(self.latest)
        {
            *guest_knows = true;
        }
    }

    #[inline]
    pub fn get(&mut self, device: Handle) -> Result<&mut Context<Remote>> {
        self.latest = index_of(device);
        context(self.grants.get_mut(index_of(device)).ok_or_else(|| stale(device))?, device)
    }

    #[inline]
    pub fn peek(&self, device: Handle) -> Option<&Context<Remote>> {
        match &self.grants.get(index_of(device))?.life {
            Life::Open(live, context) if *live == device => Some(context),
            _ => None,
        }
    }

    /// The devices that are open, or have a fault that the guest has yet to see.
    pub fn with_news(&self) -> Vec<Handle> {
        let handle = |grant: &Grant| match grant.life {
            Life::Open(handle, _) | Life::Lost { handle, guest_knows: false, .. } => Some(handle),
            _ => None,
        };
        self.grants.iter().filter_map(handle).collect()
    }

    /// Ends the device whose loss a call has just found, and returns the full description of that.
    pub fn retire_lost(&mut self, sites: &mut Sites, recorder: &mut Recorder) -> Option<Error> {
        let is_lost = |grant: &Grant| matches!(&grant.life, Life::Open(_, context) if context.device().loss().is_some());
        self.latest = self.grants.iter().position(is_lost)?;
        self.end(self.latest, Ending::Failed, sites, recorder)
    }

    /// Ends the devices that are still open, with whatever they are doing.
    pub fn finish(&mut self, status: Status, sites: &mut Sites, recorder: &mut Recorder) -> Report {
        let ending = if status == Status::Trapped { Ending::Failed } else { Ending::Stopped };
        for index in 0..self.grants.len() {
            self.end(index, ending, sites, recorder);
        }
        std::mem::take(&mut self.ledger).into_report(status)
    }

    /// Ends a device if it is open, and returns its fault if it had one.
    fn end(
        &mut self,
        index: usize,
        ending: Ending,
        sites: &mut Sites,
        recorder: &mut Recorder,
    ) -> Option<Error> {
        let cpu_time = self.grants[index].read_cpu_time();
        self.ledger.add_cpu_time(index, cpu_time);
        (self.ended_cpu_time, self.grants[index].cpu_time) =
            (self.ended_cpu_time + cpu_time, Duration::ZERO);
        let life = &mut self.grants[index].life;
        let Life::Open(handle, mut context) = std::mem::replace(life, Life::Closed) else {
            return None;
        };
        // A GPU that is lost gives no times, and the trace goes without them.
        let _ = context.collect_spans(recorder);
        if ending == Ending::Closed {
            context.report_leaks(sites, recorder);
        }
        if ending != Ending::Stopped {
            context.report_stale_reads(sites, recorder);
        }
        let fault = self.ledger.close(index, *context, ending, sites);
        recorder.device_ended(index, fault.as_ref());
        let fault = error!(DeviceLost, "{}", fault?);
        *life = Life::Lost { handle, fault: fault.clone(), guest_knows: false };
        Some(fault)
    }

    fn granted(&self, index: u32) -> Result<usize> {
        let count = self.count();
        require!(
            index < count,
            NotFound,
            "there is no device {index}: this run was granted {count}"
        );
        Ok(index as usize)
    }
}

#[inline]
fn index_of(device: Handle) -> usize {
    (device as u8).into()
}

#[inline]
fn context(grant: &mut Grant, device: Handle) -> Result<&mut Context<Remote>> {
    match &mut grant.life {
        Life::Open(live, context) if *live == device => Ok(context),
        Life::Lost { handle, fault, .. } if *handle == device => Err(fault.clone()),
        _ => Err(stale(device)),
    }
}

#[cold]
#[inline(never)]
fn stale(device: Handle) -> Error {
    error!(InvalidHandle, "handle {device:#x} names no open device")
}
