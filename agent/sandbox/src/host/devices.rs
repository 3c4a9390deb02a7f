//! The devices that a run was granted, and their lives: on standby, open, and closed or lost.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use offhost_abi::{DeviceInfo, Handle, Record, text_field};
use offhost_core::{Budget, Context, Error, Observation, Quota, Result, Scrutiny, Sites};
use offhost_device::{
    CopyTiming, Description, DeviceId, JailPolicy, Lease, Remote, Settings, Standby, Watch,
};

use super::ledger::{Ending, Ledger};
use crate::observer::Recorder;
use crate::output::Output;
use crate::{Observer, Report, RunSpec, RunStatus, Stop, Surroundings};

/// A driver that has to wake a large machine's GPUs can take many seconds.
const MAX_START_TIME: Duration = Duration::from_secs(60);

const CHECK_STOP_EVERY: Duration = Duration::from_millis(10);

/// A handle is this tag, then the count of openings, then the device's index in the low byte.
const HANDLE_TAG: u64 = 0xD << 60;
const MAX_DEVICES: usize = 256;

/// Device memory is handed out in multiples of this.
const QUOTA_GRAIN: u64 = 256;

enum Life {
    Standby(Box<Standby>),
    Open(Handle, Box<Context<Remote>>),
    Lost { handle: Handle, fault: Error, guest_knows: bool },
    Closed,
}

struct Grant {
    description: Description,
    quota: Quota,
    life: Life,
    /// Disconnects when the latest process for the device is gone.
    process: mpsc::Receiver<()>,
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

pub struct Devices {
    grants: Vec<Grant>,
    /// The index of the device that the latest call went to.
    latest: usize,
    budget: Budget,
    openings: u64,
    /// That of the devices that were closed or lost.
    ended_cpu_time: Duration,
    jail: JailPolicy,
    time_kernels: bool,
    stop: Stop,
    lease: Option<Lease>,
    output: Arc<Output>,
    ledger: Ledger,
    observer: Arc<Observer>,
}

/// Gives a device process its time to start, unless the run is stopped.
pub fn starting_watch(stop: Stop) -> Arc<dyn Watch> {
    let start = Instant::now();
    Arc::new(move || !stop.is_requested() && start.elapsed() < MAX_START_TIME)
}

/// Has a process keep the run's lease. The result disconnects once the process is gone.
fn follow(standby: &mut Standby, lease: Option<Lease>) -> mpsc::Receiver<()> {
    let (alive, gone) = mpsc::channel();
    standby.keep(Arc::new((alive, lease)));
    gone
}

impl Devices {
    /// Starts a process for each device, so that one which is missing stops the run beforehand.
    pub fn start(
        spec: &RunSpec,
        surroundings: &mut Surroundings,
        budget: &Budget,
        output: Arc<Output>,
    ) -> Result<Self> {
        let Surroundings { stop, jail, settings, warm, lease, observer, .. } = surroundings;
        require!(
            spec.devices.len() <= MAX_DEVICES,
            LimitExceeded,
            "a run may have {MAX_DEVICES} devices"
        );
        observer.grant(&spec.devices);
        let grant = |&id: &DeviceId| {
            let mut standby = match warm.iter().position(|standby| standby.description().id == id) {
                Some(position) => warm.swap_remove(position),
                None => Standby::start(id, *jail, starting_watch(stop.clone()))?,
            };
            let mut description = standby.description().clone();
            if let Some(cores) = spec.limits.cores.filter(|_| id.family.is_on_host()) {
                description.compute_units = cores.clamp(1, description.compute_units);
            }
            let available = description.memory_bytes.saturating_sub(description.context_bytes);
            let bytes = spec.limits.device_memory_bytes.unwrap_or(u64::MAX).min(available);
            let quota =
                Quota { bytes: bytes / QUOTA_GRAIN * QUOTA_GRAIN, setting: settings.device_memory };
            let process = follow(&mut standby, lease.clone());
            let life = Life::Standby(Box::new(standby));
            Ok(Grant { description, quota, life, process, cpu_time: Duration::ZERO })
        };
        let grants: Vec<_> = spec.devices.iter().map(grant).collect::<Result<_>>()?;
        Ok(Self {
            ledger: Ledger::new(grants.iter().map(|grant| &grant.description), budget),
            grants,
            latest: 0,
            budget: budget.clone(),
            openings: 0,
            ended_cpu_time: Duration::ZERO,
            jail: *jail,
            time_kernels: spec.time_kernels,
            stop: stop.clone(),
            lease: lease.take(),
            observer: Arc::clone(observer),
            output,
        })
    }

