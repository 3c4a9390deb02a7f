//! How many requests an agent answers for eight clients, and how fast it takes many small files.

#[allow(dead_code, reason = "the suites use the rest")]
#[path = "../suites/harness/mod.rs"]
mod harness;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::thread::scope;
use std::time::{Duration, Instant};

use harness::agent::{ADMIN, Agent};

const CLIENTS: usize = 8;
const DURATION: Duration = Duration::from_secs(5);
const FILES: usize = 1000;

/// Sends one request over and over on one connection, and counts the answers. A real HTTP client
/// would take more of the cores than the agent's cheapest route does.
fn repeat(address: &str, request: &str, expected: &str) -> u32 {
    let mut connection = BufReader::new(TcpStream::connect(address).unwrap());
    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < DURATION {
        connection.get_mut().write_all(request.as_bytes()).unwrap();
        let head = connection.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty());
        let lengths = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; lengths.last().unwrap()];
        connection.read_exact(&mut body).unwrap();
        let body = String::from_utf8(body).unwrap();
        assert!(body.contains(expected), "{body}");
        count += 1;
    }
    count
}

fn per_second(agent: &Agent, route: &str, body: &str, expected: &str) -> f64 {
    let address = agent.url.trim_start_matches("http://");
    let request = format!(
        "{route} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {ADMIN}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let count: u32 = scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(|| repeat(address, &request, expected)));
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    });
    f64::from(count) / DURATION.as_secs_f64()
}

fn uploads_per_second(agent: &Agent) -> f64 {
    std::fs::create_dir(agent.machine.path("many")).unwrap();
    (0..FILES).for_each(|n| agent.machine.write(&format!("many/{n}"), n.to_string()));
    let start = Instant::now();
    agent.deploy("many", "trouble", "files = ['many']").clean();
    FILES as f64 / start.elapsed().as_secs_f64()
}

fn main() {
    let agent = Agent::start("");
    agent.deploy("service", "trouble", "kind = 'service'\narguments = ['serve']").clean();
    agent.deploy("job", "trouble", "").clean();
    let invoke = |name: &str, arguments: &str| {
        let route = format!("POST /v1/deployments/{name}/runs?wait=true");
        per_second(&agent, &route, &format!(r#"{{"arguments":{arguments}}}"#), r#""exit_code":0"#)
    };
    let health = per_second(&agent, "GET /healthz", "", "");
    println!("\nrow                  a second   cost over /healthz");
    let show = |row: &str, rate: f64| println!("{row:<18} {rate:>10.0} {:>20.1}", health / rate);
    show("healthz", health);
    show("service_request", invoke("service", r#"["count"]"#));
    show("trivial_job", invoke("job", r#"["exit", "0"]"#));
    show("small_file", uploads_per_second(&agent));
}
