//! A class-data archive of Hadoop's jars. Every JVM maps it, instead of parsing the same classes again.

use std::{
    collections::HashSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64;

use super::{
    Cluster, Lab, Scheduler,
    jvm::{FRUGAL, java},
};

/// Gives the archive for the reference version, fetched into `home`. The first call on a machine makes it.
pub(super) async fn archive(home: &Path) -> PathBuf {
    // An archive serves only the build of Java that made it.
    let build = fs::metadata(java()).and_then(|file| file.modified()).expect("a readable java");
    let archive = home.join(format!("classes-{:x}.jsa", xxh3_64(format!("{:?} {build:?}", java()).as_bytes())));
    let lock = File::create(home.join("archive.lock")).expect("a writable cache");
    let _lock = tokio::task::spawn_blocking(|| lock.lock().map(|()| lock)).await.expect("no panic").expect("a lock");
    if !archive.exists() {
        let partial = archive.with_extension("partial");
        dump(home, &partial).await;
        fs::rename(partial, &archive).expect("a writable cache");
    }
    archive
}

/// Runs a little of everything, and archives the classes that it loaded.
async fn dump(home: &Path, archive: &Path) {
    let builder = Lab::builder("archive").cluster(Cluster::new("sc1", Scheduler::Capacity));
    let sandbox = builder.sandbox().clone();
    let lists = sandbox.folder("classes");
    let mut lab = builder.jvm_flag(format!("-XX:DumpLoadedClassList={}/%p", lists.display())).launch(None).await;
    let client = lab.client(&lab.cluster("sc1").client_settings());
    let runs = [client.mapreduce(&["pi", "1", "1"]), client.shell("true", 1, &[]), client.yarn(&["node", "-list"])];
    for run in runs {
        run.succeed().await;
    }
    lab.cluster("sc1").applications().await;
    lab.cluster_mut("sc1").nodes[0].daemon.terminate().await;
    lab.cluster_mut("sc1").rms[0].daemon.terminate().await;

    let lists = fs::read_dir(lists).expect("class lists").flatten();
    let lists: Vec<_> = lists.map(|list| fs::read_to_string(list.path()).expect("a class list")).collect();
    let mut seen = HashSet::new();
    let classes: String = (lists.iter().flat_map(|list| list.split_inclusive('\n')))
        // A killed JVM may leave half a line.
        .filter_map(|line| line.strip_suffix('\n'))
        // Newer JDKs number the classes of each list.
        .map(|line| line.split_once(" id: ").map_or(line, |(class, _)| class))
        .filter(|line| seen.insert(*line))
        .flat_map(|line| [line, "\n"])
        .collect();

    let mut command = sandbox.command(java());
    command
        .args(FRUGAL)
        .arg("-Xshare:dump")
        .arg(format!("-XX:SharedClassListFile={}", sandbox.write("all-classes", classes).display()))
        .arg(format!("-XX:SharedArchiveFile={}", archive.display()))
        .arg("-cp")
        .arg(home.join("lib/*"));
    sandbox.run("dump", command).succeed().await;
}
