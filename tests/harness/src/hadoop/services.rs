//! What an estate has around its clusters: one HDFS, one JobHistory server and one Timeline server.

use std::{net::Ipv4Addr, path::PathBuf, process::Command};

use http::{Request, header::LOCATION};

use super::{
    Node, Settings, defaults,
    jvm::{Jvm, fetch},
};
use crate::{
    Daemon, eventually,
    http::{browse, json, send},
};

const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
const HISTORY: &str = "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer";
const TIMELINE: &str = "org.apache.hadoop.yarn.server.applicationhistoryservice.ApplicationHistoryServer";

/// The servers share one address. A DataNode runs beside each NodeManager.
pub struct Services {
    ip: Ipv4Addr,
    jvm: Jvm,
    lib: PathBuf,
    daemons: Vec<Daemon>,
}

impl Services {
    /// Starts what YARN's daemons need first.
    pub(super) async fn start(jvm: &Jvm) -> Self {
        let (ip, lib) = (jvm.sandbox.fresh_ip(), fetch(&["services"]).join("lib"));
        let mut services = Self { ip, jvm: jvm.clone(), lib, daemons: Vec::new() };
        let mut format = services.command("namenode", NAME_NODE, &Settings::default());
        format.arg("-format");
        services.spawn("timeline", TIMELINE, &Settings::default());
        jvm.sandbox.run("format", format).succeed().await;
        services.spawn("namenode", NAME_NODE, &Settings::default()).listening(format!("{ip}:8020")).await;
        services.spawn("history", HISTORY, &Settings::default());
        services
    }

    /// Starts the DataNodes, and waits until everything serves.
    pub(super) async fn join(&mut self, nodes: impl Iterator<Item = &Node>) {
        let mut count = 0;
        for Node { ip, .. } in nodes {
            // The NameNode sees every DataNode at 127.0.0.1, and tells them apart by their ports.
            let own = Settings::from([
                ("dfs.datanode.hostname", ip.to_string()),
                ("dfs.datanode.address", format!("{ip}:{}", 9900 + count)),
                ("dfs.datanode.http.address", format!("{ip}:9864")),
                ("dfs.datanode.ipc.address", format!("{ip}:9867")),
            ]);
            count += 1;
            self.spawn(&format!("datanode{count}"), DATA_NODE, &own);
        }
        let state = format!("http://{}:9870/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", self.ip);
        let have_joined = async || (json(&state).await?["beans"][0]["NumLiveDataNodes"] == count).then_some(());
        self.daemons.last_mut().expect("a DataNode").until("the DataNodes to join", have_joined).await;
        for url in [self.history_url("/ws/v1/history"), self.timeline_url("/ws/v1/timeline")] {
            eventually(&url, async || json(&url).await).await;
        }
    }

    /// What every daemon and client is told.
    pub(super) fn settings(&self) -> Settings {
        let at = |port: u16| format!("{}:{port}", self.ip);
        Settings::from([
            ("dfs.replication", "1"),
            ("dfs.client.use.datanode.hostname", "true"),
            ("dfs.namenode.datanode.registration.ip-hostname-check", "false"),
            ("dfs.namenode.redundancy.considerLoad", "false"),
            ("dfs.permissions.enabled", "false"),
            ("mapreduce.jobhistory.done-dir", "/history/done"),
            ("mapreduce.jobhistory.intermediate-done-dir", "/history/intermediate"),
            ("yarn.log-aggregation-enable", "true"),
            ("yarn.nodemanager.remote-app-log-dir", "/logs"),
            ("yarn.system-metrics-publisher.enabled", "true"),
            ("yarn.timeline-service.enabled", "true"),
            ("yarn.timeline-service.generic-application-history.enabled", "true"),
        ])
        .set("fs.defaultFS", format!("hdfs://{}", at(8020)))
        .set("dfs.namenode.http-address", at(9870))
        .set("mapreduce.jobhistory.address", at(10020))
        .set("mapreduce.jobhistory.admin.address", at(10033))
        .set("mapreduce.jobhistory.webapp.address", self.history_web())
        .set("yarn.log.server.url", self.history_url("/jobhistory/logs"))
        .set("yarn.timeline-service.hostname", self.ip)
    }

    pub fn history_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.history_web())
    }

    /// A master that is given a loopback address links to `localhost` instead. So there the port must be the lab's own.
    fn history_web(&self) -> String {
        format!("127.0.0.1:{}", 11_000 + (self.ip.to_bits() >> 8) % 20_000)
    }

    pub fn timeline_url(&self, path: &str) -> String {
        format!("http://{}:8188{path}", self.ip)
    }

    /// Writes a file of one block to the DataNode beside `node`.
    pub async fn write(&self, path: &str, content: &str, node: &Node) {
        let put = async |url: &str, body: &str| {
            send(Request::put(url).body(body.to_owned()).expect("a valid URL")).await.expect("an answer from HDFS")
        };
        // The NameNode draws the DataNode, so the file is written until the draw is right.
        eventually(&format!("{path} to lie on {}", node.ip), async || {
            let redirect = put(&self.web_hdfs(path, "CREATE&overwrite=true"), "").await;
            put(redirect.headers().get(LOCATION)?.to_str().ok()?, content).await;
            let blocks = json(&self.web_hdfs(path, "GETFILEBLOCKLOCATIONS")).await?;
            (blocks["BlockLocations"]["BlockLocation"][0]["hosts"][0] == *node.ip.to_string()).then_some(())
        })
        .await;
    }

    pub async fn read(&self, path: &str) -> String {
        browse(&self.web_hdfs(path, "OPEN")).await.expect("an answer from HDFS").into_body()
    }

    fn web_hdfs(&self, path: &str, operation: &str) -> String {
        format!("http://{}:9870/webhdfs/v1{path}?user.name=tests&op={operation}", self.ip)
    }

    fn spawn(&mut self, name: &str, class: &str, own: &Settings) -> &mut Daemon {
        self.daemons.push(self.jvm.sandbox.daemon(name, self.command(name, class, own)));
        self.daemons.last_mut().expect("just added")
    }

    fn command(&self, name: &str, class: &str, own: &Settings) -> Command {
        let sandbox = &self.jvm.sandbox;
        let settings =
            defaults::everyone().with(&self.settings()).set("hadoop.tmp.dir", sandbox.folder(name).display());
        let conf = settings.with(own).write(sandbox, &format!("{name}/conf"), "INFO");
        let mut command = self.jvm.command(&conf, class);
        // These jars come after YARN's, so that the class-data archive still applies.
        command.env("CLASSPATH", format!("{}:{}/*", conf.display(), self.lib.display()));
        command
    }
}
