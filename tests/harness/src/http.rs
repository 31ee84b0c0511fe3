//! Plain HTTP, with nothing added or hidden.

use std::error::Error;

use bytes::Bytes;
use http::{Request, Response, Uri, header::LOCATION};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::Value;

use crate::PATIENCE;

pub type Answer = Result<Response<String>, Box<dyn Error + Send + Sync>>;

/// Sends one request on a new connection. Any status is an answer.
pub async fn send(request: Request<impl Into<Bytes>>) -> Answer {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let exchange = async {
        let (head, body) = client.request(request.map(|body| Full::new(body.into()))).await?.into_parts();
        Ok(Response::from_parts(head, String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned()))
    };
    tokio::time::timeout(PATIENCE, exchange).await?
}

pub async fn get(url: &str) -> Answer {
    send(Request::get(url).body("")?).await
}

/// Follows redirects, as a browser would.
pub async fn browse(url: &str) -> Answer {
    let mut url = url.to_owned();
    for _ in 0..10 {
        let answer = get(&url).await?;
        let Some(location) = answer.headers().get(LOCATION) else { return Ok(answer) };
        url = match (location.to_str()?, url.parse::<Uri>()?.authority()) {
            (path, Some(authority)) if path.starts_with('/') => format!("http://{authority}{path}"),
            (absolute, _) => absolute.to_owned(),
        };
    }
    Err(format!("too many redirects, the last to {url}").into())
}

/// The body of a successful answer, or nothing if there is no such answer yet.
pub async fn json(url: &str) -> Option<Value> {
    let answer = get(url).await.ok().filter(|answer| answer.status().is_success())?;
    serde_json::from_str(answer.body()).ok()
}
