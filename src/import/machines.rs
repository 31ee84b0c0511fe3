//! The machine list. Plait needs none, so it serves only to check the sub-clusters' names.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use plait_policy::SubclusterId;

use super::{fields, lines};

/// How many nodes each sub-cluster has.
pub(super) type Machines = BTreeMap<SubclusterId, u64>;

pub(super) fn read(text: &str, machines: &mut Machines) -> anyhow::Result<()> {
    for (number, line) in lines(text) {
        match fields(line, ',')[..] {
            [_, heading, _] if heading.replace([' ', '-', '_'], "").eq_ignore_ascii_case("subcluster") => {}
            [_node, id, _rack] => {
                *machines.entry(id.parse().with_context(|| format!("line {number}"))?).or_default() += 1
            }
            _ => bail!(
                "line {number}: expected NODE, SUB-CLUSTER, RACK; `plait import --help` lists the other kinds of file"
            ),
        }
    }
    Ok(())
}

pub(super) fn note(machines: &Machines) -> String {
    let sizes: Vec<_> = machines.iter().map(|(id, nodes)| format!("{nodes} in {id}")).collect();
    format!(
        "The machine list has no equivalent: Plait asks each ResourceManager for its nodes and racks. \
         `plait status` should show these nodes: {}.",
        sizes.join(", ")
    )
}
