use std::path::PathBuf;

use super::{
    Settings,
    jvm::{FRUGAL, Jvm, fetch},
};
use crate::Run;

const YARN: &str = "org.apache.hadoop.yarn";
const HISTORY_SERVER: &str = "mapreduce.jobhistory.address";

/// Hadoop's and Spark's own commands, on one configuration folder. Each call starts one.
pub struct Client {
    jvm: Jvm,
    pub conf_dir: PathBuf,
    extra_flags: Vec<String>,
    ticket: Option<PathBuf>,
    has_history_server: bool,
}

impl Client {
    pub(super) fn new(jvm: Jvm, settings: &Settings, extra_flags: Vec<String>) -> Self {
        let conf_dir = settings.write(&jvm.sandbox, &format!("clients/{}", jvm.sandbox.numbered("conf")), "INFO");
        Self { jvm, conf_dir, extra_flags, ticket: None, has_history_server: settings.has(HISTORY_SERVER) }
    }

    /// Takes what [`Kdc::ticket`](crate::Kdc::ticket) gave.
    pub fn with_ticket(self, ticket: PathBuf) -> Self {
        Self { ticket: Some(ticket), ..self }
    }

    /// `yarn WORDS...`
    pub fn yarn(&self, words: &[&str]) -> Run {
        let (class, arguments) = match words {
            ["application" | "applicationattempt" | "container", ..] => ("ApplicationCLI", words),
            ["node", rest @ ..] => ("NodeCLI", rest),
            ["queue", rest @ ..] => ("QueueCLI", rest),
            ["cluster", rest @ ..] => ("ClusterCLI", rest),
            ["logs", rest @ ..] => ("LogsCLI", rest),
            ["top", rest @ ..] => ("TopCLI", rest),
            ["rmadmin", rest @ ..] => ("RMAdminCLI", rest),
            ["routeradmin", rest @ ..] => ("RouterCLI", rest),
            _ => panic!("yarn has no command {words:?}"),
        };
        self.java(&format!("yarn-{}", words[0]), &format!("{YARN}.client.cli.{class}"), arguments)
    }

    /// `hadoop jar hadoop-mapreduce-examples.jar WORDS...`. Paths are local.
    ///
    /// A master stays for only 5 s after its job. Without a history server, a client that is slower than that takes
    /// the job's end from the ResourceManager, and prints no counters.
    pub fn mapreduce(&self, words: &[&str]) -> Run {
        // In a file, an empty value would leave the default address in force.
        let (no_history, mut words) = (format!("-D{HISTORY_SERVER}="), words.to_vec());
        if !self.has_history_server {
            words.insert(1, &no_history);
        }
        self.java(words[0], "org.apache.hadoop.examples.ExampleDriver", &words)
    }

    /// DistributedShell: a 256 MB master, and `containers` copies of `command` at 128 MB unless `options` say otherwise.
    pub fn shell(&self, command: &str, containers: usize, options: &[&str]) -> Run {
        let (jar, containers) = (self.jvm.jar("hadoop-yarn-applications-distributedshell"), containers.to_string());
        let usual = [
            ["-jar", jar.to_str().expect("a UTF-8 path")],
            ["-shell_command", command],
            ["-num_containers", &containers],
            ["-master_memory", "256"],
            ["-container_memory", "128"],
        ];
        let usual = usual.into_iter().filter(|[option, _]| !options.contains(option)).flatten();
        let words: Vec<_> = usual.chain(options.iter().copied()).collect();
        self.java("shell", &format!("{YARN}.applications.distributedshell.Client"), &words)
    }

    /// `spark-submit --master yarn WORDS...`, from PySpark.
    pub fn spark(&self, words: &[&str]) -> Run {
        let (sandbox, venv) = (&self.jvm.sandbox, fetch(&["spark"]));
        let (home, python) = (venv.join("home"), venv.join("bin/python"));
        let flags = [&FRUGAL.map(String::from), &self.extra_flags[..]].concat();
        let jvm = Jvm::new(sandbox, home.join("jars"), &flags);
        let mut command = sandbox.command(home.join("bin/spark-submit"));
        command
            .envs(jvm.variables())
            .envs([("SPARK_HOME", &home), ("PYSPARK_PYTHON", &python), ("HADOOP_CONF_DIR", &self.conf_dir)])
            .env("SPARK_LOCAL_IP", "127.0.0.1")
            .args(["--master", "yarn"])
            // Every node is this machine, so there are no jars to upload.
            .args(["--conf", &format!("spark.yarn.jars=local:{}/*", jvm.lib.display())]);
        for (name, value) in jvm.variables().into_iter().chain([("SPARK_LOCAL_IP", "127.0.0.1".into())]) {
            for scope in ["spark.yarn.appMasterEnv", "spark.executorEnv"] {
                command.args(["--conf", &format!("{scope}.{name}={}", value.display())]);
            }
        }
        command.args(words).envs(self.ticket.iter().map(|ticket| ("KRB5CCNAME", ticket)));
        sandbox.run("spark", command)
    }

    /// Any main class in Hadoop's jars.
    pub fn java(&self, name: &str, class: &str, arguments: &[&str]) -> Run {
        let mut command = self.jvm.command(&self.conf_dir, class);
        command.args(arguments).envs(self.ticket.iter().map(|ticket| ("KRB5CCNAME", ticket)));
        self.jvm.sandbox.run(name, command)
    }
}
