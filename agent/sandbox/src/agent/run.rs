//! One run, as the agent sees it: it sends the job, serves the worker's calls, and makes the report.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use offhost_api::worker::{Call, DeviceGrant, FolderAccess, Job, StdinKind, View};
use offhost_api::{Activity, Counters, DeviceActivity, Folder, Missing, Report, Status, Stream};
use offhost_device::descriptors;
use rustix::fs::{Mode, OFlags};

use super::devices::DeviceProcesses;
use super::output::Output;
use super::watchdog::Watchdog;
use super::{Monitor, RunContext, RunSpec, Stdin, Worker, verdict};
use crate::Stop;
use crate::wire::{self, MAX_OUTPUT_BYTES};

/// Runs the worker's guest, and blocks until it has ended. An error means that it never started.
///
/// Afterwards the worker is stopped, and dropping it kills it. The end of a process takes a core for
/// a millisecond, so a caller that is in a hurry passes the report on first.
pub fn run(worker: &mut Worker, spec: &RunSpec, mut context: RunContext) -> Result<Report> {
    worker.lease = context.lease.clone();
    let mut files = open_folders(&spec.folders)?;
    let (stdin, stdin_file) = open_stdin(&spec.stdin).context("cannot open stdin")?.unzip();
    files.extend(stdin_file);
    let output = worker.kernel_output.each_ref().map(AsFd::as_fd);
    let devices = DeviceProcesses::start(spec, &mut context, output)?;
    let job = describe_job(spec, &context, stdin, &devices);

    let RunContext { stop, monitor, setting_names, .. } = &context;
    monitor.keep(empty_view(&job.devices, Missing::NotStarted))?;
    let calls = BufReader::with_capacity(MAX_OUTPUT_BYTES, &worker.calls);
    let mut session = Session {
        worker,
        calls,
        context: &context,
        devices,
        start: Instant::now(),
        output: Output::new(worker, &context),
    };
    let watchdog =
        Watchdog { worker, stop, timeout: spec.limits.timeout, setting_names: *setting_names };
    let ending = watchdog.watch(|| {
        let ending = session.serve(&job, files);
        session.output.end_burst();
        ending
    })?;
    let (duration, stopped) = (session.start.elapsed(), stop.reason().cloned());
    drop(session);

    // The run has ended, so its deadline and its stop must not cut the trace short.
    let watchdog = Watchdog { stop: &Stop::default(), timeout: None, ..watchdog };
    let fetch = |file| watchdog.watch(|| keep_trace(monitor, file, &ending)).flatten();
    let trace = context.trace.as_ref().map(fetch);
    monitor.connect(None);
    let mut report = match ending {
        Ok(Ending::Finished(report)) => {
            worker.freeze();
            *report
        }
        Ok(Ending::CannotStart(cause)) => {
            worker.freeze();
            bail!("{cause:.4000}")
        }
        Err(error) => {
            let cause = verdict::explain_loss(worker, &error, *setting_names);
            if monitor.checkpoint().view.activity.missing.is_some() {
                monitor.keep(empty_view(&job.devices, Missing::Lost))?;
            }
            monitor.cut_short()?;
            verdict::from_checkpoint(&monitor.checkpoint().view, &job.devices, cause)
        }
    };
    report.duration_ns = duration.as_nanos() as u64;
    let lost_trace =
        trace.and_then(Result::err).map(|error| format!("cannot write the trace: {error}"));
    match (stopped, lost_trace) {
        (None, Some(message)) if report.status == Status::Exited => {
            report.overrule(Status::Failed, message)
        }
        (stopped, lost_trace) => {
            stopped.into_iter().for_each(|(status, message)| report.overrule(status, message));
            report.warnings.extend(lost_trace);
        }
    }
    Ok(report)
}

/// A worker's last message.
enum Ending {
    Finished(Box<Report>),
    CannotStart(String),
}

/// The conversation on a worker's call socket.
struct Session<'a> {
    worker: &'a Worker,
    calls: BufReader<&'a UnixStream>,
    context: &'a RunContext,
    devices: DeviceProcesses<'a>,
    start: Instant,
    output: Output<'a>,
}

