//! A deployment as a TOML file. Every error names the file, the line and the field.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use offhost_api::{Definition, Digest, Name, Size};
use offhost_sandbox::Facts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::connection::Client;
use super::upload::FileSet;

const DEFAULT_NAME: &str = "offhost.toml";
const MAX_BYTES: u64 = 1 << 20;

/// The fields in which a manifest differs from a [`Definition`]: it has a name, and local paths in
/// place of digests.
#[derive(Deserialize)]
struct LocalFields {
    name: Name,
    module: PathBuf,
    #[serde(default)]
    files: Vec<PathBuf>,
    /// Without it, the module decides.
    devices: Option<serde::de::IgnoredAny>,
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

    /// Uploads what it names, and returns what to deploy.
    pub fn upload(
        &self,
        client: impl FnOnce() -> Result<Client>,
    ) -> Result<(Client, Name, Definition)> {
        let (LocalFields { name, module, files, devices }, mut definition) = self.parse()?;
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
        if devices.is_none() {
            let facts = Facts::of(&crate::input::read(&module).unwrap_or_default());
            definition.devices = vec![facts.usual_device().into()];
        }

        let client = client()?;
        // This comes first, so that a wrong URL or token is not reported as a fault of the module.
        client.get::<serde_json::Value>("devices")?;
        definition.module =
            client.upload_path(&module).map_err(|error| self.blame("module", error))?;
        definition.empty_folders = set.empty_folders.clone();
        definition.files = set.upload(&client).map_err(|error| self.blame("files", error))?;
        Ok((client, name, definition))
    }

    /// The definition still lacks its module and its files.
    fn parse(&self) -> Result<(LocalFields, Definition)> {
        let document = DeTable::parse(&self.text).map_err(|error| self.locate(&error, ""))?;
        if document.get_ref().contains_key("empty_folders") {
            return Err(self.blame("empty_folders", "name such folders in `files`"));
        }
        let mut rest = document.clone();
        rest.get_mut().remove("name");
        rest.get_mut().remove("files");
        let placeholder = DeValue::String(Digest::of("").to_string().into());
        rest.get_mut().insert(Spanned::new(0..0, "module".into()), Spanned::new(0..0, placeholder));
        let definition = self.deserialize(rest)?;
        Ok((self.deserialize(document)?, definition))
    }

    fn deserialize<T: DeserializeOwned>(&self, table: Spanned<DeTable<'_>>) -> Result<T> {
        serde_path_to_error::deserialize(toml::Deserializer::from(table))
            .map_err(|error| self.locate(error.inner(), error.path().to_string().trim_matches('.')))
    }

    fn locate(&self, error: &toml::de::Error, field: &str) -> anyhow::Error {
        self.error_at(error.span().map_or(0, |span| span.start), field, error.message())
    }

    /// An error at the line of a field such as `limits.memory` or `devices[1]`. If the manifest lacks
    /// the field, it is at the line of the part that it has.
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
