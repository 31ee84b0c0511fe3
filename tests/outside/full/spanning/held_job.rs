//! A MapReduce job whose maps wait for the test, so that a fault always meets work in progress in both clusters.

use std::{fs, path::PathBuf};

use plait_harness::{Run, eventually};
use plait_proto::yarn::ApplicationId;

use crate::{
    estate::Estate,
    jobs::{PI_OF_600_SAMPLES, assert_spanned},
};

/// Leaves a file named after its container's folder, and waits while that file is there.
const HOLD: &str = r#"me=$1/$(echo "$PWD" | tr / _); touch "$me" || exit 0; while [ -e "$me" ]; do sleep 0.2; done"#;
/// The master takes one of the home's four places.
const FULL: [(&str, usize); 2] = [("sc1", 3), ("sc2", 4)];

pub(super) struct HeldJob {
    pub app: ApplicationId,
    run: Run,
    folder: PathBuf,
}

impl HeldJob {
    /// Starts `pi`, and waits until its maps fill both clusters. Seven fit at once.
    pub(super) async fn start(estate: &Estate, maps: usize) -> Self {
        let sandbox = estate.lab.sandbox();
        let (script, folder) = (sandbox.write("hold.sh", HOLD), sandbox.folder("held"));
        let hold = format!("-Dmapreduce.map.env.HELD=`sh {} {}`", script.display(), folder.display());
        let (late_reduce, samples) = ("-Dmapreduce.job.reduce.slowstart.completedmaps=1", 600 / maps);
        let mut run = estate.client.mapreduce(&["pi", &hold, late_reduce, &maps.to_string(), &samples.to_string()]);
        let job = Self { app: run.application().await, run, folder };
        job.until_full(1).await;
        job
    }

    fn held(&self, cluster: &str, attempt: i32) -> Vec<PathBuf> {
        let (node, attempt) = (format!("_{cluster}-nm1_"), format!("_{:04}_{attempt:02}_", self.app.id));
        let files = self.folder.read_dir().unwrap().map(|file| file.unwrap().path());
        // A secondary numbers its containers as attempt 1, whatever the master's is.
        let is_mine = |name: &str| name.contains(&node) && (cluster != "sc1" || name.contains(&attempt));
        files.filter(|file| is_mine(&file.file_name().unwrap().to_string_lossy())).collect()
    }

    pub(super) async fn until_full(&self, attempt: i32) {
        let is_full = || FULL.iter().all(|(cluster, room)| self.held(cluster, attempt).len() == *room);
        eventually("maps to fill both clusters", async || is_full().then_some(())).await;
    }

    /// Lets one map end in each cluster, and waits for two more to start in their place.
    pub(super) async fn advance(&self) {
        for (cluster, _) in FULL {
            fs::remove_file(&self.held(cluster, 1)[0]).unwrap();
        }
        self.until_full(1).await;
    }

    /// Kills the master, and waits until the next one has filled both clusters with new maps.
    pub(super) async fn lose_master(&self, estate: &Estate) {
        let old = self.held("sc2", 1);
        estate.kill_master(self.app.attempt(1)).await;
        let has_new = || (self.held("sc2", 2).len() == 2 * old.len()).then_some(());
        eventually("the second master's maps in sc2", async || has_new()).await;
        old.iter().for_each(|file| fs::remove_file(file).unwrap());
        self.until_full(2).await;
    }

    /// Lets every map go, and checks the answer and that nothing is left behind.
    pub(super) async fn finish(self, estate: &Estate) {
        fs::rename(&self.folder, self.folder.with_extension("gone")).unwrap();
        let output = self.run.succeed().await;
        assert!(output.stdout.contains(PI_OF_600_SAMPLES), "{output}");
        assert!(!output.stderr.contains("Status : FAILED"), "a task failed on the way: {output}");
        assert_spanned(&estate.lab, self.app).await;
        estate.lab.idle().await;
    }
}
