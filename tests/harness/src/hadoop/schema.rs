use std::{process::Command, sync::LazyLock};

use prost_reflect::DescriptorPool;

use super::jvm::{FRUGAL, REFERENCE_VERSION, fetch, java};
use crate::sandbox::asset;

/// The protobuf schema inside Hadoop's jars. YARN's messages are named like `hadoop.yarn.ResourceProto`.
pub fn hadoop_schema() -> &'static DescriptorPool {
    static SCHEMA: LazyLock<DescriptorPool> = LazyLock::new(extract);
    &SCHEMA
}

fn extract() -> DescriptorPool {
    let jars = fetch(&["hadoop", REFERENCE_VERSION]).join("lib/*");
    let output = Command::new(java()).args(FRUGAL).arg("-cp").arg(jars).arg(asset("scripts/PrintSchema.java")).output();
    let output = output.expect("java starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    DescriptorPool::decode(&output.stdout[..]).expect("a valid FileDescriptorSet")
}
