//! The files of a sub-cluster's containers, laid out and launched as a NodeManager would.
//!
//! ```text
//! local/nmPrivate/APP/CONTAINER/    the token file, the launch script and the node's yarn-site.xml
//! local/work/CONTAINER/             the working folder
//! logs/CONTAINER/                   the only part that outlives the container
//! ```

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use plait_ipc::token::Credentials;
use plait_proto::site::{Property, render};
use plait_proto::yarn::{ApplicationId, ContainerId};
use tokio::process::Command;

use super::logs::{self, Logs};
use crate::builtin::rm::Launch;

/// The only variables that a container gets from Plait's own environment, which may hold secrets.
const INHERITED: [&str; 7] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "JAVA_HOME"];
/// Takes what the shell writes before the command redirects its output.
const LAUNCH_LOG: &str = "prelaunch.err";
const DIAGNOSTICS_BYTES: u64 = 2048;

pub(in crate::builtin) struct Folders {
    root: PathBuf,
    logs: Logs,
    am_scheduler: Mutex<String>,
    /// Held while an application's folder is made or removed, as its containers come and go side by side.
    application_folders: Mutex<()>,
}

impl Folders {
    /// Opens a sub-cluster's folder, and removes what the containers of an earlier run left in it.
    pub(in crate::builtin) async fn open(root: PathBuf, am_scheduler: String) -> io::Result<Arc<Self>> {
        let open = move || {
            private_folder(&root)?;
            let root = root.canonicalize()?;
            let (logs, am_scheduler) = (Logs::open(root.join("logs"))?, Mutex::new(am_scheduler));
            let folders = Self { root, logs, am_scheduler, application_folders: Mutex::default() };
            for name in ["nmPrivate", "work"] {
                remove(&folders.local_dir().join(name))?;
                private_folder(&folders.local_dir().join(name))?;
            }
            Ok(Arc::new(folders))
        };
        tokio::task::spawn_blocking(open).await?
    }

