//! The flags that several commands share.

use clap::Args;
use offhost_api::JailPolicy;

#[derive(Args, Default)]
pub struct Jail {
    /// Run even where Linux lacks Landlock or seccomp; for trusted guests only
    #[arg(long = JailPolicy::FLAG.trim_start_matches('-'))]
    pub accept_weak_jail: bool,
}

impl Jail {
    pub fn policy(&self) -> JailPolicy {
        if self.accept_weak_jail { JailPolicy::BestEffort } else { JailPolicy::Required }
    }
}

#[derive(Args, Default)]
pub struct Network {
    /// Let tokens cross plain HTTP to or from any address, because a proxy or a tunnel protects it
    #[arg(
        long = offhost_server::PLAIN_HTTP_FLAG.trim_start_matches('-'),
        env = "OFFHOST_ALLOW_PLAIN_HTTP",
        value_parser = clap::builder::FalseyValueParser::new()
    )]
    pub allow_plain_http: bool,
}
