//! The examples give the right answers.

use std::fmt::Write;

use serde_json::json;

use crate::harness::{Machine, built, guest};

const N: usize = 300;

/// The second-difference matrix, for which x[i] = i (N + 1 - i) / 2.
fn second_differences(header: &str) -> String {
    let mut text =
        format!("%%MatrixMarket matrix coordinate {header}\n% größe\n{N} {N} {}\n", 2 * N - 1);
    (1..=N).for_each(|i| writeln!(text, "{i} {i} 2").unwrap());
    (2..=N).for_each(|i| writeln!(text, "{i} {} -1", i - 1).unwrap());
    text
}

#[test]
fn cg_solves_a_file_with_the_matrix_copied_once() {
    let norm = (1..=N).map(|i| ((i * (N + 1 - i)) as f64 / 2.0).powi(2)).sum::<f64>().sqrt();
    for machine in Machine::each() {
        machine.write("a.mtx", second_differences("real symmetric"));
        let ran = machine.run("cg", "--dir .::/data:ro -- /data/a.mtx").clean();
        assert!((ran.value("norm") / norm - 1.0).abs() < 1e-6 && ran.value("residual") <= 1e-8);

        let matrix_bytes = 48 + 4 * (N + 1) + 12 * (3 * N - 2);
        assert_eq!(ran.counter("bytes_to_device"), matrix_bytes as u64);
        assert_eq!(
            [ran.counter("pointer_updates"), ran.counter("pointer_updates_skipped")],
            [3, 0]
        );
        assert_eq!(ran.counter("launches"), 3 * ran.value("iterations") as u64);
        assert_eq!(ran.report["mappings"], json!([]));
    }
}

#[test]
fn cg_reads_a_file_however_it_was_saved() {
    let (machine, clean) = (Machine::cpu(), second_differences("real symmetric"));
    let solve = |bytes: &[u8]| {
        machine.write("größe 1.mtx", bytes);
        machine.finish(machine.prepare("cg", "--dir . --").arg("größe 1.mtx")).clean().stdout
    };
    let expected = solve(clean.as_bytes());
    let texts = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace(' ', " \t").replace('\n', " \n\n"),
        clean.trim_end().to_uppercase(),
        second_differences("integer symmetric"),
    ];
    for text in texts {
        assert_eq!(solve(text.as_bytes()), expected, "{text:.80}");
    }
    assert_eq!(solve(&clean.chars().map(|latin1| latin1 as u8).collect::<Vec<_>>()), expected);
}

#[test]
fn cg_says_what_is_wrong_with_a_file() {
    let machine = Machine::cpu();
    machine.run("cg", "-- a.mtx").ended(1, &["a.mtx", "--dir"]);
    for (body, cause) in [
        ("", "Matrix Market"),
        ("2 2 3\n1 1 1\n2 2 1\n", "3 entries"),
        ("2 2 2\n1 1 1\n3 3 1\n", "Matrix Market"),
        ("2 2 2\n1 1 1\n\n2 2 1,5\n", "line 5 has \"1,5\""),
        ("2 3 2\n1 1 1\n2 2 1\n", "not square"),
        ("2 2 3\n1 1 1\n2 2 1\n1 2 5\n", "not symmetric at (1, 2)"),
        ("2 2 2\n1 1 1\n2 2 -1\n", "not positive in row 2"),
        ("2 2 4\n1 1 1\n2 2 1\n1 2 -3\n2 1 -3\n", "not positive definite"),
    ] {
        machine.write("a.mtx", format!("%%MatrixMarket matrix coordinate real general\n{body}"));
        machine.run("cg", "--dir . -- a.mtx").ended(1, &[cause]);
    }
}

#[test]
fn cg_does_not_depend_on_the_number_of_cores() {
    let machine = Machine::cpu();
    let ran = machine.run("cg", "").clean();
    // SciPy's direct solution.
    assert!((ran.value("norm") / 7.003_882e5 - 1.0).abs() < 1e-5, "{}", ran.stdout);
    assert_eq!(machine.run("cg", "--cores 1").clean().stdout, ran.stdout);
}

