//! Sorts clang's usual arguments by the tool that needs them.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

const MAX_RESPONSE_FILES: usize = 256;

const SOURCE_ENDINGS: [&str; 9] = ["c", "i", "cc", "cp", "cpp", "cxx", "c++", "C", "ii"];

/// The compiler's options whose value is the next argument.
#[rustfmt::skip]
const WITH_VALUE: [&str; 19] = [
    "-I", "-D", "-U", "-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-iprefix",
    "-iwithprefix", "-isysroot", "-MF", "-MT", "-MQ", "-MJ", "-Xclang", "-Xpreprocessor",
    "-mllvm", "--param",
];

/// These ask for what a guest always has, or for what means nothing in one.
#[rustfmt::skip]
const IGNORED: &[&str] = &[
    "-fopenmp", "-pthread", "-static", "-rdynamic", "-pie", "-no-pie", "-fPIC", "-fpic", "-fPIE",
    "-fpie", "-m64", "-g0", "-pipe", "-fexceptions", "-static-libgcc", "-static-libstdc++",
    "-stdlib=libc++", "--offload-new-driver", "--offload-arch=host",
];
#[rustfmt::skip]
const IGNORED_PREFIXES: &[&str] = &[
    "-fopenmp=", "-flto", "-foffload-lto", "-fuse-ld=", "-fvisibility", "-fcf-protection",
    "--offload-arch=x86",
];
/// These need libraries, or kinds of output, that guests do not have.
const REFUSED_PREFIXES: &[&str] =
    &["-fsanitize=", "--coverage", "-fprofile-", "-pg", "-Xarch_host"];
#[rustfmt::skip]
pub const BUILT_IN_LIBRARIES: &[&str] = &[
    "c", "m", "rt", "dl", "pthread", "atomic", "gcc", "omp", "gomp", "omptarget",
    "omptarget.devicertl", "stdc++", "stdc++fs", "c++", "c++abi",
];
/// The linker's options for shared libraries, and whether each takes a value.
#[rustfmt::skip]
const IGNORED_BY_LINKER: &[(&str, bool)] = &[
    ("-rpath", true), ("--rpath", true), ("-rpath-link", true), ("--as-needed", false),
    ("--no-as-needed", false), ("--start-group", false), ("--end-group", false),
    ("-Bsymbolic", false), ("-Bsymbolic-functions", false), ("-z", true),
];

const ONLY_CPU: &str = "OpenMP programs run on the CPU device only; leave the option out, or give \
                        -fopenmp-targets=x86_64-pc-linux-gnu";

/// What is asked for. Of several, the first of these counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    CmakeToolchain,
    /// Such as `--version`.
    Question,
    /// What clang writes without making code, as for `-E`.
    Text,
    Assembly,
    Objects,
    #[default]
    Guest,
}

#[derive(Debug, PartialEq)]
pub struct Source {
    pub path: PathBuf,
    /// From `-x`.
    pub language: Option<OsString>,
}

impl Source {
    /// Its file name with another ending.
    pub fn renamed(&self, ending: &str) -> PathBuf {
        Path::new(self.path.file_name().unwrap_or_default()).with_extension(ending)
    }
}

#[derive(Debug, PartialEq)]
pub enum Input {
    Source(Source),
    ForLinker(OsString),
}

#[derive(Debug, Default)]
pub struct Invocation {
    pub goal: Goal,
    pub output: Option<PathBuf>,
    /// In their order, which matters to the linker.
    pub inputs: Vec<Input>,
    /// For the compiler's front end.
    pub flags: Vec<OsString>,
    /// For that of the device alone.
    pub device_flags: Vec<OsString>,
    /// The latest `-O`.
    pub optimisation: Option<OsString>,
    pub wants_debug_information: bool,
    /// The level of x86-64 that `-march` names, if it names one.
    pub device_level: Option<u8>,
    /// Only the link needs the files that it is given.
    has_files: bool,
}

