//! Many runs at once, and many in a row.

use std::fs;

use super::Agent;
use crate::harness::eventually;

#[test]
fn of_64_runs_at_once_those_that_crash_or_hang_leave_the_rest_right() {
    let agent = Agent::start("--allow-dir shared");
    agent.deploy("good", "trouble", "folders = ['SHARED::/shared']").clean();
    agent.deploy("bad", "trouble", "limits.timeout = '3s'").clean();
    let troubles = [
        ("spin", "timed_out"),
        ("endless-kernel wait", "timed_out"),
        ("sleep", "timed_out"),
        ("crash-in-scope", "trapped"),
    ];
    let good: Vec<_> = (0..48)
        .map(|n| (agent.detach("good", &format!("count-after /shared/go {}", 100 + n)), 100 + n))
        .collect();
    good.iter().for_each(|&(id, _)| agent.await_start(id));
    let bad: Vec<_> = troubles
        .iter()
        .cycle()
        .take(16)
        .map(|&(trouble, end)| (agent.detach("bad", trouble), end))
        .collect();
    assert!(bad.iter().all(|&(id, _)| agent.run(id)["status"] != "queued"));

    agent.machine.write("shared/go", "");
    good.iter().for_each(|&(id, count)| {
        assert_eq!(agent.ended(id)["stdout"], format!("started\n{count}\n"))
    });
    bad.iter().for_each(|&(id, end)| assert_eq!(agent.ended(id)["status"], end));
}

#[test]
fn after_5000_runs_the_agent_holds_no_more_than_after_1000() {
    let agent = Agent::start("--keep-runs 500");
    agent.deploy("good", "saxpy", "").clean();
    agent.deploy("bad", "trouble", "").clean();
    let process = format!("/proc/{}", agent.process.id());
    let holdings = || {
        let count = |folder| fs::read_dir(format!("{process}/{folder}")).unwrap().count();
        [
            agent.figure("status", "RssAnon") as usize,
            count("fd"),
            count("task"),
            agent.children("").len(),
        ]
    };
    let run = |count| {
        for number in 0..count {
            match number % 10 {
                0 => assert_eq!(agent.call("bad", "crash-in-scope")["status"], "trapped"),
                _ => assert_eq!(agent.call("good", "100")["stdout"], "sum 10000 on cpu\n"),
            }
        }
    };
    run(1000);
    // Two device processes are kept warm, and two workers for each deployment. One that is still
    // starting has yet to get its thread and its descriptors.
    let is_warm =
        |line: &str| line.starts_with("offhost_device_warm_processes") && line.ends_with(" 2");
    eventually(|| agent.get("/metrics").text().lines().any(is_warm) && holdings()[3] == 6);
    let early = holdings();
    run(4000);
    // A leak of one kibibyte a run would show.
    let slack = [3500, 0, 0, 0];
    eventually(|| (0..4).all(|which| holdings()[which] <= early[which] + slack[which]));
    println!(
        "KiB, descriptors, threads and children: {early:?} after 1000 runs, {:?} after 5000",
        holdings()
    );
}
