//! End-to-end tests of the release binary and real guests. `make test` builds them first.

mod agent;
mod command_line;
mod cuda;
mod devices;
mod endings;
mod examples;
mod findings;
mod harness;
mod hsa;
mod images;
mod jail;
mod kernel_header;
mod limits;
mod modules;
mod newcomer;
mod nvcc;
mod openmp;
mod pool;
mod projects;
mod traces;
mod unified;
mod vendor_libraries;
