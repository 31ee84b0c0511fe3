//! The figures as Markdown, with a column for each size.

use crate::estate::{NODES, PROXIES};
use crate::measure::Figures;
use crate::stage::PARTS;

pub(crate) fn tables(sizes: &[Figures]) -> String {
    let row = |name: &str, target: &str, decimals: usize, figure: &dyn Fn(&Figures) -> f64| {
        let cells: String = sizes.iter().map(|size| format!(" {:.decimals$} |", figure(size))).collect();
        format!("| {name} |{cells} {target} |")
    };
    let cores = |size: &Figures| size.busy.cores.iter().sum::<f64>();
    let mut rows = vec![
        row("Sub-clusters", "Target", 0, &|size| size.estate.subclusters as f64),
        format!("{}|", "|---".repeat(sizes.len() + 2)),
        row("Nodes", "", 0, &|size| (size.estate.subclusters * NODES) as f64),
        row("Proxies", "", 0, &|size| (size.estate.subclusters * PROXIES) as f64),
        row("Live AMs", "", 0, &|size| size.estate.masters() as f64),
        row("AMs that span", "", 0, &|size| size.spanning as f64),
        row("Heartbeats a second", "", 0, &|size| size.busy.heartbeats),
        row("Grants a second", "80,000 at 50", 0, &|size| size.busy.grants),
        row("Grants a second for each core that Plait uses", "200,000", 0, &|size| size.busy.grants / cores(size)),
        row("Memory for each live AM, KB", "100", 0, &|size| {
            let [empty, busy] = size.megabytes.map(|parts| parts.iter().sum::<f64>());
            (busy - empty) * 1e3 / size.estate.masters() as f64
        }),
        row("A new policy in force for every AM, s", "2", 2, &|size| size.policy_seconds),
        row("An idle `plait amrmproxy`, MB", "10", 1, &|size| size.idle_proxy_megabytes),
        row("Jobs submitted and registered a second", "", 0, &|size| size.estate.masters() as f64 / size.start_seconds),
        row("Proxies' CPU for an empty heartbeat, µs", "", 1, &|size| size.idle.cores[0] * 1e6 / size.idle.heartbeats),
    ];
    for (part, name) in PARTS.iter().enumerate() {
        rows.push(row(&format!("{name}, cores"), "", 3, &|size| size.busy.cores[part]));
    }
    rows.push(row("Simulators, cores", "", 3, &|size| size.busy.simulators_cores));
    for (part, name) in PARTS.iter().enumerate() {
        rows.push(row(&format!("{name}, MB"), "", 0, &|size| size.megabytes[1][part]));
    }
    rows.join("\n")
}