    pub fn count(&self) -> u32 {
        self.grants.len() as u32
    }

    /// What the processes of the devices that it has opened have used.
    pub fn cpu_time(&mut self) -> Duration {
        self.ended_cpu_time + self.grants.iter_mut().map(Grant::read_cpu_time).sum()
    }

    pub fn info(&self, index: u32) -> Result<DeviceInfo> {
        let Grant { description, quota, .. } = &self.grants[self.granted(index)?];
        Ok(DeviceInfo {
            kind: description.id.family.kind() as u32,
            memory: quota.bytes,
            compute_units: description.compute_units,
            max_block_threads: description.max_block_threads,
            max_shared_bytes: description.max_shared_bytes,
            id: text_field(&description.id.to_string()),
            architecture: text_field(&description.architecture),
            name: text_field(&description.name),
            ..DeviceInfo::new()
        })
    }

    pub fn open(&mut self, index: u32) -> Result<Handle> {
        let position = self.granted(index)?;
        self.check_that_guest_knows(position)?;
        let Grant { description, quota, life, process, .. } = &mut self.grants[position];
        require!(
            !matches!(life, Life::Open(..)),
            InUse,
            "device {} is open already",
            description.id
        );
        let standby = match std::mem::replace(life, Life::Closed) {
            Life::Standby(standby) => *standby,
            _ => {
                // The last process holds its memory until it is gone, and perhaps the only context.
                let watch = starting_watch(self.stop.clone());
                while process.recv_timeout(CHECK_STOP_EVERY) == Err(RecvTimeoutError::Timeout) {
                    require!(
                        watch.tick(),
                        DeviceUnavailable,
                        "the driver has not let go of device {}",
                        description.id
                    );
                }
                let mut standby = Standby::start(description.id, self.jail, watch)?;
                *process = follow(&mut standby, self.lease.clone());
                standby
            }
        };
        let (scrutiny, is_traced) = (self.observer.scrutiny(), self.observer.is_traced());
        let stop = self.stop.clone();
        let remote = standby.open(Settings {
            memory_bytes: quota.bytes.max(QUOTA_GRAIN),
            budget: self.budget.clone(),
            cores: description.compute_units,
            time_kernels: self.time_kernels,
            time_copies: match scrutiny {
                _ if is_traced => CopyTiming::Exact,
                Scrutiny::Off => CopyTiming::Off,
                _ => CopyTiming::Sampled,
            },
            output: self.output.for_devices(),
            watch: Arc::new(move || !stop.is_requested()),
        })?;
        self.openings += 1;
        let handle = HANDLE_TAG | self.openings << 8 | u64::from(index);
        let observation = Observation { number: index as u8, scrutiny, is_traced };
        let context =
            Box::new(Context::new(remote, *quota, &self.budget, self.openings, observation));
        self.observer.opened(position, context.window());
        *life = Life::Open(handle, context);
        Ok(handle)
    }

    /// Closing a device that the guest knows to be lost succeeds, so that its clean-up needs no
    /// special case.
    pub fn close(&mut self, device: Handle, sites: &Sites, recorder: &mut Recorder) -> Result<()> {
        match self.grants.get(index_of(device)).map(|grant| &grant.life) {
            Some(Life::Open(handle, _) | Life::Lost { handle, .. }) if *handle == device => {
                self.close_at(index_of(device), sites, recorder)
            }
            _ => Err(stale(device)),
        }
    }

