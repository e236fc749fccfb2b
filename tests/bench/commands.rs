//! Whole commands.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::binary::{Desk, with_peak_memory};
use crate::support::cluster::TestCluster;
use crate::support::{output_of, repository};
use crate::{median, oc, row, shown, timed};

pub fn growth(measure: &str, small: Duration, tenfold: Duration) {
    let factor = tenfold.div_duration_f64(small);
    row(
        measure,
        &shown(tenfold),
        &format!("a tenth of it {}", shown(small)),
        &format!("{factor:.1}x as long"),
        "about 10x at most",
        factor <= 12.0,
    );
}

/// With the sandbox's start and its stand-ins, which run inside the process.
pub fn suites() {
    let desk = Desk::new();
    let mut peak = 0;
    let parallel = timed(|| {
        let (run, memory) = with_peak_memory(desk.start("run --artifacts live"));
        (peak, _) = (memory, run.exits(0));
    });
    let serial = timed(|| desk.run("run --jobs 1").exits(0));
    let faster = serial.div_duration_f64(parallel);
    row(
        "The shipped suites",
        &shown(parallel),
        &format!("`--jobs 1` {}", shown(serial)),
        &format!("{faster:.1}x faster"),
        "2x",
        faster >= 2.0,
    );
    let replay = time_of(&desk, "run --replay live");
    let faster = format!("{:.0}x faster", parallel.div_duration_f64(replay));
    row("Their replay", &shown(replay), &format!("live {}", shown(parallel)), &faster, "1 s", replay.as_secs() < 1);
    let cluster = TestCluster::sandbox();
    let (_, of_oc) =
        with_peak_memory(desk.spawn(&mut oc(&desk, &cluster, "wait co --all --for condition=Degraded --timeout 1s")));
    row(
        "Peak memory of that run",
        &format!("{peak} MB"),
        &format!("`oc wait` {of_oc} MB"),
        &format!("{:.1}x less", of_oc as f64 / peak as f64),
        "48 MB",
        peak <= 48,
    );
}

fn write_cases(desk: &Desk, folder: &str, count: usize) {
    let case = std::fs::read_to_string(repository().join("suites/baremetal/delete-provisioning-cr.yaml")).unwrap();
    (0..count).for_each(|index| {
        drop(desk.write(
            &format!("{folder}/{index}.yaml"),
            case.replacen("id: delete", &format!("id: {index}"), 1).replace("OCP-38155", &format!("DEMO-{index}")),
        ))
    });
}

/// About 3 kB an operator, as in real dumps.
fn write_dump(desk: &Desk, file: &str, count: usize) {
    let condition = |name, status| json!({"type": name, "status": status, "reason": "AsExpected", "message": "All is well", "lastTransitionTime": "2027-01-01T00:00:00Z"});
    let related: Vec<_> = (0..24).map(|index| json!({"group": "apps", "resource": "deployments", "namespace": "openshift-example", "name": format!("operand-{index}")})).collect();
    let conditions =
        [condition("Available", "True"), condition("Progressing", "False"), condition("Degraded", "False")];
    let status = json!({"conditions": conditions, "relatedObjects": related, "versions": [{"name": "operator", "version": "4.22.0"}]});
    let items: Vec<Value> = (0..count)
        .map(|index| json!({"kind": "ClusterOperator", "metadata": {"name": format!("op-{index}")}, "status": status}))
        .collect();
    desk.write(file, serde_saphyr::to_string(&json!({"kind": "List", "items": items})).unwrap());
}

fn time_of(desk: &Desk, arguments: &str) -> Duration {
    median((0..5).map(|_| timed(|| desk.run(arguments).exits(0))).collect())
}

pub fn offline() {
    let cluster = TestCluster::sandbox();
    let desk = Desk::new();
    write_cases(&desk, "cases", 1000);
    write_dump(&desk, "dump.yaml", 33);
    let call = median((0..9).map(|_| timed(|| output_of(&mut oc(&desk, &cluster, "get co")))).collect());
    let check = time_of(&desk, "check cases");
    let audit = time_of(&desk, "audit dump.yaml");
    let peer = format!("one `oc get` {}", shown(call));
    row("`check` on 1,000 cases", &shown(check), &peer, "", "300 ms", check <= Duration::from_millis(300));
    row(
        "`audit` on 33 operators",
        &shown(audit),
        &peer,
        &format!("{:.1}x faster", call.div_duration_f64(audit)),
        "2x",
        audit * 2 <= call,
    );
}

pub fn scale() {
    let cluster = TestCluster::bare();
    let desk = Desk::new();
    for (size, count) in [("small", 1), ("large", 10)] {
        write_cases(&desk, size, 1000 * count);
        write_dump(&desk, &format!("{size}.yaml"), 33 * count);
        let looks = "steps: [{expect: [{object: namespace/default, is: present}]}]";
        (0..1000 * count).for_each(|index| {
            drop(desk.write(&format!("looks-{size}/{index}.yaml"), format!("id: case-{index}\ntitle: Looks\n{looks}")))
        });
    }
    let on_cluster = |command| format!("{command} looks-SIZE {}", cluster.flag());
    let offline = ["check SIZE", "list SIZE", "plan SIZE", "polarion export --project DEMO SIZE"].map(str::to_owned);
    for arguments in offline.into_iter().chain(["doctor", "run"].map(on_cluster)) {
        let [small, large] = ["small", "large"].map(|size| time_of(&desk, &arguments.replace("SIZE", size)));
        growth(&format!("`{}` on 10,000 cases", arguments.split(' ').next().unwrap()), small, large);
    }
    growth("`audit` on 330 operators", time_of(&desk, "audit small.yaml"), time_of(&desk, "audit large.yaml"));
}
