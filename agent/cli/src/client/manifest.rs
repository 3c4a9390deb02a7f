//! A deployment as a TOML file. Every error names the file, the line and the field.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use offhost_server::model::{Definition, DeviceChoice, FolderGrant, Kind, Limits, Name, Size};
use serde::Deserialize;
use toml::de::{DeTable, DeValue};

use super::connection::Client;
use super::upload::FileSet;

const DEFAULT_NAME: &str = "offhost.toml";
const MAX_BYTES: u64 = 1 << 20;

/// A [`Definition`], with local paths where that has digests.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    name: Name,
    module: PathBuf,
    #[serde(default)]
    kind: Kind,
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(default)]
    environment: BTreeMap<String, String>,
    devices: Option<Vec<DeviceChoice>>,
    #[serde(default)]
    exclusive: bool,
    #[serde(default)]
    analyze: bool,
    #[serde(default)]
    trace: bool,
    #[serde(default)]
    limits: Limits,
    #[serde(default)]
    files: Vec<PathBuf>,
    #[serde(default)]
    folders: Vec<FolderGrant>,
}

pub struct Manifest {
    path: PathBuf,
    text: String,
}

impl Manifest {
    /// A folder stands for the `offhost.toml` in it.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join(DEFAULT_NAME) } else { path.to_owned() };
        let mut text = String::new();
        let read =
            File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
        let length =
            read.with_context(|| format!("cannot read the manifest {}", path.display()))?;
        ensure!(
            length as u64 <= MAX_BYTES,
            "{}: a manifest may have {}",
            path.display(),
            Size(MAX_BYTES)
        );
        Ok(Self { path, text })
    }

    /// Uploads what it names, and gives what to deploy.
    pub fn upload(
        &self,
        client: impl FnOnce() -> Result<Client>,
    ) -> Result<(Client, Name, Definition)> {
        let Fields {
            name,
            module,
            kind,
            arguments,
            environment,
            devices,
            exclusive,
            analyze,
            trace,
            limits,
            files,
            folders,
        } = self.fields()?;
        let beside = |path: &Path| self.path.parent().unwrap_or(Path::new("")).join(path);
        let mut set = FileSet::default();
        for (index, path) in files.iter().enumerate() {
            set.add(&beside(path))
                .map_err(|error| self.blame(&format!("files[{index}]"), error))?;
        }
        let module = beside(&module);
        module
            .metadata()
            .with_context(|| format!("cannot read {module:?}"))
            .map_err(|error| self.blame("module", error))?;
        let usual =
            || offhost_sandbox::usual_device(&crate::read_input(&module).unwrap_or_default());
        let devices = devices.unwrap_or_else(|| vec![usual().into()]);

        let client = client()?;
        // So that a wrong URL or token is not laid at the module.
        client.get::<serde_json::Value>("devices")?;
        let module = client.upload_path(&module).map_err(|error| self.blame("module", error))?;
        let empty_folders = set.empty_folders.clone();
        let files = set.upload(&client).map_err(|error| self.blame("files", error))?;
        Ok((
            client,
            name,
            Definition {
                module,
                kind,
                arguments,
                environment,
                devices,
                exclusive,
                analyze,
                trace,
                limits,
                files,
                empty_folders,
                folders,
            },
        ))
    }

    fn fields(&self) -> Result<Fields> {
        let located = |error: &toml::de::Error, field: &str| {
            self.error_at(error.span().map_or(0, |span| span.start), field, error.message())
        };
        let document =
            toml::Deserializer::parse(&self.text).map_err(|error| located(&error, ""))?;
        serde_path_to_error::deserialize(document)
            .map_err(|error| located(error.inner(), error.path().to_string().trim_matches('.')))
    }

    /// Lays a cause at a field such as `limits.memory` or `devices[1]`, or at as much of it as is there.
    pub fn blame(&self, field: &str, cause: impl std::fmt::Display) -> anyhow::Error {
        let document = DeValue::Table(DeTable::parse_recoverable(&self.text).0.into_inner());
        let (mut value, mut offset) = (&document, 0);
        for step in field.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let Some(inner) =
                step.parse::<usize>().map_or_else(|_| value.get(step), |index| value.get(index))
            else {
                break;
            };
            (value, offset) = (inner.get_ref(), inner.span().start);
        }
        self.error_at(offset, field, format_args!("{cause:#}"))
    }

    fn error_at(&self, offset: usize, field: &str, cause: impl std::fmt::Display) -> anyhow::Error {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let field = if field.is_empty() { String::new() } else { format!("`{field}`: ") };
        anyhow!("{}:{line}: {field}{cause}", self.path.display())
    }
}
