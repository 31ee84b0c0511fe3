//! Sends one request to a stock RM and to a Router, and holds their answers against each other byte for byte.

use std::time::{Duration, Instant};

use http::Response;

use super::Format;

/// Clocks and live counters.
const LIVE: &str = "elapsedTime timestamp dateTime lastrun lastHealthUpdate remainingTimeInSeconds memorySeconds \
    vcoreSeconds rmSchedulerBusyPercent schedulerBusy containerAssignedPerSecond rmEventQueueSize \
    schedulerEventQueueSize rmDispatcherEventQueueSize schedulerDispatcherEventQueueSize";
/// The RM's state moves on between the two requests, so they are repeated for this long.
pub(super) const SETTLING: Duration = Duration::from_secs(60);

pub(super) struct Twins {
    pub format: Format,
    pub rm: String,
    pub router: String,
}

#[derive(Debug, PartialEq)]
struct Seen {
    status: u16,
    content_type: Option<String>,
    location: Option<String>,
    body: String,
}

impl Twins {
    /// Both must answer alike, and with this status. It gives the Router's body.
    pub(super) async fn agree(&self, status: u16, call: &str, body: &str) -> String {
        self.agree_but("", status, call, body).await
    }

    /// The same, but for the values of these fields.
    pub(super) async fn agree_but(&self, fields: &str, status: u16, call: &str, body: &str) -> String {
        // A stock RM fails while it writes a 404 in XML.
        let status = if (self.format, status) == (Format::Xml, 404) { 500 } else { status };
        let began = Instant::now();
        loop {
            let from_router = self.format.send(&self.router, call, body).await;
            let from_rm = self.format.send(&self.rm, call, body).await;
            let seen =
                [(&from_rm, &self.rm), (&from_router, &self.router)].map(|(it, origin)| self.see(it, origin, fields));
            if seen[0] == seen[1] && seen[0].status == status {
                return from_router.into_body();
            }
            let [from_rm, from_router] = seen;
            assert!(
                began.elapsed() < SETTLING,
                "{call} should give {status}\nRM: {from_rm:?}\nRouter: {from_router:?}"
            );
            tokio::time::sleep(Duration::from_millis(37)).await;
        }
    }

    /// For a call that can succeed only once: the Router must give this status.
    pub(super) async fn once(&self, status: u16, call: &str, body: &str) -> Response<String> {
        let answer = self.format.send(&self.router, call, body).await;
        assert_eq!(answer.status(), status, "{call}: {}", answer.body());
        answer
    }

    fn see(&self, answer: &Response<String>, origin: &str, fields: &str) -> Seen {
        let header = |name| Some(answer.headers().get(name)?.to_str().unwrap().replace(origin, "ORIGIN"));
        let mut body = answer.body().clone();
        for field in LIVE.split(' ').chain(fields.split_whitespace()) {
            self.format.spans(&body, field).into_iter().rev().for_each(|span| body.replace_range(span, "?"));
        }
        for field in ["trackingUrl", "originalTrackingUrl"] {
            for span in self.format.spans(&body, field).into_iter().rev() {
                let path = body[span.clone()].splitn(4, '/').last().unwrap().to_owned();
                body.replace_range(span, &path);
            }
        }
        // The Router's own errors name no character set.
        let content_type = header("content-type").map(|it| it.split(';').next().unwrap().to_owned());
        Seen { status: answer.status().as_u16(), content_type, location: header("location"), body }
    }
}