impl Session<'_> {
    /// An error means that the worker has died, was killed, or has sent nonsense.
    fn serve(&mut self, job: &Job, files: Vec<OwnedFd>) -> io::Result<Ending> {
        match wire::receive(&mut self.calls)? {
            Call::Ready => self.start = Instant::now(),
            Call::CannotStart(cause) => return Ok(Ending::CannotStart(cause)),
            _ => return Err(wire::invalid("a call before it had a job")),
        }
        if let Some((status, message)) = self.context.stop.reason() {
            return Ok(Ending::Finished(Box::new(Report::ended(*status, message))));
        }
        self.answer(job, files)?;
        self.context.monitor.connect(Some(Arc::clone(&self.worker.control)));
        self.devices.prepare();

        loop {
            if self.calls.buffer().is_empty() {
                self.output.catch_up();
            }
            let call = wire::receive(&mut self.calls)?;
            if !matches!(call, Call::Output(..)) {
                self.output.end_burst();
            }
            match call {
                Call::Output(stream, length) => {
                    self.output.take(stream, length, &mut self.calls)?
                }
                Call::OpenDevice(index) => self.open_device(index)?,
                Call::ExplainDevice(index, fault_address) => {
                    let cause = self.devices.explain_end(index, fault_address);
                    self.answer(&cause, Vec::new())?;
                }
                Call::CloseDevice(index) => self.devices.close(index),
                Call::UseThreads => {
                    let confined = self.devices.cores.confine(self.worker.id);
                    self.answer(&confined.map_err(|error| error.to_string()), Vec::new())?;
                }
                Call::UnifiedMemory(bytes) => {
                    self.worker.unified_bytes.store(bytes, Ordering::Relaxed)
                }
                Call::AwaitRequest => self.context.service.iter().for_each(|it| it.is_waiting()),
                Call::Reply { status, counters, length } => {
                    self.pass_reply(status, counters, length)?
                }
                Call::Checkpoint(view) => self.keep(*view)?,
                Call::Finished(report, view) => {
                    verdict::check_report(&report, &job.devices, &self.context.stop)?;
                    return self.keep(*view).map(|()| Ending::Finished(report));
                }
                Call::CannotStart(cause) => return Ok(Ending::CannotStart(cause)),
                Call::Ready => return Err(wire::invalid("a call out of turn")),
            }
        }
    }

    fn answer(&self, message: &impl serde::Serialize, files: Vec<OwnedFd>) -> io::Result<()> {
        wire::send(&self.worker.calls, message, &[])?;
        files.iter().try_for_each(|file| descriptors::send(&self.worker.calls, file.as_fd()))
    }

    fn open_device(&mut self, index: usize) -> io::Result<()> {
        match self.devices.hand_over(index) {
            Ok(handover) => self.answer(&Ok::<_, String>(handover.message), handover.files),
            Err(error) => self.answer(&Err::<(), _>(format!("{error:#}")), Vec::new()),
        }
    }

    fn pass_reply(&mut self, status: u8, counters: Counters, length: u64) -> io::Result<()> {
        let service = self.context.service.as_ref();
        let service = service.ok_or_else(|| wire::invalid("a reply, but it is no service"))?;
        let mut body = (&mut self.calls).take(length);
        let taken = service.reply(status, counters, &mut body, length);
        // A reply that was refused still has to be read past.
        io::copy(&mut body, &mut io::sink())?;
        self.answer(&taken.map_err(|error| error.to_string()), Vec::new())
    }

    fn keep(&self, view: View) -> io::Result<()> {
        verdict::check_view(&view, &self.devices.grants)
            .and_then(|()| self.context.monitor.keep(view))
    }
}

fn open_folders(folders: &[Folder]) -> Result<Vec<OwnedFd>> {
    let open = |(index, folder): (usize, &Folder)| {
        let is_repeat = folders[..index].iter().any(|earlier| earlier.guest == folder.guest);
        ensure!(!is_repeat, "two folders are granted as {:?}", folder.guest);
        let opened =
            rustix::fs::open(&folder.host, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        opened.with_context(|| format!("cannot grant the folder {:?}", folder.host))
    };
    folders.iter().enumerate().map(open).collect()
}

fn open_stdin(stdin: &Stdin) -> io::Result<Option<(StdinKind, OwnedFd)>> {
    Ok(match stdin {
        Stdin::Empty => None,
        Stdin::Inherited => Some((StdinKind::Stream, io::stdin().as_fd().try_clone_to_owned()?)),
        Stdin::File(path) => Some((StdinKind::File, File::open(path)?.into())),
    })
}

fn describe_job(
    spec: &RunSpec,
    context: &RunContext,
    stdin: Option<StdinKind>,
    devices: &DeviceProcesses<'_>,
) -> Job {
    let access = |folder: &Folder| FolderAccess {
        guest: folder.guest.clone(),
        read_only: folder.read_only,
        is_machine_root: folder.host == Path::new("/"),
    };
    Job {
        arguments: spec.arguments.clone(),
        environment: spec.environment.clone(),
        folders: spec.folders.iter().map(access).collect(),
        stdin,
        terminals: Stream::BOTH.map(|stream| context.log.is_terminal(stream)),
        devices: devices.grants.clone(),
        cores: devices.cores.count(),
        written_bytes: spec.limits.written_bytes,
        is_service: context.service.is_some(),
        scrutiny: spec.scrutiny,
        is_traced: context.trace.is_some(),
        keeps_history: context.keeps_history,
        setting_names: context.setting_names,
    }
}

/// What viewers see until the first checkpoint.
fn empty_view(grants: &[DeviceGrant], reason: Missing) -> View {
    let unused = |grant: &DeviceGrant| DeviceActivity { id: grant.description.id, used_bytes: 0 };
    let devices = grants.iter().map(unused).collect();
    View { activity: Activity { devices, ..Activity::unknown(reason) }, ..View::default() }
}

/// The file holds valid JSON afterwards, even if the trace was lost with its worker.
fn keep_trace(monitor: &Monitor, mut file: &File, ending: &io::Result<Ending>) -> io::Result<()> {
    let written = match ending {
        Ok(Ending::Finished(_)) => monitor.write_trace(file),
        _ => Err(io::Error::other("it was lost with the worker")),
    };
    written.inspect_err(|_| {
        let _ = file.set_len(0).and_then(|()| file.rewind());
        let _ = file.write_all(Monitor::EMPTY_TRACE.as_bytes());
    })
}
