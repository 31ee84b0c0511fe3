//! Breaks the fleet as a round says, and mends it.

use std::time::Duration;

use plait_harness::{Daemon, within};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::fleet::Fleet;
use crate::{Fault, Part, Round};

/// How long an RM has to open its port again. With thousands of jobs to recover, that takes minutes.
const RECOVERY: Duration = Duration::from_mins(10);

impl Fleet {
    pub(crate) async fn suffer(&mut self, round: &Round) {
        let primary = self.redis.primary().await;
        for &fault in &round.faults {
            self.strike(fault, primary).await;
        }
        sleep(round.hold).await;
        for &fault in &round.faults {
            self.mend(fault, primary);
        }
        for cluster in &mut self.lab.clusters {
            let rm = &cluster.rms[0].address.client;
            within(RECOVERY, "an RM to recover its jobs", async || TcpStream::connect(rm).await.ok()).await;
            cluster.ready().await;
        }
        self.ready().await;
        sleep(round.calm).await;
        self.revive().await;
    }

    async fn strike(&mut self, fault: Fault, primary: usize) {
        match fault {
            Fault::Kill(part) => self.daemon(part, primary).kill(),
            Fault::Pause(part) => self.daemon(part, primary).pause(),
            Fault::CutOff(part) => {
                let pid = self.daemon(part, primary).pid();
                self.network.cut_off(pid).await;
            }
            Fault::FillDisk(proxy) => self.disks[proxy].fill(),
            Fault::Flush => drop(self.redis.servers[primary].cli(&["FLUSHALL"]).await),
            Fault::Upgrade => self.restart_in_turn().await,
        }
    }

    fn mend(&mut self, fault: Fault, primary: usize) {
        match fault {
            Fault::Kill(part) => self.daemon(part, primary).start(),
            Fault::Pause(part) => self.daemon(part, primary).resume(),
            Fault::CutOff(_) => self.network.mend(),
            Fault::FillDisk(proxy) => self.disks[proxy].clear(),
            Fault::Flush | Fault::Upgrade => {}
        }
    }

    /// Redis keeps nothing on disk, so its servers come back empty.
    async fn restart_in_turn(&mut self) {
        for server in self.redis.sentinels.iter_mut().chain(&mut self.redis.servers) {
            server.daemon.terminate().await;
            server.daemon.start();
            let address = server.address();
            server.daemon.listening(address).await;
        }
        for part in Vec::from_iter(self.roles.keys().copied()) {
            self.roles.get_mut(&part).expect("a role").terminate().await;
            self.ready().await;
        }
    }

    fn daemon(&mut self, part: Part, primary: usize) -> &mut Daemon {
        let replica = (primary + 1) % self.redis.servers.len();
        match part {
            Part::Primary => &mut self.redis.servers[primary].daemon,
            Part::Replica => &mut self.redis.servers[replica].daemon,
            Part::Sentinel(number) => &mut self.redis.sentinels[number].daemon,
            Part::ResourceManager(number) => &mut self.lab.clusters[number].rms[0].daemon,
            role => self.roles.get_mut(&role).expect("a role"),
        }
    }
}