impl Invocation {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut invocation = Self::default();
        let mut rest = expand(arguments)?;
        let mut language = None;
        while let Some(argument) = rest.pop_front() {
            let text = argument.to_string_lossy().into_owned();
            let mut value_after = |option: &str| match &argument.as_bytes()[option.len()..] {
                [] => rest.pop_front().with_context(|| format!("{option} needs a value")),
                joined => Ok(OsStr::from_bytes(joined).to_owned()),
            };
            match text.get(..2).unwrap_or_default() {
                "-o" => invocation.output = Some(value_after("-o")?.into()),
                "-x" => language = Some(value_after("-x")?).filter(|name| name != "none"),
                "-l" => invocation.add_library(&value_after("-l")?),
                "-L" => invocation.add_for_linker([joined("-L", value_after("-L")?)]),
                "-z" => drop(value_after("-z")?),
                _ if text == "-Xlinker" => invocation.add_for_linker([value_after(&text)?]),
                _ if text.starts_with("-Xopenmp-target") || text == "-Xarch_device" => {
                    invocation.add_for_device(value_after(&text)?)?;
                }
                _ if WITH_VALUE.contains(&&*text) => {
                    let value = value_after(&text)?;
                    invocation.flags.extend([argument, value]);
                }
                _ if text.starts_with('-') && text != "-" => {
                    invocation.add_flag(argument, &text)?
                }
                _ => invocation.add_file(argument.into(), language.clone())?,
            }
        }
        invocation.finish()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Source(source) => Some(source),
            Input::ForLinker(_) => None,
        })
    }

    /// What the user knows as the product of a source.
    pub fn output_for(&self, source: &Source) -> PathBuf {
        let ending = if self.goal == Goal::Assembly { "s" } else { "o" };
        self.output.clone().unwrap_or_else(|| source.renamed(ending))
    }

    pub fn has_flag(&self, prefixes: &[&str]) -> bool {
        let starts = |flag: &OsString| {
            prefixes.iter().any(|prefix| flag.as_bytes().starts_with(prefix.as_bytes()))
        };
        self.flags.iter().any(starts)
    }

    fn add_file(&mut self, path: PathBuf, language: Option<OsString>) -> Result<()> {
        ensure!(path == Path::new("-") || path.exists(), "there is no file {path:?}");
        let ending = path.extension().and_then(OsStr::to_str).unwrap_or_default();
        self.has_files = true;
        let is_source =
            language.is_some() || SOURCE_ENDINGS.contains(&ending) || self.goal == Goal::Text;
        self.inputs.push(match is_source {
            true => Input::Source(Source { path, language }),
            false => Input::ForLinker(path.into()),
        });
        Ok(())
    }

    fn add_library(&mut self, name: &OsStr) {
        if !BUILT_IN_LIBRARIES.iter().any(|built_in| name == *built_in) {
            self.has_files = true;
            self.add_for_linker([joined("-l", name)]);
        }
    }

    fn add_for_linker(&mut self, arguments: impl IntoIterator<Item = OsString>) {
        self.inputs.extend(arguments.into_iter().map(Input::ForLinker));
    }

    fn add_for_device(&mut self, flag: OsString) -> Result<()> {
        if let Some(processor) = flag.to_string_lossy().strip_prefix("-march=") {
            let is_gpu = processor.starts_with("sm_") || processor.starts_with("gfx");
            ensure!(!is_gpu, "{} names a GPU, but {ONLY_CPU}", flag.display());
            self.device_level = processor.strip_prefix("x86-64-v").and_then(|n| n.parse().ok());
        }
        self.device_flags.push(flag);
        Ok(())
    }

    fn add_flag(&mut self, flag: OsString, text: &str) -> Result<()> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
        match text {
            "--cmake-toolchain" => self.goal = Goal::CmakeToolchain,
            "-c" => self.goal = self.goal.min(Goal::Objects),
            "-S" => self.goal = self.goal.min(Goal::Assembly),
            "-E" | "-M" | "-MM" | "-fsyntax-only" => {
                self.goal = self.goal.min(Goal::Text);
                self.flags.push(flag);
            }
            "-s" => self.add_for_linker(["--strip-all".into()]),
            "-shared" => {
                bail!("a guest is one module and has no shared libraries; make a static one")
            }
            "-fopenmp-force-usm" => bail!(crate::ir::NO_UNIFIED_MEMORY),
            _ if IGNORED.contains(&text) || starts(IGNORED_PREFIXES) => {}
            _ if text == "-r" || starts(REFUSED_PREFIXES) => {
                bail!("a guest cannot be built with {text}")
            }
            _ if starts(&["-Wp,-MD,", "-Wp,-MMD,"]) => {
                let mut parts =
                    flag.as_bytes().splitn(3, |&byte| byte == b',').map(OsStr::from_bytes);
                let (kind, file) =
                    (parts.nth(1).unwrap_or_default(), parts.next().unwrap_or_default());
                self.flags.extend([kind, "-MF".as_ref(), file].map(Into::into));
            }
            _ if starts(&["-fopenmp-targets=", "--offload-targets="]) => {
                let (_, targets) = text.split_once('=').unwrap_or_default();
                let is_cpu = |triple: &str| triple.starts_with("x86_64");
                ensure!(targets.split(',').all(is_cpu), "{text} cannot be built: {ONLY_CPU}");
            }
            _ if starts(&["--offload-arch", "-foffload=", "--cuda-gpu-arch"]) => {
                bail!("{text} cannot be built: {ONLY_CPU}");
            }
            _ if starts(&["--target", "-target"]) => {
                bail!("{text} cannot be given: the host side of a guest is always wasm64");
            }
            _ if starts(&["-Wl,"]) => {
                let parts = flag.as_bytes().split(|&byte| byte == b',').skip(1);
                self.add_for_linker(parts.map(|part| OsStr::from_bytes(part).to_owned()));
            }
            _ if starts(&["-m"]) => self.add_for_device(flag)?,
            _ => {
                if starts(&["-O"]) {
                    self.optimisation = Some(flag.clone());
                }
                self.wants_debug_information |= starts(&["-g"]) && !starts(&["-gno-"]);
                self.flags.push(flag);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Self> {
        if !self.has_files && self.goal != Goal::CmakeToolchain {
            let questions = ["--version", "-v", "-dump", "-print-", "--print-", "--help"];
            ensure!(
                self.has_flag(&questions),
                "no input files; try `offhost cc prog.c -o prog.wasm`"
            );
            self.goal = Goal::Question;
        }
        if matches!(self.goal, Goal::Objects | Goal::Assembly) {
            let sources = self.sources().count();
            ensure!(sources > 0, "none of the files is C or C++; name its language with -x");
            ensure!(
                sources == 1 || self.output.is_none(),
                "-o cannot name the objects of {sources} files"
            );
        }
        let mut is_value = false;
        self.inputs.retain(|input| {
            let Input::ForLinker(argument) = input else { return true };
            let text = argument.to_string_lossy();
            let (name, value) = text.split_once('=').map_or((&*text, None), |(n, v)| (n, Some(v)));
            let ignored = IGNORED_BY_LINKER.iter().find(|(option, _)| *option == name);
            let takes_next =
                ignored.is_some_and(|&(_, takes_value)| takes_value && value.is_none());
            !std::mem::replace(&mut is_value, takes_next) && ignored.is_none()
        });
        Ok(self)
    }
}

pub fn joined(option: &str, value: impl AsRef<OsStr>) -> OsString {
    [option.as_ref(), value.as_ref()].into_iter().collect()
}

/// Replaces each `@FILE` by the arguments in that file.
fn expand(arguments: Vec<OsString>) -> Result<VecDeque<OsString>> {
    let (mut pending, mut expanded) = (VecDeque::from(arguments), VecDeque::new());
    let mut files = 0;
    while let Some(argument) = pending.pop_front() {
        let Some(path) = argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes) else {
            expanded.push_back(argument);
            continue;
        };
        files += 1;
        ensure!(files <= MAX_RESPONSE_FILES, "there may be {MAX_RESPONSE_FILES} response files");
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let words =
            shlex::split(&text).with_context(|| format!("a quote in {path:?} has no end"))?;
        words.into_iter().rev().for_each(|word| pending.push_front(word.into()));
    }
    Ok(expanded)
}
