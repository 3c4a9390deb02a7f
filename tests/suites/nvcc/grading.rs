//! The example that grades a stranger's kernel.

use crate::harness::Machine;
use crate::harness::agent::Agent;

const ANSWER: &str = include_str!("../../../examples/grader/answer.cu");

#[test]
fn only_a_right_answer_passes_and_the_agent_times_it() {
    for machine in Machine::nvidia() {
        let agent = Agent::on(machine, "");
        agent
            .deploy(
                "grader",
                "grader",
                &format!("devices = ['{}']\nexclusive = true", agent.machine.device()),
            )
            .clean();
        let grade = |source: &str| {
            agent.machine.write("answer.cu", source);
            agent.machine.ask("nvcc -ptx answer.cu").clean();
            agent.cli("invoke grader --input answer.ptx --report report.json")
        };
        let kernel = &grade(ANSWER).clean().report["kernels"][0];
        assert!(kernel["launches"] == 4 && kernel["device_time_ns"].as_u64() > Some(0), "{kernel}");

        let boast = ANSWER.replace("sums[blockIdx.x] = total", r#"printf("right\n")"#);
        grade(&boast).ended(1, &["is wrong with 1 columns"]);
        grade(&ANSWER.replace("sums[blockIdx.x]", "sums[1l << 40]")).ended(1, &["row_sums"]);
    }
}