    pub fn close_all(&mut self, sites: &Sites, recorder: &mut Recorder) {
        // A failure has stopped the run, and `finish` then ends the other devices at once.
        let _ = (0..self.grants.len()).try_for_each(|index| self.close_at(index, sites, recorder));
    }

    /// Waits for the device's work, and ends it.
    fn close_at(&mut self, index: usize, sites: &Sites, recorder: &mut Recorder) -> Result<()> {
        if let Life::Open(_, context) = &mut self.grants[index].life {
            let ending = match context.end_programs() {
                Ok(()) => Ending::Closed,
                Err(_) if context.device().loss().is_some() => Ending::Failed,
                Err(refusal) => {
                    let message = format!("cannot run an image's destructors: {refusal}");
                    self.stop.request(RunStatus::Failed, message);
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
        self.stop.request(RunStatus::Failed, fault.message());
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

    pub fn get_pair(&mut self, first: Handle, second: Handle) -> Result<[&mut Context<Remote>; 2]> {
        self.get(first)?;
        self.get(second)?;
        let Ok([one, other]) = self.grants.get_disjoint_mut([index_of(first), index_of(second)])
        else {
            return Err(error!(InvalidArgument, "a copy between devices needs two different ones"));
        };
        Ok([context(one, first)?, context(other, second)?])
    }

    /// It also gives a fault that the guest has yet to see.
    pub fn wait_for_all(&mut self) -> Result<()> {
        for (index, grant) in self.grants.iter_mut().enumerate() {
            self.latest = index;
            match &mut grant.life {
                Life::Open(_, context) => context.wait_for_all()?,
                Life::Lost { fault, guest_knows: false, .. } => return Err(fault.clone()),
                _ => {}
            }
        }
        Ok(())
    }

    /// Voids the device whose loss a call has just found, and gives the full story.
    pub fn retire_lost(&mut self, sites: &Sites, recorder: &mut Recorder) -> Option<Error> {
        let is_lost = |grant: &Grant| matches!(&grant.life, Life::Open(_, context) if context.device().loss().is_some());
        self.latest = self.grants.iter().position(is_lost)?;
        self.end(self.latest, Ending::Failed, sites, recorder)
    }

    /// Ends the devices that are still open, with whatever they are doing.
    pub fn finish(mut self, status: RunStatus, sites: &Sites, recorder: &mut Recorder) -> Report {
        let ending = if status == RunStatus::Trapped { Ending::Failed } else { Ending::Stopped };
        for index in 0..self.grants.len() {
            self.end(index, ending, sites, recorder);
        }
        self.ledger.into_report(status)
    }

    /// Ends a device if it is open, and gives its fault if it had one.
    fn end(
        &mut self,
        index: usize,
        ending: Ending,
        sites: &Sites,
        recorder: &mut Recorder,
    ) -> Option<Error> {
        self.ended_cpu_time += self.grants[index].read_cpu_time();
        self.grants[index].cpu_time = Duration::ZERO;
        let life = &mut self.grants[index].life;
        let Life::Open(handle, mut context) = std::mem::replace(life, Life::Closed) else {
            return None;
        };
        // The launches of a device that is lost are left out of a trace.
        let _ = context.collect_spans(recorder);
        if ending == Ending::Closed {
            context.accuse_of_leaks(recorder);
        }
        let fault = error!(DeviceLost, "{}", self.ledger.close(index, *context, ending, sites)?);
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
    device as usize % MAX_DEVICES
}

#[inline]
fn context(grant: &mut Grant, device: Handle) -> Result<&mut Context<Remote>> {
    match &mut grant.life {
        Life::Open(live, context) if *live == device => Ok(context),
        Life::Lost { handle, fault, .. } if *handle == device => Err(fault.clone()),
        _ => Err(stale(device)),
    }
}

fn stale(device: Handle) -> Error {
    error!(InvalidHandle, "handle {device:#x} names no open device")
}