    /// Runs `work` on a thread that may block.
    pub(in crate::builtin) async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folders = self.clone();
        tokio::task::spawn_blocking(move || work(&folders)).await?
    }

    pub(in crate::builtin) fn local_dir(&self) -> PathBuf {
        self.root.join("local")
    }

    pub(in crate::builtin) fn set_am_scheduler(&self, address: String) {
        *self.am_scheduler.lock() = address;
    }

    /// Writes the launch context's tokens, with a master's own, and gives the file's path.
    pub(super) fn write_tokens(&self, launch: &Launch) -> io::Result<PathBuf> {
        let given = launch.context.tokens.as_deref().filter(|tokens| !tokens.is_empty());
        let mut credentials = given.map(Credentials::read).transpose().map_err(io::Error::other)?.unwrap_or_default();
        if let Some(token) = &launch.master_token {
            credentials.tokens.retain(|(alias, _)| *alias != token.service);
            credentials.tokens.push((token.service.clone(), token.clone()));
        }
        let folder = self.private(launch.container);
        {
            let _making = self.application_folders.lock();
            private_folder(&folder)?;
        }
        let path = folder.join(format!("{}.tokens", launch.container));
        fs::write(&path, credentials.write())?;
        Ok(path)
    }

    /// Writes all of a container's files, and gives the command that starts it.
    pub(super) fn prepare(&self, launch: &Launch) -> io::Result<Command> {
        if !launch.context.local_resources.is_empty() {
            return Err(io::Error::other("built-in nodes do not fetch local resources"));
        }
        let id = launch.container;
        let (private, work, logs) = (self.private(id), self.work(id), self.logs.folder(id));
        let tokens = self.write_tokens(launch)?;
        private_folder(&work)?;
        private_folder(&logs)?;
        let scheduler = Property::new("yarn.resourcemanager.scheduler.address", self.am_scheduler.lock().as_str());
        fs::write(private.join("yarn-site.xml"), render(&[scheduler]))?;
        let script = private.join("launch_container.sh");
        fs::write(&script, launch_script(launch))?;

        let mut command = Command::new("/bin/sh");
        let output = File::create(logs.join(LAUNCH_LOG))?;
        command.arg(script).current_dir(&work).stdout(output.try_clone()?).stderr(output).env_clear();
        command.envs(INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([("HADOOP_TOKEN_FILE_LOCATION", tokens), ("HADOOP_CONF_DIR", private), ("LOG_DIRS", logs)]);
        command.envs([("LOCAL_DIRS", &work), ("PWD", &work)]).envs([("USER", &launch.user), ("LOGNAME", &launch.user)]);
        command.envs([("CONTAINER_ID", id.to_string()), ("NM_PORT", launch.node.port.to_string())]);
        command.env("NM_HOST", &launch.node.host);
        Ok(command)
    }

    pub(super) fn clean_up(&self, container: ContainerId) -> io::Result<()> {
        let (private, logs) = (self.private(container), self.logs.folder(container));
        if logs.exists() {
            self.logs.retire(logs);
        }
        remove(&private)?;
        if let Some(application) = private.parent() {
            let _removing = self.application_folders.lock();
            // This fails while another of the application's containers runs.
            let _ = fs::remove_dir(application);
        }
        remove(&self.work(container))
    }

    pub(super) fn log_bytes(&self, container: ContainerId) -> u64 {
        logs::size(&self.logs.folder(container))
    }

    /// The end of what a container wrote to its error logs.
    pub(super) fn last_errors(&self, container: ContainerId) -> String {
        let tail = |name| logs::tail(&self.logs.folder(container).join(name), DIAGNOSTICS_BYTES).unwrap_or_default().0;
        String::from_utf8_lossy(&[LAUNCH_LOG, "stderr"].map(tail).concat()).into_owned()
    }

    /// The names and sizes of a container's logs.
    pub(in crate::builtin) fn log_files(&self, container: ContainerId) -> Vec<(String, u64)> {
        let name = |path: PathBuf| Some(path.file_name()?.to_str()?.to_owned());
        logs::files(&self.logs.folder(container)).filter_map(|(path, bytes)| Some((name(path)?, bytes))).collect()
    }

    pub(in crate::builtin) fn logged_containers(&self, application: ApplicationId) -> Vec<ContainerId> {
        self.logs.containers().filter(|container| container.application() == application).collect()
    }

    /// The last `bytes` of a log, and its length.
    pub(in crate::builtin) fn read_log(
        &self,
        container: ContainerId,
        name: &str,
        bytes: u64,
    ) -> io::Result<(Vec<u8>, u64)> {
        let log = logs::files(&self.logs.folder(container)).find(|(path, _)| path.file_name() == Some(name.as_ref()));
        logs::tail(&log.ok_or(io::ErrorKind::NotFound)?.0, bytes.min(logs::CONTAINER_LIMIT_BYTES))
    }

    fn private(&self, container: ContainerId) -> PathBuf {
        self.local_dir().join(format!("nmPrivate/{}/{container}", container.application()))
    }

    fn work(&self, container: ContainerId) -> PathBuf {
        self.local_dir().join(format!("work/{container}"))
    }
}

/// Values and the command go between double quotes as they are, so the shell expands them, as on a NodeManager.
fn launch_script(launch: &Launch) -> String {
    let expand = |text: &str, log_dir: &str| {
        text.replace("<LOG_DIR>", log_dir).replace("<CPS>", ":").replace("{{", "$").replace("}}", "")
    };
    let variables = launch.context.environment.iter();
    let exports = variables.map(|it| format!("export {}=\"{}\"\n", it.key, expand(&it.value, "${LOG_DIRS}")));
    // Left for the inner shell to fill in, so that nothing in the folder's name is read as shell syntax.
    let command = expand(&launch.context.command.join(" "), r"\${LOG_DIRS}");
    exports.chain([format!("exec /bin/sh -c \"{command}\"\n")]).collect()
}

fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn remove(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
