use offhost_api::{Description, DeviceChoice};

use super::*;
use crate::Root;

fn device(id: &str, memory: u64) -> DeviceCapacity {
    let description = Description {
        id: id.parse().unwrap(),
        name: String::new(),
        architecture: String::new(),
        memory_bytes: memory,
        context_bytes: 0,
        is_exclusive_process: false,
        compute_units: 1,
        max_block_threads: 1,
        max_shared_bytes: 0,
        warnings: Vec::new(),
    };
    DeviceCapacity { description, memory }
}

/// With 100 bytes of main memory.
fn capacity(runs: u64, devices: Vec<DeviceCapacity>) -> Capacity {
    Capacity { runs, memory: 100, devices, roots: Vec::new() }
}

/// With two GPUs of 10 bytes each.
fn machine(runs: u64) -> Arc<Admission> {
    let devices = vec![device("cpu", 0), device("cuda:0", 10), device("cuda:1", 10)];
    Admission::new(capacity(runs, devices).into())
}

fn machine_with_gpu(change: impl FnOnce(&mut Description)) -> Arc<Admission> {
    let mut gpu = device("cuda:0", 10);
    change(&mut gpu.description);
    Admission::new(capacity(100, vec![gpu]).into())
}

fn join(pool: &Arc<Admission>, name: &str, capacity: Capacity) -> Name {
    let name = name.parse().unwrap();
    pool.add_node(&name, capacity.into());
    pool.set_standing(&name, Standing::Open);
    name
}

fn plain_node(runs: u64) -> Capacity {
    capacity(runs, vec![device("cpu", 0)])
}

fn need(memory: u64, device_memory: u64, devices: &str, presence: Presence) -> Need {
    let wish = |choice: &str| DeviceChoice::try_from(choice.to_owned()).unwrap().into();
    let devices = devices.split(", ").map(wish).collect();
    Need { runs: 1, memory, device_memory, devices, presence, folders: Vec::new(), node: None }
}

fn job(memory: u64, device_memory: u64, devices: &str) -> Need {
    need(memory, device_memory, devices, Presence::Shared)
}

fn enter(admission: &Arc<Admission>, lane: &str, need: Need) -> Ticket {
    let (owner, deployment) = lane.split_once('/').unwrap();
    admission.enter(
        Lane { owner: owner.parse().unwrap(), deployment: deployment.parse().unwrap() },
        need,
    )
}

fn granted(ticket: &mut Ticket) -> Option<Reservation> {
    ticket.granted.try_recv().ok()
}

