//! What a guest can try on its folders.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::time::Duration;

use crate::Outcome;

pub fn obey(arguments: &[&str]) -> Outcome {
    match *arguments {
        ["read", path] => std::io::stdout().write_all(&fs::read(path)?)?,
        ["write", path] => fs::write(path, "written")?,
        ["copy", from, to] => {
            fs::create_dir_all(to.rsplit_once('/').map_or(".", |(folder, _)| folder))?;
            fs::write(to, fs::read(from)?)?;
        }
        ["link", from, to] => fs::hard_link(from, to)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["await", path] => {
            println!("started");
            while fs::metadata(path).is_err() {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        ["fill", stride] => {
            let mut file = File::create("hidden")?;
            fs::remove_file("hidden")?;
            loop {
                file.write_all(&[0; 1000])?;
                file.seek(SeekFrom::Current(stride.parse()?))?;
            }
        }
        ["fill-many"] => {
            let files = (0..100)
                .map(|name| File::create(format!("{name}")))
                .collect::<Result<Vec<_>, _>>()?;
            (0..100).try_for_each(|name| fs::remove_file(format!("{name}")))?;
            for _ in 0..10 {
                files
                    .iter()
                    .try_for_each(|mut file| file.seek(SeekFrom::Current(4096)).map(drop))?;
                files.iter().try_for_each(|mut file| file.write_all(b"x"))?;
            }
        }
        ["stretch"] => File::create("sparse")?.set_len(1 << 40)?,
        ["create-many"] => (0_u32..).try_for_each(|number| fs::create_dir(number.to_string()))?,
        ["open-many"] => {
            drop((0..1000).map(|_| File::open("/out")).collect::<Result<Vec<_>, _>>()?)
        }
        _ => return Err(format!("unknown arguments {arguments:?}").into()),
    }
    Ok(())
}
