//! What a guest can try on its folders.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::time::Duration;

use crate::Outcome;

/// A file that is open and has no name.
pub fn hidden(path: &str) -> std::io::Result<File> {
    let file = File::create(path)?;
    fs::remove_file(path).map(|()| file)
}

pub fn obey(arguments: &[&str]) -> Outcome {
    match *arguments {
        ["read", path] => std::io::stdout().write_all(&fs::read(path)?)?,
        ["write", path] => fs::write(path, "written")?,
        ["copy", from, to] => {
            fs::create_dir_all(to.rsplit_once('/').map_or(".", |(folder, _)| folder))?;
            fs::write(to, fs::read(from)?)?;
        }
        ["write-carelessly", path, mebibytes] => {
            let (mut file, block) = (File::create(path)?, vec![1; 1 << 20]);
            (0..mebibytes.parse()?).for_each(|_: u32| _ = file.write_all(&block));
        }
        ["make-folder", path] => fs::create_dir_all(path)?,
        ["list", path] => println!("{}", fs::read_dir(path)?.count()),
        ["nest", depth] => {
            fs::write("inner", "")?;
            for _ in 0..depth.parse::<u32>()? {
                fs::create_dir("outer")?;
                fs::rename("inner", "outer/inner")?;
                fs::rename("outer", "inner")?;
            }
        }
        ["link", from, to] => fs::hard_link(from, to)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["await", path] => {
            println!("started");
            while fs::metadata(path).is_err() {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        ["leave-mark", name, milliseconds] => {
            File::options()
                .create(true)
                .append(true)
                .open(format!("/shared/{name}"))?
                .write_all(b"x")?;
            println!("started");
            std::thread::sleep(Duration::from_millis(milliseconds.parse()?));
            fs::write("result", name)?;
            println!("{name}");
        }
        ["fill", stride] => {
            let mut file = hidden("hidden")?;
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
        ["stretch-hidden"] => hidden("hidden")?.set_len(1 << 30)?,
        ["leap-hidden"] => {
            let mut file = hidden("hidden")?;
            file.seek(SeekFrom::Start(1 << 30))?;
            file.write_all(b"x")?;
        }
        ["size-and-fill", kibibytes] => {
            let (mut file, bytes) = (File::create("sized")?, kibibytes.parse::<usize>()? << 10);
            file.set_len(bytes as u64)?;
            file.write_all(&vec![1; bytes])?;
        }
        ["fill-around-a-request"] => {
            let mut file = hidden("hidden")?;
            file.write_all(&vec![0; 700 << 10])?;
            offhost_guest::Request::receive()?;
            file.write_all(&vec![0; 700 << 10])?;
        }
        ["rename-often"] => {
            fs::write("0", "")?;
            (0..5000).try_for_each(|name| fs::rename(name.to_string(), (name + 1).to_string()))?;
        }
        ["create-many"] => (0_u32..).try_for_each(|number| fs::create_dir(number.to_string()))?,
        ["open-many"] => {
            drop((0..1000).map(|_| File::open("/out")).collect::<Result<Vec<_>, _>>()?)
        }
        _ => return Err(format!("unknown arguments {arguments:?}").into()),
    }
    Ok(())
}
