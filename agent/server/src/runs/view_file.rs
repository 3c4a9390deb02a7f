//! The file that holds a finished run's view.
//!
//! Its first line is a [`View`](offhost_api::worker::View) as JSON. Each further line is a moment's id,
//! a space, and that moment's table. So a reader parses only the table that it wants.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use offhost_api::{Activity, MomentId, Selection, Table, TablePage, nearest_moment};
use offhost_sandbox::Checkpoint;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::storage::disk;

/// It leaves no file if it fails.
pub fn write(path: &Path, checkpoint: &Checkpoint) -> io::Result<Metadata> {
    write_lines(path, checkpoint)
        .and_then(|file| file.metadata())
        .inspect_err(|_| disk::remove(path))
}

fn write_lines(path: &Path, checkpoint: &Checkpoint) -> io::Result<File> {
    let mut file = BufWriter::new(File::create(path)?);
    serde_json::to_writer(&mut file, &checkpoint.view)?;
    for (id, table) in &checkpoint.tables {
        write!(file, "\n{id} ")?;
        serde_json::to_writer(&mut file, &**table)?;
    }
    Ok(file.into_inner()?)
}

pub fn read_activity(path: &Path) -> io::Result<Activity> {
    #[derive(Deserialize)]
    struct View {
        activity: Activity,
    }
    parse_at(&File::open(path)?, 0).map(|View { activity }| activity)
}

pub fn read_page(path: &Path, selection: &Selection) -> io::Result<TablePage> {
    #[derive(Deserialize)]
    struct View {
        table: Table,
    }
    let file = File::open(path)?;
    if let Some(at) = selection.at
        && let Some((id, offset)) = nearest_moment(at, list_moments(&file)?)
    {
        return parse_at(&file, offset).map(|table: Table| table.page_at(id, selection));
    }
    parse_at(&file, 0).map(|View { table }| table.page(selection))
}

/// Each moment's id, with the offset of its table.
fn list_moments(file: &File) -> io::Result<Vec<(MomentId, u64)>> {
    let (mut reader, mut moments) = (BufReader::new(file), Vec::new());
    loop {
        let mut id = Vec::new();
        reader.skip_until(b'\n')?;
        reader.read_until(b' ', &mut id)?;
        let Ok(id) = String::from_utf8_lossy(&id).trim().parse() else { return Ok(moments) };
        moments.push((id, reader.stream_position()?));
    }
}

/// Parses one value, and ignores what follows it.
fn parse_at<T: DeserializeOwned>(mut file: &File, offset: u64) -> io::Result<T> {
    file.seek(SeekFrom::Start(offset))?;
    Ok(T::deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(file)))?)
}
