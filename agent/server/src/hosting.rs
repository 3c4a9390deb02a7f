//! Shows a run that this process carries out by itself, for `offhost run --dashboard`.

use std::sync::Arc;

use offhost_sandbox::{Log, Observer, Report, RunSpec, Scrutiny, Stop};

use crate::deployments::Plan;
use crate::journal::Overflow;
use crate::model::{self, Definition, Digest, Name, Revision, Run, RunKind};
use crate::runs::Live;
use crate::{Agent, Server};

/// A run that the agent shows, but does not carry out.
pub struct Hosted {
    agent: Arc<Agent>,
    live: Arc<Live>,
}

impl Server {
    /// Lists a run under the name of its guest. The dashboard's button requests `stop`.
    pub fn host(
        &self,
        wasm: &[u8],
        spec: &RunSpec,
        observer: Arc<Observer>,
        stop: Stop,
    ) -> anyhow::Result<Hosted> {
        let (guest, arguments) =
            spec.arguments.split_first().map_or(("", &[][..]), |(guest, rest)| (guest, rest));
        let name = guest
            .trim_end_matches(".wasm")
            .parse()
            .or_else(|_| "guest".parse())
            .map_err(anyhow::Error::msg)?;
        let definition: Definition =
            serde_json::from_value(serde_json::json!({"module": Digest::of(wasm)}))?;
        let plan = Plan::new(
            name,
            Revision { number: 1, previous: None, created_at: model::now(), definition },
        );

        let agent = Arc::clone(&self.agent);
        let mut run = Run::queued(
            agent.runs.next_id(&agent.store)?,
            RunKind::Job,
            &plan,
            Name::admin(),
            arguments.to_vec(),
        );
        (run.analyze, run.trace) =
            (observer.scrutiny() == Scrutiny::Contents, observer.is_traced());
        run.begin(&spec.devices);
        std::fs::create_dir(agent.layout.run(run.id).0)?;
        agent.store.add_run(&run, None, false)?;
        Ok(Hosted {
            live: agent.track_with(run, plan, observer, stop, Overflow::Rotate, false),
            agent,
        })
    }
}

impl Hosted {
    /// Its number.
    pub fn id(&self) -> model::RunId {
        self.live.id
    }

    /// Where its output is to go as well.
    pub fn log(&self) -> Arc<dyn Log> {
        self.live.journal.clone()
    }

    /// Shows how it has ended.
    pub fn finish(&self, report: Report) {
        self.agent.finish(&self.live, report);
    }
}
