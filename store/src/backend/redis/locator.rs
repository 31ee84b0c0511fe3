//! Finding the primary that holds the federation's keys, and connecting to servers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult};
use tokio::task::JoinHandle;

use super::session::fault;
use super::url::{Address, Deployment, RedisUrl};
use crate::{Result, StoreError};

/// For one connection attempt, or one reply.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Locator {
    pub(super) url: Arc<RedisUrl>,
    sentinels: Vec<Sentinel>,
}

impl Locator {
    pub(super) fn new(url: Arc<RedisUrl>) -> Result<Self> {
        let sentinels = match &url.deployment {
            Deployment::Sentinel { login, .. } => (url.hosts.iter())
                .map(|host| Ok(Sentinel { client: client(&url, host, login)?, connection: None, call: None }))
                .collect::<RedisResult<_>>()
                .map_err(|error| StoreError::BadUrl(error.to_string()))?,
            Deployment::Single | Deployment::Cluster => Vec::new(),
        };
        Ok(Self { url, sentinels })
    }

    pub(super) fn client(&self, server: &Address) -> RedisResult<Client> {
        client(&self.url, server, &self.url.login)
    }

    pub(super) async fn find(&mut self) -> RedisResult<Address> {
        match &self.url.deployment {
            Deployment::Single => Ok(self.url.hosts[0].clone()),
            Deployment::Sentinel { master, .. } => poll(&mut self.sentinels, master).await,
            Deployment::Cluster => {
                let asks = self.url.hosts.iter().map(|seed| Box::pin(self.slot_owner(seed)));
                Ok(futures::future::select_ok(asks).await?.0)
            }
        }
    }

    /// Fails unless `primary` still is that. A deposed primary goes on taking writes until Sentinel tells it,
    /// so its own word is not enough. One in a Cluster stops by itself.
    pub(super) async fn confirm(
        &mut self,
        primary: &Address,
        connection: &mut MultiplexedConnection,
    ) -> RedisResult<()> {
        if self.sentinels.is_empty() {
            return self.touch_slot(connection).await.map_err(|error| match error.redirect_node() {
                Some(_) => fault("another node of its Cluster has the data; the URL must start with redis+cluster"),
                None => error,
            });
        }
        if self.find().await? == *primary { Ok(()) } else { Err(fault("the Sentinels name another primary")) }
    }

    async fn slot_owner(&self, seed: &Address) -> RedisResult<Address> {
        let Err(error) = self.touch_slot(&mut connect(&self.client(seed)?).await?).await else {
            return Ok(seed.clone());
        };
        let owner = error.redirect_node().and_then(|(address, _slot)| {
            let (host, port) = address.rsplit_once(':')?;
            // A node that does not know its own name means the host that was asked.
            Some((if host.is_empty() { &seed.0 } else { host }.to_owned(), port.parse().ok()?))
        });
        owner.ok_or(error)
    }

    async fn touch_slot(&self, connection: &mut MultiplexedConnection) -> RedisResult<()> {
        redis::cmd("EXISTS").arg(self.url.key("meta")).exec_async(connection).await
    }
}

struct Sentinel {
    client: Client,
    connection: Option<MultiplexedConnection>,
    /// A poll ends with the majority, and the call to the slowest runs on. Dropping it would leave a dead connection
    /// unnoticed, and a new one for ever half made.
    call: Option<JoinHandle<RedisResult<Answer>>>,
}

/// The connection, to be used again, and the primary that the Sentinel names.
type Answer = (MultiplexedConnection, Option<Address>);

impl Sentinel {
    async fn primary(&mut self, master: &str) -> RedisResult<Address> {
        // The answer to an earlier poll is too old to count.
        let _ = self.answer().await;
        let (client, connection, mut ask) = (self.client.clone(), self.connection.take(), redis::cmd("SENTINEL"));
        ask.arg("GET-MASTER-ADDR-BY-NAME").arg(master);
        self.call = Some(tokio::spawn(async move {
            let mut connection = match connection {
                Some(connection) => connection,
                None => connect(&client).await?,
            };
            ask.query_async(&mut connection).await.map(|primary| (connection, primary))
        }));
        self.answer().await?.ok_or_else(|| fault("the Sentinels know no master of that name"))
    }

    async fn answer(&mut self) -> RedisResult<Option<Address>> {
        let Some(call) = &mut self.call else { return Ok(None) };
        let outcome = call.await;
        self.call = None;
        let (connection, primary) = outcome.map_err(std::io::Error::from)??;
        self.connection = Some(connection);
        Ok(primary)
    }
}

/// The primary that most Sentinels name. One that is cut off together with the old primary still names that one.
async fn poll(sentinels: &mut [Sentinel], master: &str) -> RedisResult<Address> {
    let majority = sentinels.len() / 2 + 1;
    let mut answers: FuturesUnordered<_> = sentinels.iter_mut().map(|sentinel| sentinel.primary(master)).collect();
    let mut votes = HashMap::<Address, usize>::new();
    let mut failure = fault("the Sentinels do not agree on a primary");
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(primary) => {
                let votes = votes.entry(primary.clone()).or_default();
                *votes += 1;
                if *votes == majority {
                    return Ok(primary);
                }
            }
            Err(error) => failure = (error.kind(), "too few Sentinels name a primary", error.to_string()).into(),
        }
    }
    Err(failure)
}

fn client(url: &RedisUrl, (host, port): &Address, login: &RedisConnectionInfo) -> RedisResult<Client> {
    let (host, port) = (host.clone(), *port);
    let address = match url.tls {
        Some(_) => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
        None => ConnectionAddr::Tcp(host, port),
    };
    let info = address.into_connection_info()?.set_redis_settings(login.clone());
    let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let Some(certificates) = &url.tls else { return Client::open(info) };
    // The library takes the process's default provider. It is no fault if that is set already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Client::build_with_tls(info, certificates.clone())
}

pub(super) async fn connect(client: &Client) -> RedisResult<MultiplexedConnection> {
    let limits =
        AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
    client.get_multiplexed_async_connection_with_config(&limits).await
}