#[test]
fn heat_draws_its_plate() {
    for machine in Machine::each() {
        let ran = machine.run("heat", "--dir . -- plate.png 201").clean();
        assert_eq!([ran.counter("launches"), ran.counter("copies_to_device")], [201, 3]);
        let file = std::io::BufReader::new(std::fs::File::open(machine.path("plate.png")).unwrap());
        let mut pixels = vec![0; 512 * 512 * 3];
        png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
        let pixel = |x: usize, y: usize| &pixels[3 * (512 * y + x)..][..3];
        // The hottest burner, a place that its heat has reached, and one that it has not.
        assert_eq!(pixel(256, 113), [255, 255, 255]);
        assert!(pixel(256, 90)[0] > 100 && pixel(256, 90)[2] == 0);
        assert_eq!(pixel(5, 5), [7, 0, 0]);
    }
}

#[test]
fn particles_fall_as_newton_says() {
    for machine in Machine::each() {
        let ran = machine.run("particles", "").clean();
        assert!(ran.stdout.starts_with("after 1 s the mean height is 10.09 m\n"), "{}", ran.stdout);
        assert_eq!(ran.counter("pointer_updates"), 2);
    }
}

#[test]
fn matmul_multiplies_whatever_the_side() {
    for machine in Machine::each() {
        for n in [1, 32, 77] {
            let cell = |row: usize, column: usize| -> usize {
                (0..n).map(|k| (row * n + k) % 7 * ((k * n + column) % 11)).sum()
            };
            let trace: usize = (0..n).map(|i| cell(i, i)).sum();
            let sum: usize = (0..n * n).map(|i| cell(i / n, i % n)).sum();
            let ran = machine.run("matmul", &format!("-- {n}")).clean();
            assert_eq!([ran.value("trace"), ran.value("sum")], [trace as f64, sum as f64]);
        }
    }
    Machine::cpu().run("matmul", "-- 0").ended(1, &["from 1 to"]);
}

#[test]
fn split_gives_each_device_its_share() {
    // sqrt(pi)/2 times erf(1/2), erf(1) - erf(1/2), and erf(1).
    let areas = "0.461281006\ncpu 0.285543126\narea 0.746824133\n";
    for machine in Machine::each() {
        let ran = machine.run("split", "--device cpu -- 1000000").clean();
        assert_eq!(ran.stdout, format!("{} {areas}", machine.device()));
        assert_eq!(ran.counter("launches"), 2);
    }
    Machine::cpu().run("split", "-- many").ended(1, &["points is not valid"]);
}

#[test]
fn histogram_launches_a_template_from_nvccs_fatbin() {
    let mut totals = [0; 8];
    (0..256).for_each(|a| (0..256).for_each(|b| totals[a * b / 8192] += 1));
    for machine in [Machine::sim(), Machine::cuda("")] {
        assert_eq!(machine.run("histogram", "").clean().stdout, format!("{totals:?}\n"));
    }
    Machine::cpu().run("histogram", "").ended(1, &["no image runs on", "sm_90"]);
}

#[test]
fn a_guest_with_only_gpu_code_runs_on_the_simulator_unless_told_otherwise() {
    let machine = Machine::cpu();
    let run = |name| {
        machine.finish(machine.offhost(&["run", "--report", "report.json"]).arg(guest(name)))
    };
    assert_eq!(
        run("histogram").ended(0, &["simulator", "--device cuda"]).report["devices"][0]["id"],
        "sim"
    );
    assert_eq!(run("saxpy").clean().report["devices"][0]["id"], "cpu");
}

#[test]
fn a_kernel_from_triton_runs_with_null_for_its_scratch_pointers() {
    let builder = Machine::cpu();
    let mut compile = builder.command(built("gpu-check/compile-triton"));
    let shape =
        builder.finish(compile.args(["sm_80", "."]).env("PYTHONPATH", built("tools/triton")));
    let shape = shape.clean().stdout;
    for machine in [Machine::sim(), Machine::cuda("")] {
        machine.write("k.ptx", std::fs::read(builder.path("row_sums.ptx")).unwrap());
        let ran = machine.run("triton", &format!("--dir . -- k.ptx {shape}")).clean();
        assert_eq!(ran.stdout, "50 rows summed, with 5 parameters\n");
    }
}
