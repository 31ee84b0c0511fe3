//! The REST API and jobs' pages, with stock ResourceManagers behind the Router.

mod differential;
mod merged;
mod twins;

use http::{Request, Response};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Json,
    Xml,
}

impl Format {
    const BOTH: [Self; 2] = [Self::Json, Self::Xml];

    fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Xml => "application/xml",
        }
    }

    /// `root` is the name of the root element in XML.
    fn body(self, root: &str, content: &Value) -> String {
        match (self, content) {
            (Self::Json, _) => content.to_string(),
            (_, Value::Array(items)) => items.iter().map(|item| self.body(root, item)).collect(),
            (_, Value::Object(fields)) => {
                let inside: String = fields.iter().map(|(name, value)| self.body(name, value)).collect();
                format!("<{root}>{inside}</{root}>")
            }
            (_, Value::String(text)) => format!("<{root}>{}</{root}>", text.replace('&', "&amp;").replace('<', "&lt;")),
            (_, plain) => format!("<{root}>{plain}</{root}>"),
        }
    }

    /// Where the plain values of the fields of that name lie, at any depth.
    fn spans(self, body: &str, field: &str) -> Vec<std::ops::Range<usize>> {
        let (opening, closing) = match self {
            Self::Json => (format!("\"{field}\":"), &[',', '}', '"'][..]),
            Self::Xml => (format!("<{field}>"), &['<'][..]),
        };
        let starts = body.match_indices(&opening).map(|(at, _)| at + opening.len());
        let starts = starts.map(|start| start + usize::from(body[start..].starts_with('"')));
        starts.map(|start| start..start + body[start..].find(closing).unwrap()).collect()
    }

    fn values(self, body: &str, field: &str) -> Vec<String> {
        self.spans(body, field).into_iter().map(|span| body[span].to_owned()).collect()
    }

    /// `call` is a method and a path below `/ws/v1/cluster`, as in `GET /apps`.
    async fn send(self, origin: &str, call: &str, body: &str) -> Response<String> {
        let (method, path) = call.split_once(' ').unwrap();
        let content_type = if path.contains("/logs") { "application/x-www-form-urlencoded" } else { self.media_type() };
        let request = Request::builder().method(method).uri(format!("{origin}/ws/v1/cluster{path}"));
        let request = request.header("accept", self.media_type()).header("content-type", content_type);
        plait_harness::http::send(request.body(body.to_owned()).unwrap()).await.unwrap()
    }
}