#[test]
fn a_run_goes_to_the_least_loaded_of_its_first_preference_with_room() {
    let admission = machine(100);
    let start = |device_memory, devices| {
        granted(&mut enter(&admission, "a/x", job(1, device_memory, devices))).unwrap()
    };
    let runs = [
        start(6, "cuda or cpu"),
        start(2, "cuda or cpu"),
        start(2, "cuda"),
        start(7, "cuda or cpu"),
        start(1, "cuda, cuda"),
    ];
    let places = runs
        .each_ref()
        .map(|run| run.devices.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "));
    assert_eq!(places, ["cuda:0", "cuda:1", "cuda:1", "cpu", "cuda:0 cuda:1"]);
    assert_eq!(admission.load(None).unwrap().memory, 5 + 7);
    drop(runs);
    assert_eq!(admission.load(None).unwrap().memory, 0);
}

#[test]
fn owners_take_turns_and_so_do_their_deployments() {
    let admission = machine(1);
    let mut running = granted(&mut enter(&admission, "a/x", job(1, 1, "cpu")));
    let lanes = ["a/x", "a/x", "a/x", "a/y", "b/x", "b/x"];
    let mut tickets = lanes.map(|lane| enter(&admission, lane, job(1, 1, "cpu")));
    let mut order = Vec::new();
    while running.take().is_some() {
        running = (0..)
            .zip(&mut tickets)
            .find_map(|(index, ticket)| granted(ticket).inspect(|_| order.push(index)));
    }
    assert_eq!(order, [0, 4, 3, 5, 1, 2]);
}

#[test]
fn small_runs_pass_a_large_one_only_where_that_cannot_delay_it() {
    let admission = machine(100);
    let first = granted(&mut enter(&admission, "a/x", job(1, 4, "cuda:0")));
    let mut large = enter(&admission, "b/x", job(1, 9, "cuda:0"));
    let mut rival = enter(&admission, "a/x", job(1, 4, "cuda:0"));
    assert!(granted(&mut enter(&admission, "c/x", job(1, 4, "cuda:1"))).is_some());
    assert!(granted(&mut large).is_none() && granted(&mut rival).is_none());
    drop(first);
    let large = granted(&mut large).unwrap();
    assert!(granted(&mut rival).is_none());
    drop(large);
    assert!(granted(&mut rival).is_some());
}

#[test]
fn an_exclusive_run_works_alone_but_beside_an_idle_service() {
    let admission = machine(100);
    let _service =
        granted(&mut enter(&admission, "admin/s", need(1, 1, "cpu", Presence::Resident))).unwrap();
    let before = granted(&mut enter(&admission, "a/x", job(1, 1, "cpu")));
    let mut exclusive = enter(&admission, "b/x", need(1, 1, "cpu", Presence::Exclusive));
    let mut after = enter(&admission, "a/x", job(0, 0, "cpu"));
    assert!(granted(&mut exclusive).is_none() && granted(&mut after).is_none());
    drop(before);
    let exclusive = granted(&mut exclusive).unwrap();
    assert!(granted(&mut after).is_none());
    drop(exclusive);
    assert!(granted(&mut after).is_some());
}

#[test]
fn a_waiter_that_leaves_frees_its_earmark() {
    let admission = machine(100);
    let _first = granted(&mut enter(&admission, "a/x", job(50, 0, "cpu")));
    let large = enter(&admission, "b/x", job(90, 0, "cpu"));
    let mut small = enter(&admission, "c/x", job(10, 0, "cpu"));
    assert!(granted(&mut small).is_none());
    drop(large);
    assert!(granted(&mut small).is_some());
}

#[test]
fn a_tokens_services_leave_room_and_what_cannot_fit_beside_them_is_told_so() {
    let admission = machine(100);
    let [a, b, s] = ["a", "b", "s"].map(|name| name.parse().unwrap());
    let service = |memory| need(memory, 0, "cpu", Presence::Resident);
    assert!(
        !admission.can_keep(&a, &service(51), 1, None)
            && admission.can_keep(&Name::admin(), &service(100), 1, None)
    );

    let running = granted(&mut enter(&admission, "c/x", job(60, 0, "cpu")));
    let (mut resident, mut hopeless) =
        (enter(&admission, "a/s", service(50)), enter(&admission, "b/x", job(60, 0, "cpu")));
    drop(running);
    let resident = granted(&mut resident).unwrap();
    assert_eq!(hopeless.granted.try_recv().err(), Some(oneshot::error::TryRecvError::Closed));
    assert!(
        !admission.can_keep(&a, &service(1), 1, None)
            && admission.can_keep(&a, &service(50), 1, Some(&s))
    );
    assert!(
        admission.can_keep(&b, &service(25), 1, None) && !admission.can_admit(&job(60, 0, "cpu"))
    );
    resident.set_lasting(false);
    assert!(admission.can_admit(&job(60, 0, "cpu")));
}

#[test]
fn an_owner_who_waits_for_their_own_runs_holds_up_only_themselves() {
    let admission = machine(100);
    let _long = granted(&mut enter(&admission, "a/x", job(1, 0, "cpu")));
    let _exclusive = enter(&admission, "a/y", need(1, 0, "cpu", Presence::Exclusive));
    assert!(granted(&mut enter(&admission, "a/x", job(1, 0, "cpu"))).is_none());
    assert!(granted(&mut enter(&admission, "b/x", job(1, 0, "cpu"))).is_some());
}

#[test]
fn a_busy_deployment_and_a_busy_token_each_leave_a_place() {
    let admission = machine(100);
    let fill = |lane| {
        std::iter::from_fn(|| granted(&mut enter(&admission, lane, job(10, 0, "cpu"))))
            .collect::<Vec<_>>()
    };
    assert_eq!(["a/x", "a/y", "b/x"].map(fill).each_ref().map(Vec::len), [8, 1, 1]);
}

#[test]
fn requests_do_not_wait_behind_their_deployments_next_instance() {
    let admission = machine(100);
    let _job = granted(&mut enter(&admission, "b/x", job(90, 0, "cpu")));
    let _next = enter(&admission, "a/s", need(20, 0, "cpu", Presence::Resident));
    assert!(granted(&mut enter(&admission, "a/s", Need { runs: 0, ..job(0, 0, "cpu") })).is_some());
}

#[test]
fn each_run_on_a_gpu_also_reserves_its_context() {
    let admission = machine_with_gpu(|gpu| gpu.context_bytes = 4);
    assert!(admission.can_admit(&job(1, 6, "cuda")) && !admission.can_admit(&job(1, 7, "cuda")));
    let runs =
        [1, 1, 0].map(|memory| granted(&mut enter(&admission, "a/x", job(1, memory, "cuda"))));
    assert_eq!(runs.each_ref().map(Option::is_some), [true, true, false]);
    // A request uses the context of its service.
    let request = Need { runs: 0, ..job(0, 0, "cuda") };
    assert!(granted(&mut enter(&admission, "a/s", request)).is_some());
}

#[test]
fn a_gpu_in_exclusive_process_mode_takes_one_run_at_a_time() {
    let admission = machine_with_gpu(|gpu| gpu.is_exclusive_process = true);
    let first = granted(&mut enter(&admission, "a/x", job(1, 1, "cuda"))).unwrap();
    let mut second = enter(&admission, "b/x", job(1, 1, "cuda"));
    assert!(granted(&mut second).is_none() && !admission.can_admit(&job(1, 1, "cuda, cuda")));
    drop(first);
    assert!(granted(&mut second).is_some());
}

fn node_of(reservation: &Reservation) -> &str {
    reservation.node.as_ref().unwrap().as_str()
}

#[test]
fn a_run_waits_for_a_node_with_its_device_and_its_folder() {
    let pool = Arc::<Admission>::default();
    let reader = Need { folders: vec!["/data/set::/set:ro".parse().unwrap()], ..job(1, 0, "cpu") };
    let mut tickets = [enter(&pool, "a/x", job(1, 1, "cuda")), enter(&pool, "a/y", reader)];
    join(&pool, "plain", plain_node(9));
    assert!(tickets.iter_mut().all(|ticket| granted(ticket).is_none()));

    join(&pool, "with-gpu", capacity(9, vec![device("cpu", 0), device("cuda:0", 10)]));
    let roots = vec![Root { path: "/data".into(), read_only: true }];
    join(&pool, "with-data", Capacity { roots, ..plain_node(9) });
    let runs = tickets.each_mut().map(|ticket| granted(ticket).unwrap());
    assert_eq!(runs.each_ref().map(node_of), ["with-gpu", "with-data"]);
    let preferring = granted(&mut enter(&pool, "a/x", job(1, 1, "cuda or cpu"))).unwrap();
    assert_eq!(node_of(&preferring), "with-gpu");
}

#[test]
fn replicas_spread_even_to_a_busier_node_and_leave_a_closed_one() {
    let pool = Arc::<Admission>::default();
    let [first, _] = ["first", "second"].map(|name| join(&pool, name, plain_node(9)));
    let _job = granted(&mut enter(&pool, "a/x", job(50, 0, "cpu")));
    let start =
        || granted(&mut enter(&pool, "a/s", need(1, 0, "cpu", Presence::Resident))).unwrap();
    let replicas = [start(), start()];
    assert_eq!(replicas.each_ref().map(node_of), ["second", "first"]);

    pool.set_standing(&first, Standing::Closed);
    assert_eq!(replicas.each_ref().map(|it| it.withdrawn.is_cancelled()), [false, true]);
    assert_eq!(node_of(&start()), "second");
    let turn = Need::turn(Presence::Shared, Some(first), &replicas[1].devices);
    assert_eq!(node_of(&granted(&mut enter(&pool, "a/s", turn)).unwrap()), "first");
}

#[test]
fn a_large_run_holds_up_one_node_and_no_more() {
    let pool = Arc::<Admission>::default();
    let _nodes = ["first", "second"].map(|name| join(&pool, name, plain_node(9)));
    let start = |lane, memory| granted(&mut enter(&pool, lane, job(memory, 0, "cpu"))).unwrap();
    let [light, _heavy] = [start("a/x", 20), start("a/x", 40)];
    let mut large = enter(&pool, "b/x", job(90, 0, "cpu"));
    assert_eq!(node_of(&start("c/x", 20)), "second");
    drop(light);
    assert_eq!(node_of(&granted(&mut large).unwrap()), "first");
}

#[test]
fn an_adopted_run_takes_room_and_a_replaced_node_starts_empty() {
    let pool = Arc::<Admission>::default();
    let node = join(&pool, "only", plain_node(1));
    let lane = Lane { owner: Name::admin(), deployment: Name::admin() };
    let _adopted = pool.adopt(&node, lane, &job(1, 0, "cpu")).unwrap();
    let mut next = enter(&pool, "a/x", job(1, 0, "cpu"));
    assert!(granted(&mut next).is_none());
    join(&pool, "only", plain_node(1));
    assert!(granted(&mut next).is_some());
}

#[test]
fn a_replica_that_is_held_up_holds_up_no_other() {
    let pool = Arc::<Admission>::default();
    let [silent, ready] = ["silent", "ready"].map(|name| join(&pool, name, plain_node(9)));
    pool.set_standing(&silent, Standing::Paused);
    let turn =
        |node| enter(&pool, "a/s", Need::turn(Presence::Shared, Some(node), &[DeviceId::CPU]));
    let mut turns = [silent, ready].map(turn);
    assert_eq!(turns.each_mut().map(|it| granted(it).is_some()), [false, true]);
}
