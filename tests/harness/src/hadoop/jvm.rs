//! How a lab starts Java: which jars, and which flags.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{
    Sandbox,
    sandbox::{MARK, asset},
};

/// The version of the peer and the services, and of every cluster and client that names no other.
pub(super) const REFERENCE_VERSION: &str = "3.4.2";

/// For short-lived JVMs that do little: the least work before `main` and after it.
pub(super) const FRUGAL: [&str; 8] = [
    "-XX:TieredStopAtLevel=1",
    // Most methods are never hot enough to repay their compilation.
    "-XX:CompileThresholdScaling=5",
    "-XX:+UseSerialGC",
    "-Xms128m",
    "-Xmn64m",
    "-XX:-UsePerfData",
    "-XX:-PrintWarnings",
    "-Xverify:none",
];

/// For measurement: both compilers, the collector with the best throughput, and a daemon's usual heap.
pub(super) const FULL_SPEED: [&str; 2] = ["-XX:+UseParallelGC", "-Xmx1g"];

/// Hadoop's own scripts open these on Java 17.
const OPENED: [&str; 6] = ["lang", "math", "net", "text", "util", "util.concurrent"];

/// Runs `scripts/fetch`, and gives the folder that it filled.
pub(super) fn fetch(what: &[&str]) -> PathBuf {
    let fetched = Command::new(asset("scripts/fetch")).args(what).stderr(Stdio::inherit()).output();
    let fetched = fetched.expect("the fetch script starts");
    assert!(fetched.status.success(), "cannot fetch {what:?}");
    String::from_utf8_lossy(&fetched.stdout).trim_end().into()
}

/// The real path of the `java` on the PATH.
pub(super) fn java() -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .find_map(|folder| folder.join("java").canonicalize().ok())
        .expect("java on the PATH; tests/run-outside installs it")
}

/// A set of jars with its flags. Containers inherit both from their NodeManager.
#[derive(Clone)]
pub(super) struct Jvm {
    pub sandbox: Sandbox,
    pub lib: PathBuf,
    flags_file: PathBuf,
}

impl Jvm {
    pub(super) fn new(sandbox: &Sandbox, lib: PathBuf, flags: &[String]) -> Self {
        // With a hosts file of its own, Java never waits for a name server.
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let paths = [
            ("jdk.net.hosts.file", sandbox.write("hosts", format!("127.0.0.1 localhost {machine}\n"))),
            ("user.home", sandbox.folder("home")),
            ("java.io.tmpdir", sandbox.folder("tmp")),
        ];
        let quoted: String = (flags.iter().cloned())
            .chain(OPENED.map(|package| format!("--add-opens=java.base/java.{package}=ALL-UNNAMED")))
            .chain(paths.map(|(name, path)| format!("-D{name}={}", path.display())))
            .map(|flag| format!("\"{flag}\"\n"))
            .collect();
        let flags_file = sandbox.write(&format!("java/{}", sandbox.numbered("flags")), quoted);
        Self { sandbox: sandbox.clone(), lib, flags_file }
    }

    /// What `java-home/bin/java` needs.
    pub(super) fn variables(&self) -> [(&'static str, PathBuf); 4] {
        [
            ("JAVA_HOME", asset("java-home")),
            ("HARNESS_JAVA", java()),
            ("HARNESS_JAVA_FLAGS", self.flags_file.clone()),
            ("HARNESS_JARS", self.lib.join("*")),
        ]
    }

    /// The variables that a NodeManager must pass to its containers.
    pub(super) fn inherited(&self) -> String {
        let ours = self.variables().map(|(name, _)| name).join(",");
        format!("{ours},{MARK},HADOOP_CONF_DIR,PATH,LANG")
    }

    /// Runs a main class on a configuration folder.
    pub(super) fn command(&self, conf: &Path, class: &str) -> Command {
        let mut command = self.sandbox.command(asset("java-home/bin/java"));
        command.envs(self.variables()).env("HADOOP_CONF_DIR", conf).env("CLASSPATH", conf).arg(class);
        command
    }

    pub(super) fn jar(&self, artifact: &str) -> PathBuf {
        (fs::read_dir(&self.lib).expect("fetched jars").flatten())
            .find(|jar| jar.file_name().to_string_lossy().starts_with(artifact))
            .unwrap_or_else(|| panic!("no {artifact} in {}", self.lib.display()))
            .path()
    }
}
