//! Jobs that the policy keeps at home.

use super::{Master, Site, ask, asking};

#[tokio::test]
async fn jobs_that_are_split_by_weight_each_stay_in_one_sub_cluster_though_it_is_full() {
    let site = Site::of(&[("a", 4), ("b", 4)]).await;
    let federation = &site.federation;
    federation.apply_policy("[queue.default]\nroute = \"random\"\nweights = { a = 70, b = 30 }\nspan = \"home\"").await;

    for _ in 0..8 {
        let application = site.submit(|_| {}).await;
        let (home, attempt) = (federation.knowing(application).concat(), application.attempt(1));
        let token = site.rm(&home).master_token(attempt).await;
        let mut master = Master::register(attempt, token, site.proxy.handle.address).await;

        master.send(asking([ask("*", 6)])).await;
        master.until_running(3).await;

        assert_eq!(site.rm(&home).usage().pending_containers, 3);
        assert_eq!(federation.knowing(application), [home.as_str()]);
        federation.client(0).kill(application).await.unwrap();
    }
}
