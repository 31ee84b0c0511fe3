//! What the other tests rely on in the harness itself.

use std::{fs, path::Path};

use plait_harness::{Sandbox, eventually};

#[tokio::test]
async fn a_sandbox_takes_its_orphans_and_its_folder_with_it() {
    let sandbox = Sandbox::new("orphans");
    let mut command = sandbox.command("sh");
    command.args(["-c", "setsid sleep 600 & echo $!"]);
    let orphan = sandbox.run("orphan", command).succeed().await.stdout;
    // A dead process that nobody has collected yet has no command line.
    let is_alive = || fs::read(Path::new("/proc").join(orphan.trim()).join("cmdline")).is_ok_and(|c| !c.is_empty());
    eventually("the orphan to run", async || is_alive().then_some(())).await;

    let dir = sandbox.dir().to_owned();
    drop(sandbox);

    eventually("the orphan to end", async || (!is_alive()).then_some(())).await;
    assert!(!dir.exists());
}
