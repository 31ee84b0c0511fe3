//! Taking a stock cluster out while jobs keep coming.

use std::cell::{Cell, RefCell};

use plait_harness::eventually;

use crate::estate::Estate;

#[tokio::test]
async fn a_stock_cluster_is_drained_and_removed_under_a_flow_of_jobs_and_none_fails() {
    let estate = Estate::shared().await;
    let (up, lab) = (&estate.up, &estate.lab);
    up.apply_policy("[queue.'*']\nroute = 'round-robin'\nspan = 'weighted'\nweights = { sc1 = 1, sc2 = 1 }").await;
    let (ended, flowing) = (RefCell::new(Vec::new()), Cell::new(true));
    let flow = async || {
        while flowing.get() {
            let job = up.cli(&["run", "-n", "2", "--memory", "128M", "sleep", "2"]).finish().await;
            ended.borrow_mut().push(job);
        }
    };
    let more_jobs = async |count| {
        let goal = ended.borrow().len() + count;
        eventually("more jobs to end", async || (ended.borrow().len() >= goal).then_some(())).await;
    };
    let operate = async {
        more_jobs(3).await;
        let drain = up.cli(&["subcluster", "drain", "sc2", "--deadline", "3m"]).finish().await;
        let known = lab.cluster("sc2").applications().await;
        let remove = up.cli(&["subcluster", "remove", "sc2"]).finish().await;
        more_jobs(4).await;
        flowing.set(false);
        (drain, known, remove)
    };

    let ((drain, known, remove), ..) = tokio::join!(operate, flow(), flow(), flow());
    // Other tests share this estate.
    up.cli(&["subcluster", "add", &lab.cluster("sc2").as_argument()]).succeed().await;
    up.cli(&["subcluster", "uncordon", "sc2"]).succeed().await;

    let jobs = ended.into_inner();
    for output in jobs.iter().chain([&drain, &remove]) {
        assert!(output.status.success(), "{output}");
    }
    assert!(jobs.iter().any(|job| lab.ran_in(job.application()).contains(&"sc2")));
    assert!(known.iter().all(|application| application["finalStatus"] != "UNDEFINED"), "{known:?}");
    assert_eq!(lab.cluster("sc2").applications().await.len(), known.len(), "a job came after the drain");
}
